package expr

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
)

// everyType has column i of type i, with awkward values and then a NULL.
func everyType() *batch.Batch {
	b := batch.New([]batch.Type{batch.Null, boolean, bigint, double, varchar, timestamp, interval, document})
	b.Rows = 5
	texts := []string{"", `é%\`, `{"a":[1,"\ud8`, `"`}
	for _, v := range b.Columns {
		ints := []int64{0, -1, most, fewest}
		switch v.Type {
		case boolean:
			ints = []int64{0, 1, 0, 1}
		case timestamp:
			ints = []int64{0, -1, int64(batch.LastTimestamp), int64(batch.FirstTimestamp)}
		}
		for i, n := range ints {
			v.Append(batch.Value{Null: v.Type == batch.Null, Int: n, Float: float64(n), Text: texts[i]})
		}
		v.Append(null)
	}
	return b
}

func col(t batch.Type) plan.Expr { return plan.ColumnRef(int(t), t) }

// survive runs e on each row by itself, so that one error hides no other row.
func survive(t *testing.T, e plan.Expr) {
	b := everyType()
	Describe(e, nil)
	if filter, err := CompileFilter(e, typesOf(b), nil); err == nil {
		if kept, err := filter.Select(b); err == nil && kept == nil {
			t.Error("the selection is nil")
		}
	}
	evaluator, err := Compile(e, typesOf(b), nil)
	if err != nil {
		return
	}
	for row := range int32(b.Rows) {
		b.Selection = []int32{row}
		if v, err := evaluator.Eval(b); err == nil && (v.Len() != 1 || v.Type != e.Type) {
			t.Errorf("%s gives %d of %s", Describe(e, nil), v.Len(), v.Type)
		}
	}
}

func arguments(params []batch.Type, text plan.Expr) (args []plan.Expr) {
	for _, param := range params {
		if param == varchar || !param.Valid() {
			args = append(args, text)
		} else {
			args = append(args, col(param))
		}
	}
	return args
}

// everyCall calls each overload on columns, and on constants where it must.
func everyCall(t testing.TB) (calls []plan.Expr) {
	for name, overloads := range functions() {
		for _, o := range overloads {
			found := len(calls)
			for _, text := range []plan.Expr{col(varchar), textLiteral("day"), textLiteral("$"), textLiteral("yyyyMMdd")} {
				args := arguments(o.params, text)
				if strings.HasSuffix(name, "like") && len(args) == 3 {
					args[2] = textLiteral(`\`)
				}
				if e, err := Call(name, args...); err == nil {
					calls = append(calls, e)
				}
			}
			if len(calls) == found {
				t.Errorf("%s(%s) cannot be called", name, typeList(o.params))
			}
		}
	}
	for from := range document + 1 {
		for to := range document + 1 {
			calls = append(calls, plan.Expr{Type: to, Func: castName, Args: []plan.Expr{col(from)}})
		}
	}
	return calls
}

func FuzzCompile(f *testing.F) {
	for _, e := range everyCall(f) {
		seed, err := json.Marshal(e)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var e plan.Expr
		if json.Unmarshal(data, &e) == nil {
			survive(t, e)
		}
	})
}

func FuzzElements(f *testing.F) {
	f.Add(` [1, "a\"]", {"b": [2, {}]}, null ,[]] `)
	f.Add(`{"a": 1}`)
	f.Fuzz(func(t *testing.T, text string) {
		got, isArray := Elements(text, nil)
		var want []json.RawMessage
		if !json.Valid([]byte(text)) {
			return
		}
		wantArray := json.Unmarshal([]byte(text), &want) == nil && want != nil
		if isArray != wantArray || !slices.EqualFunc(got, want, func(a string, b json.RawMessage) bool { return a == string(b) }) {
			t.Errorf("Elements(%q) = %q, %v", text, got, isArray)
		}
	})
}

func TestCompileRefusesBadPlans(t *testing.T) {
	call := func(result batch.Type, name string, args ...plan.Expr) plan.Expr {
		return plan.Expr{Type: result, Func: name, Args: args}
	}
	deep := col(boolean)
	for range maxDepth + 1 {
		deep = call(boolean, "not", deep)
	}
	for want, e := range map[string]plan.Expr{
		"column 8 of":        plan.ColumnRef(8, bigint),
		"column -1 of":       plan.ColumnRef(-1, bigint),
		"but it is BOOLEAN":  plan.ColumnRef(1, varchar),
		"unknown type":       {Type: same},
		"valid BOOLEAN":      plan.Literal(boolean, batch.Value{Int: 2}),
		"valid TIMESTAMP":    plan.Literal(timestamp, batch.Value{Int: most}),
		"valid JSON":         plan.Literal(document, batch.Value{Text: "{"}),
		"valid VARCHAR":      textLiteral("\xff"),
		"cannot take ()":     call(bigint, "+"),
		"is BIGINT, not":     call(double, "+", col(bigint), col(double)),
		"gives BIGINT, not":  call(varchar, "+", col(bigint), col(bigint)),
		"CASE needs pairs":   call(bigint, "case", col(boolean), col(bigint)),
		"must be a constant": call(bigint, "extract", col(varchar), col(timestamp)),
		"nests more than":    deep,
		"more than 4096":     call(bigint, "coalesce", slices.Repeat([]plan.Expr{col(bigint)}, maxNodes)...),
	} {
		if _, err := Compile(e, typesOf(everyType()), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	long := call(boolean, "in", append([]plan.Expr{col(bigint)}, slices.Repeat([]plan.Expr{intLiteral(1)}, 2*maxNodes)...)...)
	if _, err := Compile(long, typesOf(everyType()), nil); err != nil {
		t.Errorf("a long IN list: %v", err)
	}
}

func TestDescribeAndFolding(t *testing.T) {
	n, s := col(bigint), col(varchar)
	hour := mustBuild(t, f("hour", instant("2026-01-01 10:00:00")))
	for want, x := range map[string]any{
		"n - (n - 6)":                                f("-", n, f("-", n, f("*", 2, 3))),
		"CAST(n + 1 AS DOUBLE) * 0.5":                f("*", f("+", n, 1), 0.5),
		"NOT (n IS NULL OR s LIKE 'a''')":            f("not", f("or", f("is_null", n), f("like", s, "a'"))),
		"CASE WHEN n IN (1, 2) THEN s ELSE NULL END": f("if", f("in", n, 1, 2), s, nil),
		"LN(0.0)": f("ln", 0),
		"1 / 0":   f("/", 1, 0),
		"EXTRACT('hour', TIMESTAMP '2026-01-01T10:00:00.000Z')": hour,
		"10":                               InZone(hour, ""),
		"11":                               InZone(hour, "Europe/Berlin"),
		"EXTRACT('day', $5, 'Asia/Tokyo')": InZone(InZone(mustBuild(t, f("day", col(timestamp))), "Asia/Tokyo"), "Europe/Berlin"),
		"UPPER(s)":                         InZone(mustBuild(t, f("upper", s)), "Asia/Tokyo"),
	} {
		if got := Describe(mustBuild(t, x), []string{2: "n", 4: "s"}); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTextOfOneBatchIsLimited(t *testing.T) {
	evaluator, err := Compile(mustBuild(t, f("repeat", strings.Repeat("x", 1024), 1024)), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := evaluator.Eval(&batch.Batch{Rows: 65}); err == nil || !strings.Contains(err.Error(), "64 MiB") {
		t.Errorf("got %v, want the limit", err)
	}
	if _, err := evaluator.Eval(&batch.Batch{Rows: 2}); err != nil {
		t.Errorf("the next batch: %v", err)
	}
}

const benchmarkRows = 4096

func workloads(t testing.TB) (*batch.Batch, map[string]plan.Expr) {
	b := everyType()
	b.Rows = benchmarkRows
	for i, v := range b.Columns {
		b.Columns[i] = &batch.Vector{Type: v.Type}
		for row := range int64(b.Rows) {
			n := row * row * 7919 % 10007
			b.Columns[i].Append(batch.Value{Int: n, Float: float64(n), Text: `{"path":"a/b/c","n":12}`})
		}
	}
	n, x, s := col(bigint), col(double), col(varchar)
	conditions := map[string]plan.Expr{}
	for name, condition := range map[string]term{
		"range":  f("and", f(">", n, 2000), f("<", x, 8000)),
		"modulo": f("=", f("%", n, 123), 0),
		"case":   f(">", f("if", f("<", n, 5000), f("*", x, 0.9), x), 10),
		"text":   f("like", f("||", f("upper", f("split_index", s, "/", 1)), n), "B1%"),
		"time":   f("=", f("date_format", col(timestamp), "HH:mm"), "00:00"),
		"json":   f(">", f("json_field", col(document), "n"), 5),
	} {
		conditions[name] = mustBuild(t, condition)
	}
	return b, conditions
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	b, conditions := workloads(t)
	for name, e := range conditions {
		filter, err := CompileFilter(e, typesOf(b), nil)
		if err != nil {
			t.Fatal(err)
		}
		if n := testing.AllocsPerRun(5, func() { _, err = filter.Select(b) }); n != 0 || err != nil {
			t.Errorf("%s: %v allocations a batch, error %v", name, n, err)
		}
	}
}

func BenchmarkFilter(b *testing.B) {
	input, conditions := workloads(b)
	for name, e := range conditions {
		b.Run(name, func(b *testing.B) {
			filter, err := CompileFilter(e, typesOf(input), nil)
			for err == nil && b.Loop() {
				_, err = filter.Select(input)
			}
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/benchmarkRows, "ns/row")
		})
	}
}
