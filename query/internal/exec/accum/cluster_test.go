package accum

import (
	"math"
	"testing"

	"github.com/weir-stream/weir/sic"
)

// One key's rows are kept in order of their rates, so there are few possible samples.
func TestClusterVarianceIsUnbiased(t *testing.T) {
	values, keep := []float64{3, -1, 10, 4}, []float64{0.9, 0.5, 0.5, 0.2}
	var squaredError, variance float64
	for kept := range len(values) + 1 {
		var e sic.Estimator
		var c cluster
		chance := 1.0
		for i, x := range values[:kept] {
			e.Add(x, 1/keep[i])
			c.join(clusterOf(x, 1/keep[i]), &e)
			chance = keep[i]
		}
		if kept < len(values) {
			chance -= keep[kept]
		}
		squaredError += chance * (e.Sum - 16) * (e.Sum - 16)
		variance += chance * e.SumVariance
	}
	if math.Abs(variance-squaredError) > 1e-9 {
		t.Errorf("the variance is %v on average, and the squared error %v", variance, squaredError)
	}
}
