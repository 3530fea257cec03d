// Package planner turns a parsed query into fragments and a home.
//
// Binding builds a tree of relations, in which a column is a number that is
// unique in the query, so that renaming, reordering and hiding columns cost
// nothing. Conditions sink as they are added. A join or an OVER is settled, that
// is, given its algorithm, only when something consumes it, since conditions
// from further out may change the choice. Cutting then walks the tree once,
// keeps only the columns in use, and leaves each stateless step at the sources.
//
// Planning is deterministic and shares nothing between calls. Every error is a
// *sql.Error with a place in the statement.
package planner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/suggest"
	"github.com/weir-stream/weir/query/internal/exec"
	"github.com/weir-stream/weir/query/internal/expr"
	"github.com/weir-stream/weir/query/internal/sql"
)

// The limits of a query, once its views and WITH names are expanded.
const (
	maxScans     = 64
	maxRelations = 500
	maxColumns   = 4096
	// maxTerms bounds all columns and expression nodes together.
	maxTerms = 200_000
)

// binder holds what is known of one query while it is planned.
type binder struct {
	catalog plan.Catalog
	options options
	columns []column
	scans   []*scan
	// parsed holds the views met so far, by their text.
	parsed map[string]*sql.Statement
	// views are those being expanded, outermost first.
	views []sql.Name
	// defining is the name of the view that is being checked, if one is.
	defining                string
	depth, relations, terms int
}

// Plan plans the query of a statement. A view is only checked, since what reads
// it may complete it, and its plan has nothing but Columns.
func Plan(s *sql.Statement, catalog plan.Catalog) (*plan.Query, error) {
	given := s.Options
	if s.Kind == plan.CreateView {
		// Those of a view say who may read it, which is for its site to check.
		given = nil
	}
	options, err := readOptions(given, catalog)
	if err != nil {
		return nil, err
	}
	b := &binder{catalog: catalog, options: options, parsed: map[string]*sql.Statement{}}
	if s.Kind == plan.CreateView {
		return b.checkView(s)
	}
	result, err := b.query(s.Query, nil)
	if err != nil {
		return nil, err
	}
	q := &plan.Query{
		Options: options.Options, Sink: s.Sink.Text, Replicas: options.replicas, Retention: options.retention,
		Parallelism: options.parallelism, Placement: options.placement,
	}
	outputs, err := b.outputs(s, result.scope)
	if err != nil {
		return nil, err
	}
	ids := make([]id, len(outputs))
	for i, output := range outputs {
		ids[i] = b.materialize(&result.relation, output.Expr)
		q.Columns = append(q.Columns, output.column(output.name))
	}
	if err := b.settle(result.relation); err != nil {
		return nil, err
	}
	sampling := b.chooseSampling(result.relation)
	if q.Fragments, q.Home, err = b.cut(result.relation, ids); err != nil {
		return nil, err
	}
	// The operators have limits of their own, which are best met at deployment.
	if _, _, err := exec.Home(q, &operator.Env{}, nil); err != nil {
		return nil, b.place(s.Query.At).wrap(err)
	}
	q.PerSource = b.perSource(result.relation)
	q.Unsampled, q.Options.Exact = sampling.obstacle, sampling.exact
	if q.Unsampled != "" && options.sheddingAt > 0 && !options.Exact {
		return nil, sql.Errorf(options.sheddingAt, "this query cannot shed: %s; remove the option", q.Unsampled)
	}
	return q, nil
}

func (b *binder) checkView(s *sql.Statement) (*plan.Query, error) {
	b.defining = s.Name.Text
	result, err := b.query(s.Query, nil)
	if err != nil {
		return nil, err
	}
	if result.scope, err = b.rename(result.scope, s.Name, s.Names); err != nil {
		return nil, err
	}
	q := &plan.Query{Options: b.options.Options}
	for _, e := range result.scope {
		q.Columns = append(q.Columns, e.column(e.name))
	}
	return q, nil
}

// outputs gives the results their final names and types.
func (b *binder) outputs(s *sql.Statement, results scope) (scope, error) {
	if s.Sink.Text != "" {
		sink, err := b.catalog.Sink(s.Sink.Text)
		if err != nil {
			return nil, b.place(s.Sink.At).wrap(err)
		}
		if len(sink.Columns) > 0 {
			return b.fitSink(s, results, sink.Columns)
		}
		if results, err = b.rename(results, s.Sink, s.Names); err != nil {
			return nil, err
		}
	}
	for i, e := range results {
		if e.Type == batch.Null {
			results[i].Expr = null(batch.Text)
		}
	}
	b.makeNamesUnique(results)
	return results, nil
}

// makeNamesUnique adds a suffix to repeated names, and to those that would pass
// for a column that the runtime adds to results.
func (b *binder) makeNamesUnique(results scope) {
	written, used, suffixes := map[string]bool{}, map[string]bool{}, map[string]int{}
	for _, e := range results {
		written[e.name] = true
	}
	for i, e := range results {
		name := e.name
		genuine := e.IsColumn() && b.columns[e.Column].quality == name
		if used[name] || !genuine && (name == sicColumn || name == missingColumn || name == "_seq") {
			for written[name] {
				suffixes[e.name]++
				name = fmt.Sprintf("%s_%d", e.name, suffixes[e.name]+1)
			}
		}
		results[i].name, written[name], used[name] = name, true, true
	}
}

// fitSink matches results to a sink's columns by position, or by INSERT's list.
func (b *binder) fitSink(s *sql.Statement, results scope, columns []batch.Column) (scope, error) {
	targets, err := b.sinkTargets(s.Names, columns)
	if err != nil {
		return nil, err
	}
	if len(targets) != len(results) {
		return nil, b.errorf(s.Sink.At, "%q takes %d columns here, but the query gives %d", s.Sink.Text, len(targets), len(results))
	}
	fitted := make(scope, len(columns))
	for i, c := range columns {
		fitted[i] = entry{name: c.Name, value: value{Expr: null(c.Type), shape: c}}
	}
	for i, e := range results {
		to := columns[targets[i]]
		common, ok := expr.Common(e.Type, to.Type)
		if to.Type != batch.JSON && (!ok || common != to.Type) {
			return nil, e.place.errorf("this is %s, but column %q of %q is %s: columns match by position, so reorder them or use CAST",
				e.Type, to.Name, s.Sink.Text, to.Type)
		}
		if fitted[targets[i]].Expr, err = expr.Cast(e.Expr, to.Type, false); err != nil {
			return nil, e.place.wrap(err)
		}
	}
	return fitted, nil
}

func (b *binder) sinkTargets(names []sql.Name, columns []batch.Column) ([]int, error) {
	var targets []int
	if names == nil {
		for i := range columns {
			targets = append(targets, i)
		}
	}
	for _, name := range names {
		i := batch.FindColumn(columns, name.Text)
		if i < 0 {
			return nil, b.errorf(name.At, "unknown column %q%s", name.Text, suggest.Hint(name.Text, columnNames(columns)))
		}
		if slices.Contains(targets, i) {
			return nil, b.errorf(name.At, "column %q is listed twice", name.Text)
		}
		targets = append(targets, i)
	}
	return targets, nil
}

func columnNames(columns []batch.Column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return names
}

// place is where to report a fault. Inside a view, that is where the statement
// names the view, since the view's text is not the user's to see.
type place struct {
	at   int
	view string
}

func (b *binder) place(at int) place {
	if len(b.views) == 0 {
		return place{at: at}
	}
	return place{at: b.views[0].At, view: b.views[len(b.views)-1].Text}
}

func (p place) errorf(format string, args ...any) error {
	return p.fault(fmt.Sprintf(format, args...), nil)
}

func (p place) wrap(err error) error { return p.fault(err.Error(), err) }

func (p place) fault(message string, cause error) error {
	if p.view != "" {
		message = fmt.Sprintf("in view %q: %s", p.view, message)
	}
	return &sql.Error{At: p.at, Message: message, Cause: cause}
}

func (b *binder) errorf(at int, format string, args ...any) error {
	return b.place(at).errorf(format, args...)
}

// spend charges for work, so that views that double at each level stop early.
func (b *binder) spend(at, terms int) error {
	var limit string
	switch b.terms += terms; {
	case len(b.scans) > maxScans:
		limit = fmt.Sprint(maxScans, " table references")
	case b.relations > maxRelations:
		limit = fmt.Sprint(maxRelations, " operators")
	case b.terms+len(b.columns) > maxTerms:
		limit = fmt.Sprint(maxTerms, " columns and terms")
	case b.depth > sql.MaxDepth:
		limit = fmt.Sprint(sql.MaxDepth, " levels")
	default:
		return nil
	}
	return b.errorf(at, "with its views and WITH names expanded, this query is over the limit of %s", limit)
}

func upper(e *sql.Expr) string { return strings.ToUpper(e.Func) }
