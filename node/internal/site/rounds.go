package site

import (
	"context"
	"slices"
	"time"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/node/internal/runtime"
	"github.com/weir-stream/weir/shedding"
)

// hostParts is what one host last gave this site's queries.
type hostParts struct {
	round   uint64
	heardAt time.Time
	byQuery map[uint64]shedding.Part
}

func (h *hostParts) reset(round uint64) {
	if h.byQuery == nil {
		h.byQuery = map[uint64]shedding.Part{}
	}
	clear(h.byQuery)
	h.round, h.heardAt = round, time.Now()
}

func (h *hostParts) read(r *wire.Reader) {
	h.reset(r.Uint())
	count := r.Count()
	if count > maxGuestEdges {
		r.Fail()
	}
	for i := 0; i < count && r.Err() == nil; i++ {
		query := r.Uint()
		h.byQuery[query] = shedding.ReadPart(r)
	}
}

func (h *hostParts) fresh() bool { return time.Since(h.heardAt) < shedding.MaxAge*runtime.RoundPeriod }

// round steps the controller, sends each home its parts, and gossips the totals
// of this site's own queries.
func (s *Site) round() {
	number, parts := s.controller.Step()
	s.mu.Lock()
	s.sendParts(number, parts)
	reports := s.sumReports()
	if number%uint64(retryPeriod/runtime.RoundPeriod) == 0 && s.federation != nil {
		s.reconcile(context.Background())
	}
	s.mu.Unlock()

	if s.federation == nil {
		return
	}
	s.federation.SetLoad(federation.Load{CPUBudget: s.config.Cores, CPUUsed: s.controller.Load().Used})
	if reports != nil {
		_ = s.federation.Publish(reports) // The next round's supersede them.
	}
}

func (s *Site) sendParts(round uint64, parts []runtime.QueryPart) {
	type letter struct {
		count uint64
		body  []byte
	}
	letters := map[string]letter{}
	s.ownParts.reset(round)
	for _, p := range parts {
		if p.Query.Home == s.config.Name {
			s.ownParts.byQuery[p.Query.ID] = p.Part
			continue
		}
		l := letters[p.Query.Home]
		letters[p.Query.Home] = letter{l.count + 1, p.Part.Append(wire.AppendUint(l.body, p.Query.ID))}
	}
	for home, l := range letters {
		send(s.peer(home).link, append(wire.AppendUint(wire.AppendUint([]byte{partsTag}, round), l.count), l.body...))
	}
}

// sumReports totals each homed query's parts. It gives them to this node's
// controller, and returns the gossip for its hosts, or nil if it has none.
func (s *Site) sumReports() []byte {
	var body []byte
	var count uint64
	var hosts []*peer
	for _, q := range s.homed {
		if q.over {
			continue
		}
		var report shedding.Report
		report.Add(s.ownParts.byQuery[q.id])
		sources, complete := q.run.Census()
		if complete > 0 {
			report.Add(shedding.Part{SIC: float64(complete) / float64(sources)})
		}
		hosts = q.hosts(hosts[:0])
		for _, p := range hosts {
			if p.parts.fresh() {
				report.Add(p.parts.byQuery[q.id])
			}
		}
		s.controller.Hear(runtime.QueryKey{Home: s.config.Name, ID: q.id}, sources, report, s.ownParts.round)
		if len(hosts) > 0 {
			body, count = report.Append(wire.AppendUint(wire.AppendUint(body, q.id), uint64(sources))), count+1
		}
	}
	if count == 0 {
		return nil
	}
	hosts = hosts[:0]
	for _, p := range s.peers {
		if p.parts.fresh() {
			hosts = append(hosts, p)
		}
	}
	message := wire.AppendUint([]byte{reportsTag}, uint64(len(hosts)))
	for _, p := range hosts {
		message = wire.AppendUint(wire.AppendText(message, p.name), p.parts.round)
	}
	return append(wire.AppendUint(message, count), body...)
}

// hosts appends the other sites that now run fragments of the query.
func (q *homedQuery) hosts(to []*peer) []*peer {
	for _, src := range q.sources {
		if src.edge != nil && src.edge.peer != nil && !slices.Contains(to, src.edge.peer) {
			to = append(to, src.edge.peer)
		}
	}
	return to
}

// Gossip implements federation.Handler. A home can speak only of its own queries.
func (s *Site) Gossip(home string, message []byte) {
	const mostSources = 1 << 20
	r := wire.NewReader(message)
	if r.Byte() != reportsTag {
		return
	}
	var heard uint64
	for range r.Count() {
		if host, round := r.Text(), r.Uint(); host == s.config.Name {
			heard = round
		}
	}
	for range r.Count() {
		query, sources, report := r.Uint(), r.Uint(), shedding.ReadReport(r)
		if r.Err() != nil {
			return
		}
		s.controller.Hear(runtime.QueryKey{Home: home, ID: query}, int(min(sources, mostSources)), report, heard)
	}
}
