package telemetry_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

func promtool(t *testing.T, input string, arguments ...string) {
	t.Helper()
	command := exec.Command(testenv.Program(t, "promtool"), arguments...)
	command.Dir, command.Stdin = filepath.Join(testenv.Root(t), "examples", "monitoring"), strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", arguments, err, output)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), path))
	testenv.Must(t, err)
	return string(text)
}

func TestPromtoolAcceptsTheRulesAndTheDashboardsQueries(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "config", "prometheus.yml")
	promtool(t, "", "test", "rules", "alerts_test.yml")

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	testenv.Must(t, json.Unmarshal([]byte(read(t, "examples/monitoring/dashboard.json")), &dashboard))
	rules := "groups:\n- name: panels\n  rules:\n"
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules += "  - record: panel\n    expr: '" + strings.ReplaceAll(target.Expr, "$__rate_interval", "1m") + "'\n"
		}
	}
	path := filepath.Join(t.TempDir(), "panels.yml")
	testenv.Must(t, os.WriteFile(path, []byte(rules), 0o600))
	promtool(t, "", "check", "rules", path)
}

func TestMetricsAreValidAndAreThoseThatTheExamplesAndDocsName(t *testing.T) {
	t.Parallel()
	sites := clustertest.New(t)
	home, host := clustertest.AddSite(t, sites, "a"), clustertest.AddSite(t, sites, "b")
	clustertest.Deploy(t, host, tickTable)
	clustertest.Deploy(t, home, tickTable+countTicks)
	var all string
	testenv.Eventually(t, "the metrics that take time were there", func() bool {
		all = scrape(t, home) + scrape(t, host)
		return strings.Contains(all, `weir_query_checkpoint_age_seconds{query="ticks",site="a"}`) &&
			strings.Contains(all, "weir_peer_round_trip_seconds{") && strings.Contains(all, `weir_guest_fragments{peer="a",site="b"} 1`)
	})
	names, docs := regexp.MustCompile(`\bweir_[a-z_]+`), read(t, "docs/monitoring.md")
	for _, name := range names.FindAllString(docs+read(t, "examples/monitoring/alerts.yml")+read(t, "examples/monitoring/dashboard.json"), -1) {
		if !strings.Contains(all, "\n"+name+"{") {
			t.Errorf("there is no metric %s", name)
		}
	}
	for _, name := range names.FindAllString(all, -1) {
		if !strings.Contains(docs, "`"+name+"`") {
			t.Fatalf("the docs lack %s", name)
		}
	}
	promtool(t, scrape(t, home), "check", "metrics")
	promtool(t, scrape(t, host), "check", "metrics")

	testenv.Must(t, home.Drop(t.Context(), "ticks"))
	if text := scrape(t, home); strings.Contains(text, "ticks") {
		t.Errorf("a dropped query is still in\n%s", text)
	}
}
