package query

import (
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/planner"
)

// Explanation is a plan in words. Each tree has one operator a line, with its
// inputs indented below it, and no newline at its end.
type Explanation struct {
	// Fragments has one tree for each of the query's fragments.
	Fragments []string
	Home      string
}

// Explain describes a plan that Statement.Plan returned.
func Explain(q *plan.Query) Explanation {
	fragments, home := planner.Explain(q)
	return Explanation{Fragments: fragments, Home: home}
}
