package exec

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/kernel"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/suggest"
	"github.com/weir-stream/weir/query/internal/wasm"
)

var errBadKernel = errors.New("its answer to the engine is malformed")

// Operator returns the operator that this program has registered by a name in lower case.
// Its error may suggest one of others.
func Operator(name string, others ...string) (kernel.Definition, error) {
	if found := kernel.Find(name).Operator; found != nil {
		return found, nil
	}
	names := slices.Clone(others)
	for _, native := range kernel.Natives() {
		if native.Operator != nil {
			names = append(names, native.Name)
		}
	}
	hint := suggest.Hint(name, append(names, "tumble", "hop", "session"))
	if hint == "" {
		hint = ": use CREATE FUNCTION, or run a weir that was built with it on every node of the site"
	}
	return nil, fmt.Errorf("this node has no operator %q%s", name, hint)
}

// definition finds the operator that a plan names.
func (c *compiler) definition(n *plan.Process) (kernel.Definition, error) {
	if n.User != nil {
		return wasm.NewOperator(n.User, c.env.Memory)
	}
	return Operator(n.Name)
}

// ColumnsOf returns the columns that a stage reads and gives.
func ColumnsOf(stage kernel.Spec) (in, out []batch.Column, err error) {
	columns := make([]batch.Column, len(stage.In)+len(stage.Out))
	for i, field := range slices.Concat(stage.In, stage.Out) {
		c := &columns[i]
		if c.Name = field.Name; c.Type.UnmarshalText([]byte(field.Type)) != nil || c.Type == batch.Null || c.Type == batch.JSON {
			return nil, nil, fmt.Errorf("an operator cannot have a column of type %q", field.Type)
		}
	}
	return slices.Clip(columns[:len(stage.In)]), columns[len(stage.In):], nil
}

// userCode calls one stage of a user's operator, and checks what comes back.
type userCode struct {
	plan       *plan.Process
	definition kernel.Definition
	spec       kernel.Spec
	// opened is nil until it is needed, since most plans are compiled only to be checked.
	opened *openKernel

	call kernel.Call
	// results shows call.Out.
	results []*batch.Vector
}

// openKernel closes its kernel when nothing uses it, since operators are never closed.
type openKernel struct{ kernel.Kernel }

func (c *compiler) userCode(n *plan.Process, types []batch.Type) (*userCode, error) {
	definition, err := c.definition(n)
	if err != nil {
		return nil, err
	}
	stages := definition.Describe()
	if n.Stage < 0 || n.Stage >= len(stages) || !matches(n, stages[n.Stage]) {
		return nil, fmt.Errorf("this node's operator %q has other columns or annotations than the query's: run the same build of it everywhere", n.Name)
	}
	if err := checkColumns(types, slices.Concat(n.In, n.Keep)...); err != nil {
		return nil, err
	}
	if !slices.EqualFunc(n.In, n.Reads, func(column int, field batch.Column) bool { return types[column] == field.Type }) {
		return nil, fmt.Errorf("the operator %q is given other types than it reads", n.Name)
	}
	if n.Time != -1 || n.State != nil {
		err = checkTimes(types, n.Time)
	}
	return &userCode{plan: n, definition: definition, spec: stages[n.Stage], results: batch.New(batch.Types(n.Out)).Columns}, err
}

func matches(n *plan.Process, stage kernel.Spec) bool {
	in, out, err := ColumnsOf(stage)
	same := func(a, b batch.Column) bool { return a.Name == b.Name && a.Type == b.Type }
	if err != nil || !slices.EqualFunc(in, n.Reads, same) || !slices.EqualFunc(out, n.Out, same) || stage.Stateful != (n.State != nil) {
		return false
	}
	s := n.State
	return s == nil || s.Commutative == stage.Commutative && s.Timers == stage.Timers && int64(s.Tumbling) == stage.Tumbling
}

func (u *userCode) open() error {
	if u.opened != nil {
		return nil
	}
	k, err := u.definition.Open(u.plan.Stage)
	if err != nil {
		return u.blame("", err)
	}
	u.opened = &openKernel{k}
	runtime.AddCleanup(u.opened, kernel.Kernel.Close, k)
	return nil
}

// blame names the operator, and where it was if that is known.
func (u *userCode) blame(where string, err error) error {
	return fmt.Errorf("the operator %s failed%s: %w", u.plan.Name, where, err)
}

// run runs the steps in call, on the rows of b. After an error, call.Done is the step at fault, or -1.
func (u *userCode) run(b *batch.Batch) error {
	c := &u.call
	c.In = c.In[:0]
	for _, column := range u.plan.In {
		v := b.Columns[column]
		c.In = append(c.In, kernel.Column{Ints: v.Ints, Floats: v.Floats, Texts: v.Texts, Nulls: v.Nulls})
	}
	err := u.opened.Run(c)
	if err == nil {
		err = u.takeResults()
	}
	if err != nil && c.Done >= len(c.Rows) {
		c.Done = -1
	}
	return err
}

func (u *userCode) takeResults() error {
	c, n := &u.call, len(u.call.Origins)
	if c.Done < 1 || c.Done > len(c.Rows) || n > 0 && (len(c.Out) != len(u.results) || c.Origins[0] < 0 || int(c.Origins[n-1]) >= c.Done || !slices.IsSorted(c.Origins)) {
		c.Done = -1
		return errBadKernel
	}
	for i := 0; n > 0 && i < len(u.results); i++ {
		v, from := u.results[i], &c.Out[i]
		if v.Ints, v.Floats, v.Texts, v.Nulls = from.Ints, from.Floats, from.Texts, from.Nulls; v.Len() != n || v.HasNulls() && len(v.Nulls) != n {
			c.Done = -1
			return errBadKernel
		}
		if row := conform(v); row >= 0 {
			c.Done = int(c.Origins[row])
			return fmt.Errorf("the result's %s is outside the years 0001 to 9999", u.plan.Out[i].Name)
		}
	}
	return nil
}

// conform makes values what their type promises, and returns the first for which it cannot, or -1.
func conform(v *batch.Vector) int {
	switch v.Type {
	case batch.Text:
		for i, text := range v.Texts {
			if !utf8.ValidString(text) {
				v.Texts[i] = strings.ToValidUTF8(text, string(utf8.RuneError))
			}
		}
	case batch.Bool:
		for i, x := range v.Ints {
			v.Ints[i] = oneIf(x != 0)
		}
	case batch.Timestamp, batch.Interval:
		low, high := int64(batch.FirstTimestamp), int64(batch.LastTimestamp)
		if v.Type == batch.Interval {
			low, high = low-high, high-low
		}
		for i, x := range v.Ints {
			if (x < low || x > high) && !v.IsNull(i) {
				return i
			}
		}
	default:
	}
	return -1
}

// show makes the first of into show the results from one row up to another, without copying them.
func (u *userCode) show(into []*batch.Vector, from, to int) {
	for i, v := range u.results {
		view := batch.Vector{Type: v.Type}
		switch {
		case v.Type == batch.Float:
			view.Floats = v.Floats[from:to]
		case v.Type.InTexts():
			view.Texts = v.Texts[from:to]
		default:
			view.Ints = v.Ints[from:to]
		}
		if v.HasNulls() && slices.Contains(v.Nulls[from:to], true) {
			view.Nulls = v.Nulls[from:to]
		}
		*into[i] = view
	}
}

// appendSteps adds a step to the call for each of some rows of b.
func (u *userCode) appendSteps(b *batch.Batch, rows []int32) {
	c, first := &u.call, len(u.call.Rows)
	c.Rows = append(c.Rows, rows...)
	c.Times, c.Weights = slices.Grow(c.Times, len(rows))[:len(c.Rows)], slices.Grow(c.Weights, len(rows))[:len(c.Rows)]
	times, weights := c.Times[first:], c.Weights[first:]
	if u.plan.Time >= 0 {
		batch.Gather(times, b.Columns[u.plan.Time].Ints, rows)
	}
	if len(b.Weights) > 0 {
		batch.Gather(weights, b.Weights, rows)
		return
	}
	for i := range weights {
		weights[i] = b.Weight
	}
}

func (u *userCode) clearSteps() {
	c := &u.call
	c.Rows, c.Times, c.Weights, c.Slots = c.Rows[:0], c.Times[:0], c.Weights[:0], c.Slots[:0]
}
