package exec

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/exec/accum"
	"github.com/weir-stream/weir/query/internal/exec/state"
	"github.com/weir-stream/weir/query/internal/expr"
)

func (c *compiler) expr(e plan.Expr, types []batch.Type) (expr.Evaluator, error) {
	if err := c.count(e); err != nil {
		return nil, err
	}
	return expr.Compile(e, types, c.linker())
}

func (c *compiler) condition(e plan.Expr, types []batch.Type) (*expr.Filter, error) {
	if err := c.count(e); err != nil {
		return nil, err
	}
	return expr.CompileFilter(e, types, c.linker())
}

func (c *compiler) filter(e *plan.Expr, in stream) (stream, error) {
	condition, err := c.condition(*e, in.types)
	f := &filter{condition: condition}
	return in.then(f, &f.link, in.types), err
}

func (c *compiler) project(n *plan.Project, in stream) (stream, error) {
	p, plain, types := &project{}, &rearrange{}, []batch.Type{}
	for _, e := range n.Exprs {
		evaluator, err := c.expr(e, in.types)
		if err != nil {
			return stream{}, err
		}
		p.exprs, types = append(p.exprs, evaluator), append(types, e.Type)
		if e.IsColumn() {
			plain.columns = append(plain.columns, e.Column)
		}
	}
	if len(plain.columns) == len(types) {
		return in.then(plain, &plain.link, types), nil
	}
	c.guard.reserve(len(types))
	return in.then(p, &p.link, types), nil
}

func (c *compiler) window(n *plan.Window, in stream) (stream, error) {
	if n.Kind != plan.Tumble && n.Kind != plan.Hop {
		return stream{}, fmt.Errorf("rows cannot be given %q windows by themselves", n.Kind)
	}
	r, err := c.router(n)
	if err == nil {
		err = checkTimes(in.types, n.Time)
	}
	if err != nil {
		return stream{}, err
	}
	if in.copies *= (r.grid.size + r.grid.slide - 1) / r.grid.slide; in.copies > maxCopies {
		return stream{}, fmt.Errorf("a row would be repeated for more than %d windows: "+
			"aggregate the windows directly, or use a longer slide", maxCopies)
	}
	types := appended(in.types, batch.Timestamp, batch.Timestamp)
	if r.grid.size == r.grid.slide {
		c.guard.reserve(2)
		w := &assignTumbling{router: r}
		c.chain.add(part{kind: windowPart, numbers: times(&w.router.closed)})
		return in.then(w, &w.link, types), nil
	}
	c.guard.reserve(len(types))
	w := &assignHopping{guard: c.guard, router: r, batch: batch.New(types)}
	c.chain.add(part{kind: windowPart, numbers: times(&w.router.closed)})
	return in.then(w, &w.link, types), nil
}

// router checks all of a window but its columns.
func (c *compiler) router(w *plan.Window) (r router, err error) {
	r = newRouter(c.env, nil)
	switch {
	case w == nil:
	case w.Kind == plan.Given:
		r.bounds = &w.Bounds
	case w.Kind == plan.Tumble || w.Kind == plan.Hop:
		r.time = w.Time
		r.grid, err = newGrid(w)
	default:
		err = fmt.Errorf("a %q window cannot be used here", w.Kind)
	}
	return r, err
}

func (c *compiler) unnest(n *plan.Unnest, in stream) (s stream, err error) {
	if t := n.Array.Type; !t.InTexts() && t != batch.Null || !n.Element.Valid() {
		return stream{}, fmt.Errorf("UNNEST cannot take values of %s from %s", n.Element, t)
	}
	raw, types := []batch.Type{batch.JSON}, appended(in.types, n.Element)
	c.guard.reserve(len(types))
	u := &unnest{guard: c.guard, keepEmpty: n.KeepEmpty, raw: batch.New(raw), batch: batch.New(types)}
	if u.array, err = c.expr(n.Array, in.types); err != nil {
		return stream{}, err
	}
	element, err := expr.Cast(plan.ColumnRef(0, batch.JSON), n.Element, false)
	if err == nil {
		u.convert, err = expr.Compile(element, raw, nil)
	}
	in.sampling = max(in.sampling, accum.Clustered)
	return in.then(u, &u.link, types), err
}

func (c *compiler) limit(n *plan.Limit, in stream) (stream, error) {
	if min(n.Offset, n.Count) < 0 {
		return stream{}, errors.New("LIMIT and OFFSET cannot be negative")
	}
	l := &limit{skip: n.Offset, left: n.Count}
	c.chain.add(part{kind: limitPart, numbers: []*int64{&l.skip, &l.left}, flags: []*bool{&l.ended}})
	in.sampling, in.updates = max(in.sampling, accum.Clustered), nil
	return in.then(l, &l.link, in.types), nil
}

// meet sends several streams to one operator, and returns its output.
func meet(in []stream, to junction, out *link, types []batch.Type) stream {
	s := stream{types: types, next: &out.out, static: true, partial: in[0].partial}
	for i, each := range in {
		*each.next = &branch{to, i}
		s.sampling, s.copies, s.static = max(s.sampling, each.sampling), max(s.copies, each.copies), s.static && each.static
	}
	return s
}

func (c *compiler) union(in []stream) (stream, error) {
	for _, s := range in[1:] {
		if !slices.Equal(s.types, in[0].types) || s.partial != in[0].partial {
			return stream{}, fmt.Errorf("the inputs of a union differ: %v and %v", in[0].types, s.types)
		}
	}
	u := &union{progress: newConfluence(len(in))}
	c.chain.add(part{kind: unionPart, numbers: u.progress.position()})
	return meet(in, u, &u.link, in[0].types), nil
}

func (c *compiler) keyer(keys []plan.Expr, types []batch.Type) (k keyer, err error) {
	if err := c.count(keys...); err != nil {
		return k, err
	}
	for _, key := range keys {
		in, err := accum.CompileInput(key, types, c.linker())
		if err != nil {
			return k, err
		}
		k.inputs, k.types = append(k.inputs, in), append(k.types, key.Type)
	}
	return k, nil
}

func (c *compiler) columnKeyer(columns []int, types []batch.Type) (keyer, error) {
	if err := checkColumns(types, columns...); err != nil {
		return keyer{}, err
	}
	keys := make([]plan.Expr, len(columns))
	for i, column := range columns {
		keys[i] = plan.ColumnRef(column, types[column])
	}
	return c.keyer(keys, types)
}

func checkOrder(order []plan.SortKey, types []batch.Type) error {
	for _, key := range order {
		if err := checkColumns(types, key.Column); err != nil {
			return err
		}
	}
	return nil
}

func (c *compiler) rank(n *plan.Rank, in stream) (s stream, err error) {
	if n.Offset < 0 || n.Limit < -1 {
		return stream{}, errors.New("LIMIT and OFFSET cannot be negative")
	}
	r := &rank{
		types: in.types, order: slices.Clone(n.Order), offset: n.Offset, keep: math.MaxInt64,
		router: newRouter(c.env, n.Window), meter: meter{memory: c.env.Memory},
	}
	if n.Limit >= 0 && n.Limit < math.MaxInt64-n.Offset {
		r.keep = n.Offset + n.Limit
	}
	r.keyer, err = c.columnKeyer(n.Partition, in.types)
	if err = errors.Join(err, checkOrder(n.Order, in.types)); err == nil && n.Window != nil {
		err = checkTimes(in.types, n.Window.Start, n.Window.End)
	}
	if err == nil && len(n.Sampled) > 0 {
		if r.gate, err = newGate(c.env, n.Sampled, in.types); n.Window == nil {
			err = errors.New("a ranking can be sampled only if it has a window")
		}
	}
	for column := range in.types {
		r.order = append(r.order, plan.SortKey{Column: column})
	}
	if n.Window == nil && in.updates != nil {
		// A changed row replaces an earlier one, which a ranking cannot take back.
		r.snapshots, in.updates.snapshots = true, true
	}
	types := in.types
	if n.Number {
		types = appended(types, batch.Int)
	}
	r.batch, r.panes.create = batch.New(types), r.newRanking
	if c.chain != nil {
		c.chain.addRank(r)
	}
	in.sampling, in.updates = max(in.sampling, accum.Clustered), nil
	return in.then(r, &r.link, types), err
}

func (c *compiler) join(n *plan.Join, in []stream) (s stream, err error) {
	types := slices.Concat(in[left].types, in[right].types)
	p := pairer{
		types: [2][]batch.Type{in[left].types, in[right].types}, outer: n.Outer,
		progress: newConfluence(2), meter: meter{memory: c.env.Memory}, batch: batch.New(types),
	}
	for side, keys := range [][]int{n.LeftKeys, n.RightKeys} {
		if p.keyers[side], err = c.columnKeyer(keys, in[side].types); err != nil {
			return stream{}, err
		}
	}
	if l, r := p.keyers[left].types, p.keyers[right].types; !slices.Equal(l, r) {
		return stream{}, fmt.Errorf("the keys of a join differ: %v and %v", l, r)
	}
	if len(n.Sampled) > 0 {
		if n.Outer && n.Windows == nil {
			return stream{}, errors.New("an outer join can be sampled only if it has windows")
		}
		if p.gate, err = newGate(c.env, n.Sampled, in[left].types); err != nil {
			return stream{}, err
		}
	}
	if n.On != nil {
		if p.on, err = c.condition(*n.On, types); err != nil {
			return stream{}, err
		}
	}
	switch w := n.Windows; {
	case w != nil && n.Interval != nil:
		return stream{}, errors.New("a join cannot have both windows and an interval")
	case w != nil:
		err = errors.Join(checkTimes(p.types[left], w.Left.Start, w.Left.End), checkTimes(p.types[right], w.Right.Start, w.Right.End))
		j := &windowJoin{pairer: p, routers: [2]router{newRouter(c.env, &w.Left), newRouter(c.env, &w.Right)}}
		j.panes.create = j.newPane
		if c.chain != nil {
			c.chain.addWindowJoin(j)
		}
		s = meet(in, j, &j.link, types)
	default:
		j := &streamJoin{pairer: p, env: c.env, interval: n.Interval, lifetime: n.Lifetime}
		err = j.setUp(in)
		if c.chain != nil {
			c.chain.addStreamJoin(j)
		}
		s = meet(in, j, &j.link, types)
	}
	// A lookup keeps or sheds each row of its stream by itself.
	if p.gate != nil {
		s.sampling = max(s.sampling, accum.ByKey)
	} else if !in[left].static && !in[right].static {
		s.sampling = max(s.sampling, accum.Clustered)
	}
	return s, err
}

func (j *streamJoin) setUp(in []stream) error {
	for side, s := range in {
		j.sides[side] = joinSide{static: s.static, rows: state.NewRows(s.types), keys: state.NewKeys(j.keyers[side].types)}
	}
	if j.lifetime < 0 || j.lifetime > maxLength {
		return errors.New("a join's lifetime must be from zero to 10,000 years")
	}
	n, l, r := j.interval, &j.sides[left], &j.sides[right]
	if n == nil {
		return nil
	}
	if min(n.Lower, n.Upper) < -maxLength || max(n.Lower, n.Upper) > maxLength {
		return errors.New("a join's interval must be within 10,000 years")
	}
	l.time, l.lower, l.upper = n.LeftTime, n.Lower, n.Upper
	r.time, r.lower, r.upper = n.RightTime, -n.Upper, -n.Lower
	return errors.Join(checkTimes(j.types[left], l.time), checkTimes(j.types[right], r.time))
}
