package exec

import (
	"math/bits"
	"slices"

	"github.com/weir-stream/weir/query/internal/exec/accum"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// A sweep writes up to firstMembers of each set along with its group, and the
// rest laterMembers at a time.
const (
	firstMembers = 32
	laterMembers = 1024
)

// tracker knows which items of one table the next delta, and the current lap,
// have yet to write. A nil tracker, as without Env.Durable, ignores marks.
type tracker struct {
	chain    *chain
	dirty    state.Bits
	hasDirty bool

	// The rest is of this lap: the items written in it, and the next to sweep.
	lap     int
	written state.Bits
	next    int32
	// large lists swept items whose sets are not done. depth is how far the last has come.
	large []int32
	depth int
}

// table is what a tracker needs to know of its items.
type table struct {
	// ids bounds their ids. holds, unless nil, says which of those are in use.
	ids   int
	holds func(id int32) bool
	// members, if items have sets, gives the size of an item's largest.
	members func(id int32) int
	// write writes one record.
	write func(ids []int32, slice accum.Slice)
}

func (t *tracker) mark(id int32) {
	if t != nil {
		t.hasDirty = true
		t.chain.marked += t.dirty.Add(id)
	}
}

func (t *tracker) markAll(ids []int32) {
	if t == nil {
		return
	}
	added := 0
	for _, id := range ids {
		added += t.dirty.Add(id)
	}
	t.hasDirty, t.chain.marked = true, t.chain.marked+added
}

func (t *tracker) markRange(from, to int) {
	for id := from; t != nil && id < to; id++ {
		t.mark(int32(id))
	}
}

// reset is for a table that has been emptied.
func (t *tracker) reset() {
	if t != nil {
		*t = tracker{chain: t.chain, dirty: t.dirty[:0], written: t.written[:0]}
	}
}

func (t *tracker) enter(lap int) {
	if t.lap != lap {
		t.lap, t.written, t.next, t.large, t.depth = lap, t.written[:0], 0, nil, 0
	}
}

func (items *table) put(ids []int32, slice accum.Slice) []int32 {
	if items.holds != nil {
		ids = slices.DeleteFunc(ids, func(id int32) bool { return !items.holds(id) })
	}
	if len(ids) > 0 {
		items.write(ids, slice)
	}
	return ids
}

// save writes the marked items, in order of id so that memory is read forwards.
func (t *tracker) save(w *deltaWriter, items table) {
	if t == nil || !t.hasDirty {
		return
	}
	t.enter(w.lap)
	t.hasDirty, t.written = false, state.Extend(t.written, len(t.dirty))
	ids := w.ids[:0]
	for i, word := range t.dirty {
		if word == 0 {
			continue
		}
		if len(ids) > chunkRows-64 {
			ids = items.put(ids, accum.Slice{})[:0]
		}
		t.dirty[i], t.written[i] = 0, t.written[i]|word
		for ; word != 0; word &= word - 1 {
			ids = append(ids, int32(64*i+bits.TrailingZeros64(word)))
		}
	}
	w.ids = items.put(ids, accum.Slice{})
}

// sweep writes items that the lap lacks while the budget lasts, and reports
// whether it has written all. Items with sets are written even if they have
// changed in the lap, since a change holds only new members.
func (t *tracker) sweep(w *deltaWriter, items table) bool {
	t.enter(w.lap)
	for n := 8; ; {
		if items.members == nil {
			t.next = t.written.NextAbsent(t.next)
		}
		before := w.cost()
		switch {
		case len(t.large) == 0 && int(t.next) >= items.ids:
			return true
		case before >= w.limit:
			return false
		case len(t.large) > 0:
			t.sweepLarge(w, &items)
		default:
			t.sweepNext(w, &items, n)
			// Items differ in size by thousands of times.
			n = max(1, min(4*n, chunkRows, n*(w.limit-w.cost())/(1+w.cost()-before)))
		}
	}
}

func (t *tracker) sweepNext(w *deltaWriter, items *table, n int) {
	ids := w.ids[:0]
	for ; len(ids) < n && int(t.next) < items.ids; t.next++ {
		if items.members != nil || !t.written.Has(t.next) {
			ids = append(ids, t.next)
		}
	}
	// Ids that are out of use take time as well.
	w.limit -= len(ids)
	w.ids = items.put(ids, accum.Slice{To: firstMembers})
	if items.members == nil {
		return
	}
	for _, id := range w.ids {
		if items.members(id) > firstMembers {
			t.large, t.depth = append(t.large, id), firstMembers
		}
	}
}

func (t *tracker) sweepLarge(w *deltaWriter, items *table) {
	last := len(t.large) - 1
	id := t.large[last]
	w.ids = items.put(append(w.ids[:0], id), accum.Slice{From: t.depth, To: t.depth + laterMembers})
	if t.depth += laterMembers; len(w.ids) == 0 || t.depth >= items.members(id) {
		t.large, t.depth = t.large[:last], firstMembers
	}
}
