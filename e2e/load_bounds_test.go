//go:build linux

package e2e

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/node"
)

func sinkThatNeverAnswers(t *testing.T) {
	n := clustertest.AddSite(t, clustertest.New(t), "a", "--cpu", "0.5")
	pipe := filepath.Join(n.Files, "pipe.jsonl")
	testenv.Must(t, syscall.Mkfifo(pipe, 0o600))
	const stuck = `CREATE OR REPLACE TABLE pipe (v BIGINT, pad VARCHAR) WITH (path = 'pipe.jsonl');
		CREATE OR REPLACE QUERY stuck AS INSERT INTO pipe SELECT v, REPEAT(CAST(v AS VARCHAR), 20) FROM events;`
	clustertest.Deploy(t, n, eventsTable)
	if _, err := n.Deploy(t.Context(), stuck); err == nil && !strings.Contains(clustertest.Query(t, n, "stuck").Reason, "nothing reads the pipe") {
		t.Errorf("with no reader: %+v", clustertest.Query(t, n, "stuck"))
	}
	reader, err := os.OpenFile(pipe, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	testenv.Must(t, err)
	defer func() { testenv.Must(t, reader.Close()) }()
	clustertest.Deploy(t, n, stuck+`CREATE QUERY healthy AS SELECT window_end, COUNT(*) AS n `+eachSecond+` GROUP BY window_start, window_end;`)
	healthy := follow(t, n, "healthy")
	testenv.Eventually(t, "the stuck query said so", func() bool {
		return strings.Contains(clustertest.Query(t, n, "stuck").Reason, "its sink is not taking results")
	})

	resident := func() int64 {
		self, err := n.Self(t.Context())
		testenv.Must(t, err)
		return self.MemoryBytes
	}
	// Five windows of the stuck query's results are over 100 MB.
	const windows, allowed = 5, 40 << 20
	before, seen := resident(), len(healthy.rows())
	testenv.Eventually(t, "the other query had whole windows in a row", func() bool {
		rows := healthy.rows()[seen:]
		return len(rows) >= windows && !slices.ContainsFunc(rows[len(rows)-windows:], func(r row) bool { return !whole(eventRate)(r) })
	})
	if grown := resident() - before; grown > allowed {
		t.Errorf("the node grew by %d MB", grown>>20)
	}
	if q := clustertest.Query(t, n, "stuck"); q.State != "running" || !strings.Contains(q.Reason, "sink") {
		t.Errorf("%+v", q)
	}

	testenv.Must(t, n.Drop(t.Context(), "stuck"))
	if queries, err := n.Queries(t.Context()); len(queries) != 1 {
		t.Errorf("after the drop there are %+v (%v)", queries, err)
	}
	healthy.next("the other query went on", whole(eventRate))
}

func thousandsOfRules(t *testing.T) {
	const rules = 4000
	n := clustertest.AddSite(t, clustertest.New(t), "a", "--cpu", "0.5")
	write(t, n.Files, "log.jsonl", "")
	var script, rows strings.Builder
	script.WriteString(`CREATE TABLE log (n BIGINT) WITH (path = 'log.jsonl', follow = 'true');`)
	for i := range rules {
		fmt.Fprintf(&script, "CREATE QUERY rule%d WITH (max_lag = '10m') AS SELECT n FROM log WHERE n = %[1]d;\n", i)
		fmt.Fprintf(&rows, "{\"n\": %d}\n", i)
	}
	clustertest.Deploy(t, n, script.String())
	appendTo(t, filepath.Join(n.Files, "log.jsonl"), rows.String())

	for _, i := range []int{0, rules / 2, rules - 1} {
		if got := follow(t, n, fmt.Sprint("rule", i)).atLeast(1); len(got) != 1 || got[0].N != int64(i) || got[0].SIC != 1 {
			t.Errorf("rule %d gave %+v", i, got)
		}
	}
	listed := func() []client.Query {
		queries, err := n.Queries(t.Context())
		testenv.Must(t, err)
		return slices.DeleteFunc(queries, func(q client.Query) bool { return q.State != "running" })
	}
	testenv.Eventually(t, "every rule saw every row", func() bool {
		queries := listed()
		return len(queries) == rules && !slices.ContainsFunc(queries, func(q client.Query) bool { return q.Sources[0].Kept != rules })
	})
	// A cost shows only for ten seconds after the work, which a slow machine may miss, so rows keep coming.
	costed := map[string]bool{}
	testenv.Eventually(t, "every rule showed its cost", func() bool {
		for _, q := range listed() {
			if q.Sources[0].CPU > 0 {
				costed[q.Name] = true
			}
		}
		if len(costed) < rules {
			appendTo(t, filepath.Join(n.Files, "log.jsonl"), strings.Repeat("{\"n\": -1}\n", rules))
		}
		return len(costed) == rules
	})
	if readers := clustertest.TimesOpen(n, "log.jsonl"); readers != 1 {
		t.Errorf("the table has %d readers", readers)
	}
}

type byteCounter struct{ atomic.Int64 }

func (c *byteCounter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The first only empties the pools.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func churnLeavesNothing(t *testing.T) {
	if !testenv.InOwnProcess(t) {
		return
	}
	var logged byteCounter
	files := t.TempDir()
	running, err := node.Start(t.Context(), node.Config{
		Site: "a", Listen: "127.0.0.1:0", API: "127.0.0.1:0", Data: t.TempDir(), Files: files, Log: slog.New(slog.NewTextHandler(&logged, nil)),
	})
	testenv.Must(t, err)
	defer func() { testenv.Must(t, running.Close()) }()
	n := &cluster.Node{Client: client.New(running.APIAddress()), Site: "a", API: running.APIAddress()}
	write(t, files, "log.jsonl", "")
	clustertest.Deploy(t, n, tickTable+countTicks+`CREATE TABLE log (n BIGINT) WITH (path = 'log.jsonl', follow = 'true');
		CREATE QUERY lines WITH (max_lag = '10m') AS SELECT n FROM log;`)

	var malformed int64
	for _, churn := range []struct {
		what  string
		times int
		once  func(i int)
	}{
		{"creating and dropping a query", 1000, func(i int) {
			name := fmt.Sprint("brief", i)
			clustertest.Deploy(t, n, strings.Replace(countTicks, "ticks", name, 1))
			testenv.Must(t, n.Drop(t.Context(), name))
		}},
		{"reconnecting", 1000, func(int) { connectAndLeave(t, "http://"+n.API+"/v1/queries/ticks/results") }},
		{"100,000 malformed rows", 10, func(i int) {
			appendTo(t, filepath.Join(files, "log.jsonl"), strings.Repeat(fmt.Sprintf("{\"n\": oops %d\n", i), 100_000))
			malformed += 100_000
			testenv.Eventually(t, "the malformed rows were counted", func() bool { return clustertest.Query(t, n, "lines").Sources[0].Malformed == malformed })
		}},
	} {
		const spareGoroutines, spareHeap, spareLog = 10, 2 << 20, 16 << 10
		churn.once(churn.times) // Buffers reach their size.
		goroutines, heap, log := runtime.NumGoroutine(), liveHeap(), logged.Load()
		for i := range churn.times {
			churn.once(i)
		}
		testenv.Eventually(t, "the goroutines ended after "+churn.what, func() bool { return runtime.NumGoroutine() <= goroutines+spareGoroutines })
		heap, log = liveHeap()-heap, logged.Load()-log
		if t.Logf("%s, %d times, added %d bytes of heap and %d of log", churn.what, churn.times, heap, log); heap > spareHeap || log > spareLog {
			t.Error("that is too much")
		}
	}
	if q := clustertest.Query(t, n, "lines"); q.State != "running" || len(q.Warnings) == 0 || len(q.Warnings) > 100 {
		t.Errorf("the query is %s, with %d warnings", q.State, len(q.Warnings))
	}
}

// connectAndLeave breaks off a stream of results once it has begun.
func connectAndLeave(t *testing.T, url string) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	testenv.Must(t, err)
	response, err := new(http.Transport).RoundTrip(request)
	testenv.Must(t, err)
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body)
		t.Fatalf("%s: %s", response.Status, text)
	}
	testenv.Must(t, response.Body.Close())
}
