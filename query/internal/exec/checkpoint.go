package exec

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/wire"
)

const (
	// State of up to smallState bytes is written whole whenever any of it has
	// changed, and a fifth of that always.
	smallState = 8 << 10
	// A lap begins once a restore needs maxNeeds deltas, and is paced to take no
	// more than about lapDeltas.
	maxNeeds  = 8000
	lapDeltas = 4000
)

// chain is the operator.State of a home.
//
// Every delta holds what has changed. Over a lap of deltas, a sweep also writes
// each item that none of them has held yet, so the deltas from the start of a
// finished lap are all that a restore needs, and hold no row twice. A restore
// ignores what comes before a lap's start, and all sweeps after that lap's end.
//
// Most removals are not written, since they follow from watermarks. Indexes are
// not written either: a restore builds its own, with other ids.
type chain struct {
	parts []part
	// plan is a hash of the steps that have been compiled so far.
	plan   uint32
	finish *finish
	phase  chainPhase
	// small is smallState, except in tests.
	small int

	// number is that of the last delta. needed and lapped are the deltas that a
	// restore needs, and those since the start of the lap, if one is under way.
	number         uint64
	needed, lapped deltas
	// lap counts the laps begun, and peak is the largest state seen in this one.
	lap, peak int
	// swept counts the parts that the lap has finished with.
	swept int

	// marked estimates the items that have changed. savedBytes and savedPositions
	// are as of the last delta.
	marked, savedBytes       int
	savedPositions, position []byte

	writer deltaWriter
	reader deltaReader
}

type chainPhase uint8

const (
	blank chainPhase = iota
	// seeking has been given deltas, but no start of a lap, and filling no end of one.
	seeking
	filling
	complete
	started
)

// deltas counts some deltas, and sums what they cost to restore.
type deltas struct{ count, cost int }

// part is one operator's share in a delta.
type part struct {
	kind      partKind
	signature uint32
	// numbers and flags are its position, which every delta holds in full.
	numbers []*int64
	flags   []*bool
	// store is nil if that is all.
	store store
	// elsewhere says that its keys are in other chains, so that a restore keeps none.
	elsewhere bool
	// saving is the time that its records have taken to write.
	saving time.Duration
}

// store writes and reads the records of one operator.
type store interface {
	// size returns the bytes held, and whether there is news besides marked items.
	size() (bytes int, news bool)
	// save writes what has changed.
	save(w *deltaWriter)
	// sweep writes what the lap still lacks while the budget lasts, and reports whether that was all.
	sweep(w *deltaWriter) bool
	// restore applies one record, and charges for it.
	restore(tag recordTag, r *deltaReader) error
	// settle follows each delta that leaves the state whole.
	settle() error
	// discard undoes all restoring.
	discard() error
}

// note adds a step to the hash of the plan. Its inputs have been added already.
func (c *chain) note(n *plan.Node, inputs []stream) {
	step := *n
	step.Inputs = nil
	text, _ := json.Marshal(step) // A literal that JSON cannot hold leaves only the types.
	for _, in := range inputs {
		for _, t := range in.types {
			text = append(text, byte(t))
		}
	}
	c.plan = crc32.Update(c.plan, castagnoli, append(text, 0xff))
}

// add takes an operator of the step last noted. A nil chain ignores it.
func (c *chain) add(p part) {
	if c != nil {
		p.signature = c.plan
		c.parts = append(c.parts, p)
	}
}

func times(list ...*batch.Time) (numbers []*int64) {
	for _, t := range list {
		numbers = append(numbers, (*int64)(t))
	}
	return numbers
}

func (p *part) appendPosition(to []byte) []byte {
	for _, number := range p.numbers {
		to = wire.AppendInt(to, *number)
	}
	for _, flag := range p.flags {
		to = wire.AppendBool(to, *flag)
	}
	return to
}

func (c *chain) positions(to []byte) []byte {
	for i := range c.parts {
		to = c.parts[i].appendPosition(to)
	}
	return to
}

// measure returns the size of the state, and an estimate of how much has changed.
func (c *chain) measure() (held, changed int) {
	const itemBytes = 64
	news := c.marked > 0
	for i := range c.parts {
		if s := c.parts[i].store; s != nil {
			bytes, more := s.size()
			held, news = held+bytes, news || more
		}
	}
	if news {
		changed = 1 + min(held, max(itemBytes*c.marked, held-c.savedBytes))
	}
	return held, changed
}

func (c *chain) Changed() int {
	_, changed := c.measure()
	if c.position = c.positions(c.position[:0]); !bytes.Equal(c.position, c.savedPositions) {
		changed += len(c.position)
	}
	return changed
}

func (c *chain) markSaved() {
	c.savedBytes, _ = c.measure()
	c.marked, c.savedPositions = 0, c.positions(c.savedPositions[:0])
}

// start ends the time for restoring.
func (c *chain) start() error {
	if c.phase == seeking || c.phase == filling {
		return errors.New("the query's saved state is incomplete: some of its checkpoints were not restored")
	}
	c.phase = started
	return nil
}

// admit comes before any input. A nil chain admits all.
func (c *chain) admit() error {
	if c == nil || c.phase == started && !c.finish.enough {
		return nil
	}
	if err := c.start(); err != nil || !c.finish.enough {
		return err
	}
	return operator.ErrEnough
}

func (c *chain) wantsLap(held, changed int) bool {
	if c.number == 0 || held <= c.small/5 || held <= c.small && changed > 0 {
		return true
	}
	return c.lapped.count == 0 && (2*changed >= held || c.needed.cost > held || c.needed.count >= maxNeeds)
}

// budget returns how much to sweep in a delta whose changes cost so much. Twice
// as much keeps a lap to 1.5 times the state, and a chain to two laps.
func (c *chain) budget(held, changes int) int {
	c.peak = max(c.peak, held)
	budget := max(2*changes, 2*c.small, c.peak/lapDeltas)
	if c.needed.cost > 4*held {
		// Most of the state has gone, and the chain should soon follow it.
		return max(budget, min(c.needed.cost/16, 512*c.small))
	}
	return budget
}

func (c *chain) Checkpoint(to []byte) ([]byte, int, error) {
	if err := c.start(); err != nil {
		return to, 0, err
	}
	held, changed := c.measure()
	var flags byte
	if c.wantsLap(held, changed) {
		flags, c.lapped, c.lap, c.peak, c.swept = lapBegins, deltas{}, c.lap+1, 0, 0
	}
	c.number++
	w, first := &c.writer, len(to)
	w.begin(wire.AppendUint(append(to, deltaVersion, 0), c.number), first, c.lap)
	w.bytes = wire.AppendUint(w.bytes, uint64(len(c.parts)))
	for i := range c.parts {
		p := &c.parts[i]
		w.bytes = p.appendPosition(binary.LittleEndian.AppendUint32(append(w.bytes, byte(p.kind)), p.signature))
		if p.store != nil {
			p.write(w, func() { p.store.save(w) })
		}
	}
	lapping := flags == lapBegins || c.lapped.count > 0
	// In the first delta, everything is a change.
	if lapping && (c.number == 1 || c.sweep(w.cost()+c.budget(held, w.cost()))) {
		flags |= lapEnds
	}
	c.count(w.cost(), lapping, flags&lapEnds != 0)
	c.markSaved()
	delta, err := w.end()
	if err != nil {
		return to, 0, err
	}
	delta[first+1] = flags
	delta = binary.LittleEndian.AppendUint32(delta, uint32(c.needed.count))
	delta = binary.LittleEndian.AppendUint64(delta, uint64(c.needed.cost))
	return binary.LittleEndian.AppendUint32(delta, crc32.Checksum(delta[first:], castagnoli)), c.needed.count, nil
}

func (c *chain) sweep(limit int) (finished bool) {
	c.writer.limit = limit
	for i := range c.parts {
		p := &c.parts[i]
		done := i == c.swept
		if p.store != nil {
			p.write(&c.writer, func() { done = done && p.store.sweep(&c.writer) })
		}
		if done {
			c.swept++
		}
	}
	return c.swept == len(c.parts)
}

func (p *part) write(w *deltaWriter, records func()) {
	p.saving -= stopwatch()
	w.records(records)
	p.saving += stopwatch()
}

func (c *chain) count(cost int, lapping, lapEnded bool) {
	c.needed = deltas{c.needed.count + 1, c.needed.cost + cost}
	if lapping {
		c.lapped = deltas{c.lapped.count + 1, c.lapped.cost + cost}
	}
	if lapEnded {
		c.needed, c.lapped = c.lapped, deltas{}
	}
}
