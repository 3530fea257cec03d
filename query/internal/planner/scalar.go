package planner

import (
	"errors"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/suggest"
	"github.com/weir-stream/weir/query/internal/expr"
	"github.com/weir-stream/weir/query/internal/sql"
)

// clause says what an expression may hold where it stands.
type clause struct {
	name                               string
	aggregates, over, quality, aliases bool
}

func (s *selection) bind(e *sql.Expr, in clause) (value, error) {
	if err := s.spend(e.At, 1); err != nil {
		return value{}, err
	}
	switch e.Kind {
	case sql.Literal:
		return value{Expr: plan.Literal(e.Type.Type, e.Value)}, nil
	case sql.Reference:
		return s.reference(e, in)
	case sql.Call:
		return s.function(e, in)
	}
	operand, err := s.bind(e.Args[0], in)
	if err != nil {
		return value{}, err
	}
	if e.Kind == sql.Field {
		return s.fields(operand, e.Path)
	}
	cast, err := expr.Cast(operand.Expr, e.Type.Type, e.Try)
	if err != nil {
		return value{}, s.place(e.At).wrap(err)
	}
	// Text names a day of the query's zone, which is lost once it is read as an instant.
	switch fromText := operand.Type == batch.Text; {
	case !e.Date:
	case fromText && e.Try:
		cast, err = s.call(e.At, "to_date", operand.Expr)
	case fromText:
		cast, err = s.call(e.At, "date", operand.Expr)
	default:
		cast, err = s.call(e.At, "date", cast)
	}
	return value{Expr: cast, shape: e.Type}, err
}

func (s *selection) bindAll(list []*sql.Expr, in clause) ([]plan.Expr, error) {
	var bound []plan.Expr
	for _, e := range list {
		v, err := s.bind(e, in)
		if err != nil {
			return nil, err
		}
		bound = append(bound, v.Expr)
	}
	return bound, nil
}

// condition binds a clause that may be absent, which is the same as TRUE.
func (s *selection) condition(e *sql.Expr, in clause) (plan.Expr, error) {
	if e == nil {
		return plan.Literal(batch.Bool, batch.Value{Int: 1}), nil
	}
	v, err := s.bind(e, in)
	if err != nil {
		return plan.Expr{}, err
	}
	if common, _ := expr.Common(v.Type, batch.Bool); common != batch.Bool {
		return plan.Expr{}, s.errorf(e.At, "%s needs a condition, but this is %s: compare it with something", in.name, v.Type)
	}
	if v.Expr, err = expr.Cast(v.Expr, batch.Bool, false); err != nil {
		return plan.Expr{}, s.place(e.At).wrap(err)
	}
	return v.Expr, nil
}

func (s *selection) reference(e *sql.Expr, in clause) (value, error) {
	// Searching a wide table is work too.
	if err := s.spend(e.At, len(s.scope)/256); err != nil {
		return value{}, err
	}
	path := e.Path
	for qualifiers := min(len(path)-1, 2); qualifiers >= 0; qualifiers-- {
		name := path[qualifiers]
		found := s.scope.find(path[:qualifiers], name)
		if qualifiers == 0 && in.aliases && (len(found) != 1 || s.ungrouped(found[0].Expr)) {
			if aliases := s.items.find(nil, name); len(aliases) > 0 {
				found = aliases
			}
		}
		if len(found) > 1 {
			return value{}, s.ambiguous(name, found)
		}
		if len(found) == 1 {
			if err := s.use(found[0].Expr, name, in); err != nil {
				return value{}, err
			}
			return s.fields(found[0].value, path[qualifiers+1:])
		}
	}
	if c := s.qualityColumn(path); c != none {
		return value{Expr: s.ref(c)}, s.use(s.ref(c), path[len(path)-1], in)
	}
	isAlias := slices.ContainsFunc(s.syntax.Items, func(item sql.Item) bool { return path[0].Matches(item.Alias.Text) })
	if isAlias && in.name == "WHERE" {
		return value{}, s.errorf(e.At, "%s cannot use the alias %q: repeat its expression, or use a subquery", in.name, path[0].Text)
	}
	return value{}, s.unknown(s.scope, path)
}

// use checks that a named column or alias may stand here, and notes where it did.
func (s *selection) use(e plan.Expr, name sql.Name, in clause) error {
	if e.IsColumn() || isWindowTime(e) {
		for c := range (set{}).read(e) {
			s.mentions[c] = name
		}
	}
	switch {
	case !in.quality && readsAny(e, s.quality):
		return s.errorf(name.At, "%s describes a result, so %s cannot use it: select it in a subquery first", name.Text, in.name)
	case !in.aggregates && readsAny(e, s.callColumns):
		return s.errorf(name.At, "%s cannot use %q, which is an aggregate", in.name, name.Text)
	case !in.over && s.readsOver(e):
		return s.errorf(name.At, "%s cannot use %q, which is computed with OVER: use a subquery", in.name, name.Text)
	}
	return s.spend(name.At, termCount(e)-1)
}

func (s *selection) qualityColumn(path []sql.Name) id {
	if len(path) > 2 || len(path) == 2 && len(s.scope.of(path[:1])) == 0 {
		return none
	}
	names := []string{sicColumn, keptColumn, missingColumn}
	i := slices.IndexFunc(names, path[len(path)-1].Matches)
	if i < 0 {
		return none
	}
	if s.quality == nil {
		for j, t := range []batch.Type{batch.Float, batch.Float, batch.JSON} {
			s.quality = append(s.quality, s.newColumn(s.relation, t))
			s.columns[s.quality[j]].quality = names[j]
		}
	}
	return s.quality[i]
}

func (s *selection) fields(v value, path []sql.Name) (value, error) {
	for _, name := range path {
		if v.Type != batch.JSON {
			return value{}, s.errorf(name.At, "a %s has no field %q: only JSON has fields", v.Type, name.Text)
		}
		if known := v.shape.Fields; len(known) > 0 && batch.FindColumn(known, name.Text) < 0 {
			return value{}, s.errorf(name.At, "unknown field %q%s", name.Text,
				orElse(suggest.Hint(name.Text, columnNames(known)), ": write ['"+name.Text+"'] for a field that may come later"))
		}
		var err error
		if v, err = s.member(name.At, v, plan.Literal(batch.Text, batch.Value{Text: name.Text})); err != nil {
			return value{}, err
		}
	}
	return v, nil
}

func orElse(text, fallback string) string {
	if text == "" {
		return fallback
	}
	return text
}

// member takes a field or an element, as the type that the shape gives it.
func (b *binder) member(at int, of value, key plan.Expr) (value, error) {
	function, shape := "json_element", batch.Column{}
	if of.shape.Element != nil {
		shape = *of.shape.Element
	}
	if key.Type == batch.Text {
		function = "json_field"
	}
	if key.Type == batch.Text && isConstant(key) {
		if i := batch.FindColumn(of.shape.Fields, key.Literal.Text); i >= 0 {
			shape = of.shape.Fields[i]
			key = plan.Literal(batch.Text, batch.Value{Text: shape.Name})
		}
	}
	e, err := b.call(at, function, of.Expr, key)
	if err != nil {
		return value{}, err
	}
	if e, err = expr.Cast(e, typeOf(shape), false); err != nil {
		return value{}, b.place(at).wrap(err)
	}
	return value{Expr: e, shape: shape}, nil
}

func typeOf(shape batch.Column) batch.Type {
	if shape.Type == batch.Null {
		return batch.JSON
	}
	return shape.Type
}

func (s *selection) function(e *sql.Expr, in clause) (value, error) {
	kind, bound, ofWindow := windowFunction(e.Func)
	switch err := s.checkNative(e); {
	case err != nil:
		return value{}, err
	case e.Over != nil:
		return s.overCall(e, in)
	case s.isAggregate(e.Func) || e.Func == "margin":
		return s.aggregateCall(e, in)
	case s.userFunction(e.Func) != nil:
		return s.userCall(e, in)
	case needsOver(e.Func):
		return value{}, s.errorf(e.At, "%s needs OVER (PARTITION BY ... ORDER BY ...)", upper(e))
	case ofWindow:
		return s.windowBound(e, kind, bound)
	case e.Func == "proctime":
		return value{}, s.errorf(e.At, "PROCTIME() is not supported: use _time, when the row arrived")
	case e.Func == "[]":
		return s.subscript(e, in)
	}
	args, err := s.bindAll(e.Args, in)
	if err != nil {
		return value{}, err
	}
	result, err := s.call(e.At, e.Func, args...)
	if err == nil && (e.Distinct || e.Filter != nil) {
		err = s.errorf(e.At, "%s is not an aggregate, so it takes neither DISTINCT nor FILTER", upper(e))
	}
	return value{Expr: result}, err
}

func (s *selection) subscript(e *sql.Expr, in clause) (value, error) {
	of, err := s.bind(e.Args[0], in)
	if err != nil {
		return value{}, err
	}
	key, err := s.bind(e.Args[1], in)
	if err != nil {
		return value{}, err
	}
	if of.Type != batch.JSON {
		return value{}, s.errorf(e.At, "a %s has no elements: only JSON has", of.Type)
	}
	return s.member(e.At, of, key.Expr)
}

func (b *binder) call(at int, name string, args ...plan.Expr) (plan.Expr, error) {
	e, err := expr.Call(name, args...)
	if unknown, found := errors.AsType[expr.UnknownFunctionError](err); found {
		unknown.Others = b.userNames(plan.ScalarFunction, plan.AggregateFunction)
		err = unknown
	}
	if err != nil {
		return e, b.place(at).wrap(err)
	}
	return expr.InZone(e, b.options.zone), nil
}
