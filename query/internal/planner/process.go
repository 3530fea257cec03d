package planner

import (
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/kernel"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/exec"
	"github.com/weir-stream/weir/query/internal/expr"
	"github.com/weir-stream/weir/query/internal/sql"
)

// rowTime is another name for the time of an operator's results.
const rowTime = "rowtime"

// operatorCall binds one call of a user's operator.
type operatorCall struct {
	*selection
	syntax *sql.From
	place  place
	// base names the operator, and is the start of each stage's node.
	base plan.Process
	// input is the scope of the table that it takes.
	input scope
	time  id
	keys  scope
}

// operatorNamed returns what names an operator in a plan, and its stages.
func (b *binder) operatorNamed(name sql.Name) (plan.Process, []kernel.Spec, error) {
	base := plan.Process{Name: strings.ToLower(name.Text)}
	f := b.userFunction(base.Name)
	if f != nil && f.Kind == plan.OperatorFunction {
		base.User = f
		return base, f.Stages, nil
	}
	definition, err := exec.Operator(base.Name, b.userNames(plan.OperatorFunction)...)
	if err != nil && f != nil {
		return base, nil, b.errorf(name.At, "%s is no operator, but a function of values: call it in SELECT", f.Name)
	}
	if err != nil {
		return base, nil, b.place(name.At).wrap(err)
	}
	return base, definition.Describe(), nil
}

// processTable binds name(TABLE t PARTITION BY k ORDER BY ts).
func (b *binder) processTable(f *sql.From, with *definitions) (table, error) {
	base, stages, err := b.operatorNamed(f.Name)
	if err != nil {
		return table{}, err
	}
	input, err := b.from(f.Left, with)
	if err != nil {
		return input, err
	}
	c := &operatorCall{selection: b.selectFrom(input), syntax: f, place: b.place(f.At), base: base, input: input.scope}
	last := stages[len(stages)-1]
	if err := b.consume(c.relation, c.place, "an operator"); err != nil {
		return input, err
	}
	if err := c.bindTime(last); err != nil {
		return input, err
	}
	if err := c.bindPartition(stages); err != nil {
		return input, err
	}
	var results scope
	if !stages[0].Stateful {
		if results, err = c.addStateless(stages[0]); err != nil {
			return input, err
		}
	}
	if last.Stateful {
		results, err = c.addStateful(len(stages)-1, last, results)
	} else {
		results = c.withPassed(results)
	}
	for i := range results {
		results[i].site, results[i].table, results[i].place, results[i].merged = "", f.Name.Text, c.place, false
	}
	return table{relation: c.relation, scope: results}, err
}

func (c *operatorCall) bindTime(stage kernel.Spec) error {
	if len(c.syntax.Order) == 0 {
		if c.time = c.clock(c.relation); c.time == none && stage.Stateful {
			return c.place.errorf("%s needs a time, and this table has none of its own: add ORDER BY and a TIMESTAMP column", c.base.Name)
		}
		return nil
	}
	order := c.syntax.Order[0]
	time, err := c.bind(order.Expr, clause{name: "ORDER BY"})
	switch {
	case err != nil:
		return err
	case time.Type != batch.Timestamp:
		return c.errorf(order.Expr.At, "an operator is ordered first by a TIMESTAMP, but this is %s: declare the column as TIMESTAMP in CREATE TABLE, or use _time", time.Type)
	case order.Descending:
		return c.errorf(order.Expr.At, "an operator takes its events in ascending order of time: remove DESC")
	case len(c.syntax.Order) > 1 && (!stage.Stateful || stage.Commutative):
		return c.errorf(c.syntax.Order[1].Expr.At, "%s takes events in any order, so ORDER BY names only their time", c.base.Name)
	case stage.Tumbling > 0:
		time.Expr = trackedTime(time.Expr, tumbling(stage), c.relation.windows())
	case stage.Stateful:
		time.Expr = asWindowEnd(time.Expr, c.relation.windows())
	}
	c.time = c.compute(time.Expr)
	return nil
}

func tumbling(stage kernel.Spec) plan.Window {
	return plan.Window{Kind: plan.Tumble, Size: batch.Duration(stage.Tumbling)}
}

func (c *operatorCall) bindPartition(stages []kernel.Spec) error {
	for _, e := range c.syntax.Partition {
		switch {
		case len(stages) > 1:
			return c.errorf(e.At, "%s computes its own keys: remove PARTITION BY", c.base.Name)
		case !stages[0].Stateful:
			return c.errorf(e.At, "%s has no state, and so no keys: remove PARTITION BY", c.base.Name)
		}
		key, err := c.bind(e, clause{name: "PARTITION BY"})
		if err != nil {
			return err
		}
		name := e.Text
		if len(e.Path) > 0 {
			name = e.Path[len(e.Path)-1].Text
		}
		key.Expr = c.ref(c.compute(key.Expr))
		c.keys = append(c.keys, entry{value: key, name: name})
	}
	return nil
}

// node returns a stage's node, which reads the given columns or else finds them by name.
func (c *operatorCall) node(index int, stage kernel.Spec, given scope) (p plan.Process, err error) {
	p = c.base
	p.Stage, p.Time = index, c.time
	if p.Reads, p.Out, err = exec.ColumnsOf(stage); err != nil {
		return p, c.place.wrap(err)
	}
	if given != nil {
		p.In = convert(given, func(e entry) id { return e.Column })
		return p, nil
	}
	for _, field := range p.Reads {
		found, err := c.columnFor(field.Name)
		if err != nil {
			return p, err
		}
		if !found.Type.ReadableAs(field.Type) && found.Type != batch.JSON && found.Type != batch.Null {
			return p, c.place.errorf("%s reads %q as %s, but it is %s: change the field's type, or CAST the column in a subquery",
				c.base.Name, found.name, field.Type, found.Type)
		}
		cast, err := expr.Cast(found.Expr, field.Type, false)
		if err != nil {
			return p, c.place.wrap(err)
		}
		p.In = append(p.In, c.compute(cast))
	}
	return p, nil
}

// columnFor prefers the same spelling, and then ignores letter case and underscores.
func (c *operatorCall) columnFor(field string) (entry, error) {
	name := sql.Name{Text: field, At: c.syntax.At}
	found := c.input.find(nil, name)
	switch {
	case field == "":
		found = slices.DeleteFunc(slices.Clone(c.input), func(e entry) bool { return e.hidden })
		if len(found) > 1 {
			found = slices.DeleteFunc(found, func(e entry) bool { return e.is(c.time) || c.keys.nameOf(e.Column) != "" })
		}
		if len(found) != 1 {
			return entry{}, c.place.errorf("%s takes one value, so its table needs one column besides the time and the keys: select them in a subquery", c.base.Name)
		}
	case len(found) == 0:
		found = slices.DeleteFunc(slices.Clone(c.input), func(e entry) bool { return e.hidden || e.merged || !kernel.SameName(e.name, field) })
	}
	switch {
	case len(found) == 0:
		return entry{}, c.place.errorf("%s reads the column %q, which its table lacks%s", c.base.Name, field, someNames(c.input))
	case len(found) > 1:
		return entry{}, c.ambiguous(name, found)
	}
	return found[0], nil
}

func (e entry) is(c id) bool { return e.IsColumn() && e.Column == c }

// nameOf returns a name that the scope has for a column, or "".
func (s scope) nameOf(c id) string {
	if i := slices.IndexFunc(s, func(e entry) bool { return e.is(c) }); i >= 0 {
		return s[i].name
	}
	return ""
}

// with adds an entry, unless its name is taken.
func (s scope) with(e entry) scope {
	if slices.ContainsFunc(s, func(other entry) bool { return strings.EqualFold(other.name, e.name) }) {
		return s
	}
	return append(s, e)
}

func (c *operatorCall) addColumns(columns []batch.Column) scope {
	return convert(columns, func(each batch.Column) entry {
		return entry{value: value{Expr: c.ref(c.addColumn(c.relation, each.Type))}, name: each.Name}
	})
}

func (c *operatorCall) addStateless(stage kernel.Spec) (scope, error) {
	p, err := c.node(0, stage, nil)
	c.relation = c.relate(mapOp, c.place, c.relation)
	c.relation.process = p
	return c.addColumns(p.Out), err
}

// withPassed adds what a stateless operator's results take from their event: its window, time and hidden columns.
func (c *operatorCall) withPassed(results scope) scope {
	windows := c.relation.windows()
	for _, e := range c.input {
		if e.hidden || slices.ContainsFunc(windows, func(w bounds) bool { return e.is(w.start) || e.is(w.end) }) {
			results = results.with(e)
		}
	}
	if c.time == none {
		return results
	}
	return c.withTime(results, c.time)
}

// withTime gives the results' time the name that the events' has.
func (c *operatorCall) withTime(results scope, time id) scope {
	v := value{Expr: c.ref(time)}
	if i := slices.IndexFunc(c.input, func(e entry) bool { return e.is(c.time) }); i >= 0 {
		results = results.with(entry{value: v, name: c.input[i].name, hidden: c.input[i].hidden})
	}
	return results.with(entry{value: v, name: rowTime, hidden: true})
}

// addStateful takes what the stage before it gives, if there is one.
func (c *operatorCall) addStateful(index int, stage kernel.Spec, earlier scope) (scope, error) {
	if index > 0 {
		c.keys = earlier[:stage.Keys]
	}
	if !stage.Chained {
		earlier = nil
	}
	p, err := c.node(index, stage, earlier)
	if err != nil {
		return nil, err
	}
	p.State = &plan.ProcessState{
		Partition:   convert(c.keys, func(e entry) id { return e.Column }),
		Commutative: stage.Commutative, Timers: stage.Timers, Tumbling: batch.Duration(stage.Tumbling), Finite: !c.relation.live,
	}
	if p.State.Ties, err = c.bindTies(); err != nil {
		return nil, err
	}
	if err := c.followTime(stage); err != nil {
		return nil, err
	}
	r := c.relate(processOp, c.place, c.relation)
	c.relation, r.process = r, p
	keys := slices.Clone(c.keys)
	for i, key := range keys {
		keys[i].Expr = c.ref(c.addColumn(r, key.Type))
	}
	own := c.addColumns(p.Out)
	// A result's own field stands for the key of the same name.
	r.echoes = map[id]id{}
	var results scope
	for i, key := range keys {
		r.echoes[key.Column] = p.State.Partition[i]
		if same := slices.IndexFunc(own, func(e entry) bool { return kernel.SameName(e.name, key.name) }); same >= 0 {
			r.echoes[own[same].Column] = p.State.Partition[i]
		} else {
			results = results.with(key)
		}
	}
	return c.withProgress(append(results, own...), stage), nil
}

// withProgress adds the window of a stateful operator's results, or else their time.
func (c *operatorCall) withProgress(results scope, stage kernel.Spec) scope {
	r := c.relation
	if stage.Tumbling == 0 {
		return c.withTime(results, c.addColumn(r, batch.Timestamp))
	}
	r.bounds = &bounds{start: c.addColumn(r, batch.Timestamp), end: c.addColumn(r, batch.Timestamp), Window: tumbling(stage)}
	r.bounds.Time = c.time
	c.addColumn(r, batch.Timestamp)
	return results.with(entry{value: value{Expr: c.ref(r.bounds.start)}, name: windowStart}).
		with(entry{value: value{Expr: c.ref(r.bounds.end)}, name: windowEnd}).
		with(entry{value: value{Expr: lastInstant(r.bounds.end)}, name: windowTime, hidden: true})
}

func (c *operatorCall) bindTies() (ties []plan.SortKey, err error) {
	for _, o := range c.syntax.Order[min(1, len(c.syntax.Order)):] {
		key, err := c.bind(o.Expr, clause{name: "ORDER BY"})
		if err != nil {
			return nil, err
		}
		if err := c.sortable(o.Expr, key.Expr); err != nil {
			return nil, err
		}
		ties = append(ties, plan.SortKey{Column: c.compute(key.Expr), Descending: o.Descending, NullsFirst: o.NullsFirst})
	}
	return ties, nil
}

func (c *operatorCall) followTime(stage kernel.Spec) error {
	d := demand{exact: true, byRow: true}
	if w := tumbling(stage); w.Size > 0 {
		if w.Size > maxWindow || w.Size%batch.Day == 0 && c.options.zone != utc {
			return c.place.errorf("an operator's windows are of up to 100 years, and its days begin in UTC: remove time_zone, or change the window of %s", c.base.Name)
		}
		d = demandOf(w)
		d.exact, d.byRow = stage.Timers || !stage.Commutative, !stage.Commutative
	}
	return c.follow(c.relation, c.time, d, c.place)
}
