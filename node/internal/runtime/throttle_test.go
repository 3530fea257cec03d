package runtime

import (
	"testing"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/ledger"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/wire"
)

// sender is a cursor reduced to its throttle and its outlet.
type sender struct {
	outlet   Outlet
	throttle throttle
	// demand is the bytes a second that it would send without shedding.
	demand, keep, kept float64
	owed               int
}

type packet struct {
	from  *sender
	bytes int
	left  float64
	at    batch.Time
}

// link carries its senders' messages in order, at a set speed, in virtual time.
type link struct {
	senders []*sender
	queue   []packet
	clock   batch.Time
}

// run returns the longest that a message took, and leaves each sender's mean keep rate in kept.
func (l *link) run(bytesPerSecond float64, length batch.Duration) (longest batch.Duration) {
	const tick, wave = 5 * batch.Millisecond, 50 * batch.Millisecond
	for _, s := range l.senders {
		s.kept = 0
	}
	for end := l.clock.Add(length); l.clock < end; l.clock = l.clock.Add(tick) {
		for _, s := range l.senders {
			if l.clock.Floor(wave) != l.clock {
				break
			}
			s.throttle.step(l.clock, s.outlet.flow(l.clock), s.keep, plan.Options{Weight: 1, MaxLag: 2 * batch.Second})
			if s.keep = s.throttle.ceiling; s.throttle.stalled || s.outlet.full() {
				s.keep = 0
			}
			s.kept += s.keep * wave.Seconds() / length.Seconds()
			p := parcel{made: l.clock, expires: l.clock.Add(batch.Second)}
			if s.keep > 0 {
				p.messages = [][]byte{make([]byte, int(s.keep*s.demand*wave.Seconds()))}
			}
			if len(p.messages) > 0 || l.clock.Floor(batch.Second) == l.clock {
				s.outlet.send(nil, p)
			}
		}
		for room := bytesPerSecond * tick.Seconds(); room > 0 && len(l.queue) > 0; {
			p := &l.queue[0]
			if p.left, room = p.left-room, room-p.left; p.left > 0 {
				break
			}
			longest, l.queue = max(longest, between(p.at, l.clock)), l.queue[1:]
			if p.from.owed += p.bytes; p.from.owed >= creditStep {
				p.from.outlet.credit(p.from.owed, l.clock)
				p.from.owed = 0
			}
		}
	}
	return longest
}

func newLink(demands ...float64) *link {
	l := &link{clock: second(1)}
	for _, demand := range demands {
		s := &sender{throttle: throttle{ceiling: 1}, demand: demand}
		s.outlet.deliver = func(m []byte) { l.queue = append(l.queue, packet{s, len(m), float64(len(m)), l.clock}) }
		l.senders = append(l.senders, s)
	}
	return l
}

func TestASlowLinkIsFilledOnTimeAndForgottenAfter(t *testing.T) {
	const fast, demand = 1e9, 2e6
	for _, share := range []float64{0.8, 0.3, 0.1, 0.02} {
		l := newLink(demand*3/4, demand/4)
		if l.run(fast, 5*batch.Second); l.senders[0].kept < 0.9999 {
			t.Errorf("%g: a fast link kept %g", share, l.senders[0].kept)
		}
		l.run(share*demand, 10*batch.Second)
		longest := l.run(share*demand, 20*batch.Second)
		large, small := l.senders[0].kept/share, l.senders[1].kept/share
		if used := large*3/4 + small/4; longest > batch.Second/2 || used < 0.9 || used > 1.05 || min(large, small) < 0.5 {
			t.Errorf("%g: the edges got %g and %g of an even share, and rows took up to %s", share, large, small, longest.Std())
		}
		if l.run(fast, 2*batch.Second); l.senders[0].keep != 1 {
			t.Errorf("%g: 2 s after the link recovered, the keep rate is %g", share, l.senders[0].keep)
		}
	}
}

func TestRowsThatWaitTooLongAreShedAndCounted(t *testing.T) {
	var delivered [][]byte
	o := Outlet{deliver: func(m []byte) { delivered = append(delivered, m) }}
	for i := range 3 {
		p := parcel{messages: [][]byte{make([]byte, 1<<16)}, made: second(i), expires: second(i + 1)}
		p.marker.counts = Counts{Offered: int64(100 * (i + 1)), Kept: int64(100 * (i + 1))}
		p.ledger.Add(ledger.Entry{Seen: batch.Span{Start: second(i), End: second(i + 1)}, Reach: batch.Span{Start: second(i), End: second(i + 1)}, Offered: 100, Kept: 100}, 0)
		o.send(nil, p)
	}
	if len(delivered) != 2 {
		t.Fatalf("want the first parcel and the second's marker, and got %d messages", len(delivered))
	}
	var entries ledger.Ledger
	r := wire.NewReader(delivered[1][1:])
	m := readMarker(r)
	if entries.Read(r, 0); m.counts != (Counts{Offered: 200, Kept: 100}) || m.cause != fullEdge || entries.Over(batch.AllTime).Share() != 0 {
		t.Errorf("%+v, with %+v", m, entries)
	}
}
