package site

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"

	"github.com/weir-stream/weir/internal/client"
)

// hostPatience is how long a deployment waits to hear from hosts. One that is
// slower still gets its fragments.
const hostPatience = 3 * time.Second

// Deploy applies statements, all or none. Faults in them are *query.Error.
func (s *Site) Deploy(ctx context.Context, sql string) (client.Deployment, error) {
	return s.deploy(ctx, "deploy", func(d *draft) error { return d.applyScripts([]Script{{Text: sql}}) })
}

// Drop stops a query at every site, and forgets it.
func (s *Site) Drop(ctx context.Context, name string) (client.Deployment, error) {
	return s.deploy(ctx, "drop", func(d *draft) error { return d.drop(queryKind, name, false) })
}

func (s *Site) deploy(ctx context.Context, what string, edit func(*draft) error) (_ client.Deployment, err error) {
	// A client that hangs up must not leave a deployment half done.
	ctx, span := s.config.Tracer.Start(context.WithoutCancel(ctx), what)
	defer func() {
		if err != nil {
			// The message may quote SQL, whose options can hold secrets.
			span.SetStatus(codes.Error, "refused")
		}
		span.End()
	}()
	s.deploying.Lock()
	defer s.deploying.Unlock()

	d := s.newDraft(false)
	_, planning := s.config.Tracer.Start(ctx, "plan")
	err = edit(d)
	planning.End()
	if err != nil {
		return client.Deployment{}, err
	}
	span.SetAttributes(attribute.Int("weir.statements", len(d.changes)), attribute.Int("weir.queries", len(d.queries)))
	answers, err := s.commit(ctx, d)
	if err != nil {
		return client.Deployment{}, err
	}
	patience := time.After(hostPatience)
wait:
	for _, answered := range answers {
		select {
		case <-answered:
		case <-patience:
			break wait
		}
	}
	outcome := s.outcome(d)
	if span.SpanContext().IsSampled() {
		outcome.TraceID = span.SpanContext().TraceID().String()
	}
	return outcome, nil
}

// commit makes a draft the site's definitions. The channels close as hosts answer.
func (s *Site) commit(ctx context.Context, d *draft) ([]<-chan struct{}, error) {
	before := s.defined // Only deployments change it.
	d.warnOfMissingFiles(before)
	d.warnOfOldViews(before)
	if err := s.store(ctx, before, d.defined); err != nil {
		return nil, fmt.Errorf("nothing was deployed, since the catalog could not be written: %w", err)
	}

	var leaving []*homedQuery
	s.mu.Lock()
	for name, q := range s.homed {
		if d.defined.get(queryKind, name) != q.definition {
			leaving = append(leaving, q)
		}
	}
	s.mu.Unlock()
	s.halt(leaving, errDropped)

	var arriving []*homedQuery
	for _, def := range d.queries {
		arriving = append(arriving, s.prepare(def, d.defined, false))
	}
	s.mu.Lock()
	s.defined = d.defined
	s.evictGuests()
	answers := s.launch(ctx, arriving)
	s.mu.Unlock()

	if slices.ContainsFunc(d.changes, func(c client.Change) bool { return c.Kind == string(tableKind) && c.Action != unchanged }) {
		if err := s.advertise(d.defined); err != nil {
			d.warnings = append(d.warnings, "other sites were not told of the change in tables: "+err.Error())
		}
	}
	return answers, nil
}

// outcome adds, to a draft's changes, the sites that each query reads and any that it cannot.
func (s *Site) outcome(d *draft) client.Deployment {
	s.mu.Lock()
	defer s.mu.Unlock()
	outcome := client.Deployment{Changes: d.changes, Warnings: d.warnings}
	warn := func(warning string) {
		if !slices.Contains(outcome.Warnings, warning) {
			outcome.Warnings = append(outcome.Warnings, warning)
		}
	}
	for i := range outcome.Changes {
		change := &outcome.Changes[i]
		q := s.homed[fold(change.Name)]
		if change.Kind != string(queryKind) || change.Action == dropped || q == nil {
			continue
		}
		if q.failure != nil {
			warn(fmt.Sprintf("%s has failed: %v", q.name, q.failure))
		}
		for _, src := range q.sources {
			if !src.retired && !slices.Contains(change.Sites, src.site) {
				change.Sites = append(change.Sites, src.site)
			}
			if src.trouble != "" {
				warn(src.trouble + ", so results will have a lower _sic")
			}
		}
		slices.Sort(change.Sites)
	}
	return outcome
}
