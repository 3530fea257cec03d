package runtime

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/shed"
)

// instance is one lane's copy of a cursor's fragment.
type instance struct {
	cursor *Cursor
	env    operator.Env
	input  operator.Operator
	output encoder

	batch    batch.Batch
	widened  []batch.Vector
	prefixes []batch.Vector
	sound    []int32
	faulty   []error

	// What the latest block came to, until the cursor books it.
	pushed    bool
	skipped   bool
	kept      int
	malformed int64
	faults    []error
	took      time.Duration
	err       error
}

func newInstance(c *Cursor) (*instance, error) {
	in := &instance{cursor: c, env: operator.Env{Memory: c.memory}}
	in.batch.Columns = make([]*batch.Vector, len(c.columns))
	in.prefixes = make([]batch.Vector, len(c.columns))
	var err error
	in.input, err = c.compile(&in.env, &in.output)
	return in, err
}

// push takes the cursor's sample of a lane's block through the fragment.
func (in *instance) push(l *lane) {
	defer catch(&in.err)
	c, b := in.cursor, &in.batch
	rate := c.rate
	if l.block.CanWait {
		rate = shed.KeepAll
	} else if c.overdrawn() {
		rate = 0
	}
	in.skipped = rate == 0
	in.pushed, in.kept, in.malformed, in.faults = true, 0, 0, in.faults[:0]
	if rate == 0 || l.rows == 0 {
		return
	}
	keyed := c.spec.Fragment.Scan.Keyed
	if b.Rows, b.Weight, b.Selection = l.rows, 1, nil; keyed {
		in.env.Keep, in.env.Kept = rate.Fraction(), 0
	} else {
		b.Weight, b.Selection = rate.Weight(), l.sampler.Select(rate, !c.spec.Fragment.Scan.Unordered)
	}
	in.kept = b.Len()

	var fault error
	if len(l.faults) > 0 {
		fault = in.leaveOutFaults(l)
	}
	if b.Len() > 0 {
		in.bind(l)
		in.err = in.input.Push(b)
	}
	if keyed && rate < shed.KeepAll {
		if in.kept = min(l.rows, int(in.env.Kept+in.malformed)); c.spec.Screen.View != nil {
			// The rows that the view leaves out were offered too, and have no key that may be looked at.
			in.kept = int(float64(l.rows) * rate.Fraction())
		}
	}
	if in.err == nil {
		in.err = fault
	}
}

func (in *instance) bind(l *lane) {
	c, b := in.cursor, &in.batch
	ranked := c.takesPrefix(l.ranked.rate+1) && b.Selection != nil
	if ranked {
		b.Rows, b.Selection = len(b.Selection), nil
	}
	for i, column := range c.columns {
		v := l.vectors[column]
		if ranked {
			v = l.ranked.prefix(column, b.Rows, &in.prefixes[i])
		}
		if v.Type != c.scan().Columns[i].Type {
			v = in.widen(i, v)
		}
		b.Columns[i] = v
	}
	b.Watermarks = nil
	if c.clock != nil {
		b.Watermarks = l.readings[c.timeColumn].watermarks
	}
}

// widen converts this site's BIGINT to the DOUBLE that another site's column has.
func (in *instance) widen(i int, ints *batch.Vector) *batch.Vector {
	if in.widened == nil {
		in.widened = make([]batch.Vector, len(in.batch.Columns))
	}
	v := &in.widened[i]
	v.Reset(batch.Float, len(ints.Ints))
	for row, n := range ints.Ints {
		v.Floats[row] = float64(n)
	}
	v.Nulls = append(v.Nulls, ints.Nulls...)
	return v
}

// leaveOutFaults narrows the selection to the rows that this query can read: a
// bad value in a column that only other queries use does not concern it. If the
// table does not skip faults, the selection ends at the first, which is returned.
func (in *instance) leaveOutFaults(l *lane) error {
	c, b := in.cursor, &in.batch
	in.faulty = batch.Resize(in.faulty, l.rows)
	clear(in.faulty)
	limit := l.rows
	var fatal error
	for _, fault := range l.faults {
		if fault.Column >= 0 && !slices.Contains(c.columns, fault.Column) {
			continue
		}
		if !c.spec.Table.Traits().SkipFaults {
			limit, fatal = fault.Row, fmt.Errorf("%w (to go on past such rows, set on_error = 'skip' on the table)", fault.Err)
			break
		}
		in.faulty[fault.Row] = fault.Err
	}
	sound := batch.Resize(in.sound, b.Len()+1)[:0]
	for i := range b.Len() {
		row := b.Row(i)
		if err := in.faulty[row]; err != nil {
			if in.malformed++; len(in.faults) < maxFaultNotes {
				in.faults = append(in.faults, err)
			}
		} else if row < limit {
			sound = append(sound, int32(row))
		}
	}
	in.sound, b.Selection = sound, sound
	return fatal
}

func (in *instance) advance(p operator.Progress) {
	defer catch(&in.err)
	in.err = in.input.Advance(p)
}

// catch turns a bug in one query's operators into that query's failure.
func catch(err *error) {
	if bug := recover(); bug != nil {
		*err = fmt.Errorf("internal error, please report it: %v", bug)
	}
}
