package storage

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/sibling/siblingtest"
)

// site is several catalogs, each with its own folder.
type site struct {
	t       *testing.T
	network siblingtest.Network
	stores  map[string]*Store
	mu      sync.Mutex
	nodes   map[string]*Catalog
}

// startSite starts voters, of which the first leads.
func startSite(t *testing.T, ids ...string) *site {
	s := &site{t: t, stores: map[string]*Store{}, nodes: map[string]*Catalog{}}
	t.Cleanup(func() {
		for id, store := range s.stores {
			if c := s.nodes[id]; c != nil {
				must(t, c.Close())
			}
			must(t, store.Close())
		}
	})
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
			store, err := Open(s.t.TempDir(), nil)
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

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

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
