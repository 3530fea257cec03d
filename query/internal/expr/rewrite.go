package expr

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/weir-stream/weir/internal/plan"
)

// spelling is another name for a function.
type spelling struct {
	of string
	// unit, if set, becomes the first argument.
	unit string
}

var spellings = sync.OnceValue(func() map[string]spelling {
	all := map[string]spelling{
		"dayofmonth": {"extract", "day"}, "dayofweek": {"extract", "dow"}, "dayofyear": {"extract", "doy"},
		"weekofyear": {"extract", "week"}, "date": {"date_trunc", "day"},
	}
	for _, unit := range strings.Fields("year quarter month week day hour minute second millisecond microsecond isodow") {
		all[unit] = spelling{"extract", unit}
	}
	for name, others := range map[string]string{
		"<>": "!=", "%": "mod", "case": "if iff", "coalesce": "ifnull nvl",
		"ceil": "ceiling", "power": "pow", "truncate": "trunc", "isnan": "is_nan",
		"lower": "lcase", "upper": "ucase", "length": "char_length character_length len",
		"substring": "substr", "trim": "btrim", "position": "locate", "instr": "strpos",
		"starts_with": "startswith prefix", "ends_with": "endswith suffix", "split": "string_split str_split string_to_array",
		"regexp_like": "regexp regexp_matches rlike", "extract": "date_part datepart", "date_trunc": "datetrunc",
		"date_format": "from_unixtime", "to_timestamp": "strptime", "timestampadd": "dateadd",
		"cardinality": "array_length json_array_length", "json_query": "json_extract", "json_value": "json_extract_string",
	} {
		for _, other := range strings.Fields(others) {
			all[other] = spelling{of: name}
		}
	}
	return all
})

func rewrittenNames() []string { return slices.Collect(maps.Keys(spellings())) }

// rewrite turns a call as users write it into the one form that plans hold. It
// may change args.
func rewrite(name string, args []plan.Expr) (_ string, _ []plan.Expr, err error) {
	switch name {
	case "now", "current_timestamp", "current_date", "current_time", "localtimestamp", "proctime", "rand", "random", "uuid":
		return "", nil, unrepeatable(name)
	case "date_diff", "datediff":
		return "", nil, fmt.Errorf("%s is not supported: TIMESTAMPDIFF(unit, from, to) gives the whole units between two times", strings.ToUpper(name))
	case "unix_timestamp":
		if len(args) == 0 {
			return "", nil, unrepeatable(name)
		}
		if args[0].Type == varchar {
			args, err = through("to_timestamp", args, len(args))
		}
	case "from_unixtime":
		if len(args) == 1 {
			args = append(args, textLiteral("yyyy-MM-dd HH:mm:ss"))
		}
		args, err = through("to_timestamp", args, min(1, len(args)))
	case "date":
		if len(args) > 0 && args[0].Type == varchar {
			// The cast refuses a constant that is no time.
			_, err = Cast(args[0], timestamp, false)
			return name, args, err
		}
	case "to_date":
		if len(args) == 1 && args[0].Type != varchar {
			args, err = through("to_timestamp", args, 1)
			name = "date"
		}
	case "if", "iff":
		if len(args) != 3 {
			return "", nil, fmt.Errorf("IF takes a condition and two values, not %d arguments", len(args))
		}
	case "json_value", "json_query", "json_extract", "json_extract_string":
		if len(args) > 0 && args[0].Type == varchar {
			args[0], err = Cast(args[0], document, true)
		}
	case "=", "<>", "!=", "<", "<=", ">", ">=", "in", "is_distinct":
		err = compareJSONAsNumber(name, args)
	}
	if s, found := spellings()[name]; found {
		if name = s.of; s.unit != "" {
			args = slices.Insert(args, 0, textLiteral(s.unit))
		}
	}
	return name, withDefaults(name, args), err
}

func unrepeatable(name string) error {
	return fmt.Errorf("%s() is not supported, since a replay must give the same rows; the column %s is when a row arrived",
		strings.ToUpper(name), plan.TimeColumn)
}

// through replaces the first n arguments with a call on them.
func through(name string, args []plan.Expr, n int) ([]plan.Expr, error) {
	inner, err := Call(name, args[:n]...)
	return append([]plan.Expr{inner}, args[n:]...), err
}

func withDefaults(name string, args []plan.Expr) []plan.Expr {
	switch n := len(args); {
	case n == 1 && (name == "round" || name == "truncate"), n == 2 && name == "regexp_extract":
		return append(args, intLiteral(0))
	case n == 1 && name == "to_date":
		return append(args, textLiteral(""))
	case n == 1 && name == "to_timestamp_ltz":
		return append(args, intLiteral(3))
	case n == 1 && (name == "trim" || name == "ltrim" || name == "rtrim"), n == 2 && (name == "lpad" || name == "rpad"):
		return append(args, textLiteral(" "))
	}
	return args
}

// compareJSONAsNumber lets p.x > 5 hold for 5.5 as well as for 6. It leaves alone
// the integers that a DOUBLE cannot hold exactly.
func compareJSONAsNumber(name string, args []plan.Expr) (err error) {
	const exact = 1 << 53
	numeric := strings.ContainsAny(name, "<>") && name != "<>"
	for _, arg := range args {
		switch {
		case arg.Type == document:
		case arg.Type == bigint && isLiteral(arg) && -exact < arg.Literal.Int && arg.Literal.Int < exact:
			numeric = true
		default:
			return nil
		}
	}
	for i := 0; numeric && i < len(args) && err == nil; i++ {
		if args[i].Type == document {
			args[i], err = Cast(args[i], double, false)
		}
	}
	return err
}
