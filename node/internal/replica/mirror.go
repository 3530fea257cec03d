package replica

import (
	"errors"
)

const (
	// maxFills is how many next backups a node fills at a time.
	maxFills = 16
	// shunFor is how long a node whose copy failed is not given that unit again.
	shunFor = 5 * second
)

var errBehind = errors.New("it lacks commits that the owner has")

// mirror is the owner's end of one pairing.
type mirror struct {
	t *tenure
	seat
	// bound says that the node is, or may by now be, the backup. It is never unset.
	bound bool
	// broken is why this pairing cannot go on.
	broken error
	// ahead says that the node has commits that the owner lacks.
	ahead bool

	// A session is one attempt on one stream. It is attached once it is answered.
	pipe        *pipe
	session     uint64
	attached    bool
	sent, acked uint64
	// reached is when the node was last known to be attached and up.
	reached ticks
	// fill is set until the whole difference has been sent.
	fill *fill
	// goal is the commit that the node must have for the next step towards being the backup.
	goal uint64
}

// complete reports whether the node has every commit that is done, and will have.
func (m *mirror) complete() bool { return m.bound && m.attached && m.acked >= m.goal }

func (m *mirror) send(msg message) {
	msg.unit, msg.session = m.t.u.name, m.session
	m.pipe.send(msg)
}

// connect starts a session, if there is none on a working stream.
func (m *mirror) connect() {
	k := m.t.k
	var current *pipe
	if p := k.peers[m.node]; p != nil && (m.bound || p.state == up) {
		current = p.pipe
	}
	if m.pipe != current {
		m.detach()
	}
	if m.pipe != nil || current == nil || m.broken != nil || m.ahead {
		return
	}
	if !m.bound {
		if !m.t.opened || k.fills >= maxFills || m.t.u.spoiled != nil {
			return
		}
		k.fills++
		m.fill = &fill{}
	}
	k.sessions++
	m.pipe, m.session = current, k.sessions
	m.send(message{kind: msgAttach, epoch: m.t.epoch, number: m.pairing})
}

// lost reports whether commits have long been waiting for a node that is silent, or refuses them.
func (m *mirror) lost() bool {
	k := m.t.k
	if !m.bound || m.attached && !k.down(m.node) {
		m.reached = k.now
	}
	return k.now-m.reached >= cutOffAfter
}

func (m *mirror) detach() {
	m.endFill()
	m.pipe, m.session, m.attached = nil, 0, false
}

func (m *mirror) fail(cause error) {
	m.detach()
	m.broken = cause
	if !errors.Is(cause, errBehind) {
		m.t.shunned, m.t.shunnedUntil = m.node, m.t.k.now+shunFor
		m.t.k.log.Warn("cannot keep a second copy", "unit", m.t.u.name, "on", m.node, "error", cause)
	}
	m.t.k.stirred.raise()
}

// forward sends the commits that the node has not been sent.
func (m *mirror) forward() {
	t := m.t
	for m.attached && m.sent < t.last && (m.fill == nil || !m.fill.holding) {
		batch := t.log[m.sent-t.forgotten].batch
		m.sent++
		m.send(message{kind: msgCommit, epoch: t.epoch, number: m.sent, batch: batch})
	}
}

// answered handles a backup's message.
func (k *Keeper) answered(from *pipe, msg message) {
	u := k.units[msg.unit]
	if u == nil || u.tenure == nil {
		return
	}
	for _, m := range u.tenure.mirrors {
		if m.pipe == from && m.session == msg.session {
			m.answered(msg)
			u.tenure.advance()
			return
		}
	}
}

func (m *mirror) answered(msg message) {
	switch {
	case msg.kind == msgAttached && !m.attached && m.bound:
		m.resume(stamp{msg.epoch, msg.number})
	case msg.kind == msgAttached && !m.attached:
		m.attached, m.sent, m.acked = true, m.t.last, m.t.last
		m.survey(firstKey)
	case msg.kind == msgLanded && m.attached && msg.number > m.acked && msg.number <= m.sent:
		m.landed(msg.number)
	case msg.kind == msgListing && m.fill != nil && m.fill.holding:
		m.fill.listing = &msg
	case msg.kind == msgRefused:
		m.detach()
		m.t.k.retry = true
	case msg.kind == msgBroken:
		m.fail(errors.New(msg.text))
	}
}

// resume goes on from the stamp that the node bears, if the log reaches back to it.
func (m *mirror) resume(s stamp) {
	t := m.t
	switch {
	case s.number >= m.acked && s.number <= t.last && s == t.stampAt(s.number):
		m.attached, m.sent, m.acked = true, s.number, s.number
		m.forward()
		if m.seat == t.u.next {
			t.k.steering.raise()
		}
	case !t.opened && s.after(t.base):
		m.detach()
		m.ahead = true
		t.k.steering.raise()
	default:
		m.fail(errBehind)
	}
}

func (m *mirror) landed(number uint64) {
	m.acked = number
	if !m.bound && m.fill == nil && m.acked >= m.goal {
		// Commits may have been done without the node up to here, but none after.
		m.bound, m.goal = true, m.t.last
	}
	if m.seat == m.t.u.next && m.complete() {
		m.t.k.steering.raise()
	}
}
