package storage

import (
	"bytes"

	"github.com/dgraph-io/badger/v4"
)

// afterAllKeys is greater than any key of a shard.
var afterAllKeys = bytes.Repeat([]byte{0xff}, maxShardKey+1)

// seekAfter is how many entries are stepped over before a seek is the cheaper way.
const seekAfter = 8

// era is the time between two commits that delete large values. Those are freed
// when no view from their era, or an earlier one, is left.
type era struct {
	holds int // its views, the era before, and the shard while it is current
	dead  []extent
	next  *era
}

// leave is called with shards.mu held.
func (e *era) leave(values *valueFiles) {
	for ; e != nil; e = e.next {
		if e.holds--; e.holds > 0 {
			return
		}
		values.free(e.dead...)
	}
}

// view is a shard at one moment. Its methods are called within Store.use.
type view struct {
	shard *localShard
	txn   *badger.Txn
	gaps  gaps
	era   *era
	holds int // guarded by shards.mu
}

func (v *view) find(key string) (value stored, found bool, err error) {
	if _, empty := v.gaps.around(key); empty || len(key) > maxShardKey {
		return stored{}, false, nil
	}
	full := v.shard.dataKey(key)
	record, found, err := lookUp(v.txn, full)
	if found {
		value, err = v.shard.decode(full, record)
	}
	return value, found && err == nil, err
}

// iterate shows tombstones and old versions, which Badger would crawl over without limit.
func (v *view) iterate(reverse bool) *badger.Iterator {
	return v.txn.NewIterator(badger.IteratorOptions{Prefix: v.shard.key(prefixData), AllVersions: true, Reverse: reverse})
}

// walk visits the keys in [from, until), until visit returns false.
func (v *view) walk(from, until string, visit func(key string, value stored) bool) error {
	if i, ok := v.gaps.around(from); ok {
		from = v.gaps[i].until
	}
	if from >= until {
		return nil
	}
	it := v.iterate(false)
	defer it.Close()
	for it.Seek(v.shard.dataKey(from)); it.Valid(); {
		item := it.Item()
		key := string(item.Key()[dataPrefixSize:])
		if key >= until {
			break
		}
		if i, ok := v.gaps.around(key); ok {
			it.Seek(v.shard.dataKey(v.gaps[i].until))
			continue
		}
		if !item.IsDeletedOrExpired() {
			record, err := item.ValueCopy(nil)
			if err != nil {
				return err
			}
			value, err := v.shard.decode(item.Key(), record)
			if err != nil || !visit(key, value) {
				return err
			}
		}
		v.pass(it, key, func() string { return key + "\x00" })
	}
	return nil
}

// pass moves beyond all versions of key.
func (v *view) pass(it *badger.Iterator, key string, beyond func() string) {
	for range seekAfter {
		if it.Next(); !it.Valid() || string(it.Item().Key()[dataPrefixSize:]) != key {
			return
		}
	}
	it.Seek(v.shard.dataKey(beyond()))
}

func (v *view) last(from, until string) ([]byte, error) {
	if from >= until {
		return nil, nil
	}
	it := v.iterate(true)
	defer it.Close()
	for it.Seek(v.shard.dataKey(before(until))); it.Valid(); {
		key := string(it.Item().Key()[dataPrefixSize:])
		if key < from {
			break
		}
		if i, ok := v.gaps.around(key); ok {
			it.Seek(v.shard.dataKey(before(v.gaps[i].from)))
			continue
		}
		// In reverse, a key's oldest version comes first.
		if _, found, err := v.find(key); err != nil {
			return nil, err
		} else if found {
			return []byte(key), nil
		}
		v.pass(it, key, func() string { return before(key) })
	}
	return nil, nil
}

// before returns a bound below key, with no key of a shard between the two.
func before(key string) string {
	n := len(key) - 1
	if n < 0 || key[n] == 0 {
		return key[:max(n, 0)]
	}
	return key[:n] + string([]byte{key[n] - 1}) + string(afterAllKeys)
}
