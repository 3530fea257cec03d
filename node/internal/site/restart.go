package site

import (
	"github.com/weir-stream/weir/internal/shard"
)

// A query that starts again from a shard which this node has kept open must first wait for the
// commits of its last run. It would otherwise go on from a checkpoint that one of them is about
// to follow, or hand out results that are not yet safe.

// awaitCommits waits until the query's shard has done all the commits that it was given, or until stop is closed.
func (q *homedQuery) awaitCommits(stop <-chan struct{}) error {
	landed := make(chan error, 1)
	q.shard.Commit(nil, func(err error) { landed <- err })
	select {
	case err := <-landed:
		return err
	case <-stop:
		return shard.ErrClosed
	}
}

// backToLastCommit is for a query that has stopped, here or at a stage. It drops the results that none of its commits covers.
func (q *homedQuery) backToLastCommit() error {
	q.log.Retract()
	return q.awaitCommits(q.ctx.Done())
}

// haltToRestart stops queries that are to start again here, and waits until nothing more reaches their shards.
func (s *Site) haltToRestart(queries []*homedQuery, why error) {
	s.halt(queries, why)
	for _, q := range queries {
		<-q.prepared
		s.mu.Lock()
		ran := q.launched && q.run != nil
		s.mu.Unlock()
		if ran {
			<-q.done
		}
		_ = q.awaitCommits(s.ctx.Done()) // A shard that has failed says so to the next run.
	}
}

// rewind has a query that is ending start again from its last checkpoint, as if it had moved here.
func (s *Site) rewind(q *homedQuery, why error) {
	s.config.Log.Warn("a query goes back to its last checkpoint", "query", q.name, "error", why)
	go func() {
		<-q.done
		// Its last commit may be waiting for the very node that was lost, and must not hold up the site meanwhile.
		_ = q.awaitCommits(q.ctx.Done())
		s.following.Lock()
		s.mu.Lock()
		current := s.homed[fold(q.name)] == q
		s.mu.Unlock()
		if current {
			s.haltToRestart([]*homedQuery{q}, errMoved)
		}
		s.following.Unlock()
		if err := s.follow(); err != nil && s.ctx.Err() == nil {
			s.config.Log.Error("cannot follow the site's catalog", "error", err)
		}
	}()
}
