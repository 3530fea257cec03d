package operators

import (
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

// twoSites gives the docs' table to oslo and lima, which take the readings in turn. It returns the docs' query.
func twoSites(t *testing.T, c *cluster.Cluster, rows []reading) (oslo *cluster.Node, query string) {
	t.Helper()
	table, query, _ := strings.Cut(block(t, "operators.md", "sql"), ";")
	oslo = clustertest.AddSite(t, c, "oslo")
	clustertest.AddSite(t, c, "lima")
	for first, n := range c.Nodes {
		var own []reading
		for i := first; i < len(rows); i += 2 {
			own = append(own, rows[i])
		}
		writeCSV(t, n, own)
		clustertest.Deploy(t, n, table)
	}
	clustertest.AwaitTables(t, oslo, 2)
	return oslo, query
}

func TestTheDocsOperatorRunsAcrossTwoSites(t *testing.T) {
	t.Parallel()
	if lines := strings.Count(block(t, "operators.md", "go"), "\n"); lines >= 40 {
		t.Errorf("the program has %d lines", lines)
	}
	rows := readings(20000)
	oslo, query := twoSites(t, userCluster(t), rows)
	clustertest.Deploy(t, oslo, query)
	expectResults(t, oslo, "hot", false, streaksOf(rows))
}

func TestAStatelessOperatorRunsAtTheHostsIfTheyAllHaveIt(t *testing.T) {
	t.Parallel()
	const (
		table = "CREATE TABLE names (host VARCHAR) WITH (connector = 'http', share = 'all')"
		query = " AS SELECT value FROM shout(names)"
	)
	c := userCluster(t)
	oslo, lima := clustertest.AddSite(t, c, "oslo"), clustertest.AddSite(t, c, "lima")
	shouts := func(name string, host *cluster.Node, fragment int) {
		t.Helper()
		clustertest.Deploy(t, oslo, "CREATE QUERY "+name+query)
		plan, err := oslo.ExplainQuery(t.Context(), name)
		testenv.Must(t, err)
		wantWords(t, plan.Fragments[fragment].Plan, "Operator shout")
		awaitQuery(t, oslo, name, "reads its host", func(q client.Query) bool {
			_, err := host.Post(t.Context(), "names", "", []byte(`{"host":"n1"}`))
			testenv.Must(t, err)
			return len(q.Sources) > 0 && q.Sources[len(q.Sources)-1].Offered > 0
		})
		expectResults(t, oslo, name, true, []struct{ Value string }{{"N1"}})
	}
	clustertest.Deploy(t, lima, table)
	clustertest.AwaitTables(t, oslo, 1)
	shouts("beside", lima, 0)

	c.Env = []string{"BUILD=plain"}
	rome := clustertest.AddSite(t, c, "rome")
	clustertest.Deploy(t, rome, table)
	awaitQuery(t, oslo, "beside", "says what rome lacks", func(q client.Query) bool {
		return q.State == "running" && strings.Contains(q.Reason, "rome") && strings.Contains(q.Reason, `no operator "shout"`)
	})
	shouts("at_home", rome, 1)
	if _, err := rome.Deploy(t.Context(), "CREATE QUERY q"+query); err == nil || !strings.Contains(err.Error(), `no operator "shout"`) {
		t.Errorf("deploying at rome gives %v", err)
	}
}
