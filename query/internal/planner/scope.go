package planner

import (
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/suggest"
	"github.com/weir-stream/weir/query/internal/sql"
)

// The columns that say how good a result is.
const (
	sicColumn     = "_sic"
	keptColumn    = "_kept"
	missingColumn = "_missing"
)

// value is an expression, and what is known of its fields and elements.
type value struct {
	plan.Expr
	shape batch.Column
}

func (v value) column(name string) batch.Column {
	return batch.Column{Name: name, Type: v.Type, Fields: v.shape.Fields, Element: v.shape.Element}
}

// entry is a column as SQL sees it. Its value is a plain column, except for
// window_time, which stays an expression so that it is known wherever it goes.
type entry struct {
	value
	site, table, name string
	place             place
	// hidden keeps the column out of *, and merged, which USING sets, makes it
	// answer only to its table's name.
	hidden, merged bool
}

type scope []entry

// table is a relation with names for its columns.
type table struct {
	relation *relation
	scope    scope
}

// find returns the entries that a name could mean: those spelled exactly so, if
// there are any. The qualifier is nothing, a table, or a site and a table.
func (s scope) find(qualifier []sql.Name, name sql.Name) scope {
	var exact, similar scope
	for _, e := range s {
		if !name.Matches(e.name) || !e.answersTo(qualifier) {
			continue
		}
		if e.name == name.Text {
			exact = append(exact, e)
		} else {
			similar = append(similar, e)
		}
	}
	// Letter case tells apart the columns of one table, but not those of two.
	if len(exact) > 0 {
		similar = slices.DeleteFunc(similar, func(e entry) bool { return e.table == exact[0].table })
	}
	return slices.CompactFunc(append(exact, similar...), func(a, b entry) bool { return equal(a.Expr, b.Expr) })
}

func (e entry) answersTo(qualifier []sql.Name) bool {
	switch len(qualifier) {
	case 0:
		return !e.merged
	case 1:
		return strings.EqualFold(qualifier[0].Text, e.table)
	}
	return strings.EqualFold(qualifier[0].Text, e.site) && strings.EqualFold(qualifier[1].Text, e.table)
}

// of returns the entries of one table.
func (s scope) of(qualifier []sql.Name) scope {
	return slices.DeleteFunc(slices.Clone(s), func(e entry) bool { return !e.answersTo(qualifier) })
}

func (s scope) names() []string { return convert(s, func(e entry) string { return e.name }) }

func (s scope) tables() []string {
	tables := slices.Compact(convert(s, func(e entry) string { return e.table }))
	return slices.DeleteFunc(tables, func(name string) bool { return name == "" })
}

// rename gives a table a new name, and its columns too if any are listed.
func (b *binder) rename(s scope, name sql.Name, columns []sql.Name) (scope, error) {
	renamed, visible := slices.Clone(s), 0
	for i := range renamed {
		e := &renamed[i]
		e.site, e.table = "", name.Text
		if e.hidden {
			continue
		}
		if visible < len(columns) {
			e.name = columns[visible].Text
		}
		visible++
	}
	if len(columns) > 0 && len(columns) != visible {
		return nil, b.errorf(columns[0].At, "%q has %d columns, but %d names are listed", name.Text, visible, len(columns))
	}
	return renamed, nil
}

func (b *binder) ambiguous(name sql.Name, found scope) error {
	if found[0].table == found[1].table || found[0].table == "" {
		return b.errorf(name.At, "more than one column is named %q: give the columns, or their tables, different names with AS", name.Text)
	}
	return b.errorf(name.At, "column %q is in more than one table: write %s.%s, for example", name.Text, found[0].table, name.Text)
}

// unknown explains why a path names no column.
func (b *binder) unknown(s scope, path []sql.Name) error {
	name := path[0]
	if len(path) > 1 {
		own := s.of(path[:1])
		if len(own) == 0 {
			return b.errorf(name.At, "unknown table or column %q%s", name.Text,
				orElse(suggest.Hint(name.Text, append(s.tables(), s.names()...)), part("; FROM has ", s.tables())))
		}
		s, name = own, path[1]
	}
	hint := suggest.Hint(name.Text, s.names())
	switch folded := strings.ToLower(name.Text); {
	case slices.ContainsFunc(s, func(e entry) bool { return strings.EqualFold(e.name, folded) }):
		hint += " Letter case counts in a quoted name."
	case folded == plan.SiteColumn || folded == plan.TimeColumn:
		hint = ": a view or subquery has it only if it selects it by name"
	case folded == windowStart || folded == windowEnd || folded == windowTime:
		hint = ": it comes from TUMBLE, HOP or SESSION, and a view or subquery has it only if it selects it"
	case hint == "" && name.Quoted:
		hint = ": text goes in single quotes"
	case hint == "":
		hint = someNames(s)
	case name.Quoted && len(path) == 1:
		hint += " Text goes in single quotes."
	}
	return b.errorf(name.At, "unknown column %q%s", name.Text, hint)
}

func someNames(s scope) string {
	const most = 12
	names := slices.DeleteFunc(slices.Clone(s), func(e entry) bool { return e.hidden }).names()
	if len(names) == 0 {
		return ""
	}
	if len(names) > most {
		names = append(names[:most], "...")
	}
	return "; there are " + strings.Join(names, ", ")
}
