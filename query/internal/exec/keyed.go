package exec

import (
	"cmp"
	"errors"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
)

var errSplitFurther = errors.New("the query's saved state is shared among other instances than those that are being restored")

// keyed is the operator.Keyed of a home, and its operator.State as well. Until a
// stage is split, its deltas are those of the chain. From then on they are bundles.
//
// Instances are only ever split, never joined. So in any earlier delta, all the
// keys of an instance are in one chain: an ancestor's, or at first the home's.
type keyed struct {
	// chain is nil unless the home is durable.
	*chain
	query  *plan.Query
	env    *operator.Env
	stages []*stage
	// split says that some stage is.
	split bool
	move  *move
}

func newKeyed(q *plan.Query, env *operator.Env, durable *chain) *keyed {
	if env.Crew == nil {
		return nil
	}
	return &keyed{chain: durable, query: q, env: env}
}

// publish ends compiling.
func (k *keyed) publish() {
	if k == nil || len(k.stages) == 0 {
		return
	}
	if k.env.Keyed = k; k.chain != nil {
		k.env.State = k
	}
}

func (k *keyed) Stats() []operator.KeyedStats {
	stats := make([]operator.KeyedStats, len(k.stages))
	for i, s := range k.stages {
		stats[i] = s.stats()
	}
	return stats
}

func (k *keyed) Drain() error {
	// A stage comes after all that feed it.
	for i := 0; k.split && i < len(k.stages); i++ {
		if err := k.stages[i].drain(); err != nil {
			return err
		}
	}
	return nil
}

func (k *keyed) Close() {
	if k.move != nil {
		k.move.Abort()
	}
	for _, s := range k.stages {
		for _, m := range s.members {
			m.Line.Close()
		}
	}
}

// newMember starts an instance on this node, unless it has a line already.
func (k *keyed) newMember(index int, p operator.Placement) (_ *member, err error) {
	m := &member{Placement: p, batch: batch.New(k.stages[index].types)}
	if p.Line != nil {
		return m, nil
	}
	// Its stage charges for it, once it is in use.
	if m.local, err = newInstance(k.query, index, p.Groups, operator.NewMemory(k.env.Memory.Limit(), nil), k.chain != nil); err != nil {
		return nil, err
	}
	if k.chain != nil {
		m.local.chain.small = k.small
	}
	m.Line = k.env.Crew.Run(m.local)
	return m, nil
}

func (k *keyed) Changed() int {
	changed := k.chain.Changed()
	for _, s := range k.stages {
		for _, m := range s.members {
			changed += m.changed
		}
	}
	return changed
}

func (k *keyed) Checkpoint(to []byte) (delta []byte, needs int, err error) {
	if k.split {
		delta, needs, err = k.checkpointAll(to)
	} else {
		delta, needs, err = k.chain.Checkpoint(to)
	}
	if err == nil && k.move != nil {
		needs = max(needs, k.move.follow(delta[len(to):]))
	}
	return delta, needs, err
}

func (k *keyed) checkpointAll(to []byte) ([]byte, int, error) {
	if err := k.Drain(); err != nil {
		return to, 0, err
	}
	for _, s := range k.stages {
		for _, m := range s.members {
			m.request = append(m.request, checkpointRequest)
			m.flush()
		}
	}
	delta, needs, err := k.chain.Checkpoint(beginBundle(to))
	if err = cmp.Or(err, k.Drain()); err != nil {
		return to, 0, err
	}
	endHomeDelta(delta[len(to):])
	for i, s := range k.stages {
		for _, m := range s.members {
			if _, _, err := openDelta(m.delta); err != nil {
				return to, 0, err
			}
			delta, needs, m.delta = appendShare(delta, share{i, m.Groups, m.delta}), max(needs, m.needs), nil
		}
	}
	return delta, needs, nil
}

func (k *keyed) Expect(delta []byte) error {
	b, err := openBundle(delta, len(k.stages))
	if err != nil {
		return err
	}
	if k.chain == nil || k.phase != blank || k.split {
		return errors.New("instances can be expected only before a restore")
	}
	for _, each := range b.shares {
		m, err := k.newMember(each.stage, operator.Placement{Groups: each.groups})
		if err != nil {
			return err
		}
		s := k.stages[each.stage]
		s.seat(append(s.members, m))
		// Its store stays, to read past the records from before the split.
		s.whole, k.parts[s.part].elsewhere, k.split = nil, true, true
	}
	return nil
}

func (k *keyed) Restore(delta []byte, keep operator.Groups) error {
	b, err := openBundle(delta, len(k.stages))
	if err != nil {
		return err
	}
	if slices.ContainsFunc(b.shares, func(each share) bool { return k.stages[each.stage].whole != nil }) {
		return errSplitFurther
	}
	if err := k.chain.Restore(b.home, keep); err != nil {
		return err
	}
	for i, s := range k.stages {
		for _, m := range s.members {
			own, err := b.deltaOf(i, m.Groups)
			if err == nil {
				err = m.local.chain.Restore(own, m.Groups.Without(operator.AllGroups().Without(keep)))
			}
			if err != nil {
				return err
			}
			m.bytes, m.needs = m.local.bytes(), m.local.chain.needed.count
		}
		if err := s.charge(); err != nil {
			return err
		}
	}
	return nil
}
