package site

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/node/internal/connector"
	"github.com/weir-stream/weir/query"
)

func (d *draft) defineTable(def *definition, s *query.Statement) error {
	source, err := connector.Define(*s.Table, d.env())
	if err != nil {
		return blameInput(err)
	}
	def.table = source
	d.identifyTable(def)
	if traits := source.Traits(); len(traits.Share) > 0 || traits.Paced {
		if err := source.Check(); err != nil {
			return &inputError{err}
		}
	}
	o := offer{Name: def.name, Schema: source.Schema(), site: d.self}
	for _, user := range d.usersOf(def.name) {
		for i := range user.plan.Fragments {
			scan := &user.plan.Fragments[i].Scan
			if err := checkFit(scan, o); err != nil && d.readsHere(scan, def.name) {
				return fmt.Errorf("query %q would break (%w); drop it first", user.name, err)
			}
		}
		if fold(user.plan.Sink) == fold(def.name) {
			if err := d.redirect(user, source); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *draft) identifyTable(def *definition) {
	traits := def.table.Traits()
	old := d.defined.get(tableKind, def.name)
	continues := old != nil && old.table != nil && def.table.Continues(old.table)
	defer def.grant(old, continues)
	switch {
	case continues:
		def.identity = old.identity
	case !traits.SinkOnly:
		if def.identity = newIdentity(); traits.Connector == "file" {
			def.Node = d.site.config.NodeID
		}
	}
}

func (d *draft) defineView(def *definition, s *query.Statement) error {
	if _, err := s.Plan(newResolver(d)); err != nil {
		return err
	}
	return d.shareView(def, s)
}

func (d *draft) defineQuery(def *definition, s *query.Statement) error {
	if err := d.planQuery(def, s); err != nil {
		return err
	}
	if old := d.defined.get(queryKind, def.name); old != nil {
		d.succeed(old, def)
	}
	return d.checkQuery(def)
}

func (d *draft) planQuery(def *definition, s *query.Statement) (err error) {
	r := newResolver(d)
	def.plan, err = s.Plan(r)
	if err != nil {
		return cmp.Or(r.refused, err)
	}
	def.planned, def.files, def.identity = r.planned, r.files, newIdentity()
	if len(def.files) > 0 {
		def.Node = d.site.config.NodeID
	} else if sink := d.defined.get(tableKind, def.plan.Sink); sink != nil {
		def.Node = sink.Node
	}
	if d.oneOff {
		def.plan.Options.Checkpoint = 0
	}
	return nil
}

// checkQuery finds what would make a query fail as soon as it started.
func (d *draft) checkQuery(def *definition) error {
	for i := range def.plan.Fragments {
		scan := &def.plan.Fragments[i].Scan
		if scan.File {
			continue
		}
		for _, o := range d.find(scan.Site, scan.Table) {
			if err := checkFit(scan, o); err != nil {
				return fmt.Errorf("%w; make the tables match, or read one site's as SITE.%s", err, o.Name)
			}
			if err := checkTerms(&def.plan.Fragments[i], o); err != nil {
				return err
			}
		}
		if !d.readsHere(scan, scan.Table) {
			continue
		}
		if table := d.localTable(scan.Table); table != nil && d.writerOf(scan.Table) == nil && d.hasFilesOf(scan.Table) {
			if err := table.Check(); err != nil {
				return &inputError{err}
			}
		}
	}
	return cmp.Or(d.checkPin(def), d.checkSink(def))
}

// hasFilesOf reports whether a table's files should be on this node.
func (d *draft) hasFilesOf(table string) bool {
	return d.defined.get(tableKind, table).Node == d.site.config.NodeID
}

func (d *draft) checkSink(def *definition) error {
	if def.plan.Sink == "" {
		return nil
	}
	sink := d.localTable(def.plan.Sink)
	if err := sink.CheckSink(); err != nil {
		return blameInput(err)
	}
	for i := range def.plan.Fragments {
		scan := &def.plan.Fragments[i].Scan
		read := def.files[scan.Table]
		if d.readsHere(scan, scan.Table) {
			read = d.localTable(d.defined.beneath(scan.Table))
		}
		if read != nil && read.ReadsFileOf(sink) {
			return fmt.Errorf("writing %q would replace a file that the query reads as %q; give it another path", def.plan.Sink, scan.Table)
		}
	}
	other := d.writerOf(def.plan.Sink)
	if other != nil && fold(other.name) != fold(def.name) && sink.Traits().Connector != "stdout" {
		return fmt.Errorf("%q already writes to %q; join the two with UNION ALL, or give each a table", other.name, def.plan.Sink)
	}
	return nil
}

func (d directory) localTable(name string) *connector.Table {
	if def := d.defined.get(tableKind, name); def != nil {
		return def.table
	}
	return nil
}

func (d directory) readsHere(scan *plan.Scan, table string) bool {
	return !scan.File && fold(scan.Table) == fold(table) && (scan.Site == "" || d.resolve(scan.Site) == d.self)
}

// usersOf returns the queries that read or write one of this site's tables.
func (d directory) usersOf(table string) []*definition {
	if d.defined.get(tableKind, table) == nil {
		return nil
	}
	return slices.DeleteFunc(d.defined.list(queryKind), func(def *definition) bool {
		return def.plan == nil || fold(def.plan.Sink) != fold(table) &&
			!slices.ContainsFunc(def.plan.Fragments, func(f plan.Fragment) bool { return d.readsHere(&f.Scan, table) })
	})
}

func (d directory) writerOf(table string) *definition {
	for _, def := range d.defined {
		if def.plan != nil && def.plan.Sink != "" && fold(def.plan.Sink) == fold(table) {
			return def
		}
	}
	return nil
}

// warnOfMissingFiles notes new tables that can be neither read nor explained as sinks.
func (d *draft) warnOfMissingFiles() {
	for _, def := range d.defined.list(tableKind) {
		if d.before.get(tableKind, def.name) == def || def.table.Traits().SinkOnly || d.writerOf(def.name) != nil {
			continue
		}
		if err := def.table.Check(); err != nil {
			d.warnings = append(d.warnings, fmt.Sprintf("unless %s is a sink: %v", def.name, err))
		}
	}
}

// warnOfOldViews notes queries that go on with a view which this deployment changed.
func (d *draft) warnOfOldViews() {
	const named = 5
	var stale []string
	for _, def := range d.defined.list(queryKind) {
		for name, sql := range def.planned.Views {
			view := d.defined.get(viewKind, name)
			if view != d.before.get(viewKind, name) && (view == nil || view.sql != sql) {
				stale = append(stale, def.name)
				break
			}
		}
	}
	if len(stale) > named {
		stale = append(stale[:named], fmt.Sprintf("and %d more", len(stale)-named))
	}
	if len(stale) > 0 {
		d.warnings = append(d.warnings, "a query keeps the views that it began with, until CREATE OR REPLACE QUERY: "+strings.Join(stale, ", "))
	}
}
