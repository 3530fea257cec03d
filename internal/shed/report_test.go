package shed

import (
	"math"
	"testing"

	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/shedding"
)

func TestPartsRoundTrip(t *testing.T) {
	for _, want := range []shedding.Part{{}, {SIC: 0.25, Points: 3}, {SIC: 1, Points: 300, Loose: 2, Dear: -7.5}} {
		data := AppendPart(nil, want)
		from := wire.NewReader(data)
		if got := ReadPart(from); got != want || from.Err() != nil || from.Len() != 0 {
			t.Errorf("got %+v and %v, want %+v", got, from.Err(), want)
		}
		for n := range data {
			from := wire.NewReader(data[:n])
			if got := ReadReport(from); got != (shedding.Report{}) || from.Err() == nil {
				t.Errorf("%d bytes of %+v gave %+v", n, want, got)
			}
		}
	}
}

func encoded(sic float64, points, loose uint64, dear float64) []byte {
	return appendFloat32(wire.AppendUint(wire.AppendUint(appendFloat32(nil, sic), points), loose), dear)
}

func TestPartsOutOfRangeAreRefused(t *testing.T) {
	for i, data := range [][]byte{
		encoded(math.NaN(), 1, 1, 0), encoded(-0.1, 1, 1, 0), encoded(1.1, 1, 1, 0), encoded(0, 1<<40, 1, 0),
		encoded(0, 1<<20+1, 1, 0), encoded(0, 1, 2, 0), encoded(0, 1, 1, 1001), encoded(0, 1, 1, math.NaN()), encoded(0, 1, 1, math.Inf(-1)),
	} {
		from := wire.NewReader(data)
		if got := ReadPart(from); from.Err() == nil {
			t.Errorf("case %d gave %+v", i, got)
		}
	}
}

// One host's part, however wild, must not make its home's report unreadable.
func FuzzReadPart(f *testing.F) {
	f.Add(encoded(0.5, 2, 1, -3))
	f.Add(encoded(1, 1<<20, 1<<20, 1000))
	f.Fuzz(func(t *testing.T, data []byte) {
		part := ReadPart(wire.NewReader(data))
		var report shedding.Report
		report.Add(part)
		report.Add(part)
		from := wire.NewReader(AppendReport(nil, report))
		if ReadReport(from); from.Err() != nil {
			t.Fatalf("%+v cannot be read", report)
		}
	})
}

func TestHistorySeparatesOwnShareFromOthers(t *testing.T) {
	var h History
	for round := uint64(1); round <= 40; round++ {
		h.Record(round, shedding.Part{SIC: float64(round) / 144, Points: 1})
	}
	var q shedding.Query
	report := shedding.Report{SIC: 0.75, Points: 3}
	h.Recall(&q, report, 36, 41)
	if got, ok := q.Others(); !ok || q.Age != 5 || got != (shedding.Part{SIC: 0.5, Points: 2}) {
		t.Errorf("others have %+v at age %v", got, q.Age)
	}
	for _, heard := range []uint64{0, 16, 41, 99} {
		h.Recall(&q, report, heard, 41)
		if _, ok := q.Others(); ok {
			t.Errorf("a report of round %d was used", heard)
		}
	}
}

func TestASlowLinkIsUsedUntilItFallsSilent(t *testing.T) {
	const delay, silence = 18, 40
	var h History
	var q shedding.Query
	for now := uint64(1); now < 2*silence; now++ {
		heard := max(min(now, silence), delay) - delay
		h.Recall(&q, shedding.Report{Points: 2}, heard, now)
		if _, got := q.Others(); got != (heard > 0 && now-heard <= maxRoundTrip) {
			t.Errorf("round %d: a report of round %d is in use: %v", now, heard, got)
		}
		h.Record(now, shedding.Part{Points: 1})
	}
}

func TestAReportExpires(t *testing.T) {
	var h History
	var q shedding.Query
	h.Record(1, shedding.Part{Points: 1})
	for now := uint64(2); now < 20; now++ {
		h.Recall(&q, shedding.Report{Points: 2}, 1, now)
		if _, got := q.Others(); got != (now <= 2+MaxAge) {
			t.Errorf("round %d: the report is in use: %v", now, got)
		}
	}
}
