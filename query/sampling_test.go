package query_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query"
)

const sampledTables = `CREATE TABLE x (k BIGINT, v BIGINT, ts TIMESTAMP, WATERMARK FOR ts AS ts);
CREATE TABLE y (k BIGINT, v BIGINT, ts TIMESTAMP, WATERMARK FOR ts AS ts)`

// event is a row of x or y. A negative k is NULL.
type event struct {
	k, v int64
	ts   batch.Time
}

// rig runs a plan as the runtime would, with keep rates that the test chooses.
type rig struct {
	t      rapid.TB
	plan   *plan.Query
	env    *operator.Env
	inputs []operator.Operator
	// shed lists the batches that were sampled, and when.
	shed    []rate
	results []result
}

type rate struct {
	batch.Span
	keep float64
}

type result struct {
	values []batch.Value
	weight float64
}

func newRig(t rapid.TB, q *plan.Query) *rig {
	r := &rig{t: t, plan: q}
	r.env = &operator.Env{Memory: operator.NewMemory(1<<30, nil), Cover: r.cover}
	home, _, err := query.CompileHome(q, r.env, r)
	r.check(err)
	for i := range q.Fragments {
		in, _, err := query.CompileFragment(&q.Fragments[i], r.env, home[i])
		r.check(err)
		r.inputs = append(r.inputs, in)
	}
	return r
}

func rigOf(t *testing.T, text string) *rig {
	q, err := newCatalog(t, sampledTables).plan(text)
	if err != nil {
		t.Fatal(err)
	}
	return newRig(t, q)
}

func (r *rig) check(err error) {
	if r.t.Helper(); err != nil {
		r.t.Fatalf("%v\n%s", err, outcome(r.plan, nil))
	}
}

func (r *rig) cover(b *batch.Batch) operator.Coverage {
	least := 1.0
	for _, s := range r.shed {
		if s.Start < b.Span.End && b.Span.Start < s.End {
			least = min(least, s.keep)
		}
	}
	return operator.Coverage{SIC: least, Kept: least, LeastKeep: least}
}

func (r *rig) Advance(operator.Progress) error { return nil }

func (r *rig) Push(b *batch.Batch) error {
	for i := range b.Len() {
		out := result{weight: b.Weight}
		if len(b.Weights) > 0 {
			out.weight = b.Weights[b.Row(i)]
		}
		for _, column := range b.Columns {
			out.values = append(out.values, column.Value(b.Row(i)))
		}
		r.results = append(r.results, out)
	}
	return nil
}

// offer gives a fragment some events, which are in order of time.
func (r *rig) offer(fragment int, keep float64, events ...event) {
	scan := r.plan.Fragments[fragment].Scan
	if len(events) == 0 {
		return
	}
	b := batch.New(batch.Types(scan.Columns))
	for c, column := range scan.Columns {
		for _, e := range events {
			value := batch.Value{Int: int64(e.ts)}
			switch column.Name {
			case "k":
				value = batch.Value{Int: e.k, Null: e.k < 0}
			case "v":
				value.Int = e.v
			}
			b.Columns[c].Append(value)
		}
	}
	if scan.Keyed && keep < 1 {
		r.shed = append(r.shed, rate{batch.Span{Start: events[0].ts, End: events[len(events)-1].ts + 1}, keep})
	}
	b.Rows, r.env.Keep = len(events), keep
	r.check(r.inputs[fragment].Push(b))
}

func (r *rig) advance(to batch.Time) {
	for i, in := range r.inputs {
		if r.plan.Fragments[i].Scan.Time >= 0 || to == batch.MaxTime {
			r.check(in.Advance(operator.Progress{Watermark: to}))
		}
	}
}

func (r *rig) tally() map[string]int {
	counts := map[string]int{}
	for _, out := range r.results {
		counts[fmt.Sprint(out.values)]++
	}
	return counts
}

func seconds(n float64) batch.Time { return batch.Time(n * float64(batch.Second)) }

const (
	windowJoin = " FROM TUMBLE(x, ts, INTERVAL '1' SECOND) a JOIN TUMBLE(y, ts, INTERVAL '1' SECOND) b USING (k, window_start, window_end) "
	bySession  = "SELECT k, COUNT(*), SUM(v), window_start FROM x GROUP BY k, SESSION(ts, INTERVAL '1' SECOND)"
)

// Each of these reads A and B, which give k, v and ts, or WA and WB, which are windows of them.
var (
	plainSteps = []string{
		"x", "y", "x", "y",
		"(SELECT * FROM A WHERE v > 0)",
		"(SELECT k % 5 + 1 AS k, v, ts FROM A)",
		"(SELECT 60 / (k - 3) AS k, v, ts FROM A WHERE k <> 3)",
		"(SELECT * FROM A UNION ALL SELECT v, k, ts FROM B)",
		"(SELECT b.k, a.v, b.ts FROM A a JOIN B b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1' SECOND)",
		"(SELECT a.k, b.v, a.ts FROM A a JOIN B b ON a.k = b.k AND a.ts = b.ts)",
		"(SELECT k, COUNT(*) AS v, window_end AS ts FROM A GROUP BY k, SESSION(ts, INTERVAL '1' SECOND))",
	}
	finalSteps = []string{
		"SELECT * FROM A a JOIN B b USING (k)",
		"SELECT k, COUNT(*), SUM(v), window_start, window_end FROM A GROUP BY k, SESSION(ts, INTERVAL '1500' MILLISECOND)",
		"SELECT * FROM WA a JOIN WB b USING (k, v, window_end)",
		"SELECT * FROM WA a LEFT JOIN WB b USING (k, window_end)",
		"SELECT * FROM WA a RIGHT JOIN WB b ON a.k = b.k AND a.window_end = b.window_end AND a.v < b.v",
		"SELECT * FROM WA a LEFT JOIN WB b USING (k, v, window_end) LEFT JOIN WB c USING (k, window_end)",
		"SELECT * FROM WA a LEFT JOIN (SELECT p.k, q.v, q.window_end FROM WB p JOIN WA q USING (k, window_end)) b USING (k, window_end)",
		"SELECT * FROM WA a LEFT JOIN WB b USING (k, window_end) JOIN B c ON c.k = a.k",
		"SELECT k, v, ts, window_end FROM WA QUALIFY ROW_NUMBER() OVER (PARTITION BY k, window_end ORDER BY v DESC) <= 2",
		"SELECT k, a.v, b.v, window_end FROM WA a LEFT JOIN WB b USING (k, window_end) " +
			"QUALIFY ROW_NUMBER() OVER (PARTITION BY k, window_end ORDER BY b.v) = 1",
	}
	groupedSteps = []string{
		"SELECT k, window_end, COUNT(*), SUM(b.v), MARGIN(COUNT(*)) FROM WA a JOIN WB b USING (k, window_end) GROUP BY k, window_end",
		"SELECT b.k, a.v, a.window_end FROM WA a JOIN WB b ON a.k = b.k AND a.window_end = b.window_end GROUP BY 1, 2, 3 HAVING COUNT(*) = 2",
		"SELECT k, v, window_end, COUNT(*) FROM WA a JOIN WB b USING (k, v, window_end) GROUP BY v, k, window_end",
		"SELECT k, window_end, COUNT(*), COUNT(b.v) FROM WA a LEFT JOIN WB b USING (k, window_end) GROUP BY k, window_end",
		"SELECT b.k, a.window_end, COUNT(*) FROM WA a LEFT JOIN WB b ON a.k = b.k AND a.window_end = b.window_end GROUP BY ALL",
		"SELECT a.k, a.window_end, COUNT(*) FROM WA a JOIN WB b ON a.k % 3 = b.k AND a.window_end = b.window_end GROUP BY ALL",
		"SELECT k, window_end, COUNT(*) FROM (SELECT k, a.window_time AS t FROM WA a JOIN WB b USING (k, window_end)) " +
			"GROUP BY k, TUMBLE(t, INTERVAL '3' SECOND)",
		"SELECT a.k, window_end, COUNT(*), SUM(a.v) FROM A a JOIN B b ON a.k = b.k AND b.ts BETWEEN a.ts - INTERVAL '1' SECOND AND a.ts + INTERVAL '2' SECOND " +
			"GROUP BY a.k, HOP(b.ts, INTERVAL '1' SECOND, INTERVAL '2' SECOND)",
		"SELECT k, COUNT(*) FROM A a JOIN B b USING (k) GROUP BY k",
	}
)

var placeholder = regexp.MustCompile(`\bW?[AB]\b`)

func drawSampled(t *rapid.T, steps []string, depth int) string {
	if depth == 0 {
		steps = steps[:2]
	}
	step := steps[rapid.IntRange(0, 1<<20).Draw(t, "step")%len(steps)]
	if len(step) == 1 {
		return step
	}
	a, b := drawSampled(t, plainSteps, depth-1), drawSampled(t, plainSteps, depth-1)
	window := rapid.SampledFrom([]string{" TUMBLE(%s, ts, INTERVAL '2' SECOND)", " HOP(%s, ts, INTERVAL '1' SECOND, INTERVAL '2' SECOND)"}).Draw(t, "window")
	tables := map[string]string{"A": a, "B": b, "WA": fmt.Sprintf(window, a), "WB": fmt.Sprintf(window, b)}
	return placeholder.ReplaceAllStringFunc(step, func(name string) string { return tables[name] })
}

func TestSheddingByKeyInventsNoRow(t *testing.T) {
	t.Run("rows", func(t *testing.T) { checkNoneInvented(t, finalSteps) })
	t.Run("groups", func(t *testing.T) { checkNoneInvented(t, groupedSteps) })
}

func checkNoneInvented(t *testing.T, steps []string) {
	c := newCatalog(t, sampledTables)
	var kept, lost int
	rapid.Check(t, func(t *rapid.T) {
		text := drawSampled(t, steps, rapid.IntRange(1, 3).Draw(t, "depth"))
		q, err := c.plan(text)
		if err != nil && !strings.Contains(err.Error(), "on live input") {
			t.Fatalf("%s: %v", text, err)
		} else if err != nil || q.Options.Exact {
			return
		}
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		exact, shed, keeps := newRig(t, q), newRig(t, q), slices.Repeat([]float64{1}, len(q.Fragments))
		for now := batch.Time(0); now < seconds(12); now += seconds(0.25) {
			tables := map[string][]event{}
			for range random.IntN(6) {
				name := []string{"x", "y"}[random.IntN(2)]
				tables[name] = append(tables[name], event{random.Int64N(9) - 1, random.Int64N(4), now})
			}
			exact.advance(now)
			shed.advance(now)
			for i, f := range q.Fragments {
				if !f.Scan.Keyed {
					t.Fatalf("fragment %d is not sampled by key\n%s", i, outcome(q, nil))
				}
				if random.IntN(8) == 0 {
					keeps[i] = min(1, 0.01+1.5*random.Float64())
				}
				exact.offer(i, 1, tables[f.Scan.Table]...)
				shed.offer(i, keeps[i], tables[f.Scan.Table]...)
			}
		}
		exact.advance(batch.MaxTime)
		shed.advance(batch.MaxTime)
		whole := exact.tally()
		for values, n := range shed.tally() {
			if n > whole[values] {
				t.Fatalf("%s came %d times, and %d without shedding\n%s\n%s", values, n, whole[values], text, outcome(q, nil))
			}
		}
		kept, lost = kept+len(shed.results), lost+len(exact.results)-len(shed.results)
	})
	if kept == 0 || lost == 0 {
		t.Errorf("%d rows were kept and %d lost, which tests nothing", kept, lost)
	}
}

func TestGatedResultsStandForThoseShedAndThenAreExact(t *testing.T) {
	const keys = 4000
	for _, text := range []string{
		bySession,
		"SELECT k" + strings.Replace(windowJoin, "JOIN", "LEFT JOIN", 1),
		"SELECT k FROM TUMBLE(x, ts, INTERVAL '1' SECOND) QUALIFY ROW_NUMBER() OVER (PARTITION BY k, window_end ORDER BY v) = 1",
	} {
		r := rigOf(t, text)
		burst := func(at, keep float64) (total float64) {
			events := make([]event, keys)
			for k := range events {
				events[k] = event{int64(k), 1, seconds(at)}
			}
			r.results = nil
			r.offer(0, keep, events...)
			r.shed = append(r.shed, rate{batch.Span{Start: seconds(at + 0.5), End: seconds(at + 0.6)}, keep * keep})
			r.advance(seconds(at + 1))
			for _, out := range r.results {
				total += out.weight
			}
			return total
		}
		if total := burst(0, 0.5); math.Abs(total-keys) > keys/10 || r.results[0].weight != 4 {
			t.Errorf("%s: %d results stand for %v, want about %d", text, len(r.results), total, keys)
		}
		if total := burst(2, 1); total != keys || len(r.results) != keys {
			t.Errorf("%s: after the overload, %d results stand for %v, want %d", text, len(r.results), total, keys)
		}
	}
}

func TestASessionOutlastsTheHistoryOfRates(t *testing.T) {
	r := rigOf(t, strings.Replace(bySession, "'1'", "'100'", 1))
	for step := range 200 {
		now, keep, events := seconds(float64(step)*60), 1.0, make([]event, 50)
		for k := range events {
			events[k] = event{int64(k), 1, now}
		}
		if step == 3 {
			keep = 0.5
		}
		r.advance(now)
		r.shed = slices.DeleteFunc(r.shed, func(s rate) bool { return s.End.Add(r.plan.Fragments[0].Scan.Reach) < now })
		r.offer(0, keep, events...)
	}
	r.advance(batch.MaxTime)
	if len(r.results) == 0 || slices.ContainsFunc(r.results, func(out result) bool { return out.values[1].Int != 200 || out.weight != 2 }) {
		t.Errorf("got %v, want some sessions of 200 rows and weight 2", r.results)
	}
}

func TestRowsWithNoKeyAreThinned(t *testing.T) {
	for key, k := range map[string]int64{"x.k": -1, "6 / x.k": 0} {
		r := rigOf(t, "SELECT y.v FROM x JOIN y ON y.k = "+key+" WHERE x.k <> 0")
		r.offer(0, 0.3, slices.Repeat([]event{{k: k}}, 10000)...)
		if r.env.Kept < 2800 || r.env.Kept > 3200 {
			t.Errorf("%s: kept %d rows of 10000 at a rate of 0.3", key, r.env.Kept)
		}
	}
}

func TestOverForgetsClosedWindows(t *testing.T) {
	for _, call := range []string{"RANK() OVER (PARTITION BY window_end ORDER BY v)", "SUM(v) OVER (PARTITION BY k, window_start)",
		"LAG(v) OVER (PARTITION BY window_end ORDER BY ts)"} {
		r := rigOf(t, "SELECT "+call+" FROM TUMBLE(x, ts, INTERVAL '1' SECOND)")
		for second := range 2000 {
			r.advance(seconds(float64(second)))
			r.offer(0, 1, event{1, 1, seconds(float64(second))})
		}
		if used := r.env.Memory.Used(); used > 8<<10 || len(r.results) < 1998 {
			t.Errorf("%s holds %d bytes after %d results", call, used, len(r.results))
		}
	}
}
