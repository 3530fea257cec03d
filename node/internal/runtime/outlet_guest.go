package runtime

import "time"

// pressed reports whether an outlet must take no more, because its guest's memory is used up. The caller holds o.mu.
func (o *Outlet) pressed() bool {
	// Markers go on, and this much is paid for with each fragment.
	const freeBytes = 4 << 10
	g := o.guest
	if o.reckon(); g == nil || o.reckoned <= freeBytes || g.queued.Load()+g.memory.Used() <= g.memory.Limit() {
		return false
	}
	g.Curb(CurbMemory)
	return true
}

func (o *Outlet) reckon() {
	if o.guest != nil {
		holds := o.held + int64(o.backlog.held())
		o.guest.queued.Add(holds - o.reckoned)
		o.reckoned = holds
	}
}

// Discard gives up the output that is kept for a home which is cut off. It is read again if it is needed.
func (o *Outlet) Discard() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.deliver == nil && o.backlog.charged > 0 {
		o.rewind(o.backlog.safe)
		o.reckon()
	}
}

// OutletUse is what one source has taken of its host.
type OutletUse struct {
	Counts
	CPU                      time.Duration
	StateBytes, BacklogBytes int64
}

// Use returns the totals as of the latest cut.
func (o *Outlet) Use() OutletUse {
	o.mu.Lock()
	defer o.mu.Unlock()
	use := OutletUse{Counts: o.backlog.latest.counts, CPU: o.backlog.latest.cpu.Std(), BacklogBytes: o.backlog.charged}
	if o.cursor != nil {
		use.StateBytes = o.cursor.memory.Used()
	}
	return use
}
