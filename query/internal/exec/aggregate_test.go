package exec

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
)

func tumble(size batch.Duration) *plan.Window { return &plan.Window{Kind: plan.Tumble, Size: size} }

func at(times ...batch.Time) (rows []row) {
	for _, t := range times {
		rows = append(rows, newRow(t, "a", 1, 1, 1))
	}
	return rows
}

func counting(t tester, w *plan.Window, keys ...plan.Expr) plan.Aggregate {
	return plan.Aggregate{Window: w, Keys: keys, Calls: []plan.AggregateCall{call(t, "count")}}
}

// aggregateOf shares rows between two sites, and returns the one row of results.
func aggregateOf(t tester, rows []row, calls ...plan.AggregateCall) row {
	r := start(t, twoPhase(plan.Aggregate{Calls: calls}, read(0), 2))
	r.push(0, rows[:len(rows)/2]...)
	r.push(1, rows[len(rows)/2:]...)
	return r.end()[0]
}

func TestResolveAggregate(t *testing.T) {
	half, untyped := plan.Literal(batch.Float, float(0.5)), plan.Literal(batch.Null, null())
	for _, c := range []struct {
		name     string
		args     []plan.Expr
		distinct bool
		want     string
	}{
		{"Variance", []plan.Expr{col(colInt)}, false, "var_samp DOUBLE"},
		{"sum", []plan.Expr{untyped}, false, "sum BIGINT"},
		{"max", []plan.Expr{col(colTime)}, true, "max TIMESTAMP"},
		{"approx_quantile", []plan.Expr{col(colInt), half}, false, "approx_percentile DOUBLE"},
		{"avg", []plan.Expr{col(colName)}, false, "AVG takes a number, not VARCHAR: use CAST"},
		{"corr", []plan.Expr{col(colInt)}, false, "CORR takes two arguments"},
		{"count", nil, true, "COUNT(DISTINCT ...) needs a value, not *"},
		{"stddev", []plan.Expr{col(colInt)}, true, "STDDEV does not take DISTINCT: only COUNT, SUM and AVG do"},
		{"approx_percentile", []plan.Expr{half, col(colFloat)}, false, "APPROX_PERCENTILE takes a constant from 0 to 1 as its second argument, such as 0.95"},
		{"lower", nil, false, "LOWER is not an aggregate function"},
	} {
		resolved, err := ResolveAggregate(c.name, c.args, c.distinct)
		got := fmt.Sprint(resolved.Func, " ", resolved.Type)
		if err != nil {
			got = err.Error()
		}
		if got != c.want || IsAggregate(c.name) != (c.name != "lower") {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestEmptyInputGivesOneRowOnlyWithoutKeys(t *testing.T) {
	calls := []plan.AggregateCall{call(t, "count"), call(t, "avg", col(colInt)), call(t, "margin count"), call(t, "margin avg", col(colInt))}
	expectRows(t, []row{aggregateOf(t, nil, calls...)}, "0 NULL 0 NULL")
	expectRows(t, start(t, twoPhase(counting(t, nil, col(colID)), read(0), 1)).end())
	expectRows(t, start(t, twoPhase(counting(t, tumble(10)), read(0), 1)).end())
}

func TestSumOverflowsOnlyIfItsResultDoes(t *testing.T) {
	rowsOf := func(values ...int64) (rows []row) {
		for _, n := range values {
			rows = append(rows, newRow(0, "", 0, n, 0))
		}
		return rows
	}
	sum := call(t, "sum", col(colInt))
	expectRows(t, []row{aggregateOf(t, rowsOf(math.MaxInt64, math.MaxInt64, math.MinInt64, -1), sum)}, "9223372036854775805")
	if mean := aggregateOf(t, rowsOf(math.MinInt64, math.MinInt64), call(t, "avg", col(colInt))).values[0].Float; mean != math.MinInt64 {
		t.Errorf("the mean of the least BIGINT is %v", mean)
	}
	estimated := rowsOf(math.MaxInt64 / 2)
	estimated[0].weight = 3
	for _, rows := range [][]row{rowsOf(math.MaxInt64, 1), rowsOf(math.MinInt64, -1), estimated} {
		r := start(t, twoPhase(plan.Aggregate{Calls: []plan.AggregateCall{sum}}, read(0), 1))
		r.push(0, rows...)
		expectError(t, r.sources[0].Advance(operator.Progress{Watermark: batch.MaxTime}), "overflow")
	}
}

func TestFloatKeysGroupAsSQLDoes(t *testing.T) {
	for _, keys := range [][]plan.Expr{{col(colFloat)}, {col(colFloat), col(colID)}} {
		r := start(t, twoPhase(counting(t, nil, keys...), read(0), 1))
		for _, x := range []float64{0, math.Copysign(0, -1), math.NaN(), -math.NaN()} {
			r.push(0, newRow(0, "", 0, 0, x))
		}
		if rows := r.end(); len(rows) != 2 || rows[0].values[len(keys)].Int != 2 || !math.IsNaN(rows[1].values[0].Float) {
			t.Errorf("got %q", describeAll(rows))
		}
	}
}

func TestFilterGuardsItsArgument(t *testing.T) {
	c := call(t, "sum", *scalar(t, "%", plan.Literal(batch.Int, num(10)), col(colInt)))
	c.Filter = scalar(t, "<>", col(colInt), plan.Literal(batch.Int, num(0)))
	expectRows(t, []row{aggregateOf(t, []row{newRow(0, "", 0, 3, 0), newRow(0, "", 0, 0, 0), newRow(0, "", 0, 4, 0)}, c)}, "3")
}

func TestFirstLastAndBooleans(t *testing.T) {
	rows := []row{newRow(2, "b", 0, 1, 0), newRow(1, "first", 0, 1, 0), newRow(1, "c", 0, 0, 0), newRow(2, "last", 0, 1, 0), newRow(3, "", 0, 1, 0)}
	rows[4].values[colName] = null()
	positive := *scalar(t, ">", col(colInt), col(colID))
	got := aggregateOf(t, rows, call(t, "first_value", col(colName), col(colTime)), call(t, "last_value", col(colName), col(colTime)),
		call(t, "first_value", col(colName)), call(t, "last_value", col(colName)), call(t, "bool_and", positive), call(t, "bool_or", positive))
	expectRows(t, []row{got}, `"first" "last" "b" "last" 0 1`)
}

func TestMomentsStayAccurateFarFromZero(t *testing.T) {
	var rows []row
	for i := range int64(1000) {
		rows = append(rows, newRow(0, "", 7, -i%2, 1e9+float64(i%2)))
	}
	got := aggregateOf(t, rows, call(t, "var_pop", col(colFloat)), call(t, "covar_pop", col(colFloat), col(colInt)),
		call(t, "corr", col(colFloat), col(colInt)), call(t, "corr", col(colFloat), col(colID)))
	expectRows(t, []row{got}, "0.25 -0.25 -1 NULL")
}

func TestSketchesAreAccurateAcrossSitesAndPanes(t *testing.T) {
	const n = 40000
	fraction := func(p float64) plan.AggregateCall {
		return call(t, "approx_percentile", col(colInt), plan.Literal(batch.Float, float(p)))
	}
	r := start(t, twoPhase(plan.Aggregate{
		Window: &plan.Window{Kind: plan.Hop, Size: 4, Slide: 1},
		Calls: []plan.AggregateCall{
			fraction(0), fraction(0.1), fraction(0.9), fraction(1),
			call(t, "approx_count_distinct", col(colInt)), call(t, "approx_count_distinct", col(colName)),
		},
	}, read(0), 2))
	for source := range 2 {
		var rows []row
		for i := int64(source); i < n; i += 2 {
			rows = append(rows, newRow(batch.Time(i*4/n), fmt.Sprint(i%100), 0, i-n/4, 0))
		}
		r.push(source, rows...)
	}
	got := r.end()[3].values[2:]
	for i, want := range []float64{-10000, -6000, 26000, 29999, n, 100} {
		if x := got[i].Float + float64(got[i].Int); math.Abs(x-want) > 0.025*math.Abs(want) {
			t.Errorf("call %d gave %v, want about %v", i, x, want)
		}
	}
}

func TestDayWindowsFollowTheirZone(t *testing.T) {
	for _, c := range []struct {
		zone, first string
		hours       []int64
	}{
		{"Europe/Berlin", "2026-03-27T23:00:00Z", []int64{24, 23, 24}},
		{"Europe/Berlin", "2026-10-23T22:00:00Z", []int64{24, 25, 24}},
		{"America/Santiago", "2025-09-06T04:00:00Z", []int64{24, 23, 24}}, // No midnight.
		{"America/Havana", "2025-11-01T04:00:00Z", []int64{24, 25, 24}},   // Two midnights.
		{"Asia/Beirut", "2025-03-28T22:00:00Z", []int64{24, 23, 24}},
		{"Pacific/Apia", "2011-12-29T10:00:00Z", []int64{24, 24}}, // No 30 December.
	} {
		first, err := time.Parse(time.RFC3339, c.first)
		must(t, err)
		r := start(t, twoPhase(counting(t, &plan.Window{Kind: plan.Tumble, Size: batch.Day, Zone: c.zone}), read(0), 1))
		var want []row
		now := batch.TimeOf(first)
		for _, hours := range c.hours {
			want = append(want, row{values: []batch.Value{num(now), num(now.Add(batch.Duration(hours) * batch.Hour)), num(2 * hours)}})
			for range hours {
				r.push(0, at(now, now.Add(batch.Hour-1))...)
				now = now.Add(batch.Hour)
				r.advance(0, now)
			}
		}
		sameRows(t, r.end(), want)
	}
}

func TestAClosedWindowNeverComesOutAgain(t *testing.T) {
	// The home gives up waiting, and the source goes on by itself.
	r := start(t, twoPhase(counting(t, &plan.Window{Kind: plan.Hop, Size: 20, Slide: 10}, col(colID)), read(0), 1))
	r.push(0, at(1)...)
	r.advance(0, 10)
	r.push(0, at(5, 6, 7, 15)...)
	must(t, r.home[0].Advance(operator.Progress{Watermark: 20}))
	r.advance(0, 30)
	r.push(0, at(12)...)
	expectRows(t, r.end(), "-10 10 1 1", "0 20 1 1", "10 30 1 1")
	if r.env.Missed != 4 || r.env.Late != 0 {
		t.Errorf("%d rows were missed and %d late, want 4 and 0", r.env.Missed, r.env.Late)
	}
}

func TestASessionClosesWhenItsKeyFallsSilent(t *testing.T) {
	r := start(t, queryOf(whole(counting(t, &plan.Window{Kind: plan.Session, Size: 5}), read(0)), 1))
	r.push(0, at(1, 9, 5)...)
	r.advance(0, 13)
	expectRows(t, r.out.rows)
	r.advance(0, 14)
	r.push(0, at(9)...)
	expectRows(t, r.end(), "1 14 3")
	if r.env.Missed != 1 {
		t.Errorf("%d rows were missed, want 1", r.env.Missed)
	}
}

func TestManyGroupsMakeAPartialSendEarly(t *testing.T) {
	const groups = 250000
	r := start(t, twoPhase(counting(t, tumble(10), col(colID)), read(0), 1))
	source := &operator.Env{Memory: operator.NewMemory(1<<30, nil)}
	in, _, err := Fragment(&twoPhase(counting(t, tumble(10), col(colID)), read(0), 1).Fragments[0], source, r.home[0])
	must(t, err)
	b := batchOf(at(make([]batch.Time, 10000)...)...)
	for first := int64(0); first < 2*groups; first += int64(b.Rows) {
		for i := range b.Rows {
			b.Columns[colID].Ints[i] = (first + int64(i)) % groups
		}
		if must(t, in.Push(b)); source.Memory.Used() > maxPartialBytes*5/4 {
			t.Fatalf("the partial aggregate holds %d bytes", source.Memory.Used())
		}
	}
	must(t, in.Advance(operator.Progress{Watermark: batch.MaxTime}))
	if rows := r.end(); len(rows) != groups || slices.ContainsFunc(rows, func(r row) bool { return r.values[3].Int != 2 }) {
		t.Errorf("got %d groups, or a count that is not 2", len(rows))
	}
}

func TestDistinctValuesOverManyPanesStayWithinMemory(t *testing.T) {
	const panes, each = 100, 100
	count := call(t, "count distinct", col(colID))
	input := func(pane int64) (rows []row) {
		for i := range int64(each) {
			rows = append(rows, newRow(batch.Time(pane), "", pane*each+i, 0, 0))
		}
		return rows
	}
	r := start(t, twoPhase(plan.Aggregate{Window: &plan.Window{Kind: plan.Hop, Size: panes, Slide: 1}, Calls: []plan.AggregateCall{count}}, read(0), 1))
	for pane := range int64(2 * panes) {
		r.push(0, input(pane)...)
		if r.advance(0, batch.Time(pane)); r.env.Memory.Used() > 10<<20 {
			t.Fatalf("%d bytes are charged", r.env.Memory.Used())
		}
	}
	for i, result := range r.end() {
		if want := int64(each * min(i+1, panes, 3*panes-1-i)); result.values[2].Int != want {
			t.Fatalf("window %d has %d values, want %d", i, result.values[2].Int, want)
		}
	}

	q := queryOf(above(plan.Node{Over: &plan.Over{Calls: []plan.OverCall{{AggregateCall: count, Preceding: 9 * each}}}}, read(0)), 1)
	inputs, _, err := Home(q, &operator.Env{Memory: operator.NewMemory(1<<20, nil)}, discard{})
	must(t, err)
	for pane := range int64(10) {
		must(t, inputs[0].Push(batchOf(input(pane)...)))
	}
	expectError(t, inputs[0].Advance(operator.Progress{Watermark: batch.MaxTime}), "memory limit")
}

func heapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMemoryIsFlatWhenKeysNeverRepeat(t *testing.T) {
	for _, c := range statefulQueries(t, 500) {
		env := &operator.Env{Memory: operator.NewMemory(1<<30, nil)}
		inputs, _, err := Home(c.query, env, discard{})
		must(t, err)
		b, now := benchBatch(250, 1), batch.Time(0)
		run := func(batches int) (charged, heap int64) {
			for range batches {
				now = stamp(b, now, 1)
				copy(b.Columns[colID].Ints, b.Columns[colTime].Ints)
				for _, in := range inputs {
					must(t, in.Push(b))
					must(t, in.Advance(operator.Progress{Watermark: now}))
				}
				charged = max(charged, env.Memory.Used())
			}
			return charged, heapBytes()
		}
		charged, heap := run(60)
		if laterCharged, laterHeap := run(600); charged == 0 || laterCharged > charged*5/4 || laterHeap > heap+256<<10 {
			t.Errorf("%s: the charge went from %d to %d, and the heap from %d to %d", c.name, charged, laterCharged, heap, laterHeap)
		}
		runtime.KeepAlive(inputs)
	}
}

func TestStateBeyondTheLimitIsAnError(t *testing.T) {
	for _, c := range statefulQueries(t, batch.Hour) {
		inputs, _, err := Home(c.query, &operator.Env{Memory: operator.NewMemory(1<<10, nil)}, discard{})
		must(t, err)
		expectError(t, inputs[0].Push(benchBatch(1000, 1000)), "memory limit")
	}
}

func TestAnIdleQueryIsSmall(t *testing.T) {
	const queries = 1000
	before := heapBytes()
	all := instances(t, smallPartial(t), queries)
	if each := (heapBytes() - before) / queries; each > 4<<10 {
		t.Errorf("an idle query takes %d bytes", each)
	}
	runtime.KeepAlive(all)
}

func TestEstimatesAreUnbiasedAndMarginsCover(t *testing.T) {
	const windows, offered = 1000, 2000
	calls := []plan.AggregateCall{call(t, "count"), call(t, "sum", col(colInt)), call(t, "avg", col(colFloat))}
	calls = append(calls, call(t, "margin count"), call(t, "margin sum", col(colInt)), call(t, "margin avg", col(colFloat)))
	r := start(t, twoPhase(plan.Aggregate{Window: tumble(1), Calls: calls}, read(0), 2))
	random, truth := rand.New(rand.NewPCG(5, 6)), make([][3]float64, windows)
	for w := range truth {
		// The keep rate changes within a window, and the sites' values differ.
		for part := range 4 {
			var kept []row
			keep := 0.05 + 0.4*random.Float64()
			for range offered / 4 {
				x := random.ExpFloat64() * float64(100+50*part)
				truth[w] = [3]float64{offered, truth[w][1] + math.Floor(x), truth[w][2] + x/offered}
				if random.Float64() < keep {
					kept = append(kept, row{newRow(batch.Time(w), "", 0, int64(x), x).values, batch.MinTime, 1 / keep})
				}
			}
			r.push(part%2, kept...)
		}
	}
	results := r.end()
	for c, name := range []string{"COUNT", "SUM", "AVG"} {
		var bias, covered float64
		for w, result := range results {
			estimate := result.values[2+c].Float + float64(result.values[2+c].Int)
			bias += (estimate/truth[w][c] - 1) / windows
			if math.Abs(estimate-truth[w][c]) <= result.values[5+c].Float {
				covered += 1.0 / windows
			}
		}
		t.Logf("%s: bias %+.4f, coverage %.3f", name, bias, covered)
		if math.Abs(bias) > 0.006 || covered < 0.93 || covered > 0.98 {
			t.Errorf("%s is biased, or its margin is not a 95%% interval", name)
		}
	}
}

func TestMarginIsNullWhereNoBoundIsHonest(t *testing.T) {
	margins := plan.Aggregate{Calls: []plan.AggregateCall{
		call(t, "margin count"), call(t, "margin max", col(colTime)), call(t, "margin count distinct", col(colTime)),
	}}
	sample := func(rows int, weight float64) []row {
		return slices.Repeat([]row{{at(0)[0].values, batch.MinTime, weight}}, rows)
	}
	unnested := above(plan.Node{Unnest: &plan.Unnest{Array: plan.Literal(batch.JSON, text("[1,2]")), Element: batch.Int}}, read(0))
	exact, shed := operator.Coverage{SIC: 1, Kept: 1}, operator.Coverage{SIC: 0.5, Kept: 0.5}
	direct := twoPhase(margins, read(0), 1)
	for _, c := range []struct {
		query    *plan.Query
		rows     []row
		coverage operator.Coverage
		want     string
	}{
		{direct, sample(3, 1), exact, "0"},
		{direct, sample(50, 2), shed, "20.08378"},
		{direct, sample(29, 2), shed, "NULL"},
		{direct, sample(3, 1), shed, "NULL"},
		{direct, sample(50, 1), operator.Coverage{SIC: 0.5, Kept: 1, Missing: []string{"lima"}}, "NULL"},
		{direct, sample(50, 2), operator.Coverage{SIC: 0.4, Kept: 0.4, Skipped: true}, "NULL"},
		{twoPhase(margins, unnested, 1), sample(50, 1), exact, "0"},
		{twoPhase(margins, unnested, 1), sample(50, 2), shed, "NULL"},
		{queryOf(whole(margins, whole(counting(t, tumble(1)), read(0))), 1), sample(50, 1), exact, "NULL"},
	} {
		r := start(t, c.query)
		r.env.Cover = func(*batch.Batch) operator.Coverage { return c.coverage }
		r.push(0, c.rows...)
		expectRows(t, r.end(), c.want+" NULL NULL")
	}
}
