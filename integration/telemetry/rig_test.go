// Package telemetry_test runs nodes against the OpenTelemetry Collector's receiver and promtool.
package telemetry_test

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

const (
	tickTable  = `CREATE TABLE tick (v BIGINT) WITH (connector = 'generator', rate = 100, share = 'all');`
	eachSecond = ` FROM TUMBLE(tick, _time, INTERVAL '1' SECOND) GROUP BY window_start, window_end`
	countTicks = `CREATE QUERY ticks WITH (max_lag = '1m') AS SELECT window_end, COUNT(*) AS n` + eachSecond + `;`
)

// record is a span or, with no Trace, a metric.
type record struct {
	Name, Trace, Span, Parent string
	Resource, Attributes      map[string]any
}

// collector is a process of testdata/collector.
type collector struct {
	http, grpc string
	mu         sync.Mutex
	records    []record
}

var buildingCollector sync.Once

func startCollector(t *testing.T) *collector {
	t.Helper()
	program := filepath.Join(testenv.Root(t), "bin", "test-collector")
	buildingCollector.Do(func() {
		build := exec.Command("go", "build", "-buildvcs=false", "-o", program, ".")
		build.Dir = filepath.Join("testdata", "collector")
		testenv.Run(t, build, 0, "")
	})

	first, second := listen(t), listen(t)
	c := &collector{http: "http://" + first.Addr().String(), grpc: "http://" + second.Addr().String()}
	command := exec.Command(program, first.Addr().String(), second.Addr().String())
	command.Stderr = os.Stderr
	input, err := command.StdinPipe()
	testenv.Must(t, err)
	stdout, err := command.StdoutPipe()
	testenv.Must(t, err)
	_, _ = first.Close(), second.Close()
	testenv.Must(t, command.Start())
	t.Cleanup(func() { _, _ = input.Close(), command.Wait() })
	lines := bufio.NewScanner(stdout)
	if !lines.Scan() {
		t.Fatal("the collector did not start")
	}
	go func() {
		for lines.Scan() {
			var r record
			if json.Unmarshal(lines.Bytes(), &r) == nil {
				c.mu.Lock()
				c.records = append(c.records, r)
				c.mu.Unlock()
			}
		}
	}()
	return c
}

func (c *collector) all() []record {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.records)
}

// await returns the first record with a name.
func (c *collector) await(t *testing.T, name string) record {
	t.Helper()
	at := -1
	testenv.Eventually(t, "the collector had "+name, func() bool {
		at = slices.IndexFunc(c.all(), func(r record) bool { return r.Name == name })
		return at >= 0
	})
	return c.all()[at]
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// clusterWith returns one whose nodes have these environment variables.
func clusterWith(t *testing.T, env ...string) *cluster.Cluster {
	t.Helper()
	sites := clustertest.New(t)
	sites.Env = env
	return sites
}

// promptly are the variables that send to an endpoint without the usual delays.
func promptly(endpoint string) []string {
	return []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + endpoint, "OTEL_BSP_SCHEDULE_DELAY=100", "OTEL_METRIC_EXPORT_INTERVAL=500"}
}

func scrape(t *testing.T, n *cluster.Node) string {
	t.Helper()
	response, err := http.Get("http://" + n.API + "/metrics")
	testenv.Must(t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("/metrics gave %s: %s (%v)", response.Status, body, err)
	}
	return string(body)
}
