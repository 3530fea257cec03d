package shed

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// kept returns the positions that rate keeps in one block, ascending.
func kept(s *Sampler, seed uint64, first int64, rows int, most, rate Rate, ends, ordered bool) []int64 {
	all := func(picked []int32, n int) []int32 {
		if picked == nil {
			for i := range n {
				picked = append(picked, int32(i))
			}
		}
		return picked
	}
	drawn := all(s.Draw(seed, first, rows, most, ends), rows)
	var positions []int64
	for _, i := range all(s.Select(rate, ordered), len(drawn)) {
		positions = append(positions, first+int64(drawn[i]))
	}
	if !ordered {
		slices.Sort(positions)
	}
	return positions
}

func TestASampleDependsOnlyOnSeedPositionAndRate(t *testing.T) {
	rates := rapid.Map(rapid.Uint32Range(0, uint32(KeepAll)), func(r uint32) Rate { return Rate(r) })
	rapid.Check(t, func(t *rapid.T) {
		seed, first := rapid.Uint64().Draw(t, "seed"), rapid.Int64Range(-9, 1<<50).Draw(t, "first")
		rows, rate := rapid.IntRange(0, 600).Draw(t, "rows"), (KeepAll-rates.Draw(t, "shed"))>>rapid.IntRange(0, 6).Draw(t, "halvings")
		var s Sampler
		want := kept(&s, seed, first, rows, rate, rate, false, true)
		var got []int64
		for at := 0; at < rows; {
			n, most := rapid.IntRange(0, rows-at).Draw(t, "block"), min(rate+rates.Draw(t, "more"), KeepAll)
			got = append(got, kept(&s, seed, first+int64(at), n, most, rate, rapid.Bool().Draw(t, "ends"), rapid.Bool().Draw(t, "ordered"))...)
			at += n
		}
		if !slices.Equal(got, want) {
			t.Fatalf("in blocks: %v\nwhole: %v", got, want)
		}
		for _, position := range kept(&s, seed, first, rows, rate/2, rate/2, false, false) {
			if _, found := slices.BinarySearch(want, position); !found {
				t.Fatalf("half the rate keeps %d, and the whole does not", position)
			}
		}
	})
}

func TestEndsAreDrawnButNotKept(t *testing.T) {
	for rows, want := range map[int][]int32{0: {}, 1: {0}, 2: {0, 1}, 100: {0, 99}} {
		var s Sampler
		if drawn := s.Draw(1, 0, rows, 0, true); drawn == nil || !slices.Equal(drawn, want) {
			t.Errorf("%d rows: drew %#v, want %v", rows, drawn, want)
		}
		for _, ordered := range []bool{true, false} {
			if got := s.Select(0, ordered); got == nil || len(got) > 0 {
				t.Errorf("%d rows: kept %#v, want none", rows, got)
			}
		}
	}
}

func TestUnorderedSelectionsLastUntilTheNextDraw(t *testing.T) {
	var s Sampler
	if s.Draw(1, 0, 1000, KeepAll, true) != nil || s.Select(KeepAll, true) != nil {
		t.Fatal("KeepAll must give nil")
	}
	first := s.Select(RateOf(0.3), false)
	want := slices.Clone(first)
	s.Select(RateOf(0.9), true)
	s.Select(RateOf(0.1), false)
	if !slices.Equal(first, want) {
		t.Error("a later Select changed it")
	}
}

func TestSamplesAreUniformAndIndependent(t *testing.T) {
	const rows = 1 << 18
	var s Sampler
	for _, p := range []float64{0.01, 0.5, 0.9} {
		check := func(what string, got, n int, p float64) {
			if want := float64(n) * p; math.Abs(float64(got)-want) > 5*math.Sqrt(want*(1-p)) {
				t.Errorf("%s: %d rows at a rate of %v, want about %.0f", what, got, p, want)
			}
		}
		drawn, in := s.Draw(7, 0, rows, RateOf(p), false), make([]bool, rows+64)
		for _, row := range drawn {
			in[row] = true
		}
		for _, keys := range []int{1, 2, 3, 4, 64} {
			counts, pairs := make([]int, keys), 0
			for _, row := range drawn {
				counts[int(row)%keys]++
				if in[int(row)+keys] {
					pairs++
				}
			}
			for _, n := range counts {
				check(fmt.Sprint("one of ", keys, " alternating keys"), n, rows/keys, p)
			}
			check(fmt.Sprint(keys, " after a kept row"), pairs, len(drawn), p)
		}
		both, n := 0, len(drawn)
		for _, row := range s.Draw(8, 0, rows, RateOf(p), false) {
			if in[row] {
				both++
			}
		}
		check("the next seed", both, n, p)
	}
}

// Journals replay by position, so a release must keep the same rows as the last.
func TestRanksNeverChange(t *testing.T) {
	var s Sampler
	if got, want := s.Draw(42, 1001, 30, RateOf(0.25), false), []int32{3, 7, 11, 14, 16, 18, 19, 20, 22, 25, 27}; !slices.Equal(got, want) {
		t.Errorf("drew %#v, want %v", got, want)
	}
}

func BenchmarkSampler(b *testing.B) {
	const rows = 4096
	for _, c := range []struct {
		most    float64
		queries int
	}{{0.01, 0}, {0.5, 0}, {0.2, 100}, {1, 0}} {
		b.Run(fmt.Sprintf("keep=%v/queries=%d", c.most, c.queries), func(b *testing.B) {
			var s Sampler
			first := int64(0)
			for b.Loop() {
				s.Draw(1, first, rows, RateOf(c.most), true)
				for q := range c.queries {
					s.Select(RateOf(c.most*float64(q)/float64(c.queries)), false)
				}
				first += rows
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(first), "ns/row")
		})
	}
}
