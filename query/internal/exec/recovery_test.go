package exec_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/query/internal/exec"
)

var seeds = flag.Uint64("recovery.seeds", 4, "how many runs each query gets in the tests of recovery")

var shorthand = strings.NewReplacer(
	"CALLS", "COUNT(*), COUNT_KEPT(v), SUM(v), AVG(f), MIN(v), MAX(f), MIN(s), MAX(s), BOOL_OR(v > 170), VAR_POP(f), COVAR_SAMP(v, f), "+
		"FIRST_VALUE(s, n), LAST_VALUE(f, n), APPROX_PERCENTILE(f, 0.4), APPROX_COUNT_DISTINCT(s), MARGIN(SUM(v)), SUM(v) FILTER (WHERE f > 400)",
	"SETS", "COUNT(DISTINCT s), SUM(DISTINCT v), AVG(DISTINCT f), COUNT(DISTINCT n)",
	"WX", "TUMBLE(x, ts, INTERVAL '4' SECOND)", "WY", "TUMBLE(y, ts, INTERVAL '4' SECOND)",
	"HX", "HOP(x, ts, INTERVAL '1' SECOND, INTERVAL '5' SECOND)",
	"NEAR", "b.ts BETWEEN a.ts - INTERVAL '2' SECOND AND a.ts + INTERVAL '1' SECOND",
	"BYK", "PARTITION BY k ORDER BY ts, n",
)

// keyedQueries keep state under one key, so that their instances can share it out.
var keyedQueries = []string{
	"SELECT k, CALLS FROM x GROUP BY k",
	"SELECT SETS, COUNT(*) FROM x",
	"SELECT s, k, SETS FROM x GROUP BY s, k",
	"SELECT f, window_end, CALLS FROM WX GROUP BY f, window_end",
	"SELECT k, window_end, SETS FROM WX GROUP BY k, window_end",
	"SELECT s, window_end, CALLS FROM HX GROUP BY s, window_end",
	"SELECT k, window_end, SETS FROM HOP(x, ts, INTERVAL '2' SECOND, INTERVAL '7' SECOND) GROUP BY k, window_end",
	"SELECT k, window_start, window_end, COUNT(*), MAX(s), SETS FROM x GROUP BY k, SESSION(ts, INTERVAL '300' MILLISECOND)",
	"SELECT s, window_start, window_end, CALLS FROM x GROUP BY s, SESSION(ts, INTERVAL '2' SECOND)",
	"SELECT window_start, window_end, SETS FROM x GROUP BY SESSION(ts, INTERVAL '100' MILLISECOND)",
	"SELECT k, s, n FROM WX QUALIFY ROW_NUMBER() OVER (PARTITION BY k, window_end ORDER BY v DESC) <= 3",
	"SELECT * FROM WX a JOIN WY b USING (s, window_end)",
	"SELECT * FROM WX a LEFT JOIN WY b ON a.k = b.k AND a.window_end = b.window_end AND a.v > b.v + 100",
	"SELECT a.n, b.s FROM x a JOIN y b ON a.k % 2 = b.k % 2 AND a.s = b.s AND NEAR",
	"SELECT a.n, a.s, b.f FROM x a LEFT JOIN y b ON a.k = b.k AND a.v > b.v + 150 AND NEAR",
	"CREATE QUERY q WITH (state_ttl = '2s') AS SELECT a.s, b.n FROM x a LEFT JOIN y b ON a.v = b.v",
	"SELECT n, ROW_NUMBER() OVER (BYK), RANK() OVER (BYK), LAG(s, 3, 'none') OVER (BYK), COUNT(DISTINCT v) OVER (BYK), SUM(f) OVER (BYK) FROM x",
	"SELECT n, MAX(s) OVER (BYK ROWS 4 PRECEDING), COUNT(DISTINCT v) OVER (BYK ROWS 9 PRECEDING), LAG(f) OVER (BYK) FROM x",
	"SELECT n, SUM(v) OVER (PARTITION BY s ORDER BY ts RANGE INTERVAL '2' SECOND PRECEDING), " +
		"COUNT(*) OVER (PARTITION BY s ORDER BY ts RANGE CURRENT ROW) FROM x",
}

var otherQueries = []string{
	"SELECT k, v FROM x LIMIT 300 OFFSET 100",
	"SELECT k, window_end FROM HX UNION ALL SELECT v, window_end FROM WY",
	"SELECT DISTINCT k, ts FROM x",
	"SELECT k, SUM(v) AS total FROM x GROUP BY k ORDER BY total DESC, k LIMIT 5",
	"SELECT k, n FROM x ORDER BY n LIMIT 40",
	"SELECT k, n FROM x QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY n) <= 2",
	"SELECT k, window_end, COUNT(*) AS c FROM HX GROUP BY k, window_end ORDER BY c DESC, k LIMIT 4",
	"SELECT x.n, d.s FROM x LEFT JOIN d USING (k)",
	"SELECT d.s, COUNT(*), MARGIN(COUNT(*)) FROM x JOIN d USING (k) GROUP BY d.s, TUMBLE(x.ts, INTERVAL '3' SECOND)",
	"SELECT k, SUM(v) FROM (SELECT k, v FROM x UNION ALL SELECT a.k, b.v FROM x a JOIN y b USING (v, s)) GROUP BY k",
	"SELECT window_end, COUNT(*), MARGIN(COUNT(*)), MARGIN(AVG(b.f)) FROM WX a JOIN WY b USING (v, window_end) GROUP BY window_end",
	"SELECT a.k % 2, MARGIN(SUM(b.v)), COUNT(*) FROM x a JOIN y b USING (v) GROUP BY 1",
	"SELECT MARGIN(SUM(b.v)), window_end FROM x a JOIN y b ON a.v = b.v AND NEAR GROUP BY HOP(a.ts, INTERVAL '2' SECOND, INTERVAL '6' SECOND)",
	"SELECT k, window_end, COUNT(*), SUM(b.v) FROM WX a JOIN WY b USING (k, window_end) GROUP BY k, window_end",
	"SELECT n, LAG(v, 2) OVER (PARTITION BY k, window_start ORDER BY ts, n), COUNT(DISTINCT s) OVER (PARTITION BY k, window_start ORDER BY ts, n) FROM WX",
	"SELECT n, RANK() OVER (PARTITION BY window_start ORDER BY v), SUM(v) OVER (PARTITION BY window_start ORDER BY v) FROM WX",
	"SELECT n, LAG(n) OVER (PARTITION BY k ORDER BY ts) FROM x",
	"SELECT k, MAX(c), window_end FROM (SELECT k, COUNT(*) AS c, window_time AS t FROM WX GROUP BY k, window_start, window_end) " +
		"GROUP BY k, HOP(t, INTERVAL '4' SECOND, INTERVAL '12' SECOND)",
}

func eachRun(t *testing.T, queries []string, run func(t *testing.T, text string, random *rand.Rand)) {
	for i, text := range queries {
		for seed := range *seeds {
			t.Run(fmt.Sprintf("query %d seed %d", i, seed), func(t *testing.T) {
				t.Log(text)
				run(t, shorthand.Replace(text), rand.New(rand.NewPCG(uint64(i), seed)))
			})
		}
	}
}

func TestCrashesChangeNoResult(t *testing.T) {
	all := operator.AllGroups()
	eachRun(t, slices.Concat(keyedQueries, otherQueries), func(t *testing.T, text string, random *rand.Rand) {
		q := planOf(t, text)
		events, slow, every := eventsOf(t, q, random, 150), random.IntN(4) > 0, 1+random.IntN(6)
		fresh := func() *home {
			h := newHome(t, q, true)
			if slow {
				exec.SweepSlowly(h.env.State)
			}
			return h
		}
		steady, primary, standby := newHome(t, q, false), fresh(), fresh()
		var chain [][]byte
		results, peak := 0, int64(0)
		for i, e := range events {
			want, got := steady.take(e), primary.take(e)
			peak = max(peak, primary.env.Memory.Used())
			if results += len(want); !strings.Contains(text, "LIMIT") {
				want, got = sorted(want), sorted(got)
			}
			if !slices.Equal(got, want) || primary.env.Late != steady.env.Late || primary.env.Missed != steady.env.Missed {
				t.Fatalf("event %d gives\n%v %+v\nand should give\n%v %+v", i, got, primary.env, want, steady.env)
			}
			if random.IntN(every) > 0 {
				continue
			}
			delta, needs := primary.checkpoint()
			chain = append(chain, delta)
			if got := standby.restore(all, delta).env.Memory.Used(); got > 2*peak {
				t.Fatalf("the standby holds %d bytes, and the primary at most %d", got, peak)
			}
			switch random.IntN(24 / every) {
			case 0:
				primary = fresh().restore(all, chain[len(chain)-needs:]...)
			case 1:
				primary = fresh().restore(all, chain[random.IntN(len(chain)-needs+1):]...)
			case 2:
				primary, standby = standby, fresh().restore(all, chain[len(chain)-needs:]...)
			default:
				continue
			}
			primary.setClock(events[:i+1])
		}
		if results == 0 {
			t.Fatal("the query gave no result")
		}
	})
}

func TestKeyGroupsShareOutTheState(t *testing.T) {
	eachRun(t, keyedQueries, func(t *testing.T, text string, random *rand.Rand) {
		q := planOf(t, text)
		events, primary := eventsOf(t, q, random, 60), newHome(t, q, true)
		exec.SweepSlowly(primary.env.State)
		var chain [][]byte
		var needs int
		ending := slices.IndexFunc(events, func(e event) bool { return e.progress.Ended() })
		for _, e := range events[:ending] {
			var delta []byte
			primary.take(e)
			delta, needs = primary.checkpoint()
			chain = append(chain, delta)
		}
		some := operator.Groups{random.Uint64(), random.Uint64()}
		one := newHome(t, q, true).restore(some, chain[len(chain)-needs:]...)
		other := newHome(t, q, true).restore(operator.Groups{^some[0], ^some[1]}, chain...)
		for _, e := range events[ending:] {
			if e.batch != nil {
				continue
			}
			got, want := slices.Concat(one.take(e), other.take(e)), primary.take(e)
			if got, want = withoutSpans(got), withoutSpans(want); !slices.Equal(got, want) {
				t.Fatalf("the halves give\n%v\nand the whole\n%v", got, want)
			}
		}
	})
}

// withoutSpans is for results whose span depends on what else is in their batch.
func withoutSpans(rows []string) []string {
	for i, row := range rows {
		_, rows[i], _ = strings.Cut(row, "}")
	}
	return sorted(rows)
}
