// Package storage keeps a node's durable state in its data folder.
//
// A Store is the folder, and holds what belongs to this node alone. A Catalog
// holds what belongs to the whole site, as a Raft state machine with its log
// in the Store. A write to either is on disk when its call returns, and a crash
// leaves it whole or absent. A Store also has this node's copies of shards, each
// of which is what one table or one query keeps. All methods are safe for
// concurrent use. Close the Catalog before its Store.
package storage

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/weir-stream/weir/internal/shard"
)

// The first byte of a Badger key says what the key is for.
const (
	prefixLocal    = 'n'
	prefixStable   = 's'
	prefixLogHead  = 'l'
	prefixLogChunk = 'c'
	prefixTally    = 'w' // the numbers of recent transactions
	prefixFiller   = 'f' // written only to push a memtable out
	prefixShard    = 'h' // a shard's name and size
	prefixDropped  = 'z' // a shard whose keys are being removed
	prefixData     = 'd' // a shard's keys
	prefixIntent   = 'i' // a batch that takes several transactions
	prefixProgress = 'p' // how much of that batch has been applied
	prefixExtent   = 'x' // the parts of value files that are in use
)

// maxValue keeps every value out of Badger's value log, whose space comes back
// only by a garbage collection of its own.
const maxValue = 60 << 10

// What one transaction may hold, by cost. Badger allows 15% of a memtable.
const (
	memtableSize   = 8 << 20
	maxTransaction = 1100 << 10
)

// Store is an open data folder. One process at a time can hold it. Beside Badger
// it has the shards' large values, a mark of the last commit, and a ballast.
type Store struct {
	dir    string
	db     *badger.DB
	log    *slog.Logger
	values *valueFiles
	shards shardSet
	disk   disk
	keys   keys

	writing sync.Mutex // held for each transaction; guards tally and wal
	tally   tally
	wal     wal

	using   sync.RWMutex // shared while Badger is in use, so that Close can wait
	closed  bool
	closing func() error
}

// Options are those of Open. Any may be left out.
type Options struct {
	// KeyFile holds the key of an encrypted folder, which is otherwise read from
	// where it last was. Only a new folder can become encrypted.
	KeyFile string
	Log     *slog.Logger
}

// Open opens the data folder dir, and creates it if it is absent or empty. with may be nil.
func Open(dir string, with *Options) (*Store, error) {
	with = cmp.Or(with, &Options{})
	err := claimFolder(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{dir: dir, log: cmp.Or(with.Log, slog.New(slog.DiscardHandler))}
	s.closing = sync.OnceValue(s.close)
	if s.tally.file, err = os.OpenFile(filepath.Join(dir, markFile), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return nil, unusable(dir, err)
	}
	if err := s.open(with.KeyFile); err != nil {
		_ = s.release() // The first error says more.
		switch {
		case errors.Is(err, shard.ErrDamaged), errors.Is(err, shard.ErrFull), errors.Is(err, ErrKey):
			return nil, err
		// Badger has no error value for its lock.
		case errors.Is(err, errLocked), strings.Contains(err.Error(), "Cannot acquire directory lock"):
			return nil, fmt.Errorf("the data folder %s is in use by another node: stop that node, or choose another folder with --data", dir)
		}
		return nil, unusable(dir, err)
	}
	return s, nil
}

func (s *Store) open(keyFile string) error {
	if err := lockFile(s.tally.file); err != nil {
		return err
	}
	if err := s.unlock(keyFile); err != nil {
		return err
	}
	if err := s.openBadger(); err != nil {
		return err
	}
	if s.Room() != nil {
		s.awaitCompaction()
	}
	if err := s.use(s.checkTally); err != nil {
		return err
	}
	if err := s.adoptWAL(); err != nil {
		return err
	}
	return s.openShards()
}

func (s *Store) badgerDir() string { return filepath.Join(s.dir, "badger") }

// smallOptions suit a small box: Badger's defaults take eight times the heap.
func smallOptions(dir string) badger.Options {
	return badger.DefaultOptions(dir).
		WithSyncWrites(true).
		WithMemTableSize(memtableSize).
		WithNumMemtables(2).
		WithNumLevelZeroTables(2).
		WithNumLevelZeroTablesStall(6).
		WithValueThreshold(64 << 10).
		WithValueLogFileSize(64 << 20).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithNumCompactors(2).
		WithDetectConflicts(false).
		WithMetricsEnabled(false)
}

// Local returns one of this node's own settings, and whether it is set.
func (s *Store) Local(key string) ([]byte, bool, error) {
	value, ok, err := s.get(append([]byte{prefixLocal}, key...))
	if err != nil {
		return nil, false, fmt.Errorf("read %s from %s: %w", key, s.dir, err)
	}
	return value, ok, nil
}

// SetLocal stores one of this node's own settings, of at most 60 KiB.
func (s *Store) SetLocal(key string, value []byte) error {
	if len(value) > maxValue {
		return fmt.Errorf("the setting %s has %d bytes, and the limit is %d", key, len(value), maxValue)
	}
	if err := s.set(append([]byte{prefixLocal}, key...), value); err != nil {
		return fmt.Errorf("write %s to %s: %w", key, s.dir, err)
	}
	return nil
}

// Close releases the folder. Commits that would have to wait fail with shard.ErrClosed.
func (s *Store) Close() error { return s.closing() }

func (s *Store) close() error {
	s.closeShards()
	return s.release()
}

func (s *Store) release() (err error) {
	s.using.Lock()
	defer s.using.Unlock()
	s.closed = true
	if s.db != nil {
		// Badger writes its memtable out as it closes. It would try for ever in a
		// folder that is gone, and die of a full disk.
		if _, err = os.Stat(s.badgerDir()); err != nil {
			err = unusable(s.dir, err)
		} else if err = s.makeRoom(s.disk.toSettle(1)); err == nil {
			err = s.db.Close()
			s.keepForRestart()
		} else {
			err = fmt.Errorf("nothing is lost, but the folder stays locked until this process ends: %w", err)
		}
	}
	return errors.Join(err, s.tally.file.Close())
}

// use runs f, which reads or writes Badger, unless the store is closed. f must not call use.
func (s *Store) use(f func() error) error {
	s.using.RLock()
	defer s.using.RUnlock()
	if s.closed {
		return shard.ErrClosed
	}
	return s.guard(f)
}

func (s *Store) get(key []byte) (value []byte, ok bool, err error) {
	err = s.use(func() error {
		return s.db.View(func(txn *badger.Txn) error {
			value, ok, err = lookUp(txn, key)
			return err
		})
	})
	return value, ok, err
}

func lookUp(txn *badger.Txn, key []byte) (value []byte, ok bool, err error) {
	item, err := txn.Get(key)
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, false, nil
	}
	if err == nil {
		value, err = item.ValueCopy(nil)
	}
	return value, err == nil, err
}

// each visits the keys that start with prefix. What it passes is valid only during the visit.
func (s *Store) each(prefix byte, visit func(key, value []byte) error) error {
	return s.db.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte{prefix}})
		defer it.Close()
		for it.Rewind(); it.Valid(); it.Next() {
			if err := it.Item().Value(func(value []byte) error { return visit(it.Item().Key(), value) }); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Store) set(key, value []byte) error {
	return s.writeInOrder([]write{{key, append([]byte{}, value...)}})
}

// write sets a key, or deletes it if value is nil.
type write struct{ key, value []byte }

// writeOverhead is the most that Badger adds to a key and its value.
const writeOverhead = 128

// cost is the most that w takes of a transaction, a memtable or its log.
func (w write) cost() int { return len(w.key) + len(w.value) + writeOverhead }

// writeInOrder commits writes in as few transactions as Badger allows, so that
// a crash leaves a prefix of them. It fails with shard.ErrFull only when the
// reserves are used up, long after Room does.
func (s *Store) writeInOrder(writes []write) error {
	for len(writes) > 0 {
		n, cost := 1, writes[0].cost()
		for ; n < len(writes) && cost+writes[n].cost() <= maxTransaction; n++ {
			cost += writes[n].cost()
		}
		if err := s.use(func() error { return s.transact(writes[:n]) }); err != nil {
			return err
		}
		writes = writes[n:]
	}
	return nil
}

// transact is the only way to write to Badger. After shard.ErrFull nothing was written.
func (s *Store) transact(writes []write) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.admit(); err != nil {
		return err
	}
	cost := 2 * writeOverhead
	err := s.db.Update(func(txn *badger.Txn) (err error) {
		for _, part := range [][]write{writes, s.tally.next()} {
			for _, w := range part {
				switch cost += w.cost(); {
				case len(w.value) > maxValue:
					err = fmt.Errorf("a value has %d bytes, and the limit is %d", len(w.value), maxValue)
				case w.value == nil:
					err = txn.Delete(w.key)
				default:
					err = txn.Set(w.key, w.value)
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := s.wrote(cost); err != nil {
		return err
	}
	s.tally.mark()
	return nil
}
