package exec

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"pgregory.net/rapid"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/query/internal/exec/state"
	"github.com/weir-stream/weir/query/internal/expr"
)

// tester is what *testing.T, *testing.B and *rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// The columns of the table that all tests read.
const (
	colTime = iota
	colName
	colID
	colInt
	colFloat
	tableWidth
)

func tableTypes() []batch.Type {
	return []batch.Type{batch.Timestamp, batch.Text, batch.Int, batch.Int, batch.Float}
}

func col(c int) plan.Expr { return plan.ColumnRef(c, tableTypes()[c]) }

func null() batch.Value                    { return batch.Value{Null: true} }
func num[T ~int | ~int64](n T) batch.Value { return batch.Value{Int: int64(n)} }
func float(x float64) batch.Value          { return batch.Value{Float: x} }
func text(s string) batch.Value            { return batch.Value{Text: s} }

type row struct {
	values    []batch.Value
	watermark batch.Time
	weight    float64
}

func newRow(t batch.Time, name string, id, n int64, x float64) row {
	return row{[]batch.Value{num(t), text(name), num(id), num(n), float(x)}, batch.MinTime, 1}
}

func (r row) time() batch.Time { return batch.Time(r.values[colTime].Int) }

func call(t tester, name string, args ...plan.Expr) plan.AggregateCall {
	t.Helper()
	name, distinct := strings.CutSuffix(name, " distinct")
	name, margin := strings.CutPrefix(name, "margin ")
	c, err := ResolveAggregate(name, args, distinct)
	must(t, err)
	if c.Margin = margin; margin {
		c.Type = batch.Float
	}
	return c
}

func scalar(t tester, name string, args ...plan.Expr) *plan.Expr {
	t.Helper()
	e, err := expr.Call(name, args...)
	must(t, err)
	return &e
}

func read(fragment int) *plan.Node { return &plan.Node{Read: &plan.Read{Fragment: fragment}} }

func above(n plan.Node, inputs ...*plan.Node) *plan.Node {
	n.Inputs = inputs
	return &n
}

func fragmentOf(root *plan.Node) plan.Fragment {
	f := plan.Fragment{Version: plan.Version, Root: root, Scan: plan.Scan{Table: "t"}}
	for c, t := range tableTypes() {
		f.Scan.Columns = append(f.Scan.Columns, batch.Column{Name: strconv.Itoa(c), Type: t})
	}
	return f
}

// queryOf runs home over some plain reads of the table.
func queryOf(home *plan.Node, tables int) *plan.Query {
	return &plan.Query{Home: home, Fragments: slices.Repeat([]plan.Fragment{fragmentOf(read(0))}, tables)}
}

// twoPhase splits an aggregate between the given number of sources and a home.
func twoPhase(a plan.Aggregate, input *plan.Node, sources int) *plan.Query {
	partial, final, union := a, a, &plan.Node{Union: &plan.Union{}}
	partial.Phase, final.Phase = plan.Partial, plan.Final
	q := &plan.Query{Home: above(plan.Node{Aggregate: &final}, union)}
	for i := range sources {
		q.Fragments = append(q.Fragments, fragmentOf(above(plan.Node{Aggregate: &partial}, input)))
		union.Inputs = append(union.Inputs, read(i))
	}
	return q
}

func whole(a plan.Aggregate, input *plan.Node) *plan.Node {
	a.Phase = plan.Whole
	return above(plan.Node{Aggregate: &a}, input)
}

// collector copies what it is given, and checks the operators' contract.
type collector struct {
	t        tester
	rows     []row
	spans    []batch.Span
	progress operator.Progress
	// behind holds the watermark that had been passed on before each row.
	behind []batch.Time
}

func (c *collector) Push(b *batch.Batch) error {
	if b.Len() == 0 || b.Rows > batch.MaxRows || c.progress.Ended() {
		c.t.Fatalf("a batch of %d rows, %d selected, came at %v", b.Rows, b.Len(), c.progress)
	}
	for _, i := range state.Selected(b) {
		r := row{watermark: watermarkOf(b, i), weight: state.WeightOf(b, i)}
		for _, v := range b.Columns {
			if v.Len() != b.Rows || v.HasNulls() && len(v.Nulls) != b.Rows {
				c.t.Fatalf("a column has %d values and %d null flags, for %d rows", v.Len(), len(v.Nulls), b.Rows)
			}
			value := v.Value(int(i))
			value.Text = strings.Clone(value.Text)
			r.values = append(r.values, value)
		}
		c.rows, c.spans, c.behind = append(c.rows, r), append(c.spans, b.Span), append(c.behind, c.progress.Watermark)
	}
	return nil
}

func (c *collector) Advance(p operator.Progress) error {
	if p.Watermark < c.progress.Watermark {
		c.t.Fatalf("the watermark went back from %d to %d", c.progress.Watermark, p.Watermark)
	}
	c.progress = p
	return nil
}

// checkWindows checks rows whose window is in the given column and the next.
func (c *collector) checkWindows(start int, oneToABatch bool) {
	last := batch.MinTime
	for i, r := range c.rows {
		window := batch.Span{Start: batch.Time(r.values[start].Int), End: batch.Time(r.values[start+1].Int)}
		if window.End < last || window.End <= c.behind[i] || hull(window, c.spans[i]) != c.spans[i] || oneToABatch && window != c.spans[i] {
			c.t.Fatalf("window %v came in span %v, after the end %d and the watermark %d", window, c.spans[i], last, c.behind[i])
		}
		last = window.End
	}
}

// edge carries batches through their encoding, whose bytes it then overwrites.
type edge struct {
	operator.Operator
	received *batch.Batch
}

func (e *edge) Push(b *batch.Batch) error {
	data := wire.AppendBatch(nil, b)
	r := wire.NewReader(data)
	if r.Batch(e.received); r.Err() != nil {
		return r.Err()
	}
	defer clear(data)
	return e.Operator.Push(e.received)
}

// running is a query with one instance of each fragment.
type running struct {
	t       tester
	env     *operator.Env
	sources []operator.Operator
	home    []operator.Operator
	types   [][]batch.Type
	out     *collector
}

func start(t tester, q *plan.Query) *running {
	t.Helper()
	r := &running{t: t, env: &operator.Env{Memory: operator.NewMemory(1<<30, nil)}}
	r.out = &collector{t: t, progress: operator.Progress{Watermark: batch.MinTime}}
	var err error
	r.home, r.types, err = Home(q, r.env, r.out)
	must(t, err)
	for i := range q.Fragments {
		in, _, err := Fragment(&q.Fragments[i], r.env, &edge{r.home[i], batch.New(r.types[i])})
		must(t, err)
		r.sources = append(r.sources, in)
	}
	return r
}

func batchOf(rows ...row) *batch.Batch {
	b := batch.New(tableTypes())
	for _, r := range rows {
		for c, v := range b.Columns {
			v.Append(r.values[c])
		}
		b.Weights, b.Watermarks = append(b.Weights, r.weight), append(b.Watermarks, r.watermark)
	}
	b.Rows = len(rows)
	foldWeights(b)
	if !slices.ContainsFunc(rows, func(r row) bool { return r.time() < r.watermark }) {
		b.Watermarks = nil
	}
	return b
}

func (r *running) push(source int, rows ...row) {
	r.t.Helper()
	for part := range slices.Chunk(rows, batch.MaxRows) {
		must(r.t, r.sources[source].Push(batchOf(part...)))
	}
}

func (r *running) advance(source int, watermark batch.Time) {
	r.t.Helper()
	must(r.t, r.sources[source].Advance(operator.Progress{Watermark: watermark}))
}

func (r *running) end() []row {
	r.t.Helper()
	for source := range r.sources {
		r.advance(source, batch.MaxTime)
	}
	if used := r.env.Memory.Used(); used != 0 || !r.out.progress.Ended() {
		r.t.Fatalf("at the end, %d bytes are charged and the output is at %v", used, r.out.progress)
	}
	return r.out.rows
}

// feed gives each source its rows in random batches, with rows that are not
// selected among them and with random advances and flushes between them.
func (r *running) feed(random *rand.Rand, flushes bool, inputs ...[]row) []row {
	inputs, longest := slices.Clone(inputs), 1+random.IntN(1<<random.IntN(12))
	for slices.ContainsFunc(inputs, func(rows []row) bool { return len(rows) > 0 }) {
		source := random.IntN(len(inputs))
		rest := inputs[source]
		if len(rest) == 0 {
			r.advance(source, batch.MaxTime)
			continue
		}
		n := min(len(rest), 1+random.IntN(longest))
		b := batchOf(rest[:n]...)
		if random.IntN(2) == 0 {
			b = batchOf(slices.Concat(rest[n-1:n], rest[:n], rest[:1])...)
			b.Selection = state.Sequence(n + 1)[1:]
		}
		must(r.t, r.sources[source].Push(b))
		if inputs[source] = rest[n:]; n < len(rest) && random.IntN(3) > 0 {
			must(r.t, r.sources[source].Advance(operator.Progress{Watermark: rest[n].watermark, Flush: flushes && random.IntN(4) == 0}))
		}
	}
	return r.end()
}

func seeded(t *rapid.T) *rand.Rand {
	return rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
}

// randomRows draws one source's rows: out of order, with gaps, NULLs and awkward keys.
func randomRows(t *rapid.T, random *rand.Rand, most int) []row {
	names := []string{"", "null", "a", "ab", "aab", "abab", "ababab", "abababab", "abababababababa", "abababababababab", "ababababababababa"}
	rows := make([]row, rapid.IntRange(0, most).Draw(t, "rows"))
	jitter, delay, ids := 1+random.IntN(30), batch.Time(random.IntN(10)), 1+random.Int64N(8)
	clock, watermark := batch.Time(-40), batch.MinTime
	for i := range rows {
		if clock += batch.Time(random.IntN(3)); random.IntN(60) == 0 {
			clock += 1 << random.IntN(40)
		}
		r := newRow(clock-batch.Time(random.IntN(jitter)), names[random.IntN(len(names))], random.Int64N(ids), random.Int64N(20)-5, float64(random.IntN(40)-10)/4)
		for c := range r.values {
			if random.IntN(25) == 0 {
				r.values[c] = null()
			}
		}
		if r.watermark = watermark; !r.values[colTime].Null {
			watermark = max(watermark, r.time()-delay)
		}
		rows[i] = r
	}
	return rows
}

func describe(r row) string {
	var s strings.Builder
	for _, v := range r.values {
		switch {
		case v.Null:
			s.WriteString("NULL ")
		case v.Text != "":
			fmt.Fprintf(&s, "%q ", v.Text)
		case v.Float != 0:
			// The odd offset keeps exact fractions away from where rounding turns.
			fmt.Fprintf(&s, "%v ", math.Round(v.Float*1e5+0.0137)/1e5+0)
		default:
			fmt.Fprintf(&s, "%d ", v.Int)
		}
	}
	if r.weight > 1 {
		fmt.Fprintf(&s, "x%v", r.weight)
	}
	return strings.ReplaceAll(strings.TrimSpace(s.String())+" ", "-0 ", "0 ")
}

func describeAll(rows []row) []string {
	lines := make([]string, len(rows))
	for i, r := range rows {
		lines[i] = strings.TrimSpace(describe(r))
	}
	return lines
}

func sameRows(t tester, got, want []row) {
	t.Helper()
	g, w := slices.Sorted(slices.Values(describeAll(got))), slices.Sorted(slices.Values(describeAll(want)))
	for i := range max(len(g), len(w)) {
		if i >= min(len(g), len(w)) || g[i] != w[i] {
			t.Fatalf("%d rows for %d; from row %d,\n got %q\nwant %q", len(g), len(w), i, g[i:min(i+3, len(g))], w[i:min(i+3, len(w))])
		}
	}
}

func expectRows(t tester, got []row, want ...string) {
	t.Helper()
	if lines := describeAll(got); !slices.Equal(lines, want) {
		t.Fatalf("\n got %q\nwant %q", lines, want)
	}
}

func expectError(t tester, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got the error %v, want one that says %q", err, part)
	}
}
