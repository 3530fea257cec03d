package sic

import (
	"math"
	"testing"
)

func TestJain(t *testing.T) {
	if even, one := Jain([]float64{0.3, 0.3, 0.3}), Jain([]float64{1, 0, 0, 0}); math.Abs(even-1) > 1e-12 || one != 0.25 {
		t.Errorf("got %g and %g", even, one)
	}
}
