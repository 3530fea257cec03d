package site

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/node/internal/runtime"
)

// member is a site, this one included. Site.mu guards it.
type member struct {
	// key is "" for this site, and for one that it does not deal with.
	key string
	// offers is nil for those too. It is replaced, never changed.
	offers map[string]offer
	// nodes are those that this one is linked to.
	nodes     []*peer
	hasLinked bool
	// guests counts its fragments here, and connected those with an edge.
	guests, connected int
	backlog           runtime.Quota
	// account is set once it has been a guest, and footprint sums those of its fragments.
	account   *runtime.Guest
	footprint int64
}

// peer is a node that is linked to this one, or this one itself: a host of this
// node's queries, and the home of its guests. Site.mu guards it.
type peer struct {
	site, node string
	// link is nil for this node.
	link *federation.Link

	// holds has the epoch of each table that it reads.
	holds map[uint64]uint64
	// sources are those that it hosts, by edge.
	sources map[uint64]*source
	asked   map[uint64]*question
	parts   hostParts

	// guests are its fragments here, by edge.
	guests map[uint64]*guest
	// told is the last list of this node's tables that it was sent.
	told []byte
	// modules are those of this site that it has been told of, by hash.
	modules map[string]*namedModule
	// sibling is set for another node of this site.
	sibling *runtime.Sibling
	conduct conduct
	peerPlacing
}

func newPeer(site, node string, link *federation.Link) *peer {
	return &peer{
		site: site, node: node, link: link,
		holds: map[uint64]uint64{}, sources: map[uint64]*source{}, asked: map[uint64]*question{}, guests: map[uint64]*guest{},
	}
}

// question is a request for edges that has had no answer yet.
type question struct {
	span  trace.Span
	edges []*edge
}

// member returns the state of a site. The caller holds s.mu.
func (s *Site) member(name string) *member {
	if s.members[name] == nil {
		s.members[name] = &member{backlog: runtime.Quota{Limit: s.config.BacklogBytes}}
	}
	return s.members[name]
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

// LinkUp implements federation.Handler.
func (s *Site) LinkUp(link *federation.Link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, m := newPeer(link.Site(), link.Node(), link), s.member(link.Site())
	s.peers[link], m.nodes, m.hasLinked = p, append(m.nodes, p), true
	if p.site == s.config.Name {
		p.sibling = s.engine.AddSibling(p.node, func(pieces ...[]byte) { send(link, slices.Concat(append([][]byte{{workTag}}, pieces...)...)) })
	}
	s.sendHoldings(p)
	s.readMembers()
	s.reconcile(context.Background())
	s.orphansDue = true
}

// LinkDown implements federation.Handler.
func (s *Site) LinkDown(link *federation.Link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, m := s.peers[link], s.member(link.Site())
	if delete(s.peers, link); p.sibling != nil {
		p.sibling.Close()
	}
	m.nodes = slices.DeleteFunc(m.nodes, func(other *peer) bool { return other == p })
	s.partFrom(p)
	for _, q := range p.asked {
		q.span.SetStatus(codes.Error, "the link went down")
		q.span.End()
	}
	for _, g := range p.guests {
		s.hangUp(g, false)
	}
	if s.ctx.Err() == nil {
		s.reconcile(context.Background())
	}
}

// Receive implements federation.Handler.
func (s *Site) Receive(link *federation.Link, message []byte) error {
	s.mu.Lock()
	p := s.peers[link]
	s.mu.Unlock()
	return s.hear(p, message)
}

func (s *Site) hear(p *peer, message []byte) error {
	r := wire.NewReader(message)
	tag := r.Byte()
	s.mu.Lock()
	err := s.vet(p, tag, len(message))
	if err == nil && tag != reportsTag {
		err = s.receive(p, tag, r)
	}
	if s.mu.Unlock(); err == nil && tag == reportsTag {
		err = s.takeReports(p.site, r)
	}
	if err != nil && p.site != s.config.Name {
		s.admissions.Add(client.Admission{Site: p.site, Verdict: client.Disconnected, Reason: err.Error()})
	}
	return err
}

func (s *Site) receive(p *peer, tag byte, r *wire.Reader) error {
	switch tag {
	case openTag:
		return s.hostEdges(p, r.Take(r.Len()))
	case closeTag, creditTag, limitTag, acknowledgeTag:
		// An edge that is unknown was closed while its messages were on their way.
		if g := p.guests[r.Uint()]; g != nil {
			s.steer(g, tag, r)
		}
	case goneTag:
		s.dismissOrphans(p.site, r)
	case openedTag:
		var answer openAnswer
		if err := json.Unmarshal(r.Take(r.Len()), &answer); err != nil {
			return err
		}
		s.takeAnswer(p, answer)
	case dataTag:
		if src := p.sources[r.Uint()]; src != nil {
			return src.inlet.Receive(r.Take(r.Len()))
		}
		return cmp.Or(r.Err(), s.waste(p, r.Len()))
	case partsTag:
		p.parts.read(r)
	case holdingsTag:
		p.readHoldings(r)
		s.reconcile(context.Background())
	case orphansTag:
		if gone := s.whichAreGone(r); gone.count > 0 {
			send(p.link, gone.after([]byte{goneTag}))
		}
	case workTag:
		if p.sibling != nil {
			return p.sibling.Receive(r.Take(r.Len()))
		}
	case nameModuleTag, wantModuleTag, moduleTag, moduleReadyTag:
		return s.takeModuleMessage(p, tag, r)
	case holdTag:
		s.takeHold(p)
	case settleTag, settledTag:
		return s.takeSettlement(p, tag, r.Take(r.Len()))
	default:
		return s.receivePlacement(p, tag, r)
	}
	return r.Err()
}

// steer takes what a home says of one edge.
func (s *Site) steer(g *guest, tag byte, r *wire.Reader) {
	switch tag {
	case closeTag:
		s.hangUp(g, r.Bool() && g.mandate == nil)
	case creditTag:
		g.outlet.Credit(int(min(r.Uint(), math.MaxInt32)))
	case limitTag:
		g.outlet.Limit(shed.Rate(min(r.Uint(), uint64(shed.KeepAll))))
	case acknowledgeTag:
		g.outlet.Acknowledge(r.Take(r.Len()))
	}
}

// requestEdges asks a host for edges. The caller holds s.mu.
func (s *Site) requestEdges(ctx context.Context, p *peer, edges []edgeRequest) {
	s.nameModules(p, edges)
	for len(edges) > 0 {
		count := 0
		for size := 0; count < min(len(edges), edgesPerRequest) && size < requestBytes; count++ {
			size += len(edges[count].After)
		}
		ctx, span := s.config.Tracer.Start(ctx, "open fragments", trace.WithSpanKind(trace.SpanKindClient),
			trace.WithAttributes(attribute.String("weir.host", p.site), attribute.Int("weir.fragments", count)))
		request, q := openRequest{ID: s.newID(), Trace: map[string]string{}, Edges: edges[:count]}, &question{span: span}
		propagation.TraceContext{}.Inject(ctx, propagation.MapCarrier(request.Trace))
		edges, p.asked[request.ID] = edges[count:], q
		message, err := jsonMessage(openTag, request)
		answer := openAnswer{ID: request.ID}
		for _, e := range request.Edges {
			if q.edges = append(q.edges, p.sources[e.Edge].edge); err != nil {
				answer.Refused = append(answer.Refused, refusalOf(e.Edge, err))
			}
		}
		if err != nil {
			s.takeAnswer(p, answer)
		} else {
			send(p.link, message)
		}
	}
}

func (s *Site) takeAnswer(p *peer, answer openAnswer) {
	for _, refused := range answer.Refused {
		src, reason := p.sources[refused.Edge], refused.Reason[:min(len(refused.Reason), longestReason)]
		switch {
		case src == nil:
			continue
		case src.stage != nil:
			_ = src.stage.Close(errors.New(p.site + " ended its edge: " + reason))
		case refused.Moved:
			s.await(src)
		case p.site == s.config.Name:
			s.lose(src, reason)
		default:
			s.lose(src, p.site+" refused: "+reason)
		}
		src.retryAt = time.Now().Add(retryPeriod)
	}
	for _, edge := range answer.Anchored {
		if src := p.sources[edge]; src != nil {
			src.inlet.Anchor()
		}
	}
	if q := p.asked[answer.ID]; q != nil {
		for _, e := range q.edges {
			e.answered.Store(true)
		}
		q.span.SetAttributes(attribute.Int("weir.refused", len(answer.Refused)))
		q.span.End()
		delete(p.asked, answer.ID)
	}
}
