package runtime

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/shed"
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
	c := &Cursor{clock: newEventClock(batch.Second), doubt: shed.KeepAll, latest: batch.MinTime, next: marker{since: second(0)}}
	wave := func(rate shed.Rate, latest int) {
		c.rate, c.clock.latest, c.clock.led = rate, second(latest), second(latest) > c.clock.latest
		c.boundShedRows(&feed{}, &wave{blocks: 1})
	}
	// All that is seen of the second wave is late, so its rows could be anywhere up to the fourth.
	wave(shed.KeepAll, 10)
	wave(0, 10)
	wave(shed.KeepAll, 10)
	wave(shed.KeepAll, 20)
	wave(shed.KeepAll, 30)
	for start, shed := range map[int]bool{4: false, 12: true, 18: true, 22: false} {
		if got := c.ledger.Over(batch.Span{Start: second(start), End: second(start + 2)}); got.Shed != shed || got.Offered != 0 {
			t.Errorf("the window at %d s has %+v", start, got)
		}
	}
}

func TestSkippedRowsAreBoundedOnlyByARowAfterThem(t *testing.T) {
	read := func(c *Cursor, at int) {
		c.clock.observe(&batch.Vector{Type: batch.Timestamp, Ints: []int64{int64(second(at))}}, second(100), &reading{})
	}
	// Each skips the rows up to 30 s, and moves the clock to 12 s.
	for name, skip := range map[string]func(*Cursor, *feed){
		"joining a feed that skipped them too": func(c *Cursor, f *feed) {
			c.bookSkipped(500, c.clock.watermark())
			c.boundShedRows(f, &wave{skipped: 500})
			c.clock.absorb(&eventClock{latest: second(12), nextAhead: batch.MaxTime})
			c.boundShedRows(f, &wave{})
		},
		"losing them after a block": func(c *Cursor, f *feed) {
			read(c, 12)
			c.bookSkipped(500, c.clock.watermark())
			c.boundShedRows(f, &wave{blocks: 1, skipped: 500})
		},
	} {
		c := &Cursor{clock: newEventClock(batch.Second), rate: shed.KeepAll, doubt: shed.KeepAll, latest: second(10), seenUntil: second(10)}
		c.clock.latest, c.next.counts.Offered = c.latest, 1
		skip(c, &feed{})
		for _, at := range []int{30, 40} {
			c.clock.led = false
			read(c, at)
			c.boundShedRows(&feed{}, &wave{blocks: 1})
		}
		for start, shed := range map[int]bool{4: false, 12: true, 20: true, 28: true, 34: false} {
			if got := c.ledger.Over(batch.Span{Start: second(start), End: second(start + 2)}); got.Shed != shed {
				t.Errorf("after %s, the window at %d s has %+v", name, start, got)
			}
		}
	}
}
