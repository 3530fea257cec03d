package telemetry_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

var (
	costTime = flag.Duration("cost", 0, "measure the cost of telemetry for this long")
	costRate = flag.Int("cost-rate", 500000, "the rows a second at each site while measuring")
)

// Three federations do the same work at the same time, so that they meet the same machine.
// One exports at the default settings. The two that do not show the noise.
func TestTheCostOfTracing(t *testing.T) {
	if *costTime == 0 {
		t.Skip("give -cost 2m to measure")
	}
	c := startCollector(t)
	runs := []*cluster.Cluster{clustertest.New(t), clusterWith(t, "OTEL_EXPORTER_OTLP_ENDPOINT="+c.http), clustertest.New(t)}
	for _, sites := range runs {
		for _, name := range []string{"a", "b"} {
			clustertest.Deploy(t, clustertest.AddSite(t, sites, name, "--cpu", "1"), fmt.Sprintf(`CREATE TABLE tick (k BIGINT, v BIGINT)
				WITH (connector = 'generator', rate = %d, 'fields.v' = 'sequence(0)', share = 'all');`, *costRate))
		}
		var queries string
		for i := range 10 {
			queries += fmt.Sprintf(`CREATE QUERY q%d WITH (max_lag = '10m') AS SELECT v %% 16 AS g, SUM(v + %d) AS total %s, v %% 16;`, i, i, eachSecond)
		}
		clustertest.Deploy(t, sites.Nodes[0], queries)
	}
	used := func() (seconds, rows [3]float64) {
		for i, sites := range runs {
			for _, n := range sites.Nodes {
				self, err := n.Self(t.Context())
				testenv.Must(t, err)
				seconds[i] += self.CPUSeconds
			}
			queries, err := sites.Nodes[0].Queries(t.Context())
			testenv.Must(t, err)
			for _, q := range queries {
				for _, source := range q.Sources {
					rows[i] += float64(source.Kept)
				}
			}
		}
		return seconds, rows
	}
	c.await(t, "commit results")
	before, rowsBefore := used()
	time.Sleep(*costTime)
	after, rowsAfter := used()
	for i := range runs {
		// Counts come once a second, so they only show that none has fallen behind.
		if rows, due := rowsAfter[i]-rowsBefore[i], 20*float64(*costRate)*costTime.Seconds(); rows < 0.97*due || rows > 1.03*due {
			t.Errorf("a federation kept %.0f rows of %.0f, so the figures do not compare: lower -cost-rate", rows, due)
		}
	}
	first, traced, second := after[0]-before[0], after[1]-before[1], after[2]-before[2]
	t.Logf("CPU seconds: %.3f and %.3f without, %.3f with: %+.2f%%, and the two without differ by %.2f%%",
		first, second, traced, 200*traced/(first+second)-100, 200*max(first-second, second-first)/(first+second))
}
