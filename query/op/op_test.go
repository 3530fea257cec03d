package op_test

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/query/op"
	"github.com/weir-stream/weir/query/op/optest"
)

type Inner struct{ HTTPStatus uint16 }

type everything struct {
	Inner
	PlugID  int8
	Big     uint64
	Ratio   float32
	Name    string `weir:"label"`
	Ignored func() `weir:"-"`
	OK      bool
	At      time.Time
	Took    time.Duration
	Maybe   op.Null[string]
	When    op.Null[time.Time]
}

type line struct {
	Text string
	TS   time.Time
}

type count struct {
	Key   string
	Value int
}

func second(s int) time.Time { return time.Unix(int64(s), 0).UTC() }

func explode(values []int, i int) int { return values[i] }

func init() {
	op.RegisterFunction("mean", op.Scalar(func(x float64) float64 { return -x }))
	op.Register("Same", op.Stateless(func(e everything, out *op.Collector[everything]) { out.Emit(e) }))
	op.Register("small", op.Stateless(func(n int8, out *op.Collector[uint64]) { out.Emit(uint64(n)) }))
	op.Register("words", op.MapReduce(time.Minute, func(text string, emit func(string, int)) {
		for word := range strings.FieldsSeq(text) {
			emit(word, 1)
		}
	}, func(_ string, ones []int) int { return len(ones) }))
	op.Register("cut", op.Stateless(func(l line, out *op.Collector[string]) { out.Emit(l.Text[:1]) }))
	op.Register("fragile", op.Keyed[line, int, struct{}]{Process: func(l line, out *op.Collector[int], _ *struct{}) {
		out.Emit(explode([]int{1, 2}, len(l.Text)))
	}})
	op.Register("bounds", op.Keyed[line, string, []string]{
		Tumbling: time.Minute,
		Process:  func(l line, _ *op.Collector[string], seen *[]string) { *seen = append(*seen, l.Text) },
		OnClose: func(out *op.Collector[string], seen *[]string) {
			start, end := out.Window()
			out.Emit(fmt.Sprint(start.Unix(), end.Unix(), out.Time().Unix(), out.Weight(), *seen))
		},
	})
}

func expect[T any](t *testing.T, got []T, err error) func(want ...T) {
	return func(want ...T) {
		t.Helper()
		if testenv.Must(t, err); !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	}
}

func TestEveryKindOfFieldIsAColumn(t *testing.T) {
	events := []everything{{}, {
		Inner: Inner{404}, PlugID: -128, Big: math.MaxInt64, Ratio: 0.5, Name: strings.Repeat("é", 300), OK: true, At: second(-7),
		Took: 1500 * time.Microsecond, Maybe: op.Null[string]{Valid: true}, When: op.Null[time.Time]{Value: second(3), Valid: true},
	}}
	got, err := optest.Run[everything](`SELECT http_status, plug_id, big, ratio, label, ok, at, took, maybe, "when" FROM SAME(TABLE events)`, events)
	expect(t, got, err)(events...)
	nulls, err := optest.Run[bool]("SELECT maybe IS NULL FROM same(events)", events)
	expect(t, nulls, err)(true, false)
	zeros, err := optest.Run[int]("SELECT * FROM small(events)", []op.Null[int]{{Value: 9}})
	expect(t, zeros, err)(0)
	mended, err := optest.Run[string]("SELECT * FROM cut(events)", []line{{Text: "é"}})
	expect(t, mended, err)("\uFFFD")
}

func TestMapAndReduceRunOverEachWindow(t *testing.T) {
	lines := []line{{"to be or not to be", second(1)}, {"be", second(61)}, {"be quick", second(2)}}
	top := op.From("events").Where("text <> '' -- not blank").OrderBy("ts").Process("words").
		SQL("SELECT key, value FROM input ORDER BY value DESC LIMIT 2;")
	got, err := optest.Run[count](top.Query("top", "weight = 2"), lines)
	expect(t, got, err)(count{"be", 3}, count{"to", 2}, count{"be", 1})
}

func TestAWindowsEventsComeInOrderOfTimeAndThenOfTies(t *testing.T) {
	lines := []line{{"c", second(9)}, {"a", second(-1)}, {"b", second(5)}, {"d", second(9)}}
	got, err := optest.Run[string](op.From("events").OrderBy("ts", "text DESC").Process("bounds").Query("q"), lines)
	expect(t, got, err)("-60 0 0 1 [a]", "0 60 60 1 [b d c]")
}

func TestStreamsJoin(t *testing.T) {
	events := op.From("events").OrderBy("ts")
	joined := op.SQL("SELECT w.key || b.value FROM w JOIN b USING (window_end)", events.Process("words").As("w"), events.Process("bounds").As("b"))
	got, err := optest.Run[string](joined.Query("q"), []line{{"a", second(1)}, {"b", second(70)}})
	expect(t, got, err)("a0 60 60 1 [a]", "b60 120 120 1 [b]")
}

func wantWords(t *testing.T, got any, words ...string) {
	t.Helper()
	if text := fmt.Sprint(got); slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
		t.Errorf("%q lacks some of %q", text, words)
	}
}

func TestAFailureSaysWhereItWas(t *testing.T) {
	_, err := optest.Run[int]("SELECT value FROM fragile(events PARTITION BY text ORDER BY ts)", []line{{"a", second(1)}, {"abc", second(2)}})
	wantWords(t, err, `the operator fragile failed on the key "abc" at 1970-01-01T00:00:02Z: panic: runtime error: index out of range [3]`, "op_test.explode (", "op_test.go:")
	if strings.Contains(err.Error(), "exec.") {
		t.Errorf("the stack has the engine's frames: %v", err)
	}
	_, err = optest.Run[int]("SELECT * FROM small(events)", []int{128})
	wantWords(t, err, "small", "128, which does not fit")
	_, err = optest.Run[int]("SELECT * FROM small(events)", []int{-1})
	wantWords(t, err, "too large for a BIGINT")
}

func TestMistakenCallsSayWhatToDo(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT mean(value) FROM events":          "MEAN is a built-in function, and this program has registered another",
		"SELECT small(value) FROM events":         "small is an operator, which goes in FROM",
		"SELECT value AS n, 1 AS m FROM events":   `no column "value"; there are n, m`,
		"SELECT 0.5 * value AS value FROM events": `"value" is DOUBLE, but its field reads BIGINT`,
	} {
		_, err := optest.Run[struct{ Value int }](sql, []int{1})
		wantWords(t, err, want)
	}
}

func TestATestsFloatsReadIntegers(t *testing.T) {
	got, err := optest.Run[float64]("SELECT value FROM events WHERE value > 1", []int{1, 2, 3})
	expect(t, got, err)(2, 3)
}

func TestRegisterRefusesWhatCannotWork(t *testing.T) {
	process := func(line, *op.Collector[int], *int) {}
	for _, c := range []struct {
		name     string
		operator op.Operator
		want     string
	}{
		{"same", op.Keyed[line, int, int]{Process: process}, "has that name"},
		{"mean", op.Keyed[line, int, int]{Process: process}, "has that name"},
		{"a-b", op.Keyed[line, int, int]{Process: process}, "letters, digits"},
		{"Tumble", op.Keyed[line, int, int]{Process: process}, "SQL has that name"},
		{"x", op.Keyed[line, int, int]{}, "no Process"},
		{"x", op.Keyed[line, int, int]{Process: process, Tumbling: time.Microsecond}, "milliseconds"},
		{"x", op.Keyed[line, int, int]{Process: process, OnClose: func(*op.Collector[int], *int) {}}, "set Tumbling"},
		{"x", op.Keyed[line, int, int]{Process: process, Partition: op.By(func(line) []int { return nil })}, "[]int is neither"},
		{"x", op.Keyed[line, int, map[int]*int]{Process: func(line, *op.Collector[int], *map[int]*int) {}}, "*int, which cannot be stored"},
		{"x", op.Stateless(func(struct{ P *int }, *op.Collector[int]) {}), "op.Null"},
		{"x", op.Stateless(func(struct{ PlugID, PlugId int }, *op.Collector[int]) {}), "two fields for the column plug_id"}, //nolint:revive // The clash is the point.
	} {
		func() {
			defer func() { wantWords(t, recover(), c.want) }()
			op.Register(c.name, c.operator)
		}()
	}
}
