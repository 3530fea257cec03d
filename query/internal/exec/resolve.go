package exec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/expr"
	"github.com/weir-stream/weir/query/internal/udf"
)

// canonicalName returns the name that plans use for an aggregate, or "".
func canonicalName(name string) string {
	switch name = strings.ToLower(name); name {
	case "count", "count_kept", "sum", "avg", "min", "max", "bool_and", "bool_or",
		"var_pop", "var_samp", "stddev_pop", "stddev_samp", "covar_pop", "covar_samp", "corr",
		"first_value", "last_value", "approx_percentile", "approx_count_distinct":
		return name
	case "mean":
		return "avg"
	case "every":
		return "bool_and"
	case "variance":
		return "var_samp"
	case "stddev":
		return "stddev_samp"
	case "approx_quantile", "approx_percentile_cont", "percentile_approx":
		return "approx_percentile"
	case "approx_distinct":
		return "approx_count_distinct"
	}
	return ""
}

// IsAggregate reports whether name, in any letter case, is an aggregate function.
func IsAggregate(name string) bool { return canonicalName(name) != "" }

// ResolveAggregate checks a call's arguments, and gives it its canonical name
// and its type. COUNT(*) has no arguments. FIRST_VALUE and LAST_VALUE take an
// order key as an optional second argument. A caller that then sets Margin also
// sets Type to DOUBLE.
func ResolveAggregate(name string, args []plan.Expr, distinct bool) (plan.AggregateCall, error) {
	call := plan.AggregateCall{Func: canonicalName(name), Args: slices.Clone(args), Distinct: distinct}
	name = strings.ToUpper(name)
	if call.Func == "" {
		return call, fmt.Errorf("%s is not an aggregate function", name)
	}
	if err := checkArity(call.Func, len(args)); err != nil {
		return call, fmt.Errorf("%s %w", name, err)
	}
	if distinct {
		switch call.Func {
		case "min", "max", "bool_and", "bool_or", "approx_count_distinct":
			call.Distinct = false // Repeats cannot change these.
		case "count", "sum", "avg":
			if len(args) == 0 {
				return call, fmt.Errorf("%s(DISTINCT ...) needs a value, not *", name)
			}
		default:
			return call, fmt.Errorf("%s does not take DISTINCT: only COUNT, SUM and AVG do", name)
		}
	}
	var err error
	if call.Type, err = resultType(call.Func, call.Args); err != nil {
		return call, fmt.Errorf("%s %w", name, err)
	}
	return call, nil
}

func checkArity(function string, n int) error {
	least, most, wanted := 1, 1, "one argument"
	switch function {
	case "count", "count_kept":
		least, wanted = 0, "one argument, or *"
	case "first_value", "last_value":
		most, wanted = 2, "a value and, optionally, what to order it by"
	case "covar_pop", "covar_samp", "corr":
		least, most, wanted = 2, 2, "two arguments"
	case "approx_percentile":
		least, most, wanted = 2, 2, "a value and a fraction, such as 0.95"
	}
	if n < least || n > most {
		return fmt.Errorf("takes %s", wanted)
	}
	return nil
}

// resultType also gives a type to the untyped NULLs in args.
func resultType(function string, args []plan.Expr) (batch.Type, error) {
	switch function {
	case "count", "count_kept", "approx_count_distinct":
		return batch.Int, nil
	case "min", "max":
		return args[0].Type, requireOrdered(args[0])
	case "first_value", "last_value":
		if len(args) == 2 {
			return args[0].Type, requireOrdered(args[1])
		}
		return args[0].Type, nil
	case "bool_and", "bool_or":
		return batch.Bool, require(args, "a BOOLEAN", batch.Bool)
	case "sum":
		err := require(args, "a number or an INTERVAL", batch.Int, batch.Float, batch.Interval)
		return args[0].Type, err
	case "avg":
		if args[0].Type == batch.Interval {
			return batch.Interval, nil
		}
	case "approx_percentile":
		if !isFraction(args[1]) {
			return batch.Float, errors.New("takes a constant from 0 to 1 as its second argument, such as 0.95")
		}
	}
	return batch.Float, require(args, "a number", batch.Float, batch.Int)
}

func require(args []plan.Expr, wanted string, types ...batch.Type) error {
	for i, arg := range args {
		if arg.Type == batch.Null {
			args[i] = plan.Literal(types[0], batch.Value{Null: true})
		} else if !slices.Contains(types, arg.Type) {
			return fmt.Errorf("takes %s, not %s: use CAST", wanted, arg.Type)
		}
	}
	return nil
}

func requireOrdered(arg plan.Expr) error {
	if arg.Type == batch.JSON {
		return fmt.Errorf("cannot order %s values: use CAST", arg.Type)
	}
	return nil
}

func isFraction(e plan.Expr) bool {
	if e.Func != "" || e.Literal == nil || e.Literal.Null {
		return false
	}
	v := e.Literal
	return e.Type == batch.Int && v.Int >= 0 && v.Int <= 1 || e.Type == batch.Float && v.Float >= 0 && v.Float <= 1
}

// ResolveUserAggregate is ResolveAggregate for a user's function.
func ResolveUserAggregate(f *plan.Function, args []plan.Expr, distinct bool) (plan.AggregateCall, error) {
	if distinct {
		return plan.AggregateCall{}, fmt.Errorf("%s does not take DISTINCT: only COUNT, SUM and AVG do", f.Name)
	}
	if err := udf.Check(f); err != nil {
		return plan.AggregateCall{}, err
	}
	e, err := expr.CallUser(f, args)
	if err == nil {
		err = expr.CheckUser(e, plan.AggregateFunction)
	}
	return plan.AggregateCall{Func: e.Func, Type: e.Type, Args: e.Args, User: f}, err
}

func resolveCall(call plan.AggregateCall) (plan.AggregateCall, error) {
	if call.User != nil {
		return ResolveUserAggregate(call.User, call.Args, call.Distinct)
	}
	return ResolveAggregate(call.Func, call.Args, call.Distinct)
}
