package replica

import (
	"context"
	"errors"
	"time"

	"github.com/weir-stream/weir/storage"
)

const (
	// maxChanges bounds one Apply. A unit takes two.
	maxChanges = 16384
	// A node is handed units only once it has been up for this long.
	steadyAfter = second
	// A hand-over waits this long for the commits that are under way.
	leavePatience = 2 * second
	// steerGap separates an attempt that failed from the next.
	steerGap = 10 * time.Millisecond
)

// enrol registers this node, if that is due and can be done.
func (k *Keeper) enrol() {
	if k.registered || k.catalog.Leader() == "" || k.ready.Load() && len(k.catalog.Nodes()) <= 1 {
		return
	}
	ctx, cancel := context.WithTimeout(k.ctx, catalogPatience)
	defer cancel()
	if err := k.register(ctx); err != nil {
		k.log.Debug("cannot yet register with the site", "error", err)
	}
	k.stirred.raise()
}

// keepSteering proposes the changes that fall to this node, one Apply at a time.
func (k *Keeper) keepSteering() {
	for k.await(k.steering) {
		k.enrol()
		leader := k.catalog.Leader()
		k.mu.Lock()
		changes := k.plan(leader)
		k.mu.Unlock()
		if len(changes) == 0 {
			k.pause(passGap)
			continue
		}
		ctx, cancel := context.WithTimeout(k.ctx, catalogPatience)
		err := k.catalog.Apply(ctx, changes...)
		if errors.Is(err, storage.ErrConflict) {
			err = k.catalog.Sync(ctx)
		}
		cancel()
		if err != nil {
			k.log.Debug("cannot move units", "error", err)
			k.pause(steerGap)
		}
		k.follow()
		k.steering.raise()
	}
}

func (k *Keeper) plan(leader string) (changes []storage.Change) {
	if !k.active || k.closing {
		return nil
	}
	if leader == "" {
		for _, u := range k.units {
			if u.tenure != nil {
				u.tenure.leave(false)
			}
		}
		return nil
	}
	load := k.load()
	var heirs map[*unit]string
	if leader == k.node {
		heirs = k.spread(load)
		for node := range k.draining {
			if node != k.node && k.peers[node] == nil {
				changes = append(changes, drainMark(node, false))
			}
		}
	}
	for _, u := range k.units {
		if u.unreadable != nil || len(changes) >= maxChanges {
			continue
		}
		a := k.decide(u, load)
		if heir, ok := heirs[u]; ok && a == u.assignment {
			a.heir = heir
		}
		if a != u.assignment {
			changes = append(changes, u.replace(u.name, a)...)
		}
	}
	return changes
}

// decide returns what a unit's assignment should become, as far as this node has a say.
func (k *Keeper) decide(u *unit, load *load) assignment {
	a := u.assignment
	switch {
	case a.backup.node == k.node && k.down(a.owner) && u.copy != nil:
		return a.takenOver()
	case a.owner != k.node:
	case a.condition == emptying && u.cleared == a.epoch && !k.doomed[u.name]:
		a.condition = sound
	case u.spoiled != nil || u.tenure != nil && u.tenure.overtaken():
		if u.backedUp() && k.up(a.backup.node) {
			return a.takenOver()
		}
	case u.tenure != nil:
		return u.tenure.tend(load)
	}
	return a
}

func (t *tenure) overtaken() bool {
	m := t.mirror(t.u.backup)
	return m != nil && m.ahead
}

// tend is the owner's next step towards a working backup, and then the right owner.
func (t *tenure) tend(load *load) assignment {
	k, a := t.k, t.u.assignment
	backup, next := t.mirror(a.backup), t.mirror(a.next)
	heir := t.heir(load)
	t.leave(heir != "" && heir == a.backup.node && backup != nil && backup.attached)
	switch {
	case t.leaving && (t.lease == nil || k.now-t.left >= leavePatience):
		return a.handedOver()
	case t.leaving:
		return a
	case next != nil && next.complete() && !k.down(next.node):
		a.backup, a.next = a.next, seat{}
		return a
	case backup != nil && (backup.broken != nil || k.down(backup.node)):
		// Its copy may be nearly right, and so the cheapest to fill again.
		if a.backup = (seat{}); next == nil {
			a.next = a.seat(backup.node)
		}
	}
	node := t.nextBackup(a, heir, load)
	if node != a.next.node || next != nil && (next.broken != nil || next.bound && k.down(node)) {
		a.next = a.seat(node)
	}
	if node == "" && k.draining[a.backup.node] && !k.draining[k.node] {
		a.backup = seat{}
	}
	return a
}

func (t *tenure) leave(leaving bool) {
	if leaving != t.leaving {
		t.leaving, t.left = leaving, t.k.now
		t.advance()
	}
}

func (t *tenure) suits(node string) bool {
	return node != t.k.node && t.k.welcomes(node) && (node != t.shunned || t.k.now >= t.shunnedUntil)
}

// heir returns the node that should own the unit instead of this one, if any.
func (t *tenure) heir(load *load) string {
	k, u := t.k, t.u
	for _, node := range []string{u.prefer, u.heir} {
		if t.suits(node) && k.steady(node) {
			return node
		}
	}
	if !k.draining[k.node] {
		return ""
	}
	for _, node := range []string{u.backup.node, u.next.node} {
		if t.suits(node) {
			return node
		}
	}
	return load.least(load.copies, t.suits)
}

// nextBackup returns the node that should be being filled, if any.
func (t *tenure) nextBackup(a assignment, heir string, load *load) string {
	k := t.k
	switch {
	case heir != "" && heir != a.backup.node:
		return heir
	case a.backup.node != "" && (k.welcomes(a.backup.node) || k.state(a.backup.node) == unknown):
		return ""
	case t.suits(a.next.node):
		return a.next.node
	}
	if node := load.least(load.copies, t.suits); node != "" {
		load.copies[node]++
		return node
	}
	// With nobody else to turn to, a node that is away keeps its copy for its return.
	if p := k.peers[a.next.node]; p != nil && p.state != up && !k.draining[p.node] {
		return p.node
	}
	return ""
}
