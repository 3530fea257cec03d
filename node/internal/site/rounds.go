package site

import (
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/node/internal/runtime"
	"github.com/weir-stream/weir/shedding"
)

// hostParts is what one host last gave this site's queries.
type hostParts struct {
	round   uint64
	heardAt time.Time
	byQuery map[uint64]shedding.Part
	// shedding says that the host is overloaded, and so in need of prompt reports.
	shedding bool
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
	h.shedding = r.Bool()
	count := r.Count()
	if count > maxGuestEdges {
		r.Fail()
	}
	for i := 0; i < count && r.Err() == nil; i++ {
		query := r.Uint()
		h.byQuery[query] = shed.ReadPart(r)
	}
}

func (h *hostParts) fresh() bool { return time.Since(h.heardAt) < shed.MaxAge*runtime.RoundPeriod }

// round steps the controller, sends each home its parts, and the hosts the totals
// of this site's own queries.
func (s *Site) round(tick uint64) {
	// A resting node keeps its reports alive, and no more.
	const restingTicks = 8
	if tick%restingTicks != 0 && s.resting() {
		return
	}
	number, parts := s.controller.Step()
	s.mu.Lock()
	s.sendParts(number, parts)
	reports := s.sendReports()
	s.mu.Unlock()

	if s.federation == nil {
		return
	}
	s.federation.SetLoad(federation.Load{CPUBudget: s.config.Cores, CPUUsed: s.controller.Load().Used})
	if reports != nil {
		_ = s.federation.Publish(reports) // The next round's supersede them.
	}
}

// resting reports whether neither this node nor another needs its rounds.
func (s *Site) resting() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.peers {
		if p.parts.fresh() && p.parts.shedding {
			return false
		}
	}
	return s.controller.Resting()
}

func (s *Site) sendParts(round uint64, parts []runtime.QueryPart) {
	if s.homes == nil {
		s.homes = map[runtime.QueryKey]*peer{}
		for _, p := range append(slices.Collect(maps.Values(s.peers)), s.here) {
			for _, g := range p.guests {
				s.homes[g.key().query] = g.patron()
			}
		}
	}
	letters := map[*peer]letter{}
	s.here.parts.reset(round)
	for _, p := range parts {
		switch home := s.homes[p.Query]; home {
		case nil:
		case s.here:
			home.parts.byQuery[p.Query.ID] = p.Part
		default:
			l := letters[home]
			letters[home] = letter{l.count + 1, shed.AppendPart(wire.AppendUint(l.body, p.Query.ID), p.Part)}
		}
	}
	header := wire.AppendBool(wire.AppendUint([]byte{partsTag}, round), s.controller.Load().Shedding)
	for home, l := range letters {
		send(home.link, l.after(header))
	}
}

// letter is a counted list, such as of parts or reports.
type letter struct {
	count uint64
	body  []byte
}

// after returns a message of its own, since a link keeps it and a header may be shared.
func (l letter) after(header []byte) []byte {
	return append(wire.AppendUint(slices.Clip(header), l.count), l.body...)
}

// sendReports totals each homed query's parts, and gives the totals to this node's
// controller and to the query's hosts. It returns those that go by gossip, if any.
func (s *Site) sendReports() (gossip []byte) {
	var hosts, own []*peer
	for _, p := range s.peers {
		if p.parts.fresh() {
			hosts = append(hosts, p)
		}
	}
	var topic letter
	direct := map[*peer]letter{}
	for _, q := range s.homed {
		if q.over || !q.launched {
			continue
		}
		own = q.hosts(own[:0])
		report, sources := s.total(q, own)
		s.controller.Hear(runtime.QueryKey{Home: s.config.Name, ID: q.ID}, sources, report, s.here.parts.round)
		with := func(l letter) letter {
			return letter{l.count + 1, shed.AppendReport(wire.AppendUint(wire.AppendUint(l.body, q.ID), uint64(sources)), report)}
		}
		gossiped := len(own) > 0 && wire.Gossiped(len(own), len(hosts))
		if gossiped {
			topic = with(topic)
		}
		for _, p := range own {
			// A site's own nodes do not follow its topic.
			if !gossiped || p.site == s.config.Name {
				direct[p] = with(direct[p])
			}
		}
	}
	for p, l := range direct {
		send(p.link, l.after(reportsHeader(p)))
	}
	if topic.count == 0 {
		return nil
	}
	return topic.after(reportsHeader(hosts...))
}

func (s *Site) total(q *homedQuery, hosts []*peer) (report shedding.Report, sources int) {
	report.Add(s.here.parts.byQuery[q.ID])
	sources, complete := q.run.Census()
	if complete > 0 {
		report.Add(shedding.Part{SIC: float64(complete) / float64(sources)})
	}
	for _, p := range hosts {
		report.Add(p.parts.byQuery[q.ID])
	}
	return report, sources
}

// reportsHeader tells each host which of its rounds the reports include.
func reportsHeader(hosts ...*peer) []byte {
	header := wire.AppendUint([]byte{reportsTag}, uint64(len(hosts)))
	for _, p := range hosts {
		header = wire.AppendUint(wire.AppendUint(header, shortName(p.node)), p.parts.round)
	}
	return header
}

// shortName stands for a node in reports. Two that share one would only mistake a report's age.
func shortName(node string) uint64 { return uint64(crc32.ChecksumIEEE([]byte(node))) }

// hosts appends the other nodes that run fragments of the query, and have lately said so.
func (q *homedQuery) hosts(to []*peer) []*peer {
	if q.away() {
		return slices.DeleteFunc(append(to, q.stay.hosts...), func(p *peer) bool { return p.link == nil || !p.parts.fresh() })
	}
	for _, src := range q.sources {
		if src.edge != nil && src.edge.peer.link != nil && src.edge.peer.parts.fresh() && !slices.Contains(to, src.edge.peer) {
			to = append(to, src.edge.peer)
		}
	}
	return to
}

// Gossip implements federation.Handler.
func (s *Site) Gossip(home string, message []byte) {
	if r := wire.NewReader(message); r.Byte() == reportsTag {
		_ = s.takeReports(home, r) // Gossip has no link to close.
	}
}

// takeReports lets a home speak only of its own queries.
func (s *Site) takeReports(home string, r *wire.Reader) error {
	const mostSources = 1 << 20
	var heard uint64
	for range r.Count() {
		if host, round := r.Uint(), r.Uint(); host == shortName(s.config.NodeID) {
			heard = round
		}
	}
	for range r.Count() {
		query, sources, report := r.Uint(), r.Uint(), shed.ReadReport(r)
		if r.Err() != nil {
			break
		}
		s.controller.Hear(runtime.QueryKey{Home: home, ID: query}, int(min(sources, mostSources)), report, heard)
	}
	return r.Err()
}
