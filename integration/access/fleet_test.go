package access_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
)

const (
	readings = "CREATE OR REPLACE TABLE readings (n BIGINT) WITH (path = 'readings.csv', share = 'hq');"
	total    = "CREATE OR REPLACE QUERY total AS SELECT SUM(n) AS total FROM readings;"
)

func addBox(t *testing.T, c *cluster.Cluster, name string) *cluster.Node {
	box := clustertest.AddSite(t, c, name, "--managed-by", "hq")
	write(t, box.Files, "readings.csv", "n\n1\n2\n")
	return box
}

func deployTo(t *testing.T, manager *cluster.Node, sites, sql string, status int, want string) {
	t.Helper()
	weir(t, status, want, "deploy", "--sites", sites, "-e", sql, "--api", manager.API)
}

// awaitApplied waits until the manager lists these rollouts, and no others, as applied at so many sites.
func awaitApplied(t *testing.T, manager *client.Client, sites int, ids ...uint64) {
	t.Helper()
	var list []client.Rollout
	defer func() {
		if t.Failed() {
			for _, r := range list {
				t.Logf("rollout %d: %+v", r.ID, slices.DeleteFunc(r.Sites, func(s client.RolloutSite) bool { return s.State == client.RolloutApplied }))
			}
		}
	}()
	eventually(t, "the rollouts are applied", func() bool {
		list, _ = manager.Rollouts(t.Context()) // A node that fails lists none.
		return slices.EqualFunc(list, ids, func(r client.Rollout, id uint64) bool { return r.ID == id && r.Applied == sites && r.Pending == 0 })
	})
}

func TestRolloutsReachBoxesThatAreOfflineOrLate(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	hq := clustertest.AddSite(t, c, "hq")
	deployTo(t, hq, "box-*", readings, 0, "rollout 1 to box-*: created; 0 applied|no other member matches")
	deployTo(t, hq, "box-*", "CREATE TABLE", 2, "line 1")
	deployTo(t, hq, "box-[", readings, 2, "does not name sites")
	deployTo(t, hq, "box-*", "CREATE TABLE t WITH (token = 'literal')", 2, "must not be written in SQL")

	// The box lacks the file when it joins, and the second rollout fails as a whole.
	one := clustertest.AddSite(t, c, "box-1", "--managed-by", "hq")
	eventually(t, "the rollout has failed", func() bool {
		return strings.Contains(weir(t, 0, "", "rollouts", "--api", hq.API), "no file readings.csv")
	})
	deployTo(t, hq, "box-*", readings, 1, "retried|1 failed|failed at box-1: there is no file readings.csv")
	write(t, one.Files, "readings.csv", "n\n1\n2\n")
	deployTo(t, hq, "box-*", readings, 0, "rollout 1 to box-*: retried; 1 applied, 0 pending")
	deployTo(t, hq, "BOX-*", "-- again\n"+readings, 0, "rollout 1 to box-*: unchanged; 1 applied")
	deployTo(t, hq, "box-1", total+"CREATE QUERY wrong AS SELECT none FROM readings", 1, "rollout 2|failed at box-1: line 1")
	weir(t, 0, "[]", "queries", "--json", "--api", one.API)
	weir(t, 0, "rollout 2 to box-1: cancelled", "rollouts", "cancel", "2", "--api", hq.API)
	weir(t, 1, "no rollout", "rollouts", "cancel", "2", "--api", hq.API)

	one.Kill()
	deployTo(t, hq, "box-*", total, 0, "1 pending|pending at box-1: it is unreachable")
	hq.Kill()
	must(t, hq.Start(t.Context()))
	must(t, one.Start(t.Context()))
	awaitApplied(t, hq.Client, 1, 1, 3)
	weir(t, 0, `"total":3`, "tail", "total", "--api", one.API)

	// What the box's owner changes stays changed, since nothing is applied twice.
	weir(t, 0, "dropped", "drop", "total", "--api", one.API)
	one.Kill()
	must(t, one.Start(t.Context()))
	deployTo(t, hq, "box-*", "DROP QUERY never_there", 0, "1 applied")
	weir(t, 0, "[]", "queries", "--json", "--api", one.API)

	deployTo(t, hq, "box-*", readings+strings.Replace(total, "SUM", "MAX", 1), 0, "rollout 5|1 applied")
	awaitApplied(t, hq.Client, 1, 4, 5)
	weir(t, 0, `"total":2`, "tail", "total", "--api", one.API)
}

func TestOnlyTheManagerDeploys(t *testing.T) {
	t.Parallel()
	c, secrets := clustertest.New(t), t.TempDir()
	c.Env = []string{"OWN=readings", "FLEET_NAME=readings"}
	write(t, secrets, "own", "readings")
	founder, hq, box := clustertest.AddSite(t, c, "founder"), clustertest.AddSite(t, c, "hq"), addBox(t, c, "box")
	deployTo(t, founder, "box,hq", readings, 0, "0 applied|2 not managed|box: another site manages it|hq: it has no manager")
	weir(t, 0, "[]", "tables", "--json", "--api", box.API)

	box.Stop()
	must(t, box.Start(t.Context(), "--secrets", secrets))
	eventually(t, "the box is back", func() bool {
		sites, _ := hq.Sites(t.Context())
		return len(sites) == 3 && sites[0].State == client.Up
	})
	deployTo(t, hq, "box", "CREATE QUERY q AS SELECT * FROM '${OWN}.csv'", 1, "start with FLEET_")
	deployTo(t, hq, "box", "CREATE QUERY q AS SELECT * FROM '${file:own}.csv'", 1, "folder fleet")
	deployTo(t, hq, "box", "CREATE QUERY q AS SELECT * FROM '${FLEET_NAME}.csv'", 0, "1 applied")

	// Another site takes the manager's name.
	must(t, hq.Destroy())
	weir(t, 0, "", "sites", "remove", "hq", "--api", founder.API)
	hq = clustertest.AddSite(t, c, "hq")
	eventually(t, "the box has refused the new key", func() bool {
		return strings.Contains(weir(t, 0, "", "deploy", "--sites", "box", "-e", total, "--api", hq.API), "an earlier hq, with another key")
	})
	for _, manager := range []string{"none", "founder"} {
		box.Stop()
		must(t, box.Start(t.Context(), "--managed-by", manager))
	}
	awaitApplied(t, founder.Client, 1, 1)
}

func TestRolloutsOutliveTheManagersLeaderAndABoxsRestore(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	hq := clustertest.AddSite(t, c, "hq")
	box := addBox(t, c, "box")
	second, err := c.AddNode(t.Context(), hq)
	must(t, err)
	_, err = c.AddNode(t.Context(), hq)
	must(t, err)
	deployTo(t, second, "box", readings, 0, "")
	awaitApplied(t, second.Client, 1, 1)
	backup := filepath.Join(t.TempDir(), "backup")
	weir(t, 0, "Saved", "backup", backup, "--api", box.API)
	box.Stop()
	deployTo(t, second, "box", total, 0, "1 pending")
	hq.Kill()
	must(t, box.Start(t.Context()))
	awaitApplied(t, second.Client, 1, 1, 2)

	box.Kill()
	must(t, os.RemoveAll(box.Data))
	weir(t, 0, "Restored", "restore", backup, "--data", box.Data)
	must(t, box.Start(t.Context()))
	eventually(t, "the box has the query again", func() bool {
		queries, _ := box.Queries(t.Context())
		return len(queries) == 1
	})
}

func TestAManagersSinkCannotCallTheBoxsAPI(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	hq, box := clustertest.AddSite(t, c, "hq"), addBox(t, c, "box")
	deployTo(t, hq, "box", readings+`
		CREATE TABLE api WITH (connector = 'http', url = 'http://`+box.API+`/v1/leave', 'headers.Weir-Sink' = '');
		CREATE QUERY call AS INSERT INTO api SELECT n FROM readings`, 0, "")
	eventually(t, "the sink is refused", func() bool {
		return strings.Contains(weir(t, 0, "", "queries", "--api", box.API), "a sink may only post rows")
	})
}

func TestABoxWarnsOfAManagerThatIsNoMember(t *testing.T) {
	const warning = "names no member"
	t.Parallel()
	c := clustertest.New(t)
	clustertest.AddSite(t, c, "hq")
	box, misspelt := addBox(t, c, "right"), clustertest.AddSite(t, c, "misspelt", "--managed-by", "hqq")
	eventually(t, "the box warns", func() bool { return strings.Contains(misspelt.Log(), warning) })
	if strings.Contains(box.Log(), warning) {
		t.Errorf("a box whose manager is a member logged:\n%s", box.Log())
	}
}
