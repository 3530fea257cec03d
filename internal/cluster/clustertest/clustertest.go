// Package clustertest drives a cluster from a test, which ends at the first error.
package clustertest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/testenv"
)

// New returns a cluster of bin/weir, as NewOf does.
func New(t testing.TB) *cluster.Cluster {
	t.Helper()
	return NewOf(t, testenv.Binary(t))
}

// NewOf returns a cluster with no site, which is closed when the test ends. The test
// fails if a node has logged a stack trace. One that fails shows each node's queries and log.
func NewOf(t testing.TB, binary string) *cluster.Cluster {
	t.Helper()
	c, err := cluster.New(binary)
	testenv.Must(t, err)
	t.Cleanup(func() {
		for _, n := range c.Nodes {
			if t.Failed() || strings.Contains(n.Log(), "goroutine ") {
				t.Errorf("%s has the queries %s, and logged:\n%s", n.Data, queriesOf(n), n.Log())
			}
		}
		testenv.Must(t, c.Close())
	})
	return c
}

func queriesOf(n *cluster.Node) []byte {
	if n.Client == nil {
		return []byte("none")
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	queries, _ := n.Queries(ctx) // The node may be down.
	text, _ := json.Marshal(queries)
	return text
}

// AddSite starts a site of one node.
func AddSite(t testing.TB, c *cluster.Cluster, name string, flags ...string) *cluster.Node {
	t.Helper()
	n, err := c.Add(t.Context(), name, flags...)
	testenv.Must(t, err)
	return n
}

// Deploy applies statements at a node's site.
func Deploy(t testing.TB, n *cluster.Node, sql string) client.Deployment {
	t.Helper()
	deployment, err := n.Deploy(t.Context(), sql)
	if err != nil {
		t.Fatalf("deploying at %s: %v", n.Site, err)
	}
	return deployment
}

// Post sends rows to an http table.
func Post(t testing.TB, n *cluster.Node, table, rows string) {
	t.Helper()
	_, err := n.Post(t.Context(), table, "", []byte(rows))
	testenv.Must(t, err)
}

// Query returns the status of a query whose home is the node's site.
func Query(t testing.TB, n *cluster.Node, name string) client.Query {
	t.Helper()
	queries, err := n.Queries(t.Context())
	i := slices.IndexFunc(queries, func(q client.Query) bool { return q.Name == name })
	if i < 0 {
		t.Fatalf("%s has no query %s (%v)", n.Site, name, err)
	}
	return queries[i]
}

// AwaitTables waits until a node can read just so many tables.
func AwaitTables(t testing.TB, n *cluster.Node, count int) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("%s had %d tables", n.Site, count), func() bool {
		tables, _ := n.Tables(t.Context())
		return len(tables) == count
	})
}

// TimesOpen counts a node's descriptors of one of its files. It needs Linux.
func TimesOpen(n *cluster.Node, name string) (count int) {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", n.Process.Pid)) // The pattern is well formed.
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); filepath.Base(target) == name {
			count++
		}
	}
	return count
}
