package guests_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

func TestPolicyAndLogOutliveARestart(t *testing.T) {
	t.Parallel()
	nodes := newSites(t, 1)
	host, oslo := nodes[0], nodes[1]
	weir(t, host, 0, "admit|invited|guest_memory|0.25|guest_code", "policy")
	weir(t, host, 2, `did you mean "guest_cpu"`, "policy", "set", "guest_weight=3", "guest_cpus=1")
	weir(t, host, 2, "from 0 to 1", "policy", "set", "guest_cpu=2")
	weir(t, host, 0, "64MB", "policy", "set", "guest_cpu=25%", "guest_memory=64MB")
	clustertest.Deploy(t, host, "CREATE TABLE staff "+staff+", share = 'all')")
	awaitTable(t, oslo, "staff")
	clustertest.Deploy(t, oslo, "CREATE QUERY names AS SELECT name FROM staff")
	weir(t, host, 0, "FRAGMENTS|oslo|staff", "guests", "--format", "table")

	// A lower limit stops what is running, and a higher one lets it back.
	setPolicy(t, host, "guest_memory", "1KB")
	awaitReason(t, oslo, "names", "guest_memory of 1KB")
	host.Stop()
	must(t, host.Start(t.Context()))
	weir(t, host, 0, `"guest_cpu":0.25|"guest_memory":"1KB"|"guest_weight":10`, "policy", "--json")
	weir(t, host, 0, `"verdict":"admitted"|"verdict":"stopped"|guest_memory`, "guests", "--log", "--json")
	setPolicy(t, host, "guest_memory", "0.25")
	eventually(t, "the fragment is back", func() bool { return fragments(t, host) == 1 })
}

func TestEveryNodeOfASiteAndItsBackupHaveItsPolicy(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	host, err := c.Add(t.Context(), "host")
	must(t, err)
	clustertest.Deploy(t, host, "CREATE TABLE staff "+staff+", share = 'all')")
	r := newRogue(t, "rogue", host)
	r.mustOpen(r.edge(r.offer("staff"), "SELECT name FROM staff"))
	sibling, err := c.AddNode(t.Context(), host)
	must(t, err)
	setPolicy(t, sibling, "guest_weight", "3")
	eventually(t, "the first node has the policy, and the second sees its guests", func() bool {
		allowed, err := host.Policy(t.Context())
		must(t, err)
		log, err := sibling.GuestLog(t.Context())
		must(t, err)
		return allowed.GuestWeight == 3 && len(log) > 0 && fragments(t, sibling) == 1
	})

	backup := filepath.Join(t.TempDir(), "backup")
	weir(t, host, 0, "", "backup", backup)
	sibling.Stop()
	host.Stop()
	must(t, os.RemoveAll(host.Data))
	must(t, exec.CommandContext(t.Context(), testenv.Binary(t), "restore", backup, "--data", host.Data).Run())
	must(t, host.Start(t.Context(), "--listen", "127.0.0.1:0", "--api", "127.0.0.1:0"))
	weir(t, host, 0, `"guest_weight":3`, "policy", "--json")
}

func TestAQuerySaysWhichPolicyHoldsItDown(t *testing.T) {
	t.Parallel()
	nodes := newSites(t, 1, "--cpu", "0.1")
	host, oslo := nodes[0], nodes[1]
	clustertest.Deploy(t, host, "CREATE TABLE live "+numbers+"rate = 2e7); CREATE QUERY own AS "+dear+" FROM TUMBLE(live"+second)
	setPolicy(t, host, "guest_cpu", "0.1")
	awaitTable(t, oslo, "live")
	clustertest.Deploy(t, oslo, "CREATE QUERY q WITH (shedding = 'off', weight = 5, min_sic = 0.5) AS "+dear+" FROM TUMBLE(live"+second)
	if q := awaitReason(t, oslo, "q", "behind, since its policy holds this site's queries down (guest_cpu"); q.Sources[0].Shed > 0 {
		t.Errorf("%+v", q)
	}
	_, err := host.SetPolicy(t.Context(), map[string]string{"guest_exact": "false", "guest_weight": "2"})
	must(t, err)
	awaitReason(t, oslo, "q", "guest_weight, guest_min_sic, guest_exact)")
	eventually(t, "it sheds", func() bool { return status(t, oslo, "q").Sources[0].Shed > 0 })
}

func TestStateAndBacklogStayWithinTheirLimits(t *testing.T) {
	t.Parallel()
	nodes := newSites(t, 1)
	host, oslo := nodes[0], nodes[1]
	clustertest.Deploy(t, host, `CREATE TABLE keys (k BIGINT) WITH (connector = 'generator', rows = 1e7, 'fields.k' = 'sequence(0, 1)', share = 'all');
		CREATE TABLE live `+numbers+"rate = 5000)")
	setPolicy(t, host, "guest_memory", "1MB")
	awaitTable(t, oslo, "live")
	clustertest.Deploy(t, oslo, "CREATE QUERY large AS SELECT k, COUNT(*) FROM keys GROUP BY k; CREATE QUERY raw AS SELECT v FROM live")
	awaitReason(t, oslo, "large", "guest_memory")

	backlog := func() (g client.Guest) {
		guests, err := host.Guests(t.Context())
		must(t, err)
		if len(guests) > 0 {
			g = guests[0]
		}
		return g
	}
	setPolicy(t, host, "guest_disk", "100KB")
	oslo.Stop()
	eventually(t, "the backlog is full", func() bool { return strings.Contains(backlog().HeldBy, "guest_disk") })
	if g := backlog(); g.BacklogBytes > 1<<20 {
		t.Errorf("%+v", g)
	}
	setPolicy(t, host, "guest_disk", "0")
	if g := backlog(); g.BacklogBytes > 0 || len(g.Fragments) == 0 {
		t.Errorf("%+v", g)
	}
}

func TestAViewIsSharedInPlaceOfItsTable(t *testing.T) {
	t.Parallel()
	nodes := newSites(t, 1)
	host, oslo := nodes[0], nodes[1]
	const view = `CREATE OR REPLACE VIEW people WITH (share = 'all') AS SELECT SUBSTRING(name, 1, 1) AS initial, 100 / pay AS band, ts FROM staff WHERE team <> 'board'`
	for _, n := range nodes {
		clustertest.Deploy(t, n, "CREATE TABLE staff "+staff+");"+view)
	}
	awaitTable(t, oslo, "people")
	if listed := weir(t, oslo, 0, "initial", "tables"); strings.Count(listed, `"staff"`) != 1 {
		t.Errorf("oslo lists %s", listed)
	}
	weir(t, oslo, 2, `unknown column "name"`, "deploy", "-e", "CREATE QUERY bad AS SELECT name FROM host.people")
	clustertest.Deploy(t, oslo, `CREATE QUERY everyone AS SELECT _site, initial FROM people;
		CREATE QUERY bands AS SELECT window_end, SUM(band) AS total FROM TUMBLE(host.people, ts, INTERVAL '1' MINUTE) GROUP BY window_start, window_end`)
	everyone, bands := tail(t, oslo, "everyone"), tail(t, oslo, "bands")
	post(t, host, "staff", person("Zed", "board", 1, 0)+person("Ada", "a", 10, 1)+person("Bo", "a", 50, 2)+person("Cy", "a", 1, 60))
	post(t, oslo, "staff", person("Di", "a", 1, 0))
	everyone.await(t, `"_site":"host","initial":"C"`)
	everyone.await(t, `"_site":"oslo","initial":"D"`)
	bands.await(t, `"total":12,`)

	// The view's own failure quotes a hidden value.
	post(t, host, "staff", person("Eve", "a", 0, 61))
	if q := awaitReason(t, oslo, "bands", "only that site's log says why"); strings.Contains(asJSON(q), "division") || strings.Contains(everyone.String(), `"Z"`) {
		t.Errorf("%+v\n%s", q, everyone)
	}
	clustertest.Deploy(t, host, strings.Replace(view, "WITH (share = 'all')", "", 1))
	if n := fragments(t, host); n != 0 {
		t.Errorf("%d fragments outlast the share", n)
	}
}

func TestAnHonestGuestGetsLargeGroupsAndClearErrors(t *testing.T) {
	t.Parallel()
	nodes := newSites(t, 1)
	host, oslo := nodes[0], nodes[1]
	must(t, os.WriteFile(filepath.Join(host.Files, "past.csv"), []byte("team,pay\na,1\nb,5\na,2\nc,7\nd,1\na,3\n"), 0o600))
	clustertest.Deploy(t, host, "CREATE TABLE staff "+staff+", share = 'all', min_group_rows = 3); CREATE TABLE old WITH (path = 'past.csv');"+
		"CREATE VIEW past WITH (share = 'all', min_group_rows = 3) AS SELECT * FROM old; CREATE QUERY own AS SELECT name FROM staff")
	awaitTable(t, oslo, "past")
	weir(t, oslo, 0, "groups of 3 or more", "tables", "--format", "table")
	weir(t, oslo, 2, "staff at host has min_group_rows = 3|group its rows", "deploy", "-e", "CREATE QUERY bad AS SELECT name FROM staff")
	weir(t, oslo, 2, "MAX would give away a single row", "deploy", "-e", "CREATE QUERY bad AS SELECT MAX(pay) FROM past")
	clustertest.Deploy(t, oslo, `CREATE QUERY whole AS SELECT team, SUM(pay) AS total FROM past GROUP BY team;
		CREATE QUERY teams WITH (checkpoint = '100ms', wait = '1h') AS
		SELECT team, COUNT(*) AS n, AVG(pay) AS mean FROM TUMBLE(staff, ts, INTERVAL '1' MINUTE) GROUP BY window_start, window_end, team`)
	whole, teams := tail(t, oslo, "whole"), tail(t, oslo, "teams")
	whole.await(t, `"team":"a","total":6,`)
	awaitReason(t, oslo, "whole", "host withheld at least 3 rows")

	// The group's rows are in three cuts, with a crash among them.
	for i, pay := range []int{10, 20, 60} {
		post(t, host, "staff", person("x", "large", pay, i)+person("y", "small "+string(rune('a'+i)), 1, i))
		eventually(t, "the rows are read", func() bool { return status(t, oslo, "teams").Sources[0].Offered == int64(2*i+2) })
		if i == 1 {
			host.Kill()
			must(t, host.Start(t.Context()))
		}
	}
	post(t, host, "staff", person("z", "next", 1, 60))
	teams.await(t, `"team":"large","n":3,"mean":30,"_sic":1`)
	if q := awaitReason(t, oslo, "teams", "withheld at least 3 rows"); q.Sources[0].Withheld != 3 || strings.Count(teams.String()+whole.String(), "\n") != 2 {
		t.Errorf("%+v\n%s%s", q, teams, whole)
	}
	tail(t, host, "own").await(t, `"name":"z"`)
}
