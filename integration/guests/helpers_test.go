// Package guests_test tries a host's policy and sharing on real nodes, with honest
// guests and with a member that builds its own messages.
package guests_test

import (
	"context"
	"encoding/json"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

var (
	must       = testenv.Must
	eventually = testenv.Eventually
	post       = clustertest.Post
	status     = clustertest.Query
)

// newSites starts a site called host with the given flags, and others that join it.
func newSites(t *testing.T, others int, flags ...string) (nodes []*cluster.Node) {
	t.Helper()
	c := clustertest.New(t)
	for _, name := range []string{"host", "oslo", "lima"}[:1+others] {
		_, err := c.Add(t.Context(), name, flags...)
		must(t, err)
		flags = nil
	}
	return c.Nodes
}

// weir runs a command at a node, which must end with status and print each of the parts of want that | divides.
func weir(t *testing.T, n *cluster.Node, status int, want string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), testenv.Binary(t), append(args, "--api", n.API)...)
	stdout, stderr := testenv.Run(t, command, status, want)
	return stdout + stderr
}

func setPolicy(t *testing.T, n *cluster.Node, key, value string) {
	t.Helper()
	_, err := n.SetPolicy(t.Context(), map[string]string{key: value})
	must(t, err)
}

func awaitTable(t *testing.T, n *cluster.Node, name string) {
	t.Helper()
	eventually(t, n.Site+" sees "+name, func() bool {
		tables, err := n.Tables(t.Context())
		must(t, err)
		return slices.ContainsFunc(tables, func(table client.Table) bool { return table.Name == name && table.Site != n.Site })
	})
}

func awaitReason(t *testing.T, n *cluster.Node, name, want string) (q client.Query) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("%+v", q)
		}
	}()
	eventually(t, name+" says "+want, func() bool { q = status(t, n, name); return strings.Contains(q.Reason, want) })
	return q
}

func fragments(t *testing.T, host *cluster.Node) (count int) {
	t.Helper()
	guests, err := host.Guests(t.Context())
	must(t, err)
	for _, g := range guests {
		count += len(g.Fragments)
	}
	return count
}

// results gathers a query's rows as they come.
type results struct {
	mu   sync.Mutex
	text []byte
}

func (r *results) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.text = append(r.text, p...)
	return len(p), nil
}

func (r *results) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return string(r.text)
}

func (r *results) await(t *testing.T, want string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Log(r)
		}
	}()
	eventually(t, "a result has "+want, func() bool { return strings.Contains(r.String(), want) })
}

func tail(t *testing.T, n *cluster.Node, name string) *results {
	r := new(results)
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	go func() { _ = n.Tail(ctx, name, url.Values{"from": {"0"}, "format": {"jsonl"}}, r) }() // What it gave is what counts.
	return r
}

func asJSON[T any](value T) string {
	text, _ := json.Marshal(value) // Plain fields always encode.
	return string(text)
}
