package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/node/internal/provider"
)

// These count rounds.
const (
	// A worker that is given back rests for restRounds, to finish what it was sent. It is given up after
	// drainRounds or, for as long as it answers that it still has instances to hand over, after moveRounds.
	restRounds  = 2
	drainRounds = 30
	moveRounds  = 1800
	// A new worker that lasts for provenRounds shows that the provider works again.
	provenRounds = 30
	maxBackOff   = 300
)

// workerCase is what a steward knows of a worker beyond the ledger.
type workerCase struct {
	// noticed is when this steward first saw it, in noticedRound.
	noticed      time.Time
	noticedRound int
	// heard is the last round in which its node answered, busy in which it did not rest, and holding in which it had instances.
	heard, busy, holding int
	// draining is the round since which it has been, or 0.
	draining    int
	start, stop *call
	stops       backOff
}

// backOff doubles the wait after each failure. Failures during a wait are taken for the same.
type backOff struct{ wait, until int }

func (b *backOff) fail(round int) {
	if round >= b.until {
		b.wait = min(max(2*b.wait, 1), maxBackOff)
		b.until = round + b.wait
	}
}

// call is a provider's work on one worker.
type call struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func (c *call) running() bool {
	if c == nil {
		return false
	}
	select {
	case <-c.done:
		return false
	default:
		return true
	}
}

// result is false until the call has returned.
func (c *call) result() (returned bool, err error) {
	if c == nil || c.running() {
		return false, nil
	}
	return true, c.err
}

func (s *steward) call(deadline time.Time, work func(context.Context) error) *call {
	ctx, cancel := context.WithDeadline(s.term, deadline)
	c := &call{cancel: cancel, done: make(chan struct{})}
	s.calls.Go(func() {
		defer cancel()
		c.err = work(ctx)
		close(c.done)
		select {
		case s.returned <- struct{}{}:
		default:
		}
	})
	return c
}

func (s *steward) caseOf(name string) *workerCase {
	if s.cases[name] == nil {
		s.cases[name] = &workerCase{noticed: time.Now(), noticedRound: s.round, heard: s.round, busy: s.round}
	}
	return s.cases[name]
}

func order(w client.Worker) provider.Worker { return provider.Worker{Name: w.Name, Slot: w.Slot} }

func (s *steward) start(w client.Worker, deadline time.Time) {
	s.caseOf(w.Name).start = s.call(deadline, func(ctx context.Context) error {
		token, err := s.Members.InviteWorker(ctx, w.Name)
		if err != nil {
			return err
		}
		// After a pause of the process, ctx may not know yet that its time is up.
		if !time.Now().Before(deadline) {
			return s.tooLate()
		}
		return s.Scaling.Provider.Start(ctx, order(w), token)
	})
}

func (s *steward) tooLate() error {
	return fmt.Errorf("it did not join within %v: check that it starts and can reach this site's --listen addresses, or raise --provider-timeout", s.Scaling.Timeout)
}

// stop calls the provider, unless it is too early for that.
func (s *steward) stop(w client.Worker) {
	c := s.caseOf(w.Name)
	if c.start.running() {
		c.start.cancel()
		return
	}
	if c.stop != nil || s.round < c.stops.until {
		return
	}
	c.stop = s.call(time.Now().Add(s.Scaling.Timeout), func(ctx context.Context) error {
		if err := s.Members.DismissWorker(ctx, w.Name); err != nil {
			return err
		}
		switch w.Provider {
		case s.traits.Name:
			return s.Scaling.Provider.Stop(ctx, order(w))
		case provider.LocalName:
			return nil
		}
		return fmt.Errorf("it is another provider's: start this node with --provider %s until it has gone", w.Provider)
	})
}

// review moves each worker on, by what its node and its provider have said.
func (s *steward) review(l *ledger) {
	maps.DeleteFunc(s.cases, func(name string, _ *workerCase) bool {
		return !slices.ContainsFunc(l.Workers, func(w client.Worker) bool { return w.Name == name })
	})
	seats := s.Members.Workers()
	var left []client.Worker
	for _, w := range l.Workers {
		c := s.caseOf(w.Name)
		if w.State == client.Stopping {
			if !s.reviewStop(l, w, c) {
				left = append(left, w)
			}
			continue
		}
		// A worker that restarts comes back as another node.
		w.Node = cmp.Or(seats[w.Name], w.Node)
		if err := s.reviewLive(l, &w, c); err != nil {
			w.State = client.Stopping
			s.starts.fail(s.round)
			l.note(client.ScalingEvent{Kind: client.Failed, Worker: w.Name, Reason: err.Error()})
		}
		left = append(left, w)
	}
	l.Workers = left
}

// reviewStop reports whether a worker has gone.
func (s *steward) reviewStop(l *ledger, w client.Worker, c *workerCase) bool {
	returned, err := c.stop.result()
	if err != nil {
		c.stop = nil
		c.stops.fail(s.round)
		l.note(client.ScalingEvent{Kind: client.Failed, Worker: w.Name,
			Reason: fmt.Sprintf("it may still be running, and the next try to stop it is in %v: %v", time.Duration(c.stops.wait)*s.Round, err)})
	} else if returned {
		l.note(client.ScalingEvent{Kind: client.Stopped, Worker: w.Name, Reason: "it is out of the site, and the provider has stopped it"})
	}
	return returned && err == nil
}

// reviewLive returns why a worker is given up, if it is.
func (s *steward) reviewLive(l *ledger, w *client.Worker, c *workerCase) error {
	h := s.nodes[w.Node]
	answers := h != nil && h.silence == 0
	if answers || s.stuck {
		c.heard = s.round
	}
	if !answers || !h.Resting || h.Usage.Instances > 0 {
		c.busy = s.round
	}
	if answers && h.Usage.Instances > 0 {
		c.holding = s.round
	}
	if w.State != client.Draining {
		c.draining = 0
	}
	var ended error
	if !answers && !c.start.running() && w.Provider == s.traits.Name {
		ended = s.Scaling.Provider.Ended(order(*w))
	}
	_, failure := c.start.result()
	switch {
	case w.State == client.Draining:
		if ended != nil || s.drained(l, w.Name, c) {
			w.State = client.Stopping
		}
	case failure != nil || ended != nil:
		return cmp.Or(failure, ended)
	case w.State == client.Starting && answers:
		w.State = client.Spare
		l.note(client.ScalingEvent{Kind: client.Joined, Worker: w.Name,
			Reason: fmt.Sprintf("it joined after %v, as node %s", max(now().Sub(w.Asked), 0).Round(100*time.Millisecond), w.Node)})
	case w.State == client.Starting:
		// A call that is running has the same time limit, and its error says more.
		if !c.start.running() && time.Since(c.noticed) > s.Scaling.Timeout {
			return s.tooLate()
		}
	case s.round-c.heard >= s.graceRounds():
		return fmt.Errorf("its node, %s, has not answered for %v", w.Node, time.Duration(s.graceRounds())*s.Round)
	case c.noticedRound >= s.starts.until && c.heard-c.noticedRound >= provenRounds:
		s.starts = backOff{}
	}
	return nil
}

// drained reports whether a worker that is being given back may be stopped.
func (s *steward) drained(l *ledger, name string, c *workerCase) bool {
	c.draining = cmp.Or(c.draining, s.round)
	if c.holding == s.round && s.round-c.draining >= moveRounds {
		l.note(client.ScalingEvent{Kind: client.Failed, Worker: name,
			Reason: fmt.Sprintf("its instances have not left it in %v, so their queries go back to their last checkpoints", moveRounds*s.Round)})
		return true
	}
	return s.round-max(c.busy, c.draining) >= restRounds || s.round-max(c.holding, c.draining) >= drainRounds
}
