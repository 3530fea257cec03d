// Package operators tests users' operators in real nodes, built outside the repository as docs/operators.md says.
package operators

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

var outside struct {
	once         sync.Once
	root, module string
}

func TestMain(m *testing.M) {
	m.Run()
	if outside.root != "" {
		_ = os.RemoveAll(outside.root) // It is only a temporary folder.
	}
}

// block returns the first block of code in a language on a page of the docs.
func block(t *testing.T, page, language string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", page))
	testenv.Must(t, err)
	_, rest, _ := strings.Cut(string(text), "```"+language+"\n")
	code, _, found := strings.Cut(rest, "```")
	if !found {
		t.Fatalf("%s has no block of %s", page, language)
	}
	return code
}

// userModule returns the folder of a module that holds the docs' program and testdata/more.go, built as ./weir.
func userModule(t *testing.T) string {
	t.Helper()
	outside.once.Do(func() {
		var err error
		outside.root, err = os.MkdirTemp("", "weir-operators-")
		testenv.Must(t, err)
		module := filepath.Join(outside.root, "streaks")
		testenv.Must(t, os.Symlink(testenv.Root(t), filepath.Join(outside.root, "weir")))
		testenv.Must(t, os.CopyFS(module, os.DirFS("testdata")))
		testenv.Must(t, os.WriteFile(filepath.Join(module, "main.go"), []byte(block(t, "operators.md", "go")), 0o600))
		// The sums spare the build a visit to the checksum database.
		shell(t, module, "cp ../weir/go.sum .\n"+block(t, "operators.md", "sh"))
		outside.module = module
	})
	if outside.module == "" {
		t.Fatal("the module was not built")
	}
	return outside.module
}

func shell(t *testing.T, dir, script string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "sh", "-ec", script)
	command.Dir, command.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

// userCluster runs the weir that a user built with the operators.
func userCluster(t *testing.T) *cluster.Cluster {
	t.Helper()
	return clustertest.NewOf(t, filepath.Join(userModule(t), "weir"))
}

func awaitQuery(t *testing.T, n *cluster.Node, name, what string, holds func(client.Query) bool) (found client.Query) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("the query is %+v", found)
		}
	}()
	testenv.Eventually(t, name+" "+what, func() bool {
		queries, _ := n.Queries(t.Context())
		return slices.ContainsFunc(queries, func(q client.Query) bool {
			if q.Name == name {
				found = q
			}
			return q.Name == name && holds(q)
		})
	})
	return found
}

func failed(q client.Query) bool { return q.State == "failed" }

func wantWords(t *testing.T, text string, words ...string) {
	t.Helper()
	if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
		t.Errorf("%q lacks some of %q", text, words)
	}
}

// results reads a query's results from the first, until it ends or there are enough.
func results[Row any](t *testing.T, n *cluster.Node, name string, enough func([]Row) bool) (rows []Row) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	r, w := io.Pipe()
	defer func() { _ = r.Close() }()
	go func() { w.CloseWithError(n.Follow(ctx, name, url.Values{"from": {"0"}}, w, func(string) {})) }()
	for decoder := json.NewDecoder(r); !enough(rows); {
		var row Row
		if err := decoder.Decode(&row); err == io.EOF {
			break
		} else if err != nil {
			t.Fatalf("after %d results of %s: %v", len(rows), name, err)
		}
		rows = append(rows, row)
	}
	return rows
}

func expectResults[Row comparable](t *testing.T, n *cluster.Node, name string, live bool, want []Row) {
	t.Helper()
	got := results(t, n, name, func(rows []Row) bool { return live && len(rows) == len(want) })
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("result %d of %s is %+v, and should be %+v", i, name, got[i], want[i])
		}
	}
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("%s gave %d results, and should give %d", name, len(got), len(want))
	}
}

type reading struct {
	Host string    `json:"host"`
	Busy float64   `json:"busy"`
	TS   time.Time `json:"ts"`
}

// readings are a millisecond apart.
func readings(n int) []reading {
	random, all := rand.New(rand.NewPCG(1, 2)), make([]reading, n)
	for i := range all {
		all[i] = reading{fmt.Sprint("n", random.IntN(30)), float64(80 + random.IntN(25)), time.UnixMilli(1e12 + int64(i)).UTC()}
	}
	return all
}

func writeCSV(t *testing.T, n *cluster.Node, rows []reading) {
	t.Helper()
	text := []byte("host,busy,ts\n")
	for _, r := range rows {
		text = fmt.Appendf(text, "%s,%g,%s\n", r.Host, r.Busy, r.TS.Format(time.RFC3339Nano))
	}
	testenv.Must(t, os.WriteFile(filepath.Join(n.Files, "cpu.csv"), text, 0o600))
}

type streak struct {
	Host     string
	Readings int
	Peak     float64
	TS       time.Time
}

func streaksOf(rows []reading) (all []streak) {
	runs := map[string][]float64{}
	for _, r := range rows {
		if r.Busy > 90 {
			runs[r.Host] = append(runs[r.Host], r.Busy)
			continue
		}
		if run := runs[r.Host]; len(run) >= 3 {
			all = append(all, streak{r.Host, len(run), slices.Max(run), r.TS})
		}
		delete(runs, r.Host)
	}
	return all
}

type burst struct {
	Host  string
	Value int
	TS    time.Time
}

// burstsOf returns each host's runs of readings less than 40 ms apart, if they are over by the last reading.
func burstsOf(rows []reading) (all []burst) {
	open := map[string]int{}
	for _, r := range rows {
		i, found := open[r.Host]
		if !found || !all[i].TS.After(r.TS) {
			i, all = len(all), append(all, burst{Host: r.Host})
		}
		open[r.Host], all[i].Value, all[i].TS = i, all[i].Value+1, r.TS.Add(40*time.Millisecond)
	}
	slices.SortFunc(all, func(a, b burst) int { return cmp.Compare(a.TS.UnixMilli(), b.TS.UnixMilli()) })
	return slices.DeleteFunc(all, func(b burst) bool { return b.TS.After(rows[len(rows)-1].TS) })
}
