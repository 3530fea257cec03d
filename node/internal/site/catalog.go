package site

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/weir-stream/weir/node/internal/connector"
	"github.com/weir-stream/weir/node/internal/runtime"
	"github.com/weir-stream/weir/query"
	"github.com/weir-stream/weir/storage"
)

// recordVersion is the version of a stored definition.
const recordVersion = 1

// record is a definition as the catalog holds it.
type record struct {
	Version int     `json:"version"`
	Name    string  `json:"name"`
	SQL     string  `json:"sql"`
	Planned planned `json:"planned,omitzero"`
	// Finished marks a query that has written all of its sink, which running it again could only harm.
	Finished bool `json:"finished,omitempty"`
}

func (d *definition) stored(finished bool) (storage.Change, error) {
	value, err := json.Marshal(record{Version: recordVersion, Name: d.name, SQL: d.sql, Planned: d.planned, Finished: finished})
	return storage.Change{Entry: storage.Entry{Kind: storage.Kind(d.kind), Name: fold(d.name), Value: value}}, err
}

// recordFinished notes in the catalog the queries that have completed their sinks.
func (s *Site) recordFinished(ctx context.Context) {
	// Rounds must not wait for a deployment; the next one will do.
	if s.config.Catalog == nil || !s.deploying.TryLock() {
		return
	}
	defer s.deploying.Unlock()
	var changes []storage.Change
	s.mu.Lock()
	for _, q := range s.completed {
		if change, err := q.stored(true); err == nil && s.defined.get(queryKind, q.name) == q {
			changes = append(changes, change)
		}
	}
	s.completed = nil
	s.mu.Unlock()
	if err := s.config.Catalog.Apply(ctx, changes...); err != nil {
		s.config.Log.Warn("finished queries will run again after a restart", "error", err)
	}
}

// store makes the catalog go from one set of definitions to another.
func (s *Site) store(ctx context.Context, before, after definitions) error {
	var changes []storage.Change
	for key := range before {
		if after[key] == nil {
			changes = append(changes, storage.Change{Entry: storage.Entry{Kind: storage.Kind(key.kind), Name: key.name}, Delete: true})
		}
	}
	for key, def := range after {
		if before[key] == def {
			continue
		}
		change, err := def.stored(false)
		if err != nil {
			return err
		}
		changes = append(changes, change)
	}
	if len(changes) == 0 {
		return nil
	}
	ctx, span := s.config.Tracer.Start(ctx, "store in catalog")
	defer span.End()
	return s.config.Catalog.Apply(ctx, changes...)
}

// restore defines and starts what the catalog holds. A definition that no longer
// works, say because its file has gone, is kept and reported, and stops no other.
func (s *Site) restore(ctx context.Context) error {
	if s.config.Catalog == nil {
		return nil
	}
	defined := definitions{}
	for _, k := range []kind{tableKind, viewKind, queryKind} {
		for _, entry := range s.config.Catalog.List(storage.Kind(k)) {
			var r record
			if err := json.Unmarshal(entry.Value, &r); err != nil || r.Version > recordVersion {
				return fmt.Errorf("%s %q was stored by a newer weir (format %d, and this one reads %d): upgrade weir", k, entry.Name, r.Version, recordVersion)
			}
			def := &definition{kind: k, name: r.Name, sql: r.SQL, planned: r.Planned, finished: r.Finished}
			if def.broken = s.revive(def); def.broken != nil {
				s.config.Log.Warn("could not bring back a "+string(k), "name", def.name, "error", def.broken)
			}
			defined[definitionKey{k, entry.Name}] = def
		}
	}
	var queries []*homedQuery
	for _, def := range defined.list(queryKind) {
		queries = append(queries, s.prepare(def, defined, true))
	}
	if len(queries) > 0 {
		s.config.Log.Warn("queries start afresh: their state, and live rows that came while the node was down, are not kept", "queries", len(queries))
	}
	s.mu.Lock()
	s.defined = defined
	s.launch(ctx, queries)
	s.mu.Unlock()
	return s.advertise(defined)
}

func (s *Site) revive(def *definition) error {
	statements, err := query.Parse(def.sql)
	if err != nil {
		return err
	}
	if len(statements) != 1 {
		return fmt.Errorf("the catalog holds %d statements for it, not one", len(statements))
	}
	statement := &statements[0]
	def.canonical = statement.Canonical
	switch def.kind {
	case tableKind:
		source, err := connector.Define(*statement.Table, s.config.Files)
		if err != nil {
			return err
		}
		def.table = s.engine.NewTable(def.name, source)
	case queryKind:
		def.files = map[string]*runtime.Table{}
		for path := range def.planned.Files {
			source, err := connector.FromPath(path, s.config.Files)
			if err != nil {
				return err
			}
			def.files[path] = s.engine.NewTable(path, source)
		}
		def.plan, err = statement.Plan(def.planned)
	}
	return err
}
