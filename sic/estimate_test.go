package sic

import (
	"math"
	"testing"
)

// Every possible sample of a few rows, weighted by its chance, gives exact expectations.
func TestEstimatorIsUnbiased(t *testing.T) {
	values, keep := []float64{3, -1, 10, 4, 7}, []float64{0.5, 0.2, 0.9, 1, 0.3}
	var sum, squaredError, variance float64
	for sample := range 1 << len(values) {
		var halves [2]Estimator
		chance := 1.0
		for i, x := range values {
			if sample>>i&1 == 0 {
				chance *= 1 - keep[i]
				continue
			}
			chance *= keep[i]
			halves[i%2].Add(x, 1/keep[i])
		}
		e := halves[0]
		e.Merge(halves[1])
		sum += chance * e.Sum
		squaredError += chance * (e.Sum - 23) * (e.Sum - 23)
		variance += chance * e.SumVariance
	}
	if math.Abs(sum-23) > 1e-9 || math.Abs(variance-squaredError) > 1e-9 {
		t.Errorf("expected a sum of %v with variance %v, want 23 and %v", sum, variance, squaredError)
	}
}

func TestMeanVarianceIsThatOfTheResiduals(t *testing.T) {
	var e Estimator
	if e.meanVariance() != 0 {
		t.Errorf("an empty sample has the variance %v", e.meanVariance())
	}
	e.Add(1, 2)
	e.Add(5, 2)
	if got := e.meanVariance(); got != 1 {
		t.Errorf("got %v, want (2*4 + 2*4) / 4^2", got)
	}
}

func TestMarginNeedsEnoughRowsAndAFiniteVariance(t *testing.T) {
	if margin, ok := (&Estimator{CountVariance: 4}).CountMargin(30); !ok || math.Abs(margin-2*2.045) > 0.01 {
		t.Errorf("got %v, %v for 30 rows", margin, ok)
	}
	for variance, kept := range map[float64]int64{4: 29, math.NaN(): 100, math.Inf(1): 100, -1: 100} {
		if margin, ok := (&Estimator{CountVariance: variance}).CountMargin(kept); ok {
			t.Errorf("got %v for the variance %v of %d rows", margin, variance, kept)
		}
	}
}

func TestAFewHeavyRowsWidenTheMargin(t *testing.T) {
	var even, uneven Estimator
	for i := range 400 {
		even.Add(1, 10)
		if uneven.Add(1, 1.1); i%100 == 0 {
			uneven.Add(1, 100)
		}
	}
	deviations := func(e *Estimator) float64 {
		margin, _ := e.CountMargin(e.Kept)
		return margin / math.Sqrt(e.CountVariance)
	}
	if deviations(&even) > 2 || deviations(&uneven) < 2.5 {
		t.Errorf("the margins are %g and %g standard deviations", deviations(&even), deviations(&uneven))
	}
}
