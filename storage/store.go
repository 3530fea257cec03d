// Package storage keeps a node's durable state in its data folder.
//
// A Store is the folder, and holds what belongs to this node alone. A Catalog
// holds what belongs to the whole site, as a Raft state machine with its log
// in the Store. A write to either is on disk when its call returns, and a crash
// leaves it whole or absent. All methods are safe for concurrent use. Close the
// Catalog before its Store.
package storage

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

// The first byte of a Badger key says what the key is for.
const (
	prefixLocal    = 'n'
	prefixStable   = 's'
	prefixLogHead  = 'l'
	prefixLogChunk = 'c'
)

// maxValue keeps every value out of Badger's value log, whose space comes back
// only by a garbage collection of its own.
const maxValue = 60 << 10

// Store is an open data folder. One process at a time can hold it.
type Store struct {
	dir string
	db  *badger.DB
	log *slog.Logger
}

// Open opens the data folder dir, and creates it if it is absent or empty.
// A nil log discards.
func Open(dir string, log *slog.Logger) (*Store, error) {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	if err := claimFolder(dir); err != nil {
		return nil, err
	}
	db, err := badger.Open(smallOptions(filepath.Join(dir, "badger")).WithLogger(badgerLog{log}))
	if err != nil {
		// Badger has no error value for its lock.
		if strings.Contains(err.Error(), "Cannot acquire directory lock") {
			return nil, fmt.Errorf("the data folder %s is in use by another node: stop that node, or choose another folder with --data", dir)
		}
		return nil, unusable(dir, err)
	}
	return &Store{dir: dir, db: db, log: log}, nil
}

// smallOptions suit a small box: Badger's defaults take eight times the heap.
func smallOptions(dir string) badger.Options {
	return badger.DefaultOptions(dir).
		WithSyncWrites(true).
		WithMemTableSize(8 << 20).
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

// Close releases the folder.
func (s *Store) Close() error { return s.db.Close() }

func (s *Store) get(key []byte) (value []byte, ok bool, err error) {
	err = s.db.View(func(txn *badger.Txn) error {
		item, err := txn.Get(key)
		if err != nil {
			return err
		}
		value, err = item.ValueCopy(nil)
		return err
	})
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, false, nil
	}
	return value, err == nil, err
}

func (s *Store) set(key, value []byte) error {
	return s.db.Update(func(txn *badger.Txn) error { return txn.Set(key, value) })
}

// write sets a key, or deletes it if value is nil.
type write struct{ key, value []byte }

// writeInOrder commits writes in as few transactions as Badger allows, so that
// a crash leaves a prefix of them.
func (s *Store) writeInOrder(writes []write) error {
	for len(writes) > 0 {
		err := s.db.Update(func(txn *badger.Txn) error {
			for n, w := range writes {
				var err error
				if w.value == nil {
					err = txn.Delete(w.key)
				} else {
					err = txn.Set(w.key, w.value)
				}
				if n > 0 && errors.Is(err, badger.ErrTxnTooBig) {
					writes = writes[n:]
					return nil
				}
				if err != nil {
					return err
				}
			}
			writes = nil
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
