package exec

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/wire"
)

const (
	// maxTailBytes bounds the new deltas that wait while a move loads the old ones.
	maxTailBytes = 256 << 20
	// restoreWindowBytes of deltas may be under way to an heir. A busy home looks after a move only between watermarks.
	restoreWindowBytes = 16 << 20
	// Instances take over with a delta of at most smallDelta bytes, or with any after so many larger ones.
	smallDelta   = 256 << 10
	largerDeltas = 3
)

// move is an operator.Move.
type move struct {
	home  *keyed
	index int
	// heirs will have the groups that are moving.
	heirs  []*member
	groups operator.Groups
	// history counts the deltas to load, loaded those that have been, and followed those made since.
	history, loaded, followed int
	tail                      [][]byte
	tailBytes, passedOver     int
	narrowed                  []byte

	done bool
	err  error
}

func (k *keyed) Move(index int, to []operator.Placement) (operator.Move, error) {
	m := &move{home: k, index: index}
	err := m.check(to)
	for _, p := range to {
		var heir *member
		if err == nil {
			heir, err = k.newMember(index, p)
		}
		if err == nil {
			m.heirs = append(m.heirs, heir)
		} else if p.Line != nil {
			p.Line.Close()
		}
	}
	if err != nil {
		m.fail(err)
		return nil, err
	}
	if k.move = m; k.chain == nil {
		m.takeOver()
	}
	return m, nil
}

// check also finds the groups that move, and their history.
func (m *move) check(to []operator.Placement) error {
	k := m.home
	switch {
	case k.move != nil:
		return errors.New("another move is under way")
	case m.index < 0 || m.index >= len(k.stages) || k.stages[m.index].indivisible() || len(to) == 0:
		return errors.New("the query has no such operator that can be split")
	case slices.ContainsFunc(k.stages[m.index].members, func(old *member) bool { return !old.idle() }):
		return errors.New("the operator has not been drained")
	case k.chain == nil && k.stages[m.index].used || k.chain != nil && k.number == 0:
		return errors.New("state can move only by way of a checkpoint")
	}
	old := k.stages[m.index].members
	if len(old) == 0 {
		old = []*member{{Placement: operator.Placement{Groups: operator.AllGroups()}}}
		if k.chain != nil {
			old[0].needs = k.needed.count
		}
	}
	var replaced operator.Groups
	for _, p := range to {
		i := slices.IndexFunc(old, func(o *member) bool { return p.Groups.Within(o.Groups) })
		if i < 0 || p.Groups.Len() == 0 || p.Groups.Without(m.groups) != p.Groups {
			return errors.New("a new instance must have key groups of its own, from one old instance")
		}
		m.groups, replaced, m.history = m.groups.With(p.Groups), replaced.With(old[i].Groups), max(m.history, old[i].needs)
	}
	if m.groups != replaced {
		return errors.New("new instances must have all the key groups of those that they replace")
	}
	return nil
}

func (m *move) History() int { return m.history }

func (m *move) Load(delta []byte) error {
	if m.loaded++; m.err == nil && m.loaded <= m.history {
		m.give(delta, true)
	}
	return m.err
}

// give sends each heir its part of a delta. Small ones go together.
func (m *move) give(delta []byte, withSweep bool) {
	b, err := openBundle(delta, len(m.home.stages))
	for _, heir := range m.heirs {
		var own []byte
		if err == nil {
			own, err = b.deltaOf(m.index, heir.Groups)
		}
		if err == nil {
			m.narrowed, err = m.home.appendNarrowed(m.narrowed[:0], own, m.home.stages[m.index].part, withSweep)
		}
		if err != nil {
			m.fail(err)
			return
		}
		if heir.request = append(wire.AppendUint(append(heir.request, restoreRequest), uint64(len(m.narrowed))), m.narrowed...); len(heir.request) >= windowBytes/8 {
			heir.flush()
		}
	}
}

func canRestoreMore(heir *member) bool { return heir.underWayBytes < restoreWindowBytes }

func (m *move) all(condition func(*member) bool) bool {
	return !slices.ContainsFunc(m.heirs, func(heir *member) bool { return !condition(heir) })
}

func (m *move) Step() (operator.MovePhase, error) {
	if m.done {
		return operator.Moved, nil
	}
	// Restoring is no work on rows, so its figures go nowhere.
	aside := &stage{home: &keyed{env: &operator.Env{}}}
	for i := 0; m.err == nil && i < len(m.heirs); i++ {
		if err := m.heirs[i].listen(aside); err != nil {
			m.fail(err)
		}
	}
	if m.loaded < m.history {
		if m.all(canRestoreMore) {
			return operator.WantsHistory, m.err
		}
		return operator.Restoring, m.err
	}
	for m.err == nil && len(m.tail) > 0 && m.all(canRestoreMore) {
		delta := m.tail[0]
		m.tail[0] = nil
		m.tail, m.tailBytes = m.tail[1:], m.tailBytes-len(delta)
		m.give(delta, false)
	}
	for _, heir := range m.heirs {
		heir.flush()
	}
	if m.caughtUp() {
		return operator.WantsCheckpoint, nil
	}
	return operator.Restoring, m.err
}

func (m *move) caughtUp() bool {
	return m.err == nil && m.loaded >= m.history && len(m.tail) == 0 && m.all(func(heir *member) bool { return heir.idle() && len(heir.request) == 0 })
}

// follow takes a new delta, and returns how many of the latest must be kept for the move's sake.
func (m *move) follow(delta []byte) (needs int) {
	m.followed++
	// An heir that is known to have gone must not take over.
	if phase, _ := m.Step(); phase == operator.WantsCheckpoint {
		if m.passedOver++; len(delta) <= smallDelta || m.passedOver > largerDeltas {
			// A request that does not start with a delta is not left to the background.
			for _, heir := range m.heirs {
				heir.request = wire.AppendInt(append(heir.request, takeOverRequest), int64(m.home.stages[m.index].now))
			}
			if m.give(delta, false); m.err == nil {
				m.takeOver()
			}
			return 0
		}
	}
	if m.tail, m.tailBytes = append(m.tail, slices.Clone(delta)), m.tailBytes+len(delta); m.tailBytes > maxTailBytes {
		m.fail(fmt.Errorf("the state changed by more than %d MiB while it was being copied", maxTailBytes>>20))
	}
	if m.err != nil || m.loaded >= m.history {
		return 0
	}
	return m.history + m.followed
}

// takeOver does not wait: rows queue up behind the last delta.
func (m *move) takeOver() {
	k, s := m.home, m.home.stages[m.index]
	members := slices.DeleteFunc(s.members, func(old *member) bool {
		replaced := old.Groups.Within(m.groups)
		if replaced {
			old.Line.Close()
		}
		return replaced
	})
	if s.whole != nil {
		s.dropWhole()
	}
	for _, heir := range m.heirs {
		heir.flush()
	}
	s.seat(append(members, m.heirs...))
	m.heirs, m.done, k.move, k.split = nil, true, nil, true
}

func (m *move) Abort() { m.fail(errors.New("the move was given up")) }

func (m *move) fail(err error) {
	if m.done || m.err != nil {
		return
	}
	for _, heir := range m.heirs {
		heir.Line.Close()
	}
	if m.err, m.heirs, m.tail = err, nil, nil; m.home.move == m {
		m.home.move = nil
	}
}
