package replica

import (
	"slices"

	"github.com/weir-stream/weir/internal/shard"
)

// maxLag is how many bytes of done commits a next backup may lack before commits wait for it.
const maxLag = 16 << 20

// tenure is this node's ownership of a unit for one epoch. It outlasts its
// leases, so that commits whose callers were turned away still reach both copies.
type tenure struct {
	k     *Keeper
	u     *unit
	epoch uint64
	// base is the stamp that the local copy bore at the start.
	base stamp

	// Commits are numbered. Those up to landed are on the local disk, and
	// forgotten <= done <= landed <= last. The log holds those after forgotten.
	forgotten, done, landed, last uint64
	log                           []commit
	// lag counts the bytes in the log up to done.
	lag     int
	mirrors []*mirror

	lease *lease
	// opened says that the copies were once found equal. Nothing is written before.
	opened bool
	cutOff bool
	// leaving says that a hand-over began, at the time left.
	leaving bool
	left    ticks
	// shunned is a node whose copy failed, and is not tried again before shunnedUntil.
	shunned      string
	shunnedUntil ticks
}

type commit struct {
	batch shard.Batch
	bytes int
	done  func(error)
}

func newTenure(k *Keeper, u *unit) *tenure {
	n := u.disk.stamp.number
	t := &tenure{k: k, u: u, epoch: u.epoch, base: u.disk.stamp, forgotten: n, done: n, landed: n, last: n}
	if u.backup.node != "" {
		t.mirrors = append(t.mirrors, &mirror{t: t, seat: u.backup, bound: true, acked: n, reached: k.now})
	}
	u.disk.whenQuiet(func() {
		if u.tenure == t {
			t.advance()
		}
	})
	return t
}

func (t *tenure) mirror(s seat) *mirror {
	for _, m := range t.mirrors {
		if m.seat == s {
			return m
		}
	}
	return nil
}

func (t *tenure) stampAt(number uint64) stamp {
	if number == t.base.number {
		return t.base
	}
	return stamp{t.epoch, number}
}

// settle matches the mirrors to the assignment, and to the streams that there are.
func (t *tenure) settle() {
	u := t.u
	t.mirrors = slices.DeleteFunc(t.mirrors, func(m *mirror) bool {
		over := m.seat != u.backup && m.seat != u.next
		if over {
			m.detach()
		}
		return over
	})
	if u.next.node != "" && t.mirror(u.next) == nil {
		t.mirrors = append(t.mirrors, &mirror{t: t, seat: u.next})
	}
	t.cutOff = false
	for _, m := range t.mirrors {
		m.connect()
		t.cutOff = m.lost() || t.cutOff
	}
	if t.cutOff {
		t.revoke(shard.ErrClosed)
	}
	t.advance()
}

func (t *tenure) commit(b shard.Batch, done func(error)) {
	t.last++
	c, number := commit{done: done}, t.last
	if len(t.mirrors) > 0 {
		c.batch, c.bytes = b, b.Bytes()+commitOverhead
		b = t.u.disk.stamped(b, t.stampAt(number))
	}
	t.log = append(t.log, c)
	t.k.write(t.u, b, func() {
		if t.landed = number; t.u.tenure == t {
			t.advance()
		}
	})
	for _, m := range t.mirrors {
		m.forward()
	}
}

// commitOverhead makes empty commits count towards maxLag.
const commitOverhead = 64

// advance completes what can be completed, and starts or ends the lease.
func (t *tenure) advance() {
	safe, needless := t.landed, t.last
	for _, m := range t.mirrors {
		m.repairIfDue()
		if m.bound {
			safe = min(safe, m.acked)
		}
		if m.bound || m.attached {
			needless = min(needless, m.acked)
		}
	}
	for t.forget(needless); t.done < safe && t.lag < maxLag; t.forget(needless) {
		c := &t.log[t.done-t.forgotten]
		t.k.finish(c.done, nil)
		c.done = nil
		t.done++
		t.lag += c.bytes
	}

	stopping := t.leaving || t.k.closing
	switch {
	case t.lease != nil && (stopping || t.lease.err != nil):
		t.lease.err = shard.ErrClosed
		if t.done == t.last {
			t.revoke(shard.ErrClosed)
			t.k.steering.raise()
		}
		t.k.publish(t.u)
	case t.lease == nil && !stopping && t.agreed():
		t.lease = &lease{reader: reader{from: t.u.disk.shard}, t: t, local: t.u.disk.shard}
		if !t.opened && len(t.mirrors) > 0 {
			t.k.stirred.raise() // a fill may be waiting
		}
		t.opened = true
		t.k.publish(t.u)
	}
}

func (t *tenure) forget(upTo uint64) {
	for ; t.forgotten < min(upTo, t.done); t.forgotten++ {
		t.lag -= t.log[0].bytes
		t.log[0] = commit{}
		t.log = t.log[1:]
	}
}

// agreed reports whether all that the local copy holds is on every copy that could be promoted.
func (t *tenure) agreed() bool {
	for _, m := range t.mirrors {
		if m.bound && !m.attached {
			return false
		}
	}
	return t.done == t.last && t.u.disk.writing == 0 && t.u.spoiled == nil && !t.cutOff
}

// revoke ends the lease, and fails its commits that are not done.
func (t *tenure) revoke(cause error) {
	l := t.lease
	if l == nil {
		return
	}
	t.lease, l.err = nil, cause
	l.ended.Store(true)
	for i := range t.log {
		t.k.finish(t.log[i].done, cause)
		t.log[i].done = nil
	}
	for _, done := range l.refused {
		t.k.finish(done, cause)
	}
	l.refused = nil
}

func (t *tenure) end() {
	t.revoke(shard.ErrClosed)
	for _, m := range t.mirrors {
		m.detach()
	}
}

func (k *Keeper) finish(done func(error), err error) {
	if done != nil {
		k.call(func() { done(err) })
	}
}
