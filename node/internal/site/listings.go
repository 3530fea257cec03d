package site

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/machine"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/node/internal/results"
	"github.com/weir-stream/weir/node/internal/runtime"
)

// soleRole is the role of the one node that a site has.
const soleRole = "leader"

// cores rounds away digits that are only noise.
func cores(c float64) float64 { return math.Round(c*1e6) / 1e6 }

// Queries lists the queries whose home is here, by name.
func (s *Site) Queries() []client.Query {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := make([]client.Query, 0, len(s.homed))
	for _, name := range slices.Sorted(maps.Keys(s.homed)) {
		list = append(list, s.describe(s.homed[name]))
	}
	return list
}

func (s *Site) describe(q *homedQuery) client.Query {
	status := runtime.Status{State: runtime.Finished, Reason: "it finished before the node was restarted, so its figures are gone"}
	if q.run != nil {
		status = q.run.Status()
	}
	if q.failure != nil {
		status.State, status.Reason = runtime.Failed, q.failure.Error()
	}
	described := client.Query{
		Name: q.name, Site: s.config.Name, State: string(status.State), SIC: status.SIC,
		LagMS: status.Lag.Std().Milliseconds(), Reason: status.Reason, Sources: []client.Source{}, SQL: q.sql,
	}
	for _, src := range status.Sources {
		described.Sources = append(described.Sources, client.Source{
			Site: src.Site, Table: src.Table, Offered: src.Offered, Kept: src.Kept, Shed: src.Offered - src.Kept,
			Late: src.Late, Missed: src.Missed, Malformed: src.Malformed, CPU: cores(src.Cores),
		})
	}
	q.warningsMu.Lock()
	defer q.warningsMu.Unlock()
	described.Warnings = slices.Clone(q.warnings)
	return described
}

// Results returns a query's results, and whether it reads live input.
func (s *Site) Results(name string) (log *results.Log, live bool, generation uint64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.homed[fold(name)]
	if q == nil {
		return nil, false, 0, s.defined.notFound(queryKind, name)
	}
	return q.log, q.live(), q.id, nil
}

// Self describes this node.
func (s *Site) Self() client.Self {
	load := s.controller.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	return client.Self{
		Node:        client.Node{ID: s.config.NodeID, Role: soleRole, State: client.Up, CPUBudget: s.config.Cores, CPUUsed: cores(load.Used)},
		Site:        s.config.Name,
		Shedder:     s.shedder,
		CPUFixed:    cores(load.Fixed),
		CPUDecoding: cores(load.Decoding),
		CPUSeconds:  machine.CPUTime().Seconds(),
		MemoryBytes: machine.Resident(),
	}
}

// Sites lists the federation, this site included, by name.
func (s *Site) Sites() []client.Site {
	sites := []client.Site{{Name: s.config.Name, State: client.Up, Nodes: []client.Node{s.Self().Node}}}
	for _, member := range s.federation.Members() {
		site := client.Site{Name: member.Site, State: client.Unreachable}
		for _, n := range member.Nodes {
			node := client.Node{ID: n.ID, Role: n.Role, State: client.Unreachable, CPUBudget: n.Load.CPUBudget}
			if n.Up {
				site.State, node.State, node.CPUUsed = client.Up, client.Up, cores(n.Load.CPUUsed)
			}
			site.Nodes = append(site.Nodes, node)
		}
		sites = append(sites, site)
	}
	slices.SortFunc(sites, func(a, b client.Site) int { return cmp.Compare(a.Name, b.Name) })
	return sites
}

// Tables lists this site's tables and those shared with it, by name and site.
func (s *Site) Tables() []client.Table {
	s.mu.Lock()
	d := s.directory()
	s.mu.Unlock()
	tables := []client.Table{}
	for _, def := range d.defined.list(tableKind) {
		table := describeTable(def.name, d.self, plan.Schema{})
		if def.table != nil {
			table = describeTable(def.name, d.self, def.table.Schema())
			table.Connector, table.Share = def.table.Traits().Connector, def.table.Traits().Share
		}
		tables = append(tables, table)
	}
	for site, offers := range d.remote {
		for _, o := range offers {
			tables = append(tables, describeTable(o.Name, site, o.Schema))
		}
	}
	slices.SortFunc(tables, func(a, b client.Table) int {
		return cmp.Or(cmp.Compare(fold(a.Name), fold(b.Name)), cmp.Compare(a.Site, b.Site))
	})
	return tables
}

func describeTable(name, site string, schema plan.Schema) client.Table {
	table := client.Table{Name: name, Site: site, Live: schema.Live, Columns: []client.Column{}}
	for _, column := range schema.Columns {
		table.Columns = append(table.Columns, client.Column{Name: column.Name, Type: column.Type.String()})
	}
	return table
}
