package site

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/node/internal/runtime"
)

// kind is what a statement defines. Its values are stored in the catalog.
type kind string

const (
	tableKind kind = "table"
	viewKind  kind = "view"
	queryKind kind = "query"
)

// definition is a table, view or query. It never changes once deployed.
type definition struct {
	kind      kind
	name      string
	sql       string
	canonical string

	// table is nil for a table that could not be brought back, and broken says why.
	table  *runtime.Table
	broken error

	plan *plan.Query
	// planned is what the query was planned against.
	planned planned
	// finished says that it had completed its sink before the node was restarted.
	finished bool
	// files are the tables of its FROM 'path' clauses, by path.
	files map[string]*runtime.Table
}

// revision tells one definition from the next of the same name, without giving away its options.
func (d *definition) revision() string {
	sum := sha256.Sum256([]byte(d.canonical))
	return hex.EncodeToString(sum[:8])
}

type definitionKey struct {
	kind kind
	name string
}

// definitions is a site's catalog in memory. A deployment changes a clone.
type definitions map[definitionKey]*definition

// fold makes names that differ only in letter case equal.
func fold(name string) string { return strings.ToLower(name) }

func (d definitions) get(k kind, name string) *definition { return d[definitionKey{k, fold(name)}] }

// list returns the definitions of a kind, by name.
func (d definitions) list(k kind) []*definition {
	list := slices.DeleteFunc(slices.Collect(maps.Values(d)), func(def *definition) bool { return def.kind != k })
	slices.SortFunc(list, func(a, b *definition) int { return strings.Compare(fold(a.name), fold(b.name)) })
	return list
}

func (d definitions) names(kinds ...kind) []string {
	var names []string
	for _, k := range kinds {
		for _, def := range d.list(k) {
			names = append(names, def.name)
		}
	}
	return names
}
