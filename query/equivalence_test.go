package query_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query"
)

// Each step reads tables A and B, or the lookup table d, and like them gives k, v
// and ts. END is one of a window's bounds, and # a small number.
var steps = []string{
	"SELECT * FROM A WHERE v > # OR k IS NULL",
	"SELECT * FROM A WHERE k <> # AND 6 / (k - #) < 7",
	"SELECT v % 3 AS k, k + # AS v, ts FROM A",
	"SELECT * FROM A UNION ALL SELECT v, k, ts FROM B",
	"SELECT k, SUM(v) AS v, END AS ts FROM TUMBLE(A, ts, INTERVAL '#' SECOND) GROUP BY k, window_start, window_end",
	"SELECT k, COUNT(*) AS v, END AS ts FROM HOP(A, ts, INTERVAL '2' SECOND, INTERVAL '5' SECOND) GROUP BY k, window_end",
	"SELECT k, v, END AS ts FROM HOP(A, ts, INTERVAL '1' SECOND, INTERVAL '#' SECOND)",
	"SELECT k, MAX(v) AS v, END AS ts FROM A GROUP BY k, SESSION(ts, INTERVAL '#' SECOND)",
	"SELECT k, MIN(v) AS v, END AS ts FROM A GROUP BY k, TUMBLE(ts, INTERVAL '4' SECOND) ORDER BY v DESC, k LIMIT #",
	"SELECT k, COUNT(*) AS v, ts FROM A GROUP BY k, ts",
	"SELECT DISTINCT * FROM A",
	"SELECT a.k, d.v, a.ts FROM d JOIN A a USING (k)",
	"SELECT d.k, a.v, a.ts FROM A a LEFT JOIN d ON a.v = d.v AND a.k < # AND d.k > 0",
	"SELECT a.k, b.v, b.ts FROM A a, B b WHERE a.k = b.k AND b.ts BETWEEN a.ts - INTERVAL '#' SECOND AND a.ts",
	"SELECT b.k, a.v, a.ts FROM B b RIGHT JOIN A a ON a.k = b.k AND b.ts > a.ts AND a.ts > b.ts - INTERVAL '#' SECOND",
	"SELECT a.k, b.v, a.ts FROM A a JOIN B b ON a.ts = b.ts AND a.v <= b.v",
	"SELECT a.k, b.v, a.END AS ts FROM TUMBLE(A, ts, INTERVAL '#' SECOND) a LEFT JOIN TUMBLE(B, ts, INTERVAL '2' SECOND) b " +
		"ON a.window_end = b.window_end AND a.k = b.k",
	"SELECT k, LAG(v) OVER (PARTITION BY k ORDER BY ts, v) AS v, ts FROM A",
	"SELECT k, SUM(v) OVER (PARTITION BY ts) AS v, ts FROM A",
	"SELECT k, LAG(v) OVER (PARTITION BY k, window_start ORDER BY ts, v) AS v, ts FROM TUMBLE(A, ts, INTERVAL '#' SECOND)",
	"SELECT k, RANK() OVER (PARTITION BY window_start ORDER BY v) AS v, window_end AS ts FROM TUMBLE(A, ts, INTERVAL '#' SECOND)",
	"SELECT k, n AS v, ts FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts, v) AS n FROM A STOP) WHERE n < #",
	"SELECT k, v, END AS ts FROM (SELECT *, window_time, ROW_NUMBER() OVER (PARTITION BY window_start ORDER BY v, k) AS n " +
		"FROM TUMBLE(A, ts, INTERVAL '3' SECOND) STOP) WHERE n <= #",
}

// drawQuery returns one query in two forms. The first reads live tables. The
// second gives the planner no choice: its times are computed, so that nothing
// comes out before the end, and LIMIT keeps each condition where it was written.
func drawQuery(t *rapid.T, depth int) (streaming, literal string) {
	if depth == 0 {
		name := rapid.SampledFrom([]string{"x", "y"}).Draw(t, "table")
		return name, "(SELECT k, v, ts + INTERVAL '0' SECOND AS ts FROM " + name + "_file)"
	}
	const stop = " LIMIT 1000000000"
	step := strings.NewReplacer(
		"#", fmt.Sprint(rapid.IntRange(1, 4).Draw(t, "number")),
		"END", rapid.SampledFrom([]string{"window_time", "window_end", "window_start"}).Draw(t, "bound"),
	).Replace(steps[rapid.IntRange(0, 1<<20).Draw(t, "step")%len(steps)])
	streamingA, literalA := drawQuery(t, depth-1)
	streamingB, literalB := drawQuery(t, rapid.IntRange(0, min(1, depth-1)).Draw(t, "depth"))
	fill := func(a, b, stop string) string {
		return strings.NewReplacer(" A ", " "+a+" ", "(A,", "("+a+",", " B ", " "+b+" ", "(B,", "("+b+",", " STOP", stop).Replace(step + " ")
	}
	return "(" + fill(streamingA, streamingB, "") + ")", "((" + fill(literalA, literalB, stop) + ")" + stop + ")"
}

type row map[string]batch.Value

func drawRows(t *rapid.T) []row {
	var rows []row
	var now batch.Duration
	for range rapid.IntRange(0, 10).Draw(t, "rows") {
		now += batch.Duration(rapid.IntRange(0, 4).Draw(t, "gap")) * batch.Second / 2
		k := rapid.Int64Range(-1, 2).Draw(t, "k")
		rows = append(rows, row{"k": {Int: k, Null: k < 0}, "v": {Int: rapid.Int64Range(0, 5).Draw(t, "v")}, "ts": {Int: int64(now)}})
	}
	return rows
}

func TestStreamingPlansAgreeWithLiteralOnes(t *testing.T) {
	const columns = " (k BIGINT, v BIGINT, ts TIMESTAMP, WATERMARK FOR ts AS ts)"
	text := "CREATE TABLE x" + columns + "; CREATE TABLE y" + columns
	for _, name := range []string{"x_file", "y_file", "d"} {
		text += "; CREATE TABLE " + name + columns + " WITH (path = p)"
	}
	c := newCatalog(t, text)
	rapid.Check(t, func(t *rapid.T) {
		streaming, literal := drawQuery(t, rapid.IntRange(2, 4).Draw(t, "depth"))
		if rapid.Bool().Draw(t, "finite") {
			streaming = strings.NewReplacer(" x ", " x_file ", "(x,", "(x_file,", " y ", " y_file ", "(y,", "(y_file,").Replace(streaming)
		}
		outer := rapid.SampledFrom([]string{"SELECT * FROM %s", "SELECT v FROM %s WHERE k = 1", "SELECT COUNT(*) FROM %s WHERE v > 1"}).Draw(t, "outer")
		tables := map[string][]row{"x": drawRows(t), "y": drawRows(t), "d": drawRows(t)}
		reference, err := c.plan(fmt.Sprintf(outer, literal))
		if err != nil {
			t.Fatal(err)
		}
		q, err := c.plan(fmt.Sprintf(outer, streaming))
		if err != nil && strings.Contains(err.Error(), "on live input") {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		if got, want := execute(t, q, tables), execute(t, reference, tables); !slices.Equal(got, want) {
			t.Fatalf("%s\n%s\ngot  %v\nwant %v", streaming, outcome(q, nil), got, want)
		}
	})
}

type collector struct{ rows []string }

func (c *collector) Advance(operator.Progress) error { return nil }

func (c *collector) Push(b *batch.Batch) error {
	for i := range b.Len() {
		var text string
		for _, column := range b.Columns {
			if column.IsNull(b.Row(i)) {
				text += " null"
			} else {
				text += fmt.Sprint(" ", column.Ints[b.Row(i)])
			}
		}
		c.rows = append(c.rows, text)
	}
	return nil
}

// execute feeds a plan its rows one by one, from its tables in any order, with
// watermarks that are as early as they can be. It returns the results, sorted.
func execute(t *rapid.T, q *plan.Query, tables map[string][]row) []string {
	check := func(err error) {
		if err != nil && !errors.Is(err, operator.ErrEnough) {
			t.Fatalf("%v\n%s", err, outcome(q, nil))
		}
	}
	env, results := &operator.Env{Memory: operator.NewMemory(1<<30, nil)}, &collector{}
	inputs, _, err := query.CompileHome(q, env, results)
	check(err)
	var first, rest []*feed
	for i, f := range q.Fragments {
		in, _, err := query.CompileFragment(&f, env, inputs[i])
		check(err)
		if next := (&feed{scan: f.Scan, in: in, rows: tables[f.Scan.Table[:1]]}); f.Scan.Static {
			first = append(first, next)
		} else {
			rest = append(rest, next)
		}
	}
	for _, feeds := range [][]*feed{first, rest} {
		for len(feeds) > 0 {
			i := rapid.IntRange(0, len(feeds)-1).Draw(t, "feed")
			ended, err := feeds[i].step()
			if check(err); ended {
				feeds = slices.Delete(feeds, i, i+1)
			}
		}
	}
	if env.Missed > 0 {
		t.Fatalf("%d rows came after their window had closed\n%s", env.Missed, outcome(q, nil))
	}
	slices.Sort(results.rows)
	return results.rows
}

type feed struct {
	scan plan.Scan
	in   operator.Operator
	rows []row
}

func (f *feed) step() (ended bool, err error) {
	if len(f.rows) == 0 {
		return true, f.in.Advance(operator.Progress{Watermark: batch.MaxTime})
	}
	next, b := f.rows[0], batch.New(batch.Types(f.scan.Columns))
	f.rows, b.Rows = f.rows[1:], 1
	for i, column := range f.scan.Columns {
		b.Columns[i].Append(next[column.Name])
	}
	if f.scan.Time >= 0 {
		err = f.in.Advance(operator.Progress{Watermark: batch.Time(next["ts"].Int).Floor(f.scan.Grain)})
	}
	return false, errors.Join(err, f.in.Push(b))
}
