//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"
)

type faultKind string

const (
	kill faultKind = "kill"
	// relapse is a kill that comes while the node is starting, or has just started, after the last.
	relapse       faultKind = "kill in recovery"
	restart       faultKind = "restart"
	pause         faultKind = "pause"
	silentParting faultKind = "silent partition"
	resetParting  faultKind = "reset partition"
)

// fault strikes a site or, if it is a partition, the link from that site to the next.
type fault struct {
	kind      faultKind
	site      int
	at, lasts time.Duration
}

func (f fault) String() string {
	return fmt.Sprintf("(%v: %s of %c for %v)", f.at, f.kind, 'a'+f.site, f.lasts)
}

// target is the same for faults that cannot overlap.
func (f fault) target() int {
	if f.kind == silentParting || f.kind == resetParting {
		return f.site + inFile
	}
	return f.site
}

// planFaults begins with a kill, which comes before new queries have a checkpoint.
// The kinds are dealt like cards, so that even a short plan has all of them.
func planFaults(random *rand.Rand, count int) (plan []fault) {
	const ms = time.Millisecond
	type card struct {
		kind        faultKind
		least, most time.Duration
	}
	// A link is given up after 3 s of silence.
	deck := []card{
		{kill, 0, 500 * ms}, {kill, 0, 4000 * ms}, {relapse, 0, 300 * ms}, {restart, 0, 1500 * ms},
		{pause, 100 * ms, 2800 * ms}, {pause, 3200 * ms, 5000 * ms},
		{silentParting, 500 * ms, 3200 * ms}, {silentParting, 3500 * ms, 6000 * ms}, {resetParting, 0, 300 * ms}, {resetParting, 0, 5000 * ms},
	}
	between := func(least, most time.Duration) time.Duration {
		return (least + time.Duration(random.Int64N(int64(most-least)))).Round(ms)
	}
	plan = []fault{{kill, random.IntN(inFile), between(0, 60*ms), between(0, 500*ms)}}
	for at := time.Duration(0); len(plan) < count; {
		for _, i := range random.Perm(len(deck)) {
			at += between(0, 2400*ms)
			f := fault{deck[i].kind, random.IntN(inFile), at, between(deck[i].least, deck[i].most)}
			if f.kind == relapse {
				plan = append(plan, fault{kill, f.site, at, between(0, 1500*ms)})
			}
			plan = append(plan, f)
		}
	}
	return plan[:count]
}

// inflict carries out a plan, and returns when all its faults are over.
func inflict(ctx context.Context, sites []*site, plan []fault) error {
	var striking sync.WaitGroup
	began, failures := time.Now(), make([]error, 2*len(sites))
	for target := range failures {
		striking.Go(func() {
			for i, f := range plan {
				if f.target() != target || f.kind == relapse || failures[target] != nil {
					continue
				}
				time.Sleep(time.Until(began.Add(f.at)))
				var next fault
				if i+1 < len(plan) {
					next = plan[i+1]
				}
				if err := f.strike(ctx, sites[f.site], sites[(f.site+1)%len(sites)], next); err != nil {
					failures[target] = fmt.Errorf("%v: %w", f, err)
				}
			}
		})
	}
	striking.Wait()
	return errors.Join(failures...)
}

func (f fault) strike(ctx context.Context, s, neighbor *site, next fault) error {
	switch f.kind {
	case pause:
		err := s.node.Process.Signal(syscall.SIGSTOP)
		time.Sleep(f.lasts)
		return errors.Join(err, s.node.Process.Signal(syscall.SIGCONT))
	case silentParting, resetParting:
		how := map[faultKind]severance{silentParting: silently, resetParting: byReset}[f.kind]
		err := how.part(s.machine, neighbor.machine)
		time.Sleep(f.lasts)
		return errors.Join(err, how.mend(s.machine, neighbor.machine))
	case restart:
		s.node.Stop()
	default:
		s.node.Kill()
	}
	if time.Sleep(f.lasts); next.kind == relapse {
		brief, cancel := context.WithTimeout(ctx, next.lasts)
		defer cancel()
		if err := s.node.Start(brief); err != nil && brief.Err() == nil {
			return err
		}
		<-brief.Done()
		s.node.Kill()
	}
	return s.node.Start(ctx)
}
