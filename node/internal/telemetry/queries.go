package telemetry

import (
	"cmp"
	"slices"

	"github.com/weir-stream/weir/internal/client"
)

const (
	failed   = "failed"
	running  = "running"
	starting = "starting"
	finished = "finished"
)

// queryStates has the worst first.
var queryStates = []string{failed, starting, running, finished}

var rowMetrics = [...]metric{
	counter("query.rows.offered", "{row}", "Rows that a query's sources had."),
	counter("query.rows.kept", "{row}", "Rows that were not shed."),
	counter("query.rows.shed", "{row}", "Rows that were shed."),
	counter("query.rows.late", "{row}", "Rows whose window had closed at their source."),
	counter("query.rows.missed", "{row}", "Rows whose window had waited long enough for their site."),
	counter("query.rows.malformed", "{row}", "Rows that could not be decoded."),
}

// rowCounts parallels rowMetrics.
type rowCounts [len(rowMetrics)]int64

func countRows(q client.Query) (counts rowCounts) {
	for _, s := range q.Sources {
		for i, n := range (rowCounts{s.Offered, s.Kept, s.Shed, s.Late, s.Missed, s.Malformed}) {
			counts[i] += n
		}
	}
	return counts
}

// tallies keeps counters from falling, which a query's own counts do when it goes back to
// a checkpoint. It also puts each row in one series, as queries are folded and unfolded.
type tallies struct {
	queries map[string]*tally
	folded  rowCounts
}

type tally struct{ last, shown rowCounts }

// update takes the queries in order, of which the first mostQueries are shown.
func (t *tallies) update(queries []client.Query) {
	before := t.queries
	t.queries = make(map[string]*tally, len(queries))
	for i, q := range queries {
		counts, own := countRows(q), before[q.Name]
		switch {
		case len(q.Sources) == 0:
			// It is loading its state, and its counts are not known.
		case own == nil:
			own = &tally{counts, counts}
		default:
			into := &own.shown
			if i >= mostQueries {
				into = &t.folded
			}
			for kind, n := range counts {
				into[kind] += max(0, n-own.last[kind])
			}
			own.last = counts
		}
		t.queries[q.Name] = own
	}
}

// figures are a query's gauges, or the worst and the sums of several.
type figures struct {
	state                          string
	sic, lag, cores, checkpointAge float64
	stateBytes                     int64
	saved, sinkWaiting             bool
}

func figuresOf(q client.Query) figures {
	f := figures{state: q.State, sic: q.SIC, lag: float64(q.LagMS) / 1e3, sinkWaiting: q.SinkWaiting}
	for _, s := range q.Sources {
		f.cores += s.CPU
	}
	for _, o := range q.Operators {
		for _, instance := range o.Instances {
			f.stateBytes += instance.Bytes
		}
	}
	if c := q.Checkpoint; c != nil && c.Count > 0 {
		f.stateBytes, f.checkpointAge, f.saved = c.StateBytes, float64(c.AgeMS)/1e3, true
	}
	return f
}

func (r *reading) addQueries(queries []client.Query, rows *tallies) {
	counts := map[string]float64{}
	for _, q := range queries {
		counts[q.State]++
	}
	for _, state := range queryStates {
		r.add(gauge("queries", "{query}", "Queries that this node answers for, by state."), counts[state], "state", state)
	}
	slices.SortStableFunc(queries, func(a, b client.Query) int {
		// Lag counts in whole seconds, so that noise does not change which are shown.
		return cmp.Or(cmp.Compare(slices.Index(queryStates, a.State), slices.Index(queryStates, b.State)),
			cmp.Compare(truth(b.SinkWaiting), truth(a.SinkWaiting)), cmp.Compare(a.SIC, b.SIC), cmp.Compare(b.LagMS/1e3, a.LagMS/1e3))
	})
	rows.update(queries)
	for _, q := range queries[:min(len(queries), mostQueries)] {
		r.add(gauge("query.status", "", "1 for the state that a query is in."), 1, "query", q.Name, "state", q.State)
		r.addFigures(q.Name, figuresOf(q))
		if own := rows.queries[q.Name]; own != nil {
			r.addRows(q.Name, own.shown)
		}
	}
	if len(queries) <= mostQueries {
		return
	}
	rest := figures{sic: 1}
	for _, q := range queries[mostQueries:] {
		if f := figuresOf(q); f.state == running {
			rest = figures{
				state: running, sic: min(rest.sic, f.sic), lag: max(rest.lag, f.lag), cores: rest.cores + f.cores,
				checkpointAge: max(rest.checkpointAge, f.checkpointAge), stateBytes: rest.stateBytes + f.stateBytes, saved: rest.saved || f.saved,
				sinkWaiting: rest.sinkWaiting || f.sinkWaiting,
			}
		}
	}
	r.addFigures(others, rest)
	r.addRows(others, rows.folded)
}

func (r *reading) addFigures(name string, f figures) {
	if f.state != running {
		return
	}
	r.add(gauge("query.sic", "1", "The share of its input that a query kept in the last ten seconds."), f.sic, "query", name)
	r.add(gauge("query.lag", "s", "How late a query's latest result was."), f.lag, "query", name)
	r.add(gauge("query.cpu.used_cores", "{core}", "Cores that a query's sources use, at all sites."), f.cores, "query", name)
	r.add(gauge("query.state", "By", "Memory that a query's merge holds."), float64(f.stateBytes), "query", name)
	r.add(gauge("query.sink.waiting", "", "1 while a query's sink takes no rows."), truth(f.sinkWaiting), "query", name)
	if f.saved {
		r.add(gauge("query.checkpoint.age", "s", "Time since a query's latest checkpoint."), f.checkpointAge, "query", name)
	}
}

func (r *reading) addRows(name string, counts rowCounts) {
	for kind, m := range rowMetrics {
		r.add(m, float64(counts[kind]), "query", name)
	}
}
