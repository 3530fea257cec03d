package backup

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/node/internal/replica"
	"github.com/weir-stream/weir/node/internal/results"
	"github.com/weir-stream/weir/node/internal/site"
	"github.com/weir-stream/weir/storage"
)

const (
	// commitBytes is about how much goes to a shard or to the catalog at a time.
	commitBytes = 4 << 20
	// writeOverhead stands for the memory of one write besides its key and value.
	writeOverhead = 64
)

// Restore makes dir, which must be new or empty, the data folder of a site of one
// node. If it fails, dir is as it was. keyFile may be empty. keep stores the backup's settings.
func Restore(ctx context.Context, from io.Reader, dir, keyFile string, keep func(*storage.Store, Contents) error) (c Contents, err error) {
	err = buildFolder(dir, func(draft string) error {
		store, err := storage.Open(draft, &storage.Options{KeyFile: keyFile})
		if err != nil {
			return err
		}
		f := &filler{ctx: ctx, store: store}
		if c, err = read(from, f.take); err == nil {
			err = keep(store, c)
		}
		if err == nil {
			err = c.adopt(ctx, store)
		}
		return cmp.Or(err, store.Close())
	})
	return c, err
}

// filler writes a backup's shards.
type filler struct {
	ctx   context.Context
	store *storage.Store
	shard shard.Shard
	batch shard.Batch
	bytes int
}

func (f *filler) take(k kind, fields [][]byte) (err error) {
	if k == pairKind {
		f.batch.Put(fields[0], fields[1])
		if f.bytes += len(fields[0]) + len(fields[1]) + writeOverhead; f.bytes < commitBytes {
			return nil
		}
	}
	if err := f.commit(); err != nil {
		return err
	}
	switch k {
	case beginKind:
		names, err := f.store.Shards()
		for _, name := range names {
			err = errors.Join(err, f.store.DropShard(name))
		}
		return err
	case unitKind:
		name := string(fields[0])
		if f.shard, err = f.store.Shard(name); site.IsQueryUnit(name) {
			results.MarkRestored(&f.batch)
		}
	}
	return err
}

// commit gives up on a full disk, for which a shard would wait.
func (f *filler) commit() error {
	if len(f.batch) == 0 {
		return f.ctx.Err()
	}
	done := make(chan error, 1)
	f.shard.Commit(f.batch, func(err error) { done <- err })
	f.batch, f.bytes = nil, 0
	for {
		select {
		case err := <-done:
			return cmp.Or(err, f.ctx.Err())
		case <-time.After(time.Second):
			if err := cmp.Or(f.ctx.Err(), f.shard.Trouble()); err != nil {
				return err
			}
		}
	}
}

// adopt writes the catalog, with a new node in the place of all the old ones.
func (c Contents) adopt(ctx context.Context, store *storage.Store) error {
	node, members, err := federation.Adopt(store, c.key, c.entries)
	if err != nil {
		return err
	}
	units, err := replica.Adopt(node, c.entries)
	if err != nil {
		return err
	}
	definitions, err := site.Adopt(node, c.entries)
	if err != nil {
		return err
	}
	changes := make([]storage.Change, len(c.entries))
	for i, e := range c.entries {
		changes[i].Entry = e
	}
	changes = slices.Concat(changes, members, units, definitions)

	catalog, err := storage.OpenCatalog(ctx, store, storage.CatalogConfig{Node: node})
	if err != nil {
		return err
	}
	for len(changes) > 0 && err == nil {
		n, bytes := 1, len(changes[0].Value)
		for ; n < len(changes) && bytes+len(changes[n].Value) < commitBytes; n++ {
			bytes += len(changes[n].Name) + len(changes[n].Value) + writeOverhead
		}
		err, changes = catalog.Apply(ctx, changes[:n]...), changes[n:]
	}
	return cmp.Or(err, catalog.Close())
}
