package runtime

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/sic"
)

// Source names one table at one site, as read by one fragment of a query.
type Source struct {
	Fragment int
	Site     string
	// Live says that the table may never end.
	Live bool
}

// linkState says whether an inlet has an edge.
type linkState uint8

const (
	// pending has never had one, and is waited for.
	pending linkState = iota
	connected
	// lost has none, and counts 0 in SIC.
	lost
	// abandoned is finite and was lost for longer than the query waits, or while
	// it was being read, so that reading it again would repeat rows.
	abandoned
	// retired is no longer one of the query's sources.
	retired
)

// Inlet is the receiving end of the edges from one source, one after another.
type Inlet struct {
	query  *Query
	source Source
	scan   *plan.Scan

	// Guarded by query.mu.
	inbox      []event
	inboxBytes int

	// Written by the query's goroutine under query.mu, for Status.
	link   linkState
	reason string
	latest marker
	// earlier holds the counts of edges that have been lost.
	earlier Counts
	// late and missed count rows that came after their window had closed.
	late, missed int64
	history      history
	// lastAbsence is when it was last lost, by this node's clock.
	lastAbsence batch.Span
	// upstream is nil without an edge.
	upstream Upstream

	// intake is the controller's, under query.mu.
	intake intake

	// The rest belongs to the query's goroutine.
	merge *merge
	paced int
	owed  int
	// heardAt is when the latest marker came, or when the link last changed.
	heardAt batch.Time
	// lastWatermark is the latest one before the end of the input.
	lastWatermark batch.Time
	ledger        sic.Ledger
	// gaps are the stretches that no edge covered. An open one ends at MaxTime.
	gaps []batch.Span
	// idleThrough is the latest watermark that closed while the source was idle.
	idleThrough batch.Time
	// absent is how long live input has been lost since addedAt, the present loss apart.
	absent  batch.Duration
	addedAt batch.Time
}

// event is a message, or a change of link.
type event struct {
	at       batch.Time
	message  []byte
	link     linkState
	reason   string
	upstream Upstream
}

// AddInlet adds a source. If its cursor begins after start, the windows in
// between count it as missing; MaxTime accepts any beginning.
func (q *Query) AddInlet(source Source, start batch.Time) *Inlet {
	in := &Inlet{
		query:         q,
		source:        source,
		scan:          &q.spec.Plan.Fragments[source.Fragment].Scan,
		latest:        marker{watermark: batch.MinTime, canWait: !source.Live},
		paced:         -1,
		heardAt:       now(),
		addedAt:       now(),
		idleThrough:   batch.MinTime,
		lastWatermark: batch.MinTime,
	}
	if source.Live && in.scan.Time >= 0 && in.scan.Columns[in.scan.Time].Name == plan.TimeColumn && start != batch.MaxTime {
		in.gaps = []batch.Span{{Start: start, End: batch.MaxTime}}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.inlets = append(q.inlets, in)
	return in
}

// Connect begins a new edge.
func (in *Inlet) Connect(upstream Upstream) { _ = in.post(event{link: connected, upstream: upstream}) }

// Lose ends the edge, or says that there can be none for now. The reason is a
// clause that names the site.
func (in *Inlet) Lose(reason string) { _ = in.post(event{link: lost, reason: reason}) }

// Retire takes the source out of the query, until the next Connect.
func (in *Inlet) Retire() { _ = in.post(event{link: retired}) }

// Receive takes ownership of the edge's next message. It fails if the sender
// has gone past its credit.
func (in *Inlet) Receive(message []byte) error {
	if len(message) == 0 {
		return wire.ErrMalformed
	}
	return in.post(event{message: message})
}

func (in *Inlet) post(e event) error {
	e.at = now()
	q := in.query
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.state == Finished || q.state == Failed {
		return nil
	}
	// Each lost edge may leave its credit's worth behind, if the output is stuck.
	if e.message != nil && in.inboxBytes > maxInboxBytes {
		return errors.New("an edge went past its credit")
	}
	in.inbox, in.inboxBytes = append(in.inbox, e), in.inboxBytes+len(e.message)
	q.nudge()
	return nil
}

func (in *Inlet) take() (event, bool) {
	in.query.mu.Lock()
	defer in.query.mu.Unlock()
	if len(in.inbox) == 0 {
		return event{}, false
	}
	e := in.inbox[0]
	in.inbox[0] = event{}
	if len(in.inbox) == 1 {
		in.inbox = in.inbox[:0]
	} else {
		in.inbox = in.inbox[1:]
	}
	in.inboxBytes -= len(e.message)
	return e, true
}

// over reports whether the source has given all that it ever will.
func (in *Inlet) over() bool {
	return in.latest.watermark == batch.MaxTime || in.link == abandoned || in.link == retired && !in.source.Live
}

func (in *Inlet) apply(e event) error {
	switch {
	case in.over():
		return nil
	case e.message == nil:
		in.relink(e)
		return nil
	case in.link != connected:
		return nil
	}
	r := wire.NewReader(e.message)
	in.merge.cause = e.at.Add(-in.latest.lag)
	// After an error the marker is still read, so that the counts are those of the rows that were used.
	var err error
	for r.Len() > 0 {
		switch r.Byte() {
		case batchTag:
			b := in.merge.scratch[in.source.Fragment]
			if r.Batch(b); r.Err() == nil && err == nil {
				err = in.push(b)
			}
		case markerTag:
			err = cmp.Or(err, in.applyMarker(r, e.at))
		default:
			r.Fail()
		}
	}
	if err != nil {
		return err
	}
	if r.Err() != nil {
		in.relink(event{at: e.at, link: lost, reason: in.source.Site + " sent a malformed message"})
	} else if in.owed += len(e.message); in.owed >= creditStep {
		in.upstream.Credit(in.owed)
		in.owed = 0
	}
	return nil
}

func (in *Inlet) relink(e event) {
	const maxGaps = 64
	in.query.mu.Lock()
	defer in.query.mu.Unlock()
	if e.link == lost {
		if n := len(in.gaps); n == 0 || in.gaps[n-1].End != batch.MaxTime {
			// What the source held of its open panes is gone.
			in.gaps = append(in.gaps[max(0, n-maxGaps):], batch.Span{Start: in.latest.watermark.Floor(in.scan.Grain), End: batch.MaxTime})
		}
		if !in.source.Live && in.latest.counts.Offered > 0 {
			e.link, e.reason = abandoned, e.reason+", and was lost part of the way through its table"
		}
	}
	in.earlier.add(in.latest.counts)
	in.latest = marker{watermark: in.latest.watermark, canWait: !in.source.Live}
	in.history = history{}
	switch {
	case in.link != lost && e.link == lost:
		in.lastAbsence = batch.Span{Start: in.heardAt, End: batch.MaxTime}
	case in.link == lost && e.link != lost && in.source.Live:
		in.lastAbsence.End = e.at
		in.absent += between(in.lastAbsence.Start, e.at)
	case in.link == lost && e.link != lost:
		in.lastAbsence = batch.Span{}
	}
	if e.link != in.link {
		in.heardAt = e.at
	}
	in.link, in.reason, in.upstream, in.owed = e.link, e.reason, e.upstream, 0
	in.intake = intake{}
}

func (in *Inlet) push(b *batch.Batch) error {
	m := in.merge
	m.dirty = true
	m.env.Late, m.env.Missed = 0, 0
	err := m.inputs[in.source.Fragment].Push(b)
	if m.env.Late+m.env.Missed > 0 {
		in.query.mu.Lock()
		defer in.query.mu.Unlock()
		// A source that was idle when its window closed was not too slow: its rows were.
		if b.Span.End <= in.idleThrough && !b.Span.IsZero() || in.latest.idle {
			m.env.Late, m.env.Missed = m.env.Late+m.env.Missed, 0
		}
		in.late, in.missed = in.late+m.env.Late, in.missed+m.env.Missed
	}
	return err
}

func (in *Inlet) applyMarker(r *wire.Reader, at batch.Time) error {
	m := readMarker(r)
	in.ledger.Read(r, in.scan.Grain)
	if r.Err() != nil {
		return nil // The caller blames the source, and the query goes on.
	}
	q := in.query
	for _, note := range m.notes {
		q.spec.Warn(in.source.Site, note)
	}
	if n := len(in.gaps); n > 0 && in.gaps[n-1].End == batch.MaxTime {
		if m.since != batch.MaxTime {
			in.gaps[n-1].End = m.since
		} else if m.idle || m.watermark == batch.MaxTime {
			in.gaps[n-1].End = in.merge.closed
		}
	}
	m.watermark, m.notes = max(m.watermark, in.latest.watermark), nil
	if m.watermark != batch.MaxTime {
		in.lastWatermark = m.watermark
	}
	in.heardAt, in.merge.cause = at, at.Add(-m.lag)

	q.mu.Lock()
	defer q.mu.Unlock()
	in.latest, q.state = m, Running
	in.history.record(at, m)
	switch {
	case m.failure == "":
		return nil
	case in.source.Site == q.engine.site:
		return errors.New(m.failure)
	default:
		return fmt.Errorf("at %s: %s", in.source.Site, m.failure)
	}
}

func (c *Counts) add(other Counts) {
	c.Offered += other.Offered
	c.Kept += other.Kept
	c.Late += other.Late
	c.Malformed += other.Malformed
	c.Ahead += other.Ahead
}
