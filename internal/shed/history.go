package shed

import (
	"math"

	"github.com/weir-stream/weir/shedding"
)

// MaxAge is how many rounds a part or a report stays in use after it arrives.
const MaxAge = 12

// maxRoundTrip is the oldest that a report can be, in rounds. A slow link that
// keeps delivering is still worth far more than none.
const maxRoundTrip = 2 * MaxAge

// History holds the parts that a node has lately sent for one query. The zero
// value is ready.
type History struct {
	rounds [maxRoundTrip + 1]uint64
	parts  [maxRoundTrip + 1]shedding.Part

	heard, arrived uint64 // the latest round that the home echoed, and when that was first seen
}

// Record notes the part that the node sent in a round.
func (h *History) Record(round uint64, p shedding.Part) {
	at := round % uint64(len(h.rounds))
	h.rounds[at], h.parts[at] = round, p
}

// Recall sets q's Report, Age and Sent for the round now, from a report that
// includes this node's part of the round heard. If heard is 0, is over 6 s old
// or has not changed for MaxAge rounds, q is left with no report.
func (h *History) Recall(q *shedding.Query, report shedding.Report, heard, now uint64) {
	if heard != h.heard {
		h.heard, h.arrived = heard, now
	}
	at := heard % uint64(len(h.rounds))
	if heard == 0 || heard > now || now-heard > maxRoundTrip || now-h.arrived > MaxAge || h.rounds[at] != heard {
		q.Report, q.Age, q.Sent = shedding.Report{}, math.Inf(1), shedding.Part{}
		return
	}
	q.Report, q.Age, q.Sent = report, float64(now-heard), h.parts[at]
}
