package exec

import (
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// limit ends its output once it has given its rows. Whether that ends the query
// is for finish to say.
type limit struct {
	link
	skip, left int64
	ended      bool
	now        batch.Time
	batch      batch.Batch
}

func (l *limit) Push(b *batch.Batch) error {
	rows := state.Selected(b)
	skipped := min(l.skip, int64(len(rows)))
	rows = rows[skipped:]
	rows = rows[:min(l.left, int64(len(rows)))]
	l.skip, l.left = l.skip-skipped, l.left-int64(len(rows))
	if len(rows) > 0 {
		l.batch = *b
		l.batch.Selection = rows
		if err := l.out.Push(&l.batch); err != nil {
			return err
		}
	}
	if l.left > 0 {
		return nil
	}
	return l.Advance(operator.Progress{Now: l.now})
}

func (l *limit) Advance(p operator.Progress) error {
	if l.ended {
		return nil
	}
	if l.left == 0 {
		p.Watermark = batch.MaxTime
	}
	l.now, l.ended = p.Now, p.Ended()
	return l.out.Advance(p)
}

// finish ends a query whose output has ended before all its inputs have.
type finish struct {
	operator.Operator
	inputs []*input
	// enough says that it has.
	enough bool
}

func (f *finish) Advance(p operator.Progress) error {
	err := f.Operator.Advance(p)
	if err == nil && p.Ended() && slices.ContainsFunc(f.inputs, func(in *input) bool { return !in.ended }) {
		f.enough = true
		return operator.ErrEnough
	}
	return err
}

// input is where a fragment's output enters the home.
type input struct {
	link
	ended bool
	chain *chain
}

func (in *input) Push(b *batch.Batch) error {
	if err := in.chain.admit(); err != nil {
		return err
	}
	return in.out.Push(b)
}

func (in *input) Advance(p operator.Progress) error {
	if err := in.chain.admit(); err != nil || in.ended {
		return err
	}
	in.ended = p.Ended()
	return in.out.Advance(p)
}

// confluence finds how far several inputs have all come.
type confluence struct {
	watermarks []batch.Time
	now        batch.Time
}

func newConfluence(inputs int) confluence {
	return confluence{watermarks: slices.Repeat([]batch.Time{batch.MinTime}, inputs), now: batch.MinTime}
}

// position returns what a checkpoint holds.
func (c *confluence) position() (numbers []*int64) {
	for i := range c.watermarks {
		numbers = append(numbers, (*int64)(&c.watermarks[i]))
	}
	return numbers
}

func (c *confluence) advance(input int, p operator.Progress) operator.Progress {
	c.watermarks[input], c.now = max(c.watermarks[input], p.Watermark), max(c.now, p.Now)
	return operator.Progress{Watermark: slices.Min(c.watermarks), Now: c.now, Flush: p.Flush}
}

// junction is an operator with several inputs.
type junction interface {
	push(input int, b *batch.Batch) error
	advance(input int, p operator.Progress) error
}

// branch is one input of a junction.
type branch struct {
	to    junction
	input int
}

func (br *branch) Push(b *batch.Batch) error         { return br.to.push(br.input, b) }
func (br *branch) Advance(p operator.Progress) error { return br.to.advance(br.input, p) }

type union struct {
	link
	progress confluence
}

func (u *union) push(_ int, b *batch.Batch) error { return u.out.Push(b) }

func (u *union) advance(input int, p operator.Progress) error {
	return u.out.Advance(u.progress.advance(input, p))
}
