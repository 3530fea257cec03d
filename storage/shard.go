package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/wire"
)

const (
	maxShardName = 128
	maxShardKey  = 256
)

// localShard is this node's copy of a shard.
type localShard struct {
	store *Store
	name  string
	id    uint64

	// Guarded by shardSet.mu. Only the committer changes the second group.
	queue     []*commit
	scheduled bool  // it is ready, stalled, or being worked on
	failure   error // why commits fail
	trouble   error // why they wait
	dropped   bool
	era       *era

	size, savedSize shardSize
	saved           bool
	gaps            gaps
	pinned          *view // what readers see while a batch is half applied
}

// shardSize is saved only when it has drifted, which spares most commits a key.
type shardSize struct{ bytes, inBadger int64 }

// shardSet is a Store's shards, and the state of their committer.
type shardSet struct {
	// landing is held while a group is written, so that a view agrees with its gaps and era.
	landing sync.RWMutex

	mu             sync.Mutex
	idle           sync.Cond // a worker has ended
	byName         map[string]*localShard
	lastID         uint64
	ready, stalled []*localShard
	committing     bool
	workers        int
	closed         bool
	retry, tidying *time.Timer
	garbage        int64
	snapshots      int

	dropping sync.Mutex
}

// Shard returns this node's copy of the shard with a name of up to 128 bytes, and
// creates it if it is absent. A commit to it is done once it is on this node's disk,
// and each Scan sees it as of one moment. A crash may forget a shard that has had no commit.
func (s *Store) Shard(name string) (shard.Shard, error) {
	if len(name) > maxShardName {
		return nil, fmt.Errorf("the shard name %q has %d bytes, and the limit is %d", name, len(name), maxShardName)
	}
	set := &s.shards
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.closed {
		return nil, shard.ErrClosed
	}
	if set.byName[name] == nil {
		set.lastID++
		set.byName[name] = &localShard{store: s, name: name, id: set.lastID, era: &era{holds: 1}}
	}
	return set.byName[name], nil
}

// Shards returns the names of the shards, in order.
func (s *Store) Shards() ([]string, error) {
	s.shards.mu.Lock()
	defer s.shards.mu.Unlock()
	if s.shards.closed {
		return nil, shard.ErrClosed
	}
	return slices.Sorted(maps.Keys(s.shards.byName)), nil
}

// DropShard removes a shard, if it exists, and frees its space in the background.
// Its pending commits and later reads fail with shard.ErrClosed. A Scan that has begun goes on.
func (s *Store) DropShard(name string) error {
	set := &s.shards
	set.dropping.Lock()
	defer set.dropping.Unlock()
	set.mu.Lock()
	sh := set.byName[name]
	set.mu.Unlock()
	if sh == nil {
		return nil
	}
	if err := s.set(sh.key(prefixDropped), nil); err != nil {
		return fmt.Errorf("drop the shard %s: %w", name, err)
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	delete(set.byName, name)
	sh.drop()
	return nil
}

// drop queues the removal of all keys, as a shard of its own, behind the failing commits.
func (sh *localShard) drop() {
	sh.dropped, sh.failure = true, shard.ErrClosed
	sh.enqueue(&commit{done: func(error) {
		set := &sh.store.shards
		set.mu.Lock()
		defer set.mu.Unlock()
		// The purge takes over the era, since snapshots may still hold it.
		remains := &localShard{store: sh.store, name: sh.name, id: sh.id, era: sh.era, gaps: sh.gaps}
		remains.enqueue(&commit{batch: shard.Batch{{Op: shard.DeleteRange, Value: afterAllKeys}}, freeing: true, purge: true})
	}})
}

// Commit implements shard.Shard.
func (sh *localShard) Commit(b shard.Batch, done func(error)) {
	c := newCommit(b, done)
	sh.store.shards.mu.Lock()
	defer sh.store.shards.mu.Unlock()
	c.late = sh.store.shards.closed
	sh.enqueue(c)
}

// Room implements shard.Shard.
func (sh *localShard) Room() error { return cmp.Or(sh.store.Room(), sh.Trouble()) }

// Trouble implements shard.Shard.
func (sh *localShard) Trouble() error {
	sh.store.shards.mu.Lock()
	defer sh.store.shards.mu.Unlock()
	return sh.trouble
}

func (sh *localShard) key(prefix byte) []byte { return shard.Key(prefix, sh.id) }

// dataPrefixSize is what dataKey puts before a key.
const dataPrefixSize = 9

func (sh *localShard) dataKey(key string) []byte {
	return append(append(make([]byte, 0, dataPrefixSize+len(key)), sh.key(prefixData)...), key...)
}

func (sh *localShard) describe(size shardSize) write {
	body := wire.AppendUint(wire.AppendUint(nil, uint64(size.bytes)), uint64(size.inBadger))
	return write{sh.key(prefixShard), append(body, sh.name...)}
}

// openShards finds the shards, and finishes what a crash interrupted.
func (s *Store) openShards() error {
	set := &s.shards
	set.idle.L, set.byName = &set.mu, map[string]*localShard{}
	s.values = &valueFiles{dir: filepath.Join(s.dir, "values"), cipher: s.keys.values, holds: map[uint64]int{}}
	if err := os.Mkdir(s.values.dir, 0o700); err == nil {
		if err := syncFolder(s.dir); err != nil {
			return err
		}
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	byID := map[uint64]*localShard{}
	find := func(key []byte) *localShard {
		id := shard.Number(key)
		if byID[id] == nil {
			byID[id], set.lastID = &localShard{store: s, id: id, era: &era{holds: 1}}, max(set.lastID, id)
		}
		return byID[id]
	}
	var unfinished []*localShard
	err := s.use(func() error {
		return cmp.Or(
			s.each(prefixShard, func(key, value []byte) error {
				sh, r := find(key), wire.NewReader(value)
				sh.size = shardSize{int64(r.Uint()), int64(r.Uint())}
				sh.name, sh.savedSize, sh.saved = string(r.Take(r.Len())), sh.size, true
				return r.Err()
			}),
			s.each(prefixDropped, func(key, _ []byte) error {
				find(key).dropped = true
				return nil
			}),
			s.each(prefixIntent, func(key, _ []byte) error {
				if sh := find(key); !sh.dropped {
					unfinished = append(unfinished, sh)
				}
				return nil
			}))
	})
	for _, sh := range unfinished {
		if err == nil {
			err = s.use(sh.finishIntent)
		}
	}
	if err == nil {
		err = s.use(s.sweepValues)
	}
	if err != nil {
		return err
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	for _, sh := range byID {
		if sh.dropped {
			sh.drop()
		} else {
			set.byName[sh.name] = sh
		}
	}
	s.noteGarbage(s.disk.tables.Load()) // How much of it is garbage was forgotten.
	return nil
}

func (s *Store) closeShards() {
	set := &s.shards
	set.mu.Lock()
	set.closed = true
	for _, timer := range []*time.Timer{set.retry, set.tidying} {
		if timer != nil {
			timer.Stop()
		}
	}
	s.wakeStalled()
	for set.workers > 0 {
		set.idle.Wait()
	}
	var writes []write
	for _, sh := range set.byName {
		if !sh.saved || sh.size != sh.savedSize {
			writes = append(writes, sh.describe(sh.size))
		}
	}
	set.mu.Unlock()
	_ = s.writeInOrder(writes) // A crash would lose these too.
	s.values.close()
}
