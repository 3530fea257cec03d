package shed

import (
	"math"
	"testing"
)

func TestRates(t *testing.T) {
	for x, want := range map[float64]Rate{-1: 0, 0: 0, math.NaN(): 0, 1e-30: 1, 0.25: 1 << 14, 1: KeepAll, math.Inf(1): KeepAll} {
		if got := RateOf(x); got != want {
			t.Errorf("RateOf(%v) = %d, want %d", x, got, want)
		}
	}
	if RateOf(0.25).Weight() != 4 || KeepAll.Weight() != 1 || Rate(0).Weight() != 0 {
		t.Error("a weight is not 1 ÷ the rate")
	}
}
