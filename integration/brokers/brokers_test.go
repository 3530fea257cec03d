//go:build linux

// Package brokers tests the weir binary against real Mosquitto and PostgreSQL servers, and franz-go's kfake.
package brokers

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

// password is that of every server. Nodes and runs have it as ${PASSWORD}.
const password = "correct-horse-battery"

var (
	must       = testenv.Must
	eventually = testenv.Eventually
)

func TestMain(m *testing.M) {
	testenv.AtOnce(6)
	m.Run()
}

// sites is a federation under test.
type sites struct {
	*cluster.Cluster
	t *testing.T
}

type node struct {
	*cluster.Node
	t *testing.T
}

func newSites(t *testing.T) sites {
	t.Helper()
	c := clustertest.New(t)
	t.Cleanup(func() {
		for _, n := range c.Nodes {
			if strings.Contains(n.Log(), password) {
				t.Errorf("%s logged the password", n.Site)
			}
		}
	})
	return sites{c, t}
}

// add starts a site. Its environment is that of every node that starts until the next is added.
func (s sites) add(name string, env ...string) node {
	s.t.Helper()
	s.Env = append([]string{"PASSWORD=" + password}, env...)
	n, err := s.Add(s.t.Context(), name)
	must(s.t, err)
	return node{n, s.t}
}

func newNode(t *testing.T, env ...string) node {
	t.Helper()
	return newSites(t).add("a", env...)
}

func (n node) deploy(sql string, arguments ...any) {
	n.t.Helper()
	if len(arguments) > 0 {
		sql = fmt.Sprintf(sql, arguments...)
	}
	_, err := n.Deploy(n.t.Context(), sql)
	must(n.t, err)
}

func (n node) start() {
	n.t.Helper()
	must(n.t, n.Start(n.t.Context(), "--api", "127.0.0.1:0"))
}

func (n node) crash() {
	n.t.Helper()
	n.Kill()
	n.start()
}

// await returns a query's status once that is as wanted.
func (n node) await(name, what string, wanted func(q client.Query) bool) (found client.Query) {
	n.t.Helper()
	eventually(n.t, name+" "+what, func() bool {
		queries, _ := n.Queries(n.t.Context())
		for _, found = range queries {
			if found.Name == name && wanted(found) {
				return true
			}
		}
		return false
	})
	return found
}

func (n node) awaitReason(name, part string) client.Query {
	n.t.Helper()
	return n.await(name, "says "+part, func(q client.Query) bool { return strings.Contains(q.Reason, part) })
}

func (n node) awaitWarning(name, part string) {
	n.t.Helper()
	n.await(name, "warns of "+part, func(q client.Query) bool { return strings.Contains(strings.Join(q.Warnings, "\n"), part) })
}

func (n node) awaitOffered(name string, rows int) client.Query {
	n.t.Helper()
	return n.await(name, fmt.Sprint("has been offered ", rows), func(q client.Query) bool {
		return len(q.Sources) > 0 && q.Sources[0].Offered >= int64(rows)
	})
}

// post adds the rows {"n": from} up to but not including to.
func (n node) post(from, to int) {
	n.t.Helper()
	_, err := n.Post(n.t.Context(), "numbers", "", []byte(strings.Join(numbered(from, to), "\n")))
	must(n.t, err)
}

func numbered(from, to int) (rows []string) {
	for n := from; n < to; n++ {
		rows = append(rows, fmt.Sprintf(`{"n":%d}`, n))
	}
	return rows
}

// numbers is a table that takes what post sends.
const numbers = "CREATE TABLE numbers (n BIGINT) WITH (connector = 'http');"

// text is written by one goroutine while another reads it.
type text struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (t *text) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buffer.Write(p)
}

func (t *text) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buffer.String()
}

// lines returns the whole ones.
func (t *text) lines() []string {
	lines := strings.Split(t.String(), "\n")
	return lines[:len(lines)-1]
}

// results returns a query's rows from its first, once there are enough.
func (n node) results(name string, enough func(rows []string) bool) []string {
	n.t.Helper()
	ctx, cancel := context.WithCancel(n.t.Context())
	var out text
	var tailing sync.WaitGroup
	defer tailing.Wait()
	defer cancel()
	n.await(name, "is running", func(q client.Query) bool { return q.State == "running" })
	tailing.Go(func() { _ = n.Tail(ctx, name, url.Values{"from": {"0"}}, &out) }) // It ends with ctx.
	eventually(n.t, name+" has its results", func() bool { return enough(out.lines()) })
	return out.lines()
}

func atLeast(rows int) func([]string) bool {
	return func(found []string) bool { return len(found) >= rows }
}

func parse[T any](t *testing.T, lines []string) []T {
	t.Helper()
	rows := make([]T, len(lines))
	for i, line := range lines {
		if err := json.Unmarshal([]byte(line), &rows[i]); err != nil {
			t.Fatalf("%v in %s", err, line)
		}
	}
	return rows
}

// tally returns how many of the numbers below total the rows lack, and how many rows are repeats.
func tally(t *testing.T, rows []string, total int) (lacking, repeats int) {
	t.Helper()
	seen := map[int]bool{}
	for _, row := range parse[struct{ N int }](t, rows) {
		switch {
		case row.N < 0:
			continue // It only showed that the way was clear.
		case row.N >= total:
			t.Fatalf("row %d was never sent", row.N)
		case seen[row.N]:
			repeats++
		}
		seen[row.N] = true
	}
	return total - len(seen), repeats
}

func complete(t *testing.T, total int) func([]string) bool {
	return func(rows []string) bool {
		lacking, _ := tally(t, rows, total)
		return lacking == 0
	}
}

func wantEachOnce(t *testing.T, rows []string, total int) {
	t.Helper()
	if lacking, repeats := tally(t, rows, total); lacking > 0 || repeats > 0 {
		t.Errorf("of %d rows, %d are lacking and %d came again", total, lacking, repeats)
	}
}

func wantParts(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is not in: %s", part, got)
		}
	}
}

// running is a `weir run`.
type running struct {
	t              *testing.T
	command        *exec.Cmd
	stdout, stderr text
}

func startRun(t *testing.T, stdin, sql string, arguments ...any) *running {
	t.Helper()
	binary := testenv.Binary(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	r := &running{t: t, command: exec.CommandContext(ctx, binary, "run", "--format", "jsonl", "-e", fmt.Sprintf(sql, arguments...))}
	r.command.Env = append(os.Environ(), "PASSWORD="+password, "WRONG=wrong-"+password)
	r.command.Stdin, r.command.Stdout, r.command.Stderr = strings.NewReader(stdin), &r.stdout, &r.stderr
	must(t, r.command.Start())
	t.Cleanup(func() {
		cancel()
		_ = r.command.Wait() // The test may have waited already.
		if t.Failed() || strings.Contains(r.stderr.String(), password) {
			t.Errorf("weir run said: %s", &r.stderr)
		}
	})
	return r
}

func (r *running) succeeds() []string {
	r.t.Helper()
	must(r.t, r.command.Wait())
	return r.stdout.lines()
}

func (r *running) fails(parts ...string) {
	r.t.Helper()
	if r.command.Wait() == nil {
		r.t.Error("weir run did not fail")
	}
	wantParts(r.t, r.stderr.String(), parts...)
}
