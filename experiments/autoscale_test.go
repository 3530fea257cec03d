package experiments

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAutoscaleOnGeneratedRates(t *testing.T) {
	var report strings.Builder
	o := Options{Out: t.TempDir(), Seed: 1, Report: &report, Log: io.Discard}
	if err := Run(t.Context(), "autoscale", o); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(report.String(), "No --traces folder") {
		t.Errorf("the report does not say that its data is generated:\n%s", &report)
	}
	for _, plot := range []string{"shed.png", "node-hours.png", "peak.png"} {
		if _, err := os.Stat(filepath.Join(o.Out, plot)); err != nil || !strings.Contains(report.String(), plot) {
			t.Errorf("%s is not written or not shown: %v", plot, err)
		}
	}
	var s autoscaleSummary
	text, err := os.ReadFile(filepath.Join(o.Out, "summary.json"))
	if err != nil || json.Unmarshal(text, &s) != nil {
		t.Fatalf("got %s, %v", text, err)
	}
	shed := map[string]float64{}
	for _, all := range s.Overall {
		shed[all.Policy] = all.Shed
	}
	if !(shed[perfectForecast] < shed[byProactive] && shed[byProactive] < shed[byThreshold]) {
		t.Errorf("got %v", shed)
	}
}
