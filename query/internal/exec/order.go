package exec

import (
	"cmp"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// ordering compares rows.
type ordering []plan.SortKey

// compare orders row i of a and row j of b, which have the same types.
func (o ordering) compare(a *batch.Batch, i int32, b *batch.Batch, j int32) int {
	for _, key := range o {
		x, y := a.Columns[key.Column], b.Columns[key.Column]
		xNull, yNull := x.IsNull(int(i)), y.IsNull(int(j))
		var order int
		switch {
		case xNull && yNull:
		case xNull || yNull:
			if xNull == key.NullsFirst {
				return -1
			}
			return 1
		case x.Type.InTexts():
			order = strings.Compare(x.Texts[i], y.Texts[j])
		default:
			order = cmp.Compare(state.NumberKey(x, i), state.NumberKey(y, j))
		}
		if order != 0 && key.Descending {
			return -order
		}
		if order != 0 {
			return order
		}
	}
	return 0
}
