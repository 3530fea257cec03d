package exec

import (
	"encoding/json"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/query/internal/exec/state"
	"github.com/weir-stream/weir/query/internal/expr"
)

type filter struct {
	link
	condition *expr.Filter
	batch     batch.Batch
}

func (f *filter) Push(b *batch.Batch) error {
	rows, err := f.condition.Select(b)
	switch {
	case err != nil || len(rows) == 0:
		return err
	case len(rows) == b.Len():
		return f.out.Push(b)
	}
	f.batch = *b
	f.batch.Selection = rows
	return f.out.Push(&f.batch)
}

// rearrange is a projection of plain columns, which copies nothing.
type rearrange struct {
	link
	columns []int
	batch   batch.Batch
}

func (r *rearrange) Push(b *batch.Batch) error {
	columns := r.batch.Columns[:0]
	for _, c := range r.columns {
		columns = append(columns, b.Columns[c])
	}
	r.batch = *b
	r.batch.Columns = columns
	return r.out.Push(&r.batch)
}

type project struct {
	link
	exprs []expr.Evaluator
	batch batch.Batch
}

func (p *project) Push(b *batch.Batch) (err error) {
	p.batch.Columns = batch.Resize(p.batch.Columns, len(p.exprs))
	for c, e := range p.exprs {
		if p.batch.Columns[c], err = e.Eval(b); err != nil {
			return err
		}
	}
	inherit(&p.batch, b, state.Selected(b))
	return p.out.Push(&p.batch)
}

type unnest struct {
	link
	guard     *guard
	array     expr.Evaluator
	keepEmpty bool
	// convert reads the one JSON column of raw.
	convert  expr.Evaluator
	raw      *batch.Batch
	batch    *batch.Batch
	rows     []int32
	elements []string
}

func (u *unnest) Push(b *batch.Batch) error {
	arrays, err := u.array.Eval(b)
	if err != nil {
		return err
	}
	for i, row := range state.Selected(b) {
		for _, element := range u.elementsOf(arrays, i) {
			u.raw.Columns[0].Append(batch.Value{Text: element, Null: element == "null"})
			if u.rows = append(u.rows, row); len(u.rows) == emitRows {
				if err := u.send(b); err != nil {
					return err
				}
			}
		}
	}
	return u.send(b)
}

// elementsOf treats a value that is not an array as an empty one.
func (u *unnest) elementsOf(arrays *batch.Vector, i int) []string {
	u.elements = u.elements[:0]
	if arrays.Type.InTexts() && !arrays.IsNull(i) {
		if elements, ok := expr.Elements(arrays.Texts[i], u.elements); ok {
			u.elements = elements
		}
	}
	if len(u.elements) == 0 && u.keepEmpty {
		u.elements = append(u.elements, "null")
	}
	return u.elements
}

func (u *unnest) send(b *batch.Batch) (err error) {
	if u.raw.Rows = len(u.rows); u.raw.Rows == 0 {
		return nil
	}
	if err := u.guard.spend(len(u.rows)); err != nil {
		return err
	}
	if u.batch.Columns[len(b.Columns)], err = u.convert.Eval(u.raw); err != nil {
		return err
	}
	gather(u.batch.Columns, b, u.rows)
	inherit(u.batch, b, u.rows)
	err = u.out.Push(u.batch)
	u.rows = u.rows[:0]
	u.raw.Columns[0].Reset(batch.JSON, 0)
	return err
}

type quality struct {
	link
	env                *operator.Env
	sic, kept, missing batch.Vector
	batch              batch.Batch
}

func (q *quality) Push(b *batch.Batch) error {
	coverage, missing := operator.Coverage{SIC: 1, Kept: 1}, batch.Value{Null: true}
	if q.env.Cover != nil {
		coverage = q.env.Cover(b)
	}
	if len(coverage.Missing) > 0 {
		list, err := json.Marshal(coverage.Missing)
		if err != nil {
			return err
		}
		missing = batch.Value{Text: string(list)}
	}
	q.sic.Fill(batch.Float, batch.Value{Float: coverage.SIC}, b.Rows)
	q.kept.Fill(batch.Float, batch.Value{Float: coverage.Kept}, b.Rows)
	q.missing.Fill(batch.JSON, missing, b.Rows)
	columns := append(append(q.batch.Columns[:0], b.Columns...), &q.sic, &q.kept, &q.missing)
	q.batch = *b
	q.batch.Columns = columns
	return q.out.Push(&q.batch)
}
