package runtime

import (
	"cmp"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/shed"
)

// A link that breaks in silence is given up only some seconds later, and until then
// looks like a slow one. So when credit stops altogether on an edge that was keeping
// up, its output goes to the backlog as if it had no connection, and none is shed.
const (
	// leastSilence is how late credit must be, beyond the path's own delay.
	leastSilence = 200 * batch.Millisecond
	// longestSilence outlasts a link's. Past it, the home is there but takes nothing.
	longestSilence = 4 * batch.Second
	// catchUpTime is how long after a silence another may begin on an edge that is still behind.
	catchUpTime = batch.Second
	// longestLook is the most that counts between two looks, since this process may have stood still.
	longestLook = 500 * batch.Millisecond
)

// silence is what a connection knows of its home's silences.
type silence struct {
	// left is how much longer the present one may last, as of lookedAt.
	left     batch.Duration
	lookedAt batch.Time
	// heardAt is when credit last came, and endedAt when that last ended a silence.
	heardAt, endedAt batch.Time
	// slowFrom is when an edge that has not caught up since one counts as only slow, or 0.
	slowFrom batch.Time
}

// silent reports whether the edge is now taken to be broken, and if so puts by what is waiting.
func (o *Outlet) silent(at batch.Time) bool {
	s, prompt := &o.silence, at.Add(-2*o.quickest-leastSilence)
	switch {
	case s.left > 0:
		if s.left -= min(max(0, between(s.lookedAt, at)), longestLook); s.left <= 0 {
			s.slowFrom = at
		}
	case len(o.receipts) == 0 || o.receipts[0].made > max(s.endedAt, prompt):
		if o.backlog.unsent() == 0 {
			s.slowFrom = 0
		}
	case (s.slowFrom == 0 || at < s.slowFrom) && o.keepsUp() && max(s.heardAt, o.receipts[0].left) < prompt:
		s.left = longestSilence
	}
	if s.lookedAt = at; s.left <= 0 || !o.backlog.hasRoom() {
		s.left = 0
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
	return c != nil && !c.spec.Options.Exact && shed.Rate(c.carried.Load()) == shed.KeepAll
}

// hear notes that credit has come. The silence that it ends, if any, does not count as delay.
func (o *Outlet) hear(at batch.Time) {
	s := &o.silence
	if o.silent(at) {
		for i := range o.receipts {
			o.receipts[i].made = at
		}
		o.leftAt, s.endedAt, s.slowFrom = at, at, cmp.Or(s.slowFrom, at.Add(catchUpTime))
	}
	s.left, s.heardAt = 0, at
}
