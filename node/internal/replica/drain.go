package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/storage"
)

func drainMark(node string, set bool) storage.Change {
	return storage.Change{Entry: storage.Entry{Kind: kindDrain, Name: node, Value: []byte{assignmentVersion}}, Delete: !set}
}

// Drain moves all units and copies off node, and keeps new ones away for as
// long as it stays in the site. It refuses if that would lose a unit's data,
// unless force is set: such units then start empty, as Role.Emptied shows. After
// an error, the node may be given units again.
func (k *Keeper) Drain(ctx context.Context, node string, force bool) error {
	err := k.drain(ctx, node, force)
	if err == nil {
		return nil
	}
	if _, marked := k.catalog.Get(kindDrain, node); marked {
		undoing, cancel := context.WithTimeout(k.ctx, catalogPatience)
		defer cancel()
		err = errors.Join(err, k.catalog.Apply(undoing, drainMark(node, false)))
	}
	return fmt.Errorf("move the tables and queries off the node %s: %w", node, err)
}

func (k *Keeper) drain(ctx context.Context, node string, force bool) error {
	for {
		if err := k.catalog.Sync(ctx); err != nil {
			return err
		}
		k.follow()
		k.mu.Lock()
		changes, left, err := k.evict(node, force)
		k.mu.Unlock()
		if err != nil || left == 0 && len(changes) == 0 {
			return err
		}
		if err := k.catalog.Apply(ctx, changes...); err != nil && !errors.Is(err, storage.ErrConflict) {
			return err
		}
		select {
		case <-time.After(tick):
		case <-ctx.Done():
			return fmt.Errorf("%d are still there: %w", left, ctx.Err())
		case <-k.ctx.Done():
			return shard.ErrClosed
		}
	}
}

// evict returns the changes that no owner or backup will make by itself, and how many units still involve node.
func (k *Keeper) evict(node string, force bool) (changes []storage.Change, left int, err error) {
	load := k.load()
	other := func(n string) bool { return n != node && k.welcomes(n) }
	owned, stranded := 0, 0
	for _, u := range k.units {
		if !u.mentions(node) {
			continue
		}
		left++
		a := u.assignment
		if a.owner == node {
			owned++
		}
		switch lost := a.condition == gone || k.down(a.owner); {
		case !lost || a.backup.node != "" && !k.down(a.backup.node):
			continue
		case a.next.node == node:
			a = a.without(node)
		case a.backup.node == node:
			stranded++
			a = a.without(node)
		case a.backup.node != "":
			stranded++
			a = a.takenOver().without(node)
		default:
			stranded++
			a = a.ownedBy(load.least(load.owned, other))
			a.condition, a.emptied = emptying, a.epoch
			load.count(a)
		}
		changes = append(changes, u.replace(u.name, a)...)
	}
	if stranded > 0 && !force {
		return nil, left, fmt.Errorf("%d of them have no copy on a node that is up: start the nodes that are down, or force the removal and lose their data", stranded)
	}
	if owned > 0 && load.least(load.owned, other) == "" {
		for _, p := range k.peers {
			if p.state == unknown {
				return nil, left, nil
			}
		}
		return nil, left, fmt.Errorf("no other node is up and has room for the %d that it runs: start or add one", owned)
	}
	if !k.draining[node] && (node == k.node || k.peers[node] != nil) {
		changes = append(changes, drainMark(node, true))
	}
	return changes, left, nil
}
