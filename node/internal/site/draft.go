package site

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/suggest"
	"github.com/weir-stream/weir/query"
	"github.com/weir-stream/weir/storage"
)

// maxDefinitions bounds a site's tables, views and queries together.
const maxDefinitions = 16384

// What a statement can come to.
const (
	created   = "created"
	replaced  = "replaced"
	unchanged = "unchanged"
	dropped   = "dropped"
	absent    = "absent"
)

// Script is SQL text, and the name by which errors refer to it, if any.
type Script struct{ Name, Text string }

// draft is a site's definitions as they will be if a deployment succeeds.
type draft struct {
	directory
	site *Site
	// before is the catalog's edition that it began from.
	before  definitions
	edition uint64
	// oneOff says that the statements are run once and not kept, as in `weir run`.
	oneOff bool
	// forManager says that they are those of the site that manages this one, and also is stored with them.
	forManager bool
	also       []storage.Change
	// failed says, by folded name, which of this node's queries have.
	failed  map[string]bool
	changes []client.Change
	// queries are the new ones, in order.
	queries  []*definition
	warnings []string
}

func (s *Site) newDraft(oneOff bool) *draft {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := &draft{directory: s.directory(), site: s, oneOff: oneOff, failed: map[string]bool{}}
	d.before, d.edition, d.defined = d.defined, s.edition, maps.Clone(d.defined)
	for name, q := range s.homed {
		d.failed[name] = q.failure != nil
	}
	return d
}

// hasFailed reports whether deploying a query again should restart it.
func (d *draft) hasFailed(def *definition) bool {
	failed, known := d.failed[fold(def.name)]
	if catalog := d.site.config.Catalog; !known && catalog != nil {
		_, failed = catalog.Get(failureKind, def.unit())
	}
	return def.kind == queryKind && failed && def == d.before.get(queryKind, def.name)
}

// applyScripts applies statements in order. It checks the syntax of all first.
func (d *draft) applyScripts(scripts []Script) error {
	parsed := make([][]query.Statement, len(scripts))
	for i, script := range scripts {
		var err error
		if parsed[i], err = query.Parse(script.Text); err != nil {
			return inScript(script, err)
		}
	}
	return d.applyParsed(scripts, parsed)
}

func (d *draft) applyParsed(scripts []Script, parsed [][]query.Statement) error {
	for i, statements := range parsed {
		for j := range statements {
			err := d.apply(&statements[j])
			if input, isInput := errors.AsType[*inputError](err); isInput {
				return input.error
			} else if err != nil {
				return inScript(scripts[i], statements[j].Blame(err))
			}
		}
	}
	if len(d.changes) == 0 {
		return ErrNoStatements
	}
	d.queries = slices.DeleteFunc(d.queries, func(def *definition) bool { return d.defined.get(queryKind, def.name) != def })
	return nil
}

// ErrNoStatements is the error for text that holds only space and comments.
var ErrNoStatements = errors.New("there are no statements: give some SQL, such as SELECT * FROM 'data.csv'")

func inScript(script Script, err error) error {
	if script.Name == "" {
		return err
	}
	return fmt.Errorf("%s: %w", script.Name, err)
}

func (d *draft) apply(s *query.Statement) error {
	switch s.Kind {
	case plan.CreateTable:
		return d.create(tableKind, s, d.defineTable)
	case plan.CreateView:
		return d.create(viewKind, s, d.defineView)
	case plan.CreateQuery:
		return d.create(queryKind, s, d.defineQuery)
	case plan.CreateFunction:
		return d.create(functionKind, s, d.defineFunction)
	case plan.DropFunction:
		return d.drop(functionKind, s.Name, s.IfExists)
	case plan.BareQuery:
		return d.createUnnamed(s)
	case plan.DropTable:
		return d.drop(tableKind, s.Name, s.IfExists)
	case plan.DropView:
		return d.drop(viewKind, s.Name, s.IfExists)
	case plan.DropQuery:
		return d.drop(queryKind, s.Name, s.IfExists)
	default:
		return errors.New("this statement cannot be deployed")
	}
}

func (d *draft) create(k kind, s *query.Statement, define func(*definition, *query.Statement) error) error {
	def := &definition{kind: k, name: s.Name}
	def.setText(s)
	old := d.defined.get(k, s.Name)
	same := old != nil && old.canonical == def.canonical
	switch {
	case old != nil && (s.IfNotExists || same) && old.broken == nil && !d.hasFailed(old) && !d.outdated(old, s):
		d.changes = append(d.changes, client.Change{Kind: string(k), Name: old.name, Action: unchanged})
		return nil
	case old != nil && !same && !s.Replace:
		return fmt.Errorf("%s %q exists with another definition; use CREATE OR REPLACE, or DROP it first", k, old.name)
	case k == tableKind && d.defined.get(viewKind, s.Name) != nil, k == viewKind && d.defined.get(tableKind, s.Name) != nil:
		return fmt.Errorf("a table and a view cannot both be called %q", s.Name)
	}
	if err := define(def, s); err != nil {
		return err
	}
	reads := func(user *definition) bool { return fold(user.plan.Sink) != fold(def.name) }
	if old != nil && k == tableKind && old.ID != def.ID && slices.ContainsFunc(d.usersOf(def.name), reads) {
		d.warnings = append(d.warnings, "queries that read "+def.name+" start afresh on the new table, without what they had not read of the old one")
	}
	return d.put(def)
}

// outdated reports whether replacing a query would give it views or functions that have since changed, or move code that is refused.
func (d *draft) outdated(old *definition, s *query.Statement) bool {
	for name, sql := range old.planned.Views {
		if view := d.defined.get(viewKind, name); s.Replace && (view == nil || view.sql != sql) {
			return true
		}
	}
	return s.Replace && (d.defined.hasOldFunctions(old) || d.codeIsRefused(old))
}

func (d *draft) put(def *definition) error {
	action, old := replaced, d.defined.get(def.kind, def.name)
	if old == nil {
		if action = created; len(d.defined) >= maxDefinitions {
			return fmt.Errorf("a site holds at most %d tables, views and queries; drop some first", maxDefinitions)
		}
	}
	d.defined[definitionKey{def.kind, fold(def.name)}] = def
	kept := def.kind == queryKind && old != nil && old.ID == def.ID
	d.changes = append(d.changes, client.Change{Kind: string(def.kind), Name: def.name, Action: action, KeptState: kept})
	if def.kind == queryKind {
		d.queries = append(d.queries, def)
	}
	return nil
}

// createUnnamed names a bare SELECT or INSERT after what it is, so that the same one twice is one query.
func (d *draft) createUnnamed(s *query.Statement) error {
	def := &definition{kind: queryKind}
	def.setText(s)
	if err := d.planQuery(def, s); err != nil {
		return err
	}
	switch {
	case d.oneOff:
		def.name = fmt.Sprintf("statement %d", len(d.changes)+1)
	case def.plan.Sink == "":
		return errors.New("a deployed query needs a name: put CREATE QUERY name AS before the SELECT, or use weir run")
	default:
		def.name = "into_" + fold(def.plan.Sink) + "_" + def.revision[:6]
		if old := d.defined.get(queryKind, def.name); old != nil && old.broken == nil && !d.hasFailed(old) {
			d.changes = append(d.changes, client.Change{Kind: string(queryKind), Name: def.name, Action: unchanged})
			return nil
		}
	}
	if err := d.checkQuery(def); err != nil {
		return err
	}
	return d.put(def)
}

// NotFoundError says that a site has nothing of some name.
type NotFoundError struct{ message string }

func (e *NotFoundError) Error() string { return e.message }

func (d definitions) notFound(k kind, name string) error {
	hint := suggest.Hint(name, d.names(k))
	if k == queryKind && d.get(tableKind, name) != nil {
		hint = "; that is a table, which DROP TABLE removes"
	}
	if hint == "" && k == queryKind {
		hint = "; `weir queries` lists those whose home is here"
	}
	return &NotFoundError{fmt.Sprintf("this site has no %s %q%s", k, name, hint)}
}

func (d *draft) drop(k kind, name string, ifExists bool) error {
	def := d.defined.get(k, name)
	switch {
	case def == nil && ifExists:
		d.changes = append(d.changes, client.Change{Kind: string(k), Name: name, Action: absent})
		return nil
	case def == nil:
		return d.defined.notFound(k, name)
	case k == tableKind:
		if users := d.usersOf(name); len(users) > 0 {
			return fmt.Errorf("query %q uses this table; drop it first", users[0].name)
		}
	}
	delete(d.defined, definitionKey{k, fold(name)})
	d.changes = append(d.changes, client.Change{Kind: string(k), Name: def.name, Action: dropped})
	return nil
}
