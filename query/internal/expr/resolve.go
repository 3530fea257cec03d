package expr

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/suggest"
)

// Short names for the tables of functions.
const (
	boolean   = batch.Bool
	bigint    = batch.Int
	double    = batch.Float
	varchar   = batch.Text
	timestamp = batch.Timestamp
	interval  = batch.Interval
	document  = batch.JSON

	// same stands for the type that all arguments so marked have in common.
	same batch.Type = 254
	// printed takes a value of any type, as text.
	printed batch.Type = 255
)

type builder func(*call) (node, error)

// overload is one way to call a function.
type overload struct {
	params []batch.Type
	result batch.Type
	build  builder
	// repeats lets the last parameter come any number of times, but at least once.
	repeats bool
	// zoned lets the name of a time zone follow the parameters.
	zoned bool
}

type table map[string][]overload

func def(result batch.Type, build builder, params ...batch.Type) overload {
	return overload{params: params, result: result, build: build}
}

func (o overload) repeating() overload { o.repeats = true; return o }

func (o overload) inZone() overload { o.zoned = true; return o }

// functions holds every name that a plan may call, but for the casts.
var functions = sync.OnceValue(func() table {
	all := table{}
	parts := []table{
		arithmetic(), comparisons(), logic(),
		mathFunctions(), textFunctions(), patternFunctions(), timeFunctions(), jsonFunctions(),
	}
	for _, part := range parts {
		maps.Copy(all, part)
	}
	return all
})

// match is an overload applied to arguments.
type match struct {
	params    []batch.Type
	result    batch.Type
	build     builder
	wantsZone bool
	cost      int
}

// UnknownFunctionError suggests a built-in function, or one of Others.
type UnknownFunctionError struct {
	Name   string
	Others []string
}

func (e UnknownFunctionError) Error() string {
	names := slices.Concat(slices.Collect(maps.Keys(functions())), rewrittenNames(), e.Others)
	names = slices.DeleteFunc(names, isSymbol)
	slices.Sort(names)
	return "unknown function " + format.Quote(e.Name) + suggest.Hint(e.Name, names)
}

// resolve picks the overload that needs the mildest conversions, and the first
// among equals. Messages use the name as it was typed.
func resolve(name, typed string, args []plan.Expr) (match, error) {
	overloads, known := functions()[name]
	if !known {
		return match{}, UnknownFunctionError{Name: typed}
	}
	if name == "case" {
		if len(args) < 3 || len(args)%2 == 0 {
			return match{}, errors.New("CASE needs pairs of a condition and a result, and then a default")
		}
		overloads = []overload{caseOverload(len(args))}
	}
	var best match
	for _, o := range overloads {
		if m, ok := o.apply(args); ok && (best.build == nil || m.cost < best.cost) {
			best = m
		}
	}
	if best.build == nil {
		return best, mismatch(typed, overloads, args)
	}
	return best, nil
}

func (o overload) apply(args []plan.Expr) (match, bool) {
	m := match{params: slices.Clone(o.params), result: o.result, build: o.build, wantsZone: o.zoned}
	if o.zoned && len(args) > len(m.params) {
		m.params, m.wantsZone = append(m.params, varchar), false
	}
	for o.repeats && len(m.params) < len(args) {
		m.params = append(m.params, o.params[len(o.params)-1])
	}
	if len(m.params) != len(args) {
		return m, false
	}
	common := commonOf(m.params, args)
	if m.result == same {
		m.result = common
	}
	for i, arg := range args {
		switch m.params[i] {
		case printed:
			m.params[i] = varchar
			continue
		case same:
			m.params[i] = common
		}
		cost, ok := conversionCost(arg, m.params[i])
		if !ok {
			return m, false
		}
		m.cost += cost
	}
	return m, true
}

// commonOf proposes the type for the parameters marked same. The caller finds
// out whether every argument converts to it.
func commonOf(params []batch.Type, args []plan.Expr) batch.Type {
	common := batch.Null
	for i, arg := range args {
		if params[i] != same {
			continue
		}
		if t, ok := Common(common, arg.Type); ok {
			common = t
		} else if arg.Type == timestamp {
			common = timestamp
		}
	}
	return common
}

func conversionCost(arg plan.Expr, to batch.Type) (cost int, implicit bool) {
	switch from := arg.Type; {
	case from == to:
		return 0, true
	case from == batch.Null:
		return 1, true
	case from == bigint && to == double:
		return 2, true
	case from == varchar && to == timestamp:
		return 3, isLiteral(arg)
	case from == document && (to == double || to == varchar):
		// With nothing else to go by, take the reading that loses least.
		return 4, true
	case from == document:
		return 5, to != interval && to != batch.Null
	}
	return 0, false
}

func mismatch(name string, overloads []overload, args []plan.Expr) error {
	given := make([]batch.Type, len(args))
	for i, arg := range args {
		given[i] = arg.Type
	}
	if name == "case" {
		return fmt.Errorf("CASE needs BOOLEAN conditions and results of one type, but has (%s); use CAST", typeList(given))
	}
	if isSymbol(name) && len(args) == 2 {
		return fmt.Errorf("cannot compute %s %s %s; use CAST to convert one side", given[0], name, given[1])
	}
	forms := make([]string, len(overloads))
	for i, o := range overloads {
		forms[i] = "(" + typeList(o.params)
		if o.repeats {
			forms[i] += ", ..."
		}
		forms[i] += ")"
	}
	wanted := strings.Join(forms, " or ")
	if slices.Contains(overloads[0].params, same) {
		wanted += ", where T is any one type"
	}
	return fmt.Errorf("%s cannot take (%s); it takes %s", strings.ToUpper(name), typeList(given), wanted)
}

func typeList(types []batch.Type) string {
	names := make([]string, len(types))
	for i, t := range types {
		switch t {
		case same:
			names[i] = "T"
		case printed:
			names[i] = "any value"
		default:
			names[i] = t.String()
		}
	}
	return strings.Join(names, ", ")
}

func isSymbol(name string) bool { return !strings.ContainsFunc(name, unicode.IsLetter) }
