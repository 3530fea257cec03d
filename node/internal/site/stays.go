package site

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/node/internal/runtime"
	"github.com/weir-stream/weir/node/internal/stage"
)

// recall is why a home ends a stay that has not failed.
type recall string

func (r recall) Error() string { return string(r) }

// errSourcesChanged brings a query home, since only its home can add or give up a source.
const errSourcesChanged = recall("its sources changed")

// stay is a query's time at another site, from the proposal until it is back. Site.mu guards it.
type stay struct {
	at     *peer
	ticket uint64
	tunnel *stage.Tunnel
	why    string
	// left says that the query has been told to stop here, and stopped is closed when it has.
	left    bool
	stopped chan struct{}
	// arrived is when the stage first reported, and status the latest that is known.
	arrived time.Time
	status  runtime.Status
	// seen is what the query should have been reading when it left, and hosts are the nodes that run its fragments.
	seen  []sighting
	hosts []*peer
}

type sighting struct {
	sourceKey
	target
}

// away reports whether the query's merge has left this node. The caller holds s.mu.
func (q *homedQuery) away() bool { return q.stay != nil && q.stay.left }

// sightings returns the tables that a query should read. The caller holds s.mu.
func (s *Site) sightings(d directory, q *homedQuery) (seen []sighting) {
	for i := range q.plan.Fragments {
		scan := &q.plan.Fragments[i].Scan
		for _, o := range d.find(scan.Site, scan.Table) {
			want := target{revision: o.Revision}
			want.holder, want.epoch = s.holder(o.site, o.ID)
			seen = append(seen, sighting{sourceKey{i, o.site}, want})
		}
	}
	return seen
}

// watchStay stands in for reconciling a query that is away. The caller holds s.mu.
func (s *Site) watchStay(d directory, q *homedQuery) {
	if !slices.Equal(s.sightings(d, q), q.stay.seen) {
		_ = q.stay.tunnel.Close(errSourcesChanged)
	}
}

// endStay is for a query that no longer reads on this node. The caller holds s.mu.
func (s *Site) endStay(q *homedQuery, forGood bool) {
	if q.stay == nil {
		return
	}
	if _ = q.stay.tunnel.Close(recall("the query has stopped")); !forGood {
		return
	}
	gone := letter{1, wire.AppendUint(nil, q.ID)}
	for _, host := range q.stay.hosts {
		if host == s.here {
			s.dismissOrphans(s.config.Name, wire.NewReader(gone.after(nil)))
		}
		send(host.link, gone.after([]byte{goneTag}))
	}
}

// depart begins a stay. The query runs on here until the other site has accepted it. The caller holds s.mu.
func (s *Site) depart(q *homedQuery, to *peer, why string) {
	st := &stay{at: to, ticket: rand.Uint64(), why: why, stopped: make(chan struct{})}
	send(to.link, wire.AppendUint([]byte{stayTag}, st.ticket))
	st.tunnel, q.stay = to.openTunnel(st.ticket), st
	put(&s.placing.stays, st.ticket, st)
	home := &stage.Home{
		Tunnel: st.tunnel, Shard: q.shard, Log: q.log, Halted: q.ctx.Done(), Warn: q.warn,
		Report: func(report stage.Report) { s.takeReport(q, st, report) },
	}
	s.running.Go(func() {
		s.comeHome(q, st, st.tunnel.Close(s.spendStay(q, st, home)))
	})
}

// spendStay returns why the stay is over.
func (s *Site) spendStay(q *homedQuery, st *stay, home *stage.Home) error {
	if err := home.Propose(q.plan); err != nil {
		return err
	}
	s.mu.Lock()
	run := q.run
	sources, err := s.leave(q, st)
	s.mu.Unlock()
	if err != nil {
		return err
	}
	run.Stop()
	select {
	case <-st.stopped:
	case <-q.done:
		return stage.ErrFinished
	case <-q.ctx.Done():
		return q.ctx.Err()
	}
	if err := q.backToLastCommit(); err != nil {
		return err
	}
	if err := home.SendState(sources); err != nil {
		return err
	}
	return home.Relay()
}

// leave hands a query's edges over to its stage. The caller holds s.mu.
func (s *Site) leave(q *homedQuery, st *stay) (sources []stage.Source, err error) {
	if err := st.tunnel.Err(); err != nil {
		return nil, err
	}
	d, status := s.directory(), q.run.Status()
	if q.unsettled(d, status) != "" || s.unshared(d, q, status, st.at.site) != "" {
		return nil, errSourcesChanged
	}
	st.left, st.status, st.seen = true, status, s.sightings(d, q)
	for _, src := range q.sources {
		e := src.edge
		sources = append(sources, stage.Source{Source: src.Source, Linked: e != nil && src.Live, Retired: src.retired, Trouble: src.trouble})
		if e != nil && src.Live {
			s.hand(e.peer, mandateTag, handover{Ticket: st.ticket, Fragment: src.Fragment, Edge: e.id, Site: st.at.site, Node: st.at.node})
			if !slices.Contains(st.hosts, e.peer) {
				st.hosts = append(st.hosts, e.peer)
			}
		}
		s.closeEdge(src, false)
	}
	return sources, nil
}

// stoppedToLeave reports whether a query's end on this node is only its leaving for a stage.
func (s *Site) stoppedToLeave(q *homedQuery, err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !errors.Is(err, context.Canceled) || !q.away() || q.over {
		return false
	}
	close(q.stay.stopped)
	return true
}

func (s *Site) takeReport(q *homedQuery, st *stay, report stage.Report) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if st.arrived.IsZero() {
		st.arrived, q.moves, q.work, q.favourite, q.setback = time.Now(), q.moves+1, nil, "", ""
		s.config.Log.Info("a query has moved", "query", q.name, "to", st.at.site, "reason", st.why)
	}
	if report.Status.State == runtime.Running {
		st.status = report.Status
		q.sample(report.Workload)
	}
}

// comeHome has a query go on here, from the last checkpoint that either site made.
func (s *Site) comeHome(q *homedQuery, st *stay, why error) {
	var run *runtime.Query
	var err error
	stopped := false
	select {
	case <-st.stopped:
		if stopped, err = true, q.backToLastCommit(); err == nil && q.ctx.Err() == nil {
			run, err = s.restore(q.definition, nil, q.shard)
		}
	default:
	}
	s.mu.Lock()
	delete(st.at.tunnels, st.ticket)
	delete(s.placing.stays, st.ticket)
	if !q.over {
		s.noteReturn(q, st, why)
	}
	goesOn := run != nil && !q.over
	if goesOn || !stopped {
		q.stay = nil
	}
	if goesOn {
		q.run, q.sources = run, nil
		s.launch(s.ctx, []*homedQuery{q})
	}
	s.mu.Unlock()
	if run != nil && !goesOn {
		run.Discard()
	}
	if err == nil {
		err = context.Canceled
	}
	if stopped && !goesOn {
		s.finished(q, fmt.Errorf("it cannot come home from %s: %w", st.at.site, err))
	}
}

// noteReturn says why a stay is over, and keeps the query from a site that failed it. The caller holds s.mu.
func (s *Site) noteReturn(q *homedQuery, st *stay, why error) {
	const shortestPause, longestPause, goodStay = 2 * time.Second, 5 * time.Minute, time.Minute
	site, arrived := st.at.site, !st.arrived.IsZero()
	if q.setback = fmt.Sprintf("%s did not take it: %v", site, why); arrived {
		q.setback, q.moves = fmt.Sprintf("it came home from %s: %v", site, why), q.moves+1
		s.config.Log.Info("a query has come home", "query", q.name, "from", site, "reason", why)
	}
	if st.left {
		q.work, q.favourite, q.estimates = nil, "", nil
	}
	if arrived && time.Since(st.arrived) > goodStay {
		q.pause = 0
	}
	q.pause, q.why = min(max(2*q.pause, shortestPause), longestPause), ""
	switch _, recalled := errors.AsType[recall](why); {
	case errors.Is(why, errSourcesChanged):
		// It goes back without proving the case again, but less and less readily if its sources keep changing.
		q.bound, q.stillUntil = site, time.Now().Add(q.pause/shortestPause*time.Second/2)
	case recalled:
		q.pause = 0
	case why.Error() != stage.ErrFinished.Error():
		q.warn(s.config.Name, q.setback)
		put(&q.shunned, site, time.Now().Add(q.pause))
	}
}
