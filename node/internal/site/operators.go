package site

import (
	"slices"

	"github.com/weir-stream/weir/internal/kernel"
)

// maxOfferedOperators bounds the names in each advert. The others run at their query's home.
const maxOfferedOperators = 64

// offeredOperators lists this program's operators that have a stage which can run beside a table.
func offeredOperators() (names []string) {
	for _, n := range kernel.Natives() {
		if n.Operator != nil && !n.Operator.Describe()[0].Stateful && len(names) < maxOfferedOperators {
			names = append(names, n.Name)
		}
	}
	return names
}

// RunsBeside makes a resolver a plan.OperatorCatalog. Its answer is in the plan, which is stored.
func (r *resolver) RunsBeside(site, table, operator string) bool {
	return !slices.ContainsFunc(r.draft.find(site, table), func(o offer) bool {
		return o.site != r.draft.self && !slices.Contains(o.Operators, operator)
	})
}
