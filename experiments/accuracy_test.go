package experiments

import (
	"testing"

	"github.com/weir-stream/weir/experiments/internal/replay"
	"github.com/weir-stream/weir/experiments/internal/traces"
)

func TestErrorFallsAsSICRises(t *testing.T) {
	const windows = 30
	for _, data := range []dataSet{exponential().dataSet(), hostsDataSet("hosts", traces.GeneratedHosts(accuracyHosts, 1))} {
		for _, q := range accuracyQueries() {
			curve, err := q.measureOn(t.Context(), data, windows, 1)
			if err != nil {
				t.Fatal(err)
			}
			last := len(curve.SIC) - 1
			if !(curve.SIC[0] < 0.03 && curve.SIC[last] > 0.93 && curve.Errors[last] < curve.Errors[0]/2) {
				t.Errorf("%+v", curve)
			}
		}
	}
}

func TestKendallDistance(t *testing.T) {
	ranking := func(keys ...float64) (w replay.Window) {
		for _, key := range keys {
			w.Rows = append(w.Rows, []float64{key})
		}
		return w
	}
	for _, c := range []struct {
		other replay.Window
		pairs float64
	}{{ranking(1, 2, 3), 0}, {ranking(2, 1, 3), 1}, {ranking(1, 2, 9), 1}, {ranking(9, 2, 3), 5}, {ranking(7, 8, 9), 9}, {ranking(), 9}} {
		if got := kendallDistance(ranking(1, 2, 3), c.other); got != c.pairs/9 {
			t.Errorf("%v is at %g, want %g ninths", c.other.Rows, got, c.pairs)
		}
	}
}
