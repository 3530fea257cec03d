package main

import (
	"math"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/shedding"
)

// asProgram, in the environment, has the test binary be the example itself.
const asProgram = "OWN_POLICY_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	m.Run()
}

func TestQueriesGetEqualCPU(t *testing.T) {
	r := shedding.Round{Capacity: 1, Tables: make([]shedding.Table, 1), Queries: make([]shedding.Query, 3)}
	for query, cost := range []float64{0.2, 1, 4} {
		r.Points = append(r.Points, shedding.Point{Query: query, Worth: 1, Cost: cost})
	}
	r.Step(equalCPU{})
	for i, want := range []float64{1, 0.4, 0.1} {
		if got := r.Points[i].Keep; math.Abs(got-want) > 1e-6 {
			t.Errorf("query %d keeps %g, want %g", i, got, want)
		}
	}
}

func TestItRunsInTheSimulator(t *testing.T) {
	t.Setenv(asProgram, "1")
	out, err := exec.Command(os.Args[0], "experiment", "fairness", "--shedder", "equal-cpu",
		"--scenario", "../scenarios/campus.json", "--out", t.TempDir()).CombinedOutput()
	if report := string(out); err != nil || !strings.Contains(report, "\n| equal-cpu | 0.") || !strings.Contains(report, "\n| fair | 0.9") {
		t.Errorf("want equal-cpu beside fair, got %v and\n%s", err, out)
	}
}

func TestItRunsInANode(t *testing.T) {
	t.Setenv(asProgram, "1")
	sites := clustertest.NewOf(t, os.Args[0])
	node, err := sites.Add(t.Context(), "oslo", "--shedder", "equal-cpu", "--cpu", "0.2")
	if err != nil {
		t.Fatal(err)
	}
	if self, err := node.Self(t.Context()); err != nil || self.Shedder != "equal-cpu" {
		t.Fatalf("the node sheds by %q (%v)", self.Shedder, err)
	}
	// The two queries are the same, so only the policy's use of weights tells them apart.
	const mean = " AS SELECT AVG(SQRT(x)) FROM TUMBLE(t, _time, INTERVAL '1' SECOND) GROUP BY window_start, window_end;"
	if _, err := node.Deploy(t.Context(), `CREATE TABLE t (x DOUBLE) WITH (connector = 'generator', rate = 100000000, fields.x = 'uniform(0, 1)');
		CREATE QUERY light`+mean+`CREATE QUERY heavy WITH (weight = 10)`+mean); err != nil {
		t.Fatal(err)
	}
	sic := map[string]float64{}
	for deadline := time.Now().Add(time.Minute); sic["light"] == 0 || sic["heavy"] < 2*sic["light"]; time.Sleep(200 * time.Millisecond) {
		queries, err := node.Queries(t.Context())
		if err != nil || time.Now().After(deadline) {
			t.Fatalf("the heavy query never got more: %v (%v)", sic, err)
		}
		for _, q := range queries {
			sic[q.Name] = q.SIC
		}
	}
}
