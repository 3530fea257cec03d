package runtime

import (
	"encoding/binary"
	"math/rand/v2"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/wire"
)

// A query's checkpoints are numbered records in its shard. Each holds:
//
//	for each merge: its times, and its operators' delta with how many of the latest it needs
//	for each inlet: whether it is in this record, and if so its bookmark, counts and ledger
//	a header, and last the version
const checkpointVersion = 1

// Old records are removed when there are this many, or this much has been written.
const (
	trimRecords = 16
	trimBytes   = 1 << 20
)

// savedEntries is the most of a ledger that a checkpoint holds. Older entries merge.
const savedEntries = 128

// chain is where a query's run of checkpoints stands.
type chain struct {
	// first to last are kept, and id is the last one's.
	first, last, id uint64
	untrimmed       int
	// lastBytes is the size of the last that was written.
	lastBytes int
}

// ending is how a query ended: well, unless it has a failure.
type ending struct{ failure string }

func checkpointKey(number uint64) []byte { return shard.Key(shard.Checkpoints, number) }

// write adds the next checkpoint to a commit.
func (c *chain) write(q *Query, end *ending, into *shard.Batch) error {
	const headRoom, lengthBytes, sweptBytes = 256, 8, 256 << 10
	number, merges := c.last+1, q.merges
	if end != nil {
		merges = nil
	}
	// A delta may also hold twice as much old state, and growing a large record would copy it many times.
	changed := q.changedBytes()
	room := headRoom*(1+len(q.known)) + max(changed, min(c.lastBytes+c.lastBytes/8, 4*changed+sweptBytes))
	d := drafts.Get().(*draft)
	defer drafts.Put(d)
	// The deltas come first, since they say which records are still needed.
	record := wire.AppendUint(d.begin(room, now()), uint64(len(merges)))
	needed := number
	for _, m := range merges {
		record = m.appendTimes(record)
		start := len(record)
		var needs int
		var err error
		if record, needs, err = m.env.State.Checkpoint(append(record, make([]byte, lengthBytes)...)); err != nil {
			return err
		}
		binary.LittleEndian.PutUint64(record[start:], uint64(len(record)-start-lengthBytes))
		record, needed = wire.AppendUint(record, uint64(needs)), min(needed, number+1-min(uint64(needs), number))
	}

	c.first = max(c.first, 1)
	if needed >= c.first+trimRecords || needed > c.first && (c.untrimmed >= trimBytes || end != nil) {
		into.DeleteRange(checkpointKey(c.first), checkpointKey(needed))
		c.first, c.untrimmed = needed, 0
	}
	record = wire.AppendUint(record, uint64(len(q.known)))
	for _, in := range q.known {
		fresh := in.changed || in.savedIn < c.first
		if record = wire.AppendBool(record, fresh); fresh {
			record, in.changed, in.savedIn = in.append(record), false, number
		}
	}

	h := header{id: rand.Uint64(), previous: c.id, first: c.first, end: end}
	record = d.finish(h.append(record))
	into.Put(checkpointKey(number), record)
	c.last, c.id, c.untrimmed = number, h.id, c.untrimmed+len(record)
	c.lastBytes = len(record)
	return nil
}

// header ends a record. Its length and then the version are the last bytes.
type header struct {
	// id is random, and previous that of the record before. first is the oldest that is kept.
	id, previous, first uint64
	end                 *ending
}

func (h header) append(to []byte) []byte {
	start := len(to)
	to = wire.AppendUint(wire.AppendUint(wire.AppendUint(to, h.id), h.previous), h.first)
	if to = wire.AppendBool(to, h.end != nil); h.end != nil {
		to = wire.AppendText(to, clip(h.end.failure))
	}
	return append(binary.LittleEndian.AppendUint16(to, uint16(len(to)-start)), checkpointVersion)
}

func (m *merge) appendTimes(to []byte) []byte {
	to = wire.AppendBool(appendTime(appendTime(appendTime(to, m.closed), m.lead), m.overdue), m.dirty)
	to = wire.AppendUint(to, uint64(len(m.advanced)))
	for _, t := range m.advanced {
		to = appendTime(to, t)
	}
	return to
}

func (m *merge) readTimes(r *wire.Reader) {
	m.closed, m.lead, m.overdue, m.dirty = readTime(r), readTime(r), readTime(r), r.Bool()
	if r.Count() != len(m.advanced) {
		r.Fail()
	}
	for i := range m.advanced {
		m.advanced[i] = readTime(r)
	}
}

func (in *Inlet) append(to []byte) []byte {
	to = wire.AppendBool(wire.AppendText(wire.AppendUint(to, uint64(in.source.Fragment)), in.source.Site), in.source.Live)
	to = wire.AppendText(wire.AppendUint(to, in.lineage), string(in.applied))
	if to = wire.AppendBool(to, in.link == abandoned); in.link == abandoned {
		to = wire.AppendText(to, in.reason)
	}
	to = in.earlier.append(in.latest.counts.append(to))
	for _, n := range [...]int64{in.late, in.missed, int64(in.absent), int64(in.latest.cpu)} {
		to = wire.AppendUint(to, uint64(n))
	}
	to = appendTime(appendTime(appendTime(appendTime(to, in.latest.watermark), in.lastWatermark), in.idleThrough), in.addedAt)
	to = wire.AppendUint(to, uint64(len(in.gaps)))
	for _, gap := range in.gaps {
		to = appendTime(appendTime(to, gap.Start), gap.End)
	}
	return in.ledger.Append(to, savedEntries)
}

func (q *Query) changedBytes() (bytes int) {
	for _, m := range q.merges {
		bytes += m.env.State.Changed()
	}
	return bytes
}
