package runtime

import (
	"slices"

	"github.com/weir-stream/weir/internal/batch"
)

// pace holds back inlets whose rows would only pile up in a query's state: all
// others until the static tables of lookups are in, and a finite table that is
// ahead of another in time. Inlets on one table share a feed and so move as one,
// and the table that is furthest behind is never held, so there is no deadlock.
type pace struct {
	tables []pacedTable
	// loading says that a static table is still being read.
	loading bool
	slowest batch.Time
}

type pacedTable struct {
	site, name string
	open       bool
	reached    batch.Time
}

func (p *pace) add(in *Inlet) {
	if in.source.Live || in.scan.Static || in.scan.Time < 0 {
		return
	}
	in.paced = slices.IndexFunc(p.tables, func(t pacedTable) bool { return t.site == in.source.Site && t.name == in.scan.Table })
	if in.paced < 0 {
		in.paced = len(p.tables)
		p.tables = append(p.tables, pacedTable{site: in.source.Site, name: in.scan.Table})
	}
}

func (p *pace) survey(inlets []*Inlet) {
	p.loading, p.slowest = false, batch.MaxTime
	for i := range p.tables {
		p.tables[i].open, p.tables[i].reached = false, batch.MinTime
	}
	for _, in := range inlets {
		p.loading = p.loading || in.scan.Static && !in.over()
		if in.paced >= 0 && in.link == connected && !in.over() {
			table := &p.tables[in.paced]
			table.open, table.reached = true, max(table.reached, in.latest.watermark)
		}
	}
	for _, table := range p.tables {
		if table.open {
			p.slowest = min(p.slowest, table.reached)
		}
	}
}

func (p *pace) holds(in *Inlet) bool {
	switch {
	case in.link != connected:
		return false
	case p.loading:
		return !in.scan.Static
	default:
		return in.paced >= 0 && p.tables[in.paced].reached > p.slowest
	}
}
