package expr

import (
	"errors"

	"github.com/weir-stream/weir/internal/batch"
)

// errNull is how a function of one row says that its result is NULL.
var errNull = errors.New("no value")

// settle deals with the error of row i.
func settle(out *batch.Vector, i int, err error) error {
	if !errors.Is(err, errNull) {
		return err
	}
	out.SetNull(i)
	return nil
}

// each1, each2 and each3 make strict kernels of functions of one row, which may
// build text in the arena.
//
//go:noinline
func each1[A, R scalar](a *arena, f func(*arena, A) (R, error)) kernel {
	return func(out *batch.Vector, args []*batch.Vector) (err error) {
		results, x := values[R](out), values[A](args[0])
		for i := range results {
			if out.IsNull(i) {
				continue
			}
			if results[i], err = f(a, x[i]); err != nil && settle(out, i, err) != nil {
				return err
			}
		}
		return nil
	}
}

//go:noinline
func each2[A, B, R scalar](a *arena, f func(*arena, A, B) (R, error)) kernel {
	return func(out *batch.Vector, args []*batch.Vector) (err error) {
		results, x, y := values[R](out), values[A](args[0]), values[B](args[1])
		for i := range results {
			if out.IsNull(i) {
				continue
			}
			if results[i], err = f(a, x[i], y[i]); err != nil && settle(out, i, err) != nil {
				return err
			}
		}
		return nil
	}
}

//go:noinline
func each3[A, B, C, R scalar](a *arena, f func(*arena, A, B, C) (R, error)) kernel {
	return func(out *batch.Vector, args []*batch.Vector) (err error) {
		results, x, y, z := values[R](out), values[A](args[0]), values[B](args[1]), values[C](args[2])
		for i := range results {
			if out.IsNull(i) {
				continue
			}
			if results[i], err = f(a, x[i], y[i], z[i]); err != nil && settle(out, i, err) != nil {
				return err
			}
		}
		return nil
	}
}

func unary[A, R scalar](f func(*arena, A) (R, error)) builder {
	return func(c *call) (node, error) { return c.strict(c.nodes, each1(c.arena, f)), nil }
}

func binary[A, B, R scalar](f func(*arena, A, B) (R, error)) builder {
	return func(c *call) (node, error) { return c.strict(c.nodes, each2(c.arena, f)), nil }
}

func ternary[A, B, C, R scalar](f func(*arena, A, B, C) (R, error)) builder {
	return func(c *call) (node, error) { return c.strict(c.nodes, each3(c.arena, f)), nil }
}

// over returns the node that applies f to argument i. The others are constants
// that f has taken in.
func over[A, R scalar](c *call, i int, f func(*arena, A) (R, error)) node {
	return c.strict(c.nodes[i:i+1], each1(c.arena, f))
}

// total1 and total2 build functions that cannot fail.
//
//go:noinline
func total1[A, R scalar](f func(A) R) builder {
	return strict(func(out *batch.Vector, args []*batch.Vector) error {
		results, x := values[R](out), values[A](args[0])
		for i := range results {
			if !out.IsNull(i) {
				results[i] = f(x[i])
			}
		}
		return nil
	})
}

//go:noinline
func total2[A, B, R scalar](f func(A, B) R) builder {
	return strict(func(out *batch.Vector, args []*batch.Vector) error {
		results, x, y := values[R](out), values[A](args[0]), values[B](args[1])
		for i := range results {
			if !out.IsNull(i) {
				results[i] = f(x[i], y[i])
			}
		}
		return nil
	})
}

// unchanged builds a function that gives its first argument.
func unchanged(c *call) (node, error) { return c.nodes[0], nil }
