package runtime

import (
	"sync"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/shard"
)

const (
	// mostStaged is about how many bytes of results may wait for a checkpoint.
	mostStaged = 8 << 20
	// A live query saves early once this much has changed for each second of its
	// interval, so that no checkpoint is large enough to stall its results.
	changePerSecond = 2 << 20
	// Sources are told of checkpoints once an interval, or when they hold this much.
	acknowledgeBytes = 1 << 20
	// nanosPerByte is about what encoding and storing a byte of state costs.
	nanosPerByte = 6
)

// CheckpointStatus describes a query's checkpoints since it started on this node.
type CheckpointStatus struct {
	Count int64
	// At and Bytes are those of the latest.
	At    time.Time
	Bytes int
	// Total is the bytes of them all, and Received those of the messages that they cover.
	Total, Received int64
	// State is the bytes that the query held at the latest.
	State int64
	// Stall is the longest that one held the query up, and Restore how long the start took.
	Stall, Restore time.Duration
}

// saver decides when a query is saved, and commits its results with its state.
//
// No result leaves before the state that made it is safe. What a crash undoes
// was therefore never seen, and replay need not repeat any decision.
type saver struct {
	query *Query
	chain chain
	// changed says that a checkpoint would differ from the last, and pressing that one should not wait.
	changed, pressing bool
	// staged is about the bytes of results that wait, the oldest since stagedAt.
	staged   int
	stagedAt batch.Time
	// taken is the bytes of messages since the last checkpoint, which was at savedAt
	// and took cost. foreign is those from other sites, which keep them until the next.
	taken, foreign int
	savedAt        batch.Time
	cost           time.Duration
	// spent is the cost of all so far.
	spent time.Duration

	// mu guards the commit that is under way, of which there is at most one.
	mu       sync.Mutex
	underWay chan struct{}
	// awaited says that the query wants to be woken when it lands.
	awaited bool
	err     error
}

func (s *saver) stage(b *batch.Batch) {
	const typicalValue = 12
	if s.staged == 0 {
		s.stagedAt = now()
	}
	s.staged, s.changed = s.staged+b.Len()*len(b.Columns)*typicalValue, true
}

func (s *saver) took(from *Inlet, bytes int) {
	from.acks.bytes, s.taken = from.acks.bytes+bytes, s.taken+bytes
	if from.source.Site != s.query.engine.site {
		s.foreign += bytes
	}
}

// due returns when the next checkpoint should be cut. busy says that more input is waiting.
func (s *saver) due(busy bool) batch.Time {
	const (
		// Checkpoints take at most a part in this many of a query's time, as far as its results can wait.
		thrift                   = 25
		liveDelay, finiteDelay   = 40 * batch.Millisecond, 100 * batch.Millisecond
		mostIntervalsWhileFinite = 12
	)
	if !s.changed {
		return batch.MaxTime
	}
	interval, changes := s.query.plan.Options.Checkpoint, s.query.changedBytes()
	rest := thrift * batch.DurationOf(max(s.cost, time.Duration(changes*nanosPerByte)))
	switch live := s.query.live; {
	case s.staged >= mostStaged || s.pressing:
		return s.savedAt
	case !live && s.staged > 0:
		return s.savedAt.Add(min(max(rest, finiteDelay), mostIntervalsWhileFinite*interval))
	case !live:
		return s.savedAt.Add(min(max(rest, interval), mostIntervalsWhileFinite*interval))
	case s.staged > 0 && busy:
		return s.stagedAt.Add(liveDelay / 2)
	case s.staged > 0:
		return min(s.savedAt.Add(rest), s.stagedAt.Add(liveDelay/2))
	case float64(changes) > changePerSecond*interval.Seconds():
		return s.savedAt.Add(thrift / 2 * batch.DurationOf(s.cost))
	case float64(s.foreign) > changePerSecond*interval.Seconds():
		// Saving a little state frees the sources of much output.
		return s.savedAt.Add(min(rest, interval))
	default:
		return s.savedAt.Add(interval)
	}
}

// step cuts a checkpoint if one is due, and returns when to call it again.
func (s *saver) step(present batch.Time, busy bool) (next batch.Time, err error) {
	if next = s.due(busy); next <= present {
		next = batch.MaxTime
		if s.staged >= 2*mostStaged {
			err = s.await()
		}
		if err == nil && s.landed(true) {
			err = s.save(nil)
		}
	}
	s.mu.Lock()
	if err == nil {
		err = s.err
	}
	s.mu.Unlock()
	return min(next, s.acknowledge(present)), err
}

// landed reports whether no commit is under way. If one is, its end wakes the query if wake is set.
func (s *saver) landed(wake bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.awaited = s.awaited || wake && s.underWay != nil
	return s.underWay == nil
}

func (s *saver) await() error {
	s.mu.Lock()
	underWay := s.underWay
	s.mu.Unlock()
	if underWay != nil {
		select {
		case <-underWay:
		case <-s.query.ctx.Done():
			return s.query.ctx.Err()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// finish commits the last results, and that the query has ended.
func (s *saver) finish(end *ending) error {
	if err := s.await(); err != nil {
		return err
	}
	if err := s.save(end); err != nil {
		return err
	}
	return s.await()
}

func (s *saver) save(end *ending) error {
	q, began := s.query, time.Now()
	journey := q.arrived()
	var commit shard.Batch
	if err := s.chain.write(q, end, &commit); err != nil {
		journey.commit(err)
		return err
	}
	bytes := commit.Bytes()
	publish := q.spec.Stage(&commit)
	taken := s.taken
	s.cost = time.Since(began)
	s.spent += s.cost
	s.changed, s.pressing, s.staged, s.taken, s.foreign, s.savedAt = false, false, 0, 0, 0, now()

	wake := false
	for _, in := range q.known {
		wake = in.acks.saving(in.applied) || wake
	}
	q.mu.Lock()
	q.outflow.add(commit.Bytes(), 1)
	c := &q.checkpoints
	c.Count, c.At, c.Bytes, c.Stall = c.Count+1, began, bytes, max(c.Stall, s.cost)
	c.Total, c.Received, c.State = c.Total+int64(bytes), c.Received+int64(taken), q.memory.Used()
	q.mu.Unlock()

	underWay := make(chan struct{})
	s.mu.Lock()
	s.underWay, s.awaited = underWay, wake
	s.mu.Unlock()
	q.spec.Shard.Commit(commit, func(err error) {
		if err == nil {
			publish()
		}
		journey.commit(err)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.underWay, s.err = nil, err; s.awaited || err != nil {
			q.nudge()
		}
		close(underWay)
	})
	return nil
}

// acks is what one source is owed in acknowledgements.
type acks struct {
	// saved is the bookmark in the latest checkpoint, until the source has been told.
	saved Bookmark
	// newer says that a later one has been applied. bytes counts the messages
	// since the last acknowledgement, which was at toldAt.
	newer  bool
	bytes  int
	toldAt batch.Time
}

// saving reports whether the source should be told as soon as the checkpoint lands.
func (a *acks) saving(applied Bookmark) bool {
	if a.newer {
		a.saved, a.newer = applied, false
	}
	return a.saved != nil && a.bytes >= acknowledgeBytes
}

// acknowledge lets sources drop what has been saved, and returns when more will be due.
func (s *saver) acknowledge(present batch.Time) (next batch.Time) {
	interval := min(s.query.plan.Options.Checkpoint, longestUncut)
	next = batch.MaxTime
	for _, in := range s.query.known {
		a := &in.acks
		switch due := a.toldAt.Add(interval); {
		case a.saved == nil || in.upstream == nil:
		case due > present && a.bytes < acknowledgeBytes:
			// A live source's next marker is soon enough, and spares a wake-up.
			next = min(next, due.Add(heartbeat))
		case s.landed(true) && s.failure() == nil:
			in.upstream.Acknowledge(a.saved)
			a.saved, a.bytes, a.toldAt = nil, 0, present
		}
	}
	return next
}

func (s *saver) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}
