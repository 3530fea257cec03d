package storage

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/weir-stream/weir/internal/shard"
)

const (
	// maxGroup leaves room in a transaction for one more plan, which may overshoot to twice maxPlan.
	maxGroup = maxTransaction - 2*maxPlan - 32<<10
	// maxGroupValues is how much of large values one shard, or a group before it, may add to a sync.
	maxGroupValues = 2 << 20
	retryEvery     = 250 * time.Millisecond
	// linger gathers a burst of small commits, since a group costs as much CPU as a dozen of them.
	linger = 2 * time.Millisecond
)

// The committer is one goroutine, which runs only while shards are ready. Each
// gets a turn in a group, in the order in which they became ready. A group takes
// one transaction, after one sync of the shared value file if it has large values.

// enqueue is called with shards.mu held, as are schedule and wakeStalled.
func (sh *localShard) enqueue(c *commit) {
	if sh.queue = append(sh.queue, c); !sh.scheduled {
		sh.scheduled = true
		sh.store.schedule(sh)
	}
}

func (s *Store) schedule(shards ...*localShard) {
	set := &s.shards
	if set.ready = append(set.ready, shards...); len(set.ready) > 0 && !set.committing {
		set.committing = true
		set.workers++
		go s.commitGroups()
	}
}

func (s *Store) wakeStalled() {
	s.schedule(s.shards.stalled...)
	s.shards.stalled, s.shards.retry = nil, nil
}

func (s *Store) commitGroups() {
	set := &s.shards
	for {
		runtime.Gosched() // Those about to commit can share this group.
		set.mu.Lock()
		if len(set.ready) == 0 {
			set.ready, set.committing = nil, false
			set.workers--
			set.idle.Broadcast()
			set.mu.Unlock()
			return
		}
		set.mu.Unlock()
		g := group{store: s}
		if g.run(); len(g.turns) > 1 && g.cost < maxPlan && g.valueBytes == 0 {
			time.Sleep(linger)
		}
	}
}

// turn is what becomes of one shard in a group. At most one of its outcomes is set.
type turn struct {
	shard   *localShard
	queue   []*commit
	closing bool
	staged  []*commit // those whose values this group writes

	plan    *plan
	aside   func() error
	trouble error
	failure error
}

type group struct {
	store      *Store
	turns      []*turn
	free       int64
	cost       int
	valueBytes int64
	valueErr   error
}

func (g *group) run() {
	s := g.store
	g.free, _ = s.Space()
	err := s.use(func() error {
		txn := s.db.NewTransaction(false)
		defer txn.Discard()
		for g.cost < maxGroup && g.valueBytes < maxGroupValues {
			t := g.nextTurn()
			if t == nil {
				break
			}
			if t.failure == nil {
				t.failure = s.guard(func() error { return g.prepare(t, txn) })
			}
			if t.plan != nil {
				g.cost += t.plan.cost + writeOverhead
			}
		}
		g.syncValues()
		return g.land()
	})
	switch {
	case errors.Is(err, shard.ErrFull):
		g.abandon(err, nil)
	case errors.Is(err, shard.ErrClosed):
		for t := g.nextTurn(); t != nil; t = g.nextTurn() {
			t.failure = err
		}
	case err != nil:
		g.abandon(nil, s.unwritable(err))
	}
	for _, t := range g.turns {
		s.conclude(t)
	}
}

func (g *group) nextTurn() *turn {
	set := &g.store.shards
	set.mu.Lock()
	defer set.mu.Unlock()
	if len(set.ready) == 0 {
		return nil
	}
	sh := set.ready[0]
	set.ready = set.ready[1:]
	t := &turn{shard: sh, queue: sh.queue, closing: set.closed, failure: sh.failure}
	g.turns = append(g.turns, t)
	return t
}

// prepare plans as many of a shard's commits as fit.
func (g *group) prepare(t *turn, txn *badger.Txn) error {
	sh, first := t.shard, t.queue[0]
	switch {
	case first.invalid != nil:
		return fmt.Errorf("commit to the shard %s: %w", sh.name, first.invalid)
	case first.late, t.closing && first.purge:
		return shard.ErrClosed
	}
	if t.trouble = g.store.roomFor(first, g.free); t.trouble != nil {
		return nil
	}
	p := sh.newPlan(txn)
	switch {
	case first.intent != nil || first.purge:
		if err := p.advance(first); err != nil {
			return err
		}
	case !first.staged() && first.largeBytes > maxGroupValues:
		t.aside = func() error { return sh.stageAside(first, false) }
		return nil
	default:
		var err error
		if p, err = g.planWhole(t, txn, t.queue); err != nil {
			return err
		}
		if p.finished == 0 {
			t.aside = func() error { return sh.stageAside(first, true) }
			return nil
		}
	}
	if !first.purge {
		p.saveSize()
	}
	t.plan = p
	return nil
}

// planWhole plans the first commits of a queue that fit whole.
func (g *group) planWhole(t *turn, txn *badger.Txn, queue []*commit) (*plan, error) {
	p, start := t.shard.newPlan(txn), g.valueBytes
	for i, c := range queue {
		if i > 0 && (c.invalid != nil || c.late || p.cost+int(min(c.smallBytes, maxPlan)) >= maxPlan || g.store.roomFor(c, g.free) != nil) {
			break
		}
		if !c.staged() && (g.valueBytes-start+c.largeBytes > maxGroupValues || !g.stage(t, c)) {
			break
		}
		next, err := p.apply(c, 0)
		if err != nil {
			return nil, err
		}
		if next < len(c.batch) {
			return g.planWhole(t, txn, queue[:i])
		}
		p.finished++
	}
	return p, nil
}

func (g *group) stage(t *turn, c *commit) bool {
	t.staged, g.valueBytes = append(t.staged, c), g.valueBytes+c.largeBytes
	values := g.store.values
	if g.valueErr == nil && values.shared == nil {
		values.shared, g.valueErr = values.create()
	}
	if g.valueErr == nil {
		g.valueErr = c.stage(values.shared, func() error { return nil })
	}
	return g.valueErr == nil
}

// syncValues makes the shards with large values wait, if those cannot be written.
func (g *group) syncValues() {
	values := g.store.values
	if g.valueErr == nil {
		g.valueErr = values.shared.sync()
	}
	if g.valueErr != nil || values.shared != nil && values.shared.end >= valueFileSize {
		values.closeShared()
	}
	for _, t := range g.turns {
		if g.valueErr != nil && len(t.staged) > 0 && t.failure == nil {
			t.plan, t.aside, t.trouble = nil, nil, g.store.unwritable(g.valueErr)
			for _, c := range t.staged {
				c.unstage(values)
			}
		}
	}
}

// abandon makes the shards that were to be written wait, or fail.
func (g *group) abandon(trouble, failure error) {
	for _, t := range g.turns {
		if t.plan != nil || t.aside != nil {
			t.plan, t.aside, t.trouble, t.failure = nil, nil, trouble, failure
		}
	}
}

// land writes the plans, and shows them to readers.
func (g *group) land() error {
	s, set := g.store, &g.store.shards
	var writes []write
	for _, t := range g.turns {
		if t.plan != nil {
			writes = t.plan.appendWrites(writes)
		}
	}
	set.landing.Lock()
	defer set.landing.Unlock()
	if len(writes) > 0 {
		if err := s.transact(writes); err != nil {
			return err
		}
	}
	for _, t := range g.turns {
		if t.plan != nil {
			t.shard.publish(t.plan, t.queue[0])
		}
	}
	return nil
}

func (sh *localShard) publish(p *plan, first *commit) {
	s := sh.store
	var pin *view
	if p.partial && !first.begun && !first.purge {
		pin = &view{txn: s.db.NewTransaction(false)}
	}
	s.shards.mu.Lock()
	defer s.shards.mu.Unlock()
	p.settle()
	first.begun, first.applied = p.partial, p.applied
	if pin != nil {
		sh.pinned = sh.hold(pin)
	} else if sh.pinned != nil && !p.partial {
		sh.pinned.release()
		sh.pinned = nil
	}
	if ended := sh.era; len(p.dead) > 0 {
		sh.era = &era{holds: 2}
		ended.dead, ended.next = p.dead, sh.era
		ended.leave(s.values)
	}
	s.noteGarbage(p.garbage)
}

// conclude tells the commits that have ended, and decides when the shard's next turn is.
func (s *Store) conclude(t *turn) {
	set, sh := &s.shards, t.shard
	set.mu.Lock()
	if set.closed && t.trouble != nil {
		t.trouble, t.failure = nil, shard.ErrClosed
	}
	var ended []*commit
	var pinned *view
	if t.failure != nil {
		if sh.failure == nil {
			sh.failure = t.failure
		}
		// Unless the shard is gone, a failed commit may yet be found at the next Open,
		// and readers must not see the half of it.
		if ended = sh.queue; sh.dropped && errors.Is(t.failure, shard.ErrClosed) {
			pinned, sh.pinned = sh.pinned, nil
			for _, c := range ended {
				c.unstage(s.values)
			}
		}
	} else if t.plan != nil {
		ended = sh.queue[:t.plan.finished]
	}
	sh.trouble = t.trouble
	if sh.queue = sh.queue[len(ended):]; len(sh.queue) == 0 {
		sh.queue = nil
	}
	switch {
	case t.aside != nil:
		set.workers++
		go s.workAside(t)
	case t.trouble != nil:
		s.stall(sh)
	case len(sh.queue) > 0:
		s.schedule(sh)
	default:
		sh.scheduled = false
	}
	set.mu.Unlock()
	if pinned != nil {
		pinned.close()
	}
	for i, c := range ended {
		if ended[i] = nil; c.done != nil {
			c.done(t.failure)
		} else if c.purge && t.failure != nil && !errors.Is(t.failure, shard.ErrClosed) {
			s.log.Error("cannot free the space of a dropped shard", "shard", sh.name, "error", t.failure)
		}
	}
}

// stall is called with shards.mu held.
func (s *Store) stall(sh *localShard) {
	set := &s.shards
	if set.stalled = append(set.stalled, sh); set.retry == nil {
		set.retry = time.AfterFunc(retryEvery, func() {
			set.mu.Lock()
			defer set.mu.Unlock()
			s.wakeStalled()
		})
	}
}

func (s *Store) workAside(t *turn) {
	err := t.aside()
	set, sh := &s.shards, t.shard
	set.mu.Lock()
	defer set.mu.Unlock()
	if err != nil && set.closed {
		sh.failure = shard.ErrClosed
	}
	if err != nil && sh.failure == nil {
		sh.trouble = s.unwritable(err)
		s.stall(sh)
	} else {
		s.schedule(sh)
	}
	set.workers--
	set.idle.Broadcast()
}
