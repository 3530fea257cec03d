package runtime

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/wire"
)

// ErrDiverged says that a shard's checkpoints do not go on from those that a query has restored.
var ErrDiverged = errors.New("the checkpoints have moved on")

var errNewerCheckpoint = errors.New("it was written by a newer weir: upgrade this node")

// Restore brings a query that has not started up to the latest checkpoint in a
// shard, if there is one. A replica calls it again as more come. After an error
// the query is of no use, and must be discarded.
func (q *Query) Restore(from shard.Reader) (err error) {
	defer catch(&err)
	began, chain := time.Now(), &q.saver.chain
	key, err := from.Last(checkpointKey(0), checkpointKey(math.MaxUint64))
	last := shard.Number(key)
	if err != nil || last == 0 && chain.last == 0 {
		return err
	}
	record, _, err := from.Get(checkpointKey(last))
	if err != nil {
		return blame(last, err)
	}
	body, h, err := splitRecord(record)
	switch {
	case chain.last > 0 && (last < chain.last || last == chain.last && h.id != chain.id || h.first > chain.last+1):
		return ErrDiverged
	case err != nil || h.first == 0 || h.first > last:
		return blame(last, cmp.Or(err, wire.ErrMalformed))
	}

	r := restoration{query: q, warm: chain.last > 0}
	if !r.warm {
		chain.last, r.begins = h.first-1, beginnings(body, last, len(q.plan.Fragments))
		if err := q.rescaler.expect(record); err != nil {
			return blame(last, err)
		}
	}
	scanErr := from.Scan(checkpointKey(chain.last+1), checkpointKey(last+1), func(key, record []byte) bool {
		if shard.Number(key) == chain.last+1 {
			err = r.apply(record)
		}
		return err == nil && shard.Number(key) == chain.last
	})
	if err = cmp.Or(err, scanErr); err == nil && (chain.last != last || slices.Contains(q.inlets, nil)) {
		err = fmt.Errorf("%w: it is missing", shard.ErrDamaged)
	}
	if err != nil {
		return blame(min(chain.last+1, last), err)
	}
	chain.first, q.ending, q.checkpoints.Restore = h.first, h.end, time.Since(began)
	return nil
}

func blame(number uint64, err error) error {
	switch {
	case errors.Is(err, ErrDiverged):
		return err
	case errors.Is(err, wire.ErrMalformed):
		err = fmt.Errorf("%w: %w", shard.ErrDamaged, err)
	}
	return fmt.Errorf("checkpoint %d cannot be loaded: %w", number, err)
}

func splitRecord(record []byte) (body []byte, h header, err error) {
	const trailer = 3
	end := len(record) - trailer
	if end < 0 || record[end+2] == 0 {
		return nil, h, wire.ErrMalformed
	}
	if record[end+2] > checkpointVersion {
		return nil, h, errNewerCheckpoint
	}
	start := end - int(binary.LittleEndian.Uint16(record[end:]))
	if start < 0 {
		return nil, h, wire.ErrMalformed
	}
	r := wire.NewReader(record[start:end])
	if h = (header{id: r.Uint(), previous: r.Uint(), first: r.Uint()}); r.Bool() {
		h.end = &ending{r.Text()}
	}
	return record[:start], h, r.Err()
}

func readDelta(r *wire.Reader) (delta []byte, needs uint64) {
	if length := r.Take(8); length != nil {
		delta = r.Take(int(min(binary.LittleEndian.Uint64(length), math.MaxInt)))
	}
	return delta, r.Uint()
}

// beginnings returns, for each merge in the last record, the first record that it needs.
func beginnings(body []byte, last uint64, fragments int) (begins []uint64) {
	r, scratch := wire.NewReader(body), merge{advanced: make([]batch.Time, fragments)}
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		scratch.readTimes(r)
		_, needs := readDelta(r)
		begins = append(begins, last+1-min(needs, last))
	}
	return begins
}

// restoration applies a run of records.
type restoration struct {
	query *Query
	// warm says that it goes on from an earlier one, and so applies every delta.
	warm, linked bool
	begins       []uint64
}

func (rs *restoration) apply(record []byte) error {
	q, chain := rs.query, &rs.query.saver.chain
	body, h, err := splitRecord(record)
	switch {
	case err != nil:
		return err
	case h.previous != chain.id && rs.warm:
		return ErrDiverged
	case h.previous != chain.id && rs.linked:
		return fmt.Errorf("%w: it does not follow the one before it", shard.ErrDamaged)
	}
	number, r := chain.last+1, wire.NewReader(body)
	for i, n := 0, r.Count(); i < n && r.Err() == nil; i++ {
		m, err := q.mergeAt(i)
		if err != nil {
			return err
		}
		m.readTimes(r)
		if delta, _ := readDelta(r); r.Err() == nil && (rs.warm || i < len(rs.begins) && number >= rs.begins[i]) {
			if err := m.env.State.Restore(delta, operator.AllGroups()); err != nil {
				return err
			}
		}
	}
	for i, n := 0, r.Count(); i < n && r.Err() == nil; i++ {
		if i == len(q.inlets) {
			q.inlets = append(q.inlets, nil)
		}
		if r.Bool() {
			q.inlets[i] = q.readInlet(r, number)
		}
	}
	if r.Err() != nil {
		return r.Err()
	}
	chain.last, chain.id, chain.untrimmed, rs.linked = number, h.id, chain.untrimmed+len(record), true
	return nil
}

func (q *Query) readInlet(r *wire.Reader, number uint64) *Inlet {
	fragment := r.Uint()
	if fragment >= uint64(len(q.plan.Fragments)) {
		r.Fail()
		return nil
	}
	in := q.newInlet(Source{Fragment: int(fragment), Site: r.Text(), Live: r.Bool()})
	in.savedIn, in.changed, in.lineage = number, false, r.Uint()
	if bookmark := r.Text(); bookmark != "" {
		in.applied = Bookmark(bookmark)
	}
	if in.received, in.acks.saved = in.applied, in.applied; r.Bool() {
		in.link, in.reason = abandoned, r.Text()
	}
	in.latest.counts, in.earlier = readCounts(r), readCounts(r)
	in.late, in.missed, in.absent = readCount(r), readCount(r), batch.Duration(readCount(r))
	in.latest.cpu = batch.Duration(readCount(r))
	in.latest.watermark, in.lastWatermark, in.idleThrough, in.addedAt = readTime(r), readTime(r), readTime(r), readTime(r)
	for range r.Count() {
		in.gaps = append(in.gaps, batch.Span{Start: readTime(r), End: readTime(r)})
	}
	if in.ledger.Read(r, in.ledgerGrain()); in.latest.watermark == batch.MaxTime {
		in.link = connected
	}
	return in
}
