package runtime

import (
	"testing"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/shard/shardtest"
	"github.com/weir-stream/weir/internal/shed"
)

// rawEdge is an outlet that is given a parcel of rows each tick, and expires them after a second.
type rawEdge struct {
	*Outlet
	at batch.Time
	// inFlight is the bytes that have been delivered and not credited.
	inFlight int
}

const (
	edgeTick    = 50 * batch.Millisecond
	parcelBytes = 4 * creditStep
)

func newRawEdge(t *testing.T) *rawEdge {
	t.Helper()
	o, err := NewOutlet(OutletSpec{Shard: &shardtest.Memory{}, Quota: &Quota{Limit: 1 << 30}})
	if err != nil {
		t.Fatal(err)
	}
	e := &rawEdge{Outlet: o, at: now()}
	if err := o.Connect(nil, func(message []byte) { e.inFlight += len(message) }); err != nil {
		t.Fatal(err)
	}
	o.cursor = &Cursor{}
	o.cursor.carried.Store(uint32(shed.KeepAll))
	return e
}

// run credits up to so many bytes once in so many ticks, and returns the longest delay that a throttle would see.
func (e *rawEdge) run(period batch.Duration, bytes, every int) (longest batch.Duration) {
	for tick := range int(period / edgeTick) {
		e.at = e.at.Add(edgeTick)
		p := parcel{messages: [][]byte{make([]byte, parcelBytes)}, made: e.at, expires: e.at.Add(batch.Second), place: new(newPlace())}
		p.marker.counts.Kept = e.made/parcelBytes + 1
		e.send(e.cursor, p)
		if credited := min(bytes, e.inFlight); credited > 0 && tick%every == 0 {
			e.inFlight -= credited
			e.credit(credited, e.at)
		}
		longest = max(longest, e.flow(e.at).delay)
	}
	return longest
}

func TestAnEdgeThatFallsSilentShedsNothing(t *testing.T) {
	e := newRawEdge(t)
	for range 3 {
		delay := max(e.run(batch.Second, edgeCredit, 1), e.run(3*batch.Second, 0, 1), e.run(batch.Second, edgeCredit, 1))
		if delay > 2*leastSilence || e.shed > 0 || e.backlog.unsent() > 0 {
			t.Fatalf("a delay of %v, %d parcels shed and %d bytes unsent", delay, e.shed, e.backlog.unsent())
		}
	}
}

func TestASilenceMayFollowAHiccupAndSpanAPause(t *testing.T) {
	e := newRawEdge(t)
	e.run(2*leastSilence, 0, 1)
	e.run(edgeTick, creditStep, 1)
	e.run(batch.Second, 0, 1)
	e.at = e.at.Add(2 * longestSilence)
	if delay := e.run(batch.Second, 0, 1); delay > 0 || e.shed > 0 {
		t.Errorf("a delay of %v, and %d parcels shed", delay, e.shed)
	}
}

func TestAnEdgeThatIsStuckOrSlowStillSheds(t *testing.T) {
	for name, bytes := range map[string]int{"stuck": 0, "slow, in fits and starts": parcelBytes} {
		e := newRawEdge(t)
		e.run(batch.Second, edgeCredit, 1)
		if delay := e.run(2*longestSilence, bytes, 10); delay < batch.Second || e.shed == 0 {
			t.Errorf("%s: a delay of %v, and %d parcels shed", name, delay, e.shed)
		}
	}
}
