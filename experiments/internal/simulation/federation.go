package simulation

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/shedding"
)

const (
	roundSeconds = 0.25
	idBytes      = 8 // to name a query or a site in a message
)

// A federation is a set of sites that each run a policy, on their own beat, and
// gossip as package shed lays down.
type federation struct {
	scenario *Scenario
	world    *world
	sites    []*site // in the order of their beats
	round    uint64
	network  *rand.Rand
	noise    *rand.Rand

	keep    []float64         // for each of the world's points
	reports []shedding.Report // for each query, at its home
	hosts   []int             // for each query, how many sites but its home it reads
	buffer  []byte

	ages, aged float64 // the sum and the number of the reports' ages when used
}

type site struct {
	share
	index     int
	beat      float64 // when in each round it decides, in seconds
	policy    shedding.Policy
	histories []shed.History // for each of the round's queries
	homed     []int          // the queries whose home it is
	homes     []*link
	hosts     []*link
	// otherHosts leaves the site itself out of hosts.
	otherHosts int
	received   traffic
}

// traffic counts bytes as they are sent, and as they would be if every report
// went on its home's topic.
type traffic struct{ sent, topicOnly int }

// A link joins a host to the home of some of its queries.
type link struct {
	host, home *site
	queries    []int // in the host's round
	delay      float64
	up, down   channel
}

// A channel delivers messages in order, and remembers the last.
type channel struct {
	flying  []message
	last    message
	arrived uint64 // the round in which last did
}

// A message holds a part or a report for each of a link's queries.
type message struct {
	due   float64
	size  traffic
	round uint64 // the host's, whose parts it holds or includes
	parts []shedding.Part
}

func newFederation(s *Scenario, w *world, policy string, seed uint64, trips roundTrips) (*federation, error) {
	f := &federation{
		scenario: s, world: w,
		network: rand.New(rand.NewPCG(seed, networkStream)), noise: rand.New(rand.NewPCG(seed, jitterStream)),
		keep: make([]float64, len(w.Points)), reports: make([]shedding.Report, len(w.homes)), hosts: make([]int, len(w.homes)),
	}
	for i, part := range w.split() {
		p, err := shedding.NewPolicy(policy)
		if err != nil {
			return nil, err
		}
		f.sites = append(f.sites, &site{
			share: part, index: i, beat: f.network.Float64() * roundSeconds, policy: p,
			histories: make([]shed.History, len(part.queries)),
		})
	}
	for q, home := range w.homes {
		f.sites[home].homed = append(f.sites[home].homed, q)
	}
	places := f.network.Perm(max(len(trips), len(f.sites)))
	for _, host := range f.sites {
		homes := numbering{}
		for i, q := range host.queries {
			home := f.sites[w.homes[q]]
			n, first := homes.of(home.index)
			if first {
				l := &link{host: host, home: home}
				if host != home {
					home.otherHosts++
					l.delay = (s.DelayMS + trips.between(places[host.index], places[home.index])/2) / 1000
				}
				host.homes, home.hosts = append(host.homes, l), append(home.hosts, l)
			}
			if host.homes[n].queries = append(host.homes[n].queries, i); host != home {
				f.hosts[q]++
			}
		}
	}
	slices.SortStableFunc(f.sites, func(a, b *site) int { return cmp.Compare(a.beat, b.beat) })
	return f, nil
}

// step runs one round at every site.
func (f *federation) step() {
	f.round++
	for _, s := range f.sites {
		now := float64(f.round)*roundSeconds + s.beat
		f.measure(s)
		f.listen(s, now)
		s.round.Step(s.policy)
		for i, j := range s.points {
			f.keep[j] = shed.RateOf(s.round.Points[i].Keep).Fraction()
		}
		f.sendParts(s, now)
		f.gossip(s, now)
	}
}

// measure gives a site its capacity and costs, with the scenario's jitter.
func (f *federation) measure(s *site) {
	measured := func(x float64) float64 {
		if sigma := f.scenario.Jitter; sigma > 0 {
			return x * math.Exp(sigma*f.noise.NormFloat64()-sigma*sigma/2)
		}
		return x
	}
	s.round.Capacity = measured(f.world.Capacity[s.index])
	for i, t := range s.tables {
		s.round.Tables[i].Decode = measured(f.world.Tables[t].Decode)
	}
	for i, j := range s.points {
		s.round.Points[i].Cost = measured(f.world.Points[j].Cost)
	}
}

func (f *federation) listen(host *site, now float64) {
	for _, l := range host.homes {
		l.down.deliver(now, f.round, &host.received)
		for k, i := range l.queries {
			var report shedding.Report
			if l.down.last.parts != nil {
				report = shedding.Report(l.down.last.parts[k])
			}
			q := &host.round.Queries[i]
			host.histories[i].Recall(q, report, l.down.last.round, f.round)
			if !math.IsInf(q.Age, 1) {
				f.ages += q.Age
				f.aged++
			}
		}
	}
}

func (f *federation) sendParts(host *site, now float64) {
	for _, l := range host.homes {
		m := message{round: f.round, parts: make([]shedding.Part, len(l.queries))}
		size := idBytes + f.numberBytes(f.round)
		for k, i := range l.queries {
			part := host.round.Queries[i].Part
			host.histories[i].Record(f.round, part)
			f.buffer = shed.AppendPart(f.buffer[:0], part)
			m.parts[k] = shed.ReadPart(wire.NewReader(f.buffer))
			size += idBytes + len(f.buffer)
		}
		m.size = traffic{size, size}
		f.send(l, &l.up, m, now)
	}
}

// gossip sums the parts that a home has, and sends the totals to its hosts. Each
// host is charged for all that is on the topic, and for what is sent to it alone.
func (f *federation) gossip(home *site, now float64) {
	header, all, onTopic := idBytes, 0, 0
	for _, q := range home.homed {
		f.reports[q] = shedding.Report{}
	}
	for _, l := range home.hosts {
		l.up.deliver(now, f.round, &home.received)
		if f.round-l.up.arrived > shed.MaxAge {
			l.up.last = message{}
		}
		for k, part := range l.up.last.parts {
			f.reports[l.host.queries[l.queries[k]]].Add(part)
		}
		header += idBytes + f.numberBytes(l.up.last.round)
	}
	for _, q := range home.homed {
		f.buffer = shed.AppendReport(f.buffer[:0], f.reports[q])
		f.reports[q] = shed.ReadReport(wire.NewReader(f.buffer))
		if all += idBytes + len(f.buffer); wire.Gossiped(f.hosts[q], home.otherHosts) {
			onTopic += idBytes + len(f.buffer)
		}
	}
	if onTopic > 0 {
		onTopic += header
	}
	for _, l := range home.hosts {
		m := message{round: l.up.last.round, parts: make([]shedding.Part, len(l.queries))}
		m.size = traffic{onTopic + idBytes + f.numberBytes(m.round), header + all}
		for k, i := range l.queries {
			m.parts[k] = shedding.Part(f.reports[l.host.queries[i]])
			if !wire.Gossiped(f.hosts[l.host.queries[i]], home.otherHosts) {
				f.buffer = shed.AppendPart(f.buffer[:0], m.parts[k])
				m.size.sent += idBytes + len(f.buffer)
			}
		}
		f.send(l, &l.down, m, now)
	}
}

func (f *federation) numberBytes(n uint64) int {
	f.buffer = wire.AppendUint(f.buffer[:0], n)
	return len(f.buffer)
}

func (f *federation) send(l *link, c *channel, m message, now float64) {
	if l.host == l.home {
		m.size = traffic{}
	} else if f.network.Float64() < f.scenario.Loss || f.world.cut[l.host.index] != f.world.cut[l.home.index] {
		return
	}
	m.due = now + l.delay
	c.flying = append(c.flying, m)
}

// deliver takes in the messages that are due, and counts them.
func (c *channel) deliver(now float64, round uint64, received *traffic) {
	for len(c.flying) > 0 && c.flying[0].due <= now {
		c.last, c.arrived = c.flying[0], round
		c.flying = slices.Delete(c.flying, 0, 1)
		received.sent += c.last.size.sent
		received.topicOnly += c.last.size.topicOnly
	}
}
