// Package linearroad has the operators of the Linear Road benchmark. A report goes to its car,
// which knows what is new in it; then to its segment, which knows the toll; and then to the car's account.
//
// Each state is small and flat, since there are millions and all that change are checkpointed.
package linearroad

import (
	"sync"

	"github.com/weir-stream/weir/query/op"
)

var registering sync.Once

// Register adds the three operators to this program, unless it has done so already.
func Register() {
	registering.Do(func() {
		op.Register("linear_road_cars", op.Keyed[report, move, car]{Process: followCar})
		op.Register("linear_road_segments", op.Keyed[carMove, quote, segment]{Process: watchSegment})
		op.Register("linear_road_accounts", op.Keyed[quote, answer, account]{Process: keepAccount})
	})
}

const (
	segments            = 100
	entryLane, exitLane = 0, 4
	// stoppedAfter is how many reports from one place make a car stopped.
	stoppedAfter = 4
	// warningRange is how many segments before an accident are warned of it.
	warningRange = 4
)

// The types of the benchmark's rows.
const (
	positionReport, balanceRequest            = 0, 2
	tollAnswer, accidentAnswer, balanceAnswer = 0, 1, 2
)

type report struct{ Type, Speed, Xway, Lane, Dir, Seg, Pos, Qid int32 }

// place is a lane and a position, in a segment. Segments are numbered across all expressways and directions.
type place struct{ segment, spot int32 }

// heading returns 1 if traffic drives from a segment to higher numbers, as it does in direction 0, and otherwise -1.
func heading(segment int32) int32 { return 1 - 2*(segment/segments%2) }

type car struct {
	place
	// minute is that of its last report, and repeats counts those from this place: 0 if it is not on the road.
	minute  int32
	repeats int8
}

// kind says what a move is.
type kind int8

const (
	stays kind = iota
	// joins is a trip's first report. crosses is the first in a later segment, and leaves one of those from the exit lane.
	joins
	crosses
	leaves
	// stops and restarts go to the car's segment, and to those before it.
	stops
	restarts
	// asks is a request for a balance, on its way to the account.
	asks
)

type move struct {
	Kind           kind
	Segment, Speed int32
	// Counts is true for the car's first report from this segment in this minute.
	Counts bool
	// Detail is a request's number, or the spot at which the car stops. Ahead is how many segments away that is.
	Detail int32
	Ahead  int8
}

func followCar(r report, out *op.Collector[move], c *car) {
	switch r.Type {
	case positionReport:
		c.drive(r, out)
	case balanceRequest:
		// Any segment will pass it on.
		out.Emit(move{Kind: asks, Segment: c.segment, Detail: r.Qid})
	}
	if c.repeats == 0 {
		out.Clear()
	}
}

func (c *car) drive(r report, out *op.Collector[move]) {
	here, minute := place{(2*r.Xway+r.Dir)*segments + r.Seg, r.Pos*(exitLane+1) + r.Lane}, int32(out.Time().Unix()/60)
	arrived := c.repeats == 0 || c.segment != here.segment
	m := move{Segment: here.segment, Speed: r.Speed, Counts: arrived || c.minute != minute}
	switch {
	case !arrived:
	case r.Lane == exitLane && c.repeats > 0:
		m.Kind = leaves
	case r.Lane == exitLane:
	case c.repeats > 0:
		m.Kind = crosses
	default:
		m.Kind = joins
	}
	out.Emit(m)

	switch {
	case c.place != here || c.repeats == 0:
		if c.repeats == stoppedAfter {
			c.warn(restarts, out)
		}
		c.place, c.repeats = here, 1
	case c.repeats < stoppedAfter && r.Lane != entryLane:
		if c.repeats++; c.repeats == stoppedAfter {
			c.warn(stops, out)
		}
	}
	if c.minute = minute; r.Lane == exitLane {
		c.repeats = 0
	}
}

// warn tells the car's segment, and those from which traffic comes.
func (c *car) warn(what kind, out *op.Collector[move]) {
	for ahead := range int32(warningRange + 1) {
		if before := c.segment - ahead*heading(c.segment); before >= 0 && before/segments == c.segment/segments {
			out.Emit(move{Kind: what, Segment: before, Detail: c.spot, Ahead: int8(ahead)})
		}
	}
}
