package expr

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/udf"
)

// Limits on one expression.
const (
	maxDepth = 500
	// maxNodes bounds the scratch vectors. The literals of an IN list have none.
	maxNodes = 4096
	// maxText is the longest text that a function builds, and maxArena the most
	// that it builds for one batch.
	maxText  = 4 << 20
	maxArena = 64 << 20
	// maxFoldedText keeps long computed constants out of plans.
	maxFoldedText = 4 << 10
)

// Evaluator computes one expression.
type Evaluator interface {
	// Eval returns one value for each selected row, in the selection's order. The
	// result is read-only, may share memory with b, and lasts until the next Eval.
	Eval(b *batch.Batch) (*batch.Vector, error)
}

// Compile checks e against the types of its input and prepares it to run. With a
// nil linker, it may call no user's function.
func Compile(e plan.Expr, input []batch.Type, linker udf.Linker) (Evaluator, error) {
	c := compiler{input: input, arena: new(arena), linker: linker}
	root, err := c.compile(e, 0)
	if err != nil {
		return nil, err
	}
	return &evaluator{root: root, arena: c.arena}, nil
}

type evaluator struct {
	root  node
	arena *arena
}

func (e *evaluator) Eval(b *batch.Batch) (*batch.Vector, error) {
	e.arena.reset()
	return e.root.eval(rows{columns: b.Columns, selection: b.Selection, count: b.Len()})
}

// call is what a builder is given. It may keep nodes, but not yet use them.
type call struct {
	plan.Expr
	nodes []node
	arena *arena
}

// literal returns argument i, which must be a constant. What names it in the
// message.
func (c *call) literal(i int, what string) (batch.Value, error) {
	if arg := c.Args[i]; isLiteral(arg) && !arg.Literal.Null {
		return *arg.Literal, nil
	}
	return batch.Value{}, fmt.Errorf("the %s of %s must be a constant that is not NULL", what, strings.ToUpper(c.Func))
}

type compiler struct {
	input  []batch.Type
	arena  *arena
	nodes  int
	linker udf.Linker
}

func (c *compiler) admit(depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("the expression nests more than %d deep; for a long list of ORs, use IN", maxDepth)
	}
	if c.nodes++; c.nodes > maxNodes {
		return fmt.Errorf("the expression has more than %d parts; for a long list of values, use IN or a join", maxNodes)
	}
	return nil
}

func (c *compiler) compile(e plan.Expr, depth int) (node, error) {
	if err := c.admit(depth); err != nil {
		return nil, err
	}
	if !e.Type.Valid() {
		return nil, fmt.Errorf("an expression has the unknown %s", e.Type)
	}
	if e.Func == "" {
		return c.leaf(e)
	}
	if e.Literal != nil {
		return nil, errors.New("an expression is both a call and a literal")
	}
	nodes := make([]node, len(e.Args))
	listed := e.Func == "in" && len(e.Args) > 1 && allLiterals(e.Args[1:])
	for i, arg := range e.Args {
		if listed && i > 0 {
			c.nodes--
		}
		var err error
		if nodes[i], err = c.compile(arg, depth+1); err != nil {
			return nil, err
		}
	}
	if e.User != nil {
		return c.user(e, nodes)
	}
	build, err := builderFor(e)
	if err != nil {
		return nil, err
	}
	return build(&call{Expr: e, nodes: nodes, arena: c.arena})
}

// builderFor accepts only a call that needs no conversion.
func builderFor(e plan.Expr) (builder, error) {
	if e.Func == castName || e.Func == tryCastName {
		if len(e.Args) != 1 {
			return nil, fmt.Errorf("CAST takes one value, not %d", len(e.Args))
		}
		return castBuilder(e.Args[0].Type, e.Type)
	}
	m, err := resolve(e.Func, e.Func, e.Args)
	if err != nil {
		return nil, err
	}
	for i, arg := range e.Args {
		if arg.Type != m.params[i] {
			return nil, fmt.Errorf("argument %d of %q is %s, not %s", i+1, e.Func, arg.Type, m.params[i])
		}
	}
	if e.Type != m.result {
		return nil, fmt.Errorf("%q gives %s, not %s", e.Func, m.result, e.Type)
	}
	return m.build, nil
}

func (c *compiler) leaf(e plan.Expr) (node, error) {
	switch {
	case len(e.Args) != 0:
		return nil, errors.New("an expression has arguments but no function")
	case e.Literal != nil:
		if !validLiteral(e.Type, *e.Literal) {
			return nil, fmt.Errorf("a literal is not a valid %s", e.Type)
		}
		return newConstant(e.Type, *e.Literal), nil
	case e.Column < 0 || e.Column >= len(c.input):
		return nil, fmt.Errorf("an expression reads column %d of an input that has %d", e.Column, len(c.input))
	case c.input[e.Column] != e.Type:
		return nil, fmt.Errorf("an expression reads column %d as %s, but it is %s", e.Column, e.Type, c.input[e.Column])
	case e.Type == batch.Null:
		return newConstant(e.Type, batch.Value{Null: true}), nil
	}
	return &column{index: e.Column}, nil
}

func validLiteral(t batch.Type, v batch.Value) bool {
	switch {
	case v.Null || t == batch.Null:
		return true
	case t == boolean:
		return v.Int == 0 || v.Int == 1
	case t == timestamp:
		return validTime(v.Int)
	case t == document && !validJSON(v.Text):
		return false
	}
	return utf8.ValidString(v.Text)
}
