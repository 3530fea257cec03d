package wasm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

func exact(name, query string, options ...string) string {
	options = append(options, "shedding = 'off'", "wait = '10m'", "checkpoint = '100ms'")
	return "CREATE OR REPLACE QUERY " + name + " WITH (" + strings.Join(options, ", ") + ") AS " + query + ";\n"
}

// share posts every other row at each site.
func share(t *testing.T, rows []string, sites ...*cluster.Node) {
	t.Helper()
	for i, n := range sites {
		var own []string
		for j := i; j < len(rows); j += len(sites) {
			own = append(own, rows[j])
		}
		post(t, n, own...)
	}
}

func TestResultsSurviveKillsAndRescaling(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	oslo, lima := addSite(t, c, "oslo"), addSite(t, c, "lima", "guest_code=true")
	queries := map[string]string{"tumbling": tumbling, "bursts": bursts, "residues": residues}
	sql := create(strings.Fields(functions)...)
	for name, query := range queries {
		sql += exact(name, query)
	}
	deploy(t, oslo, sql)
	if !runsBeside(t, oslo, "tumbling", "weighed") || !runsBeside(t, oslo, "residues", "residues") {
		t.Fatal("the code should run at lima too")
	}
	rows := events(6000)
	restart := func(nodes ...*cluster.Node) {
		for _, n := range nodes {
			n.Kill()
		}
		for _, n := range nodes {
			must(t, n.Start(t.Context()))
		}
	}
	rescale := func() {
		deploy(t, oslo, exact("bursts", bursts, "parallelism = 3")+exact("tumbling", tumbling, "parallelism = 2"))
		eventually(t, "the operator is split", func() bool {
			operators := status(t, oslo, "bursts").Operators
			return len(operators) == 1 && len(operators[0].Instances) == 3 && !operators[0].Moving
		})
	}
	steps := []func(){func() { restart(oslo) }, rescale, func() { restart(lima) }, func() { restart(lima, oslo) }, func() {}}
	part := len(rows) / len(steps)
	for i, step := range steps {
		// Half of each part has been read when the step comes, and half is on its way.
		half := i*part + part/2
		share(t, rows[i*part:half], oslo, lima)
		eventually(t, "the rows have been read", func() bool {
			q := status(t, oslo, "bursts")
			return len(q.Sources) == 2 && q.Sources[0].Kept+q.Sources[1].Kept == int64(half) && q.Checkpoint != nil
		})
		share(t, rows[half:(i+1)*part], oslo, lima)
		step()
	}
	share(t, []string{last, last}, oslo, lima)
	for name, query := range queries {
		expect(t, oslo, name, run(t, native(t), 0, "", "run", "-e", fileOf(t, rows)+query))
	}
	if cached, err := os.ReadDir(filepath.Join(lima.Data, "compiled")); err != nil || len(cached) != 1 {
		t.Errorf("lima has cached %v, %v", cached, err)
	}
}

func TestAHostRunsGuestCodeOnlyIfItsPolicyAllows(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	oslo, lima := addSite(t, c, "oslo"), addSite(t, c, "lima")
	rows := events(2000)
	want := run(t, native(t), 0, "", "run", "-e", fileOf(t, rows)+tumbling)

	deploy(t, oslo, create("mix", "weighed", "kinds")+exact("at_home", tumbling))
	at(t, oslo, 0, "mix cannot run beside events, since a site with that table has guest_code off", "explain", "at_home")
	share(t, append(rows, last, last), oslo, lima)
	expect(t, oslo, "at_home", want)
	if _, err := os.Stat(filepath.Join(lima.Data, "compiled")); err == nil || runsBeside(t, oslo, "at_home", "mix") {
		t.Fatal("lima was given code")
	}

	const mixed = "SELECT mix(v, 1) AS m FROM lima.events"
	awaitPolicy := func(allowed bool) {
		at(t, lima, 0, "", "policy", "set", fmt.Sprint("guest_code=", allowed))
		eventually(t, "oslo has heard of the policy", func() bool {
			return strings.Contains(at(t, oslo, 0, "", "explain", "-e", mixed), "guest_code off") != allowed
		})
	}
	awaitPolicy(true)
	deploy(t, oslo, exact("beside", mixed))
	if !runsBeside(t, oslo, "beside", "mix") {
		t.Fatal("the function should run at lima")
	}
	post(t, lima, event("a", "4", "", 0))
	expect(t, oslo, "beside", `{"m":13,"_sic":1}`+"\n")

	awaitPolicy(false)
	eventually(t, "lima refuses", func() bool {
		return strings.Contains(status(t, oslo, "beside").Reason, "lima refused: it runs no WebAssembly for other sites (guest_code is false)")
	})
	at(t, oslo, 0, "query beside: replaced", "deploy", "-e", exact("beside", mixed))
	post(t, lima, event("a", "5", "", 0))
	expect(t, oslo, "beside", `{"m":13,"_sic":1}`+"\n"+`{"m":16,"_sic":1}`+"\n")

	awaitPolicy(true)
	deploy(t, lima, "CREATE TABLE private "+columns+" WITH (connector = 'http', share = 'all', min_group_rows = 5)")
	eventually(t, "oslo sees the table", func() bool { return strings.Contains(at(t, oslo, 0, "", "tables"), "private") })
	at(t, oslo, 2, "min_group_rows = 5", "deploy", "-e", exact("peek", strings.Replace(tumbling, "events", "private", 1)))
}

func TestNativeFunctionsRunBesideTheTablesOfSitesThatHaveThem(t *testing.T) {
	t.Parallel()
	c := clustertest.NewOf(t, native(t))
	oslo, lima := addSite(t, c, "oslo"), addSite(t, c, "lima")
	rows := events(2000)
	deploy(t, oslo, exact("tumbling", tumbling))
	share(t, append(rows, last, last), oslo, lima)
	expect(t, oslo, "tumbling", run(t, native(t), 0, "", "run", "-e", fileOf(t, rows)+tumbling))

	stock := clustertest.New(t)
	stock.Nodes = []*cluster.Node{oslo}
	addSite(t, stock, "pune")
	deploy(t, oslo, exact("later", tumbling))
	if !runsBeside(t, oslo, "tumbling", "weighed") || runsBeside(t, oslo, "later", "weighed") {
		t.Error("the functions should run beside the tables only while every site has them")
	}
	eventually(t, "pune refuses", func() bool {
		return strings.Contains(status(t, oslo, "tumbling").Reason, "pune refused: this weir was built without the function")
	})
}

func TestAFaultyModuleFailsOnlyItsOwnQuery(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	oslo, err := c.Add(t.Context(), "oslo", "--memory", "512MB")
	must(t, err)
	lima := addSite(t, c, "lima", "guest_code=true")
	reasons := map[string]string{
		"panics":       "function panics failed: panic: unlucky number|main.go:",
		"spins":        "function spins failed: one call ran for more than 1s",
		"eats":         "function eats failed: |memory",
		"panics_keyed": `the operator panics_keyed failed on the key "a"|unlucky number`,
		"spins_keyed":  "the operator spins_keyed failed: one call ran for more than 1s",
		"eats_keyed":   "the operator eats_keyed failed: |memory",
	}
	sql := create("mix") + exact("sound", "SELECT mix(v, 1) AS m FROM events")
	for name := range reasons {
		query := "SELECT " + name + "(v) FROM events"
		if strings.HasSuffix(name, "_keyed") {
			query = "SELECT * FROM " + name + "(TABLE events PARTITION BY k ORDER BY ts)"
		}
		sql += create(name) + "CREATE QUERY " + name + " WITH (wait = '10m') AS " + query + ";\n"
	}
	deploy(t, oslo, sql)
	post(t, lima, event("a", "13", "", 0), event("a", "1", "", 1000))
	for name, reason := range reasons {
		eventually(t, name+" fails", func() bool { return status(t, oslo, name).State == "failed" })
		for part := range strings.SplitSeq(reason, "|") {
			if got := status(t, oslo, name).Reason; !strings.Contains(got, part) {
				t.Errorf("%s failed with %q, which lacks %q", name, got, part)
			}
		}
	}
	post(t, lima, event("a", "2", "", 2000))
	expect(t, oslo, "sound", "{\"m\":40,\"_sic\":1}\n{\"m\":4,\"_sic\":1}\n{\"m\":7,\"_sic\":1}\n")
}

func TestModulesReachEveryNodeAndBackupsAndAreFreed(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	first := addSite(t, c, "oslo")
	sql := create("mix") + exact("mixed", "SELECT mix(v, 1) AS m FROM events")
	deploy(t, first, sql)
	at(t, first, 0, "function mix: unchanged|query mixed: unchanged", "deploy", "-e", sql)
	at(t, first, 2, `code.wasm has no function "blend"; it has |mix`, "deploy", "-e", create("blend"))
	at(t, first, 2, "code cannot be used: it is not a WebAssembly module", "deploy", "-e", "CREATE FUNCTION f LANGUAGE wasm AS 'code'")
	at(t, first, 0, "mix,scalar,\"BIGINT, BIGINT\",BIGINT,wasm |mixed", "functions", "--format", "csv")
	functions, err := first.Functions(t.Context())
	must(t, err)
	pinned := "CREATE FUNCTION shout LANGUAGE wasm AS 'elsewhere.wasm' SHA256 '" + functions[0].Module + "';"

	second, err := c.AddNode(t.Context(), first)
	must(t, err)
	at(t, second, 0, "function shout: created", "deploy", "-e", pinned)
	at(t, second, 0, "a query keeps the functions that it began with, until CREATE OR REPLACE QUERY: mixed", "deploy", "-e", "DROP FUNCTION shout; DROP FUNCTION mix")
	backup := func(n *cluster.Node) (path string, bytes int64) {
		path = filepath.Join(t.TempDir(), "backup")
		at(t, n, 0, "", "backup", path)
		info, err := os.Stat(path)
		must(t, err)
		return path, info.Size()
	}
	path, _ := backup(second)
	for _, n := range slices.Clone(c.Nodes) {
		must(t, n.Destroy())
	}

	restored, err := c.Unstarted("oslo")
	must(t, err)
	run(t, testenv.Binary(t), 0, "", "restore", path, "--data", restored.Data)
	must(t, restored.Start(t.Context(), "--listen", "127.0.0.1:0", "--api", "127.0.0.1:0", "--files", restored.Files))
	eventually(t, "the query runs", func() bool { return status(t, restored, "mixed").State == "running" })
	post(t, restored, event("a", "4", "", 0))
	expect(t, restored, "mixed", `{"m":13,"_sic":1}`+"\n")
	deploy(t, restored, "DROP QUERY mixed")
	if _, bytes := backup(restored); bytes > 100<<10 {
		t.Errorf("a backup still takes %d bytes, though nothing uses the module", bytes)
	}
}
