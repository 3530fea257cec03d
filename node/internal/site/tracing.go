package site

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir-stream/weir/node/internal/runtime"
)

// traceRecovery begins a span if a query has state to load or comes from another
// node, and returns what ends it. Errors stay out of spans, since they may quote rows.
func (s *Site) traceRecovery(q *homedQuery, warm bool) (end func()) {
	name, attributes := "restore", []attribute.KeyValue{attribute.String("weir.query", q.name), attribute.Bool("weir.from_replica", warm)}
	if q.formerOwner != "" {
		name, attributes = "failover", append(attributes, attribute.String("weir.former_node", q.formerOwner))
	} else if !q.hasCheckpoint() {
		return func() {}
	}
	began := time.Now()
	ctx, span := s.config.Tracer.Start(context.Background(), name, trace.WithAttributes(attributes...))
	return func() {
		defer span.End()
		switch {
		case q.unready != nil:
			span.SetStatus(codes.Error, "see weir queries")
		case q.formerOwner != "":
			s.config.Log.InfoContext(ctx, "took over a query", "query", q.name, "from", q.formerOwner, "took", time.Since(began))
		default:
			s.config.Log.DebugContext(ctx, "restored a query", "query", q.name, "took", time.Since(began))
		}
	}
}

// traceMove records a move of key groups that has ended, and returns the context of its span.
func (s *Site) traceMove(q *homedQuery, m runtime.MoveReport) context.Context {
	ctx, span := s.config.Tracer.Start(context.Background(), "move key groups", trace.WithTimestamp(time.Now().Add(-m.Took)), trace.WithAttributes(
		attribute.String("weir.query", q.name), attribute.String("weir.operator", m.Operator), attribute.String("weir.reason", m.Reason),
		attribute.Int("weir.key_groups", m.KeyGroups), attribute.Int64("weir.bytes", m.Bytes)))
	if m.Err != nil {
		span.SetStatus(codes.Error, "given up")
	}
	span.End()
	return ctx
}
