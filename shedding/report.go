package shedding

import (
	"encoding/binary"
	"math"

	"github.com/weir-stream/weir/internal/wire"
)

// MaxAge is how many rounds a part or a report stays in use after it arrives.
const MaxAge = 12

// maxRoundTrip is the oldest that a report can be, in rounds. A slow link that
// keeps delivering is still worth far more than none.
const maxRoundTrip = 2 * MaxAge

// Limits on what a peer may claim.
const (
	maxPoints = 1 << 20
	maxDear   = 1000 // for each loose point
)

// Part is one node's share of a query, sent to the query's home each round.
type Part struct {
	SIC    float64 // the sum of Worth × Keep over its points
	Points int     // how many points it has
	Loose  int     // how many of them could move either way; set by policies with prices
	Dear   float64 // the sum over the loose points of the log price of their SIC
}

// Report is the sum of the latest parts of a query, which its home gossips.
type Report Part

// Add counts one host's part. The sum stays in the range that ReadReport accepts.
func (r *Report) Add(p Part) {
	*r = Report(Part{r.SIC + p.SIC, r.Points + p.Points, r.Loose + p.Loose, r.Dear + p.Dear}.bounded())
}

// bounded returns the nearest part that is valid.
func (p Part) bounded() Part {
	p.SIC = clamp(p.SIC, 0, 1)
	p.Points = min(max(p.Points, 0), maxPoints)
	p.Loose = min(max(p.Loose, 0), p.Points)
	p.Dear = clamp(p.Dear, -maxDear*float64(p.Loose), maxDear*float64(p.Loose))
	return p
}

// Append appends p, usually in 6 or 10 bytes.
func (p Part) Append(to []byte) []byte {
	p = p.bounded()
	to = appendFloat32(to, p.SIC)
	to = wire.AppendUint(wire.AppendUint(to, uint64(p.Points)), uint64(p.Loose))
	if p.Loose > 0 {
		to = appendFloat32(to, p.Dear/float64(p.Loose))
	}
	return to
}

// Append appends r, usually in 6 or 10 bytes.
func (r Report) Append(to []byte) []byte { return Part(r).Append(to) }

// ReadPart reads what Part.Append wrote. It fails from on a value out of range.
func ReadPart(from *wire.Reader) Part {
	sic, points, loose, dear := readFloat32(from), from.Uint(), from.Uint(), 0.0
	if loose > 0 {
		dear = readFloat32(from)
	}
	valid := sic >= 0 && sic <= 1 && points <= maxPoints && loose <= points && math.Abs(dear) <= maxDear
	if !valid || from.Err() != nil {
		from.Fail()
		return Part{}
	}
	return Part{SIC: sic, Points: int(points), Loose: int(loose), Dear: dear * float64(loose)}
}

// ReadReport reads what Report.Append wrote. It fails from on a value out of range.
func ReadReport(from *wire.Reader) Report { return Report(ReadPart(from)) }

func appendFloat32(to []byte, v float64) []byte {
	return binary.LittleEndian.AppendUint32(to, math.Float32bits(float32(v)))
}

func readFloat32(from *wire.Reader) float64 {
	if b := from.Take(4); len(b) == 4 {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(b)))
	}
	return 0
}

// History holds the parts that a node has lately sent for one query. The zero
// value is ready.
type History struct {
	rounds [maxRoundTrip + 1]uint64
	parts  [maxRoundTrip + 1]Part

	heard, arrived uint64 // the latest round that the home echoed, and when that was first seen
}

// Record notes the part that the node sent in a round.
func (h *History) Record(round uint64, p Part) {
	at := round % uint64(len(h.rounds))
	h.rounds[at], h.parts[at] = round, p
}

// Recall sets q's Report, Age and Sent for the round now, from a report that
// includes this node's part of the round heard. If heard is 0, is over 6 s old
// or has not changed for MaxAge rounds, q is left with no report.
func (h *History) Recall(q *Query, report Report, heard, now uint64) {
	if heard != h.heard {
		h.heard, h.arrived = heard, now
	}
	at := heard % uint64(len(h.rounds))
	if heard == 0 || heard > now || now-heard > maxRoundTrip || now-h.arrived > MaxAge || h.rounds[at] != heard {
		q.Report, q.Age, q.Sent = Report{}, math.Inf(1), Part{}
		return
	}
	q.Report, q.Age, q.Sent = report, float64(now-heard), h.parts[at]
}
