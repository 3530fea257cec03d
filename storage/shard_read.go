package storage

import (
	"sync/atomic"

	"github.com/weir-stream/weir/internal/shard"
)

// A scan reads a page of keys at a time, and visits them with no lock held.
const (
	firstPage    = 4
	maxPage      = 1024
	maxPageBytes = 256 << 10
)

// shardSnapshot is a shard as it was at one moment, and implements shard.Reader.
// It keeps what is deleted later on the disk until it is closed.
type shardSnapshot struct {
	view   *view
	err    error
	closed atomic.Bool
}

var _ shard.Reader = (*shardSnapshot)(nil)

// snapshot returns a view with every commit that is done. If the shard is closed, its reads fail.
func (sh *localShard) snapshot() *shardSnapshot {
	s, set := new(shardSnapshot), &sh.store.shards
	s.err = sh.store.use(func() error {
		set.landing.RLock()
		defer set.landing.RUnlock()
		txn := sh.store.db.NewTransaction(false)
		set.mu.Lock()
		defer set.mu.Unlock()
		switch {
		case sh.dropped:
			txn.Discard()
			return shard.ErrClosed
		case sh.pinned != nil:
			txn.Discard()
			s.view = sh.pinned
			s.view.holds++
		default:
			s.view = sh.hold(&view{txn: txn})
		}
		return nil
	})
	return s
}

// hold completes a view of the shard as it is. It is called with shards.mu held.
func (sh *localShard) hold(v *view) *view {
	v.shard, v.gaps, v.era, v.holds = sh, sh.gaps, sh.era, 1
	sh.era.holds++
	sh.store.shards.snapshots++
	return v
}

// release is called within Store.use, with shards.mu held.
func (v *view) release() {
	if v.holds--; v.holds == 0 {
		v.txn.Discard()
		v.era.leave(v.shard.store.values)
		v.shard.store.shards.snapshots--
	}
}

// Close ends the snapshot. Later reads fail with shard.ErrClosed.
func (s *shardSnapshot) Close() {
	if s.err == nil && !s.closed.Swap(true) {
		s.view.close()
	}
}

func (v *view) close() {
	store := v.shard.store
	_ = store.use(func() error { // A closed store holds nothing.
		store.shards.mu.Lock()
		defer store.shards.mu.Unlock()
		v.release()
		return nil
	})
}

// use holds the view while f reads it, in case of a Close meanwhile.
func (s *shardSnapshot) use(f func() error) error {
	if s.err != nil {
		return s.err
	}
	set := &s.view.shard.store.shards
	return s.view.shard.store.use(func() error {
		set.mu.Lock()
		if s.closed.Load() {
			set.mu.Unlock()
			return shard.ErrClosed
		}
		s.view.holds++
		set.mu.Unlock()
		defer func() {
			set.mu.Lock()
			defer set.mu.Unlock()
			s.view.release()
		}()
		return f()
	})
}

// Get implements shard.Reader.
func (s *shardSnapshot) Get(key []byte) (value []byte, found bool, err error) {
	err = s.use(func() error {
		v, ok, err := s.view.find(string(key))
		if ok {
			value, err = s.view.shard.load(key, v)
		}
		found = ok && err == nil
		return err
	})
	return value, found, err
}

// Scan implements shard.Reader.
func (s *shardSnapshot) Scan(from, until []byte, visit func(key, value []byte) bool) error {
	return s.pages(string(from), string(until), func(key []byte, v stored) (more bool, err error) {
		value := v.inline
		if v.large() {
			err = s.use(func() (err error) {
				value, err = s.view.shard.load(key, v)
				return err
			})
		}
		return err == nil && visit(key, value), err
	})
}

func (s *shardSnapshot) pages(from, until string, visit func(key []byte, v stored) (more bool, err error)) error {
	type entry struct {
		key   string
		value stored
	}
	var page []entry
	for limit := firstPage; ; limit = min(8*limit, maxPage) {
		size, full := 0, false
		failure := s.use(func() error {
			return s.view.walk(from, until, func(key string, value stored) bool {
				page, size = append(page, entry{key, value}), size+len(value.inline)
				full = len(page) == limit || size >= maxPageBytes
				return !full
			})
		})
		for _, e := range page {
			if more, err := visit([]byte(e.key), e.value); !more {
				return err
			}
		}
		if failure != nil || !full {
			return failure
		}
		from, page = page[len(page)-1].key+"\x00", page[:0]
	}
}

// Last implements shard.Reader.
func (s *shardSnapshot) Last(from, until []byte) (key []byte, err error) {
	err = s.use(func() (err error) {
		key, err = s.view.last(string(from), string(until))
		return err
	})
	return key, err
}

// Get implements shard.Reader.
func (sh *localShard) Get(key []byte) (value []byte, found bool, err error) {
	s := sh.snapshot()
	defer s.Close()
	return s.Get(key)
}

// Scan implements shard.Reader.
func (sh *localShard) Scan(from, until []byte, visit func(key, value []byte) bool) error {
	s := sh.snapshot()
	defer s.Close()
	return s.Scan(from, until, visit)
}

// Last implements shard.Reader.
func (sh *localShard) Last(from, until []byte) (key []byte, err error) {
	s := sh.snapshot()
	defer s.Close()
	return s.Last(from, until)
}
