package storage

import (
	"fmt"

	"github.com/dgraph-io/badger/v4"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/wire"
)

const (
	// maxPlan is one shard's share of a transaction, by cost. It bounds how long the others wait.
	maxPlan = 256 << 10
	// sizeDrift is how far a shard's saved size may be off.
	sizeDrift = 16 << 10
)

// plan is what one shard adds to a transaction. Making one changes nothing.
//
// A batch that does not fit in a plan is first stored whole, as an intent. From
// then on it is bound to take effect, a plan at a time, if need be at the next Open.
type plan struct {
	shard   *localShard
	before  view
	changes map[string]change
	gaps    gaps
	size    shardSize
	cost    int
	garbage int64
	dead    []extent
	extra   []write // beside the shard's keys

	finished int  // how many commits it completes
	applied  int  // how many writes of an intent are applied after it
	partial  bool // it leaves an intent unfinished
	saves    bool // it saves the shard's size
}

type change struct {
	value   stored
	deleted bool
}

func (sh *localShard) newPlan(txn *badger.Txn) *plan {
	return &plan{shard: sh, before: view{shard: sh, txn: txn, gaps: sh.gaps}, changes: map[string]change{}, gaps: sh.gaps, size: sh.size}
}

// apply adds c's writes from the given one on, and returns the first that did not wholly fit.
func (p *plan) apply(c *commit, next int) (int, error) {
	for ; next < len(c.batch) && p.cost < maxPlan; next++ {
		w := c.batch[next]
		if w.Op == shard.DeleteRange {
			if whole, err := p.deleteRange(string(w.Key), string(w.Value)); !whole || err != nil {
				return next, err
			}
			continue
		}
		key := string(w.Key)
		old, found, err := p.find(key)
		if err != nil {
			return next, err
		}
		if p.cost += writeOverhead / 4; found {
			p.remove(key, old)
		}
		if w.Op == shard.Put {
			p.put(key, c.stored(next))
		}
	}
	return next, nil
}

func (p *plan) find(key string) (stored, bool, error) {
	if c, ok := p.changes[key]; ok {
		return c.value, !c.deleted, nil
	}
	return p.before.find(key)
}

// count adds a key to the size, or takes it off, and returns what it takes in a table.
func (p *plan) count(key string, v stored, sign int64) int64 {
	const perKey = 40
	inBadger := int64(len(key) + len(v.inline) + perKey)
	p.size.bytes = max(p.size.bytes+sign*(int64(len(key))+v.size()), 0)
	p.size.inBadger = max(p.size.inBadger+sign*inBadger, 0)
	return inBadger
}

func (p *plan) put(key string, v stored) {
	p.changes[key], p.gaps = change{value: v}, p.gaps.without(key)
	p.count(key, v, 1)
	if p.cost += len(key) + len(v.inline) + writeOverhead + 64; v.large() {
		p.add(v.extent.claim())
	}
}

func (p *plan) remove(key string, old stored) {
	p.changes[key] = change{deleted: true}
	p.garbage += p.count(key, old, -1)
	if p.cost += dataPrefixSize + len(key) + writeOverhead; old.large() {
		p.dead = append(p.dead, old.extent)
		p.add(write{key: old.extent.key()})
	}
}

func (p *plan) add(writes ...write) {
	for _, w := range writes {
		p.extra, p.cost = append(p.extra, w), p.cost+w.cost()
	}
}

func (p *plan) deleteRange(from, until string) (whole bool, err error) {
	if from >= until {
		return true, nil
	}
	p.cost += 4 * writeOverhead // An iterator takes as long as some writes.
	for key, c := range p.changes {
		if !c.deleted && key >= from && key < until {
			p.remove(key, c.value)
		}
	}
	whole = true
	err = p.before.walk(from, until, func(key string, old stored) bool {
		if _, changed := p.changes[key]; changed {
			return true
		}
		if whole = p.cost < maxPlan; whole {
			p.remove(key, old)
		} else {
			until = key
		}
		return whole
	})
	if from < until {
		p.gaps = p.gaps.with(from, until)
	}
	return whole, err
}

// advance plans the next part of a commit that takes several transactions.
func (p *plan) advance(c *commit) (err error) {
	sh := p.shard
	if !c.begun && !c.purge {
		p.add(write{sh.key(prefixIntent), c.intent.record(sh.key(prefixIntent))})
	} else if p.applied, err = p.apply(c, c.applied); err != nil {
		return err
	}
	if p.partial = p.applied < len(c.batch); p.partial {
		p.add(write{sh.key(prefixProgress), wire.AppendUint(nil, uint64(p.applied))})
		return nil
	}
	p.finished = 1
	p.add(write{key: sh.key(prefixIntent)}, write{key: sh.key(prefixProgress)})
	if c.purge {
		p.add(write{key: sh.key(prefixShard)}, write{key: sh.key(prefixDropped)})
	} else if c.intent.large() {
		p.dead = append(p.dead, c.intent.extent)
	}
	return nil
}

// saveSize adds the shard's name and size, if they are due.
func (p *plan) saveSize() {
	sh := p.shard
	drift := p.size.bytes - sh.savedSize.bytes
	if p.saves = !sh.saved || max(drift, -drift) > sizeDrift; p.saves {
		p.add(sh.describe(p.size))
	}
}

func (p *plan) appendWrites(writes []write) []write {
	for key, c := range p.changes {
		w := write{key: p.shard.dataKey(key)}
		if !c.deleted {
			w.value = c.value.record(w.key)
		}
		writes = append(writes, w)
	}
	return append(writes, p.extra...)
}

// settle brings the shard up to date with a plan that is on disk.
func (p *plan) settle() {
	sh := p.shard
	if sh.gaps, sh.size = p.gaps, p.size; p.saves {
		sh.saved, sh.savedSize = true, p.size
	}
}

// finishIntent applies the rest of the shard's intent, before the store is in use.
func (sh *localShard) finishIntent() error {
	c, err := sh.readIntent()
	for more := true; more && err == nil; {
		err = sh.store.db.View(func(txn *badger.Txn) error {
			p := sh.newPlan(txn)
			if err := p.advance(c); err != nil {
				return err
			}
			p.saveSize()
			p.settle()
			c.applied, more = p.applied, p.partial
			return sh.store.transact(p.appendWrites(nil))
		})
	}
	return err
}

func (sh *localShard) readIntent() (c *commit, err error) {
	err = sh.store.db.View(func(txn *badger.Txn) error {
		unreadable := sh.store.damaged(fmt.Sprintf("the last commit of the shard %s cannot be read", sh.name))
		record, _, err := lookUp(txn, sh.key(prefixIntent))
		if err != nil {
			return err
		}
		progress, _, err := lookUp(txn, sh.key(prefixProgress))
		if err != nil {
			return err
		}
		v, err := sh.decode(sh.key(prefixIntent), record)
		if err != nil {
			return unreadable
		}
		intent, err := sh.load(nil, v)
		if err != nil {
			return err
		}
		var ok bool
		if c, ok = decodeIntent(intent); !ok {
			return unreadable
		}
		r := wire.NewReader(progress)
		c.intent, c.begun, c.applied = &v, true, int(r.Uint())
		return r.Err()
	})
	return c, err
}
