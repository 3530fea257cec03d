package storage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/hashicorp/raft"

	"github.com/weir-stream/weir/internal/wire"
)

// raftStore is Raft's log and stable store.
//
// An entry may be larger than a Badger transaction, so its body is cut into
// chunks, and a head that counts them is written last. An entry exists if and
// only if its head does.
type raftStore struct{ *Store }

func logKey(prefix byte, index uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{prefix}, index)
}

func chunkKey(index uint64, n uint32) []byte {
	return binary.BigEndian.AppendUint32(logKey(prefixLogChunk, index), n)
}

func (s raftStore) view(read func(*badger.Txn) error) error {
	return s.use(func() error { return s.db.View(read) })
}

func (s raftStore) FirstIndex() (uint64, error) { return s.endIndex(0, false) }
func (s raftStore) LastIndex() (uint64, error)  { return s.endIndex(math.MaxUint64, true) }

func (s raftStore) endIndex(from uint64, reverse bool) (index uint64, err error) {
	err = s.view(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte{prefixLogHead}, Reverse: reverse})
		defer it.Close()
		if it.Seek(logKey(prefixLogHead, from)); it.Valid() {
			index = binary.BigEndian.Uint64(it.Item().Key()[1:])
		}
		return nil
	})
	return index, err
}

func (s raftStore) GetLog(index uint64, entry *raft.Log) error {
	err := s.view(func(txn *badger.Txn) error {
		head, err := appendValue(nil, txn, logKey(prefixLogHead, index))
		if err != nil {
			return err
		}
		r := wire.NewReader(head)
		*entry = raft.Log{Index: index, Term: r.Uint(), Type: raft.LogType(r.Byte())}
		chunks := uint32(r.Uint())
		if r.Len() > 0 {
			entry.Extensions = r.Take(r.Len())
		}
		for n := range chunks {
			if entry.Data, err = appendValue(entry.Data, txn, chunkKey(index, n)); err != nil {
				return fmt.Errorf("entry %d of the catalog's log is damaged: %s", index, err.Error())
			}
		}
		return r.Err()
	})
	if errors.Is(err, badger.ErrKeyNotFound) {
		return raft.ErrLogNotFound
	}
	return err
}

func appendValue(to []byte, txn *badger.Txn, key []byte) ([]byte, error) {
	item, err := txn.Get(key)
	if err != nil {
		return nil, err
	}
	err = item.Value(func(value []byte) error {
		to = append(to, value...)
		return nil
	})
	return to, err
}

func (s raftStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s raftStore) StoreLogs(entries []*raft.Log) error {
	var writes []write
	for _, entry := range entries {
		var chunks uint32
		for chunk := range slices.Chunk(entry.Data, maxValue) {
			writes = append(writes, write{chunkKey(entry.Index, chunks), chunk})
			chunks++
		}
		head := append(wire.AppendUint(nil, entry.Term), byte(entry.Type))
		head = append(wire.AppendUint(head, uint64(chunks)), entry.Extensions...)
		writes = append(writes, write{logKey(prefixLogHead, entry.Index), head})
	}
	return s.writeInOrder(writes)
}

// DeleteRange works inwards from the log's end, so that a crash leaves no gap.
func (s raftStore) DeleteRange(low, high uint64) error {
	first, err := s.FirstIndex()
	if err != nil {
		return err
	}
	if low <= first {
		low = 0 // with any chunks that a crash left behind
	}
	var heads, chunks []write
	err = s.view(func(txn *badger.Txn) error {
		heads = deletions(txn, prefixLogHead, low, high)
		chunks = deletions(txn, prefixLogChunk, low, high)
		return nil
	})
	if err != nil {
		return err
	}
	if low > first {
		slices.Reverse(heads)
	}
	return s.writeInOrder(append(heads, chunks...))
}

func deletions(txn *badger.Txn, prefix byte, low, high uint64) []write {
	var writes []write
	it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte{prefix}})
	defer it.Close()
	for it.Seek(logKey(prefix, low)); it.Valid() && binary.BigEndian.Uint64(it.Item().Key()[1:]) <= high; it.Next() {
		writes = append(writes, write{key: it.Item().KeyCopy(nil)})
	}
	return writes
}

func (s raftStore) Set(key, value []byte) error {
	return s.set(append([]byte{prefixStable}, key...), bytes.Clone(value))
}

func (s raftStore) Get(key []byte) ([]byte, error) {
	value, _, err := s.get(append([]byte{prefixStable}, key...))
	return value, err
}

func (s raftStore) SetUint64(key []byte, value uint64) error {
	return s.Set(key, wire.AppendUint(nil, value))
}

func (s raftStore) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	if err != nil || len(value) == 0 {
		return 0, err
	}
	r := wire.NewReader(value)
	return r.Uint(), r.Err()
}
