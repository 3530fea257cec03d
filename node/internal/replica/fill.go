package replica

import (
	"bytes"
	"crypto/sha256"

	"github.com/weir-stream/weir/internal/shard"
)

// One round of a fill covers this much, and at least one key.
const (
	roundKeys  = 4096
	roundBytes = 1 << 20
)

// fill makes a next backup equal to the owner, one range of keys at a time.
//
// In each round the owner holds back new commits from the node, which lists what
// it has in the range. The owner sends the difference, and then the commits that
// it held. The difference may already reflect some of those, but writes do not
// depend on what they replace, so the two copies end up the same.
type fill struct {
	from    []byte
	holding bool
	// listing waits here until the local copy has all the commits that it reflects.
	listing *message
}

func (m *mirror) survey(from []byte) {
	m.fill.from, m.fill.holding = from, true
	m.send(message{kind: msgSurvey, text: string(from)})
}

func (m *mirror) repairIfDue() {
	t, f := m.t, m.fill
	if f == nil || f.listing == nil || t.landed < m.sent {
		return
	}
	local, from, listing := t.u.disk.shard, f.from, f.listing
	f.listing = nil
	t.k.spawn(func() {
		repair, reached, err := difference(local, from, []byte(listing.text), listing.batch)
		t.k.mu.Lock()
		defer t.k.mu.Unlock()
		if m.fill != f {
			return
		}
		if err != nil {
			t.k.damaged(t.u, err)
			m.fail(err)
			return
		}
		m.repair(repair, reached)
	})
}

func (m *mirror) repair(repair shard.Batch, reached []byte) {
	if len(repair) > 0 {
		m.send(message{kind: msgRepair, batch: repair})
	}
	m.fill.holding = false
	m.forward()
	if !bytes.Equal(reached, endKey) {
		m.survey(reached)
		return
	}
	m.endFill()
	// This commit stamps both copies, and its answer shows that all before it has landed.
	m.t.commit(nil, nil)
	m.goal = m.t.last
}

func (m *mirror) endFill() {
	if k := m.t.k; m.fill != nil {
		if m.fill = nil; k.fills >= maxFills/2 && m.attached {
			k.stirred.raise()
		}
		k.fills--
	}
}

// fingerprint is not a CRC, which is the same for all values of one size that end in their own.
func fingerprint(value []byte) []byte {
	sum := sha256.Sum256(value)
	return sum[:16]
}

// list returns the fingerprints of one round's keys, and where they end. It
// reads each value, so a damaged copy is found out before it counts.
func list(r shard.Reader, from []byte) (listing shard.Batch, until []byte, err error) {
	until = endKey
	size := 0
	err = r.Scan(pastStamp(from), endKey, func(key, value []byte) bool {
		if len(listing) == roundKeys || size >= roundBytes {
			until = key
			return false
		}
		size += len(value)
		listing.Put(key, fingerprint(value))
		return true
	})
	return listing, until, err
}

// difference returns the writes that make the copy behind listing equal to r in
// [from, reached), where reached is as near to until as one round goes.
func difference(r shard.Reader, from, until []byte, listing shard.Batch) (repair shard.Batch, reached []byte, err error) {
	deleteBefore := func(key []byte) {
		for ; len(listing) > 0 && bytes.Compare(listing[0].Key, key) < 0; listing = listing[1:] {
			repair.Delete(listing[0].Key)
		}
	}
	reached = until
	size := 0
	err = r.Scan(from, until, func(key, value []byte) bool {
		if len(repair) >= roundKeys || size >= roundBytes {
			reached = key
			return false
		}
		deleteBefore(key)
		if len(listing) > 0 && bytes.Equal(listing[0].Key, key) {
			theirs := listing[0].Value
			if listing = listing[1:]; bytes.Equal(theirs, fingerprint(value)) {
				return true
			}
		}
		size += len(value)
		repair.Put(key, value)
		return true
	})
	deleteBefore(reached)
	return repair, reached, err
}
