package runtime

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/shedding"
)

const (
	// sharedTick is the tick of a feed that sends errands, each of which has a cost of its own.
	sharedTick = 100 * time.Millisecond
	// leastErrand is about the seconds of work that are worth sending.
	leastErrand    = 2e-3
	maxErrandBytes = 4 << 20
	errandPatience = time.Second
	// secondsPerByte is about what sending text to a sibling costs.
	secondsPerByte = 1.5e-9
)

// sharing says which part of its portable feeds' rows a node gives each sibling. It never changes.
type sharing struct {
	siblings  []*Sibling
	fractions []float64
	// span is the most arrival time that one wave takes.
	span batch.Duration
}

// errand is a run of a wave's blocks, for one sibling to take through the wave's cursors.
type errand struct {
	sibling *Sibling
	request []byte
	rows    int64

	// The sibling's lock guards these.
	number uint64
	report []byte
	done   chan struct{}
}

// delegate sends the first rows of a wave to siblings, and limits the wave to this node's share of the rest.
func (f *feed) delegate(w *wave) (errands []*errand) {
	plan, rate := f.engine.sharing.Load(), f.arrivals.perSecond.get()
	if f.delegating = plan != nil && f.portable.Load() && !f.canWait && rate > 0; !f.delegating {
		f.met = nil
		return nil
	}
	const mostPieces, slack = 256, 0.1
	lag := between(f.reader.Through(w.now), w.now)
	rows := rate * max(min(lag, plan.span), batch.DurationOf(busyTick)).Seconds()
	// A cheap wave goes to few nodes, picked so that each gets its share in the long run.
	pieces, offset := math.Ceil(min(rows*f.keptCost.get()/leastErrand, mostPieces)+1e-9), rand.Float64()
	until, given, before := w.until, 0.0, 0.0
	w.limit = math.MaxInt
	for i, s := range plan.siblings {
		given += plan.fractions[i]
		upTo := math.Floor(given*pieces + offset)
		w.until = min(until, f.row+int64(rows*(upTo-before)/pieces))
		if before = upTo; s.offer() == 0 {
			continue
		}
		if e := f.pack(w); e != nil {
			e.sibling, errands = s, append(errands, e)
			s.dispatch(e, f.introduce(s, w.now))
		}
	}
	own := max(0, 1-before/pieces)
	if lag <= plan.span {
		own += slack
	}
	w.until = min(until, f.row+1+int64(rows*own))
	w.timing.next, w.booking.next = w.blocks, w.blocks
	return errands
}

// pack reads blocks into an errand, or returns nil if there are none.
func (f *feed) pack(w *wave) *errand {
	if f.packer == nil {
		f.packer = newLane(f, -1)
	}
	began, l := time.Now(), f.packer
	e := &errand{request: f.appendErrandHead(nil, w)}
	// Whether a row is late depends on all before it, so the clocks run here.
	timed := make([]bool, len(f.columns))
	for column, clock := range f.clocks {
		timed[column] = clock != nil
	}
	for len(e.request) < maxErrandBytes {
		if _, found := f.next(w, l); !found {
			break
		}
		if slices.Contains(timed, true) {
			l.decode(w, timed)
			l.observe(w)
		}
		f.bookSkipped(w, l)
		e.request, e.rows = l.block.Pack(e.request), e.rows+int64(l.block.Rows)
	}
	if e.rows == 0 {
		return nil
	}
	const smoothing = 0.1
	cost, old := time.Since(began).Seconds()/float64(e.rows), f.packing.get()
	f.packing.set(old + smoothing*(min(cost, 2*old+f.keptCost.get())-old))
	return e
}

// appendErrandHead appends what a workshop needs besides the blocks.
func (f *feed) appendErrandHead(to []byte, w *wave) []byte {
	to = wire.AppendUint(wire.AppendText(wire.AppendUint(to, f.id), f.table.key), uint64(w.most))
	to = wire.AppendUint(appendTime(to, w.now), uint64(len(f.clocks)))
	for _, clock := range f.clocks {
		if to = wire.AppendBool(to, clock != nil); clock != nil {
			to = appendTime(appendTime(appendTime(wire.AppendInt(to, int64(clock.delay)), clock.latest), clock.nextAhead), clock.lastAhead)
		}
	}
	to = wire.AppendUint(to, uint64(len(f.cursors)))
	for _, c := range f.cursors {
		to = wire.AppendUint(wire.AppendUint(wire.AppendUint(to, c.id), uint64(c.rate)), uint64(c.noted))
		to = c.next.counts.append(appendTime(appendTime(to, c.from), c.next.watermark))
	}
	return to
}

// introduce returns the fragments that a workshop may not know.
func (f *feed) introduce(s *Sibling, at batch.Time) []byte {
	if f.met == nil {
		f.met = map[*Sibling]meeting{}
	}
	for other, m := range f.met {
		if between(m.at, at) > acquaintance/2 || other.shunnedUntil.Load() > int64(m.at) {
			delete(f.met, other)
		}
	}
	known, count, list := f.met[s].cursors, uint64(0), []byte(nil)
	for i, c := range f.cursors {
		if i < len(known) && known[i] == c || slices.Contains(known, c) {
			continue
		}
		// A fragment that JSON cannot hold is unknown to the sibling, which then refuses.
		if text, err := json.Marshal(introduction{c.spec.Fragment, c.spec.Options}); err == nil {
			count, list = count+1, wire.AppendText(wire.AppendUint(list, c.id), string(text))
		}
	}
	f.met[s] = meeting{f.cursors, at}
	return append(wire.AppendUint(nil, count), list...)
}

// meeting is the cursors of a feed's last errand for a sibling.
type meeting struct {
	cursors []*Cursor
	at      batch.Time
}

// gather books a wave's errands, and runs here those that failed.
func (f *feed) gather(w *wave, errands []*errand) {
	deadline := time.Now().Add(errandPatience)
	// An errand's rows come before those of this node's lanes.
	own := make([][][]byte, len(f.cursors))
	for i, c := range f.cursors {
		own[i], c.output = c.output, nil
	}
	for _, e := range errands {
		report, err := e.sibling.await(e, deadline), error(nil)
		if report == nil {
			report, err = f.redo(w, e)
		}
		if err == nil {
			err = f.bookReport(wire.NewReader(report))
		}
		if w.rows += e.rows; err != nil {
			w.err = errors.Join(w.err, fmt.Errorf("rows that went to another node cannot be accounted for: %w", err))
		}
	}
	for i, c := range f.cursors {
		c.output = append(c.output, own[i]...)
	}
}

func (f *feed) redo(w *wave, e *errand) ([]byte, error) {
	shop := newWorkshop(f.engine)
	defer shop.sweep(batch.MaxTime)
	b := shop.newBench(f.id, f.table)
	for _, c := range f.cursors {
		if err := b.meet(c.id, introduction{c.spec.Fragment, c.spec.Options}); err != nil {
			return nil, err
		}
	}
	const noIntroductions = 0
	report, seconds, err := shop.run(wire.NewReader(append([]byte{noIntroductions}, e.request...)))
	w.seconds += seconds
	return report, err
}

func (f *feed) bookReport(r *wire.Reader) error {
	if took, rows := time.Duration(readCount(r)), readCount(r); r.Err() == nil {
		f.decoding.observe(took, int(rows))
	}
	for _, c := range f.cursors {
		added, took := readCounts(r), time.Duration(readCount(r))
		c.next.counts.add(added)
		c.seconds += c.work.observe(took, int(added.Kept))
		c.next.since, c.seenUntil = min(c.next.since, readTime(r)), max(c.seenUntil, readTime(r))
		c.uncut = c.uncut || added.Offered > 0
		c.ledger.Read(r, c.spec.Fragment.Scan.Grain)
		for range r.Count() {
			if note := r.Text(); !slices.Contains(c.next.notes, note) {
				c.note(note)
			}
		}
		for range r.Count() {
			c.output = append(c.output, r.Take(r.Count()))
		}
		if failure := r.Text(); failure != "" && !c.stopped.Load() {
			c.fail(errors.New(failure))
		}
	}
	return r.Err()
}

// shippingCost returns the seconds that it takes to give a sibling one row.
func (f *feed) shippingCost() float64 { return f.packing.get() + f.rowBytes.get()*secondsPerByte }

// stretchFor returns the Stretch of a lane's next block.
func (f *feed) stretchFor(w *wave, l *lane) int {
	if f.keyed || l == f.packer && !f.table.Generated() {
		return 1
	}
	// Half a batch is expected to be drawn, so that chance never overfills one.
	return int(shedding.KeepAll / 2 / max(w.most, 1))
}
