package runtime

import (
	"context"
	goruntime "runtime"
	"sync"
	"time"

	"github.com/weir-stream/weir/internal/machine"
)

// urgency orders the claims on the CPU. Each level may go further into debt than
// the one before it, and so runs while that one waits.
type urgency int

const (
	canWait   urgency = iota // finite files and pipes
	sheddable                // live input
	exact                    // live input with shedding off
	merging                  // results
	urgencies
)

const (
	// burst is how much of the budget, in time, can be saved up or borrowed per level.
	burst = 50 * time.Millisecond
	// deepestDebt keeps a one-off cost, such as a large deployment, from stalling results.
	deepestDebt = 10 * burst
	// mercyPeriod is how often a level that is being starved gets one turn anyway.
	mercyPeriod = 500 * time.Millisecond
)

// budget is a token bucket on the CPU time of the whole process, so that the
// network and the garbage collector count as well as the queries.
type budget struct {
	cores float64
	// binding is false if the process could not exceed its budget anyway.
	binding bool

	mu sync.Mutex
	// balance is in wall time: how long the process could run at its budget.
	balance  time.Duration
	lastWall time.Time
	lastCPU  time.Duration
	lastTurn [urgencies]time.Time
}

func newBudget(cores float64) *budget {
	return &budget{
		cores:    cores,
		binding:  cores < float64(min(goruntime.NumCPU(), goruntime.GOMAXPROCS(0))),
		lastWall: time.Now(),
		lastCPU:  machine.CPUTime(),
	}
}

// admit waits until work of this urgency may run, or ctx ends.
func (b *budget) admit(ctx context.Context, u urgency) {
	for b.binding && ctx.Err() == nil {
		pause := b.claim(u)
		if pause == 0 {
			return
		}
		time.Sleep(pause)
	}
}

// timeToAdmit is admit, and returns how long it waited.
func (b *budget) timeToAdmit(ctx context.Context, u urgency) time.Duration {
	if !b.binding {
		return 0
	}
	began := time.Now()
	b.admit(ctx, u)
	return time.Since(began)
}

// repay waits out the debt that one long piece of work was forgiven, up to a limit.
func (b *budget) repay(ctx context.Context, cpu time.Duration) {
	const longest = 5 * time.Second
	if owed := time.Duration(float64(cpu)/b.cores) - cpu - deepestDebt + time.Duration(merging)*burst; b.binding && owed > 0 {
		select {
		case <-time.After(min(owed, longest)):
		case <-ctx.Done():
		}
	}
}

// hasSpare reports whether the process is known to be using less than its budget.
func (b *budget) hasSpare() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settle(time.Now())
	return b.binding && b.balance > 0
}

func (b *budget) settle(wall time.Time) {
	if elapsed := wall.Sub(b.lastWall); elapsed > 200*time.Microsecond {
		cpu := machine.CPUTime()
		b.balance += elapsed - time.Duration(float64(cpu-b.lastCPU)/b.cores)
		b.balance = min(max(b.balance, -deepestDebt), burst)
		b.lastWall, b.lastCPU = wall, cpu
	}
}

func (b *budget) claim(u urgency) (pause time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	wall := time.Now()
	b.settle(wall)
	debt := -b.balance - time.Duration(u)*burst
	if debt <= 0 || wall.Sub(b.lastTurn[u]) > mercyPeriod {
		b.lastTurn[u] = wall
		return 0
	}
	// Sleeping past the debt buys a longer run, and waking up is not free.
	return min(debt+burst/2, 2*burst)
}
