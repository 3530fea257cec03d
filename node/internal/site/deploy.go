package site

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/storage"
)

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
	defer s.setDraft(ctx, nil)

	d, err := s.commit(ctx, edit)
	if err != nil {
		return client.Deployment{}, err
	}
	span.SetAttributes(attribute.Int("weir.statements", len(d.changes)), attribute.Int("weir.queries", len(d.queries)))
	d.warnings = append(d.warnings, s.settleSite(ctx, d.edition)...)
	if slices.ContainsFunc(d.changes, func(c client.Change) bool { return c.Kind != string(queryKind) && c.Action != unchanged }) {
		if err := s.advertise(); err != nil {
			d.warnings = append(d.warnings, "other sites have not yet been told of the change in tables: "+err.Error())
		}
	}
	outcome := d.outcome()
	if span.SpanContext().IsSampled() {
		// The line leads to the trace. Without one, queries that come and go would only fill the log.
		s.config.Log.InfoContext(ctx, "deployed", "statements", len(d.changes))
		outcome.TraceID = span.SpanContext().TraceID().String()
	}
	return outcome, nil
}

// commit drafts a deployment and stores it. It starts again if another node's comes between.
func (s *Site) commit(ctx context.Context, edit func(*draft) error) (*draft, error) {
	const attempts = 16
	for attempt := 1; ; attempt++ {
		if err := s.Sync(ctx); err != nil {
			return nil, fmt.Errorf("nothing was deployed: %w", err)
		}
		d := s.newDraft(false)
		_, planning := s.config.Tracer.Start(ctx, "plan")
		err := edit(d)
		if err == nil {
			err = d.checkViews()
		}
		planning.End()
		if err != nil {
			return nil, err
		}
		d.warnOfMissingFiles()
		d.warnOfOldViews()
		d.warnOfOldFunctions()
		s.spreadModules(ctx, d)
		if err = s.store(ctx, d); err == nil {
			return d, s.follow()
		}
		if !errors.Is(err, storage.ErrConflict) || attempt == attempts {
			return nil, fmt.Errorf("the catalog could not be written: %w", err)
		}
	}
}

// setDraft lets follow reuse a deployment's definitions, and add to its trace, if it is not nil.
func (s *Site) setDraft(ctx context.Context, d *draft) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draft, s.traced = nil, nil; d != nil {
		s.draft, s.traced = d.defined, ctx
	}
}

// outcome adds, to a draft's changes, the sites that each query reads.
func (d *draft) outcome() client.Deployment {
	outcome := client.Deployment{Changes: d.changes}
	for _, warning := range d.warnings {
		if !slices.Contains(outcome.Warnings, warning) {
			outcome.Warnings = append(outcome.Warnings, warning)
		}
	}
	for i := range outcome.Changes {
		change := &outcome.Changes[i]
		def := d.defined.get(queryKind, change.Name)
		if change.Kind != string(queryKind) || change.Action == dropped || def == nil || def.plan == nil {
			continue
		}
		for i := range def.plan.Fragments {
			change.Sites = append(change.Sites, d.sitesOf(&def.plan.Fragments[i].Scan)...)
		}
		slices.Sort(change.Sites)
		change.Sites = slices.Compact(change.Sites)
	}
	return outcome
}
