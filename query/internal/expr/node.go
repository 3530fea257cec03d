package expr

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/weir-stream/weir/internal/batch"
)

// node computes a dense vector, which is the node's own until its next eval.
type node interface {
	eval(in rows) (*batch.Vector, error)
}

// rows are those on which to compute. A nil selection means the first count.
type rows struct {
	columns   []*batch.Vector
	selection []int32
	count     int
}

func (r rows) narrow(selection []int32) rows {
	return rows{columns: r.columns, selection: selection, count: len(selection)}
}

// physical lists the rows' indexes in the columns. The list is read-only.
func (r rows) physical() []int32 {
	if r.selection != nil {
		return r.selection
	}
	return firstRows(r.count)
}

var allRows = sync.OnceValue(func() []int32 { return countTo(batch.MaxRows) })

// firstRows returns the read-only list 0 to n-1.
func firstRows(n int) []int32 {
	if n > batch.MaxRows {
		return countTo(n)
	}
	return allRows()[:n:n]
}

func countTo(n int) []int32 {
	list := make([]int32, n)
	for i := range list {
		list[i] = int32(i)
	}
	return list
}

type column struct {
	index int
	out   batch.Vector
}

func (c *column) eval(in rows) (*batch.Vector, error) {
	if in.selection == nil {
		return in.columns[c.index], nil
	}
	c.out.Gather(in.columns[c.index], in.selection)
	return &c.out, nil
}

// constant fills its vector once, and then only cuts it to length.
type constant struct {
	value  batch.Value
	filled int
	out    batch.Vector
}

func newConstant(t batch.Type, v batch.Value) *constant {
	v.Null = v.Null || t == batch.Null
	return &constant{value: v, out: batch.Vector{Type: t}}
}

func (c *constant) eval(in rows) (*batch.Vector, error) {
	if in.count > c.filled {
		c.filled = in.count + in.count/8
		c.out.Fill(c.out.Type, c.value, c.filled)
	}
	c.out.Reset(c.out.Type, in.count)
	if c.value.Null {
		c.out.Nulls = c.out.Nulls[:in.count]
	}
	return &c.out, nil
}

// kernel fills out, which has its length already, from dense arguments.
//
// Functions that return a loop as a closure are marked noinline: in an inlined
// copy the compiler leaves the loop's own small calls as calls, once for each row.
type kernel func(out *batch.Vector, args []*batch.Vector) error

// function computes all its arguments and then runs a kernel.
type function struct {
	nodes []node
	args  []*batch.Vector
	// strict marks the result NULL wherever an argument is, before the kernel runs.
	strict bool
	run    kernel
	out    batch.Vector
}

// strict returns the node for a kernel that reads the given arguments.
func (c *call) strict(nodes []node, run kernel) *function {
	return &function{nodes: nodes, args: make([]*batch.Vector, len(nodes)), strict: true, run: run, out: batch.Vector{Type: c.Type}}
}

// strict builds a function that is NULL where any argument is.
func strict(run kernel) builder {
	return func(c *call) (node, error) { return c.strict(c.nodes, run), nil }
}

// lenient builds a function that deals with NULL by itself.
func lenient(run kernel) builder {
	return func(c *call) (node, error) {
		f := c.strict(c.nodes, run)
		f.strict = false
		return f, nil
	}
}

func (f *function) eval(in rows) (*batch.Vector, error) {
	f.out.Reset(f.out.Type, in.count)
	for i, n := range f.nodes {
		arg, err := n.eval(in)
		if err != nil {
			return nil, err
		}
		f.args[i] = arg
		if f.strict {
			addNulls(&f.out, arg)
		}
	}
	err := f.run(&f.out, f.args)
	return &f.out, err
}

func addNulls(out, from *batch.Vector) {
	if !out.HasNulls() {
		out.Nulls = append(out.Nulls, from.Nulls...)
		return
	}
	for i, null := range from.Nulls {
		out.Nulls[i] = out.Nulls[i] || null
	}
}

// scalar is what a vector holds.
type scalar interface{ int64 | float64 | string }

func values[T scalar](v *batch.Vector) []T {
	if s, ok := any(&v.Ints).(*[]T); ok {
		return *s
	}
	if s, ok := any(&v.Floats).(*[]T); ok {
		return *s
	}
	return *any(&v.Texts).(*[]T)
}

// valueOf returns a literal as the kind of scalar that holds it.
func valueOf[T scalar](v batch.Value) T {
	if x, ok := any(&v.Int).(*T); ok {
		return *x
	}
	if x, ok := any(&v.Float).(*T); ok {
		return *x
	}
	return *any(&v.Text).(*T)
}

// byKind picks among the instances of a generic function.
func byKind[F any](t batch.Type, ints, floats, texts F) F {
	switch {
	case t == double:
		return floats
	case t.InTexts():
		return texts
	}
	return ints
}

func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// arena holds the text that is built for one batch. A function appends to bytes
// and passes the result to keep. If that moves them, earlier strings still point
// to the old copy.
type arena struct{ bytes []byte }

var (
	errLongText  = fmt.Errorf("a text result is longer than the limit of %d MiB", maxText>>20)
	errArenaFull = fmt.Errorf("an expression builds more than %d MiB of text for one batch; lower the table's block_rows", maxArena>>20)
)

func (a *arena) reset() {
	const idle = 1 << 20
	if cap(a.bytes) > idle && len(a.bytes) < cap(a.bytes)/8 {
		a.bytes = nil
	}
	a.bytes = a.bytes[:0]
}

// tooLong reports whether what was appended has passed the limit of one text.
func (a *arena) tooLong(extended []byte) bool { return len(extended)-len(a.bytes) > maxText }

// keep returns what was appended to a.bytes.
func (a *arena) keep(extended []byte) (string, error) {
	if a.tooLong(extended) {
		return "", errLongText
	}
	if len(extended) > maxArena {
		return "", errArenaFull
	}
	text := extended[len(a.bytes):]
	a.bytes = extended
	return unsafe.String(unsafe.SliceData(text), len(text)), nil
}

// readOnly views text as bytes, for libraries that take nothing else.
func readOnly(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
