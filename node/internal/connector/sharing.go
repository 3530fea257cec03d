package connector

import (
	"cmp"
	"math"

	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/suggest"
)

// Sharing says who may read a table or view, and how.
type Sharing struct {
	// Sites holds their names, or only "all".
	Sites []string
	// MinGroupRows is the least rows in an aggregate that leaves the site, or 0 if rows may.
	MinGroupRows int64
}

// Sharing returns what the table's options say.
func (t *Table) Sharing() Sharing { return Sharing{t.traits.Share, t.traits.MinGroupRows} }

// ViewSharing reads the options of a view. Wrong ones give a *plan.OptionError.
func ViewSharing(written []plan.Option, env Env) (Sharing, error) {
	o := readOptions(written, env)
	for _, option := range o.list {
		if known := []string{"share", "min_group_rows"}; option.Key != known[0] && option.Key != known[1] {
			o.fail(option.Key, "unknown option %s%s", format.Quote(option.Key),
				cmp.Or(suggest.Hint(option.Key, known), "; a view takes share and min_group_rows"))
		}
	}
	return Sharing{o.share(), o.minGroupRows()}, o.err
}

func (o *options) minGroupRows() int64 { return o.number("min_group_rows", 2, math.MaxInt32) }
