package planner

import (
	"slices"

	"github.com/weir-stream/weir/internal/kernel"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/exec"
	"github.com/weir-stream/weir/query/internal/expr"
	"github.com/weir-stream/weir/query/internal/sql"
	"github.com/weir-stream/weir/query/internal/udf"
)

// isBuiltIn reports whether SQL gives a name, in lower case, a meaning of its own.
func isBuiltIn(name string) bool {
	_, _, ofWindow := windowFunction(name)
	return expr.IsFunction(name) || exec.IsAggregate(name) || needsOver(name) || name == "margin" || name == "unnest" || ofWindow
}

// userFunction returns the function that CREATE FUNCTION, or else the program, has given a name, or nil.
func (b *binder) userFunction(name string) *plan.Function {
	if isBuiltIn(name) {
		return nil
	}
	if catalog, ok := b.catalog.(plan.FunctionCatalog); ok {
		if f := catalog.Function(name); f != nil {
			return f
		}
	}
	if native, found := udf.Find(name); found {
		return native.Function()
	}
	return nil
}

// userNames lists the users' functions of some kinds, for suggestions.
func (b *binder) userNames(kinds ...plan.FunctionKind) (names []string) {
	var all []*plan.Function
	if catalog, ok := b.catalog.(plan.FunctionCatalog); ok {
		all = catalog.AllFunctions()
	}
	for _, native := range udf.Natives() {
		all = append(all, native.Function())
	}
	for _, f := range all {
		if slices.Contains(kinds, f.Kind) {
			names = append(names, f.Name)
		}
	}
	slices.Sort(names)
	return names
}

// checkNative refuses a call that seems to mean something of the program's own, but would not reach it.
func (b *binder) checkNative(e *sql.Expr) error {
	switch native := kernel.Find(e.Func); {
	case native.Function != nil && isBuiltIn(e.Func):
		return b.errorf(e.At, "%s is a built-in function, and this program has registered another of that name: rename yours", upper(e))
	case native.Operator != nil && !isBuiltIn(e.Func) && b.userFunction(e.Func) == nil:
		return b.misplacedOperator(e)
	}
	return nil
}

func (b *binder) misplacedOperator(e *sql.Expr) error {
	return b.errorf(e.At, "%[1]s is an operator, which goes in FROM, as in FROM %[1]s(TABLE t PARTITION BY k ORDER BY ts)", e.Func)
}

func (b *binder) isAggregate(name string) bool {
	f := b.userFunction(name)
	return exec.IsAggregate(name) || f != nil && f.Kind == plan.AggregateFunction
}

func (b *binder) resolveCall(name string, args []plan.Expr, distinct bool) (plan.AggregateCall, error) {
	if f := b.userFunction(name); f != nil {
		return exec.ResolveUserAggregate(f, args, distinct)
	}
	return exec.ResolveAggregate(name, args, distinct)
}

// userCall binds a call of a user's function that is no aggregate.
func (s *selection) userCall(e *sql.Expr, in clause) (value, error) {
	f := s.userFunction(e.Func)
	if f.Kind == plan.OperatorFunction {
		return value{}, s.misplacedOperator(e)
	}
	if e.Distinct || e.Filter != nil {
		return value{}, s.errorf(e.At, "%s is not an aggregate, so it takes neither DISTINCT nor FILTER", upper(e))
	}
	args, err := s.bindAll(e.Args, in)
	if err != nil {
		return value{}, err
	}
	call, err := expr.CallUser(f, args)
	if err != nil {
		return value{}, s.place(e.At).wrap(err)
	}
	return value{Expr: call}, nil
}

// barred reports whether a strand is at a table beside which one of these functions may not run.
func (c *cutter) barred(s *strand, functions []*plan.Function) bool {
	return s.fragment != atHome && slices.ContainsFunc(functions, c.schemas[s.fragment].Bars)
}

// bringHome ends the fragments of the strands that may not run r, which needs these columns.
func (c *cutter) bringHome(strands []*strand, r *relation, wanted, needed set) {
	exprs := r.exprs
	switch r.op {
	case computeOp:
		exprs = nil
		for i, column := range r.made {
			if wanted[column] {
				exprs = append(exprs, r.exprs[i])
			}
		}
	case unnestOp:
		exprs = []plan.Expr{r.unnest.Array}
	default:
	}
	for i, s := range strands {
		first := slices.IndexFunc(exprs, func(e plan.Expr) bool { return c.barred(s, e.Functions()) })
		if first > 0 && r.op == filterOp {
			// The conditions before it spare the link.
			s.then(plan.Node{Filter: new(s.expr(conjunction(exprs[:first])))})
		}
		if first >= 0 {
			strands[i] = c.gather([]*strand{s}, needed.sorted())
		}
	}
}
