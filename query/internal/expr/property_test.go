package expr

import (
	"cmp"
	"errors"
	"math/big"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
)

var sampleTypes = []batch.Type{bigint, bigint, double, double, varchar, varchar, boolean, boolean}

func drawValue(t *rapid.T, of batch.Type) batch.Value {
	v := batch.Value{Null: rapid.IntRange(0, 4).Draw(t, "null") == 4}
	switch of {
	case bigint:
		v.Int = rapid.SampledFrom([]int64{1, 2, 0, -1, 3, -7, 1<<32 - 1, 1 << 32, most, fewest}).Draw(t, "int")
	case double:
		v.Float = rapid.SampledFrom([]float64{1, 0, -2.5, 2, 1e9}).Draw(t, "float")
	case varchar:
		v.Text = rapid.SampledFrom([]string{"a", "", "B", "ab", "é"}).Draw(t, "text")
	default:
		v.Int = int64(rapid.IntRange(0, 1).Draw(t, "bool"))
	}
	return v
}

// drawExpr builds the tree itself, so that nothing is folded.
func drawExpr(t *rapid.T, of batch.Type, depth int) plan.Expr {
	if depth == 0 {
		if pick := rapid.IntRange(0, 2).Draw(t, "leaf"); pick < 2 {
			return plan.ColumnRef(slices.Index(sampleTypes, of)+pick, of)
		}
		return plan.Literal(of, drawValue(t, of))
	}
	names := map[batch.Type][]string{
		bigint:  {"+", "-", "*", "/", "%"},
		double:  {"+", "-", "*", "/", castName},
		varchar: {"||", "upper"},
		boolean: {"and", "or", "=", "<>", "<", "<=", ">", ">=", "not", "in", "is_null", "is_distinct"},
	}[of]
	name := rapid.SampledFrom(append(names, "case", "coalesce", "nullif", "least")).Draw(t, "name")
	other := rapid.SampledFrom(sampleTypes).Draw(t, "type")
	params := []batch.Type{of, of}
	switch name {
	case "case":
		params = []batch.Type{boolean, of, boolean, of, of}
	case "coalesce":
		params = append(params, of)
	case "not", "upper":
		params = params[:1]
	case castName:
		params = []batch.Type{bigint}
	case "is_null":
		params = []batch.Type{other}
	case "in":
		params = []batch.Type{other, other, other}
	case "=", "<>", "<", "<=", ">", ">=", "is_distinct":
		params = []batch.Type{other, other}
	}
	e := plan.Expr{Type: of, Func: name}
	for _, param := range params {
		e.Args = append(e.Args, drawExpr(t, param, rapid.IntRange(0, depth-1).Draw(t, "depth")))
	}
	return e
}

// drawBatch leaves values under its NULLs that would make trouble if they were used.
func drawBatch(t *rapid.T) *batch.Batch {
	b := batch.New(sampleTypes)
	b.Rows = rapid.IntRange(0, 8).Draw(t, "rows")
	for _, v := range b.Columns {
		for range b.Rows {
			v.Append(drawValue(t, v.Type))
		}
	}
	if rapid.Bool().Draw(t, "selected") {
		shuffled := rapid.Permutation(countTo(b.Rows)).Draw(t, "order")
		b.Selection = append([]int32{}, shuffled[:rapid.IntRange(0, b.Rows).Draw(t, "kept")]...)
	}
	return b
}

// reference evaluates one row in the plainest way, and notes whether that failed.
type reference struct {
	b      *batch.Batch
	row    int
	failed bool
}

var null = batch.Value{Null: true}

func truth(b bool) batch.Value { return batch.Value{Int: bit(b)} }

func order(x, y batch.Value) int {
	return cmp.Or(cmp.Compare(x.Int, y.Int), cmp.Compare(x.Float, y.Float), cmp.Compare(x.Text, y.Text))
}

func (r *reference) eval(e plan.Expr) batch.Value {
	switch e.Func {
	case "":
		if e.IsColumn() {
			return r.b.Columns[e.Column].Value(r.row)
		} else if e.Literal.Null {
			return null
		}
		return *e.Literal
	case "case":
		arms := e.Args
		for len(arms) > 1 && r.eval(arms[0]) != truth(true) {
			arms = arms[2:]
		}
		return r.eval(arms[min(1, len(arms)-1)])
	case "coalesce":
		v := null
		for i := 0; v.Null && i < len(e.Args); i++ {
			v = r.eval(e.Args[i])
		}
		return v
	case "and", "or":
		decisive := truth(e.Func == "or")
		x := r.eval(e.Args[0])
		if x == decisive {
			return x
		}
		if y := r.eval(e.Args[1]); y == decisive || y.Null {
			return y
		}
		return x
	}
	args := make([]batch.Value, len(e.Args))
	for i, arg := range e.Args {
		args[i] = r.eval(arg)
	}
	return r.apply(e, args)
}

func (r *reference) apply(e plan.Expr, args []batch.Value) batch.Value {
	x, y := args[0], args[len(args)-1]
	switch {
	case e.Func == "is_null":
		return truth(x.Null)
	case e.Func == "is_distinct":
		return truth(x != y)
	case e.Func == "nullif" && x != y:
		return x
	case e.Func == "in" && !x.Null && slices.Contains(args[1:], x):
		return truth(true)
	case e.Func == "nullif" || slices.Contains(args, null):
		return null
	}
	c := order(x, y)
	if v, found := map[string]batch.Value{
		"=": truth(c == 0), "<>": truth(c != 0), "<": truth(c < 0), "<=": truth(c <= 0), ">": truth(c > 0), ">=": truth(c >= 0),
		"in": truth(false), "not": truth(x.Int == 0), "least": slices.MinFunc(args, order),
		"||": {Text: x.Text + y.Text}, "upper": {Text: strings.ToUpper(x.Text)}, castName: {Float: float64(x.Int)},
	}[e.Func]; found {
		return v
	}
	if (e.Func == "/" || e.Func == "%") && y == (batch.Value{}) {
		r.failed = true
		return null
	}
	if e.Type == double {
		a, b := x.Float, y.Float
		return batch.Value{Float: map[string]float64{"+": a + b, "-": a - b, "*": a * b, "/": a / b}[e.Func]}
	}
	z := new(big.Int)
	map[string]func(x, y *big.Int) *big.Int{"+": z.Add, "-": z.Sub, "*": z.Mul, "/": z.Quo, "%": z.Rem}[e.Func](big.NewInt(x.Int), big.NewInt(y.Int))
	r.failed = r.failed || !z.IsInt64()
	return batch.Value{Int: z.Int64()}
}

func referenceValues(e plan.Expr, b *batch.Batch) (want []batch.Value, failed bool) {
	r := reference{b: b}
	for i := range b.Len() {
		r.row = b.Row(i)
		want = append(want, r.eval(e))
	}
	return want, r.failed
}

func TestEvalAgreesWithRowByRow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			e := drawExpr(t, rapid.SampledFrom(sampleTypes).Draw(t, "type"), 4)
			evaluator, err := Compile(e, sampleTypes, nil)
			if err != nil {
				t.Fatal(err)
			}
			for range 3 {
				b := drawBatch(t)
				want, failed := referenceValues(e, b)
				v, err := evaluator.Eval(b)
				if failed != (err != nil) {
					t.Fatalf("%s: error %v, want failure: %v", Describe(e, nil), err, failed)
				}
				var got []batch.Value
				for i := 0; !failed && i < v.Len(); i++ {
					got = append(got, v.Value(i))
				}
				if !failed && !slices.Equal(got, want) {
					t.Fatalf("%s = %v, want %v", Describe(e, nil), got, want)
				}
			}
		}
	})
}

func TestFilterAgreesWithRowByRow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			e := drawExpr(t, boolean, rapid.IntRange(0, 3).Draw(t, "depth"))
			filter, err := CompileFilter(e, sampleTypes, nil)
			if err != nil {
				t.Fatal(err)
			}
			for range 3 {
				b := drawBatch(t)
				if err := checkFilter(filter, e, b); err != nil {
					t.Fatalf("%s: %v", Describe(e, nil), err)
				}
			}
		}
	})
}

func checkFilter(filter *Filter, e plan.Expr, b *batch.Batch) error {
	truths, failed := referenceValues(e, b)
	got, err := filter.Select(b)
	if failed {
		// A filter may skip the failure: it drops a row as soon as a conjunct is NULL.
		return nil
	} else if err != nil {
		return err
	}
	var want []int32
	for i, v := range truths {
		if v == truth(true) {
			want = append(want, int32(b.Row(i)))
		}
	}
	if got == nil || !slices.Equal(got, want) {
		return errors.New("it selects the wrong rows")
	}
	return nil
}
