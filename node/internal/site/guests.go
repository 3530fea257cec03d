package site

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/node/internal/runtime"
)

// The most that a guest's options can take from other queries.
const (
	guestWeight = 10
	// A table is shed by the least max_lag of its readers.
	guestLeastLag = 500 * batch.Millisecond
)

// guest is a cursor that runs here for another site's query.
type guest struct {
	cursor *runtime.Cursor
	table  *definition
}

// hostEdges decides on a home's request, and starts the cursors that it accepts.
func (s *Site) hostEdges(link *federation.Link, body []byte) error {
	var request openRequest
	if err := json.Unmarshal(body, &request); err != nil {
		return err
	}
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier(request.Trace))
	_, span := s.config.Tracer.Start(ctx, "host fragments", trace.WithSpanKind(trace.SpanKindServer),
		trace.WithAttributes(attribute.String("weir.home", link.Site()), attribute.Int("weir.fragments", len(request.Edges))))
	defer span.End()

	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.peer(link.Site())
	answer := openAnswer{ID: request.ID}
	var cursors []*runtime.Cursor
	readable := map[*definition]error{}
	for _, e := range request.Edges {
		g, err := s.admit(p, link, e, readable)
		if err != nil {
			answer.Refused = append(answer.Refused, refusal{e.Edge, err.Error()})
			continue
		}
		p.guests[e.Edge], cursors = g, append(cursors, g.cursor)
	}
	s.engine.Attach(cursors)
	if len(cursors) > 0 {
		s.federation.Follow(p.name)
	}
	span.SetAttributes(attribute.Int("weir.refused", len(answer.Refused)))
	message, err := jsonMessage(openedTag, answer)
	send(link, message)
	return err
}

// admit compiles a guest's fragment, if the guest may run it. readable remembers
// which tables have been checked.
func (s *Site) admit(p *peer, link *federation.Link, e edgeRequest, readable map[*definition]error) (*guest, error) {
	scan := e.Fragment.Scan
	def := s.defined.get(tableKind, scan.Table)
	switch {
	case scan.File || def == nil || !def.sharedWith(p.name):
		return nil, fmt.Errorf("no table %q is shared with %s", scan.Table, p.name)
	case p.guests[e.Edge] != nil:
		return nil, errors.New("the edge is already open")
	case len(p.guests) >= maxGuestEdges:
		return nil, fmt.Errorf("it runs at most %d fragments for one site", maxGuestEdges)
	}
	if _, checked := readable[def]; !checked {
		if readable[def] = def.table.Check(); readable[def] != nil {
			s.config.Log.Warn("a shared table cannot be read", "table", def.name, "error", readable[def])
		}
	}
	if readable[def] != nil {
		// The cause names this site's paths, which are its own business.
		return nil, fmt.Errorf("its table %s cannot be read", def.name)
	}
	e.Options = limitGuest(e.Options)
	cursor, err := s.engine.NewCursor(e.spec(p.name, def.table, func(message []byte) { send(link, dataMessage(e.Edge, message)) }))
	if err != nil {
		return nil, err
	}
	return &guest{cursor: cursor, table: def}, nil
}

func limitGuest(o plan.Options) plan.Options {
	const longest = 365 * batch.Day
	o.Weight, o.MinSIC = min(max(o.Weight, 1e-6), guestWeight), 0
	o.MaxLag = min(max(o.MaxLag, guestLeastLag), longest)
	o.Wait = min(max(o.Wait, 0), longest)
	return o
}

func (d *definition) sharedWith(site string) bool {
	if d.table == nil || d.table.Traits().SinkOnly {
		return false
	}
	share := d.table.Traits().Share
	return slices.Contains(share, shareAll) || slices.Contains(share, site)
}

// dismiss stops a guest's cursor. The caller holds s.mu.
func (s *Site) dismiss(p *peer, edge uint64) {
	g := p.guests[edge]
	if g == nil {
		return
	}
	g.cursor.Stop()
	if delete(p.guests, edge); len(p.guests) == 0 {
		s.federation.Unfollow(p.name)
	}
}

// evictGuests stops the guests of tables that have been dropped or replaced. The caller holds s.mu.
func (s *Site) evictGuests() {
	for _, p := range s.peers {
		var notice openAnswer
		for edge, g := range p.guests {
			if s.defined.get(tableKind, g.table.name) != g.table {
				s.dismiss(p, edge)
				notice.Refused = append(notice.Refused, refusal{edge, "its table " + g.table.name + " was dropped or replaced"})
			}
		}
		if len(notice.Refused) > 0 {
			message, _ := jsonMessage(openedTag, notice) // Numbers and strings always encode.
			send(p.link, message)
		}
	}
}
