package experiments

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestSimulatedExperimentsWriteWhatTheirReportsShow(t *testing.T) {
	scenario := filepath.Join(t.TempDir(), "small.json")
	const small = `{"sites": 4, "tables_per_site": 1, "queries": 2, "max_sources": 2, "settle_seconds": 1, "measure_seconds": 1,
		"events": [{"kind": "sites", "share": 0.5, "factor": 2, "seconds": 1}]}`
	if err := os.WriteFile(scenario, []byte(small), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"fairness": "| 50% of sites go to 2× their rate |", "scalability": "| 1000 sites | fair |"} {
		var report strings.Builder
		o := Options{Out: t.TempDir(), Seed: 1, Scenario: scenario, Report: &report, Log: io.Discard}
		if err := Run(t.Context(), name, o); err != nil {
			t.Fatal(err)
		}
		plots := regexp.MustCompile(`\]\((.+\.png)\)`).FindAllStringSubmatch(report.String(), -1)
		if !strings.Contains(report.String(), want) || len(plots) == 0 {
			t.Errorf("want %q and plots in\n%s", want, &report)
		}
		for _, file := range append(plots, []string{1: "summary.json"}, []string{1: "report.md"}) {
			if _, err := os.Stat(filepath.Join(o.Out, file[1])); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestOnlySimulatedExperimentsTakeAScenario(t *testing.T) {
	if err := Run(t.Context(), "margins", Options{Out: t.TempDir(), Scenario: "any.json"}); !errors.Is(err, ErrNoScenario) {
		t.Errorf("got %v", err)
	}
}
