package replica

import (
	"maps"
	"slices"
	"time"

	"github.com/weir-stream/weir/storage"
)

// passGap lets many events share one pass over the units.
const passGap = 2 * time.Millisecond

func (k *Keeper) keepFollowing() {
	for {
		changed := k.catalog.Changed()
		k.follow()
		k.steering.raise()
		if !k.pause(passGap) {
			return
		}
		select {
		case <-changed:
		case <-k.stirred:
		case <-k.ctx.Done():
			return
		}
	}
}

// follow reads the catalog, and makes this node play the parts that it is given.
func (k *Keeper) follow() {
	k.following.Lock()
	defer k.following.Unlock()
	ready := k.ready.Load()
	versions := [2]uint64{k.catalog.Version(kindUnit), k.catalog.Version(kindDrain)}
	k.mu.Lock()
	starting := !k.active && !k.closing
	k.mu.Unlock()
	var units, drains []storage.Entry
	fresh := starting || versions != k.versions
	if fresh {
		k.versions, units, drains = versions, k.catalog.List(kindUnit), k.catalog.List(kindDrain)
	}
	// Read after the units, so that no node that they name seems to have been removed.
	nodes := k.lastingNodes()
	var stored []string
	if starting && ready {
		stored, _ = k.store.Shards() // A closed store has nothing to drop.
	}

	k.mu.Lock()
	k.meet(nodes)
	if fresh {
		k.learn(units, drains)
	}
	k.active = k.active || ready && !k.closing
	for _, name := range stored {
		if u := k.units[name]; u != nil {
			u.held = true
		} else {
			k.doom(name)
		}
	}
	wanted := k.review()
	k.mu.Unlock()

	for _, u := range wanted {
		d, err := openDisk(k.store, u.name)
		k.mu.Lock()
		if u.disk = d; err != nil {
			k.spoil(u, err)
		}
		k.settle(u)
		k.mu.Unlock()
	}
}

func (k *Keeper) lastingNodes() []storage.Node {
	nodes, known := k.catalog.Nodes(), k.lasting
	if k.lasts == nil {
		return nodes
	}
	k.lasting = make(map[string]bool, len(nodes))
	return slices.DeleteFunc(nodes, func(n storage.Node) bool {
		lasts, asked := known[n.ID]
		k.lasting[n.ID] = lasts || !asked && k.lasts(n.ID)
		return !k.lasting[n.ID]
	})
}

func (k *Keeper) learn(units, drains []storage.Entry) {
	k.draining = map[string]bool{}
	for _, entry := range drains {
		k.draining[entry.Name] = true
	}
	before := k.units
	k.units, k.hot = make(map[string]*unit, len(units)), false
	for _, entry := range units {
		u := before[entry.Name]
		if u == nil {
			u = &unit{name: entry.Name}
		}
		delete(before, entry.Name)
		u.assignment, u.unreadable = decodeAssignment(entry)
		k.units[u.name], k.hot = u, k.hot || u.hot
	}
	for _, u := range before {
		u.assignment = assignment{}
		k.settle(u)
		if u.held {
			k.discard(u)
		}
	}
}

// review settles every unit, and returns those whose shards are to be opened.
func (k *Keeper) review() (wanted []*unit) {
	for _, u := range k.units {
		if k.active && u.unreadable == nil {
			if u.held && k.worthless(u) {
				k.discard(u)
			}
			if u.mentions(k.node) {
				u.held = true
				if u.disk == nil && u.spoiled == nil && u.condition == sound && !k.doomed[u.name] {
					wanted = append(wanted, u)
				}
			}
		}
		k.settle(u)
	}
	return wanted
}

// worthless reports whether this node's copy is to go, which it may only when
// nobody can count on it.
func (k *Keeper) worthless(u *unit) bool {
	switch {
	case u.owner == k.node:
		return u.condition == emptying && u.cleared != u.epoch
	case u.next.node == k.node:
		return u.spoiled != nil && u.spoiledIn != u.next.pairing
	}
	return u.backup.node != k.node
}

func (k *Keeper) discard(u *unit) {
	u.disk, u.spoiled, u.reported, u.held = nil, nil, false, false
	if u.condition == emptying && u.owner == k.node {
		u.cleared = u.epoch
	}
	k.settle(u)
	k.doom(u.name)
}

func (k *Keeper) doom(name string) {
	k.doomed[name] = true
	k.sweeping.raise()
}

// keepSweeping drops shards, which may take long, beside the work of failing over.
func (k *Keeper) keepSweeping() {
	for k.await(k.sweeping) {
		k.mu.Lock()
		names := slices.Collect(maps.Keys(k.doomed))
		k.mu.Unlock()
		for _, name := range names {
			if k.ctx.Err() != nil {
				return
			}
			if err := k.store.DropShard(name); err != nil {
				k.log.Warn("cannot drop a copy that is no longer needed", "unit", name, "error", err)
				k.pause(time.Second)
				k.sweeping.raise()
				continue
			}
			k.mu.Lock()
			delete(k.doomed, name)
			if u := k.units[name]; u != nil && u.mentions(k.node) {
				k.stirred.raise()
			}
			k.mu.Unlock()
		}
	}
}
