package site

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/node/internal/runtime"
)

// retryPeriod is how long a table that refused an edge is left alone, unless it changes.
const retryPeriod = 5 * time.Second

// source is one table at one site, as read by one fragment of a homed query.
// Site.mu guards it.
type source struct {
	fragment int
	site     string
	inlet    *runtime.Inlet
	// edge is nil while nothing runs for the source.
	edge *edge
	// revision is that of the table which was last asked for an edge.
	revision string
	// trouble says why there is no edge, and retryAt when to ask again.
	trouble string
	retryAt time.Time
	retired bool
	// opened says that it has had an edge.
	opened bool
}

// edge is the home's handle on a cursor: a local one, or one at a peer.
type edge struct {
	id     uint64
	cursor *runtime.Cursor
	peer   *peer

	// mu keeps a closed edge's last message from landing in the next one.
	mu     sync.Mutex
	closed bool
}

// reconciliation gathers the cursors that one pass opens, to start them together.
type reconciliation struct {
	directory
	site   *Site
	start  batch.Time
	local  []*runtime.Cursor
	remote map[*peer][]edgeRequest
}

// reconcile makes every query's edges match the tables that it should be reading.
// The channels close as hosts answer. The caller holds s.mu.
func (s *Site) reconcile(ctx context.Context) []<-chan struct{} {
	r := &reconciliation{directory: s.directory(), site: s, start: runtime.NextStart(0), remote: map[*peer][]edgeRequest{}}
	if len(s.peers) > 0 {
		r.start = runtime.NextStart(startLead)
	}
	for _, q := range s.homed {
		if q.over {
			continue
		}
		r.addSources(q)
		sources, _ := q.run.Census()
		for _, src := range q.sources {
			r.tend(q, src, sources)
		}
	}
	s.engine.Attach(r.local)
	var answers []<-chan struct{}
	for p, requests := range r.remote {
		answers = append(answers, s.requestEdges(ctx, p, requests)...)
	}
	return answers
}

func (r *reconciliation) addSources(q *homedQuery) {
	// Only the sources that a query begins with are all due at its start.
	start := batch.MaxTime
	if len(q.sources) == 0 {
		start = r.start
	}
	for i := range q.plan.Fragments {
		scan := &q.plan.Fragments[i].Scan
		offers := r.find(scan.Site, scan.Table)
		switch {
		case scan.File:
			offers = []offer{{site: r.self, Schema: q.files[scan.Table].Schema()}}
		case len(offers) == 0:
			// The query must not end for lack of a table that may come back.
			offers = []offer{{site: r.resolve(scan.Site), Schema: q.planned.Tables[tableKey(scan.Site, scan.Table)]}}
			if scan.Site == "" {
				offers[0].site = r.self
			}
		}
		for _, o := range offers {
			if !slices.ContainsFunc(q.sources, func(src *source) bool { return src.fragment == i && src.site == o.site }) {
				inlet := q.run.AddInlet(runtime.Source{Fragment: i, Site: o.site, Live: o.Schema.Live}, start)
				q.sources = append(q.sources, &source{fragment: i, site: o.site, inlet: inlet, opened: q.resumed})
			}
		}
	}
}

// tend opens or closes one source's edge, if that is due.
func (r *reconciliation) tend(q *homedQuery, src *source, sources int) {
	s, fragment := r.site, &q.plan.Fragments[src.fragment]
	o, offered := r.at(src.site, fragment.Scan.Table)
	table := r.localTable(fragment.Scan.Table)
	if fragment.Scan.File {
		table = q.files[fragment.Scan.Table]
		o, offered = offer{Name: fragment.Scan.Table, Schema: table.Schema(), site: r.self}, true
	}
	if !offered {
		r.withdraw(src, &fragment.Scan)
		return
	}
	if src.revision == o.Revision && (src.edge != nil || time.Now().Before(src.retryAt)) {
		return
	}
	if src.edge != nil {
		s.lose(src, o.Name+" at "+src.site+" was replaced")
	}
	src.revision = o.Revision
	if err := checkFit(&fragment.Scan, o); err != nil {
		s.lose(src, err.Error())
		return
	}
	request := edgeRequest{Query: q.id, Fragment: *fragment, Options: q.plan.Options, Sources: sources, Start: r.start, Resumed: src.opened}
	switch p := s.peers[src.site]; {
	case src.site == r.self:
		r.openLocal(src, table, request)
	case p.link != nil:
		r.openRemote(src, p, request)
	case !q.resumed || p.hasLinked:
		// Just after a restart no link is up yet, so the query waits its wait instead.
		s.lose(src, unreachable(src.site))
	}
}

func unreachable(site string) string { return site + " is unreachable" }

// withdraw deals with a source whose table is no longer on offer.
func (r *reconciliation) withdraw(src *source, scan *plan.Scan) {
	if def := r.defined.get(tableKind, scan.Table); src.site == r.self && def != nil && def.broken != nil {
		r.site.lose(src, def.broken.Error())
	} else if scan.Site != "" {
		r.site.lose(src, src.site+" no longer shares "+scan.Table)
	} else if !src.retired {
		r.site.closeEdge(src)
		src.retired, src.trouble = true, ""
		src.inlet.Retire()
	}
}

func (r *reconciliation) openLocal(src *source, table *runtime.Table, request edgeRequest) {
	e := &edge{}
	cursor, err := r.site.engine.NewCursor(request.spec(r.self, table, func(message []byte) {
		e.mu.Lock()
		defer e.mu.Unlock()
		if !e.closed {
			_ = src.inlet.Receive(message) // A local cursor keeps to its credit.
		}
	}))
	if err != nil {
		r.site.lose(src, err.Error())
		return
	}
	e.cursor = cursor
	src.connect(e, cursor)
	r.local = append(r.local, cursor)
}

func (r *reconciliation) openRemote(src *source, p *peer, request edgeRequest) {
	e := &edge{id: r.site.newID(), peer: p}
	request.Edge, p.sources[e.id] = e.id, src
	src.connect(e, remoteCursor{p.link, e.id})
	r.remote[p] = append(r.remote[p], request)
}

func (src *source) connect(e *edge, upstream runtime.Upstream) {
	src.edge, src.trouble, src.retired, src.opened = e, "", false, true
	src.inlet.Connect(upstream)
}

// lose closes a source's edge, and tells its query why. The caller holds s.mu.
func (s *Site) lose(src *source, trouble string) {
	s.closeEdge(src)
	if src.trouble != trouble {
		src.trouble, src.retired = trouble, false
		src.inlet.Lose(trouble)
	}
}

// closeEdge stops a source's cursor. The caller holds s.mu.
func (s *Site) closeEdge(src *source) {
	e := src.edge
	if src.edge = nil; e == nil {
		return
	}
	if e.peer != nil {
		delete(e.peer.sources, e.id)
		send(e.peer.link, closeMessage(e.id))
		return
	}
	e.cursor.Stop()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
}
