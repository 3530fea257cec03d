package runtime

import (
	"errors"
	"math"
	"math/bits"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/shedding"
)

// Curbs are the parts of a host's policy that hold a source down. Their numbers are part of the wire format.
type Curbs uint8

// The curbs, in the order of curbKeys.
const (
	CurbCPU Curbs = 1 << iota
	CurbMemory
	CurbDisk
	CurbWeight
	CurbMinSIC
	CurbExact
	// curbGroups holds no source down, but withholds rows.
	curbGroups
)

var curbKeys = [...]string{"guest_cpu or all_guests_cpu", "guest_memory", "guest_disk", "guest_weight", "guest_min_sic", "guest_exact"}

// String names the keys of the policy.
func (c Curbs) String() string {
	var keys []string
	for i, key := range curbKeys {
		if c>>i&1 == 1 {
			keys = append(keys, key)
		}
	}
	return strings.Join(keys, ", ")
}

var errGuestMemory = errors.New("the state of this site's queries there outgrew that site's guest_memory: hold less, with shorter windows or fewer keys")

// Guest is the account of another site's work on this node. Methods that cursors call take a nil one.
type Guest struct {
	memory *operator.Memory
	// queued is the bytes that its outlets hold in memory.
	queued atomic.Int64
	// capped says that the node has caps on CPU.
	capped atomic.Bool
	// nanos is the time that its rows have taken, and chores that of its messages.
	nanos, chores atomic.Int64
	// credit is the nanoseconds that its rows which can be shed may yet take.
	credit atomic.Int64
	// curbedAt holds when each curb last applied.
	curbedAt [len(curbKeys)]atomic.Int64
	// cores is what it has lately used, and pace what its feeds that can wait may use.
	cores, pace gauge
	// room is how many fragments its allowance pays for, and crowded says that it has had more for a while.
	room    atomic.Int64
	crowded atomic.Bool

	// turn is held by the one of its paced feeds that runs, and guards the next three.
	turn      chan struct{}
	balance   float64
	paidAt    time.Time
	unclaimed time.Duration

	// tally is the controller's.
	tally tally
}

// GuestLimits are what a node allows each guest.
type GuestLimits struct {
	Caps        shedding.Caps
	MemoryBytes int64
}

func (l GuestLimits) capped() bool { return l.Caps.Each < 1 || l.Caps.All < 1 }

// LimitGuests sets the limits, for running cursors too. Until then there are none.
func (e *Engine) LimitGuests(limits GuestLimits) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.guestLimits = limits
	for _, g := range e.guests {
		g.limit(e)
	}
}

// Guest returns the account of another site.
func (e *Engine) Guest(site string) *Guest {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.guests[site] == nil {
		g := &Guest{memory: operator.NewAllowance(e.memory, errGuestMemory), turn: make(chan struct{}, 1)}
		g.limit(e)
		e.guests[site] = g
	}
	return e.guests[site]
}

func (g *Guest) limit(e *Engine) {
	l := e.guestLimits
	g.memory.SetLimit(l.MemoryBytes)
	g.capped.Store(l.capped())
	g.pace.set(max(leastPace, min(l.Caps.Each, l.Caps.All)*e.budget.cores))
	g.room.Store(math.MaxInt64)
	g.crowded.Store(false)
}

// GuestUse is what a guest takes of a node.
type GuestUse struct {
	Cores float64
	// StateBytes are in its operators, and QueuedBytes wait to be sent or acknowledged.
	StateBytes, QueuedBytes int64
	// Room is how many fragments its share of the CPU pays for. Crowded says that it has had more for some seconds.
	Room    int64
	Crowded bool
	// Curbs are those that have lately applied to it as a whole.
	Curbs Curbs
}

// Use returns what the guest now takes.
func (g *Guest) Use() GuestUse {
	return GuestUse{
		Cores: g.cores.get(), StateBytes: g.memory.Used(), QueuedBytes: g.queued.Load(),
		Room: g.room.Load(), Crowded: g.crowded.Load(), Curbs: g.curbs(now()),
	}
}

// ChargeChores counts time that went to the guest's messages against its CPU.
func (g *Guest) ChargeChores(took time.Duration) { g.chores.Add(int64(took)) }

// Curb notes that one part of the policy has just held the guest down.
func (g *Guest) Curb(curb Curbs) { g.curbedAt[bits.TrailingZeros8(uint8(curb))].Store(int64(now())) }

func (g *Guest) curbs(at batch.Time) (curbs Curbs) {
	const memory = 5 * batch.Second
	for i := 0; g != nil && i < len(g.curbedAt); i++ {
		if between(batch.Time(g.curbedAt[i].Load()), at) < memory {
			curbs |= 1 << i
		}
	}
	return curbs
}

func (g *Guest) isCapped() bool { return g != nil && g.capped.Load() }

func (g *Guest) spend(seconds float64) {
	if g != nil {
		g.nanos.Add(int64(seconds * 1e9))
	}
}

// charge books the time that some rows took, and returns the seconds to count for them.
// Under a cap no time is put down to chance, or rows that are dear only now and then would be free.
func (c *Cursor) charge(took time.Duration, rows int) float64 {
	if c.work.strict = c.spec.Guest.isCapped(); c.work.strict && rows == 0 {
		c.flushing += took
	} else if rows > 0 {
		took, c.flushing = took+c.flushing, 0
	}
	seconds := c.work.observe(took, rows)
	c.seconds += seconds
	c.spec.Guest.spend(seconds)
	return seconds
}

// chargeFlush has a capped guest pay for sending its groups, with its next rows.
func (c *Cursor) chargeFlush(began time.Time) {
	took := time.Since(began)
	c.flushing += took
	c.debit(took)
}

// onCredit reports whether the cursor is a capped guest's, and keeps to its cap by shedding.
func (c *Cursor) onCredit() bool {
	return c.spec.Guest.isCapped() && !c.spec.Options.Exact && c.spec.Table.Schema().Live
}

func allOnCredit(cursors []*Cursor) bool {
	return !slices.ContainsFunc(cursors, func(c *Cursor) bool { return !c.onCredit() })
}

func (c *Cursor) debit(took time.Duration) {
	if c.onCredit() {
		c.spec.Guest.credit.Add(-int64(took))
	}
}

// overdrawn reports whether the cursor must skip rows until its guest has paid for earlier ones.
// Keep rates rest on estimates, which a new fragment does not have and a sudden cost outruns.
func (c *Cursor) overdrawn() bool {
	const overdraft = 100 * time.Millisecond
	return c.onCredit() && c.spec.Guest.credit.Load() < -int64(overdraft)
}

// guestOf returns the guest that all of some cursors belong to, or nil.
func guestOf(cursors []*Cursor) *Guest {
	for _, c := range cursors {
		if c.spec.Guest != cursors[0].spec.Guest {
			return nil
		}
	}
	return cursors[0].spec.Guest
}
