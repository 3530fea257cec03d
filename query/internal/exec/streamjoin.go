package exec

import (
	"slices"
	"sort"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// streamJoin pairs each row, as it comes, with those that the other side has
// kept. It is the interval join, the join with a lifetime, and the lookup.
type streamJoin struct {
	pairer
	env      *operator.Env
	interval *plan.JoinInterval
	lifetime batch.Duration
	sides    [2]joinSide
	// age is how long the join has run, by the node's clock.
	age batch.Time
	// shrunk says that rows have expired since the last checkpoint.
	shrunk bool

	// incoming is the batch being pushed. timely is its rows that are not late,
	// and found says which left ones have matched.
	incoming batch.Batch
	timely   []int32
	found    []bool
	expired  []int32
}

// joinSide is the rows that one input has kept. A row's stamp is its time in an
// interval join, and otherwise the join's age when it came.
type joinSide struct {
	// static says that the input is a table that is read before the other.
	static bool
	time   int
	// A row matches those of the other side from its stamp+lower to stamp+upper.
	lower, upper batch.Duration

	rows    *state.Rows
	matched []bool
	keys    *state.Keys
	// ofKey lists each key's rows in order of their stamps.
	ofKey [][]stamped
	// stamps holds the key of each row.
	stamps state.Timers[int32]

	// The rest is for a durable home. identities is indexed by row.
	tracker    *tracker
	arrivals   int64
	identities []identity
}

type stamped struct {
	stamp batch.Time
	row   int32
}

func (j *streamJoin) push(side int, b *batch.Batch) error {
	j.incoming = *b
	if !j.sides[1-side].static {
		// They say nothing of the times in the other side's rows.
		j.incoming.Watermarks = nil
	}
	j.sides[side].rows.Span = b.Span
	j.lead, j.from[side], j.from[1-side] = side, &j.incoming, &j.sides[1-side].rows.Batch
	j.matched, j.newlyMatched = j.sides[left].matched, j.sides[left].tracker
	if side == left && j.outer {
		j.found = state.Extend(j.found[:0], b.Rows)
		j.matched, j.newlyMatched = j.found, nil
	}
	for rows := range slices.Chunk(state.Selected(b), chunkRows) {
		rows, err := j.dropLate(side, b, rows)
		if err == nil && len(rows) > 0 {
			if err = j.probe(side, rows); err == nil {
				err = j.keep(side, rows)
			}
		}
		if err != nil {
			return err
		}
	}
	return j.charge()
}

func (j *streamJoin) charge() error {
	l, r := &j.sides[left], &j.sides[right]
	return j.meter.set(l.rows.Bytes() + 2*l.keys.Bytes() + r.rows.Bytes() + 2*r.keys.Bytes())
}

func (j *streamJoin) dropLate(side int, b *batch.Batch, rows []int32) ([]int32, error) {
	if j.interval == nil {
		return rows, nil
	}
	if times := b.Columns[j.sides[side].time]; side == left && j.outer && times.HasNulls() {
		// A row with no time matches nothing, which an outer join must report.
		j.timely = j.timely[:0]
		for _, row := range rows {
			if times.IsNull(int(row)) {
				j.lonely = append(j.lonely, row)
			} else {
				j.timely = append(j.timely, row)
			}
		}
		if err := j.sendLonely(&j.incoming); err != nil {
			return nil, err
		}
		rows = j.timely
	}
	var err error
	j.timely, err = inTime(j.timely[:0], b, rows, j.sides[side].time, j.progress.watermarks[side], j.env)
	return j.timely, err
}

// inTime appends the rows that are behind neither their own watermark nor
// closed, and counts the others.
func inTime(timely []int32, b *batch.Batch, rows []int32, column int, closed batch.Time, env *operator.Env) ([]int32, error) {
	times := b.Columns[column]
	for _, row := range rows {
		switch t := batch.Time(times.Ints[row]); {
		case times.IsNull(int(row)) || t < watermarkOf(b, row):
			env.Late++
		case !inRange(t):
			return nil, errTimeRange
		case t < closed:
			env.Missed++
		default:
			timely = append(timely, row)
		}
	}
	return timely, nil
}

func (j *streamJoin) stampOf(side int, row int32) batch.Time {
	if j.interval == nil {
		return j.age
	}
	return batch.Time(j.incoming.Columns[j.sides[side].time].Ints[row])
}

func (j *streamJoin) probe(side int, rows []int32) error {
	own, other, k := &j.sides[side], &j.sides[1-side], &j.keyers[side]
	if err := k.read(&j.incoming, rows); err != nil {
		return err
	}
	// No key that matches nothing is ever kept, so none is found.
	other.keys.Find(k.operands, k.ids)
	for i, row := range rows {
		if k.ids[i] < 0 {
			continue
		}
		list := other.ofKey[k.ids[i]]
		if j.interval != nil {
			t := j.stampOf(side, row)
			list = list[:countUpTo(list, t.Add(own.upper))]
			list = list[countUpTo(list, t.Add(own.lower)-1):]
		}
		for _, match := range list {
			if err := j.pair(side, row, match.row); err != nil {
				return err
			}
		}
	}
	return j.sendPairs()
}

func countUpTo(list []stamped, limit batch.Time) int {
	if len(list) == 0 || list[len(list)-1].stamp <= limit {
		return len(list)
	}
	return sort.Search(len(list), func(i int) bool { return list[i].stamp > limit })
}

// horizon returns the latest stamp of the rows of a side that can match no more.
func (j *streamJoin) horizon(side int) batch.Time {
	switch other := j.progress.watermarks[1-side]; {
	case other == batch.MaxTime:
		return batch.MaxTime
	case j.interval != nil:
		return shift(other, -j.sides[side].upper-1)
	case j.lifetime > 0:
		return j.age.Add(-j.lifetime)
	default:
		return batch.MinTime
	}
}

// shift is Add for a watermark, which a peer may have put anywhere.
func shift(t batch.Time, d batch.Duration) batch.Time {
	if t == batch.MinTime || t == batch.MaxTime {
		return t
	}
	return max(-2*farTime, min(t, 2*farTime)).Add(d)
}

// keep stores those of the rows that probe has just read that may yet match.
func (j *streamJoin) keep(side int, rows []int32) error {
	own, k, horizon := &j.sides[side], &j.keyers[side], j.horizon(side)
	outer := side == left && j.outer
	kept := j.timely[:0]
	for i, row := range rows {
		if j.stampOf(side, row) > horizon && !k.matchesNothing(i) {
			kept = append(kept, row)
		} else if outer && !j.found[row] {
			j.lonely = append(j.lonely, row)
		}
	}
	if j.timely = kept; len(kept) > 0 {
		keys, err := k.assign(own.keys, &j.incoming, kept)
		if err != nil {
			return err
		}
		own.ofKey = state.Extend(own.ofKey, own.keys.Len())
		for i, row := range kept {
			own.add(keys[i], stamped{j.stampOf(side, row), own.rows.Add(&j.incoming, row)}, outer && j.found[row])
		}
	}
	return j.sendLonely(&j.incoming)
}

func (s *joinSide) add(key int32, row stamped, matched bool) {
	s.ofKey[key] = slices.Insert(s.ofKey[key], countUpTo(s.ofKey[key], row.stamp), row)
	s.stamps.Push(row.stamp, key)
	s.matched = state.Extend(s.matched, s.rows.Rows)
	s.matched[row.row] = matched
	if s.tracker != nil {
		s.arrivals++
		s.identify(row.row, identity{row.stamp, s.arrivals})
		s.tracker.mark(row.row)
	}
}

func (s *joinSide) remove(rows []int32) {
	for _, row := range rows {
		if s.rows.Remove(row); s.tracker != nil {
			s.identities[row].number = 0
		}
	}
}

func (j *streamJoin) advance(side int, p operator.Progress) error {
	before := j.progress.now
	if p = j.progress.advance(side, p); before > 0 {
		j.age += p.Now - before
	}
	for side := range j.sides {
		if err := j.expire(side); err != nil {
			return err
		}
	}
	if j.interval != nil {
		// Rows that are kept may still come out, with their old times.
		for side, watermark := range j.progress.watermarks {
			p.Watermark = min(p.Watermark, shift(watermark, j.sides[side].lower))
		}
	}
	return j.out.Advance(p)
}

func (j *streamJoin) expire(side int) error {
	s, horizon := &j.sides[side], j.horizon(side)
	if !s.stamps.Due(horizon) {
		return nil
	}
	j.unlink(side, horizon)
	if err := j.sendLonely(&s.rows.Batch); err != nil {
		return err
	}
	s.remove(j.expired)
	j.shrunk = true
	return j.charge()
}

// unlink takes the rows with stamps up to horizon from their keys, and lists them in expired.
func (j *streamJoin) unlink(side int, horizon batch.Time) {
	s := &j.sides[side]
	for j.expired = j.expired[:0]; s.stamps.Due(horizon); {
		_, key := s.stamps.Pop()
		row := s.ofKey[key][0].row
		if s.ofKey[key] = dropFirst(s.ofKey[key]); len(s.ofKey[key]) == 0 {
			s.keys.Delete(key)
		}
		if side == left && j.outer && !s.matched[row] {
			j.lonely = append(j.lonely, row)
		}
		j.expired = append(j.expired, row)
	}
}
