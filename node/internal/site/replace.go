package site

import (
	"encoding/json"
	"fmt"

	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/node/internal/connector"
)

var errAmended = passing("the query is being replaced")

// succeed lets a query go on with the state, results and sources of the one that it
// replaces, if its plan allows. Otherwise it warns of what is lost.
func (d *draft) succeed(old, def *definition) {
	if old.broken != nil || d.hasFailed(old) || d.oneOff {
		return
	}
	difference := def.plan.Succeeds(old.plan)
	switch {
	case old.name != def.name:
		difference = "its name is written another way"
	case onlyRescales(old.plan, def.plan):
		def.identity = old.identity
		return
	case difference == "" && old.live():
		def.identity = old.identity
		def.Amendment++
		return
	}
	if old.live() {
		warning := def.name + " starts afresh, without its state or its kept results"
		if sink := d.localTable(def.plan.Sink); sink != nil && sink.Traits().Connector == "file" {
			warning += ", and replaces what " + def.plan.Sink + " holds"
		}
		d.warnings = append(d.warnings, warning+": "+difference)
	}
}

// redirect has a query start again from its last checkpoint, with a table that is about to replace its sink.
func (d *draft) redirect(writer *definition, sink *connector.Table) error {
	if d.oneOff || writer.broken != nil || !writer.live() {
		return fmt.Errorf("query %q writes to this table; drop it first", writer.name)
	}
	if old := d.localTable(writer.plan.Sink); old == nil || !sink.Redirects(old) {
		return fmt.Errorf("query %q writes to this table, and can go on only with the same columns and the same connector to another system; drop it first", writer.name)
	}
	if err := sink.CheckSink(); err != nil {
		return blameInput(err)
	}
	if before := d.before.get(queryKind, writer.name); before == nil || before.ID != writer.ID || before.Amendment != writer.Amendment {
		return nil // This deployment starts it anyway.
	}
	amended := &definition{
		kind: queryKind, name: writer.name, sql: writer.sql, canonical: writer.canonical, revision: writer.revision,
		identity: writer.identity, plan: writer.plan, planned: writer.planned, files: writer.files,
	}
	amended.Amendment++
	d.defined[definitionKey{queryKind, fold(writer.name)}] = amended
	return nil
}

// onlyRescales reports whether two plans differ in parallelism or placement alone, which needs no restart.
func onlyRescales(old, now *plan.Query) bool {
	pinned := *old
	pinned.Parallelism, pinned.Placement = now.Parallelism, now.Placement
	return (old.Parallelism != now.Parallelism || old.Placement != now.Placement) && plan.Same(&pinned, now)
}

// amend brings a guest up to a request of the same query, and reports whether it can go on.
// If not, what it has kept is of no use, and a new guest reads the table again from the
// home's bookmark. The caller holds s.mu.
func (s *Site) amend(g *guest, request fragmentRequest) bool {
	if request.Amendment == g.Request.Amendment {
		return true
	}
	if !plan.Same(request.Fragment, g.Request.Fragment) {
		s.evict(g, errAmended)
		return false
	}
	g.Request.Amendment, g.Request.Options = request.Amendment, request.Options
	g.outlet.StopCursor()
	if value, err := json.Marshal(g.guestRecord); err == nil && g.id != 0 {
		g.holding.shard.Commit(shard.Batch{{Key: shard.Key(shard.Readers, g.id), Value: value}}, nil)
	}
	return true
}
