package expr

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/internal/plan"
)

// A cast is a call of one of these, whose type is the one to convert to.
const (
	castName    = "cast"
	tryCastName = "try_cast"
)

// Cast converts e. With try, a value that does not convert gives NULL. Without,
// it is an error, and a literal is refused at once.
func Cast(e plan.Expr, to batch.Type, try bool) (plan.Expr, error) {
	if e.Type == to {
		return e, nil
	}
	if _, err := castBuilder(e.Type, to); err != nil {
		return plan.Expr{}, err
	}
	if e.Type == batch.Null {
		return nullLiteral(to), nil
	}
	cast := plan.Expr{Type: to, Func: castName, Args: []plan.Expr{e}}
	if try {
		cast.Func = tryCastName
	}
	return fold(cast)
}

func castBuilder(from, to batch.Type) (builder, error) {
	var build builder
	switch {
	case !from.Valid() || !to.Valid():
	case from == to:
		build = unchanged
	case from == batch.Null:
		build = func(*call) (node, error) { return newConstant(to, batch.Value{Null: true}), nil }
	case from.InTexts():
		build = castFromText(from, to)
	case from == double:
		build = castFromFloat(to)
	case to.InTexts():
		build = printInt(from, to)
	case to == double && (from == bigint || from == boolean):
		build = strict(widen)
	case to == boolean && from == bigint, to == bigint && from == boolean:
		build = total1(func(x int64) int64 { return bit(x != 0) })
	}
	if build != nil {
		return build, nil
	}
	hint := ""
	if from.Numeric() && to == timestamp {
		hint = "; use TO_TIMESTAMP(seconds) or TO_TIMESTAMP_LTZ(milliseconds, 3)"
	} else if to.Numeric() && (from == timestamp || from == interval) {
		hint = "; use EPOCH for seconds or EPOCH_MS for milliseconds"
	}
	return nil, fmt.Errorf("cannot cast %s to %s%s", from, to, hint)
}

func widen(out *batch.Vector, args []*batch.Vector) error {
	for i, x := range args[0].Ints {
		out.Floats[i] = float64(x)
	}
	return nil
}

// The reasons for which a value does not convert. They read on from "it".
var (
	errNotNumber  = errors.New("is not a number")
	errFraction   = errors.New("is not a whole number, so cast it to DOUBLE")
	errIntRange   = errors.New("would overflow 64 bits")
	errNotBoolean = errors.New("is neither true nor false")
	errNotJSON    = errors.New("is not valid JSON")
)

// fallible builds a cast that may refuse a value.
func fallible[A, R scalar](convert func(*arena, A) (R, error)) builder {
	return func(c *call) (node, error) {
		try, from, to := c.Func == tryCastName, c.Args[0].Type, c.Type
		return over(c, 0, func(a *arena, x A) (R, error) {
			result, err := convert(a, x)
			switch {
			case err == nil || errors.Is(err, errNull) || errors.Is(err, errArenaFull) || errors.Is(err, errLongText):
				return result, err
			case try:
				return result, errNull
			}
			shown := fmt.Sprint(x)
			if from == document {
				shown = strings.Trim(shown, `"`)
			}
			if from.InTexts() {
				shown = format.Quote(shown)
			}
			return result, fmt.Errorf("cannot cast %s to %s: it %w; TRY_CAST gives NULL instead", shown, to, err)
		}), nil
	}
}

func castFromFloat(to batch.Type) builder {
	switch to {
	case boolean:
		return total1(func(x float64) int64 { return bit(x != 0) })
	case bigint:
		return fallible(func(_ *arena, x float64) (int64, error) { return floatToInt(x) })
	case varchar, document:
		return unary(func(a *arena, x float64) (string, error) {
			if to == document && !finite(x) {
				return "", errNull
			}
			return a.keep(appendFloat(a.bytes, x))
		})
	}
	return nil
}

func floatToInt(x float64) (int64, error) {
	if math.IsNaN(x) {
		return 0, errNotNumber
	}
	if x < math.MinInt64 || x >= -math.MinInt64 {
		return 0, errIntRange
	}
	return int64(x), nil
}

// appendFloat writes the shortest text that reads back as x, and as a DOUBLE.
func appendFloat(to []byte, x float64) []byte {
	switch size := math.Abs(x); {
	case math.IsInf(x, 1):
		return append(to, "Infinity"...)
	case math.IsInf(x, -1):
		return append(to, "-Infinity"...)
	case math.IsNaN(x) || size >= 1e21 || size != 0 && size < 1e-6:
		return strconv.AppendFloat(to, x, 'e', -1, 64)
	}
	start := len(to)
	to = strconv.AppendFloat(to, x, 'f', -1, 64)
	if !slices.Contains(to[start:], '.') {
		to = append(to, ".0"...)
	}
	return to
}

// printInt casts a type that is held as integers to text or JSON.
func printInt(from, to batch.Type) builder {
	if from == boolean {
		words := [2]string{"FALSE", "TRUE"}
		if to == document {
			words = [2]string{"false", "true"}
		}
		return total1(func(x int64) string { return words[x&1] })
	}
	marks := ""
	if to == document && from != bigint {
		marks = `"`
	}
	return unary(func(a *arena, x int64) (string, error) {
		text := append(a.bytes, marks...) //nolint:gocritic // keep takes the result back
		switch from {
		case timestamp:
			text = format.AppendTime(text, batch.Time(x))
		case interval:
			text = append(appendFloat(text, batch.Duration(x).Seconds()), 's')
		default:
			text = strconv.AppendInt(text, x, 10)
		}
		return a.keep(append(text, marks...))
	})
}

func castFromText(from, to batch.Type) builder {
	switch to {
	case boolean:
		return parsing(from, parseBool)
	case bigint:
		return parsing(from, parseInt)
	case double:
		return parsing(from, parseFloat)
	case timestamp:
		if from == document {
			return parsing(from, parseJSONTime)
		}
		return parsing(from, parseTime)
	case varchar:
		return unary(jsonText)
	case document:
		return fallible(parseJSON)
	}
	return nil
}

func parsing[R scalar](from batch.Type, parse func(string) (R, error)) builder {
	return fallible(func(a *arena, s string) (result R, err error) {
		if from == document {
			if s, err = jsonText(a, s); err != nil {
				return result, err
			}
		}
		return parse(strings.TrimSpace(s))
	})
}

func parseBool(s string) (int64, error) {
	for i, word := range [...]string{"false", "true", "f", "t", "no", "yes", "n", "y", "0", "1"} {
		if strings.EqualFold(s, word) {
			return int64(i % 2), nil
		}
	}
	return 0, errNotBoolean
}

// parseInt also takes 5.0 and 1e3, but never rounds.
func parseInt(s string) (int64, error) {
	digits := s
	if whole, fraction, found := strings.Cut(s, "."); found && strings.Trim(fraction, "0") == "" {
		digits = whole
	}
	if unsigned := strings.TrimLeft(digits, "+-"); unsigned != "" && strings.Trim(unsigned, "0123456789") == "" {
		n, err := strconv.ParseInt(digits, 10, 64)
		if errors.Is(err, strconv.ErrRange) {
			return 0, errIntRange
		} else if err != nil {
			return 0, errNotNumber
		}
		return n, nil
	}
	x, err := parseFloat(s)
	if err != nil {
		return 0, err
	}
	n, err := floatToInt(x)
	if err == nil && (float64(n) != x || !strings.ContainsAny(s, "eE") && x != 0) {
		return 0, errFraction
	}
	return n, err
}

func parseFloat(s string) (float64, error) {
	// The first test spares most text the cost of an error, and the second
	// refuses Go's own spellings.
	if s == "" || !strings.ContainsAny(s[:1], "0123456789+-.nNiI") || strings.ContainsAny(s, "xX_") {
		return 0, errNotNumber
	}
	x, err := strconv.ParseFloat(s, 64)
	if err != nil {
		return 0, errNotNumber
	}
	return x, nil
}

func parseTime(s string) (int64, error) {
	var parser format.TimeParser
	t, err := parser.Parse(s)
	return int64(t), err
}

// parseJSONTime also takes an epoch number, as a table's TIMESTAMP column does.
func parseJSONTime(s string) (int64, error) {
	if t, err := format.ParseEpoch(s, format.AnyUnit, nil); err == nil {
		return int64(t), nil
	}
	return parseTime(s)
}

// parseJSON puts the value on one line, as JSON Lines output needs.
func parseJSON(a *arena, s string) (string, error) {
	if !validJSON(s) {
		return "", errNotJSON
	}
	if s = strings.TrimSpace(s); s == jsonNull {
		return "", errNull
	}
	if !strings.ContainsAny(s, "\r\n") {
		return s, nil
	}
	text := a.bytes
	for i := range len(s) {
		if s[i] != '\r' && s[i] != '\n' {
			text = append(text, s[i])
		}
	}
	return a.keep(text)
}
