package query_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/weir-stream/weir/internal/batch"
)

const estimates = "SELECT COUNT(*), MARGIN(COUNT(*)), SUM(b.v), MARGIN(SUM(b.v)), AVG(b.v), MARGIN(AVG(b.v))"

// score compares the estimates of one aggregate with the truth.
type score struct{ windows, covered, errors, squares float64 }

func (s *score) add(estimate, margin batch.Value, truth float64) {
	miss := float64(estimate.Int) + estimate.Float - truth
	if s.windows++; !margin.Null && math.Abs(miss) <= margin.Float {
		s.covered++
	}
	s.errors += miss / truth
	s.squares += miss / truth * miss / truth
}

// offerWindow gives x and y one second of rows, in quarters that each have their
// own keep rates, and returns the true COUNT and SUM of their join.
func offerWindow(r *rig, random *rand.Rand, second int, firstKey int64, keep float64) (count, sum float64) {
	var quarters [2][4][]event
	add := func(side int, k, v int64) {
		quarter := random.IntN(4)
		quarters[side][quarter] = append(quarters[side][quarter], event{k, v, seconds(float64(second) + float64(quarter)/4)})
	}
	for k := range int64(330 / keep) {
		lefts, rights, level := 1+random.IntN(2), 1+int(1.5*random.ExpFloat64()), 1+random.Int64N(100)
		for range lefts {
			add(0, firstKey+k, 0)
		}
		for range rights {
			v := level + int64(20*random.ExpFloat64())
			add(1, firstKey+k, v)
			count, sum = count+float64(lefts), sum+float64(lefts)*float64(v)
		}
	}
	for quarter := range 4 {
		for side := range 2 {
			r.offer(side, min(0.9, keep*(1+2*random.Float64())), quarters[side][quarter]...)
		}
	}
	return count, sum
}

func TestMarginsOfASampledJoinHold(t *testing.T) {
	const intervalJoin = " FROM x a JOIN y b ON a.k = b.k AND b.ts BETWEEN a.ts - INTERVAL '1' SECOND AND a.ts + INTERVAL '1' SECOND "
	for name, c := range map[string]struct {
		text string
		// Without a salt, only new keys make a new sample.
		keyStep int64
	}{
		"window":   {estimates + windowJoin + "GROUP BY window_end", 0},
		"interval": {estimates + intervalJoin + "GROUP BY HOP(b.ts, INTERVAL '500' MILLISECOND, INTERVAL '1' SECOND) HAVING window_start = DATE_TRUNC('second', window_start)", 1 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			r, random := rigOf(t, c.text), rand.New(rand.NewPCG(4, 5))
			var scores [3]score
			for window := range 1000 {
				// Low rates need many rows, and so get fewer of the windows.
				keep := 0.01 * math.Pow(90, math.Pow(random.Float64(), 0.4))
				r.results, r.shed = nil, nil
				count, sum := offerWindow(r, random, 4*window, int64(window)*c.keyStep, keep)
				r.advance(seconds(float64(4*window + 3)))
				for i, truth := range []float64{count, sum, sum / count} {
					scores[i].add(r.results[0].values[2*i], r.results[0].values[2*i+1], truth)
				}
			}
			for i, s := range scores {
				function, coverage := []string{"COUNT", "SUM", "AVG"}[i], s.covered/s.windows
				t.Logf("%s: %.1f%% inside the margin, bias %+.3f%%", function, 100*coverage, 100*s.errors/s.windows)
				if coverage < 0.93 || coverage > 0.98 || math.Abs(s.errors) > 3*math.Sqrt(s.squares) {
					t.Errorf("%s is biased, or its margin is wrong", function)
				}
			}
		})
	}
}

func TestAMarginNeedsThirtyKeys(t *testing.T) {
	for keep, want := range map[float64]batch.Value{1: {}, 0.5: {Null: true}} {
		r := rigOf(t, estimates+windowJoin+"GROUP BY window_end")
		for i := range int64(500) {
			r.offer(0, keep, event{k: i % 25})
			r.offer(1, keep, event{k: i % 25, v: i})
		}
		r.advance(batch.MaxTime)
		if got := r.results[0].values; got[1] != want || got[3] != want || got[5] != want {
			t.Errorf("at a rate of %v, got %v, want margins of %v", keep, got, want)
		}
	}
}

func TestAJoinGroupedByItsKeyGivesWholeGroups(t *testing.T) {
	const keys = 4000
	const perKey = "SELECT COUNT(*) AS n, MARGIN(COUNT(*)), window_end" + windowJoin + "GROUP BY k, window_end"
	run := func(text string) []result {
		r := rigOf(t, text)
		events := make([]event, keys)
		for k := range events {
			events[k].k = int64(k)
		}
		r.offer(0, 0.5, events...)
		r.offer(1, 0.5, events...)
		r.offer(1, 0.25, events...)
		r.advance(batch.MaxTime)
		return r.results
	}
	groups := run(perKey)
	for _, g := range groups {
		if g.values[0].Int != 2 || g.values[1] != (batch.Value{}) || g.weight != 4 {
			t.Fatalf("got %v, want a count of 2, a margin of 0 and a weight of 4", g)
		}
	}
	total := run("SELECT SUM(n) FROM (" + perKey + ") GROUP BY window_end")[0].values[0].Int
	if total != int64(8*len(groups)) || math.Abs(float64(total)-2*keys) > keys/5 {
		t.Errorf("%d groups add up to %d, want about %d", len(groups), total, 2*keys)
	}
}
