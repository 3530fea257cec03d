package replay

import (
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
)

const totals = "SELECT COUNT(*), SUM(x), COUNT_KEPT(*) FROM TUMBLE(t, ts, INTERVAL '1' SECOND) GROUP BY window_start, window_end"

func TestResultsAreThoseOfTheRowsDrawn(t *testing.T) {
	const windows = 20
	var counts, sums [windows]float64
	source := Source{Table: "t", RowsPerSecond: 5000, Draw: func(random *rand.Rand, window int) Row {
		x := float64(random.IntN(100))
		counts[window]++
		sums[window] += x
		return Row{X: x}
	}}
	uneven := func(_ *rand.Rand, source int) float64 { return []float64{0.1, 0.7}[source] }
	r := Replay{Sources: []Source{source, source}, Queries: []Query{{SQL: totals}, {SQL: totals, Keep: uneven}}, Windows: windows, Seed: 1}
	results, err := r.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for i, exact := range results[0] {
		if want := (Window{Rows: [][]float64{{counts[i], sums[i], counts[i]}}, SIC: 1, TrueSIC: 1}); !reflect.DeepEqual(exact, want) {
			t.Errorf("window %d is %v, want %v", i, exact, want)
		}
		shed := results[1][i]
		if kept := shed.Rows[0][2] / counts[i]; math.Abs(kept-0.4) > 0.03 || math.Abs(shed.TrueSIC-0.4) > 0.03 || math.Abs(shed.SIC-0.4) > 0.03 {
			t.Errorf("window %d is %v, and should have kept 0.4", i, shed)
		}
	}
	if again, err := r.Run(t.Context()); err != nil || !reflect.DeepEqual(again, results) {
		t.Errorf("the same seed gave other results (%v)", err)
	}
}

func TestWhatCannotBeReplayedIsRefused(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT x FROM t":                        "windows of one second",
		strings.Replace(totals, "(t,", "(u,", 1): "table u has no source",
	} {
		_, err := Replay{Sources: []Source{{Table: "t"}}, Queries: []Query{{SQL: sql}}, Windows: 1}.Run(t.Context())
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", sql, err, want)
		}
	}
}
