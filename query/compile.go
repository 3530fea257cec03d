package query

import (
	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/exec"
)

// CompileFragment checks a fragment, which may come from a peer, and returns the
// operator that takes the scan's columns, and the types that it pushes to out.
// Any number of instances may share a table's blocks.
func CompileFragment(f *plan.Fragment, env *operator.Env, out operator.Operator) (in operator.Operator, types []batch.Type, err error) {
	return exec.Fragment(f, env, out)
}

// CompileHome returns one input for each of q.Fragments, with the types that it
// takes. Its caller checks the types and lengths of what peers send, and keeps
// each batch's Span; wrong values give errors. An input is advanced as far as
// the slowest of its sources. Any input returns operator.ErrEnough once out has
// been told of the end while some input is still open.
//
// With env.Durable it sets env.State, and with env.Crew it may set env.Keyed. The
// inputs of a query that is restored after ErrEnough return that again.
func CompileHome(q *plan.Query, env *operator.Env, out operator.Operator) (inputs []operator.Operator, types [][]batch.Type, err error) {
	return exec.Home(q, env, out)
}

// CompileInstance checks a query, which may come from another node, and returns
// an instance of one of the operators that Env.Keyed numbers. It has no state
// until its home sends it some.
func CompileInstance(q *plan.Query, keyed int, groups operator.Groups, memory *operator.Memory) (operator.Instance, error) {
	return exec.Instance(q, keyed, groups, memory)
}

// CompileThreshold returns the operator that takes the output of all instances of a
// fragment, and the types of that. CompileFragment must have accepted the fragment, which
// ends in an aggregate whose last counts calls are COUNT_KEPT, the first of them of all rows.
// A group is pushed to out, without those, only if each is 0 or at least least.
func CompileThreshold(f *plan.Fragment, counts int, least int64, env *operator.Env, out operator.Operator) (operator.Threshold, []batch.Type, error) {
	return exec.Threshold(f, counts, least, env, out)
}
