package runtime

import (
	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/shedding"
)

// A link that breaks in silence is given up only some seconds later, and until then
// looks like a slow one. So when credit stops altogether on an edge that was keeping
// up, its output goes to the backlog as if it had no connection, and none is shed.
const (
	// leastSilence is how late credit must be, beyond the path's own delay.
	leastSilence = 200 * batch.Millisecond
	// longestSilence outlasts a link's. Past it, the home is there but takes nothing.
	longestSilence = 4 * batch.Second
)

// silence is what a connection knows of its home's silences.
type silence struct {
	// since is when the present one was noticed, or 0, and heardAt when credit last came.
	since, heardAt batch.Time
	// spent says that the edge has not caught up since the last, which ended at endedAt, and so is only slow.
	spent   bool
	endedAt batch.Time
}

// silent reports whether the edge is now taken to be broken, and if so puts by what is waiting.
func (o *Outlet) silent(at batch.Time) bool {
	s, prompt := &o.silence, at.Add(-2*o.quickest-leastSilence)
	switch {
	case s.since != 0:
	case len(o.receipts) == 0 || o.receipts[0].made > max(s.endedAt, prompt):
		s.spent = s.spent && o.backlog.unsent() > 0
	case !s.spent && o.keepsUp() && max(s.heardAt, o.receipts[0].left) < prompt:
		s.since, s.spent = at, true
	}
	if s.since == 0 || between(s.since, at) > longestSilence || !o.backlog.hasRoom() {
		s.since = 0
		return false
	}
	// A bare marker is superseded by the next.
	for len(o.waiting) > 0 && (o.waiting[0].place != nil || len(o.waiting[0].messages) == 0 && !o.waiting[0].last) {
		o.pack()
	}
	return true
}

// keepsUp reports whether the edge could shed rows, and has not had to.
func (o *Outlet) keepsUp() bool {
	c := o.cursor
	return c != nil && !c.spec.Options.Exact && shedding.Rate(c.carried.Load()) == shedding.KeepAll
}

// hear notes that credit has come. The silence that it ends, if any, does not count as delay.
func (o *Outlet) hear(at batch.Time) {
	if o.silent(at) {
		for i := range o.receipts {
			o.receipts[i].made = at
		}
		o.leftAt, o.silence.endedAt = at, at
	}
	o.silence.since, o.silence.heardAt = 0, at
}
