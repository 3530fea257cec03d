package runtime

import (
	"math"
	"slices"
	"sync"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/sic"
)

// parcel is some output, and the marker and ledger entries that speak of it.
type parcel struct {
	messages [][]byte
	marker   marker
	ledger   sic.Ledger
	made     batch.Time
	// expires is when its rows are shed if they have not left, or MaxTime.
	expires batch.Time
}

// outlet is the sending end of an edge. What credit does not cover waits here.
//
// Rows that can be shed are let out only a few round trips' worth at a time, since
// on a link that slows down they could be neither hurried nor taken back. If they
// wait too long they are shed here, and their marker says so.
type outlet struct {
	deliver func(message []byte)

	mu      sync.Mutex
	waiting []parcel
	// made, delivered and credited are totals of bytes. Those that are waiting count in held.
	made, held, delivered, credited int64
	// kept is the count in the latest marker to leave, and shed what must come off it.
	kept, shed int64
	// receipts are the points at which the receiver will give credit, oldest first.
	receipts    []receipt
	lastReceipt int64
	// quickest is the shortest time that credit has taken, and so the path's own delay.
	quickest batch.Duration
	// drainRate is the bytes a second that were credited while the latest receipt was out.
	drainRate float64
	// makeRate is the bytes a second that had lately been made by madeAt.
	makeRate float64
	madeAt   batch.Time
}

type receipt struct {
	through, creditedThen int64
	made, left            batch.Time
}

func (r receipt) rateIfCredited(at batch.Time) float64 {
	return float64(r.through-r.creditedThen) / max(1, between(r.left, at)).Seconds()
}

func (o *outlet) send(p parcel) {
	o.mu.Lock()
	defer o.mu.Unlock()
	const memory = 0.5 // seconds
	o.makeRate, o.madeAt = o.makeRate*math.Exp(-max(0, between(o.madeAt, p.made)).Seconds()/memory), p.made
	for _, message := range p.messages {
		o.makeRate += float64(len(message)) / memory
		o.made += int64(len(message))
		o.held += int64(len(message))
	}
	o.waiting = append(o.waiting, p)
	o.drain(p.made)
}

// credit reports whether the outlet was full.
func (o *outlet) credit(bytes int, at batch.Time) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	wasFull := o.outstanding() >= edgeCredit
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

func (o *outlet) outstanding() int64 { return o.held + o.delivered - o.credited }

func (o *outlet) full() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.outstanding() >= edgeCredit
}

func (o *outlet) drain(at batch.Time) {
	sent := 0
	for sent < len(o.waiting) && o.release(&o.waiting[sent], at) {
		sent++
	}
	o.waiting = slices.Delete(o.waiting, 0, sent)
}

// release sends what it may of a parcel, and reports whether that was all.
func (o *outlet) release(p *parcel, at batch.Time) bool {
	window := int64(edgeCredit)
	if at >= p.expires && len(p.messages) > 0 {
		for _, message := range p.messages {
			o.held -= int64(len(message))
		}
		p.messages, p.marker.cause = nil, fullEdge
		p.ledger.ShedAll()
		o.shed += p.marker.counts.Kept - o.kept
	} else if p.expires != batch.MaxTime && len(p.messages) > 0 {
		const leastWindow, slack = 2 * creditStep, 50 * batch.Millisecond
		window = min(window, leastWindow+int64(o.makeRate*(2*o.quickest+slack).Seconds()))
	}
	for o.delivered-o.credited < window {
		var message []byte
		if len(p.messages) > 0 {
			// A parcel goes whole or not at all.
			message, p.messages, p.expires = p.messages[0], p.messages[1:], batch.MaxTime
			o.held -= int64(len(message))
		}
		last := len(p.messages) == 0
		if last {
			o.kept = p.marker.counts.Kept
			p.marker.counts.Kept -= o.shed
			message = p.ledger.Drain(p.marker.append(slices.Grow(message, markerRoom)))
		}
		if o.delivered += int64(len(message)); o.delivered-o.lastReceipt >= creditStep {
			o.receipts, o.lastReceipt = append(o.receipts, receipt{o.delivered, o.credited, p.made, at}), o.delivered
		}
		if o.deliver(message); last {
			return true
		}
	}
	return false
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
func (o *outlet) flow(at batch.Time) flow {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.drain(at)
	f := flow{made: o.made, quickest: o.quickest, drainRate: o.drainRate}
	if len(o.receipts) > 0 {
		// An edge that has just slowed down shows in the receipt that has not come.
		atBest := o.receipts[0].rateIfCredited(at)
		if f.delay = max(1, between(o.receipts[0].made, at)); f.drainRate == 0 || atBest < f.drainRate {
			f.drainRate = atBest
		}
	}
	return f
}
