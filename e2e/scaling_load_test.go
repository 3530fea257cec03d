//go:build linux

package e2e

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/sic"
)

const (
	scaledRate  = 20_000
	scaledTable = `CREATE TABLE events (v BIGINT, at TIMESTAMP) WITH (connector = 'generator', rate = 20000, 'fields.v' = 'sequence(0)');`
	// A table begins at a whole second, so each site's windows hold the same rows.
	checksums = `CREATE QUERY checksums WITH (shedding = 'off') AS SELECT window_end, CAST(v % 5 AS VARCHAR) AS k, COUNT_KEPT(*) AS kept,
		SUM(v * CHAR_LENGTH(REGEXP_REPLACE(CAST(v AS VARCHAR), '[0-4]', 'xy'))) AS n
		FROM TUMBLE(events, at, INTERVAL '1' SECOND) GROUP BY window_start, window_end, k;`
)

// The load changes by queries that come and go, so that each stage lasts until the site has answered it.
func TestSiteGrowsShedsFairlyAndShrinks(t *testing.T) {
	t.Parallel()
	const cores, most = 0.1, 4
	site := clustertest.AddSite(t, clustertest.New(t), "a", "--cpu", fmt.Sprint(cores), "--provider", "local", "--scaling", "ds2", "--max-nodes", fmt.Sprint(most))
	fixed := clustertest.AddSite(t, clustertest.New(t), "a")
	clustertest.Deploy(t, fixed, scaledTable+checksums)
	clustertest.Deploy(t, site, scaledTable+checksums)
	got, want := follow(t, site, "checksums"), follow(t, fixed, "checksums")

	var names []string
	var streams []*stream
	load := func(queries int) {
		var script strings.Builder
		for len(names) < queries {
			names = append(names, fmt.Sprint("q", len(names)))
			script.WriteString(costly(names[len(names)-1], "weight = 1"))
		}
		clustertest.Deploy(t, site, script.String())
		for _, name := range names[len(streams):] {
			streams = append(streams, follow(t, site, name))
		}
	}
	perNode := cores / coresOfCostly(t, fixed)

	load(int(math.Ceil(1.6 * perNode)))
	streams[0].next("rows were shed", func(r row) bool { return r.SIC < 1 })
	awaitScaling(t, site, "the site grew", func(s client.Scaling) bool { return s.Figures != nil && s.Figures.Serving > 1 })
	testenv.Eventually(t, "all queries were whole again", func() bool { return slices.Min(latestSICs(streams)) == 1 })

	load(int(math.Ceil(2 * most * perNode)))
	awaitScaling(t, site, "the site was as large as it may be", func(s client.Scaling) bool { return s.Figures != nil && s.Figures.Serving == most })
	testenv.Eventually(t, "all queries shed alike", func() bool {
		sics := latestSICs(streams)
		return slices.Min(sics) > 0 && slices.Max(sics) < 0.9 && sic.Jain(sics) > 0.99
	})

	for _, name := range names {
		testenv.Must(t, site.Drop(t.Context(), name))
	}
	awaitScaling(t, site, "all workers had stopped", func(s client.Scaling) bool { return len(s.Workers) == 0 })

	const keys = 5
	wanted := want.rows()
	wanted = wanted[:len(wanted)/keys*keys]
	if have, want := timeless(got.atLeast(len(wanted))[:len(wanted)]), timeless(wanted); len(want) == 0 || !slices.Equal(have, want) {
		t.Errorf("with shedding off, the site that scaled gave\n%v\nand the fixed site\n%v", have, want)
	}
}

// coresOfCostly measures one such query by CPU time, which a busy machine does not stretch.
func coresOfCostly(t *testing.T, n *cluster.Node) float64 {
	t.Helper()
	const rows = 50 * scaledRate
	before, err := n.Self(t.Context())
	testenv.Must(t, err)
	clustertest.Deploy(t, n, fmt.Sprintf(`CREATE TABLE trial (v BIGINT) WITH (connector = 'generator', rows = %d, 'fields.v' = 'sequence(0)');`, rows)+
		strings.Replace(costly("trial_cost", "weight = 1"), "events", "trial", 1))
	testenv.Eventually(t, "the trial ended", func() bool { return clustertest.Query(t, n, "trial_cost").State == "finished" })
	after, err := n.Self(t.Context())
	testenv.Must(t, err)
	return (after.CPUSeconds - before.CPUSeconds) * scaledRate / rows
}

// latestSICs returns each query's mean over the first one's latest windows, of which one that is missing counts as 0.
func latestSICs(streams []*stream) []float64 {
	const windows = 4
	sics := make([]float64, len(streams))
	rows := streams[0].rows()
	if len(rows) == 0 {
		return sics
	}
	to := rows[len(rows)-1].End
	for i, s := range streams {
		for _, r := range s.between(to.Add(-windows*time.Second), to) {
			sics[i] += r.SIC / windows
		}
	}
	return sics
}

// timeless returns rows in order, with their times counted from the first.
func timeless(rows []row) (lines []string) {
	for _, r := range slices.SortedFunc(slices.Values(rows), func(a, b row) int { return cmp.Or(a.End.Compare(b.End), cmp.Compare(a.Key, b.Key)) }) {
		lines = append(lines, fmt.Sprint(r.End.Sub(rows[0].End), " ", r.Key, " ", r.Kept, r.N, r.SIC))
	}
	return lines
}
