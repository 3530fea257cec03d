package planner

import (
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/sql"
)

// The columns that a window adds.
const (
	windowStart = "window_start"
	windowEnd   = "window_end"
	windowTime  = "window_time"
)

const maxWindow = 36_525 * batch.Day

// groupWindow is a window that GROUP BY spells out.
type groupWindow struct {
	bounds
	syntax *sql.Expr
	args   []plan.Expr
}

func isWindow(function string) bool {
	return function == string(plan.Tumble) || function == string(plan.Hop) || function == string(plan.Session)
}

// windowFunction splits a name such as tumble or tumble_start, and reports whether it is one.
func windowFunction(name string) (kind, bound string, ok bool) {
	kind, bound, _ = strings.Cut(name, "_")
	return kind, bound, isWindow(kind) && slices.Contains([]string{"", "start", "end", "rowtime", "proctime"}, bound)
}

// lastInstant is window_time.
func lastInstant(end id) plan.Expr {
	return plan.Expr{Type: batch.Timestamp, Func: "-", Args: []plan.Expr{
		plan.ColumnRef(end, batch.Timestamp), plan.Literal(batch.Interval, batch.Value{Int: int64(batch.Millisecond)}),
	}}
}

// isWindowTime reports whether e has the form of window_time.
func isWindowTime(e plan.Expr) bool {
	return len(e.Args) == 2 && equal(e, lastInstant(e.Args[0].Column))
}

func (b *binder) windowTable(f *sql.From, with *definitions) (table, error) {
	input, err := b.from(f.Left, with)
	if err != nil {
		return input, err
	}
	s := b.selectFrom(input)
	partition, err := s.bindAll(f.Partition, clause{name: "PARTITION BY"})
	if err != nil {
		return input, err
	}
	if len(partition) > 0 && f.Window.Func != string(plan.Session) {
		return input, b.errorf(f.Partition[0].At, "only SESSION takes PARTITION BY: put the keys in GROUP BY")
	}
	_, err = s.window(f.Window)
	s.relation.partition = partition
	return s.table, err
}

func (s *selection) bindGroupWindow() error {
	for _, e := range s.syntax.GroupBy {
		if !isWindow(e.Func) {
			continue
		}
		if s.groupWindow != nil {
			return s.errorf(e.At, "GROUP BY takes only one window")
		}
		args, err := s.window(e)
		if err != nil {
			return err
		}
		s.groupWindow = &groupWindow{bounds: *s.relation.bounds, syntax: e, args: args}
	}
	return nil
}

// windowBound binds TUMBLE_START and its like.
func (s *selection) windowBound(e *sql.Expr, kind, bound string) (value, error) {
	w := s.groupWindow
	if bound == "" {
		return value{}, s.errorf(e.At, "%s belongs in FROM or GROUP BY: select window_start and window_end", upper(e))
	}
	args, err := s.bindAll(e.Args, clause{name: upper(e)})
	if err != nil {
		return value{}, err
	}
	if w == nil || w.syntax.Func != kind || !slices.EqualFunc(args, w.args, equal) {
		return value{}, s.errorf(e.At, "%s needs GROUP BY %s with the same arguments", upper(e), strings.ToUpper(kind))
	}
	switch bound {
	case "start":
		return value{Expr: s.ref(w.start)}, nil
	case "end":
		return value{Expr: s.ref(w.end)}, nil
	}
	return value{Expr: lastInstant(w.end)}, nil
}

// window adds a window and its columns, and returns the arguments of the call.
func (s *selection) window(call *sql.Expr) ([]plan.Expr, error) {
	args, err := s.bindAll(call.Args, clause{name: upper(call)})
	if err != nil {
		return nil, err
	}
	spec, err := s.windowSpec(call, args)
	if err != nil {
		return nil, err
	}
	p := s.place(call.Args[0].At)
	if err := s.consume(s.relation, p, upper(call)); err != nil {
		return nil, err
	}
	spec.Time = s.compute(trackedTime(args[0], spec, s.relation.windows()))
	if err := s.follow(s.relation, spec.Time, demandOf(spec), p); err != nil {
		return nil, err
	}
	r := s.relate(windowOp, s.place(call.At), s.relation)
	r.bounds = &bounds{start: s.addColumn(r, batch.Timestamp), end: s.addColumn(r, batch.Timestamp), Window: spec}
	s.relation = r

	qualifier := s.scope[0]
	values := []plan.Expr{s.ref(r.bounds.start), s.ref(r.bounds.end), lastInstant(r.bounds.end)}
	s.scope = slices.Clone(s.scope)
	for i, name := range []string{windowStart, windowEnd, windowTime} {
		s.scope = slices.DeleteFunc(s.scope, func(e entry) bool { return strings.EqualFold(e.name, name) })
		s.scope = append(s.scope, entry{
			value: value{Expr: values[i]}, site: qualifier.site, table: qualifier.table, name: name, hidden: name == windowTime,
		})
	}
	return args, nil
}

// trackedTime swaps an inner window's start, which the watermark has long passed,
// for its window_time, if both always fall in the same outer windows.
func trackedTime(time plan.Expr, outer plan.Window, inner []bounds) plan.Expr {
	for _, w := range inner {
		if !time.IsColumn() || time.Column != w.start || w.Kind != plan.Tumble || outer.Kind == plan.Session {
			continue
		}
		if w.Zone == outer.Zone && gcd(outer.Size, outer.Slide)%w.Size == 0 || w.Zone == "" && demandOf(outer).grain%w.Size == 0 {
			return lastInstant(w.end)
		}
	}
	return time
}

func (b *binder) windowSpec(call *sql.Expr, args []plan.Expr) (plan.Window, error) {
	w := plan.Window{Kind: plan.WindowKind(call.Func)}
	wanted, usage := 2, "a size"
	switch w.Kind {
	case plan.Hop:
		wanted, usage = 3, "a slide and then a size"
	case plan.Session:
		usage = "a gap"
	}
	if len(args) == wanted+1 && args[wanted].Type == batch.Interval && w.Kind != plan.Session {
		return w, b.errorf(call.Args[wanted].At, "%s with an offset is not supported: for local days, set the query's time_zone", upper(call))
	}
	if len(args) != wanted {
		return w, b.errorf(call.At, "%s takes a time column, then %s", upper(call), usage)
	}
	if args[0].Type != batch.Timestamp {
		return w, b.errorf(call.Args[0].At, "a window needs a TIMESTAMP, but this is %s: declare the column as TIMESTAMP in CREATE TABLE, or use _time",
			args[0].Type)
	}
	for i, arg := range args[1:] {
		if arg.Type != batch.Interval || !isConstant(arg) {
			return w, b.errorf(call.Args[i+1].At, "expected a length of time, as in INTERVAL '10' SECOND")
		}
		w.Slide, w.Size = w.Size, batch.Duration(arg.Literal.Int)
		if w.Size <= 0 || w.Size%batch.Millisecond != 0 || w.Size > maxWindow {
			return w, b.errorf(call.Args[i+1].At, "a window's lengths are whole milliseconds, from 1 ms to 100 years")
		}
	}
	switch {
	case w.Slide > w.Size:
		return w, b.errorf(call.Args[1].At, "the slide is longer than the size: HOP takes the slide first, and then the size")
	case w.Slide == w.Size:
		w.Kind, w.Slide = plan.Tumble, 0
	}
	if b.options.zone != utc && w.Kind != plan.Session && gcd(w.Size, w.Slide)%batch.Day == 0 {
		w.Zone = b.options.zone
	}
	return w, nil
}

func gcd(a, b batch.Duration) batch.Duration {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
