package planner

import (
	"path"
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/suggest"
	"github.com/weir-stream/weir/query/internal/expr"
	"github.com/weir-stream/weir/query/internal/sql"
)

func (b *binder) from(f *sql.From, with *definitions) (table, error) {
	var t table
	var err error
	switch f.Kind {
	case sql.FromTable:
		t, err = b.named(f, with)
	case sql.FromFile:
		t, err = b.file(f.Name)
	case sql.FromQuery:
		t, err = b.query(f.Query, with)
	case sql.FromWindow:
		t, err = b.windowTable(f, with)
	case sql.FromProcess:
		t, err = b.processTable(f, with)
	case sql.FromJoin:
		t, err = b.joined(f, with)
	case sql.FromUnnest:
		err = b.errorf(f.At, "UNNEST follows the table that has the array, as in FROM t CROSS JOIN UNNEST(t.items) AS item")
	}
	if err == nil && f.Alias.Text != "" {
		t.scope, err = b.rename(t.scope, f.Alias, f.Columns)
	}
	if err != nil {
		return t, err
	}
	return t, b.spend(f.At, len(t.scope))
}

// named resolves a name: as a WITH name, then as a view, then as a table.
func (b *binder) named(f *sql.From, with *definitions) (table, error) {
	site, name := f.Site.Text, f.Name
	if strings.EqualFold(site, plan.LocalSite) {
		site = plan.LocalSite
	}
	var defined []string
	for d := with; d != nil && site == ""; d = d.outer {
		if strings.EqualFold(name.Text, d.Name.Text) {
			return b.expand(d.Query, d.outer, name, d.Columns)
		}
		defined = append(defined, d.Name.Text)
	}
	if site == "" || site == plan.LocalSite {
		if text, found := b.catalog.View(name.Text); found {
			return b.view(name, text)
		}
	}
	schema, err := b.catalog.Table(site, name.Text)
	if err == nil {
		return b.scan(f.At, plan.Scan{Site: site, Table: name.Text}, schema, name.Text), nil
	}
	if nearest, likely := suggest.Nearest(name.Text, defined); likely {
		return table{}, b.place(f.At).fault(err.Error()+` (WITH defines "`+nearest+`")`, err)
	}
	if site != "" && slices.Contains([]string{"csv", "tsv", "json", "jsonl", "ndjson", "txt", "log"}, name.Text) {
		return table{}, b.place(f.At).fault("a file goes in single quotes, as in '"+site+"."+name.Text+"'", err)
	}
	switch {
	case site == "" && strings.EqualFold(name.Text, "stdin"):
		return table{}, b.place(f.At).fault(err.Error()+" (for standard input, write FROM '-')", err)
	case site == "" && name.Quoted && (name.Text == "-" || strings.ContainsAny(name.Text, "./*")):
		return table{}, b.place(f.At).fault(err.Error()+" (a path goes in single quotes, as in '"+name.Text+"')", err)
	}
	return table{}, b.place(f.At).wrap(err)
}

func (b *binder) expand(q *sql.Query, with *definitions, name sql.Name, columns []sql.Name) (table, error) {
	t, err := b.query(q, with)
	if err == nil {
		t.scope, err = b.rename(t.scope, name, columns)
	}
	return t, err
}

func (b *binder) view(name sql.Name, text string) (table, error) {
	same := func(other sql.Name) bool { return strings.EqualFold(other.Text, name.Text) }
	if same(sql.Name{Text: b.defining}) || slices.ContainsFunc(b.views, same) {
		return table{}, b.errorf(name.At, "view %q cannot read itself", name.Text)
	}
	b.views = append(b.views, name)
	defer func() { b.views = b.views[:len(b.views)-1] }()
	if b.parsed[text] == nil {
		statements, err := sql.Parse(text)
		if err != nil {
			return table{}, b.errorf(name.At, "%v", err)
		}
		if len(statements) != 1 || statements[0].Kind != plan.CreateView {
			return table{}, b.errorf(name.At, "what is stored is not a CREATE VIEW statement")
		}
		b.parsed[text] = statements[0]
	}
	return b.expand(b.parsed[text].Query, nil, name, b.parsed[text].Names)
}

// file reads FROM 'logs/bids.jsonl', whose columns answer to the name bids.
func (b *binder) file(name sql.Name) (table, error) {
	schema, err := b.catalog.File(name.Text)
	if err != nil {
		return table{}, b.place(name.At).wrap(err)
	}
	stem, _, _ := strings.Cut(path.Base(name.Text), ".")
	return b.scan(name.At, plan.Scan{Site: plan.LocalSite, Table: name.Text, File: true}, schema, stem), nil
}

func (b *binder) scan(at int, target plan.Scan, schema plan.Schema, qualifier string) table {
	r := b.relate(scanOp, b.place(at))
	r.live, r.lastScan = schema.Live, r.firstScan
	r.scan = &scan{Scan: target, schema: schema, columns: slices.Clone(schema.Columns), base: len(b.columns), pace: pace{time: none}}
	b.scans = append(b.scans, r.scan)
	for _, hidden := range []batch.Column{{Name: plan.SiteColumn, Type: batch.Text}, {Name: plan.TimeColumn, Type: batch.Timestamp}} {
		if !slices.Contains(columnNames(schema.Columns), hidden.Name) {
			r.scan.columns = append(r.scan.columns, hidden)
		}
	}
	t := table{relation: r}
	for i, c := range r.scan.columns {
		t.scope = append(t.scope, entry{
			value: value{Expr: b.ref(b.addColumn(r, c.Type)), shape: c},
			site:  target.Site, table: qualifier, name: c.Name, hidden: i >= len(schema.Columns),
		})
	}
	return t
}

func (b *binder) union(branches []*sql.Query, with *definitions) (table, error) {
	tables := make([]table, len(branches))
	for i, branch := range branches {
		t, err := b.query(branch, with)
		if err != nil || len(branches) == 1 {
			return t, err
		}
		if i > 0 && len(t.scope) != len(tables[0].scope) {
			return t, b.errorf(branch.At, "this part of UNION ALL has %d columns, but the first has %d", len(t.scope), len(tables[0].scope))
		}
		if err := b.settle(t.relation); err != nil {
			return t, err
		}
		tables[i] = t
	}
	result := table{scope: slices.Clone(tables[0].scope)}
	sources := make([][]id, len(tables))
	for position := range result.scope {
		if err := b.alignColumn(tables, position, sources); err != nil {
			return result, err
		}
	}
	r := b.relate(unionOp, b.place(branches[0].At), convert(tables, func(t table) *relation { return t.relation })...)
	r.sources, result.relation = sources, r
	for position, source := range sources[0] {
		result.scope[position].Expr = b.ref(b.addColumn(r, b.columns[source].typ))
	}
	b.uniteWindows(r)
	return result, nil
}

// alignColumn converts one column of every part of a union to their common type.
func (b *binder) alignColumn(tables []table, position int, sources [][]id) error {
	common := batch.Null
	for _, t := range tables {
		e := t.scope[position]
		wider, ok := expr.Common(common, e.Type)
		if !ok {
			return e.place.errorf("this is %s, but an earlier part of UNION ALL has %s here: columns match by position, so reorder them or use CAST",
				e.Type, common)
		}
		common = wider
	}
	for i := range tables {
		e := tables[i].scope[position]
		cast, err := expr.Cast(e.Expr, common, false)
		if err != nil {
			return e.place.wrap(err)
		}
		sources[i] = append(sources[i], b.materialize(&tables[i].relation, cast))
	}
	return nil
}

// uniteWindows gives a union a window if each of its inputs has one.
func (b *binder) uniteWindows(r *relation) {
	var starts, ends []id
	var common bounds
	for i, input := range r.inputs {
		windows := input.windows()
		if len(windows) == 0 {
			return
		}
		w := windows[0]
		starts, ends = append(starts, w.start), append(ends, w.end)
		if i == 0 {
			common = w
		}
		if !w.like(common) || w.Slide != common.Slide {
			common.Window = plan.Window{Kind: plan.Given}
		}
	}
	r.bounds = &bounds{start: b.unite(r, starts), end: b.unite(r, ends), Window: common.Window}
}

// unnest binds t CROSS JOIN UNNEST(array) AS name, or AS name(column, ...).
func (b *binder) unnest(left table, join *sql.From) (table, error) {
	f := join.Right
	array, err := b.selectFrom(left).bind(f.Array, clause{name: "UNNEST"})
	if err != nil {
		return left, err
	}
	if array.Type != batch.JSON {
		return left, b.errorf(f.Array.At, "UNNEST needs a JSON array, but this is %s: CAST it to JSON", array.Type)
	}
	var element value
	if array.shape.Element != nil {
		element.shape = *array.shape.Element
	}
	r := b.relate(unnestOp, b.place(f.At), left.relation)
	r.unnest = plan.Unnest{Array: array.Expr, Element: typeOf(element.shape), KeepEmpty: join.Join == sql.LeftJoin}
	element.Expr = b.ref(b.addColumn(r, r.unnest.Element))
	s := b.selectFrom(table{relation: r, scope: slices.Clone(left.scope)})
	if err := s.nameElement(element, f); err != nil {
		return left, err
	}
	on, err := s.condition(join.On, clause{name: "ON"})
	if err != nil {
		return left, err
	}
	if join.Join == sql.RightJoin || join.Using != nil || r.unnest.KeepEmpty && !isTrue(on) {
		return left, b.errorf(join.At, "UNNEST is joined by CROSS JOIN, or by LEFT JOIN ... ON TRUE")
	}
	s.restrict(on)
	return s.table, nil
}

// nameElement names the element, or its fields in order if several names are listed.
func (s *selection) nameElement(element value, f *sql.From) error {
	name := orElse(f.Alias.Text, "unnest")
	if len(f.Columns) == 1 {
		name = f.Columns[0].Text
	}
	if len(f.Columns) <= 1 {
		s.scope = append(s.scope, entry{value: element, table: f.Alias.Text, name: name})
		return nil
	}
	if len(f.Columns) != len(element.shape.Fields) {
		return s.errorf(f.Columns[0].At, "the elements have %d known fields, but %d names are listed: list one name, and write name.field",
			len(element.shape.Fields), len(f.Columns))
	}
	for i, field := range element.shape.Fields {
		v, err := s.fields(element, []sql.Name{{Text: field.Name, At: f.At}})
		if err != nil {
			return err
		}
		v.Expr = s.ref(s.compute(v.Expr))
		s.scope = append(s.scope, entry{value: v, table: f.Alias.Text, name: f.Columns[i].Text})
	}
	return nil
}
