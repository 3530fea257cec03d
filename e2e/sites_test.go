package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

const (
	tickTable  = `CREATE TABLE tick (v BIGINT) WITH (connector = 'generator', rate = 100, share = 'all');`
	countTicks = `CREATE QUERY ticks WITH (max_lag = '1m') AS SELECT window_end, COUNT(*) AS n, MARGIN(COUNT(*)) AS margin
		FROM TUMBLE(tick, _time, INTERVAL '1' SECOND) GROUP BY window_start, window_end;`
)

func whole(n int64) func(row) bool {
	return func(r row) bool { return r.N == n && r.SIC == 1 && r.Missing == nil }
}

func without(site string) func(row) bool {
	return func(r row) bool {
		return r.N == 200 && r.SIC == 0.6667 && slices.Equal(r.Missing, []string{site}) && r.Margin == nil
	}
}

func tickingSites(t *testing.T) (a, b, c *cluster.Node, ticks *stream) {
	t.Helper()
	a, b, c = threeSites(t)
	for _, n := range []*cluster.Node{a, b, c} {
		clustertest.Deploy(t, n, tickTable)
	}
	clustertest.Deploy(t, a, countTicks)
	ticks = follow(t, a, "ticks")
	ticks.next("all three sites were counted", whole(300))
	return a, b, c, ticks
}

func restart(t *testing.T, n *cluster.Node) {
	t.Helper()
	if err := n.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func states(t *testing.T, n *cluster.Node) string {
	t.Helper()
	sites, err := n.Sites(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var words []string
	for _, site := range sites {
		words = append(words, site.Name+" "+site.State)
	}
	return strings.Join(words, ", ")
}

func TestQueriesGoOnWithoutASiteAndTakeItBack(t *testing.T) {
	t.Parallel()
	a, b, _, ticks := tickingSites(t)
	b.Kill()
	ticks.next("a result named b as missing", without("b"))
	if q := clustertest.Query(t, a, "ticks"); q.State != "running" || q.SIC != 0.6667 || q.Reason != "b is unreachable" {
		t.Errorf("%+v", q)
	}
	if got := states(t, a); got != "a up, b unreachable, c up" {
		t.Error(got)
	}

	restart(t, b)
	ticks.next("b was counted again", whole(300))
	rows := ticks.rows()
	for i, r := range rows {
		if (r.SIC == 1) != (r.N == 300) || (r.SIC == 1) != (r.Missing == nil) {
			t.Errorf("_sic and _missing do not tell what the row lacks: %+v", r)
		}
		if i > 0 && r.End.Sub(rows[i-1].End).Seconds() != 1 {
			t.Errorf("a window is absent or repeated between %v and %v", rows[i-1].End, r.End)
		}
	}
}

func TestARestartedHomeHasItsTablesQueriesAndPeers(t *testing.T) {
	t.Parallel()
	a, _, c, _ := tickingSites(t)
	before, _ := a.Tables(t.Context())
	a.Stop()
	c.Stop()
	restart(t, a)
	after, _ := a.Tables(t.Context())
	if len(before) != 3 || !slices.EqualFunc(before, after, func(x, y client.Table) bool { return x.Name == y.Name && x.Site == y.Site }) {
		t.Errorf("the tables were %+v and are %+v", before, after)
	}
	ticks := follow(t, a, "ticks")
	ticks.next("the query ran without c", without("c"))
	restart(t, c)
	ticks.next("all three sites were counted", whole(300))
	if got := states(t, c); got != "a up, b up, c up" {
		t.Error(got)
	}
}

func TestSitesThatComeLaterAreRead(t *testing.T) {
	t.Parallel()
	sites := clustertest.New(t)
	a := clustertest.AddSite(t, sites, "a")
	clustertest.Deploy(t, a, tickTable+`CREATE QUERY ticks WITH (max_lag = '1m') AS SELECT window_end, COUNT(v) AS n
		FROM TUMBLE(tick, _time, INTERVAL '1' SECOND) GROUP BY window_start, window_end`)
	ticks := follow(t, a, "ticks")
	ticks.next("a was counted", whole(100))

	b := clustertest.AddSite(t, sites, "b")
	clustertest.Deploy(t, b, tickTable)
	ticks.next("b was counted too", whole(200))

	clustertest.Deploy(t, b, `CREATE OR REPLACE TABLE tick (v VARCHAR) WITH (connector = 'generator', rate = 100, share = 'all')`)
	ticks.next("b was missing", func(r row) bool { return r.N == 100 && r.SIC == 0.5 && slices.Equal(r.Missing, []string{"b"}) })
	if reason := clustertest.Query(t, a, "ticks").Reason; !strings.Contains(reason, "VARCHAR at b") {
		t.Error(reason)
	}
	if _, err := a.Deploy(t.Context(), `CREATE QUERY other AS SELECT v FROM tick`); err == nil || !strings.Contains(err.Error(), "VARCHAR at b") {
		t.Errorf("a mismatch was not refused: %v", err)
	}

	clustertest.Deploy(t, b, `DROP TABLE tick`)
	ticks.next("b was no longer a source", whole(100))
}

func TestOnlySharedTablesCanBeSeenOrRead(t *testing.T) {
	t.Parallel()
	a, b, c := threeSites(t)
	clustertest.Deploy(t, a, `CREATE TABLE private (v BIGINT) WITH (connector = 'generator');
		CREATE TABLE for_b (v BIGINT) WITH (connector = 'generator', share = 'b')`)
	for n, want := range map[*cluster.Node]int{a: 2, b: 1, c: 0} {
		if tables, err := n.Tables(t.Context()); len(tables) != want {
			t.Errorf("%s sees %+v (%v)", n.Site, tables, err)
		}
	}
	clustertest.Deploy(t, b, `CREATE QUERY q AS SELECT v AS n FROM a.for_b`)
	follow(t, b, "q").atLeast(1)
	if _, err := c.Deploy(t.Context(), `CREATE QUERY q AS SELECT * FROM a.for_b`); err == nil {
		t.Error("c could read a table that is shared with b alone")
	}
}

func TestDeploymentsAreWholeAndRepeatable(t *testing.T) {
	t.Parallel()
	a := clustertest.AddSite(t, clustertest.New(t), "a")
	dir := t.TempDir()
	if o := weir(t, dir, "deploy", "--api", a.API, "-e", tickTable+`CREATE QUERY q AS SELECT nothing FROM tick`); o.status != 2 {
		t.Errorf("%+v", o)
	}
	if tables := succeed(t, dir, "tables", "--json", "--api", a.API); tables != "[]\n" {
		t.Errorf("a refused deployment left %s", tables)
	}
	write(t, dir, "app.sql", tickTable+countTicks)
	for _, want := range []string{"table tick: created\nquery ticks: created, reads a\n", "table tick: unchanged\nquery ticks: unchanged, reads a\n"} {
		if got := succeed(t, dir, "--api", a.API, "deploy", "app.sql"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if o := weir(t, dir, "deploy", "--api", a.API, "-e", "DROP TABLE tick"); o.status != 2 || !strings.Contains(o.stderr, `"ticks" uses`) {
		t.Errorf("%+v", o)
	}
	if plan := succeed(t, dir, "explain", "ticks", "--api", a.API); !strings.Contains(plan, "fragment 0 at a") {
		t.Error(plan)
	}
	succeed(t, dir, "drop", "TICKS", "--api", a.API)
	a.Kill()
	restart(t, a)
	if queries := succeed(t, dir, "queries", "--json", "--api", a.API); queries != "[]\n" {
		t.Errorf("a dropped query came back: %s", queries)
	}
}

func TestOverloadIsSampledCountedAndEstimated(t *testing.T) {
	t.Parallel()
	const rate = 20_000_000
	sites := clustertest.New(t)
	home, host := clustertest.AddSite(t, sites, "home"), clustertest.AddSite(t, sites, "host", "--cpu", "0.15")
	clustertest.Deploy(t, host, `CREATE TABLE flood (k VARCHAR) WITH (connector = 'generator', rate = 20000000, share = 'all')`)
	clustertest.Deploy(t, home, `CREATE QUERY q AS SELECT window_end, COUNT(*) AS n, COUNT_KEPT(*) AS kept, MARGIN(COUNT(*)) AS margin
		FROM TUMBLE(flood, _time, INTERVAL '1' SECOND) WHERE LOWER(k) <> '?' GROUP BY window_start, window_end`)
	results := follow(t, home, "q")
	for range 2 {
		r := results.next("a window was sampled", func(r row) bool { return r.SIC < 1 && r.Margin != nil })
		if miss := float64(r.N - rate); miss > 3**r.Margin || -miss > 3**r.Margin {
			t.Errorf("the estimate is six standard errors off: %+v ± %g", r, *r.Margin)
		}
		if miss := r.SIC - float64(r.Kept)/rate; miss > 1e-4 || miss < -1e-4 {
			t.Errorf("_sic is not kept/offered: %+v", r)
		}
	}
	q := clustertest.Query(t, home, "q")
	if source := q.Sources[0]; source.Shed == 0 || source.Offered != source.Kept+source.Shed || !strings.Contains(q.Reason, "host") {
		t.Errorf("%+v", q)
	}
}

func TestARestartLeavesAFinishedSinkAloneAndDoesNotWaitForEver(t *testing.T) {
	t.Parallel()
	sites := clustertest.New(t)
	a, b := clustertest.AddSite(t, sites, "a"), clustertest.AddSite(t, sites, "b")
	for _, n := range sites.Nodes {
		clustertest.Deploy(t, n, `CREATE TABLE few (v BIGINT) WITH (connector = 'generator', rows = 3, fields.v = 'sequence(0)', share = 'all')`)
	}
	clustertest.Deploy(t, a, `CREATE TABLE total (n BIGINT) WITH (path = 'total.csv');
		CREATE QUERY saved AS INSERT INTO total SELECT COUNT(*) FROM few`)
	testenv.Eventually(t, "the query finished", func() bool { return clustertest.Query(t, a, "saved").State == "finished" })
	succeed(t, "", "tail", "saved", "--api", a.API)
	b.Stop()
	a.Stop()
	restart(t, a)
	clustertest.Deploy(t, a, `CREATE QUERY looked_up WITH (wait = '1s') AS SELECT COUNT(*) AS n FROM a.few p LEFT JOIN b.few q ON p.v = q.v`)
	if r := follow(t, a, "looked_up").atLeast(1)[0]; r.N != 3 || !slices.Equal(r.Missing, []string{"b"}) {
		t.Errorf("%+v", r)
	}
	if total, _ := os.ReadFile(filepath.Join(a.Files, "total.csv")); string(total) != "n\n6\n" || clustertest.Query(t, a, "saved").State != "finished" {
		t.Errorf("the sink holds %q, and the query is %+v", total, clustertest.Query(t, a, "saved"))
	}
}

func TestSamplesAtManyRatesAreCountedAndEstimated(t *testing.T) {
	t.Parallel()
	a := clustertest.AddSite(t, clustertest.New(t), "a", "--cpu", "0.1")
	script := `CREATE TABLE flood (k VARCHAR, v BIGINT) WITH (connector = 'generator', rate = 5000000, fields.k = 'keys(''n'', 1)', fields.v = 'sequence(0)');`
	const queries = 6
	for i := range queries {
		script += fmt.Sprintf(`CREATE QUERY q%d WITH (weight = %d) AS SELECT window_end, LOWER(k) AS k, COUNT(*) AS n, COUNT_KEPT(v) AS kept, MARGIN(COUNT(*)) AS margin
			FROM TUMBLE(flood, _time, INTERVAL '1' SECOND) GROUP BY window_start, window_end, LOWER(k);`, i, i+1)
	}
	clustertest.Deploy(t, a, script)
	for i := range queries {
		results := follow(t, a, fmt.Sprint("q", i))
		testenv.Eventually(t, "a window was sampled", func() bool {
			return slices.ContainsFunc(results.rows(), func(r row) bool { return r.SIC < 0.5 && r.Margin != nil })
		})
		for _, r := range results.rows() {
			if r.Key != "n0" || math.Abs(r.SIC-float64(r.Kept)/5e6) > 1e-4 || r.Margin != nil && math.Abs(float64(r.N)-5e6) > 3**r.Margin {
				t.Errorf("q%d: %+v", i, r)
			}
		}
	}
}
