package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/testenv"
)

// leftBehind lists the files in dir, and the processes whose arguments name it.
func leftBehind(dir string) []string {
	left, _ := filepath.Glob(filepath.Join(dir, "*"))
	processes, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, process := range processes {
		if arguments, _ := os.ReadFile(process); bytes.Contains(arguments, []byte(dir)) {
			left = append(left, string(arguments))
		}
	}
	return left
}

func TestDemoShowsBothPoliciesAndStopsOnInterrupt(t *testing.T) {
	dir, output := t.TempDir(), &stream{t: t}
	demo := command(t, "", "demo", "--duration", "2m")
	demo.Env, demo.Stdout = append(os.Environ(), "TMPDIR="+dir), output
	if err := demo.Start(); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the demo showed results under both policies", func() bool {
		output.mu.Lock()
		defer output.mu.Unlock()
		text := string(output.text)
		return strings.Contains(text, "idlest is oslo-") && strings.Contains(text, "RANDOM") && strings.Contains(text, "FAIR")
	})
	if len(leftBehind(dir)) != 4 {
		t.Errorf("want a folder and three nodes, and found %q", leftBehind(dir))
	}
	if err := demo.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if err := demo.Wait(); err != nil || len(leftBehind(dir)) > 0 {
		t.Errorf("the demo ended with %v, and left %q", err, leftBehind(dir))
	}
}

func TestPlanetLabExperimentReportsEveryQuery(t *testing.T) {
	dir, out := t.TempDir(), t.TempDir()
	experiment := command(t, "", "experiment", "planetlab", "--traces", testenv.Shared(t, "data"), "--out", out, "--duration", "4s", "--shedder", "fair")
	experiment.Env = append(os.Environ(), "TMPDIR="+dir)
	o := finish(t, experiment)
	if o.status != 0 || !strings.Contains(o.stdout, "Bitbrains") || len(leftBehind(dir)) > 0 {
		t.Fatalf("%+v left %q", o, leftBehind(dir))
	}
	var summary struct {
		Policies []struct {
			Changes float64 `json:"answer_changes"`
			Queries []struct{ SIC float64 }
		}
	}
	text, _ := os.ReadFile(filepath.Join(out, "summary.json"))
	if err := json.Unmarshal(text, &summary); err != nil || len(summary.Policies) != 1 || len(summary.Policies[0].Queries) != 100 {
		t.Fatalf("%v: %s", err, text)
	}
	for i, q := range summary.Policies[0].Queries {
		if q.SIC <= 0 || q.SIC >= 1 {
			t.Errorf("query %d has a SIC of %g under overload", i, q.SIC)
		}
	}
	if plot, _ := os.ReadFile(filepath.Join(out, "sic.png")); summary.Policies[0].Changes == 0 || !bytes.HasPrefix(plot, []byte("\x89PNG")) {
		t.Error("the answers never changed, or there is no plot")
	}
}
