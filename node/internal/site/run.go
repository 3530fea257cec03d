package site

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/node/internal/connector"
	"github.com/weir-stream/weir/node/internal/replica"
	"github.com/weir-stream/weir/node/internal/results"
	"github.com/weir-stream/weir/node/internal/runtime"
)

// Console is where Run sends what a person or a pipe should see.
type Console struct {
	// Results returns the output for one query's rows.
	Results func(columns []batch.Column) runtime.Output
	// Warn may be called from any goroutine.
	Warn func(message string)
}

// Run runs scripts once, and keeps nothing. Queries on live input run together,
// and those on finite input one after another, so that each can read what the
// last one wrote. It returns when all have ended, or ctx does. A query fails
// alone, unless it is a finite one that writes a sink.
func (s *Site) Run(ctx context.Context, scripts []Script, console Console) error {
	d := s.newDraft(true)
	if err := d.applyScripts(scripts); err != nil {
		return err
	}
	if len(d.queries) == 0 {
		console.Warn("there is no query among the statements, so there is nothing to print: add a SELECT")
	}
	opened := s.openTables(d.defined)
	s.mu.Lock()
	s.defined = d.defined
	s.holdTables(opened)
	s.mu.Unlock()

	var live []*definition
	var failures error
	for _, def := range d.queries {
		if def.live() {
			live = append(live, def)
			continue
		}
		err := s.runTogether(ctx, d, []*definition{def}, console)
		// Later queries may read a sink, and must not take part of one for the whole.
		if failures = errors.Join(failures, err); err != nil && (ctx.Err() != nil || def.plan.Sink != "" || errors.Is(err, syscall.EPIPE)) {
			return failures
		}
	}
	// Being stopped is how live queries usually end.
	if err := s.runTogether(ctx, d, live, console); !errors.Is(err, ctx.Err()) {
		failures = errors.Join(failures, err)
	}
	return failures
}

// Progress returns how much of the finite input now being read is done.
func (s *Site) Progress() (done, total int64) { return s.engine.Progress() }

func (s *Site) runTogether(ctx context.Context, d *draft, definitions []*definition, console Console) error {
	var queries []*homedQuery
	for _, def := range definitions {
		q := newHomedQuery(def, replica.Role{})
		s.prepareOnce(q, d.defined, console)
		queries = append(queries, q)
	}
	s.mu.Lock()
	for _, q := range queries {
		s.homed[fold(q.name)] = q
	}
	s.launch(ctx, queries)
	err := firstTrouble(queries)
	s.mu.Unlock()

	if err == nil {
		err = await(ctx, queries, len(d.queries) > 1, console)
	}
	for _, q := range queries {
		if q.run != nil {
			reportOddities(q, len(d.queries) > 1, console)
		}
	}
	s.halt(queries, errStopping)
	return err
}

// prepareOnce readies a query to write straight to its sink, or else to the console.
func (s *Site) prepareOnce(q *homedQuery, defined definitions, console Console) {
	defer close(q.prepared)
	columns := results.Columns(q.plan.Columns)
	q.log = s.results.Ended(columns, errStopping)
	if q.run, q.unready = s.engine.NewQuery(q.plan); q.unready != nil {
		return
	}
	q.spec = runtime.QuerySpec{Warn: func(_, message string) { console.Warn(message) }, Done: func(err error) { s.finished(q, err) }}
	if q.plan.Sink == "" {
		out := console.Results(columns)
		q.spec.Output, q.spec.Done = out, func(err error) {
			if err == nil || errors.Is(err, context.Canceled) {
				// With no rows, nothing has yet sent a CSV header on.
				err = cmp.Or(err, out.Flush())
			}
			s.finished(q, err)
		}
		return
	}
	table := defined.get(tableKind, q.plan.Sink).table
	// A sink that declares its columns gets those alone.
	out := shapedSink{shape: results.NewShape(columns, len(table.SinkSchema().Columns) == 0, false)}
	if out.Sink, q.unready = table.OpenSink(out.shape.Columns); q.unready != nil {
		q.run = nil
		return
	}
	q.spec.Output, q.interrupt = out, out.Interrupt
	q.spec.Done = func(err error) { s.finished(q, cmp.Or(err, out.Close())) }
}

type shapedSink struct {
	connector.Sink
	shape *results.Shape
}

func (s shapedSink) Write(b *batch.Batch) error { return s.Sink.Write(s.shape.Apply(b)) }

// firstTrouble says why a source cannot be read. A node would go on without it,
// but here it can never come back. The caller holds Site.mu.
func firstTrouble(queries []*homedQuery) error {
	for _, q := range queries {
		for _, src := range q.sources {
			if src.trouble != "" {
				return errors.New(src.trouble)
			}
		}
	}
	return nil
}

// await returns the queries' failures, under their names if named, or else the end of ctx.
func await(ctx context.Context, queries []*homedQuery, named bool, console Console) (failures error) {
	ended := make(chan *homedQuery, len(queries))
	for _, q := range queries {
		go func() {
			<-q.done
			ended <- q
		}()
	}
	for left := len(queries) - 1; left >= 0; left-- {
		select {
		case q := <-ended:
			err := q.failure
			if err != nil && named {
				err = fmt.Errorf("%s: %w", q.name, err)
			}
			// A closed pipe is closed for all.
			if failures = errors.Join(failures, err); errors.Is(err, syscall.EPIPE) {
				return failures
			}
			if err != nil && left > 0 {
				console.Warn(err.Error() + "; the other queries go on")
			}
		case <-ctx.Done():
			return cmp.Or(failures, ctx.Err())
		}
	}
	return failures
}

func reportOddities(q *homedQuery, named bool, console Console) {
	for _, src := range q.run.Status().Sources {
		for _, oddity := range src.Oddities() {
			if oddity = src.Table + ": " + oddity; named {
				oddity = q.name + ": " + oddity
			}
			console.Warn(oddity)
		}
	}
}
