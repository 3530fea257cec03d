package query_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/query"
	"github.com/weir-stream/weir/query/op"
	"github.com/weir-stream/weir/query/op/optest"
)

func init() {
	op.RegisterFunction("affine", op.Scalar(func(in struct{ X, Scale, Shift int64 }) int64 { return in.X*in.Scale + in.Shift }))
	op.RegisterFunction("session_length", op.Scalar(func(n int) string { return strings.Repeat("\xff", 12/n) }))
	op.RegisterFunction("total", op.Aggregate[int64, int64, int64]{
		Add:    func(sum *int64, v int64, weight float64) { *sum += v * int64(weight) },
		Merge:  func(sum *int64, other int64) { *sum += other },
		Result: func(sum int64) int64 { return sum },
	})
	// Its Merge keeps and changes other, as it may.
	op.RegisterFunction("variety", op.Aggregate[int64, op.Null[int], []int64]{
		Add:   func(seen *[]int64, v int64, _ float64) { *seen = append(*seen, v) },
		Merge: func(seen *[]int64, other []int64) { *seen = append(other, *seen...) },
		Result: func(seen []int64) op.Null[int] {
			slices.Sort(seen)
			return op.Null[int]{Value: len(slices.Compact(seen)), Valid: true}
		},
	})
}

type sample struct {
	K  int
	V  op.Null[int64]
	TS time.Time
}

func TestUsersAggregatesEqualBuiltInOnes(t *testing.T) {
	const calls = "total(affine(v, 2, k)) AS a, SUM(v * 2 + k) AS b, variety(v) FILTER (WHERE v > 2) AS c, NULLIF(COUNT(DISTINCT v) FILTER (WHERE v > 2), 0) AS d"
	queries := []string{
		"SELECT " + calls + " FROM events GROUP BY k",
		"SELECT " + calls + " FROM TUMBLE(events, ts, INTERVAL '5' SECOND) GROUP BY window_start, k",
		"SELECT " + calls + " FROM HOP(events, ts, INTERVAL '2' SECOND, INTERVAL '10' SECOND) GROUP BY window_start, k",
		"SELECT " + calls + " FROM SESSION(events, ts, INTERVAL '2' SECOND) GROUP BY window_start, window_end, k",
		"SELECT total(v) OVER w AS a, SUM(v) OVER w AS b, 0 AS c, 0 AS d FROM events WINDOW w AS (PARTITION BY k ORDER BY ts ROWS 3 PRECEDING)",
	}
	rapid.Check(t, func(t *rapid.T) {
		events := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) sample {
			v := rapid.Int64Range(-1, 9).Draw(t, "v")
			return sample{rapid.IntRange(0, 3).Draw(t, "k"), op.Null[int64]{Value: v, Valid: v >= 0}, time.Unix(rapid.Int64Range(0, 40).Draw(t, "ts"), 0)}
		}), 1, 100).Draw(t, "events")
		rows, err := optest.Run[struct{ A, B, C, D op.Null[int64] }](rapid.SampledFrom(queries).Draw(t, "query"), events)
		if err != nil || len(rows) == 0 {
			t.Fatalf("%d rows, %v", len(rows), err)
		}
		for _, row := range rows {
			if row.A != row.B || row.C != row.D {
				t.Fatalf("%+v", row)
			}
		}
	})
}

// numbers has one table t, of one column v.
type numbers struct {
	plan.Catalog
	atHome bool
}

func (n numbers) Table(string, string) (plan.Schema, error) {
	return plan.Schema{Columns: []batch.Column{{Name: "v", Type: batch.Int}}, NoNatives: n.atHome}, nil
}
func (numbers) View(string) (string, bool) { return "", false }

type firstColumn struct{ values []batch.Value }

func (*firstColumn) Advance(operator.Progress) error { return nil }

func (c *firstColumn) Push(b *batch.Batch) error {
	for i := range b.Len() {
		c.values = append(c.values, b.Columns[0].Value(b.Row(i)))
	}
	return nil
}

// overNumbers runs a query on the numbers from 0 to 4999, each with the weight 4.
func overNumbers(sql string, atHome bool) (*plan.Query, []batch.Value, error) {
	statements, err := query.Parse(sql)
	if err != nil {
		return nil, nil, err
	}
	q, err := statements[0].Plan(numbers{atHome: atHome})
	if err != nil {
		return nil, nil, err
	}
	env, out := &operator.Env{Memory: operator.NewMemory(1<<30, nil)}, &firstColumn{}
	inputs, _, homeErr := query.CompileHome(q, env, out)
	in, _, err := query.CompileFragment(&q.Fragments[0], env, inputs[0])
	if err = errors.Join(homeErr, err); err != nil {
		return nil, nil, err
	}
	b := batch.New([]batch.Type{batch.Int})
	for b.Weight = 4; b.Rows < 5000; b.Rows++ {
		b.Columns[0].Append(batch.Value{Int: int64(b.Rows)})
	}
	if err = in.Push(b); err == nil {
		err = in.Advance(operator.Progress{Watermark: batch.MaxTime})
	}
	return q, out.values, err
}

func TestFunctionsGetWeightsBesideATableAndAtTheHome(t *testing.T) {
	for sql, want := range map[string]int64{
		"SELECT total(v) FROM t": 4 * 4999 * 5000 / 2,
		"SELECT MAX(s) FROM (SELECT total(v) AS s FROM t GROUP BY v)":      4 * 4999,
		"SELECT SUM(v) FROM t WHERE v < 10 AND affine(v, 2, 0) > 14":       4 * (8 + 9),
		"SELECT affine(v, v, 1) FROM t WHERE v = 4321":                     4321*4321 + 1,
		"SELECT COUNT(*) FROM t GROUP BY affine(v, 0, 0)":                  4 * 5000,
		"SELECT COALESCE(total(v) FILTER (WHERE v < 0), -1) FROM t":        -1,
		"SELECT COUNT(affine(NULLIF(v % 2, 0), 1, 1)) FROM t WHERE v >= 0": 4 * 2500,
	} {
		for _, atHome := range []bool{false, true} {
			q, got, err := overNumbers(sql, atHome)
			if err != nil || !slices.Equal(got, []batch.Value{{Int: want}}) || (len(q.Fragments[0].Functions()) == 0) != atHome {
				t.Errorf("%s, at home: %v, gives %v, %v, and should give %d", sql, atHome, got, err, want)
			}
		}
	}
}

func TestFaultsOfFunctions(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT session_length(v) FROM t":             "function session_length failed: panic: runtime error: integer divide by zero\n  github.com/weir-stream/weir/query_test.init",
		"SELECT session_length(v) FROM t WHERE v > 0": "it gave a VARCHAR that is not UTF-8",
		"SELECT affine(v, 1.5, 0) FROM t":             "AFFINE cannot take (BIGINT, DOUBLE, BIGINT); it takes (BIGINT, BIGINT, BIGINT)",
		"SELECT total(DISTINCT v) FROM t":             "does not take DISTINCT",
		"SELECT v FROM t WHERE total(v) > 0":          "use HAVING",
		"SELECT * FROM total(TABLE t)":                "total is no operator",
		"SELECT afine(v, 1, 0) FROM t":                `unknown function "afine"; did you mean "affine"?`,
		"SELECT totl(v) FROM t":                       `did you mean "total"?`,
		"SELECT totl(v) OVER (ORDER BY v) FROM t":     `did you mean "total"?`,

		"CREATE FUNCTION f(x INT) LANGUAGE wasm AS 'f'":      "a module describes its own signatures",
		"CREATE FUNCTION f AS 'f.py' LANGUAGE python":        "the only LANGUAGE is wasm",
		"CREATE FUNCTION f LANGUAGE wasm AS 'f' SHA256 'ab'": "64 hexadecimal digits",
	} {
		if _, _, err := overNumbers(sql, false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, and should give %q", sql, err, want)
		}
	}
}

func TestReadModulesPinsEachPath(t *testing.T) {
	const hash = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
	path := filepath.Join(t.TempDir(), "m.wasm")
	testenv.Must(t, os.WriteFile(path, []byte("abc"), 0o600))
	script := "CREATE FUNCTION f LANGUAGE wasm AS '%s'%s; CREATE FUNCTION g AS '%[1]s'%[2]s LANGUAGE WASM WITH (export = 'f')"
	pinned := fmt.Sprintf(script, path, " SHA256 '"+hash+"'")
	for _, text := range []string{fmt.Sprintf(script, path, ""), pinned} {
		if got, modules, err := query.ReadModules(text); err != nil || got != pinned || len(modules) != 1 || string(modules[hash]) != "abc" {
			t.Errorf("got %s, %q, %v", got, modules, err)
		}
	}
	if _, _, err := query.ReadModules(strings.ReplaceAll(pinned, "ba78", "0000")); err == nil || !strings.Contains(err.Error(), "not the one given") {
		t.Errorf("a wrong hash gives %v", err)
	}
	for start, want := range map[string]string{"\x7fELF": "not a WebAssembly module", "\x00asm\x01\x00\x00\x00": "over the limit of 12 MiB"} {
		testenv.Must(t, errors.Join(os.WriteFile(path, []byte(start), 0o600), os.Truncate(path, plan.MaxModuleBytes+1)))
		if _, _, err := query.ReadModules(pinned); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a large file gives %v, and should give %q", err, want)
		}
	}
}
