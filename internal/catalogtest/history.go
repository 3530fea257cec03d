// Package catalogtest checks that catalogs stay linearizable over a network of
// siblings whose nodes are killed, restarted and cut off.
package catalogtest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/weir-stream/weir/internal/sibling"
	"github.com/weir-stream/weir/storage"
)

// Network is what a Trial runs over, as siblingtest.Network describes it.
// Service is called for each start of a node, after Revive if it was killed.
type Network interface {
	Service(node, name string) sibling.Service
	Kill(node string)
	Revive(node string)
	Isolate(node string)
	Heal(node string)
}

// Trial is one run of clients on every node, under one fault after another.
type Trial struct {
	Network Network
	// Nodes are the IDs of three or more voters.
	Nodes  []string
	Seed   uint64
	Faults int
	// SkipSync leaves Sync out of reads, which the check must notice.
	SkipSync bool
}

const kind storage.Kind = "register"

const (
	keys = 3
	// writesPerStep paces the faults by progress, so that a slow machine tests as much.
	writesPerStep = 25
	patience      = time.Minute
)

type input struct {
	key string
	// value is empty in a read, and expected is used only with check.
	value, expected string
	check           bool
}

type output struct {
	value             string
	conflict, unknown bool
}

var registers = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byKey := map[string][]porcupine.Operation{}
		for _, op := range history {
			key := op.Input.(input).key
			byKey[key] = append(byKey[key], op)
		}
		return slices.Collect(maps.Values(byKey))
	},
	Init: func() any { return "" },
	Step: func(state, call, result any) (bool, any) {
		in, out := call.(input), result.(output)
		switch {
		case in.value == "":
			return out.value == state, state
		case in.check && in.expected != state:
			return out.conflict || out.unknown, state
		}
		return !out.conflict, in.value
	},
}

type run struct {
	Trial
	t              *testing.T
	dir            string
	clock, written atomic.Int64

	mu       sync.Mutex
	catalogs map[string]*storage.Catalog
	stores   map[string]*storage.Store
	history  []porcupine.Operation
}

// Linearizable runs the trial, and reports whether its history was linearizable.
func (trial Trial) Linearizable(t *testing.T) bool {
	r := &run{Trial: trial, t: t, dir: t.TempDir(), catalogs: map[string]*storage.Catalog{}, stores: map[string]*storage.Store{}}
	r.record()
	t.Logf("seed %d: %d operations, of which %d wrote", r.Seed, len(r.history), r.written.Load())
	result := porcupine.CheckOperationsTimeout(registers, withoutUnseen(r.history), patience)
	if result == porcupine.Unknown {
		t.Fatal("the history is too tangled to check")
	}
	return result == porcupine.Ok
}

// withoutUnseen drops the writes of unknown outcome that cannot have
// mattered, since each one doubles the search.
func withoutUnseen(history []porcupine.Operation) []porcupine.Operation {
	return slices.DeleteFunc(slices.Clone(history), func(op porcupine.Operation) bool {
		in := op.Input.(input)
		return op.Output.(output).unknown && !slices.ContainsFunc(history, func(other porcupine.Operation) bool {
			call, out := other.Input.(input), other.Output.(output)
			return out.value == in.value || call.expected == in.value || out.conflict && call.key == in.key && other.Return > op.Call
		})
	})
}

func (r *run) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *run) record() {
	ctx, stop := context.WithCancel(r.t.Context())
	var clients sync.WaitGroup
	defer func() {
		stop()
		clients.Wait()
		for id := range r.stores {
			r.stop(id)
		}
	}()
	r.start(r.Nodes[0], false)
	for _, id := range r.Nodes[1:] {
		r.must(r.catalog(r.Nodes[0]).AddNode(ctx, id))
		r.start(id, true)
		r.must(r.catalog(id).Promote(ctx, id))
	}
	for n := range 2 * len(r.Nodes) {
		clients.Go(func() { r.client(ctx, r.Nodes[n/2], rand.New(rand.NewPCG(r.Seed, uint64(n+1)))) })
	}
	random := rand.New(rand.NewPCG(r.Seed, 0))
	for n := range r.Faults {
		r.awaitWrites()
		victim := r.Nodes[random.IntN(len(r.Nodes))]
		if leader := r.catalog(victim).Leader(); random.IntN(3) > 0 && leader != "" {
			victim = leader
		}
		if n == 0 || random.IntN(3) == 0 {
			r.isolate(ctx, victim)
			continue
		}
		r.Network.Kill(victim)
		r.stop(victim)
		if random.IntN(3) > 0 {
			r.awaitWrites()
		}
		r.Network.Revive(victim)
		r.start(victim, false)
	}
	r.awaitWrites()
}

// isolate ends with a read that would be stale if the victim answered it.
func (r *run) isolate(ctx context.Context, victim string) {
	r.Network.Isolate(victim)
	defer r.Network.Heal(victim)
	r.awaitWrites()
	ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	for key := range keys {
		r.perform(ctx, r.catalog(victim), input{key: fmt.Sprint(key)})
	}
}

func (r *run) awaitWrites() {
	goal := r.written.Load() + writesPerStep
	for end := time.Now().Add(patience); r.written.Load() < goal; time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			r.t.Fatal("the site has stopped taking writes")
		}
	}
}

func (r *run) start(id string, joining bool) {
	store, err := storage.Open(filepath.Join(r.dir, fmt.Sprint(slices.Index(r.Nodes, id))), nil)
	r.must(err)
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	c, err := storage.OpenCatalog(ctx, store, storage.CatalogConfig{Node: id, Siblings: r.Network.Service(id, "catalog"), Joining: joining})
	if err != nil {
		r.must(errors.Join(err, store.Close()))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.catalogs[id], r.stores[id] = c, store
}

func (r *run) stop(id string) {
	r.must(errors.Join(r.catalog(id).Close(), r.stores[id].Close()))
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.catalogs, id)
	delete(r.stores, id)
}

func (r *run) catalog(id string) *storage.Catalog {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.catalogs[id]
}

func (r *run) client(ctx context.Context, id string, random *rand.Rand) {
	for ; ctx.Err() == nil; time.Sleep(time.Duration(random.IntN(4000)) * time.Microsecond) {
		c := r.catalog(id)
		if c == nil {
			continue
		}
		in := input{key: fmt.Sprint(random.IntN(keys))}
		if choice := random.IntN(4); choice > 1 {
			seen, _ := c.Get(kind, in.key)
			in.value, in.expected, in.check = fmt.Sprint(r.clock.Add(1)), string(seen), choice == 3
		}
		r.perform(ctx, c, in)
	}
}

func (r *run) perform(ctx context.Context, c *storage.Catalog, in input) {
	op := porcupine.Operation{Input: in, Call: r.clock.Add(1)}
	var out output
	if in.value == "" {
		if !r.SkipSync && c.Sync(ctx) != nil {
			return
		}
		value, _ := c.Get(kind, in.key)
		out.value = string(value)
	} else {
		changes := []storage.Change{{Entry: storage.Entry{Kind: kind, Name: in.key, Value: []byte(in.value)}}}
		if in.check {
			expected := storage.Entry{Kind: kind, Name: in.key, Value: []byte(in.expected)}
			changes = append(changes, storage.Change{Entry: expected, Check: true, Delete: in.expected == ""})
		}
		switch err := c.Apply(ctx, changes...); {
		case err == nil:
			r.written.Add(1)
		case errors.Is(err, storage.ErrConflict):
			out.conflict = true
		case strings.Contains(err.Error(), "nothing was changed"):
			return // and a read of its value fails the check
		default:
			out.unknown = true
		}
	}
	if op.Output, op.Return = out, r.clock.Add(1); out.unknown {
		op.Return = math.MaxInt64
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history = append(r.history, op)
}
