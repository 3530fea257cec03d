package runtime

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/shedding"
)

func TestLatenessDoesNotDependOnWhereBlocksEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const present = 90
		times := rapid.SliceOfN(rapid.Int64Range(0, 100), 1, 60).Draw(t, "times")
		clock := newEventClock(batch.Duration(rapid.Int64Range(0, 20).Draw(t, "delay")))
		latest := batch.MinTime
		var r reading
		for len(times) > 0 {
			block := times[:rapid.IntRange(1, len(times)).Draw(t, "rows")]
			times = times[len(block):]
			clock.observe(&batch.Vector{Type: batch.Timestamp, Ints: block}, present, &r)
			for i, value := range block {
				at, want := batch.Time(value), latest.Add(-clock.delay)
				if len(r.watermarks) > 0 && r.watermarks[i] != want || len(r.watermarks) == 0 && at < want {
					t.Fatalf("the row at %d should see the watermark %d, and the block has %v", at, want, r.watermarks)
				}
				if at <= present {
					latest = max(latest, at)
				}
			}
		}
	})
}

func TestATimeAheadCountsOnceTheClockReachesIt(t *testing.T) {
	clock, r := newEventClock(0), reading{}
	clock.observe(&batch.Vector{Type: batch.Timestamp, Ints: []int64{int64(second(5)), int64(second(240))}}, second(10), &r)
	if clock.watermark() != second(5) || r.ahead != 1 {
		t.Errorf("the watermark is %d, with %d rows ahead", clock.watermark(), r.ahead)
	}
	if clock.catchUp(second(240)); clock.watermark() != second(240) {
		t.Errorf("the watermark is %d", clock.watermark())
	}
}

func TestShedRowsReachToTheNextProgressOfTheClock(t *testing.T) {
	c := &Cursor{clock: newEventClock(batch.Second), doubt: shedding.KeepAll, latest: batch.MinTime, next: marker{since: second(0)}}
	wave := func(rate shedding.Rate, latest int) {
		c.rate, c.clock.latest = rate, second(latest)
		c.boundShedRows(&feed{}, &wave{blocks: 1})
	}
	// All that is seen of the second wave is late, so its rows could be anywhere up to the fourth.
	wave(shedding.KeepAll, 10)
	wave(0, 10)
	wave(shedding.KeepAll, 10)
	wave(shedding.KeepAll, 20)
	wave(shedding.KeepAll, 30)
	for start, shed := range map[int]bool{4: false, 12: true, 18: true, 22: false} {
		if got := c.ledger.Over(batch.Span{Start: second(start), End: second(start + 2)}); got.Shed != shed || got.Offered != 0 {
			t.Errorf("the window at %d s has %+v", start, got)
		}
	}
}
