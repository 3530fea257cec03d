//go:build linux

// Package nodes tests sites of several nodes, and their disks, on real processes.
package nodes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.AtOnce(6)
	m.Run()
}

type node struct {
	*cluster.Node
	id string
}

// site is the nodes of one site that have not been destroyed.
type site struct {
	t       *testing.T
	cluster *cluster.Cluster
	flags   []string
	nodes   []*node
}

func wantRefusal(t *testing.T, err error, status int, words ...string) {
	t.Helper()
	refusal, refused := errors.AsType[*client.Error](err)
	if !refused || refusal.Status != status {
		t.Fatalf("got %#v, want status %d", err, status)
	}
	wantWords(t, refusal.Message, words...)
}

func wantWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is not in: %s", word, text)
		}
	}
}

// newSite starts a federation whose first site, oslo, has this many nodes.
func newSite(t *testing.T, nodes int, flags ...string) *site {
	t.Helper()
	c := clustertest.New(t)
	// Stopping in order would wait for hand-overs to nodes that are stopping too.
	t.Cleanup(func() {
		for _, n := range c.Nodes {
			n.Kill()
		}
	})
	s := (&site{t: t, cluster: c}).neighbour("oslo", flags...)
	for len(s.nodes) < nodes {
		s.grow()
	}
	return s
}

// neighbour starts another site, of one node.
func (s *site) neighbour(name string, flags ...string) *site {
	s.t.Helper()
	other := &site{t: s.t, cluster: s.cluster, flags: flags}
	other.adopt(s.cluster.Add(s.starting(), name, flags...))
	return other
}

func (s *site) grow() {
	s.t.Helper()
	s.adopt(s.cluster.AddNode(s.starting(), s.nodes[0].Node, s.flags...))
}

func (s *site) starting() context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), testenv.Patience)
	s.t.Cleanup(cancel)
	return ctx
}

func (s *site) adopt(started *cluster.Node, err error) {
	s.t.Helper()
	testenv.Must(s.t, err)
	self, err := started.Self(s.t.Context())
	testenv.Must(s.t, err)
	s.nodes = append(s.nodes, &node{started, self.ID})
}

func (s *site) without(gone *node) []*node {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return n == gone })
}

// destroy kills a node and deletes its disk.
func (s *site) destroy(n *node) {
	s.t.Helper()
	testenv.Must(s.t, n.Destroy())
	s.nodes = s.without(n)
}

func (s *site) node(id string) *node {
	s.t.Helper()
	i := slices.IndexFunc(s.nodes, func(n *node) bool { return n.id == id })
	if i < 0 {
		s.t.Fatalf("the site has no node %q", id)
	}
	return s.nodes[i]
}

func (s *site) deploy(sql string) {
	s.t.Helper()
	s.nodes[0].deploy(s.t, sql)
}

func (n *node) deploy(t *testing.T, sql string) {
	t.Helper()
	_, err := n.Deploy(t.Context(), sql)
	testenv.Must(t, err)
}

// restart starts stopped nodes at once, since each waits for a majority.
func (s *site) restart(nodes ...*node) {
	s.t.Helper()
	ctx, errs := s.starting(), make([]error, len(nodes))
	var starting sync.WaitGroup
	for i, n := range nodes {
		starting.Go(func() { errs[i] = n.Start(ctx) })
	}
	starting.Wait()
	testenv.Must(s.t, errors.Join(errs...))
}

func (s *site) query(name string) client.Query {
	s.t.Helper()
	return clustertest.Query(s.t, s.nodes[0].Node, name)
}

// reader returns the node that reads a table.
func (s *site) reader(name string) *node {
	s.t.Helper()
	tables, err := s.nodes[0].Tables(s.t.Context())
	i := slices.IndexFunc(tables, func(table client.Table) bool { return table.Name == name && table.Node != "" })
	if i < 0 {
		s.t.Fatalf("no node has table %s (%v)", name, err)
	}
	return s.node(tables[i].Node)
}

func (s *site) leader() (leader *node) {
	s.t.Helper()
	testenv.Await(s.t, func() error {
		nodes, err := s.nodes[0].Nodes(s.t.Context())
		if i := slices.IndexFunc(nodes, func(n client.Node) bool { return n.Role == "leader" }); i >= 0 {
			leader = s.node(nodes[i].ID)
			return nil
		}
		return fmt.Errorf("there is no leader among %+v (%w)", nodes, err)
	})
	return leader
}

// awaitTable waits until the site can read another's table.
func (s *site) awaitTable(name string) {
	s.t.Helper()
	testenv.Await(s.t, func() error {
		_, err := s.nodes[0].Explain(s.t.Context(), "CREATE QUERY probe AS SELECT * FROM "+name+";")
		return err
	})
}

// settle waits until each table and query has two copies on the site's nodes, and
// no node owns two more of them than another.
func (s *site) settle() {
	s.t.Helper()
	testenv.Await(s.t, func() error {
		queries, queriesErr := s.nodes[0].Queries(s.t.Context())
		tables, tablesErr := s.nodes[0].Tables(s.t.Context())
		if err := errors.Join(queriesErr, tablesErr); err != nil {
			return err
		}
		copies := map[string][2]string{}
		for _, q := range queries {
			if copies[q.Name] = [2]string{q.Node, q.Backup}; q.State != "running" && q.State != "finished" {
				return fmt.Errorf("%+v", q)
			}
		}
		for _, table := range tables {
			if table.Site == s.nodes[0].Site {
				copies[table.Name] = [2]string{table.Node, table.Backup}
			}
		}
		owned := make([]int, len(s.nodes))
		for name, ids := range copies {
			owner := slices.IndexFunc(s.nodes, func(n *node) bool { return n.id == ids[0] })
			if owner < 0 || !slices.ContainsFunc(s.without(s.nodes[owner]), func(n *node) bool { return n.id == ids[1] }) {
				return fmt.Errorf("%s is on %q", name, ids)
			}
			owned[owner]++
		}
		if slices.Max(owned) > slices.Min(owned)+1 {
			return fmt.Errorf("the nodes own %v tables and queries", owned)
		}
		return nil
	})
}
