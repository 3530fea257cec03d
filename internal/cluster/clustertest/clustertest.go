// Package clustertest drives a cluster from a test, which ends at the first error.
package clustertest

import (
	"context"
	"encoding/json"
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
