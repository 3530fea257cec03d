package storage

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// patience is how long a request waits for a majority. An only voter waits
	// just for its own disk.
	patience     = 10 * time.Second
	lonePatience = time.Minute
	retryPause   = 50 * time.Millisecond
)

// timeToStore is the further wait that a large message deserves: 1 s for each MiB.
func timeToStore(size int) time.Duration { return time.Duration(size>>20) * time.Second }

// submit has the leader carry out r, and waits for this node to apply the result.
func (c *Catalog) submit(ctx context.Context, r request) (reply, error) {
	if err := ctx.Err(); err != nil {
		return reply{}, err
	}
	limit := patience + timeToStore(len(r.body))
	if r.op == opApply && c.onlyVoter() {
		ctx, limit = context.WithoutCancel(ctx), lonePatience
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()

	fate := "nothing was changed"
	for c.life.Err() == nil && ctx.Err() == nil {
		if _, err := c.state.status(); err != nil {
			return reply{}, err
		}
		changed := c.Changed()
		answer := c.attempt(ctx, r)
		if first, ok := c.state.outcome(r.id); ok {
			return reply{conflict: first.conflict}, nil
		}
		// No later leader would answer a node that has been removed.
		if c.removes(r) && !slices.ContainsFunc(c.Nodes(), func(n Node) bool { return n.ID == c.id }) {
			return reply{}, nil
		}
		switch answer.code {
		case codeDone:
			return answer, c.awaitResult(ctx, r, answer)
		case codeRefused:
			if fate == unknownFate {
				answer.text += "; " + fate
			}
			return answer, errors.New(answer.text)
		case codeUnsure:
			if r.op != opSync {
				fate = unknownFate
			}
		}
		select {
		case <-changed:
		case <-time.After(retryPause):
		case <-ctx.Done():
		}
	}
	return reply{}, c.gaveUp(ctx, r, fate)
}

const unknownFate = "the outcome is unknown: the change may yet be made"

// removes reports whether r removes this node.
func (c *Catalog) removes(r request) bool { return r.op == opRemove && string(r.body) == c.id }

func (c *Catalog) awaitResult(ctx context.Context, r request, answer reply) error {
	if c.removes(r) {
		// The leader tells a removed node only once, and it may miss that.
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = c.awaitIndex(ctx, answer.index)
		return nil
	}
	err := c.awaitIndex(ctx, answer.index)
	switch {
	case err == nil || ctx.Err() == nil:
		return err
	case answer.conflict > 0:
		return nil
	}
	return c.gaveUp(ctx, r, "the change was made, but has not reached this node")
}

// gaveUp explains the end of a request's time. It wraps the error of ctx too.
func (c *Catalog) gaveUp(ctx context.Context, r request, fate string) error {
	err := error(noLeader{ctx.Err()})
	if c.life.Err() != nil {
		err = errClosed
	} else if stalled := c.disk.stalled(); stalled != nil {
		err = stalled
	}
	if r.op == opSync {
		return err
	}
	return fmt.Errorf("%w; %s", err, fate)
}

type noLeader struct{ cause error }

func (e noLeader) Unwrap() []error { return []error{ErrNoLeader, e.cause} }

func (e noLeader) Error() string {
	return ErrNoLeader.Error() + ": check that they are running and connected"
}

func (c *Catalog) awaitIndex(ctx context.Context, index uint64) error {
	for {
		advanced := c.state.advanced.wait()
		if at, err := c.state.status(); err != nil || at.index >= index {
			return err
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// attempt puts r to the present leader, for as long as it stays so.
func (c *Catalog) attempt(ctx context.Context, r request) reply {
	leader := c.Leader()
	if leader == "" {
		return reply{code: codeRetry}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		for changed := c.Changed(); c.Leader() == leader; changed = c.Changed() {
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	}()
	if leader == c.id {
		return c.answer(ctx, r)
	}
	return c.links.call(ctx, leader, r)
}

// answer carries out a request from this node or another.
func (c *Catalog) answer(ctx context.Context, r request) reply {
	if r.op == opStatus {
		return c.status()
	}
	if c.raft.State() != raft.Leader || c.disk.stalled() != nil {
		return reply{code: codeRetry}
	}
	switch r.op {
	case opSync:
		return c.readIndex(ctx)
	case opApply:
		// In the log, a command that cannot be read would stop every node.
		if _, err := decodeCommand(r.body); err != nil {
			return refusal(fmt.Errorf("the leader %s cannot read the change: run the same weir on every node", c.id))
		}
		return c.append(ctx, r.body)
	}
	return c.reshape(ctx, r.op, string(r.body))
}

func (c *Catalog) append(ctx context.Context, data []byte) reply {
	return awaitWrite(ctx, func() reply {
		future := c.raft.Apply(data, patience)
		if err := future.Error(); err != nil {
			return failure(err)
		}
		if err, ok := future.Response().(error); ok {
			return refusal(err)
		}
		first, _ := future.Response().(outcome)
		return reply{code: codeDone, index: first.index, conflict: first.conflict}
	})
}

// awaitWrite waits for a write to Raft's log, which knows no contexts.
func awaitWrite(ctx context.Context, write func() reply) reply {
	done := make(chan reply, 1)
	go func() { done <- write() }()
	select {
	case answer := <-done:
		return answer
	case <-ctx.Done():
		return reply{code: codeUnsure}
	}
}

func failure(err error) reply {
	if errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrEnqueueTimeout) {
		return reply{code: codeRetry}
	}
	return reply{code: codeUnsure}
}

func refusal(err error) reply { return reply{code: codeRefused, text: err.Error()} }

// readIndex returns an index that covers all that was committed before the call
// (section 6.4 of Ongaro's thesis). Raft's VerifyLeader would not do: it counts
// nodes without a vote, and answers that were already on their way.
func (c *Catalog) readIndex(ctx context.Context) reply {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	term := c.raft.CurrentTerm()
	// Only after a commit of its own does a leader know of all earlier ones.
	if at, _ := c.state.status(); at.term != term && c.append(ctx, command{}.encode()).code != codeDone {
		return reply{code: codeRetry}
	}
	index, electorate := c.raft.CommitIndex(), voters(c.latestNodes())
	if !c.leads(term) {
		return reply{code: codeRetry}
	}
	loyal := 0
	for _, status := range c.poll(ctx, electorate) {
		if status.code == codeDone && status.term <= term {
			loyal++
		}
		if loyal >= majority(electorate) && c.awaitIndex(ctx, index) == nil {
			return reply{code: codeDone, index: index}
		}
	}
	return reply{code: codeRetry}
}

func (c *Catalog) leads(term uint64) bool {
	return c.raft.State() == raft.Leader && c.raft.CurrentTerm() == term
}

// poll asks nodes for their status, and yields each reply as it comes. Every
// node has one by the end of ctx.
func (c *Catalog) poll(ctx context.Context, nodes []string) iter.Seq2[string, reply] {
	return func(yield func(string, reply) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		replies, arrived := make([]reply, len(nodes)), make(chan int, len(nodes))
		for i, node := range nodes {
			go func() {
				if node == c.id {
					replies[i] = c.status()
				} else {
					replies[i] = c.links.call(ctx, node, request{op: opStatus})
				}
				arrived <- i
			}()
		}
		for range nodes {
			if i := <-arrived; !yield(nodes[i], replies[i]) {
				return
			}
		}
	}
}
