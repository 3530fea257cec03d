package accum

import (
	"fmt"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/exec/state"
	"github.com/weir-stream/weir/query/internal/expr"
	"github.com/weir-stream/weir/query/internal/udf"
)

// Sampling says how an aggregate's input rows relate to the rows that were
// sampled, and so which margins are honest. Later values allow fewer.
type Sampling uint8

// The kinds of input.
const (
	// Independent rows were each kept or shed by themselves.
	Independent Sampling = iota
	// ByKey rows were kept or shed by the hashes that Calls.SetUnits gives.
	ByKey
	// Clustered rows were kept or shed together, as are the elements of one
	// array. They have a margin only when nothing was shed.
	Clustered
	// Estimated rows are results of an aggregate, and have no margin.
	Estimated
)

// Input evaluates an expression, without copying a plain column.
type Input struct {
	column    int
	evaluator expr.Evaluator
}

// CompileInput checks e against the types of the columns that it may read.
func CompileInput(e plan.Expr, columns []batch.Type, linker udf.Linker) (Input, error) {
	evaluator, err := expr.Compile(e, columns, linker)
	if err != nil || e.IsColumn() {
		return Input{column: e.Column}, err
	}
	return Input{evaluator: evaluator}, nil
}

// Eval gives the values for the rows of b, which has a Selection.
func (in *Input) Eval(b *batch.Batch) (state.Operand, error) {
	if in.evaluator == nil {
		return state.Operand{Vector: b.Columns[in.column], Rows: b.Selection}, nil
	}
	v, err := in.evaluator.Eval(b)
	return state.Operand{Vector: v, Rows: state.Sequence(b.Len())}, err
}

// Calls is a list of aggregate functions.
type Calls struct {
	list   []call
	layout []batch.Type
	units  []uint64
	linker udf.Linker
	// encoded holds the sets that were last exported.
	encoded []byte
	// The rest is scratch, for the rows that count in one call.
	narrowed batch.Batch
	ids      []int32
	rows     []int32
	args     []state.Operand
	argRows  [][]int32
}

type call struct {
	name                 string
	result               batch.Type
	create               func() accumulator
	firstColumn, columns int
	args                 []Input
	filter               *Input
	user                 *userFunction
}

// New prepares calls that have been resolved. It reads only their kinds and
// types, which is enough for all but States.Add.
func New(calls []plan.AggregateCall, sampling Sampling) *Calls {
	c := &Calls{list: make([]call, len(calls))}
	for i, p := range calls {
		create := func() accumulator { return newAccumulator(&p, sampling) }
		var user *userFunction
		if p.User != nil && !p.Margin {
			user = newUserFunction(p.User)
			create = user.create
		}
		c.list[i] = call{name: strings.ToUpper(p.Func), result: p.Type, create: create, firstColumn: len(c.layout), user: user}
		c.args, c.argRows = state.Extend(c.args, len(p.Args)), state.Extend(c.argRows, len(p.Args))
		c.layout = append(c.layout, create().layout()...)
		c.list[i].columns = len(c.layout) - c.list[i].firstColumn
	}
	return c
}

// Bind compiles the arguments and filters of the calls that New was given.
func (c *Calls) Bind(calls []plan.AggregateCall, columns []batch.Type) error {
	for i, p := range calls {
		if p.Func == "approx_percentile" {
			p.Args = p.Args[:1]
		}
		for _, arg := range p.Args {
			in, err := CompileInput(arg, columns, c.linker)
			if err != nil {
				return err
			}
			c.list[i].args = append(c.list[i].args, in)
		}
		if p.Filter == nil {
			continue
		}
		if t := p.Filter.Type; t != batch.Bool && t != batch.Null {
			return fmt.Errorf("FILTER takes a BOOLEAN, not %s", t)
		}
		in, err := CompileInput(*p.Filter, columns, c.linker)
		if err != nil {
			return err
		}
		c.list[i].filter = &in
	}
	return nil
}

func newAccumulator(p *plan.AggregateCall, sampling Sampling) accumulator {
	switch {
	case p.Margin:
		m := newMargin(p, sampling)
		if sampling == ByKey && m.kind >= ofCount {
			return newKeyedMargin(m)
		}
		return m
	case p.Distinct:
		return newDistinct(p.Func, p.Args[0].Type)
	}
	switch p.Func {
	case "count", "count_kept":
		return &count{unweighted: p.Func == "count_kept"}
	case "sum", "avg":
		if p.Args[0].Type == batch.Float {
			return &floatSum{mean: p.Func == "avg"}
		}
		return &intSum{mean: p.Func == "avg"}
	case "min", "max", "bool_and", "bool_or":
		greatest := p.Func == "max" || p.Func == "bool_or"
		if p.Type.InTexts() {
			return newPick(p.Type, p.Type, greatest, true)
		}
		return newExtreme(p.Type, greatest)
	case "first_value", "last_value":
		key := batch.Int
		if len(p.Args) == 2 {
			key = p.Args[1].Type
		}
		return newPick(p.Type, key, p.Func == "last_value", false)
	case "approx_percentile":
		return newPercentile(p.Args[1])
	case "approx_count_distinct":
		return newCardinality()
	default:
		return &moments{function: p.Func}
	}
}

// Layout returns the types of the columns that States.Save writes.
func (c *Calls) Layout() []batch.Type { return c.layout }

// SetUnits gives, by row, the hashes of the keys by which the next batch to be
// added was sampled. Zero marks a row that was sampled by itself. Rows of weight
// 1 need none.
func (c *Calls) SetUnits(units []uint64) { c.units = units }

// NewStates returns states with no groups.
func (c *Calls) NewStates() *States {
	s := &States{calls: c, accumulators: make([]accumulator, len(c.list))}
	for i := range c.list {
		s.accumulators[i] = c.list[i].create()
	}
	return s
}

// Add adds the i-th selected row of b, which has a Selection, to group ids[i].
func (s *States) Add(ids []int32, b *batch.Batch) error {
	for i, a := range s.accumulators {
		if err := s.calls.feed(&s.calls.list[i], a, ids, b); err != nil {
			return err
		}
		if user := s.calls.list[i].user; user != nil && user.err != nil {
			return user.err
		}
	}
	return nil
}

func (c *Calls) feed(call *call, a accumulator, ids []int32, b *batch.Batch) (err error) {
	// The filter comes first, since it may guard an argument that can fail.
	if call.filter != nil {
		if ids, b, err = c.filter(call.filter, ids, b); err != nil || len(ids) == 0 {
			return err
		}
	}
	args, nulls := c.args[:len(call.args)], false
	for i := range args {
		if args[i], err = call.args[i].Eval(b); err != nil {
			return err
		}
		nulls = nulls || args[i].HasNulls()
	}
	rows := b.Selection
	if nulls {
		ids, rows = c.dropNulls(ids, rows, args)
	}
	for len(ids) > 0 {
		weight, n := leadingRun(b, rows)
		if weight == 0 || !plausible(weight) {
			return fmt.Errorf("a row has the weight %v, which no sample gives", weight)
		}
		if keyed, ok := a.(*keyedMargin); ok && weight != 1 {
			keyed.addSampled(ids[:n], args, weight, c.units, rows)
		} else {
			a.add(ids[:n], args, weight)
		}
		ids, rows = ids[n:], rows[n:]
		for i := range args {
			args[i].Rows = args[i].Rows[n:]
		}
	}
	return nil
}

// leadingRun returns the first row's weight, and how many rows from there share it.
func leadingRun(b *batch.Batch, rows []int32) (weight float64, n int) {
	if len(b.Weights) == 0 {
		return b.Weight, len(rows)
	}
	weight, n = b.Weights[rows[0]], 1
	for n < len(rows) && b.Weights[rows[n]] == weight {
		n++
	}
	return weight, n
}

func (c *Calls) filter(filter *Input, ids []int32, b *batch.Batch) ([]int32, *batch.Batch, error) {
	pass, err := filter.Eval(b)
	if err != nil {
		return nil, nil, err
	}
	c.ids, c.rows = batch.Resize(c.ids, len(ids)), batch.Resize(c.rows, len(ids))
	// Every row is written and only those that pass are kept, since a branch on them would be mispredicted.
	n := 0
	for i, row := range pass.Rows {
		c.ids[n], c.rows[n] = ids[i], b.Selection[i]
		if !pass.IsNull(int(row)) {
			n += int(pass.Ints[row] & 1)
		}
	}
	c.ids, c.rows = c.ids[:n], c.rows[:n]
	c.narrowed = *b
	c.narrowed.Selection = c.rows
	return c.ids, &c.narrowed, nil
}

// dropNulls also narrows args. Its input may be the scratch that filter filled,
// which is safe because it never writes ahead of where it reads.
func (c *Calls) dropNulls(ids, rows []int32, args []state.Operand) (keptIDs, keptRows []int32) {
	c.ids, c.rows = batch.Resize(c.ids, len(ids)), batch.Resize(c.rows, len(ids))
	for a := range args {
		c.argRows[a] = batch.Resize(c.argRows[a], len(ids))
	}
	n := 0
	for i, id := range ids {
		present := true
		for a, arg := range args {
			c.argRows[a][n] = arg.Rows[i]
			present = present && !arg.IsNull(int(arg.Rows[i]))
		}
		if present {
			c.ids[n], c.rows[n] = id, rows[i]
			n++
		}
	}
	for a := range args {
		args[a].Rows = c.argRows[a][:n]
	}
	return c.ids[:n], c.rows[:n]
}
