package api

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/shard/shardtest"
	"github.com/weir-stream/weir/internal/sibling/siblingtest"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/node/internal/connector"
	"github.com/weir-stream/weir/node/internal/results"
	"github.com/weir-stream/weir/node/internal/site"
)

var (
	nodeIDs     = []string{"nodeA", "nodeB", "nodeC"}
	testColumns = results.Columns([]batch.Column{{Name: "k", Type: batch.Text}})
)

var eventually = testenv.Eventually

// fakeSite has three nodes, and a query and a table that are both called x and have one owner.
type fakeSite struct {
	*testing.T
	network siblingtest.Network
	servers map[string]*Server
	address map[string]string
	shard   shardtest.Memory

	mu         sync.Mutex
	owner      string
	log        *results.Log
	generation uint64
	// stale says that the nodes do not know of x until they sync.
	stale bool
	posts []connector.Request
	// onPost, if set, gives the error for the next post, once that is taken.
	onPost  func() error
	alone   bool
	removed string
}

func newSite(t *testing.T) *fakeSite {
	s := &fakeSite{T: t, servers: map[string]*Server{}, address: map[string]string{}, generation: 7}
	s.move("nodeB")
	for _, id := range nodeIDs {
		s.address[id] = "127.0.0.1:0"
		s.start(id, time.Minute)
	}
	return s
}

func (s *fakeSite) start(id string, patience time.Duration) {
	listener, err := net.Listen("tcp", s.address[id])
	testenv.Must(s.T, err)
	access := Access{Pass: "pass", PassFile: filepath.Join(s.TempDir(), client.PassFile)}
	testenv.Must(s.T, os.WriteFile(access.PassFile, []byte(access.Pass), 0o600))
	server := Serve(listener, access)
	server.patience = patience
	server.Ready(fakeNode{id: id, site: s}, s.network.Service(id, "api"))
	s.servers[id], s.address[id] = server, listener.Addr().String()
	s.Cleanup(func() { s.cut(server) })
}

func (s *fakeSite) cut(server *Server) {
	_, _ = server.forClients.Close(), server.forSiblings.Close()
	server.Close()
}

func (s *fakeSite) client(id string) *client.Client { return client.New(s.address[id]) }

func (s *fakeSite) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// move gives x to a node, or to none, and returns the former owner's log, still open.
func (s *fakeSite) move(to string) (former *results.Log) {
	log, err := (&results.Pool{Limit: 1 << 20}).Open(&s.shard, testColumns, plan.Retention{Bytes: 1})
	testenv.Must(s.T, err)
	s.locked(func() { former, s.log, s.owner = s.log, log, to })
	return former
}

func (s *fakeSite) emit(texts ...string) {
	b := batch.New(batch.Types(testColumns))
	b.Rows, b.Columns[0].Texts = len(texts), texts
	b.Columns[1].Fill(batch.Float, batch.Value{Float: 1}, b.Rows)
	b.Columns[2].Fill(batch.JSON, batch.Value{Null: true}, b.Rows)
	testenv.Must(s.T, s.log.Write(b))
	var writes shard.Batch
	publish, done := s.log.Stage(&writes), make(chan error, 1)
	s.shard.Commit(writes, func(err error) { done <- err })
	testenv.Must(s.T, <-done)
	publish()
}

type fakeNode struct {
	Backend
	id   string
	site *fakeSite
}

func (n fakeNode) Self() client.Self { return client.Self{Node: client.Node{ID: n.id}, Site: "oslo"} }

func (n fakeNode) Sites() []client.Site {
	return []client.Site{
		{Name: "lima", Nodes: []client.Node{{ID: "otherA"}}},
		{Name: "oslo", Nodes: []client.Node{{ID: "nodeA"}, {ID: "nodeB"}, {ID: "nodeC"}}},
	}
}

func (n fakeNode) Sync(context.Context) error {
	n.site.locked(func() { n.site.stale = false })
	return nil
}

func (n fakeNode) Siblings() (others []string) {
	n.site.locked(func() {
		others = slices.DeleteFunc(slices.Clone(nodeIDs), func(id string) bool { return id == n.id || n.site.alone })
	})
	return others
}

// Queries has one on each node.
func (n fakeNode) Queries() (list []client.Query) {
	for _, id := range nodeIDs {
		list = append(list, client.Query{Name: "on" + id, Node: id, State: "starting"})
		if id == n.id {
			list[len(list)-1].State = "running"
		}
	}
	return list
}

func (n fakeNode) OwnerOfTable(name string) (string, error) { return n.OwnerOfQuery(name) }

func (n fakeNode) OwnerOfQuery(name string) (string, error) {
	n.site.mu.Lock()
	defer n.site.mu.Unlock()
	switch {
	case name != "x" || n.site.stale:
		return "", fmt.Errorf("there is no %s%w", name, new(site.NotFoundError))
	case n.site.owner == "":
		return "", client.ErrMoving
	}
	return strings.TrimPrefix(n.site.owner, n.id), nil
}

func (n fakeNode) Results(string) (*results.Log, bool, uint64, error) {
	n.site.mu.Lock()
	defer n.site.mu.Unlock()
	if n.site.owner != n.id {
		return nil, false, 0, client.ErrMoving
	}
	return n.site.log, true, n.site.generation, nil
}

func (n fakeNode) Post(_ context.Context, _ string, r connector.Request) (receipt connector.Receipt, err error) {
	var hook func() error
	n.site.locked(func() {
		receipt.Rows = int64(strings.Count(string(r.Body), "\n"))
		receipt.Duplicate = r.Key != "" && slices.ContainsFunc(n.site.posts, func(p connector.Request) bool { return p.Key == r.Key })
		if !receipt.Duplicate {
			n.site.posts = append(n.site.posts, r)
		}
		hook, n.site.onPost = n.site.onPost, nil
	})
	if hook != nil {
		err = hook()
	}
	return receipt, err
}

func (n fakeNode) Invite(_ context.Context, wanted client.Invitation) (string, error) {
	if wanted.Node {
		return "for a node", nil
	}
	return "for a site", nil
}

func (n fakeNode) Decide(_ context.Context, _ string, d client.Decision) error {
	if d.Action != "remove" {
		return ErrBadDecision
	}
	return errors.New("it cannot be removed")
}

func (n fakeNode) RemoveNode(_ context.Context, id string, force bool) error {
	n.site.locked(func() { n.site.removed = fmt.Sprint(id, " ", force) })
	return nil
}

// screen is text that one goroutine writes and another reads.
type screen struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *screen) await(t *testing.T, text string) {
	t.Helper()
	eventually(t, text+" was shown", func() bool { return strings.Contains(s.String(), text) })
}
