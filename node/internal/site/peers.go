package site

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/shedding"
)

// peer is another member site, as a host of this site's queries and as the home
// of its guests. Site.mu guards it.
type peer struct {
	name string
	// offers is replaced, never changed.
	offers map[string]offer
	// link is nil while the site is unreachable.
	link      *federation.Link
	hasLinked bool

	// sources are those that it hosts, by edge.
	sources map[uint64]*source
	asked   map[uint64]*question
	parts   hostParts

	// guests are its cursors here, by edge.
	guests map[uint64]*guest
}

// question is a request for edges that has had no answer yet.
type question struct {
	span     trace.Span
	answered chan struct{}
}

func (q *question) settle() {
	q.span.End()
	close(q.answered)
}

// peer returns the state of a member. The caller holds s.mu.
func (s *Site) peer(name string) *peer {
	if s.peers[name] == nil {
		s.peers[name] = &peer{name: name, sources: map[uint64]*source{}, asked: map[uint64]*question{}, guests: map[uint64]*guest{}}
	}
	return s.peers[name]
}

// MembersChanged implements federation.Handler.
func (s *Site) MembersChanged() {
	if s.federation == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readMembers()
	s.reconcile(context.Background())
}

func (s *Site) readMembers() {
	for _, member := range s.federation.Members() {
		s.peer(member.Site).offers = readOffers(member)
	}
}

// LinkUp implements federation.Handler.
func (s *Site) LinkUp(link *federation.Link) {
	if link.Site() == s.config.Name {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.peer(link.Site())
	p.link, p.hasLinked = link, true
	s.readMembers()
	s.reconcile(context.Background())
}

// LinkDown implements federation.Handler.
func (s *Site) LinkDown(link *federation.Link) {
	if link.Site() == s.config.Name {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.peer(link.Site())
	p.link, p.parts = nil, hostParts{}
	for _, src := range p.sources {
		s.lose(src, unreachable(p.name))
	}
	for id, q := range p.asked {
		q.span.SetStatus(codes.Error, "the link went down")
		q.settle()
		delete(p.asked, id)
	}
	for edge := range p.guests {
		s.dismiss(p, edge)
	}
}

// Receive implements federation.Handler.
func (s *Site) Receive(link *federation.Link, message []byte) error {
	r := wire.NewReader(message)
	tag := r.Byte()
	if tag == openTag {
		return s.hostEdges(link, r.Take(r.Len()))
	}
	if tag == reportsTag {
		s.Gossip(link.Site(), message)
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.peer(link.Site())
	switch tag {
	case closeTag:
		s.dismiss(p, r.Uint())
	case creditTag:
		if g, bytes := p.guests[r.Uint()], r.Uint(); g != nil {
			g.cursor.Credit(int(min(bytes, math.MaxInt32)))
		}
	case limitTag:
		if g, rate := p.guests[r.Uint()], r.Uint(); g != nil {
			g.cursor.Limit(shedding.Rate(min(rate, uint64(shedding.KeepAll))))
		}
	case openedTag:
		return s.takeAnswer(p, r.Take(r.Len()))
	case dataTag:
		// An edge that is unknown was closed while its messages were on their way.
		if src := p.sources[r.Uint()]; src != nil {
			return src.inlet.Receive(r.Take(r.Len()))
		}
	case partsTag:
		p.parts.read(r)
	}
	return r.Err()
}

// requestEdges asks a host for cursors. The channels close as it answers. The caller holds s.mu.
func (s *Site) requestEdges(ctx context.Context, p *peer, edges []edgeRequest) (answers []<-chan struct{}) {
	for chunk := range slices.Chunk(edges, edgesPerRequest) {
		ctx, span := s.config.Tracer.Start(ctx, "open fragments", trace.WithSpanKind(trace.SpanKindClient),
			trace.WithAttributes(attribute.String("weir.host", p.name), attribute.Int("weir.fragments", len(chunk))))
		request := openRequest{ID: s.newID(), Trace: map[string]string{}, Edges: chunk}
		propagation.TraceContext{}.Inject(ctx, propagation.MapCarrier(request.Trace))
		message, err := jsonMessage(openTag, request)
		if err != nil {
			span.End()
			for _, e := range chunk {
				s.lose(p.sources[e.Edge], "the fragment for "+p.name+" cannot be sent: "+err.Error())
			}
			continue
		}
		q := &question{span: span, answered: make(chan struct{})}
		p.asked[request.ID], answers = q, append(answers, q.answered)
		send(p.link, message)
	}
	return answers
}

func (s *Site) takeAnswer(p *peer, body []byte) error {
	const longestReason = 1024
	var answer openAnswer
	if err := json.Unmarshal(body, &answer); err != nil {
		return err
	}
	for _, refused := range answer.Refused {
		if src := p.sources[refused.Edge]; src != nil {
			s.lose(src, p.name+" refused: "+refused.Reason[:min(len(refused.Reason), longestReason)])
			src.retryAt = time.Now().Add(retryPeriod)
		}
	}
	if q := p.asked[answer.ID]; q != nil {
		q.span.SetAttributes(attribute.Int("weir.refused", len(answer.Refused)))
		q.settle()
		delete(p.asked, answer.ID)
	}
	return nil
}
