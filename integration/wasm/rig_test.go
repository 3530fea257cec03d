// Package wasm_test runs users' functions, natively and as WebAssembly, on real binaries.
package wasm_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/testenv"
)

var (
	must       = testenv.Must
	eventually = testenv.Eventually
)

// built is the folder of testdata/code as a module and as a program. Commands run there.
var built string

func TestMain(m *testing.M) {
	var err error
	if built, err = os.MkdirTemp("", "weir-wasm-"); err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(built) }()
	m.Run()
}

var build = sync.OnceValue(func() error {
	for name, env := range map[string][]string{"code.wasm": {"GOOS=wasip1", "GOARCH=wasm"}, "code": {"CGO_ENABLED=0"}} {
		command := exec.Command("go", "build", "-o", filepath.Join(built, name), "./testdata/code")
		command.Env = append(os.Environ(), env...)
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
	}
	return nil
})

func native(t *testing.T) string {
	must(t, build())
	return filepath.Join(built, "code")
}

// run runs a command, which must end with status and print each of the parts of want that | divides. It returns its results.
func run(t *testing.T, binary string, status int, want string, args ...string) string {
	t.Helper()
	must(t, build())
	command := exec.CommandContext(t.Context(), binary, args...)
	command.Dir = built
	results, _ := testenv.Run(t, command, status, want)
	return results
}

// at runs the stock weir as a client of a node.
func at(t *testing.T, n *cluster.Node, status int, want string, args ...string) string {
	t.Helper()
	return run(t, testenv.Binary(t), status, want, append(args, "--api", n.API)...)
}

func deploy(t *testing.T, n *cluster.Node, sql string) {
	t.Helper()
	at(t, n, 0, "", "deploy", "-e", sql)
}

func create(names ...string) (sql string) {
	for _, name := range names {
		sql += "CREATE FUNCTION " + name + " LANGUAGE wasm AS 'code.wasm';\n"
	}
	return sql
}

const columns = "(k VARCHAR, v BIGINT, s VARCHAR, ts TIMESTAMP, WATERMARK FOR ts AS ts)"

// addSite starts a site that takes events by HTTP, and shares them.
func addSite(t *testing.T, c *cluster.Cluster, name string, policy ...string) *cluster.Node {
	t.Helper()
	n, err := c.Add(t.Context(), name)
	must(t, err)
	if len(policy) > 0 {
		at(t, n, 0, "", append([]string{"policy", "set"}, policy...)...)
	}
	deploy(t, n, "CREATE TABLE events "+columns+" WITH (connector = 'http', share = 'all')")
	eventually(t, "the first site sees the table", func() bool {
		tables, _ := c.Nodes[0].Tables(t.Context())
		return slices.ContainsFunc(tables, func(table client.Table) bool { return table.Site == name })
	})
	return n
}

func event(k, v, s string, millis int) string {
	return fmt.Sprintf(`{"k":%q,"v":%s,"s":%q,"ts":%q}`+"\n", k, v, s, time.UnixMilli(1767225600_000+int64(millis)).UTC().Format(time.RFC3339Nano))
}

// events returns rows in order of time, no two at once.
func events(n int) (rows []string) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range n {
		v := fmt.Sprint(random.IntN(50))
		if random.IntN(10) == 0 {
			v = "null"
		}
		rows = append(rows, event(fmt.Sprint("k", random.IntN(200)), v, []string{"quiet", "é", "", "loud"}[random.IntN(4)], 10*i))
	}
	return rows
}

// last closes the windows of all events, and stays in one of its own.
var last = event("end", "0", "", 86_400_000)

// fileOf returns the statement that makes rows the table events.
func fileOf(t *testing.T, rows []string) string {
	path := filepath.Join(t.TempDir(), "events.jsonl")
	must(t, os.WriteFile(path, []byte(strings.Join(rows, "")), 0o600))
	return "CREATE TABLE events " + columns + " WITH (connector = 'file', path = '" + path + "');\n"
}

// post sends rows until they are taken, which a node that has just started may not do at once.
func post(t *testing.T, n *cluster.Node, rows ...string) {
	t.Helper()
	key := fmt.Sprint(rand.Uint64())
	eventually(t, "rows are taken", func() bool {
		_, err := n.Post(t.Context(), "events", key, []byte(strings.Join(rows, "")))
		return err == nil
	})
}

var sequence = regexp.MustCompile(`,"_seq":\d+`)

func sortedLines(text string) []string {
	return slices.Sorted(strings.Lines(sequence.ReplaceAllString(text, "")))
}

type gatherer struct {
	text   strings.Builder
	left   int
	enough func()
}

func (g *gatherer) Write(p []byte) (int, error) {
	if g.left -= bytes.Count(p, []byte("\n")); g.left <= 0 {
		g.enough()
	}
	return g.text.Write(p)
}

// expect waits for a query's results, which must be these in any order.
func expect(t *testing.T, n *cluster.Node, query, want string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	g := gatherer{left: strings.Count(want, "\n"), enough: cancel}
	err := n.Follow(ctx, query, url.Values{"from": {"0"}, "format": {"jsonl"}}, &g, func(string) {})
	compare(t, fmt.Sprintf("%s (%v, %+v)", query, err, status(t, n, query)), g.text.String(), want)
}

func compare(t *testing.T, what, got, want string) {
	t.Helper()
	a, b := sortedLines(got), sortedLines(want)
	if len(a) != len(b) || len(b) == 0 {
		t.Fatalf("%s has %d results, and should have %d", what, len(a), len(b))
	}
	for i := range a {
		if a[i] != b[i] {
			t.Fatalf("%s has\n%sin place of\n%s", what, a[i], b[i])
		}
	}
}

func status(t *testing.T, n *cluster.Node, name string) client.Query {
	queries, _ := n.Queries(t.Context())
	if i := slices.IndexFunc(queries, func(q client.Query) bool { return q.Name == name }); i >= 0 {
		return queries[i]
	}
	return client.Query{}
}

// runsBeside reports whether a query calls a function in a fragment at its tables.
func runsBeside(t *testing.T, n *cluster.Node, query, function string) bool {
	t.Helper()
	e, err := n.ExplainQuery(t.Context(), query)
	must(t, err)
	return strings.Contains(strings.ToLower(e.Fragments[0].Plan), function+"(")
}
