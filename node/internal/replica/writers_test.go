package replica

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/weir-stream/weir/internal/shard"
)

// writers commit to every Shard that any node hands out. They check that each
// opens with every commit that was done, and all that any earlier one opened with.
type writers struct {
	s     *site
	units []Unit
	all   sync.WaitGroup

	mu sync.Mutex
	// owed holds, for each unit and key, the earliest epoch that has acted on it.
	owed map[string]map[string]uint64
	// opened holds, for each unit, the keys at the start of each epoch.
	opened map[string]map[uint64]map[string]string
	done   map[string]int
	keys   uint64
}

func startWriters(s *site, units []Unit) *writers {
	w := &writers{s: s, units: units, owed: map[string]map[string]uint64{}, opened: map[string]map[uint64]map[string]string{}, done: map[string]int{}}
	for _, u := range units {
		w.owed[u.Name], w.opened[u.Name] = map[string]uint64{}, map[uint64]map[string]string{}
	}
	ctx := s.t.Context()
	w.all.Go(func() {
		for seen := map[shard.Shard]bool{}; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
			for _, id := range s.running() {
				for _, u := range units {
					if role := s.role(id, u.Name); role.Shard != nil && !seen[role.Shard] {
						seen[role.Shard] = true
						w.all.Go(func() { w.write(ctx, u.Name, role) })
					}
				}
			}
		}
	})
	s.t.Cleanup(w.all.Wait)
	return w
}

func (w *writers) write(ctx context.Context, name string, role Role) {
	w.mu.Lock()
	owed := maps.Clone(w.owed[name])
	w.mu.Unlock()
	held, err := contents(role.Shard)
	if err != nil {
		return
	}
	w.mu.Lock()
	for key, epoch := range owed {
		if _, ok := held[key]; !ok && epoch <= role.Epoch {
			w.s.t.Errorf("%s opened %s at epoch %d without %x of epoch %d", role.Owner, name, role.Epoch, key, epoch)
		}
	}
	if w.opened[name][role.Epoch] == nil {
		w.opened[name][role.Epoch] = held
	}
	for key := range held {
		w.actOn(name, key, role.Epoch)
	}
	w.mu.Unlock()

	for underWay := make(chan error, 3); ; time.Sleep(10 * time.Millisecond) {
		for range cap(underWay) {
			w.mu.Lock()
			w.keys++
			key := shard.Key('c', w.keys)
			w.mu.Unlock()
			role.Shard.Commit(shard.Batch{{Key: key}}, func(err error) {
				if err == nil {
					w.mu.Lock()
					w.done[name]++
					w.actOn(name, string(key), role.Epoch)
					w.mu.Unlock()
				}
				underWay <- err
			})
		}
		for range cap(underWay) {
			select {
			case err = <-underWay:
			case <-ctx.Done():
				return
			}
		}
		if err != nil {
			return
		}
	}
}

// actOn also checks the later epochs that have opened already.
func (w *writers) actOn(name, key string, epoch uint64) {
	if first, ok := w.owed[name][key]; ok && first <= epoch {
		return
	}
	w.owed[name][key] = epoch
	for later, held := range w.opened[name] {
		if _, ok := held[key]; !ok && later > epoch {
			w.s.t.Errorf("epoch %d of %s acted on %x, which epoch %d opened without", epoch, name, key, later)
		}
	}
}

// progress waits until every unit has had more commits done than can have been under way.
func (w *writers) progress() {
	w.s.t.Helper()
	w.mu.Lock()
	before := maps.Clone(w.done)
	w.mu.Unlock()
	for _, u := range w.units {
		w.s.eventually("commits to "+u.Name, func() bool {
			w.mu.Lock()
			defer w.mu.Unlock()
			return w.done[u.Name] > before[u.Name]+6
		})
	}
}
