package site

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/node/internal/connector"
	"github.com/weir-stream/weir/node/internal/replica"
	"github.com/weir-stream/weir/query"
	"github.com/weir-stream/weir/storage"
)

// recordVersion is the version of a stored definition.
const recordVersion = 2

// What the catalog holds besides definitions.
const (
	// editionKind has one entry, which rises with each deployment.
	editionKind storage.Kind = "site/edition"
	editionName string       = "latest"
	// failureKind has an entry, under its unit's name, for each query that has failed.
	failureKind storage.Kind = "site/failure"
)

// record is a definition as the catalog holds it.
type record struct {
	Version int     `json:"version"`
	Name    string  `json:"name"`
	SQL     string  `json:"sql"`
	Planned planned `json:"planned,omitzero"`
	// Plan outlives changes to the planner, since the query's state fits no other.
	Plan json.RawMessage `json:"plan,omitempty"`
	// Inferred are a table's columns, if it declares none.
	Inferred []batch.Column `json:"inferred,omitempty"`
	// Function is what a function's module describes.
	Function *plan.Function `json:"function,omitempty"`
	identity
}

func entry(kind storage.Kind, name string, value []byte) storage.Entry {
	return storage.Entry{Kind: kind, Name: name, Value: value}
}

func (d *definition) encode() (err error) {
	r := record{Version: recordVersion, Name: d.name, SQL: d.sql, Planned: d.planned, Function: d.function, identity: d.identity}
	if d.table != nil && d.table.Inferred() {
		r.Inferred = d.table.Schema().Columns
	}
	// A literal that JSON cannot hold, such as NaN, leaves the query to be planned at each start.
	if text, err := json.Marshal(d.plan); d.plan != nil && err == nil && !bytes.Contains(text, []byte(`\ufffd`)) {
		r.Plan = text
	}
	d.stored, err = json.Marshal(r)
	return err
}

func decodeRecord(e storage.Entry) (r record, err error) {
	switch err := json.Unmarshal(e.Value, &r); {
	case r.Version > recordVersion:
		return r, fmt.Errorf("%s %q was stored by a newer weir (format %d, and this one reads %d): upgrade weir", e.Kind, e.Name, r.Version, recordVersion)
	case err != nil:
		return r, fmt.Errorf("the catalog's entry for the %s %q cannot be read (%w): upgrade weir, or restore the site from a backup", e.Kind, e.Name, err)
	case r.Version < recordVersion:
		return r, fmt.Errorf("%s %q was stored before weir's first release (format %d, and this weir reads %d): choose another folder with --data",
			e.Kind, e.Name, r.Version, recordVersion)
	}
	return r, nil
}

func editionEntry(edition uint64) storage.Entry {
	return entry(editionKind, editionName, strconv.AppendUint(nil, edition, 10))
}

// store makes the catalog hold a draft's definitions, unless another deployment has come between.
func (s *Site) store(ctx context.Context, d *draft) error {
	// An edition follows the clock, so that a site which is restored from a backup still moves on.
	edition := max(d.edition+1, uint64(max(0, time.Now().UnixMilli())))
	changes := slices.Clone(d.also)
	var placed []replica.Unit
	for key, old := range d.before {
		def := d.defined[key]
		if def == nil {
			changes = append(changes, storage.Change{Entry: entry(storage.Kind(key.kind), key.name, nil), Delete: true})
		}
		if old.ID != 0 && (def == nil || def.ID != old.ID) {
			changes = append(changes, replica.Remove(old.unit()), storage.Change{Entry: entry(failureKind, old.unit(), nil), Delete: true})
		}
	}
	for key, def := range d.defined {
		old := d.before[key]
		if old == def {
			continue
		}
		if key.kind != queryKind || old == nil || old.ID != def.ID {
			def.Edition = edition
		}
		if err := def.encode(); err != nil {
			return err
		}
		changes = append(changes, storage.Change{Entry: entry(storage.Kind(key.kind), key.name, def.stored)})
		if def.ID != 0 && (old == nil || old.ID != def.ID) {
			placed = append(placed, replica.Unit{Name: def.unit(), Prefer: def.Node, Hot: def.plan != nil && def.plan.Replicas > 1})
		}
	}
	if len(changes) == 0 {
		return nil
	}
	modules, err := s.moduleChanges(d)
	if err != nil {
		return err
	}
	changes = append(changes, modules...)
	s.setDraft(ctx, d)
	ctx, span := s.config.Tracer.Start(ctx, "store in catalog")
	defer span.End()
	unchanged := storage.Change{Entry: editionEntry(d.edition), Check: true, Delete: d.edition == 0}
	changes = append([]storage.Change{unchanged, {Entry: editionEntry(edition)}}, changes...)
	if err := s.config.Catalog.Apply(ctx, append(changes, s.config.Keeper.Place(placed...)...)...); err != nil {
		return err
	}
	d.edition = edition
	return nil
}

// load returns what the catalog holds, reusing the definitions that it is given.
// One that no longer works is kept and reported, and stops no other.
func (s *Site) load(known ...definitions) (defined definitions, edition uint64, err error) {
	defined = definitions{}
entries:
	for _, e := range s.config.Catalog.List(editionKind, storage.Kind(tableKind), storage.Kind(viewKind), storage.Kind(functionKind), storage.Kind(queryKind)) {
		if e.Kind == editionKind {
			edition, _ = strconv.ParseUint(string(e.Value), 10, 64) // Only store writes it.
			continue
		}
		key := definitionKey{kind(e.Kind), e.Name}
		for _, set := range known {
			if def := set[key]; def != nil && bytes.Equal(def.stored, e.Value) {
				defined[key] = def
				continue entries
			}
		}
		r, err := decodeRecord(e)
		if err != nil {
			return nil, 0, err
		}
		def := &definition{kind: key.kind, name: r.Name, sql: r.SQL, planned: r.Planned, function: r.Function, identity: r.identity, stored: e.Value}
		if def.broken = s.revive(def, r); def.broken != nil {
			s.config.Log.Warn("could not bring back a "+string(def.kind), "name", def.name, "error", def.broken)
		}
		defined[key] = def
	}
	return defined, edition, nil
}

// revive touches no file that it has a schema for, since that may be on another node.
func (s *Site) revive(def *definition, r record) error {
	statements, err := query.Parse(def.sql)
	if err != nil {
		return err
	}
	if len(statements) != 1 {
		return fmt.Errorf("the catalog holds %d statements for it, not one", len(statements))
	}
	statement := &statements[0]
	switch def.setText(statement); {
	case def.kind == viewKind, def.kind == functionKind:
		def.viewSharing, err = connector.ViewSharing(statement.Options, s.config.Files)
	case def.kind == tableKind && len(r.Inferred) > 0:
		def.table, err = connector.DefineInferred(*statement.Table, s.config.Files, r.Inferred)
	case def.kind == tableKind:
		def.table, err = connector.Define(*statement.Table, s.config.Files)
	default:
		def.files = map[string]*connector.Table{}
		for path, schema := range def.planned.Files {
			file := plan.Table{Name: path, Options: []plan.Option{{Key: "path", Value: path}}}
			if def.files[path], err = connector.DefineInferred(file, s.config.Files, schema.Columns); err != nil {
				return err
			}
		}
		if r.Plan != nil {
			return json.Unmarshal(r.Plan, &def.plan)
		}
		def.plan, err = statement.Plan(def.planned)
	}
	return err
}

// noteFailure tells the site's other nodes whether deploying a query again should restart it.
func (s *Site) noteFailure(def *definition, failed bool) {
	if s.config.Catalog == nil {
		return
	}
	def = s.latest(def)
	if _, noted := s.config.Catalog.Get(failureKind, def.unit()); noted == failed {
		return
	}
	s.running.Go(func() {
		// Without the note, the query can still be dropped and deployed.
		_ = s.config.Catalog.Apply(s.ctx,
			storage.Change{Entry: entry(storage.Kind(queryKind), fold(def.name), def.stored), Check: true},
			storage.Change{Entry: entry(failureKind, def.unit(), []byte{recordVersion}), Delete: !failed})
	})
}
