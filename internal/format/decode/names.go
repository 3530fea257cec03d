package decode

import (
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
)

// isHidden reports whether every table has a column of this name already. A
// file's own field of that name goes by it with "_" added, as often as it takes
// to make it the longest of its kind.
func isHidden(name string) bool { return isOneOf(name, plan.TimeColumn, plan.SiteColumn) }

func stem(name string) string { return strings.ToLower(strings.TrimRight(name, "_")) }

// standIn returns the column that takes the field with a hidden column's name, or -1.
func standIn(columns []batch.Column, hidden string) int {
	longest := -1
	for c, column := range columns {
		if stem(column.Name) == stem(hidden) && (longest < 0 || len(column.Name) > len(columns[longest].Name)) {
			longest = c
		}
	}
	return longest
}

// columnIndex finds columns by name: exactly if it can, and else in any letter case.
type columnIndex struct {
	exact, folded map[string]int
	scratch       []byte
}

func newColumnIndex(columns []batch.Column) *columnIndex {
	x := &columnIndex{exact: map[string]int{}, folded: map[string]int{}}
	for c, column := range slices.Backward(columns) {
		x.exact[column.Name], x.folded[strings.ToLower(column.Name)] = c, c
	}
	for _, hidden := range []string{plan.TimeColumn, plan.SiteColumn} {
		if c := standIn(columns, hidden); c >= 0 {
			x.folded[hidden] = c
		}
	}
	return x
}

func (x *columnIndex) find(name string) (column int, exact bool) {
	if c, found := x.exact[name]; found {
		return c, true
	}
	x.scratch = x.scratch[:0]
	for i := range len(name) {
		b := name[i]
		if b >= 0x80 {
			x.scratch = append(x.scratch[:0], strings.ToLower(name)...)
			break
		}
		if b-'A' < 26 {
			b += 'a' - 'A'
		}
		x.scratch = append(x.scratch, b)
	}
	if c, found := x.folded[string(x.scratch)]; found {
		return c, false
	}
	return -1, false
}
