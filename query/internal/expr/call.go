// Package expr types scalar SQL expressions and evaluates them over batches.
//
// The planner builds expressions with Call and Cast, which insert every implicit
// conversion. Compile and CompileFilter trust nothing of that and check it all
// again, since a plan may come from a peer.
//
// Logic is three-valued. Overflow, division by zero and a failed CAST are errors,
// but never for a value under a NULL, a row that is not selected, or a branch
// that is not taken. Results depend on nothing but the row: no clock, locale or
// TZ setting. An Evaluator or Filter serves one goroutine at a time, and never
// changes its input.
package expr

import (
	"math"
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
)

// Call returns the typed call of a function or operator, given in lower case.
// It is a literal if its value is known already.
func Call(name string, args ...plan.Expr) (plan.Expr, error) {
	canonical, args, err := rewrite(name, slices.Clone(args))
	if err != nil {
		return plan.Expr{}, err
	}
	m, err := resolve(canonical, name, args)
	if err != nil {
		return plan.Expr{}, err
	}
	for i, to := range m.params {
		if args[i], err = Cast(args[i], to, false); err != nil {
			return plan.Expr{}, err
		}
	}
	e := plan.Expr{Type: m.result, Func: canonical, Args: args}
	// Building the call checks its literal patterns, units and formats.
	if _, err := m.build(&call{Expr: e, nodes: make([]node, len(args)), arena: new(arena)}); err != nil {
		return plan.Expr{}, err
	}
	if m.wantsZone {
		return e, nil
	}
	return foldQuietly(e), nil
}

// InZone gives a time zone to the top call of e, if that depends on one and has
// none. Such a call is in UTC otherwise.
func InZone(e plan.Expr, zone string) plan.Expr {
	if _, known := functions()[e.Func]; !known {
		return e
	}
	if m, err := resolve(e.Func, e.Func, e.Args); err != nil || !m.wantsZone {
		return e
	}
	if zone != "" && zone != utc {
		e.Args = append(slices.Clone(e.Args), textLiteral(zone))
	}
	return foldQuietly(e)
}

// Common returns the type to which values of both types convert implicitly.
func Common(a, b batch.Type) (batch.Type, bool) {
	switch {
	case a == b || b == batch.Null:
		return a, true
	case a == batch.Null:
		return b, true
	case a.Numeric() && b.Numeric():
		return batch.Float, true
	case a == batch.JSON && b != batch.Interval:
		return b, true
	case b == batch.JSON && a != batch.Interval:
		return a, true
	}
	return batch.Null, false
}

// foldQuietly leaves a call that fails for run time, which may never reach it.
func foldQuietly(e plan.Expr) plan.Expr {
	if folded, err := fold(e); err == nil {
		return folded
	}
	return e
}

// fold evaluates a call of literals. NaN and the infinities stay calls, since a
// plan travels as JSON.
func fold(e plan.Expr) (plan.Expr, error) {
	if !allLiterals(e.Args) {
		return e, nil
	}
	evaluator, err := Compile(e, nil, nil)
	if err != nil {
		return e, err
	}
	result, err := evaluator.Eval(&batch.Batch{Rows: 1})
	if err != nil {
		return e, err
	}
	value := result.Value(0)
	if !finite(value.Float) || len(value.Text) > maxFoldedText {
		return e, nil
	}
	value.Text = strings.Clone(value.Text)
	return plan.Literal(e.Type, value), nil
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

func allLiterals(args []plan.Expr) bool {
	return !slices.ContainsFunc(args, func(e plan.Expr) bool { return !isLiteral(e) })
}

func isLiteral(e plan.Expr) bool { return e.Func == "" && e.Literal != nil }

func textLiteral(s string) plan.Expr { return plan.Literal(batch.Text, batch.Value{Text: s}) }

func intLiteral(n int64) plan.Expr { return plan.Literal(batch.Int, batch.Value{Int: n}) }

func nullLiteral(t batch.Type) plan.Expr { return plan.Literal(t, batch.Value{Null: true}) }
