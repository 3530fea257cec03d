package runtime

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/ledger"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/internal/wire"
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
	// pending has none, but is expected to soon, and so is waited for.
	pending linkState = iota
	connected
	// lost has none, and counts 0 in SIC.
	lost
	// abandoned is finite and was lost for longer than the query waits, or was
	// replaced while it was being read, so that reading it again would repeat rows.
	abandoned
	// retired is no longer one of the query's sources.
	retired
)

// Inlet is the receiving end of the edges from one source, one after another.
type Inlet struct {
	query  *Query
	source Source
	scan   *plan.Scan

	// anchored says that its host will read every row from the query's start, whatever fails.
	anchored atomic.Bool

	// Guarded by query.mu.
	inbox      []event
	inboxBytes int
	// received is the latest cut to have reached the inbox whole.
	received Bookmark
	inflow   inflow

	// Written by the query's goroutine under query.mu, for Status.
	link   linkState
	reason string
	latest marker
	// earlier holds the counts of earlier lineages.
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
	ledger        ledger.Ledger
	// gaps are the stretches that no edge covered. An open one ends at MaxTime.
	gaps []batch.Span
	// idleThrough is the latest watermark that closed while the source was idle.
	idleThrough batch.Time
	// absent is how long live input has been lost for good since addedAt.
	absent  batch.Duration
	addedAt batch.Time

	// parts are the first messages of a parcel, until its last comes.
	parts     [][]byte
	partBytes int64
	// lineage is that of the latest marker, and applied the latest cut.
	lineage uint64
	applied Bookmark
	acks    acks
	// changed says that it differs from the checkpoint numbered savedIn.
	changed bool
	savedIn uint64
}

// event is a message, or a change of link.
type event struct {
	at batch.Time
	// message took size bytes on the edge. It may end a parcel, and that a cut.
	message  []byte
	size     int
	ends     bool
	cut      Bookmark
	link     linkState
	reason   string
	upstream Upstream
}

func (q *Query) newInlet(source Source) *Inlet {
	return &Inlet{
		query:         q,
		source:        source,
		scan:          &q.plan.Fragments[source.Fragment].Scan,
		latest:        marker{watermark: batch.MinTime, rate: shed.KeepAll, canWait: !source.Live},
		paced:         -1,
		addedAt:       now(),
		idleThrough:   batch.MinTime,
		lastWatermark: batch.MinTime,
		changed:       true,
	}
}

// AddInlet adds a source. If its cursor begins after start, the windows in
// between count it as missing; MaxTime accepts any beginning.
func (q *Query) AddInlet(source Source, start batch.Time) *Inlet {
	in := q.newInlet(source)
	if source.Live && in.scan.Time >= 0 && in.scan.Columns[in.scan.Time].Name == plan.TimeColumn && start != batch.MaxTime {
		in.gaps = []batch.Span{{Start: start, End: batch.MaxTime}}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.inlets = append(q.inlets, in)
	return in
}

// Inlets returns the query's inlets, restored ones included.
func (q *Query) Inlets() []*Inlet {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.inlets)
}

// Source returns what the inlet reads.
func (in *Inlet) Source() Source { return in.source }

// Over reports whether the source has given all that it ever will, and so needs no edge.
func (in *Inlet) Over() bool {
	in.query.mu.Lock()
	defer in.query.mu.Unlock()
	return in.over()
}

// Connect begins a new edge, and returns the cut after which it must go on.
func (in *Inlet) Connect(upstream Upstream) Bookmark {
	_ = in.post(event{link: connected, upstream: upstream})
	in.query.mu.Lock()
	defer in.query.mu.Unlock()
	return in.received
}

// Anchor says that the source's first row is on record at its host, so that losing the edge loses no rows.
func (in *Inlet) Anchor() { in.anchored.Store(true) }

// Await ends the edge, if there is one, and says that another is expected soon.
func (in *Inlet) Await(reason string) { _ = in.post(event{link: pending, reason: reason}) }

// Lose ends the edge, or says that there can be none for now. The reason is a
// clause that names the site.
func (in *Inlet) Lose(reason string) { _ = in.post(event{link: lost, reason: reason}) }

// Retire takes the source out of the query, until the next Connect.
func (in *Inlet) Retire() { _ = in.post(event{link: retired}) }

// Receive takes ownership of the edge's next message. It fails if the sender
// has gone past its credit.
func (in *Inlet) Receive(message []byte) error {
	body, cut, ends := splitMessage(message)
	if body == nil {
		return wire.ErrMalformed
	}
	return in.post(event{message: body, size: len(message), ends: ends, cut: slices.Clone(cut)})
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
	if e.message != nil && in.inboxBytes > maxInboxBytes && in.source.Site != q.engine.site {
		return errors.New("an edge went past its credit")
	}
	in.inbox, in.inboxBytes = append(in.inbox, e), in.inboxBytes+e.size
	if in.measure(e); e.cut != nil {
		in.received = e.cut
	}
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
	in.inboxBytes -= e.size
	return e, true
}

// over reports whether the source has given all that it ever will.
func (in *Inlet) over() bool {
	return in.latest.watermark == batch.MaxTime || in.link == abandoned || in.link == retired && !in.source.Live
}
