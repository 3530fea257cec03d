package storage

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/sibling/siblingtest"
	"github.com/weir-stream/weir/internal/testenv"
)

// site is several catalogs, each with its own folder.
type site struct {
	t       *testing.T
	dir     string
	network siblingtest.Network
	stores  map[string]*Store
	mu      sync.Mutex
	nodes   map[string]*Catalog
}

// startSite starts voters, of which the first leads.
func startSite(t *testing.T, ids ...string) *site {
	s := &site{t: t, dir: t.TempDir(), stores: map[string]*Store{}, nodes: map[string]*Catalog{}}
	t.Cleanup(func() {
		for id, store := range s.stores {
			if c := s.nodes[id]; c != nil {
				must(t, c.Close())
			}
			must(t, store.Close())
		}
	})
	if len(ids) == 0 {
		return s
	}
	s.start(ids[0])
	for i, id := range ids[1:] {
		must(t, s.nodes[ids[i]].AddNode(t.Context(), id))
		s.start(id)
		must(t, s.nodes[id].Promote(t.Context(), id))
	}
	return s
}

func (s *site) start(ids ...string) {
	var opening sync.WaitGroup
	errs := make([]error, len(ids))
	for i, id := range ids {
		config := CatalogConfig{Node: id, Siblings: s.network.Service(id, "catalog"), Joining: len(s.stores) > 0 && s.stores[id] == nil}
		if s.stores[id] == nil {
			store, err := Open(filepath.Join(s.dir, id), nil)
			must(s.t, err)
			s.stores[id] = store
		}
		store := s.stores[id]
		s.network.Revive(id)
		opening.Go(func() {
			ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
			defer cancel()
			c, err := OpenCatalog(ctx, store, config)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.nodes[id], errs[i] = c, err
		})
	}
	opening.Wait()
	must(s.t, errors.Join(errs...))
}

func (s *site) kill(id string) {
	s.network.Kill(id)
	must(s.t, s.nodes[id].Close())
	delete(s.nodes, id)
}

// roles returns the leader, as all running nodes see it, and the others.
func (s *site) roles() (leader string, others []string) {
	eventually(s.t, "a leader", func() bool {
		leader, others = "", nil
		for id, c := range s.nodes {
			if c.Leader() == id {
				leader = id
			} else {
				others = append(others, id)
			}
		}
		return len(others) == len(s.nodes)-1 && !slices.ContainsFunc(others, func(id string) bool { return s.nodes[id].Leader() != leader })
	})
	slices.Sort(others)
	return leader, others
}

var eventually = testenv.Eventually

func wantValue(t *testing.T, c *Catalog, name, want string) {
	t.Helper()
	if got, _ := c.Get("table", name); string(got) != want {
		t.Fatalf("%s has %s = %q, want %q", c.id, name, got, want)
	}
}

func require(name, value string) Change {
	change := set(name, value)
	change.Check, change.Delete = true, value == ""
	return change
}

func TestEveryNodeWritesAndSurvivesItsLeader(t *testing.T) {
	t.Parallel()
	s, ctx := startSite(t, "a", "b", "c"), t.Context()
	for id, c := range s.nodes {
		must(t, c.Apply(ctx, set("last", id)))
		wantValue(t, c, "last", id)
		for _, other := range s.nodes {
			must(t, other.Sync(ctx))
			wantValue(t, other, "last", id)
		}
		if got := c.Nodes(); !reflect.DeepEqual(got, []Node{{"a", true}, {"b", true}, {"c", true}}) {
			t.Fatalf("%s lists %v", id, got)
		}
	}
	for round := range 3 {
		leader, others := s.roles()
		changed, began := s.nodes[others[1]].Changed(), time.Now()
		s.kill(leader)
		must(t, s.nodes[others[1]].Apply(ctx, set("round", fmt.Sprint(round))))
		t.Log("wrote again after", time.Since(began))
		<-changed
		s.start(leader)
		t.Log("restarted after", time.Since(began))
		wantValue(t, s.nodes[leader], "round", fmt.Sprint(round))
	}
	for _, id := range []string{"a", "b", "c"} {
		s.kill(id)
	}
	s.start("b", "c")
	wantValue(t, s.nodes["c"], "round", "2")
}

func TestSilenceAndNoMajority(t *testing.T) {
	t.Parallel()
	s := startSite(t, "a", "b", "c")
	leader, others := s.roles()
	s.network.Isolate(leader)
	began := time.Now()
	must(t, s.nodes[others[0]].Apply(t.Context(), set("x", "1")))
	t.Log("wrote again after", time.Since(began))

	cutOff := s.nodes[leader]
	eventually(t, "the leader to step down", func() bool { return cutOff.Leader() == "" })
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	err := cutOff.Apply(ctx, set("x", "2"))
	if wantError(t, err, "nothing was changed"); !errors.Is(err, ErrNoLeader) {
		t.Errorf("got %v", err)
	}
	s.network.Heal(leader)
	must(t, cutOff.Sync(t.Context()))
	wantValue(t, cutOff, "x", "1")
}

func TestSnapshotsReachNewAndLaggingNodes(t *testing.T) {
	t.Parallel()
	s, ctx := startSite(t, "a", "b", "c"), t.Context()
	must(t, s.nodes["a"].Apply(ctx, Change{Entry: Entry{Kind: "query", Name: "gone"}}))
	leader, others := s.roles()
	old := s.nodes[leader]
	must(t, old.Sync(ctx))
	version := old.Version("query")

	// The old leader's log grows past the others' snapshot, with entries that never commit.
	s.network.Isolate(leader)
	for range 10 * trailingCommands {
		old.raft.Apply(command{changes: []Change{set("stale", "1")}}.encode(), 0)
	}
	must(t, s.nodes[others[0]].Apply(ctx, Change{Entry: Entry{Kind: "query", Name: "gone"}, Delete: true}))
	for i := range 2 * trailingCommands {
		must(t, s.nodes[others[0]].Apply(ctx, set("n", fmt.Sprint(i))))
	}
	for _, id := range others {
		must(t, s.nodes[id].Sync(ctx))
		must(t, s.nodes[id].raft.Snapshot().Error())
	}
	s.network.Kill(leader) // which discards what was held back
	s.network.Heal(leader)
	s.network.Revive(leader)
	must(t, s.nodes[others[0]].Apply(ctx, set("n", "last")))
	must(t, old.Sync(ctx))
	if old.disk.base.Load() == nil || old.Version("query") == version {
		t.Errorf("no snapshot came, or the version is still %d", version)
	}
	must(t, old.AddNode(ctx, "d"))
	s.start("d")
	s.kill(leader)
	s.start(leader)
	for id, c := range s.nodes {
		must(t, c.Sync(ctx))
		if got := c.List("query", "table"); !reflect.DeepEqual(got, []Entry{set("n", "last").Entry}) || len(c.Nodes()) != 4 {
			t.Errorf("%s has %q and %v", id, got, c.Nodes())
		}
	}
}

func TestAddingAndRemovingNodes(t *testing.T) {
	t.Parallel()
	s, ctx := startSite(t, "a", "b", "c"), t.Context()
	leader, others := s.roles()
	stays, dies := s.nodes[others[0]], others[1]
	for _, id := range []string{"ghost", "ghost", "wraith", "shade", leader} {
		must(t, stays.AddNode(ctx, id))
	}
	wantError(t, stays.AddNode(ctx, ""), "1 to 256 bytes")
	wantError(t, stays.Promote(ctx, "stranger"), "add it first")

	s.kill(dies)
	wantError(t, stays.Promote(ctx, "ghost"), "cannot reach")
	wantError(t, stays.RemoveNode(ctx, leader), "cannot reach "+dies)
	for _, id := range []string{dies, dies, "ghost", "wraith", "shade"} {
		must(t, stays.RemoveNode(ctx, id))
	}
	leader, others = s.roles()
	stays = s.nodes[others[0]]
	must(t, s.nodes[leader].RemoveNode(ctx, leader))
	must(t, stays.Apply(ctx, set("x", "1")))
	if got := stays.Nodes(); !reflect.DeepEqual(got, []Node{{stays.id, true}}) {
		t.Errorf("got %v", got)
	}
	wantError(t, stays.RemoveNode(ctx, stays.id), "last voting node")

	s.kill(leader)
	_, err := OpenCatalog(ctx, s.stores[leader], CatalogConfig{Node: leader, Siblings: s.network.Service(leader, "catalog")})
	wantError(t, err, "removed from its site")
}

func TestLeaderRefusesWhatItCannotRead(t *testing.T) {
	t.Parallel()
	s := startSite(t, "a")
	stranger := newLinks(t.Context(), CatalogConfig{Node: "z", Siblings: s.network.Service("z", "catalog")}, nil)
	defer stranger.close()
	if got := stranger.call(t.Context(), "a", request{op: opApply, body: []byte{commandVersion + 1}}); got.code != codeRefused {
		t.Errorf("a newer command: %+v", got)
	}
	conn, err := stranger.dial(t.Context(), "a")
	must(t, err)
	_, err = conn.Write([]byte{streamCall + 1<<4})
	must(t, err)
	data, err := readFrame(conn, maxReply)
	must(t, err)
	got, err := decodeReply(data)
	must(t, err)
	wantError(t, errors.New(got.text), "speaks version 2")
	must(t, s.nodes["a"].Apply(t.Context(), set("x", "1")))
}
