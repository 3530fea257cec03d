package expr

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
)

// term is an expression to build: a call, a Go value, or one of the types below.
type term struct {
	name string
	args []any
}

type (
	instant string
	doc     string
	// fixed is text that stays a literal when other values become columns.
	fixed string
)

func f(name string, args ...any) term { return term{name, args} }

func literal(t testing.TB, x any) plan.Expr {
	switch x := x.(type) {
	case nil:
		return nullLiteral(batch.Null)
	case bool:
		return plan.Literal(boolean, batch.Value{Int: bit(x)})
	case int:
		return intLiteral(int64(x))
	case int64:
		return intLiteral(x)
	case float64:
		return plan.Literal(double, batch.Value{Float: x})
	case string:
		return textLiteral(x)
	case doc:
		return plan.Literal(document, batch.Value{Text: string(x)})
	case time.Duration:
		return plan.Literal(interval, batch.Value{Int: x.Microseconds()})
	case instant:
		parsed, err := time.Parse(time.DateTime, string(x))
		if err != nil {
			t.Fatal(err)
		}
		return plan.Literal(timestamp, batch.Value{Int: parsed.UnixMicro()})
	}
	t.Fatalf("no literal for %T", x)
	return plan.Expr{}
}

// build types x. Given a batch, it makes each value a column of two rows.
func build(t testing.TB, x any, b *batch.Batch) (e plan.Expr, err error) {
	switch x := x.(type) {
	case plan.Expr:
		return x, nil
	case fixed:
		return textLiteral(string(x)), nil
	case batch.Type:
		return plan.Expr{Type: x}, nil
	case term:
		args := make([]plan.Expr, len(x.args))
		for i, arg := range x.args {
			if args[i], err = build(t, arg, b); err != nil {
				return e, err
			}
		}
		if x.name == castName || x.name == tryCastName {
			return Cast(args[0], args[1].Type, x.name == tryCastName)
		}
		return Call(x.name, args...)
	}
	if e = literal(t, x); b == nil {
		return e, nil
	}
	v := new(batch.Vector)
	v.Fill(e.Type, *e.Literal, 2)
	b.Columns = append(b.Columns, v)
	return plan.ColumnRef(len(b.Columns)-1, e.Type), nil
}

func mustBuild(t testing.TB, x any) plan.Expr {
	t.Helper()
	e, err := build(t, x, nil)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func typesOf(b *batch.Batch) (types []batch.Type) {
	for _, v := range b.Columns {
		types = append(types, v.Type)
	}
	return types
}

// outcome returns the value of x as SQL, or "error: " and a message.
func outcome(t *testing.T, x any, asColumns bool) string {
	b := &batch.Batch{Rows: 2, Selection: []int32{1}}
	columns := b
	if !asColumns {
		columns = nil
	}
	e, err := build(t, x, columns)
	if err != nil {
		return "error: " + err.Error()
	}
	evaluator, err := Compile(e, typesOf(b), nil)
	if err != nil {
		t.Fatalf("%v was typed but does not compile: %v", x, err)
	}
	v, err := evaluator.Eval(b)
	if err != nil {
		return "error: " + err.Error()
	}
	if v.Type != e.Type || v.Len() != 1 {
		t.Fatalf("%v gives %d of %s, want one %s", x, v.Len(), v.Type, e.Type)
	}
	return describeValue(v.Type, v.Value(0))
}

type example struct {
	expr term
	// want is a value as SQL or, after a !, a part of an error.
	want string
}

func check(t *testing.T, examples []example) {
	t.Helper()
	for _, x := range examples {
		for _, asColumns := range []bool{false, true} {
			got := outcome(t, x.expr, asColumns)
			part, fails := strings.CutPrefix(x.want, "!")
			refused := fails && strings.HasPrefix(got, "error: ") && strings.Contains(got, part)
			if got != x.want && !refused {
				t.Errorf("%v (as columns: %v) = %.300s, want %s", x.expr, asColumns, got, x.want)
			}
		}
	}
}

const (
	most   int64 = math.MaxInt64
	fewest int64 = math.MinInt64
)

func TestOperators(t *testing.T) {
	noon := instant("2026-01-31 12:00:00")
	check(t, []example{
		{f("+", 1, 2.5), "3.5"},
		{f("+", 1, nil), "NULL"},
		{f("/", -7, 2), "-3"},
		{f("mod", -7, 2), "-1"},
		{f("%", fewest, -1), "0"},
		{f("%", 7.5, 2), "1.5"},
		{f("+", most, 1), "!overflow in 9223372036854775807 + 1"},
		{f("*", fewest, -1), "!overflow"},
		{f("/", fewest, -1), "!overflow"},
		{f("neg", fewest), "!overflow"},
		{f("/", 7, 0), "!7 / 0; write the divisor as NULLIF"},
		{f("/", 7.5, 0), "!division by zero"},
		{f("/", 7, f("nullif", 0, 0)), "NULL"},
		{f("+", "a", 1), "!cannot compute VARCHAR + BIGINT"},
		{f("+", noon, time.Hour), "TIMESTAMP '2026-01-31T13:00:00.000Z'"},
		{f("-", noon, instant("2026-01-31 11:58:00")), "INTERVAL '2' MINUTE"},
		{f("+", instant("9999-12-31 23:30:00"), time.Hour), "!outside the years"},
		{f("*", 3, 500*time.Millisecond), "INTERVAL '1.5' SECOND"},
		{f(">", noon, fixed("2026-01-31")), "TRUE"},
		{f("<", fixed("2026-01-31"), noon), "TRUE"},
		{f(">", noon, fixed("soon")), `!cannot cast "soon" to TIMESTAMP`},
		{f("=", nil, nil), "NULL"},
		{f("is_distinct", nil, 1), "TRUE"},
		{f("in", 1, 2, nil), "NULL"},
		{f("in", 1, 1.0, nil), "TRUE"},
		{f("in", 9, 9, 8, 7, 6, 5, 4, 3, 2, 1), "TRUE"},
		{f("in", "a", 1), "!IN cannot take (VARCHAR, BIGINT)"},
		{f("and", false, f("=", f("/", 1, 0), 1)), "FALSE"},
		{f("or", nil, true), "TRUE"},
		{f("and", nil, true), "NULL"},
		{f("if", true, 1, f("/", 1, 0)), "1"},
		{f("case", nil, 1, false, 2, 2.5), "2.5"},
		{f("case", true, 1, "a"), "!results of one type"},
		{f("coalesce", nil, 2, f("/", 1, 0)), "2"},
		{f("greatest", 1, 3.5, 2), "3.5"},
		{f("least", "b", nil), "NULL"},
		{f("lengh", "a"), `!unknown function "lengh"; did you mean "length"?`},
		{f("now"), "!_time"},
		{f("datediff"), "!TIMESTAMPDIFF"},
		{f("upper", 1), "!UPPER cannot take (BIGINT); it takes (VARCHAR)"},
	})
}

func TestCasts(t *testing.T) {
	check(t, []example{
		{f("cast", " 12 ", bigint), "12"},
		{f("cast", "9007199254740993.0", bigint), "9007199254740993"},
		{f("cast", "1e3", bigint), "1000"},
		{f("cast", "1.5", bigint), "!not a whole number"},
		{f("cast", "9223372036854775808", bigint), "!overflow"},
		{f("cast", "12x", bigint), `!cannot cast "12x" to BIGINT: it is not a number; TRY_CAST`},
		{f("try_cast", "0x1p4", double), "NULL"},
		{f("try_cast", "", bigint), "NULL"},
		{f("cast", "-inf", double), "-Infinity"},
		{f("cast", -2.9, bigint), "-2"},
		{f("cast", 1e19, bigint), "!overflow"},
		{f("cast", true, bigint), "1"},
		{f("cast", "Yes", boolean), "TRUE"},
		{f("cast", 4.0, varchar), "'4.0'"},
		{f("cast", false, varchar), "'FALSE'"},
		{f("cast", instant("2026-01-31 12:00:00"), document), `'"2026-01-31T12:00:00.000Z"'`},
		{f("cast", "[1,\n2]", document), "'[1,2]'"},
		{f("cast", "{", document), "!not valid JSON"},
		{f("cast", doc(`"a\n\u00e9\ud83d\ude00"`), varchar), "'a\né😀'"},
		{f("cast", doc(`1767225600`), timestamp), "TIMESTAMP '2026-01-01T00:00:00.000Z'"},
		{f("cast", doc(`"x"`), double), `!cannot cast "x" to DOUBLE`},
		{f("cast", 1, timestamp), "!use TO_TIMESTAMP"},
	})
}

func TestMath(t *testing.T) {
	check(t, []example{
		{f("abs", -3), "3"},
		{f("abs", fewest), "!overflow"},
		{f("sign", -0.2), "-1.0"},
		{f("round", -2.5), "-3.0"},
		{f("round", 2.675, 2), "2.68"},
		{f("round", 0.49999999999999994), "0.0"},
		{f("round", 1e300, 20), "1e+300"},
		{f("round", 1250.0, -2), "1300.0"},
		{f("round", -1250, -2), "-1300"},
		{f("round", 1249, -2), "1200"},
		{f("round", most, -1), "!overflow"},
		{f("round", most, -19), "!overflow"},
		{f("round", most, fewest), "0"},
		{f("trunc", 0.29, 2), "0.29"},
		{f("truncate", -1.99), "-1.0"},
		{f("truncate", 1299, -2), "1200"},
		{f("floor", -1.5), "-2.0"},
		{f("ceiling", 7), "7"},
		{f("pow", 2, 10), "1024.0"},
		{f("log10", 1000), "3.0"},
		{f("log", 2, 4), "2.0"},
		{f("isnan", f("sqrt", -1)), "TRUE"},
		{f("degrees", f("pi")), "180.0"},
	})
}

func TestText(t *testing.T) {
	check(t, []example{
		{f("||", "n", 1), "'n1'"},
		{f("concat", "a", nil), "NULL"},
		{f("concat_ws", "-", nil, "a", nil, "", 2), "'a--2'"},
		{f("upper", "héllo"), "'HÉLLO'"},
		{f("char_length", "héllo"), "5"},
		{f("trim", "  a "), "'a'"},
		{f("ltrim", "xyax", "yx"), "'ax'"},
		{f("substring", "héllo", 2, 3), "'éll'"},
		{f("substr", "héllo", -4), "'éllo'"},
		{f("substring", "héllo", 0, most), "'héllo'"},
		{f("substring", "héllo", fewest), "''"},
		{f("substring", "héllo", 1, -1), "NULL"},
		{f("left", "éé", 3), "'éé'"},
		{f("right", "héé", 2), "'éé'"},
		{f("position", "l", "héllo"), "3"},
		{f("instr", "héllo", "z"), "0"},
		{f("replace", "aXbX", "X", "--"), "'a--b--'"},
		{f("lpad", "7", 4, "éb"), "'ébé7'"},
		{f("rpad", "hello", 2), "'he'"},
		{f("lpad", "7", most, "0"), "!limit of 4 MiB"},
		{f("repeat", "ab", most), "!limit of 4 MiB"},
		{f("reverse", "hé"), "'éh'"},
		{f("ends_with", "hello", "lo"), "TRUE"},
		{f("split_index", "a/b", "/", 1), "'b'"},
		{f("split_index", "a/b", "/", 2), "NULL"},
		{f("split_part", "a/b/c", "/", -3), "'a'"},
		{f("split_part", "a/b", "/", 3), "''"},
		{f("split", `a,"b",`, ","), `'["a","\"b\"",""]'`},
		{f("chr", f("ascii", "é")), "'é'"},
		{f("md5", "abc"), "'900150983cd24fb0d6963f7d28e17f72'"},
		{f("left", f("sha256", "abc"), 8), "'ba7816bf'"},
		{f("like", "abcabc", "a%c%c"), "TRUE"},
		{f("like", "ab", "ab%b"), "FALSE"},
		{f("like", "é\n.", "__."), "TRUE"},
		{f("like", "50x", "50!%", fixed("!")), "FALSE"},
		{f("like", "a", "a!", fixed("!")), "!ends in its escape"},
		{f("ilike", "ÉCOLE", "éc%"), "TRUE"},
		{f("regexp_matches", "a12", `\d+`), "TRUE"},
		{f("regexp_like", "a", `(?=a)`), "!RE2"},
		{f("regexp_like", "a", strings.Repeat("a{1000}", 20)), "!limit"},
		{f("regexp_extract", "id=12&x", `id=(\d+)`, 1), "'12'"},
		{f("regexp_extract", "x", `\d`), "NULL"},
		{f("regexp_extract", "x", `x`, 1), "!no group 1"},
		{f("regexp_replace", "a1b2", `([a-z])(\d)`, `$2\1\$`), "'1a$2b$'"},
		{f("regexp_replace", "a", `a`, `$1`), "!no group 1"},
	})
}

func TestTime(t *testing.T) {
	at := instant("2026-03-29 22:45:07.123456")
	berlin := fixed("Europe/Berlin")
	check(t, []example{
		{f("year", at), "2026"},
		{f("dayofweek", at), "1"},
		{f("extract", fixed("MILLISECONDS"), at), "123"},
		{f("day", at, berlin), "30"},
		{f("day", at, fixed("Local")), "!unknown time zone"},
		{f("extract", fixed("huor"), at), `!did you mean "hour"`},
		{f("extract", fixed("minute"), 90*time.Minute), "30"},
		{f("date_trunc", fixed("minute"), at), "TIMESTAMP '2026-03-29T22:45:00.000Z'"},
		{f("date_trunc", fixed("week"), at), "TIMESTAMP '2026-03-23T00:00:00.000Z'"},
		{f("date_trunc", fixed("quarter"), at, berlin), "TIMESTAMP '2025-12-31T23:00:00.000Z'"},
		{f("date_trunc", fixed("hour"), at, fixed("Asia/Kolkata")), "TIMESTAMP '2026-03-29T22:30:00.000Z'"},
		{f("date", instant("2018-11-04 12:00:00"), fixed("America/Sao_Paulo")), "TIMESTAMP '2018-11-04T03:00:00.000Z'"},
		{f("date", "2018-11-04", fixed("America/Sao_Paulo")), "TIMESTAMP '2018-11-04T03:00:00.000Z'"},
		{f("date", "2026-03-29T22:45:00Z", berlin), "TIMESTAMP '2026-03-29T22:00:00.000Z'"},
		{f("date", "soon"), "!TRY_CAST"},
		{f("to_date", "soon"), "NULL"},
		{f("to_date", 86401), "TIMESTAMP '1970-01-02T00:00:00.000Z'"},
		{f("to_date", "03042026", fixed("ddMMyyyy"), fixed("America/Lima")), "TIMESTAMP '2026-04-03T05:00:00.000Z'"},
		{f("timestampadd", fixed("month"), -1, at), "TIMESTAMP '2026-02-28T22:45:07.123Z'"},
		{f("timestampadd", fixed("year"), most, at), "!outside the years"},
		{f("timestampadd", fixed("day"), fewest, at), "!outside the years"},
		{f("timestampdiff", fixed("hour"), at, instant("2026-03-29 20:00:00")), "-2"},
		{f("timestampdiff", fixed("month"), instant("2026-01-30 00:00:00"), at), "1"},
		{f("date_format", at, fixed("EEE d MMM yy 'at' hh:mm:ss.SSS a")), "'Sun 29 Mar 26 at 10:45:07.123 PM'"},
		{f("date_format", at, fixed("yyyy-MM-dd'T'HHXXX"), berlin), "'2026-03-30T00+02:00'"},
		{f("date_format", at, fixed("%Y")), "!STRFTIME"},
		{f("strftime", at, fixed("%F %-m %j %f%%")), "'2026-03-29 3 088 123456%'"},
		{f("strftime", at, fixed("%Q")), `!"%Q" is not a known field`},
		{f("to_timestamp", "03/04/2026", fixed("dd/MM/yyyy")), "TIMESTAMP '2026-04-03T00:00:00.000Z'"},
		{f("to_timestamp", "soon"), "NULL"},
		{f("to_timestamp", -1.5), "TIMESTAMP '1969-12-31T23:59:58.500Z'"},
		{f("to_timestamp", int64(1767225600000)), "!TO_TIMESTAMP_LTZ"},
		{f("to_timestamp_ltz", int64(1767225600123)), "TIMESTAMP '2026-01-01T00:00:00.123Z'"},
		{f("from_unixtime", 86401), "'1970-01-02 00:00:01'"},
		{f("unix_timestamp", "1969-12-31 23:59:59.5"), "-1"},
		{f("epoch", 1500*time.Millisecond), "1.5"},
		{f("epoch_ms", f("epoch_ms", 1234)), "1234"},
	})
}

func TestJSON(t *testing.T) {
	d := doc(` {"ID": 1, "id" : 5.5, "s\u0031": "}\"", "none": null, "list": [[1, 2], {"a": "x"}, 9007199254740993]}`)
	list := f("json_field", d, "LIST")
	check(t, []example{
		{f("json_field", d, "id"), "'5.5'"},
		{f("json_field", d, "Id"), "'1'"},
		{f("json_field", d, "none"), "NULL"},
		{f("json_field", list, "a"), "NULL"},
		{f("length", f("json_field", d, "s1")), "2"},
		{f("json_element", list, 1), "'[1, 2]'"},
		{f("json_element", list, most), "NULL"},
		{f("cardinality", list), "3"},
		{f("cardinality", d), "5"},
		{f(">", f("json_field", d, "id"), intLiteral(5)), "TRUE"},
		{f(">", doc("10"), doc("9")), "TRUE"},
		{f("=", f("json_element", list, 3), int64(9007199254740992)), "FALSE"},
		{f("+", f("json_field", d, "ID"), 1), "2"},
		{f("+", f("json_field", d, "id"), 1), "!cast it to DOUBLE"},
		{f("abs", doc("-1.5")), "1.5"},
		{f("json_value", string(d), fixed("$.list[1]['a']")), "'x'"},
		{f("json_value", d, fixed("$.list")), "NULL"},
		{f("json_value", "{", fixed("$.a")), "NULL"},
		{f("json_query", d, fixed("$.list[0]")), "'[1, 2]'"},
		{f("json_value", d, fixed("list")), "!cannot read the JSON path"},
	})
}
