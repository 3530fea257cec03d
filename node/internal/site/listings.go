package site

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/machine"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/node/internal/results"
	"github.com/weir-stream/weir/node/internal/runtime"
)

// cores rounds away digits that are only noise.
func cores(c float64) float64 { return math.Round(c*1e6) / 1e6 }

// Queries lists the site's queries, by name. Of those that run on other nodes, it knows little.
func (s *Site) Queries() []client.Query {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := []client.Query{}
	for _, def := range s.defined.list(queryKind) {
		list = append(list, s.describe(def))
	}
	return list
}

func (s *Site) describe(def *definition) client.Query {
	role, _ := s.role(def)
	described := client.Query{
		Name: def.name, Site: s.config.Name, State: string(runtime.Starting), Sources: []client.Source{}, SQL: def.sql,
		Node: role.Owner, Backup: role.Backup,
	}
	switch q := s.homed[fold(def.name)]; {
	case q != nil && q.ID == def.ID && q.launched:
		q.describe(&described, s.config.NodeID)
		s.describePlacement(q, &described)
	case q != nil:
		described.Reason = "it is loading its state"
	case def.ID == 0:
		described.State, described.Reason = string(runtime.Failed), def.broken.Error()
	case role.Err != nil:
		described.Reason = role.Err.Error()
	default:
		described.Reason = "its node has not taken it up, or does not answer"
	}
	if role.Emptied != 0 {
		described.Warnings = append(described.Warnings, s.config.Name+": it lost its state and results when a node was removed by force")
	}
	return described
}

func (q *homedQuery) describe(into *client.Query, node string) {
	status := runtime.Status{State: runtime.Starting}
	if q.run != nil {
		status = q.status()
	}
	if q.away() {
		node = q.stay.at.node
	}
	switch trouble := q.log.Trouble(); {
	case q.failure != nil:
		status.State, status.Reason = runtime.Failed, q.failure.Error()
	case q.over && !q.ended:
		status.State, status.Reason = runtime.Starting, "it is moving to another node"
	case trouble != nil:
		into.SinkWaiting = true
		status.Reason = strings.TrimSuffix("its sink is waiting: "+trouble.Error()+"; "+status.Reason, "; ")
		fallthrough
	default:
		// It has not ended until its sink has everything.
		if !q.ended && (status.State == runtime.Finished || status.State == runtime.Failed) {
			status.State = runtime.Running
		}
	}
	into.State, into.SIC, into.LagMS, into.Reason = string(status.State), status.SIC, status.Lag.Std().Milliseconds(), status.Reason
	for _, src := range status.Sources {
		into.Sources = append(into.Sources, client.Source{
			Site: src.Site, Table: src.Table, Offered: src.Offered, Kept: src.Kept, Shed: src.Offered - src.Kept,
			Late: src.Late, Missed: src.Missed, Malformed: src.Malformed, Withheld: src.Withheld, CPU: cores(src.Cores), Resent: src.Resent, Reread: src.Reread,
			SIC: src.SIC, Reason: src.Reason, Uncounted: src.Uncounted,
		})
	}
	into.Operators = describeOperators(status.Operators, node)
	if c := status.Checkpoints; c.Count > 0 || c.Restore > 0 {
		into.Checkpoint = &client.Checkpoint{
			Bytes: int64(c.Bytes), StallMS: c.Stall.Milliseconds(), Count: c.Count, RestoreMS: c.Restore.Milliseconds(),
			TotalBytes: c.Total, ReceivedBytes: c.Received, StateBytes: c.State,
		}
		if c.Count > 0 {
			into.Checkpoint.AgeMS = time.Since(c.At).Milliseconds()
		}
	}
	q.warningsMu.Lock()
	defer q.warningsMu.Unlock()
	into.Warnings = slices.Clone(q.warnings)
}

// Results returns the results of a query that runs here, whether it reads live
// input, and a number that changes when it is replaced.
func (s *Site) Results(name string) (log *results.Log, live bool, generation uint64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch def, q := s.defined.get(queryKind, name), s.homed[fold(name)]; {
	case def == nil:
		return nil, false, 0, s.defined.notFound(queryKind, name)
	case def.ID == 0:
		return nil, false, 0, def.broken
	case q == nil || !q.launched:
		return nil, false, 0, client.ErrMoving
	default:
		return q.log, q.live(), q.ID + q.Restored, nil
	}
}

// Self describes this node.
func (s *Site) Self() client.Self {
	load, self := s.controller.Load(), client.Self{Site: s.config.Name}
	for _, node := range s.federation.Nodes() {
		if node.ID == s.config.NodeID {
			self.Node = describeNode(node)
		}
	}
	self.CPUUsed, self.CPUFixed, self.CPUDecoding = cores(load.Used), cores(load.Fixed), cores(load.Decoding)
	self.CPUSeconds, self.MemoryBytes = machine.CPUTime().Seconds(), machine.Resident()

	s.mu.Lock()
	defer s.mu.Unlock()
	self.Shedder, self.Guests = s.shedder, []client.Guests{}
	for _, name := range slices.Sorted(maps.Keys(s.members)) {
		if m := s.members[name]; m.guests > 0 {
			self.Guests = append(self.Guests, client.Guests{Site: name, Fragments: m.guests, CutOff: m.guests - m.connected, BacklogBytes: m.backlog.Used()})
		}
	}
	return self
}

func describeNode(node federation.Node) client.Node {
	described := client.Node{ID: node.ID, Role: node.Role, State: client.Unreachable, Address: node.Address, CPUBudget: node.Load.CPUBudget}
	if node.Up {
		described.State, described.CPUUsed = client.Up, cores(node.Load.CPUUsed)
	}
	return described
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
			table.Connector, table.MinGroupRows = def.table.Traits().Connector, def.sharing().MinGroupRows
			table.SinkOnly = def.table.Traits().SinkOnly
			table.Live = table.Live && !table.SinkOnly
			for _, site := range def.table.Traits().Share {
				table.Share = append(table.Share, def.table.Hide(site))
			}
		}
		role, _ := s.role(def)
		table.Node, table.Backup = role.Owner, role.Backup
		tables = append(tables, table)
	}
	for _, x := range d.defined.shared() {
		if x.view != nil {
			view := describeTable(x.named.name, d.self, x.view.Schema)
			view.Connector, view.Share, view.MinGroupRows = string(viewKind), x.named.viewSharing.Sites, x.minGroupRows()
			tables = append(tables, view)
		}
	}
	for site, offers := range d.remote {
		for _, o := range offers {
			table := describeTable(o.Name, site, o.Schema)
			table.MinGroupRows = o.MinGroupRows
			tables = append(tables, table)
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
