package runtime

import (
	"context"
	"sync"
	"time"

	"github.com/weir-stream/weir/internal/machine"
)

const (
	// Work in the background goes in slices of about this long.
	backgroundSlice = 2 * time.Millisecond
	// Beyond what is spare, it gets firstShare of the CPU budget at first, and all after hurryAfter, so that a move catches up in the end.
	firstShare = 0.25
	hurryAfter = 15 * time.Second
)

// background spaces out the work of all moves on a node, so that results need not wait for a core.
type background struct {
	mu sync.Mutex
	// next is when the slices so far will have been paid for.
	next time.Time
}

// chore is one goroutine's work in the background.
type chore struct {
	engine  *Engine
	created time.Time
	// The present slice began at this time, and at this CPU time of the process.
	began time.Time
	cpu   time.Duration
}

func (e *Engine) newChore() chore { return chore{engine: e, created: time.Now()} }

func (c *chore) resume() { c.began, c.cpu = time.Now(), machine.CPUTime() }

// pause rests after a slice.
func (c *chore) pause(ctx context.Context) {
	present := time.Now()
	worked := min(present.Sub(c.began), machine.CPUTime()-c.cpu)
	if c.engine.budget.hasSpare() {
		worked = 0
	}
	share := min(1, firstShare+float64(present.Sub(c.created))/float64(hurryAfter))
	b := &c.engine.background
	b.mu.Lock()
	if b.next.Before(c.began) {
		b.next = c.began
	}
	b.next = b.next.Add(time.Duration(float64(worked) / (share * c.engine.budget.cores)))
	rest := b.next.Sub(present)
	b.mu.Unlock()
	// Even a short rest lets a process of one thread look at its network.
	select {
	case <-time.After(max(rest, present.Sub(c.began)/8)):
	case <-ctx.Done():
	}
}
