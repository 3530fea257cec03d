package main

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/testenv"
)

func TestWeirAndDuckDBAgreeWhileFlinkIsAbsent(t *testing.T) {
	t.Setenv("DUCKDB", testenv.Program(t, "duckdb"))
	t.Setenv("FLINK_LIB", "")
	opts, err := parseFlags([]string{"-events", "20000", "-runs", "1", "-engines", "weir,flink,duckdb", "-weir", testenv.Binary(t)})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := run(t.Context(), opts, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	if got := out.String(); !strings.Contains(got, "flink is left out") || strings.Count(got, "x  ") != len(workloads()) {
		t.Errorf("want a line on Flink, and a ratio for each workload:\n%s", got)
	}
}

func TestANodeAgreesWithWeirRun(t *testing.T) {
	opts, err := parseFlags([]string{"-events", "20000", "-runs", "1", "-engines", "weir,node", "-weir", testenv.Binary(t)})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := run(t.Context(), opts, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	if got := out.String(); strings.Count(got, "node ÷ weir") != len(workloads()) {
		t.Errorf("want a ratio for each workload:\n%s", got)
	}
}

func TestSlopeLeavesOutStartUp(t *testing.T) {
	short := result{events: 1000, cpu: 22 * time.Second}
	if got := slope(short, result{events: 2000, cpu: 26 * time.Second}); got != 250 {
		t.Errorf("got %v events a second, want 250", got)
	}
	if got := slope(short, result{events: 2000, cpu: 23 * time.Second}); got != 0 {
		t.Errorf("got %v events a second from noise", got)
	}
}

func TestDifferentRowCountsFail(t *testing.T) {
	err := checkAgreement([]result{{workload: "q3", engine: "weir", rows: 5}, {workload: "q3", engine: "flink", rows: 6}})
	if err == nil || err.Error() != "q3: weir gives 5 rows, but flink gives 6" {
		t.Errorf("got %v", err)
	}
}
