package runtime

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/wire"
)

// A message between siblings starts with its kind.
const (
	offerKind   byte = 1 + iota // the cores that its receiver may use
	errandKind                  // number, then the errand
	reportKind                  // number, whether more follows, then a part of the report
	refusalKind                 // number
)

const (
	maxReportBytes = 64 << 20
	// maxQueuedErrands is the most that wait here for one sibling.
	maxQueuedErrands = 256
	// shunning is how long a sibling that failed an errand gets no other.
	shunning = 3 * batch.Second
)

// Sibling is another node of the site, over one link. Each lends the other the
// CPU that it has to spare, by running errands: some blocks of a table, through
// the fragments that read it. Nothing outlasts an errand, so a sibling can come
// or go at any moment, and an errand that fails is run by its sender. It may
// also run instances of keyed operators: see lodging.
type Sibling struct {
	engine *Engine
	name   string
	send   func(pieces ...[]byte)
	ctx    context.Context
	close  context.CancelFunc

	// offered is the cores that it has for this node, unless it is shunned until a time.
	offered      gauge
	shunnedUntil atomic.Int64
	// nanos is the time spent here on its errands.
	nanos atomic.Int64
	queue chan []byte

	lodging lodging

	mu      sync.Mutex
	pending map[uint64]*errand
	last    uint64

	// The rest belongs to the controller.
	lent, granted float64
	lastNanos     int64
}

// AddSibling begins to share work with a node. send joins its pieces into one message, and must not block.
func (e *Engine) AddSibling(name string, send func(pieces ...[]byte)) *Sibling {
	s := &Sibling{engine: e, name: name, send: send, queue: make(chan []byte, maxQueuedErrands), pending: map[uint64]*errand{}}
	s.lodging.lines, s.lodging.lodgers = map[uint64]*remoteLine{}, map[uint64]*lodger{}
	s.ctx, s.close = context.WithCancel(e.ctx)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.siblings = append(e.siblings, s)
	// Rounds that have been resting make an offer at once.
	e.lastRows.Store(int64(now()))
	go s.serve()
	return s
}

// Close gives up the errands that are under way, in both directions.
func (s *Sibling) Close() {
	s.close()
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	s.engine.siblings = slices.DeleteFunc(s.engine.siblings, func(other *Sibling) bool { return other == s })
}

// Receive takes ownership of a message that the sibling sent.
func (s *Sibling) Receive(message []byte) error {
	r := wire.NewReader(message)
	switch kind := r.Byte(); kind {
	case offerKind:
		if cores := r.Float(); cores >= 0 && !math.IsInf(cores, 0) {
			s.offered.set(cores)
		}
	case errandKind:
		select {
		case s.queue <- r.Take(r.Len()):
		default:
			s.send(about(refusalKind, wire.NewReader(message[1:]).Uint()))
		}
	case lodgeKind, requestKind, readKind, evictKind, replyKind, pulseKind, failureKind:
		s.receiveLodging(kind, r)
	case reportKind, refusalKind:
		s.mu.Lock()
		defer s.mu.Unlock()
		number := r.Uint()
		if e := s.pending[number]; e != nil && e.take(kind, r) {
			delete(s.pending, number)
			close(e.done)
		}
	}
	return r.Err()
}

// take reports whether the errand has had its whole answer.
func (e *errand) take(kind byte, r *wire.Reader) bool {
	if kind == refusalKind || len(e.report) > maxReportBytes {
		e.report = nil
		return true
	}
	more, part := r.Bool(), r.Take(r.Len())
	if e.report == nil {
		e.report = part
	} else {
		e.report = append(e.report, part...)
	}
	return !more
}

func (s *Sibling) offer() float64 {
	if now() < batch.Time(s.shunnedUntil.Load()) {
		return 0
	}
	return s.offered.get()
}

func (s *Sibling) dispatch(e *errand, introductions []byte) {
	s.mu.Lock()
	s.last++
	e.number, e.done, s.pending[s.last] = s.last, make(chan struct{}), e
	s.mu.Unlock()
	s.send(about(errandKind, e.number), introductions, e.request)
}

// await returns an errand's report, or nil if it failed or did not come in time.
func (s *Sibling) await(e *errand, deadline time.Time) []byte {
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case <-e.done:
	case <-timer.C:
	case <-s.ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending[e.number] == nil && e.report != nil {
		return e.report
	}
	delete(s.pending, e.number)
	s.shunnedUntil.Store(int64(now().Add(shunning)))
	return nil
}

// serve runs the sibling's errands, one at a time.
func (s *Sibling) serve() {
	shop := newWorkshop(s.engine)
	defer shop.sweep(batch.MaxTime)
	var sweep <-chan time.Time
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-sweep:
			if sweep = nil; shop.sweep(now().Add(-acquaintance)) {
				sweep = time.After(acquaintance.Std())
			}
		case request := <-s.queue:
			if sweep == nil {
				sweep = time.After(acquaintance.Std())
			}
			s.engine.budget.admit(s.ctx, sheddable)
			r := wire.NewReader(request)
			number := r.Uint()
			report, seconds, err := shop.run(r)
			s.nanos.Add(int64(seconds * 1e9))
			s.answer(number, report, err)
		}
	}
}

var errReportTooLarge = errors.New("an errand gave too much output")

func (s *Sibling) answer(number uint64, report []byte, err error) {
	if err == nil && len(report) > maxReportBytes {
		err = errReportTooLarge
	}
	if err != nil {
		s.send(about(refusalKind, number))
		return
	}
	s.sendParts(reportKind, number, report)
}
