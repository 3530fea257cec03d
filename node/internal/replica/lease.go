package replica

import (
	"fmt"

	"github.com/weir-stream/weir/internal/shard"
)

// lease is a Role's Shard.
type lease struct {
	reader
	t     *tenure
	local shard.Shard
	// err is set once it takes no more commits.
	err error
	// refused waits for the earlier commits, so that callers hear in order.
	refused []func(error)
}

func (l *lease) Commit(b shard.Batch, done func(error)) {
	l.t.k.mu.Lock()
	defer l.t.k.mu.Unlock()
	switch {
	case l.err == nil:
		l.t.commit(b, done)
	case l.t.lease == l:
		l.refused = append(l.refused, done)
	default:
		l.t.k.finish(done, l.err)
	}
}

func (l *lease) Room() error {
	if err := l.local.Room(); err != nil {
		return err
	}
	k := l.t.k
	k.mu.Lock()
	defer k.mu.Unlock()
	if l.err != nil {
		return l.err
	}
	if p := k.peers[l.t.u.backup.node]; p != nil {
		return p.room
	}
	return nil
}

func (l *lease) Trouble() error {
	if err := l.local.Trouble(); err != nil {
		return err
	}
	k := l.t.k
	k.mu.Lock()
	defer k.mu.Unlock()
	if l.err != nil {
		return l.err
	}
	for _, m := range l.t.mirrors {
		switch {
		case !m.bound:
		case m.broken != nil:
			return fmt.Errorf("the second copy, on the node %s, cannot be written: %w", m.node, m.broken)
		case !m.attached || k.down(m.node):
			return fmt.Errorf("the node %s, which has the second copy, does not answer: writing goes on once it does, or most of the site's nodes agree to do without it", m.node)
		}
	}
	return nil
}
