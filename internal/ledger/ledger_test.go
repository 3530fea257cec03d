package ledger

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/wire"
)

func seconds(from, to float64) batch.Span {
	return batch.Span{Start: batch.Time(from * 1e6), End: batch.Time(to * 1e6)}
}

func TestShareOfAWindow(t *testing.T) {
	var l Ledger
	for _, e := range []Entry{
		{Seen: seconds(0, 0.5), Offered: 100, Kept: 100},
		{Seen: seconds(0.5, 1), Offered: 300, Kept: 100},
		{Seen: seconds(1, 2), Offered: 100, Kept: 100},
		{Seen: seconds(2, 3), Offered: 100, Kept: 100},
		{Seen: seconds(3.5, 4.5), Reach: seconds(2.5, 4.5), Offered: 100, Kept: 0},
		{Seen: seconds(4.5, 5), Offered: 50, Kept: 50},
	} {
		if e.Reach.IsZero() {
			e.Reach = e.Seen
		}
		l.Add(e, batch.Second)
	}
	for name, c := range map[string]struct {
		window batch.Span
		want   float64
	}{
		"rate changed within it":           {seconds(0, 1), 0.5},
		"nothing shed":                     {seconds(1, 2), 1},
		"a shed row could have been in it": {seconds(2, 3), 0.9999},
		"all shed":                         {seconds(3, 4), 0},
		"half of a shed block":             {seconds(4, 5), 0.5},
		"idle":                             {seconds(7, 8), 1},
		"all time":                         {batch.AllTime, 0.6},
	} {
		if got := l.Over(c.window).Share(); math.Abs(got-c.want) > 1e-9 {
			t.Errorf("%s: got %g, want %g", name, got, c.want)
		}
	}
}

func TestNoRowIsLostToMergingOrTheWire(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var sent, got Ledger
		var offered, kept int64
		step := batch.Time(rapid.Int64Range(1, 3e6).Draw(t, "step"))
		for i := range batch.Time(rapid.SampledFrom([]int{1, 50, maxEntries + 50}).Draw(t, "entries")) {
			seen := batch.Span{Start: i * step, End: (i + 1) * step}
			e := Entry{Seen: seen, Reach: seen, Offered: 7 + int64(i%5), Kept: int64(i % 7)}
			sent.Add(e, batch.Second)
			offered, kept = offered+e.Offered, kept+e.Kept
		}
		r := wire.NewReader(sent.Drain(nil))
		got.Read(r, batch.Second)
		all := got.Over(batch.AllTime)
		if r.Err() != nil || len(got.entries) > maxEntries || all.Offered != float64(offered) || all.Kept != float64(kept) {
			t.Fatalf("%d entries hold %+v, want %d and %d (%v)", len(got.entries), all, offered, kept, r.Err())
		}
	})
}
