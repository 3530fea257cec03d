//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

func awaitScaling(t *testing.T, n *cluster.Node, what string, holds func(client.Scaling) bool) (s client.Scaling) {
	t.Helper()
	held := false
	defer func() {
		if !held {
			t.Logf("scaling: %+v", s)
		}
	}()
	testenv.Eventually(t, what, func() bool {
		var err error
		s, err = n.Scaling(t.Context())
		held = err == nil && holds(s)
		return held
	})
	return s
}

// awaitWorkers waits until the workers are in these states, in any order, and none is one of gone.
func awaitWorkers(t *testing.T, n *cluster.Node, states string, gone ...client.Worker) []client.Worker {
	t.Helper()
	return awaitScaling(t, n, "the workers are: "+states, func(s client.Scaling) bool {
		var have []string
		for _, w := range s.Workers {
			if slices.ContainsFunc(gone, func(old client.Worker) bool { return old.Node == w.Node }) {
				return false
			}
			have = append(have, w.State)
		}
		slices.Sort(have)
		nodes, err := n.Nodes(t.Context())
		return strings.Join(have, " ") == states && err == nil && len(nodes) == len(have)+1
	}).Workers
}

func awaitEvent(t *testing.T, n *cluster.Node, kind, says string) client.Scaling {
	t.Helper()
	return awaitScaling(t, n, "an event says "+says, func(s client.Scaling) bool {
		return slices.ContainsFunc(s.Events, func(e client.ScalingEvent) bool { return e.Kind == kind && strings.Contains(e.Reason, says) })
	})
}

// processesIn returns the command lines, by process ID, of the nodes whose data lies in dir.
func processesIn(t *testing.T, dir string) map[int]string {
	t.Helper()
	list, err := exec.Command(testenv.Program(t, "ps"), "-A", "-ww", "-o", "pid=", "-o", "args=").Output()
	if err != nil {
		t.Fatal(err)
	}
	found := map[int]string{}
	for line := range strings.Lines(string(list)) {
		if strings.Contains(line, " node --data "+dir+"/") {
			pid, _ := strconv.Atoi(strings.Fields(line)[0])
			found[pid] = line
		}
	}
	return found
}

func killAllIn(t *testing.T, dir string) {
	for pid := range processesIn(t, dir) {
		_ = syscall.Kill(pid, syscall.SIGKILL) // It may have ended.
	}
}

func restartWith(t *testing.T, n *cluster.Node, flags ...string) {
	t.Helper()
	n.Stop()
	if err := n.Start(t.Context(), flags...); err != nil {
		t.Fatal(err)
	}
}

func TestLocalWorkersComeAndGoWithoutLoss(t *testing.T) {
	t.Parallel()
	sites, spans := tracedCluster(t)
	n := clustertest.AddSite(t, sites, "a", "--cpu", "0.5", "--provider", "local", "--scaling", "off", "--min-nodes", "2", "--spare-nodes", "1", "--max-nodes", "4")
	dir := filepath.Join(n.Data, "workers")
	first := awaitWorkers(t, n, "spare working")
	running := processesIn(t, dir)
	for _, line := range running {
		if len(running) != 2 || !strings.Contains(line, "--cpu 0.5") || strings.Contains(line, "weir1_") {
			t.Fatalf("the workers run as %v", running)
		}
	}
	if text := succeed(t, "", "scaling", "--api", n.API); !strings.Contains(text, "1 to 2 nodes") || !strings.Contains(text, first[1].Node) {
		t.Errorf("weir scaling prints:\n%s", text)
	}
	testenv.Eventually(t, "the decision is a span", func() bool {
		spans.mu.Lock()
		defer spans.mu.Unlock()
		return slices.ContainsFunc(spans.spans, func(s span) bool { return s.name == "scaling decision" })
	})

	clustertest.Deploy(t, n, `CREATE TABLE t (n BIGINT) WITH (connector = 'http'); CREATE QUERY q WITH (shedding = 'off') AS SELECT n FROM t`)
	results, posted := follow(t, n, "q"), 0
	post := func() {
		t.Helper()
		posted++
		if _, err := n.Post(t.Context(), "t", "", fmt.Appendf(nil, `{"n":%d}`, posted)); err != nil {
			t.Fatal(err)
		}
		if rows := results.atLeast(posted); len(rows) != posted || rows[posted-1].N != int64(posted) {
			t.Fatalf("after %d posts, the results are %+v", posted, rows)
		}
	}
	post()
	if q := clustertest.Query(t, n, "q"); q.Backup != "" || q.Node == first[0].Node || q.Node == first[1].Node {
		t.Fatalf("a worker holds the query: %+v", q)
	}
	killAllIn(t, dir)
	post()
	clustertest.Deploy(t, n, tickTable)
	second := awaitWorkers(t, n, "spare working", first...)
	awaitEvent(t, n, client.Failed, "signal: killed")
	post()

	n.Kill()
	testenv.Eventually(t, "the workers end with their site", func() bool { return len(processesIn(t, dir)) == 0 })
	if err := n.Start(t.Context(), "--spare-nodes", "0"); err != nil {
		t.Fatal(err)
	}
	results = follow(t, n, "q")
	awaitWorkers(t, n, "working", second...)
	post()

	// A restored site has no provider, and so leaves this one's workers alone.
	backup, restored := filepath.Join(t.TempDir(), "backup"), filepath.Join(t.TempDir(), "data")
	succeed(t, "", "backup", "--api", n.API, backup)
	succeed(t, "", "restore", "--data", restored, backup)
	if o := weir(t, "", "node", "--data", restored, "--min-nodes", "2"); !strings.Contains(o.stderr, "add --provider") {
		t.Errorf("the restored site starts with %+v", o)
	}

	n.Stop()
	if _, err := os.Stat(dir); !os.IsNotExist(err) || len(processesIn(t, dir)) > 0 {
		t.Errorf("the workers have outlived their site: %v, %v", err, processesIn(t, dir))
	}
}

func TestExecProviderRunsTheExample(t *testing.T) {
	t.Parallel()
	dir, example := t.TempDir(), filepath.Join(testenv.Root(t), "examples", "exec-provider")
	t.Cleanup(func() { killAllIn(t, dir) })
	sites := clustertest.New(t)
	sites.Env = []string{"WEIR=" + testenv.Binary(t), "WORKERS=" + dir, "EXAMPLE=" + example}
	// The first start fails, and lets its token out.
	const start = `if [ $WEIR_WORKER = a-worker-1 ]; then echo "no quota for $WEIR_JOIN" >&2; exit 3; fi; "$EXAMPLE/start.sh"`
	n := clustertest.AddSite(t, sites, "a", "--cpu", "0.5", "--provider", "exec", "--provider-start", start, "--provider-stop", `"$EXAMPLE/stop.sh"`,
		"--scaling", "off", "--min-nodes", "2", "--spare-nodes", "1", "--max-nodes", "3")
	awaitEvent(t, n, client.Failed, "(exit status 3): no quota for (token)")
	workers := awaitWorkers(t, n, "spare working")

	// Any node answers, and a deployment at a worker runs on the voter.
	var address string
	testenv.Eventually(t, "a worker is ready", func() bool {
		log, _ := os.ReadFile(filepath.Join(dir, workers[0].Name, "log"))
		_, address, _ = strings.Cut(string(log), "api=")
		address, _, _ = strings.Cut(address, " ")
		return address != ""
	})
	var seen client.Scaling
	if err := json.Unmarshal([]byte(succeed(t, "", "scaling", "--json", "--api", address)), &seen); err != nil || len(seen.Workers) != 2 {
		t.Errorf("a worker sees %+v (%v)", seen, err)
	}
	succeed(t, "", "deploy", "--api", address, "-e", tickTable+";"+countTicks)
	self, err := n.Self(t.Context())
	if queries, _ := n.Queries(t.Context()); err != nil || len(queries) != 1 || queries[0].Node != self.ID {
		t.Errorf("the voter has %+v (%v)", queries, err)
	}

	restartWith(t, n, "--min-nodes", "1")
	if left := awaitWorkers(t, n, "spare"); left[0].Node != workers[0].Node {
		t.Errorf("of %+v, what is left is %+v", workers, left)
	}
	restartWith(t, n, "--spare-nodes", "0")
	awaitWorkers(t, n, "")
	if left, _ := os.ReadDir(dir); len(left)+len(processesIn(t, dir)) > 0 {
		t.Errorf("%v and %v are left", left, processesIn(t, dir))
	}
}

func TestHangingCommandsAreKilledAndReported(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	sites := clustertest.New(t)
	sites.Env = []string{"DIR=" + dir}
	n := clustertest.AddSite(t, sites, "a", "--provider", "exec", "--min-nodes", "2", "--max-nodes", "2", "--provider-timeout", "5s",
		"--provider-start", `echo waiting for a machine >&2; sleep 600`,
		"--provider-stop", `test -e "$DIR/mended" || { echo the cloud is down >&2; exit 1; }`)
	awaitEvent(t, n, client.Failed, "the cloud is down")
	if s := awaitEvent(t, n, client.Failed, "waiting for a machine"); len(s.Workers) != 1 || s.Workers[0].State != client.Stopping {
		t.Fatalf("a worker that may be running is not kept on the list, and within the limit: %+v", s.Workers)
	}
	write(t, dir, "mended", "")
	awaitEvent(t, n, client.Stopped, "")
}

func TestScalingMistakesGetOneSentence(t *testing.T) {
	t.Parallel()
	for flags, says := range map[string]string{
		"--provider locl":                 `did you mean "local"`,
		"--provider local":                "give --max-nodes",
		"--max-nodes 3":                   "add --provider",
		"--min-nodes 0":                   "at least 1",
		"--join-file token":               "cannot read the token",
		"--provider local --max-nodes 65": "from 1 to 64",
		"--provider local --max-nodes 3 --min-nodes 3 --spare-nodes 1":        "do not fit",
		"--provider exec --max-nodes 3 --provider-start true":                 "two commands",
		"--provider kubernetes --max-nodes 3":                                 "not in a Kubernetes pod",
		"--provider kubernetes --max-nodes 3 --kubernetes-api http://[::1]:1": "not an https URL",
	} {
		c := command(t, t.TempDir(), append([]string{"node", "--api", "127.0.0.1:0", "--listen", "127.0.0.1:0"}, strings.Fields(flags)...)...)
		c.Env = append(os.Environ(), "KUBERNETES_SERVICE_HOST=")
		if o := finish(t, c); o.status == 0 || strings.Count(o.stderr, "\n") != 1 || !strings.Contains(o.stderr, says) {
			t.Errorf("%s: %+v", flags, o)
		}
	}
}
