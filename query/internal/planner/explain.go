package planner

import "github.com/weir-stream/weir/internal/plan"

// Explain describes each fragment, and the home.
func Explain(q *plan.Query) (fragments []string, home string) {
	for _, f := range q.Fragments {
		fragments = append(fragments, "scan "+f.Scan.Table)
	}
	return fragments, "home"
}
