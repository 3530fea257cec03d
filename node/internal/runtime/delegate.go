package runtime

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/internal/wire"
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

// errand is a run of a wave's blocks, for one node to take through the wave's cursors.
type errand struct {
	// sibling is nil for this node's own share.
	sibling *Sibling
	// request has the blocks from blocksAt on. skipped rows were passed over before or among them.
	request       []byte
	blocksAt      int
	rows, skipped int64

	// The sibling's lock guards these.
	number uint64
	report []byte
	done   chan struct{}
}

// delegate reads a wave into errands, in order, and sends all but the last to siblings.
func (f *feed) delegate(w *wave) (errands []*errand) {
	plan, rate := f.engine.sharing.Load(), f.arrivals.perSecond.get()
	if f.delegating = plan != nil && f.portable.Load() && !f.canWait && rate > 0; !f.delegating {
		f.closeShop()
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
	if e := f.pack(w); e != nil {
		errands = append(errands, e)
	}
	return errands
}

// closeShop frees what the feed keeps for errands.
func (f *feed) closeShop() {
	if f.shop != nil {
		f.shop.sweep(batch.MaxTime)
	}
	f.met, f.shop = nil, nil
}

// pack reads blocks into an errand, or returns nil if there are none.
func (f *feed) pack(w *wave) *errand {
	if f.packer == nil {
		f.packer = newLane(f, -1)
	}
	began, l := time.Now(), f.packer
	e := &errand{request: f.appendErrandHead(nil, w)}
	e.blocksAt = len(e.request)
	for len(e.request) < maxErrandBytes {
		if _, found := f.next(w, l); !found {
			break
		}
		e.request, e.rows, e.skipped = l.block.Pack(e.request), e.rows+int64(l.block.Rows), e.skipped+l.skipped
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
			to = clock.append(wire.AppendInt(to, int64(clock.delay)))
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
		if text, err := json.Marshal(c.introduction()); err == nil {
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

// shippingCost returns the seconds that it takes to give a sibling one row.
func (f *feed) shippingCost() float64 { return f.packing.get() + f.rowBytes.get()*secondsPerByte }

// stretchFor returns the Stretch of a lane's next block.
func (f *feed) stretchFor(w *wave, l *lane) int {
	if f.keyed && w.most > 0 || l == f.packer && !f.table.Generated() {
		return 1
	}
	// Half a batch is expected to be drawn, so that chance never overfills one.
	return int(shed.KeepAll / 2 / max(w.most, 1))
}
