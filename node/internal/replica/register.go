package replica

import (
	"context"
	"fmt"

	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/storage"
)

// runSetting is the store's own count of this node's starts.
const runSetting = "replica.run"

// register brings this node's view of the catalog up to date, voids what its
// last run may still have under way, and finds out whether its store is stale.
func (k *Keeper) register(ctx context.Context) error {
	if err := k.catalog.Sync(ctx); err != nil {
		return err
	}
	if !k.transient {
		if err := k.recordRun(ctx); err != nil {
			return err
		}
	}
	k.ready.Store(true)
	k.registered = true
	k.spawn(k.accept)
	return nil
}

func (k *Keeper) recordRun(ctx context.Context) error {
	setting, _, err := k.store.Local(runSetting)
	if err != nil {
		return err
	}
	record, _ := k.catalog.Get(kindRun, k.node)
	stored, recorded := wire.NewReader(setting).Uint(), wire.NewReader(record).Uint()
	stale := stored < recorded
	var changes []storage.Change
	for _, entry := range k.catalog.List(kindUnit) {
		if a, err := decodeAssignment(entry); err == nil {
			b := a.restarted(k.node, stale)
			// A lone node registers only when a second joins, and a new epoch would restart what it has placed meanwhile.
			alone := a.owner == k.node && a.backup.node == "" && a.next.node == ""
			if adopted := stored == 0 && recorded == 0 && alone && a.epoch <= k.startEpoch; adopted {
				// The site's old nodes may have run, and raised the epoch, since the restore.
				b = b.ownedBy(k.node)
			}
			if b != a {
				changes = append(changes, a.replace(entry.Name, b)...)
			}
		}
	}
	// The claims go first: once the counts agree, nothing shows that the store was stale.
	if err := k.catalog.Apply(ctx, changes...); err != nil {
		return err
	}
	if stale {
		k.log.Warn("this node's data folder is older than its last run, so its copies no longer count")
	}
	run := wire.AppendUint(nil, max(stored, recorded)+1)
	if err := k.store.SetLocal(runSetting, run); err != nil {
		return err
	}
	return k.catalog.Apply(ctx, storage.Change{Entry: storage.Entry{Kind: kindRun, Name: k.node, Value: run}})
}

func (a assignment) restarted(node string, stale bool) assignment {
	switch {
	case a.owner == node && stale && a.backup.node != "":
		return a.takenOver()
	case a.owner == node && stale && a.condition == sound:
		a.condition, a.next = gone, seat{}
	case a.owner == node:
		// The last run's proposal to make this the backup may yet arrive.
		a.next = a.seat(a.next.node)
	case stale:
		return a.without(node)
	}
	return a
}

// Adopt returns the changes that make node the only owner of every unit among
// entries, which are a backup of a site's catalog. Apply them with or
// after those entries, and fill the shards, before the node's Keeper starts.
func Adopt(node string, entries []storage.Entry) ([]storage.Change, error) {
	var changes []storage.Change
	for _, entry := range entries {
		switch entry.Kind {
		case kindRun, kindDrain:
			changes = append(changes, storage.Change{Entry: storage.Entry{Kind: entry.Kind, Name: entry.Name}, Delete: true})
		case kindUnit:
			a, err := decodeAssignment(entry)
			if err != nil {
				return nil, fmt.Errorf("restore: %w", err)
			}
			a = a.ownedBy(node)
			if a.prefer != "" {
				a.prefer = node
			}
			changes = append(changes, storage.Change{Entry: a.entry(entry.Name)})
		}
	}
	return changes, nil
}

// Units returns the names of a site's units, in order.
func Units(catalog *storage.Catalog) (names []string) {
	for _, entry := range catalog.List(kindUnit) {
		names = append(names, entry.Name)
	}
	return names
}
