// Package optest runs operators in plain unit tests, on weir's own planner and
// engine, with no node, file or goroutine.
package optest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/kernel"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query"
	"github.com/weir-stream/weir/query/internal/exec"
	"github.com/weir-stream/weir/query/op"
)

const (
	memoryLimit = 1 << 30
	// restarts is the most times that a run saves its state and starts afresh from it.
	restarts = 32
)

// Run returns the results of a SELECT over the table events, whose columns are
// the fields of In. Operators are called by their registered names:
//
//	alerts, err := optest.Run[Alert]("SELECT * FROM streak(events PARTITION BY host ORDER BY ts)", readings)
//
// The fields of Out are read from the results by name, and one value in place of a
// struct from their first column. Events may be in any order, and none is late.
// Several times on the way, all state is stored and read back,
// so a fault in its encoding shows in the results.
func Run[Out, In any](sql string, events []In) ([]Out, error) {
	table, columns, err := tableOf(events)
	if err != nil {
		return nil, err
	}
	statements, err := query.Parse(sql)
	if err != nil {
		return nil, err
	}
	if len(statements) != 1 {
		return nil, errors.New("optest runs one query")
	}
	q, err := statements[0].Plan(catalog{columns})
	if err != nil {
		return nil, err
	}
	results, err := newCollector[Out](q.Columns)
	if err != nil {
		return nil, err
	}
	r := &run{query: q, table: table, columns: columns, out: results}
	if err := r.all(); err != nil && !errors.Is(err, operator.ErrEnough) {
		return nil, err
	}
	return results.rows, nil
}

// open returns the kernel of a stateless operator, by which structs become columns and back.
func open(o op.Operator) (k kernel.Kernel, in, out []batch.Column, err error) {
	definition := o.(kernel.Definition)
	if k, err = definition.Open(0); err == nil {
		in, out, err = exec.ColumnsOf(definition.Describe()[0])
	}
	return k, in, out, err
}

func callOf(rows []int32) *kernel.Call {
	return &kernel.Call{Rows: rows, Times: make([]int64, len(rows)), Weights: make([]float64, len(rows))}
}

func tableOf[In any](events []In) (*batch.Batch, []batch.Column, error) {
	k, _, columns, err := open(op.Stateless(func(_ struct{}, out *op.Collector[In]) {
		for _, event := range events {
			out.Emit(event)
		}
	}))
	if err != nil {
		return nil, nil, err
	}
	call := callOf([]int32{0})
	if err := k.Run(call); err != nil {
		return nil, nil, err
	}
	table := &batch.Batch{Rows: len(events), Weight: 1}
	for i, c := range call.Out {
		table.Columns = append(table.Columns, &batch.Vector{Type: columns[i].Type, Ints: c.Ints, Floats: c.Floats, Texts: c.Texts, Nulls: c.Nulls})
	}
	return table, columns, nil
}

// collector turns results into structs.
type collector[Out any] struct {
	kernel kernel.Kernel
	fields []batch.Column
	from   []int
	rows   []Out
}

func newCollector[Out any](results []batch.Column) (_ *collector[Out], err error) {
	c := &collector[Out]{}
	c.kernel, c.fields, _, err = open(op.Stateless(func(row Out, _ *op.Collector[struct{}]) { c.rows = append(c.rows, row) }))
	names := make([]string, len(results))
	for i, result := range results {
		names[i] = result.Name
	}
	for _, field := range c.fields {
		i := slices.IndexFunc(names, func(name string) bool { return field.Name == "" || kernel.SameName(name, field.Name) })
		if i < 0 {
			return nil, fmt.Errorf("the results have no column %q; there are %s", field.Name, strings.Join(names, ", "))
		}
		if given := results[i].Type; given != field.Type && (given != batch.Int || field.Type != batch.Float) {
			return nil, fmt.Errorf("the results' column %q is %s, but its field reads %s", names[i], given, field.Type)
		}
		c.from = append(c.from, i)
	}
	return c, err
}

func (c *collector[Out]) Push(b *batch.Batch) error {
	rows := make([]int32, b.Len())
	for i := range rows {
		rows[i] = int32(b.Row(i))
	}
	call := callOf(rows)
	for f, i := range c.from {
		v := b.Columns[i]
		column := kernel.Column{Ints: v.Ints, Floats: v.Floats, Texts: v.Texts, Nulls: v.Nulls}
		if v.Type != c.fields[f].Type {
			column.Floats = make([]float64, len(v.Ints))
			for row, n := range v.Ints {
				column.Floats[row] = float64(n)
			}
		}
		call.In = append(call.In, column)
	}
	return c.kernel.Run(call)
}

func (*collector[Out]) Advance(operator.Progress) error { return nil }

// catalog has the one table.
type catalog struct{ columns []batch.Column }

var errOneTable = errors.New("optest has only the table events")

func (c catalog) Table(_, name string) (plan.Schema, error) {
	if !strings.EqualFold(name, "events") {
		return plan.Schema{}, errOneTable
	}
	return plan.Schema{Columns: c.columns}, nil
}

func (catalog) File(string) (plan.Schema, error) { return plan.Schema{}, errOneTable }
func (catalog) Sink(string) (plan.Schema, error) { return plan.Schema{}, errOneTable }
func (catalog) View(string) (string, bool)       { return "", false }
func (catalog) Variable(string) (string, bool)   { return "", false }
