package storage

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"

	"github.com/weir-stream/weir/internal/shard"
)

// maxFreeingPuts is what a commit that deletes may put, such as where a log now
// begins, and still go on when others wait for room.
const maxFreeingPuts = 4 << 10

// commit is a batch on its way to the disk.
type commit struct {
	batch      shard.Batch
	done       func(error)
	invalid    error
	late       bool // it came after Close
	freeing    bool // it does little but delete
	purge      bool // it removes a dropped shard, which needs no intent
	largeBytes int64
	smallBytes int64

	extents []extent // for each write, once the large values are staged
	intent  *stored  // set if the batch does not fit in a plan
	begun   bool     // the intent is on disk
	applied int
}

func newCommit(b shard.Batch, done func(error)) *commit {
	c, deletes := &commit{batch: b, done: done}, false
	for _, w := range b {
		switch {
		case w.Op > shard.DeleteRange:
			c.invalid = fmt.Errorf("a write has the unknown kind %d", w.Op)
		case w.Op != shard.DeleteRange && (len(w.Key) == 0 || len(w.Key) > maxShardKey):
			c.invalid = fmt.Errorf("a key has %d bytes, and must have 1 to %d", len(w.Key), maxShardKey)
		case w.Op == shard.DeleteRange && max(len(w.Key), len(w.Value)) > 2*maxShardKey:
			c.invalid = fmt.Errorf("a bound of a range has more than %d bytes", 2*maxShardKey)
		case w.Op != shard.Put:
			deletes = true
		case isLarge(w):
			c.largeBytes += int64(len(w.Value))
		default:
			c.smallBytes += int64(len(w.Key) + len(w.Value))
		}
	}
	c.freeing = len(b) == 0 || deletes && c.largeBytes+c.smallBytes <= maxFreeingPuts
	return c
}

func isLarge(w shard.Write) bool { return w.Op == shard.Put && len(w.Value) >= largeValue }

func (c *commit) staged() bool { return c.largeBytes == 0 || c.extents != nil }

func (c *commit) stored(i int) stored {
	if c.extents != nil && c.extents[i].file != 0 {
		return stored{extent: c.extents[i]}
	}
	if c.batch[i].Op == shard.Delete {
		return stored{}
	}
	return stored{inline: c.batch[i].Value}
}

// roomFor says why c must wait, if it must.
func (s *Store) roomFor(c *commit, free int64) error {
	if c.freeing {
		return nil
	}
	needed := s.disk.forCommits()
	if !c.staged() {
		needed += c.largeBytes
	}
	if !c.begun && c.smallBytes > maxPlan {
		needed += 2 * c.smallBytes // as an intent, and then in tables
	}
	return s.enough(free, needed)
}

// stage writes c's large values, without a last sync.
func (c *commit) stage(f *valueFile, proceed func() error) (err error) {
	c.extents = make([]extent, len(c.batch))
	for i, w := range c.batch {
		if isLarge(w) && err == nil {
			c.extents[i], err = f.add(w.Value, proceed)
		}
	}
	return err
}

// unstage frees what c has written to value files and no key refers to.
func (c *commit) unstage(values *valueFiles) {
	if c.extents != nil {
		values.free(c.extents[c.applied:]...)
	}
	if c.intent != nil {
		values.free(c.intent.extent)
	}
	c.extents, c.intent = nil, nil
}

// stageAside does the slow part of a big commit in a file of its own, while other shards go on.
func (sh *localShard) stageAside(c *commit, withIntent bool) (err error) {
	s := sh.store
	proceed := func() error {
		s.shards.mu.Lock()
		defer s.shards.mu.Unlock()
		if sh.dropped || s.shards.closed {
			return shard.ErrClosed
		}
		return s.need(s.disk.floor())
	}
	var f *valueFile
	defer func() {
		if f != nil {
			err = cmp.Or(err, f.sync())
			f.close()
		}
		if err != nil {
			c.unstage(s.values)
		}
	}()
	if !withIntent {
		if f, err = s.values.create(); err != nil {
			return err
		}
		return c.stage(f, proceed)
	}
	intent := encodeIntent(c)
	if c.intent = (&stored{inline: intent}); len(intent) < largeValue {
		return nil
	}
	if f, err = s.values.create(); err != nil {
		return err
	}
	c.intent = new(stored)
	c.intent.extent, err = f.add(intent, proceed)
	return err
}

// unwritable explains a failure to write a value file.
func (s *Store) unwritable(err error) error {
	switch {
	case errors.Is(err, shard.ErrFull):
		return err
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("%w: the data folder %s cannot be written (%w): free some space there, or enlarge the disk", shard.ErrFull, s.dir, err)
	}
	return fmt.Errorf("the data folder %s cannot be written (%w): mend its disk", s.dir, err)
}
