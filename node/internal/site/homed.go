package site

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/shard/shardtest"
	"github.com/weir-stream/weir/node/internal/connector"
	"github.com/weir-stream/weir/node/internal/results"
	"github.com/weir-stream/weir/node/internal/runtime"
)

// maxWarnings is how many of a query's latest warnings are kept.
const maxWarnings = 16

// startLead is the time that hosts get to open their cursors before a query begins.
const startLead = 250 * time.Millisecond

// Why a query's results can end early.
var (
	errDropped  = errors.New("the query was dropped or replaced")
	errStopping = errors.New("the node is stopping")
)

// homedQuery is a query whose home is this site.
type homedQuery struct {
	*definition
	id  uint64
	log *results.Log
	// run is nil if the query could not be started.
	run *runtime.Query
	// sink is nil if it has none.
	sink connector.Sink
	// resumed says that it ran before the node was restarted.
	resumed bool
	// done is closed when its outputs have been.
	done chan struct{}

	// Guarded by Site.mu.
	sources []*source
	over    bool
	failure error

	warningsMu sync.Mutex
	warnings   []string
}

// live reports whether the query reads anything that may never end.
func (d *definition) live() bool {
	for _, schema := range d.planned.Tables {
		if schema.Live {
			return true
		}
	}
	return false
}

// prepare opens a deployed query's outputs and compiles it.
func (s *Site) prepare(def *definition, defined definitions, resumed bool) *homedQuery {
	q := &homedQuery{definition: def, resumed: resumed, done: make(chan struct{})}
	if def.broken != nil {
		q.log = s.results.Ended(results.Columns(nil), fmt.Errorf("the query failed: %w", def.broken))
		q.stillborn(def.broken)
		return q
	}
	kept := new(shardtest.Memory)
	q.log, _ = s.results.Open(kept, results.Columns(def.plan.Columns), plan.Retention{For: 30 * batch.Second, Bytes: 32 << 20}) // An empty shard always opens.
	if def.finished {
		q.over = true
		q.log.End(fmt.Errorf("the query finished before the node was restarted, so its results are only in %s", def.plan.Sink))
		close(q.done)
		return q
	}
	if resumed && def.live() {
		q.warn(s.config.Name, "restarted at "+time.Now().UTC().Format(time.RFC3339)+", without its state or the rows that came while the node was down")
	}
	s.compile(q, defined, publisher{q.log, kept}, q.warn)
	return q
}

func (q *homedQuery) warn(site, message string) {
	q.warningsMu.Lock()
	defer q.warningsMu.Unlock()
	q.warnings = append(q.warnings[max(0, len(q.warnings)+1-maxWarnings):], site+": "+message)
}

func (q *homedQuery) stillborn(err error) {
	q.over, q.failure = true, err
	q.log.End(fmt.Errorf("the query failed: %w", err))
	close(q.done)
}

// compile readies a query to write to its sink, if it has one, and to also, if that is set.
func (s *Site) compile(q *homedQuery, defined definitions, also runtime.Output, warn func(site, message string)) {
	out := &outputs{also: also}
	var err error
	if q.plan.Sink != "" {
		// A finite query starts again from its first row, and a live one goes on.
		err = out.openSink(defined.get(tableKind, q.plan.Sink), q.plan.Columns, q.resumed && q.live())
		q.sink = out.sink
	}
	if err == nil {
		q.run, err = s.engine.NewQuery(runtime.QuerySpec{
			Plan:   q.plan,
			Output: out,
			Warn:   warn,
			Done:   func(err error) { s.finished(q, err, out.close()) },
		})
	}
	if err != nil {
		q.stillborn(errors.Join(err, out.close()))
	}
}

// launch starts prepared queries together. The caller holds s.mu.
func (s *Site) launch(ctx context.Context, queries []*homedQuery) []<-chan struct{} {
	for _, q := range queries {
		q.id = s.newID()
		s.homed[fold(q.name)] = q
	}
	answers := s.reconcile(ctx)
	for _, q := range queries {
		if q.run != nil {
			q.run.Start()
		}
	}
	return answers
}

func (s *Site) finished(q *homedQuery, err, closing error) {
	if err == nil {
		err = closing
	}
	s.mu.Lock()
	s.disconnect(q)
	if err != nil && !errors.Is(err, context.Canceled) {
		q.failure = err
		q.log.End(fmt.Errorf("the query failed: %w", err))
		s.config.Log.Warn("query failed", "query", q.name, "error", err)
	} else if err == nil && q.plan.Sink != "" && s.config.Catalog != nil {
		s.completed = append(s.completed, q.definition)
	}
	s.mu.Unlock()
	q.log.End(io.EOF)
	close(q.done)
}

// disconnect closes a query's edges for good. The caller holds s.mu.
func (s *Site) disconnect(q *homedQuery) {
	q.over = true
	for _, src := range q.sources {
		s.closeEdge(src)
	}
}

// halt stops queries, waits for them, and tells their readers why.
func (s *Site) halt(queries []*homedQuery, why error) {
	s.mu.Lock()
	for _, q := range queries {
		s.disconnect(q)
		delete(s.homed, fold(q.name))
	}
	s.mu.Unlock()
	var stopping sync.WaitGroup
	for _, q := range slices.DeleteFunc(queries, func(q *homedQuery) bool { return q.run == nil }) {
		q.log.End(why)
		q.log.Close()
		stopping.Go(func() {
			if !q.run.Stop() && q.sink != nil {
				q.sink.Interrupt()
			}
		})
	}
	stopping.Wait()
}

// outputs sends results to a sink and to one other place, either of which may be absent.
type outputs struct {
	sink  connector.Sink
	shape *results.Shape
	also  runtime.Output
}

func (o *outputs) openSink(table *definition, columns []batch.Column, resume bool) (err error) {
	if table.broken != nil {
		return table.broken
	}
	// A sink that declares its columns gets those alone.
	open := len(table.table.SinkSchema().Columns) == 0
	o.shape = results.NewShape(results.Columns(columns), open, false)
	o.sink, err = table.table.OpenSink(o.shape.Columns, resume)
	return err
}

func (o *outputs) Write(b *batch.Batch) error {
	if o.sink != nil {
		if err := o.sink.Write(o.shape.Apply(b)); err != nil {
			return err
		}
	}
	if o.also != nil {
		return o.also.Write(b)
	}
	return nil
}

func (o *outputs) Flush() error {
	if o.sink != nil {
		if err := o.sink.Flush(); err != nil {
			return err
		}
	}
	if o.also != nil {
		return o.also.Flush()
	}
	return nil
}

func (o *outputs) close() error {
	err := o.Flush()
	if o.sink != nil {
		err = errors.Join(err, o.sink.Close())
	}
	return err
}

// publisher commits a log's rows at each flush.
type publisher struct {
	*results.Log
	shard shard.Shard
}

func (p publisher) Flush() error {
	var b shard.Batch
	if publish := p.Stage(&b); len(b) > 0 {
		p.shard.Commit(b, func(error) { publish() })
		p.Tidy(time.Now())
	}
	return nil
}
