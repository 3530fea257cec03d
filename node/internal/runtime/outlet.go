package runtime

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/ledger"
	"github.com/weir-stream/weir/internal/shed"
)

// parcel is some output, and the marker and ledger entries that speak of it.
// Its home applies it whole or not at all.
type parcel struct {
	messages [][]byte
	marker   marker
	ledger   ledger.Ledger
	made     batch.Time
	// expires is when its rows are shed if they have not left, or MaxTime.
	expires batch.Time
	// place is set if the parcel ends at a cut.
	place *place
	// last says that the cursor has ended.
	last bool
}

// Outlet is the sending end of an edge. It outlives both the edge's connections
// and its cursors. What credit does not cover waits here.
//
// Rows that can be shed are let out only a few round trips' worth at a time, since
// on a link that slows down they could be neither hurried nor taken back. If they
// wait too long they are shed here, and their marker says so.
type Outlet struct {
	// limit is the highest shed.Rate that the home can use.
	limit atomic.Uint32
	// fresh asks the cursor for a marker, since a new connection has had none.
	fresh atomic.Bool
	own   bool
	guest *Guest

	mu sync.Mutex
	// deliver is nil without a connection, which was last so at lostAt.
	deliver func(message []byte)
	lostAt  batch.Time
	// cursor is the one whose parcels count, and ended says that none need follow it.
	cursor *Cursor
	ended  bool
	// waiting have yet to be packed, and leaving is the rest of the one that was last.
	waiting []parcel
	leaving [][]byte
	leftAt  batch.Time
	backlog backlog
	savedAt batch.Time
	// resent and reread count the connections that began in the backlog, and before it.
	resent, reread int64
	// trouble is a note for the next marker.
	trouble string

	// made and held are totals of bytes; held counts those that are waiting or leaving.
	made, held int64
	// reckoned is what its guest has been charged for.
	reckoned int64
	// kept is the count in the latest marker to leave, and shed what must come off it.
	kept, shed int64
	// makeRate is the bytes a second that had lately been made by madeAt.
	makeRate float64
	madeAt   batch.Time
	path
}

// path is what is known of one connection.
type path struct {
	// delivered and credited are totals of bytes.
	delivered, credited int64
	// receipts are the points at which the receiver will give credit, oldest first.
	receipts    []receipt
	lastReceipt int64
	// quickest is the shortest time that credit has taken, and so the path's own delay.
	quickest batch.Duration
	// drainRate is the bytes a second that were credited while the latest receipt was out.
	drainRate float64
	silence   silence
}

type receipt struct {
	through, creditedThen int64
	made, left            batch.Time
}

func (r receipt) rateIfCredited(at batch.Time) float64 {
	return float64(r.through-r.creditedThen) / max(1, between(r.left, at)).Seconds()
}

// send reports whether the cursor is to go on.
func (o *Outlet) send(from *Cursor, p parcel) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.cursor != from {
		return false
	}
	const memory = 0.5 // seconds
	o.makeRate, o.madeAt = o.makeRate*math.Exp(-max(0, between(o.madeAt, p.made)).Seconds()/memory), p.made
	size := sizeOf(p.messages)
	o.makeRate, o.made, o.held = o.makeRate+float64(size)/memory, o.made+size, o.held+size
	o.waiting, o.ended = append(o.waiting, p), p.last
	o.drain(p.made)
	return o.cursor == from
}

func sizeOf(messages [][]byte) (bytes int64) {
	for _, message := range messages {
		bytes += int64(len(message))
	}
	return bytes
}

// Credit implements Upstream.
func (o *Outlet) Credit(bytes int) {
	if o.credit(bytes, now()) {
		o.nudge()
	}
}

// Limit implements Upstream.
func (o *Outlet) Limit(rate shed.Rate) {
	o.limit.Store(uint32(min(max(rate, 1), shed.KeepAll)))
}

func (o *Outlet) nudge() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.cursor != nil {
		o.cursor.nudge()
	}
}

// credit reports whether the outlet was full.
func (o *Outlet) credit(bytes int, at batch.Time) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	wasFull := o.outstanding() >= edgeCredit
	o.hear(at)
	o.credited = min(o.credited+int64(bytes), o.delivered)
	for len(o.receipts) > 0 && o.receipts[0].through <= o.credited {
		took := max(1, between(o.receipts[0].left, at))
		if o.quickest == 0 || took < o.quickest {
			o.quickest = took
		}
		o.drainRate, o.receipts = o.receipts[0].rateIfCredited(at), o.receipts[1:]
	}
	o.drain(at)
	return wasFull
}

func (o *Outlet) outstanding() int64 { return o.held + o.delivered - o.credited }

func (o *Outlet) full() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.outstanding() >= edgeCredit || o.backlog.held() >= mostHeldBytes+o.backlog.unsent() || o.pressed()
}

// drain sends what credit allows. Without a connection, all goes to the backlog.
func (o *Outlet) drain(at batch.Time) {
	for o.deliver == nil && len(o.waiting) > 0 {
		o.pack()
	}
	open := o.deliver != nil && !o.silent(at)
	for open && (len(o.leaving) > 0 || o.takeNext(at)) && o.delivered-o.credited < edgeCredit {
		message := o.leaving[0]
		o.leaving, o.held = o.leaving[1:], o.held-int64(len(message))
		if o.delivered += int64(len(message)); o.delivered-o.lastReceipt >= creditStep {
			o.receipts, o.lastReceipt = append(o.receipts, receipt{o.delivered, o.credited, o.leftAt, at}), o.delivered
		}
		o.deliver(message)
	}
	o.relieve(at)
	o.reckon()
}

// takeNext fills leaving, if anything may leave.
func (o *Outlet) takeNext(at batch.Time) bool {
	b := &o.backlog
	if o.leaving, o.leftAt = nil, at; b.unsent() == 0 && len(o.waiting) > 0 && o.mayLeave(&o.waiting[0], at) {
		o.leftAt = o.waiting[0].made
		o.leaving = o.pack()
	}
	if b.unsent() > 0 && o.delivered-o.credited < edgeCredit {
		next, err := b.get(b.sent.number + 1)
		if err != nil {
			o.trouble = "output that was kept for this query cannot be read, so its table is read again: " + err.Error()
			o.rewind(b.sent)
			return false
		}
		o.leaving, b.sent = next.messages, next.place
	}
	o.held += sizeOf(o.leaving)
	return len(o.leaving) > 0
}

// mayLeave sheds a parcel's rows if they have expired, and reports whether there is room for it.
func (o *Outlet) mayLeave(p *parcel, at batch.Time) bool {
	window := int64(edgeCredit)
	if at >= p.expires && len(p.messages) > 0 {
		o.held -= sizeOf(p.messages)
		p.messages, p.marker.cause = nil, fullEdge
		p.ledger.ShedAll()
		o.shed += p.marker.counts.Kept - o.kept
	} else if p.expires != batch.MaxTime && len(p.messages) > 0 {
		const leastWindow, slack = 2 * creditStep, 50 * batch.Millisecond
		window = min(window, leastWindow+int64(o.makeRate*(2*o.quickest+slack).Seconds()))
	}
	return o.delivered-o.credited < window
}

// pack gives the first waiting parcel its final form. One that ends at a cut
// goes to the backlog, and any other is returned.
func (o *Outlet) pack() [][]byte {
	p := o.waiting[0]
	o.waiting, o.held = slices.Delete(o.waiting, 0, 1), o.held-sizeOf(p.messages)
	m := &p.marker
	o.kept = m.counts.Kept
	m.counts.Kept -= o.shed
	m.lineage, m.resent, m.reread = o.backlog.latest.lineage, o.resent, o.reread
	if o.trouble != "" && len(m.notes) < maxNotes {
		m.notes, o.trouble = append(m.notes, o.trouble), ""
	}

	if len(p.messages) == 0 {
		p.messages = [][]byte{nil}
	}
	last := len(p.messages) - 1
	for i := range last {
		p.messages[i] = append(p.messages[i], continued)
	}
	p.messages[last] = p.ledger.Drain(m.append(slices.Grow(p.messages[last], markerRoom)))
	if p.place == nil {
		p.messages[last] = append(p.messages[last], whole)
		return p.messages
	}
	if !p.place.heldBack {
		p.place.counts = m.counts
	}
	o.backlog.add(cut{*p.place, p.messages})
	return nil
}

// flow is how an edge is coping.
type flow struct {
	made int64
	// delay is how long the oldest rows have been on their way, and is 0 if none are.
	delay, quickest batch.Duration
	// drainRate is in bytes a second.
	drainRate float64
}

// flow sheds what has expired, and returns the edge's state.
func (o *Outlet) flow(at batch.Time) flow {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.drain(at)
	f := flow{made: o.made, quickest: o.quickest, drainRate: o.drainRate}
	if len(o.receipts) > 0 && o.silence.left == 0 {
		// An edge that has just slowed down shows in the receipt that has not come.
		atBest := o.receipts[0].rateIfCredited(at)
		if f.delay = max(1, between(o.receipts[0].made, at)); f.drainRate == 0 || atBest < f.drainRate {
			f.drainRate = atBest
		}
	}
	return f
}
