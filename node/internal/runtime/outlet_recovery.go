package runtime

import (
	"fmt"
	"math"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/node/internal/connector"
)

const (
	// spillPeriod is how often an outlet without a connection moves its output to disk.
	spillPeriod = batch.Second
	// notePeriod is how often one with a connection records how far its home has come.
	notePeriod = 30 * batch.Second
	// homeGrace is how long a restored outlet waits for its home before it reads on alone.
	homeGrace = 3 * batch.Second
)

// OutletSpec describes the sending end of one source's edges.
type OutletSpec struct {
	Query QueryKey
	// Secret belongs to the table, and seals its bookmarks.
	Secret []byte
	// Shard, if set, keeps output under ID until the home has saved it, within Quota.
	// Otherwise an edge that breaks reads its table again.
	Shard shard.Shard
	ID    uint64
	Quota *Quota
	// Own says that the home is at this site. Output that it has been sent is then
	// not moved to disk, which would write all of its input as well as its state.
	Own bool
	// Guest, if set, is charged for the output that is in memory.
	Guest *Guest
}

// NewOutlet returns an outlet with neither a connection nor a cursor, and with
// what its shard holds of it. With an error it is usable, but has lost that.
func NewOutlet(spec OutletSpec) (*Outlet, error) {
	o := &Outlet{own: spec.Own, guest: spec.Guest, lostAt: now()}
	o.limit.Store(uint32(shed.KeepAll))
	b := &o.backlog
	*b = backlog{seal: newSeal(spec.Secret, spec.Query), shard: spec.Shard, id: spec.ID, quota: spec.Quota, agreed: true}
	if b.restart(newPlace()); b.shard == nil {
		return o, nil
	}
	if err := b.load(); err != nil {
		b.written = math.MaxUint64
		b.restart(newPlace())
		return o, fmt.Errorf("output that was kept for a query of %s cannot be read: %w", spec.Query.Home, err)
	}
	return o, nil
}

// Connect begins a connection to a home that has all up to a cut, or nothing.
// Output goes on from there: from the backlog if that has it, and otherwise from
// a new cursor. deliver takes the messages in order, and must not block.
func (o *Outlet) Connect(after Bookmark, deliver func(message []byte)) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	b := &o.backlog
	from, err := b.seal.open(after)
	if err != nil {
		return err
	}
	o.disconnect()
	if from == nil && b.origin.number > 0 {
		from = new(newPlace())
	} else if from == nil {
		from = new(b.origin)
	}
	switch {
	case !b.holds(from):
		o.reread++
		o.rewind(*from)
	case !deduplicates:
		b.sent = b.start
	case from.number < b.latest.number:
		o.resent++
		fallthrough
	default:
		b.sent = *from
	}
	if b.unsent() > edgeCredit {
		// Were it to read on, a link that is no faster than the table would never catch up.
		o.dismiss()
	}
	if o.ended {
		// Its last word may have been lost, and a new cursor will say it again.
		o.dismiss()
	}
	o.deliver, o.ended, b.agreed = deliver, false, true
	o.fresh.Store(true)
	if o.drain(now()); o.cursor != nil {
		o.cursor.nudge()
	}
	return nil
}

// rewind has a new cursor make the output after a place.
func (o *Outlet) rewind(to place) {
	o.dismiss()
	o.ended, o.waiting, o.leaving, o.held = false, nil, nil, 0
	o.backlog.restart(to)
}

// Disconnect ends the connection. Once it returns, nothing more is delivered.
func (o *Outlet) Disconnect() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.disconnect(); o.cursor != nil {
		o.cursor.nudge()
	}
}

func (o *Outlet) disconnect() {
	if o.deliver != nil {
		o.held -= sizeOf(o.leaving)
		o.deliver, o.lostAt, o.leaving, o.path = nil, now(), nil, path{}
		o.drain(o.lostAt)
	}
}

// Acknowledge implements Upstream.
func (o *Outlet) Acknowledge(b Bookmark) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if p, _ := o.backlog.seal.open(b); p != nil {
		o.backlog.acknowledge(p)
	}
}

// relieve holds the backlog to its limits. What it cannot keep is read again when it is needed.
func (o *Outlet) relieve(at batch.Time) {
	b := &o.backlog
	crowded := o.own && o.deliver != nil && b.held() >= spillBytes
	switch room := b.hasRoom(); {
	case o.deliver == nil && (!room || b.held() >= mostHeldBytes):
		o.dismiss()
	case (!room || crowded) && b.stored.number == b.start.number && b.sent.number > b.start.number:
		b.forget(b.sent)
	case room && (b.held() >= spillBytes || b.held() > 0 && o.pressed()):
		o.save(at, true)
	}
}

func (o *Outlet) save(at batch.Time, spill bool) {
	b := &o.backlog
	if b.saving {
		return
	}
	o.savedAt = at
	commit, landed := b.save(spill && b.shard.Room() == nil)
	b.shard.Commit(commit, func(err error) {
		if err == nil {
			o.mu.Lock()
			defer o.mu.Unlock()
			landed()
		}
	})
}

// OutletState is what an outlet asks of its owner.
type OutletState struct {
	// WantsCursor says that it has none, and could use one.
	WantsCursor bool
	// Needs is the first row of the table that it may yet read.
	Needs int64
}

// Tend saves what is due. Call it about once a second, and after Connect.
func (o *Outlet) Tend() OutletState {
	o.mu.Lock()
	defer o.mu.Unlock()
	b, at := &o.backlog, now()
	switch since := between(o.savedAt, at); {
	case b.shard == nil:
	case o.deliver == nil && b.held() > 0 && since >= spillPeriod && between(o.lostAt, at) >= spillPeriod:
		o.save(at, true)
	case b.changed && (since >= notePeriod || b.written > b.swept && since >= spillPeriod):
		o.save(at, false)
	}
	o.reckon()
	state := OutletState{Needs: b.needed()}
	switch {
	case o.cursor != nil || o.ended:
	case o.deliver != nil:
		state.WantsCursor = b.unsent() == 0
	default:
		state.WantsCursor = b.hasRoom() && b.held() < spillBytes && between(o.lostAt, at) >= homeGrace
	}
	return state
}

// claim makes a cursor the outlet's own, and returns where it is to begin.
// The first one records beginning, if that is set.
func (o *Outlet) claim(c *Cursor, beginning *connector.Position) place {
	o.mu.Lock()
	defer o.mu.Unlock()
	b := &o.backlog
	if b.latest.bookmark == nil && beginning != nil {
		// Rows that arrive from now on are the query's, whatever crashes before it reads them.
		head := newPlace()
		head.position = *beginning
		b.seal.close(&head)
		if b.restart(head); b.shard != nil {
			// Unlike a save, this cannot be put off because another is under way.
			b.shard.Commit(shard.Batch{{Key: b.key(0), Value: b.header(head, head)}}, nil)
		}
	}
	o.held -= o.waitingBytes()
	o.cursor, o.waiting, o.kept, o.shed = c, nil, b.latest.counts.Kept, 0
	return b.latest
}

func (o *Outlet) waitingBytes() (bytes int64) {
	for _, p := range o.waiting {
		bytes += sizeOf(p.messages)
	}
	return bytes
}

// StopCursor stops the present cursor. The next one goes on from the last cut.
func (o *Outlet) StopCursor() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.dismiss()
}

func (o *Outlet) dismiss() {
	if o.cursor != nil {
		o.cursor.stop()
		o.cursor = nil
	}
}

// Close stops the outlet and its cursor, and leaves its shard as it is.
func (o *Outlet) Close() {
	o.StopCursor()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.deliver, o.ended, o.waiting, o.leaving = nil, true, nil, nil
	b := &o.backlog
	b.era++
	b.shard, b.sent = nil, b.latest
	b.forget(b.latest)
	o.held = 0
	o.reckon()
}

// Erase adds to a commit the removal of all that an outlet with this ID has saved.
func Erase(id uint64, into *shard.Batch) {
	into.DeleteRange(shard.Key(shard.Backlog, id), shard.Key(shard.Backlog, id, math.MaxUint64))
}
