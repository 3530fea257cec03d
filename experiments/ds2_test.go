package experiments

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir-stream/weir/experiments/internal/dataflow"
)

func TestDS2TakesFewerSimulatedStepsThanTheBaselines(t *testing.T) {
	words := dataflow.Query{Room: 0.1, Own: 1e-6, Operators: []dataflow.Operator{{Cost: 6e-6, Selectivity: 1}, {Cost: 1e-6, Selectivity: 1, Keyed: true}}}
	stuck := dataflow.Query{Room: 0.1, Own: 1e-5, Operators: []dataflow.Operator{{Cost: 1e-6}}}
	s := ds2Summary{Seed: 1, Workloads: []*ds2Trial{{Name: "words", Query: words}, {Name: "stuck", Query: stuck}}}
	if err := s.simulate(t.Context()); err != nil {
		t.Fatal(err)
	}
	steps := func(controller string) float64 {
		return middle(s.casesOf(controller).where(simulatedCase.cameClose).values(stepsToClose))
	}
	if fast := max(steps(ds2Model), steps(ds2Policy)); fast >= min(steps(byThreshold), steps(stepwise)) {
		t.Errorf("DS2 took %g steps, the threshold policy %g, and a step at a time %g", fast, steps(byThreshold), steps(stepwise))
	}
	var report strings.Builder
	if s.reportSimulated(&report); !strings.Contains(report.String(), "| words |") || strings.Contains(report.String(), "| stuck |") {
		t.Errorf("the report should have just the workload that can keep up:\n%s", &report)
	}
	t.Log(&report)
}

func TestChainGivesEachOperatorItsRows(t *testing.T) {
	// 10 results come from 40 rows of a join, and those from 80 rows of one aggregate and 20 of another.
	operators := chain([]dataflow.Operator{
		{Name: "scan"}, {Name: "aggregate", Selectivity: 0.25}, {Name: "aggregate", Selectivity: 1}, {Name: "window join", Selectivity: 0.25},
	}, 160, 10)
	rows, taken := 160.0, []float64(nil)
	for _, op := range operators {
		taken, rows = append(taken, rows), rows*op.Selectivity
	}
	if got := fmt.Sprint(taken, rows); got != "[160 80 20 40] 10" {
		t.Errorf("got %s", got)
	}
}
