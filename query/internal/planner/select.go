package planner

import (
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/suggest"
	"github.com/weir-stream/weir/query/internal/sql"
)

// selection binds one SELECT. All its expressions are first bound to the columns
// of FROM, and then lifted over each aggregation as that is added.
type selection struct {
	*binder
	table
	syntax *sql.Select

	items           scope
	having, qualify plan.Expr
	order           []plan.Expr
	// mentions holds where each column was last named, for messages.
	mentions map[id]sql.Name

	// groupWindow is the window of GROUP BY TUMBLE(...) and its like.
	groupWindow *groupWindow
	keys        []plan.Expr
	calls       []plan.AggregateCall
	callColumns []id
	overs       []*overGroup

	// quality are this SELECT's _sic, _kept and _missing, once one is named, and
	// qualityGiven says that the relation has them.
	quality      []id
	qualityGiven bool
}

// selectFrom returns a selection in which expressions read t.
func (b *binder) selectFrom(t table) *selection {
	return &selection{binder: b, table: t, syntax: &sql.Select{}, mentions: map[id]sql.Name{}}
}

// definitions is a list of WITH names, innermost first.
type definitions struct {
	sql.Definition
	outer *definitions
}

func (b *binder) query(q *sql.Query, with *definitions) (table, error) {
	b.depth++
	defer func() { b.depth-- }()
	if err := b.spend(q.At, 1+len(q.With)); err != nil {
		return table{}, err
	}
	defined := map[string]bool{}
	for _, d := range q.With {
		name := strings.ToLower(d.Name.Text)
		if defined[name] {
			return table{}, b.errorf(d.Name.At, "WITH defines %q twice", d.Name.Text)
		}
		defined[name], with = true, &definitions{Definition: d, outer: with}
	}
	var input table
	var err error
	if q.Select != nil {
		input, err = b.from(q.Select.From, with)
	} else {
		input, err = b.union(q.Branches, with)
	}
	if err != nil {
		return table{}, err
	}
	s := b.selectFrom(input)
	if s.syntax = q.Select; q.Select == nil {
		s.syntax = &sql.Select{At: q.At, Items: []sql.Item{{Expr: &sql.Expr{Kind: sql.Star, At: q.At}}}}
	}
	for _, step := range []func(*sql.Query) error{s.bindInput, s.bindClauses, s.group, s.addOvers, s.distinct, s.finish} {
		if err := step(q); err != nil {
			return table{}, err
		}
	}
	return table{relation: s.relation, scope: s.items}, b.spend(q.At, 0)
}

// bindInput adds the steps that come before grouping.
func (s *selection) bindInput(*sql.Query) error {
	where, err := s.condition(s.syntax.Where, clause{name: "WHERE", quality: true})
	if err != nil {
		return err
	}
	s.restrict(where)
	return s.bindGroupWindow()
}

func (s *selection) bindClauses(q *sql.Query) error {
	for _, item := range s.syntax.Items {
		if err := s.bindItem(item); err != nil {
			return err
		}
		if len(s.items) > maxColumns {
			return s.errorf(item.Expr.At, "this SELECT is over the limit of %d columns", maxColumns)
		}
	}
	if err := s.bindKeys(); err != nil {
		return err
	}
	var err error
	if s.having, err = s.condition(s.syntax.Having, clause{name: "HAVING", aggregates: true, quality: true, aliases: true}); err != nil {
		return err
	}
	last := clause{name: "QUALIFY", aggregates: true, over: true, quality: true, aliases: true}
	if s.qualify, err = s.condition(s.syntax.Qualify, last); err != nil {
		return err
	}
	last.name = "ORDER BY"
	for _, o := range q.OrderBy {
		key, err := s.bindOrder(o.Expr, last)
		if err != nil {
			return err
		}
		s.order = append(s.order, key)
	}
	return nil
}

func (s *selection) bindItem(item sql.Item) error {
	e := item.Expr
	if e.Kind == sql.Star {
		return s.bindStar(e)
	}
	v, err := s.bind(e, clause{name: "SELECT", aggregates: true, over: true, quality: true})
	name := item.Alias.Text
	if name == "" && len(e.Path) > 0 {
		name = e.Path[len(e.Path)-1].Text
	}
	s.items = append(s.items, entry{value: v, name: orElse(name, e.Text), place: s.place(e.At)})
	return err
}

func (s *selection) bindStar(star *sql.Expr) error {
	columns := s.scope.of(star.Path)
	if len(columns) == 0 && len(star.Path) > 0 {
		var err error
		if columns, err = s.fieldsOf(star); err != nil {
			return err
		}
	}
	before := len(s.items)
	for _, e := range columns {
		if !e.hidden {
			s.items = append(s.items, entry{value: e.value, name: e.name, place: s.place(star.At)})
			s.mentions[e.Column] = sql.Name{Text: e.name, At: star.At}
		}
	}
	if len(s.items) == before {
		return s.errorf(star.At, "* finds no columns here: declare the table's columns")
	}
	return s.spend(star.At, len(columns))
}

// fieldsOf expands p.* for a JSON column whose fields are known.
func (s *selection) fieldsOf(star *sql.Expr) (scope, error) {
	name := star.Path[0]
	found := s.scope.find(nil, name)
	if len(found) != 1 || len(found[0].shape.Fields) == 0 {
		return nil, s.errorf(name.At, "unknown table %q%s", name.Text, suggest.Hint(name.Text, s.scope.tables()))
	}
	var fields scope
	for _, field := range found[0].shape.Fields {
		v, err := s.fields(found[0].value, []sql.Name{{Text: field.Name, At: name.At}})
		if err != nil {
			return nil, err
		}
		fields = append(fields, entry{value: v, name: field.Name})
	}
	return fields, nil
}

// ordinal resolves GROUP BY 2 and ORDER BY 2, and reports whether e is one.
func (s *selection) ordinal(e *sql.Expr, in clause) (plan.Expr, bool, error) {
	if e.Kind != sql.Literal || e.Type.Type != batch.Int {
		return plan.Expr{}, false, nil
	}
	if e.Value.Int < 1 || e.Value.Int > int64(len(s.items)) {
		return plan.Expr{}, true, s.errorf(e.At, "%s %d names no column: SELECT has %d", in.name, e.Value.Int, len(s.items))
	}
	item := s.items[e.Value.Int-1]
	return item.Expr, true, s.use(item.Expr, sql.Name{Text: item.name, At: e.At}, in)
}

func (s *selection) bindOrder(e *sql.Expr, in clause) (plan.Expr, error) {
	key, isOrdinal, err := s.ordinal(e, in)
	var named scope
	if e.Kind == sql.Reference && len(e.Path) == 1 {
		named = s.items.find(nil, e.Path[0])
	}
	switch {
	case isOrdinal:
	case len(named) > 1:
		err = s.ambiguous(e.Path[0], named)
	case len(named) == 1:
		key, err = named[0].Expr, s.use(named[0].Expr, e.Path[0], in)
	default:
		var v value
		v, err = s.bind(e, in)
		key = v.Expr
	}
	if err == nil {
		err = s.sortable(e, key)
	}
	return key, err
}

func (b *binder) sortable(e *sql.Expr, key plan.Expr) error {
	if key.Type == batch.JSON {
		return b.errorf(e.At, "JSON values have no order: CAST this to a number or to VARCHAR")
	}
	return nil
}

// supply adds the quality columns, at the last moment: when e needs them.
func (s *selection) supply(e plan.Expr) {
	if !s.qualityGiven && readsAny(e, s.quality) {
		s.relation = s.relate(qualityOp, s.relation.place, s.relation)
		s.relation.made, s.qualityGiven = s.quality, true
	}
}

func (s *selection) compute(e plan.Expr) id {
	s.supply(e)
	return s.materialize(&s.relation, e)
}

func (s *selection) restrict(condition plan.Expr) {
	for _, c := range conjuncts(condition) {
		s.supply(c)
		s.relation = s.filter(s.relation, c)
	}
}

// finish computes the select list, and applies ORDER BY and LIMIT.
func (s *selection) finish(q *sql.Query) error {
	computeItems := func(withQuality bool) {
		for i, item := range s.items {
			if !isWindowTime(item.Expr) && (withQuality || !readsAny(item.Expr, s.quality)) {
				s.items[i].Expr = s.ref(s.compute(item.Expr))
			}
		}
	}
	computeItems(false)
	switch {
	case len(q.OrderBy) > 0:
		if err := s.sort(q); err != nil {
			return err
		}
	case q.Limit >= 0 || q.Offset > 0:
		s.relation = s.relate(limitOp, s.place(q.LimitAt), s.relation)
		s.relation.limit = plan.Limit{Offset: q.Offset, Count: q.Limit}
		if q.Limit < 0 {
			const all = 1 << 62
			s.relation.limit.Count = all
		}
	}
	computeItems(true)
	return nil
}

func (s *selection) sort(q *sql.Query) error {
	p := s.place(q.OrderBy[0].Expr.At)
	if !s.relation.runningTotals() {
		if err := s.consume(s.relation, p, "ORDER BY"); err != nil {
			return err
		}
	}
	rank := plan.Rank{Offset: q.Offset, Limit: q.Limit}
	for i, o := range q.OrderBy {
		rank.Order = append(rank.Order, plan.SortKey{Column: s.compute(s.order[i]), Descending: o.Descending, NullsFirst: o.NullsFirst})
	}
	r := s.relate(rankOp, p, s.relation)
	r.rank = rank
	windows := s.relation.windows()
	s.relation = r
	switch {
	case len(windows) > 0 && (r.live || q.Limit >= 0 || !sortsAcross(s.order, q.OrderBy[0].Descending, windows)):
		r.bounds = &windows[0]
		return s.follow(r.inputs[0], r.bounds.end, demand{}, p)
	case r.live && q.Limit < 0:
		return p.errorf("ORDER BY would wait for ever, since this input never ends: add a window such as TUMBLE, or a LIMIT")
	}
	return nil
}

// runningTotals reports whether r is an aggregate with no window, but for steps
// with no state. Such an aggregate gives a rank all its rows afresh on each flush.
func (r *relation) runningTotals() bool {
	for r.op == filterOp || r.op == computeOp || r.op == qualityOp {
		r = r.inputs[0]
	}
	return r.op == aggregateOp && r.bounds == nil
}

// sortsAcross reports whether an order names the window, but not so that windows
// keep the order in which they close. The user then wants one order for all rows.
func sortsAcross(order []plan.Expr, descending bool, windows []bounds) bool {
	named := false
	for _, w := range windows {
		columns := []id{w.start, w.end}
		ofWindow := func(key plan.Expr) bool { return readsAny(key, columns) && readsOnly(key, columns) }
		if first := order[0]; ofWindow(first) && (first.IsColumn() || isWindowTime(first)) && !descending && w.regular() {
			return false
		}
		named = named || slices.ContainsFunc(order, ofWindow)
	}
	return named
}
