package decode

import (
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
)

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
