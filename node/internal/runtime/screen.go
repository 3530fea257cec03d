package runtime

import (
	"errors"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/ledger"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/node/internal/share"
	"github.com/weir-stream/weir/query"
)

// Screen stands between a table and a fragment that may not have all of it.
type Screen struct {
	// View, if set, reads the table, and gives the columns of the fragment's scan.
	View *plan.Fragment `json:"view,omitempty"`
	// MinGroupRows, if set, is the least rows in a group that leaves.
	MinGroupRows int64 `json:"min_group_rows,omitempty"`
	// Conceal, if set, takes the failures that could quote what is hidden. The home is then
	// told only that there was one, and gets no warnings.
	Conceal func(failure error) `json:"-"`
}

var errConcealed = errors.New("the fragment failed, and only that site's log says why, since the message could quote rows that it does not share")

// ownFault is a failure of a fragment that saw only what its home may see.
type ownFault struct{ error }

// blamed marks the failures of an operator as its own.
type blamed struct{ operator.Operator }

func asOwn(err error) error {
	if err != nil {
		return ownFault{err}
	}
	return nil
}

func (b blamed) Push(rows *batch.Batch) error      { return asOwn(b.Operator.Push(rows)) }
func (b blamed) Advance(p operator.Progress) error { return asOwn(b.Operator.Advance(p)) }

// scan returns what the cursor reads of the table itself.
func (c *Cursor) scan() *plan.Scan {
	if view := c.spec.Screen.View; view != nil {
		return &view.Scan
	}
	return &c.spec.Fragment.Scan
}

// compile gives an instance its operators. A view is compiled apart, so that
// nothing in the fragment can name a column or see a row that it leaves out.
func (c *Cursor) compile(env *operator.Env, out operator.Operator) (operator.Operator, error) {
	fragment, screen := c.spec.Fragment, &c.spec.Screen
	if screen.MinGroupRows > 0 {
		if err := CheckGroups(&fragment, c.spec.Table.Schema().Live); err != nil {
			return nil, err
		}
		fragment, _ = share.Counted(fragment)
	}
	input, _, err := query.CompileFragment(&fragment, env, out)
	if err != nil || screen.View == nil {
		return input, err
	}
	if screen.MinGroupRows == 0 {
		input = blamed{input}
	}
	input, _, err = query.CompileFragment(screen.View, env, input)
	return input, err
}

// CheckGroups says why a fragment, which may come from another site, cannot be held to a least size of group.
func CheckGroups(f *plan.Fragment, live bool) error {
	if len(f.Functions()) > 0 {
		return errors.New("a function of your own could carry a single row into a group")
	}
	if _, _, err := query.CompileFragment(f, &operator.Env{}, nil); err != nil {
		return err
	}
	return share.CheckGroups(f, live)
}

// disclose returns what the home may be told of a failure.
func (c *Cursor) disclose(failure error) error {
	_, own := errors.AsType[ownFault](failure)
	if c.spec.Screen.Conceal == nil || own || errors.Is(failure, errGuestMemory) {
		return failure
	}
	c.spec.Screen.Conceal(failure)
	return errConcealed
}

// gate holds a cursor's groups until their panes close, and lets out those that are large enough.
//
// What it holds is in no cut. So a cut's bookmark is that of an earlier moment, all of
// whose rows have left, and says which panes have: a cursor that goes on from
// there reads some rows again, and drops those that have had their turn.
type gate struct {
	threshold operator.Threshold
	states    *batch.Batch
	output    encoder
	// released is the watermark up to which panes have left, and earlier the rows withheld before this cursor.
	released batch.Time
	earlier  int64
	// marks are the places to go on from, oldest first. The first is always one that can be.
	marks []mark
}

// mark is a place, and the watermark by which all rows before it will have left.
type mark struct {
	place place
	until batch.Time
}

func (c *Cursor) newGate() (*gate, error) {
	g := &gate{released: batch.MinTime}
	counted, counts := share.Counted(c.spec.Fragment)
	threshold, types, err := query.CompileThreshold(&counted, counts, c.spec.Screen.MinGroupRows, &operator.Env{Memory: c.memory}, &g.output)
	g.threshold, g.states = threshold, batch.New(types)
	return g, err
}

func (g *gate) goOnFrom(p *place) {
	if g != nil && p.heldBack {
		g.released, g.earlier = p.released, p.withheld
		_ = g.threshold.Advance(operator.Progress{Watermark: g.released}) // It holds nothing yet.
	}
}

// begin marks where a cursor stands before its first rows.
func (c *Cursor) begin(f *feed) {
	if g := c.gate; g != nil && len(g.marks) == 0 {
		g.marks = []mark{{c.counted(c.place(f, &wave{})), batch.MinTime}}
	}
}

func (c *Cursor) counted(p *place) place {
	p.counts, p.heldBack = c.next.counts, true
	return *p
}

func (g *gate) due(watermark batch.Time) bool { return g != nil && g.threshold.Due(watermark) }

// pass takes the output of a cut through the gate, if there is one, and returns the place for its bookmark.
func (c *Cursor) pass(here *place) (_ *place, err error) {
	const mostMarks, furthestAhead = 64, batch.Hour
	g := c.gate
	if g == nil {
		return here, nil
	}
	defer catch(&err)
	if c.spec.Guest.isCapped() {
		defer c.chargeFlush(time.Now())
	}
	for _, message := range c.output {
		for r := wire.NewReader(message); r.Len() > 0 && err == nil; {
			r.Byte()
			if r.Batch(g.states); r.Err() != nil {
				return nil, r.Err()
			}
			err = g.threshold.Push(g.states)
		}
	}
	if g.released = max(g.released, c.next.watermark); err == nil {
		err = g.threshold.Advance(operator.Progress{Watermark: g.released})
	}
	if c.output, g.output.messages = g.output.messages, nil; err != nil || here == nil {
		return nil, err
	}
	// One row with a wrong year must not hold the bookmark back for good.
	until := g.threshold.HoldsUntil(now().Add(furthestAhead))
	for n := len(g.marks); n > 0 && (g.marks[n-1].until >= until || n == mostMarks); n-- {
		g.marks = g.marks[:n-1]
	}
	g.marks = append(g.marks, mark{c.counted(here), until})
	for len(g.marks) > 1 && g.marks[1].until <= g.released {
		g.marks = g.marks[1:]
	}
	p := g.marks[0].place
	p.released, p.withheld = g.released, g.earlier+g.threshold.Withheld()
	return &p, nil
}

// blur takes from a parcel whatever could speak of a single row.
func (c *Cursor) blur(p *parcel) {
	m, g, least := &p.marker, c.gate, c.spec.Screen.MinGroupRows
	if c.spec.Screen.Conceal != nil {
		m.notes = nil
	}
	if g == nil {
		return
	}
	if p.place == nil {
		// Only the output of a cut has been through the gate.
		p.messages = nil
	}
	if m.failure != "" {
		m.watermark = c.sentWatermark
	}
	// These two count rows that the fragment's own filter chose.
	m.curbs, m.withheld = m.curbs|curbGroups, (g.earlier+g.threshold.Withheld())/least*least
	m.counts.Late -= m.counts.Late % least
	m.watermark, m.since = m.watermark.Floor(batch.Second), nextSecond(m.since)
	// An idle source is not waited for, since it has sent all that it has.
	m.idle = m.idle && !g.threshold.Due(batch.MaxTime)
}

// blurred widens a ledger entry, whose bounds are the times of rows, to whole seconds.
func (c *Cursor) blurred(e ledger.Entry) ledger.Entry {
	if c.spec.Screen.MinGroupRows > 0 {
		for _, s := range [...]*batch.Span{&e.Seen, &e.Reach} {
			s.Start, s.End = s.Start.Floor(batch.Second), nextSecond(s.End)
		}
	}
	return e
}
