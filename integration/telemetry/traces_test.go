package telemetry_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

// trees returns, for each trace, its spans as "parent > span at site", sorted.
func trees(records []record) map[string][]string {
	names, traces := map[string]string{}, map[string][]string{}
	for _, r := range records {
		if r.Trace != "" {
			names[r.Trace+r.Span] = r.Name
		}
	}
	for _, r := range records {
		if r.Trace != "" {
			traces[r.Trace] = append(traces[r.Trace], names[r.Trace+r.Parent]+" > "+r.Name+" at "+r.Resource["weir.site"].(string))
			slices.Sort(traces[r.Trace])
		}
	}
	return traces
}

func TestTheCollectorGetsOneTraceFromThreeSites(t *testing.T) {
	t.Parallel()
	c := startCollector(t)
	sites := clusterWith(t, promptly(c.http)...)
	home := clustertest.AddSite(t, sites, "a")
	clustertest.AddSite(t, sites, "b")
	sites.Env = append(promptly(c.grpc), "OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_SERVICE_NAME=edge", "OTEL_RESOURCE_ATTRIBUTES=region=north")
	clustertest.AddSite(t, sites, "c")
	for _, n := range sites.Nodes {
		clustertest.Deploy(t, n, tickTable)
	}
	deployment := clustertest.Deploy(t, home, countTicks).TraceID
	testenv.Eventually(t, "the log named the deployment's trace", func() bool { return strings.Contains(home.Log(), "trace_id="+deployment+" span_id=") })

	want := []string{
		" > batch to result at a",
		"batch to result > commit results at a",
		"batch to result > read source at a", "batch to result > read source at b", "batch to result > read source at c",
		"cross edge > merge at a", "cross edge > merge at a", "cross edge > merge at a",
		"read source > cross edge at a", "read source > cross edge at a", "read source > cross edge at a",
	}
	testenv.Eventually(t, "one trace led from three sources to a commit", func() bool {
		for _, tree := range trees(c.all()) {
			if slices.Equal(tree, want) {
				return true
			}
		}
		return false
	})
	if root := c.await(t, "batch to result"); root.Attributes["weir.query"] != "ticks" || root.Parent != "" || root.Resource["service.version"] == nil {
		t.Errorf("the root is %+v", root)
	}
	for site, service := range map[string]string{"a": "weir", "b": "weir", "c": "edge"} {
		testenv.Eventually(t, "metrics came from "+site, func() bool {
			return slices.ContainsFunc(c.all(), func(r record) bool {
				return r.Name == "weir.node.cpu" && r.Resource["weir.site"] == site && r.Resource["service.name"] == service && (r.Resource["region"] == "north") == (site == "c")
			})
		})
	}
	c.await(t, "weir.query.sic")
	c.await(t, "weir.query.rows.kept")
}

func TestSheddingMovesAndRestoresAreTraced(t *testing.T) {
	t.Parallel()
	c := startCollector(t)
	sites := clusterWith(t, promptly(c.http)...)
	n := clustertest.AddSite(t, sites, "a", "--cpu", "0.1")
	clustertest.Deploy(t, n, tickTable+`CREATE QUERY keyed WITH (parallelism = 2) AS SELECT v, COUNT(*) AS n`+eachSecond+`, v;`)
	if move := c.await(t, "move key groups"); move.Attributes["weir.query"] != "keyed" || move.Attributes["weir.key_groups"] == 0.0 {
		t.Errorf("the move is %+v", move)
	}
	n.Stop()
	testenv.Must(t, n.Start(t.Context()))
	if restore := c.await(t, "restore"); restore.Attributes["weir.query"] != "keyed" {
		t.Errorf("the restore is %+v", restore)
	}
	clustertest.Deploy(t, n, `CREATE TABLE flood (v BIGINT) WITH (connector = 'generator', rate = 1000000, 'fields.v' = 'sequence(0)');
		CREATE QUERY costly AS SELECT AVG(CHAR_LENGTH(REGEXP_REPLACE(CAST(v AS VARCHAR), '[0-4]', 'xy'))) AS mean
		FROM TUMBLE(flood, _time, INTERVAL '1' SECOND) GROUP BY window_start, window_end;`)
	round := c.await(t, "shedding round").Attributes
	if keep, _ := round["weir.shedding.least_keep_rate"].(float64); round["weir.shedding.phase"] != "begins" || keep >= 1 || round["weir.shedding.capacity_cores"] == nil {
		t.Errorf("the round has %v", round)
	}
}

func TestASiteCountsEachThingOnceAndTracesAFailover(t *testing.T) {
	t.Parallel()
	c := startCollector(t)
	sites := clusterWith(t, promptly(c.http)...)
	first := clustertest.AddSite(t, sites, "a")
	for range 2 {
		_, err := sites.AddNode(t.Context(), first)
		testenv.Must(t, err)
	}
	clustertest.Deploy(t, first, tickTable+countTicks)
	var q client.Query
	testenv.Eventually(t, "three nodes voted, and the query had a second copy", func() bool {
		nodes, _ := first.Nodes(t.Context())
		queries, _ := first.Queries(t.Context())
		if len(queries) == 1 {
			q = queries[0]
		}
		return q.Backup != "" && q.State == "running" && len(nodes) == 3 && !slices.ContainsFunc(nodes, func(n client.Node) bool { return n.Role == "worker" })
	})
	once := func(nodes []*cluster.Node) func() bool {
		return func() bool {
			var all string
			for _, n := range nodes {
				all += scrape(t, n)
			}
			return strings.Count(all, "\nweir_query_status{") == 1 && strings.Count(all, "\nweir_query_rows_kept_total{") == 1 && strings.Count(all, "\nweir_scaling_wanted_nodes{") == 1
		}
	}
	testenv.Eventually(t, "the query and the site were reported once", once(sites.Nodes))
	var left []*cluster.Node
	for _, n := range sites.Nodes {
		self, err := n.Self(t.Context())
		if testenv.Must(t, err); self.ID == q.Node {
			n.Kill()
		} else {
			left = append(left, n)
		}
	}
	testenv.Eventually(t, "the failover was traced", func() bool {
		return slices.ContainsFunc(c.all(), func(r record) bool { return r.Name == "failover" && r.Attributes["weir.former_node"] == q.Node })
	})
	testenv.Eventually(t, "they were reported once again", once(left))
}

func TestACollectorThatIsDownCostsOneWarning(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		for _, fault := range []string{"hangs up", "says nothing"} {
			t.Run(protocol+" "+fault, func(t *testing.T) {
				t.Parallel()
				listener := listen(t)
				var calls atomic.Int64
				go func() {
					for {
						conn, err := listener.Accept()
						if err != nil {
							return
						}
						defer func() { _ = conn.Close() }()
						if calls.Add(1); fault == "hangs up" {
							_ = conn.Close()
						}
					}
				}()
				env := append(promptly("http://"+listener.Addr().String()), "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol, "OTEL_EXPORTER_OTLP_TIMEOUT=1000")
				n := clustertest.AddSite(t, clusterWith(t, env...), "a")
				clustertest.Deploy(t, n, tickTable+countTicks)
				testenv.Eventually(t, "the node warned, and its query ran", func() bool {
					queries, _ := n.Queries(t.Context())
					return calls.Load() > 1 && strings.Contains(n.Log(), "level=WARN") && len(queries) == 1 && len(queries[0].Sources) == 1 && queries[0].Sources[0].Kept > 500
				})
				n.Stop()
				if log := strings.TrimSpace(n.Log()); strings.Count(log, "OpenTelemetry collector") != 1 || strings.Count(log, " level=") != strings.Count(log, "\n")+1 {
					t.Errorf("the log is\n%s", log)
				}
			})
		}
	}
}
