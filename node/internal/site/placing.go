package site

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/placement"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/node/internal/runtime"
)

const (
	// placementPeriod is how often keepHouse has queries weighed, and lightPeriod how often one that is light is looked at.
	placementPeriod = time.Second
	lightPeriod     = 5 * time.Second
	// defaultMoveAfter is how long another site must be clearly better for.
	defaultMoveAfter = 30 * time.Second
	// Clearly better is within all limits, and lower by both this share and this many seconds.
	clearShare, clearGain = 0.3, 0.01
	// calmTime lets one move show in the sites' loads before the next is made.
	calmTime = 10 * time.Second
	// longestTransfer is the most that results should wait for their state to arrive.
	longestTransfer = 10 * time.Second
	// maxDepartures is how many of a node's queries may be on their way at once.
	maxDepartures = 4

	whyLight     = "it is too light for a move to matter"
	whyMeasuring = "it is being measured"
)

// placing is what placement keeps of a node. Site.mu guards it.
type placing struct {
	// stays are those of its own queries, and stages those of other sites' here, by ticket.
	stays  map[uint64]*stay
	stages map[uint64]*guestStage
	// probing is the node whose link is being measured.
	probing             *peer
	tendedAt, calmUntil time.Time
}

// whereabouts is what placement keeps of a query. Site.mu guards it.
type whereabouts struct {
	stay     *stay
	work     []workSample
	consents map[runtime.Source]consent
	// favourite is the site that it would be better at, as it has been since favouredAt.
	favourite  string
	favouredAt time.Time
	// bound is a site that it goes on to without waiting, if that is still clearly better.
	bound string
	// It is not looked at before stillUntil, nor sent to a site before its time in shunned. pause grows with each failure.
	stillUntil time.Time
	shunned    map[string]time.Time
	pause      time.Duration

	// why explains the latest decision, and setback how its last stay ended.
	why, setback string
	moves        int
	estimates    []client.Estimate
}

// The methods below are called with s.mu held.

// tendPlacement is called every placementPeriod.
func (s *Site) tendPlacement() {
	now := time.Now()
	s.tendStages(now.Sub(s.placing.tendedAt))
	if s.placing.tendedAt = now; len(s.members) < 2 || s.ctx.Err() != nil {
		return
	}
	d, all := s.directory(), surveys{}
	for _, q := range s.homed {
		moving := q.stay != nil && (q.stay.arrived.IsZero() || q.stay.tunnel.Err() != nil)
		if q.launched && !q.over && !moving && now.After(q.stillUntil) {
			q.why = s.place(d, q, all)
		}
	}
	s.sendSurveys(all)
	s.probeNext()
}

// place moves a query if that is due, and says why it is where it is.
func (s *Site) place(d directory, q *homedQuery, all surveys) (why string) {
	def := s.latest(q.definition)
	pin := d.resolve(def.plan.Placement.RunAt)
	switch why = def.rooted(); pin {
	case s.config.Name:
		why = "run_at pins it"
	case "":
		why = cmp.Or(why, def.sedentary())
	}
	if q.estimates = nil; q.stay != nil && (why != "" || pin != "" && pin != q.stay.at.site) {
		_ = q.stay.tunnel.Close(recall("its options changed"))
		return ""
	} else if why != "" {
		return why
	}
	if q.stay == nil {
		q.sample(q.run.Workload())
	}
	if pin != "" {
		return s.placePinned(d, q, pin, all)
	}
	return s.placeFreely(d, q, def.plan.Placement, all)
}

func (q *homedQuery) status() runtime.Status {
	if q.away() {
		return q.stay.status
	}
	return q.run.Status()
}

// barrier says why a query may not go to a candidate.
func (s *Site) barrier(d directory, q *homedQuery, status runtime.Status, p *peer) string {
	switch {
	case q.stay != nil && q.stay.at == p:
		return ""
	case !p.profiled():
		return p.site + " has yet to answer"
	case p.profile.Refusal != "":
		return p.site + " takes no query: " + p.profile.Refusal
	}
	if why := s.unshared(d, q, status, p.site); why != "" || time.Now().After(q.shunned[p.site]) {
		return why
	}
	return p.site + " will be tried again"
}

// mayDepart says why a query that is here must wait before it leaves.
func (s *Site) mayDepart(d directory, q *homedQuery, status runtime.Status) string {
	underWay := 0
	for _, st := range s.placing.stays {
		if st.arrived.IsZero() {
			underWay++
		}
	}
	if underWay >= maxDepartures {
		return "other queries are moving"
	}
	return q.unsettled(d, status)
}

func (s *Site) placePinned(d directory, q *homedQuery, pin string, all surveys) string {
	candidates, status := s.candidates(q, pin), q.status()
	if len(candidates) == 0 {
		s.federation.Want(pin)
		if _, member := d.remote[pin]; !member {
			return pin + " is blocked, awaits approval, or is no longer a member"
		}
		return unreachable(pin)
	}
	s.inquire(q, candidates, all)
	if q.stay == nil {
		why := cmp.Or(s.barrier(d, q, status, candidates[0]), s.mayDepart(d, q, status))
		if why == "" {
			s.depart(q, candidates[0], "run_at pins it")
		}
		return cmp.Or(why, "it is on its way")
	}
	if need, known := q.demand(); known {
		s.estimate(q, s.weigh(q, need, candidates, all), placement.Auto)
	}
	return "run_at pins it"
}

func (s *Site) placeFreely(d directory, q *homedQuery, options plan.Placement, all surveys) string {
	hold := cmp.Or(options.MoveAfter.Std(), defaultMoveAfter)
	need, known := q.demand()
	switch {
	case !known && q.stay != nil:
		return q.stay.why
	case q.stay != nil:
	case !known:
		return whyMeasuring
	case options.EnergyWeight == 0 && !need.heavy(s.config.Name, s.config.Cores):
		q.favourite, q.bound, q.stillUntil = "", "", time.Now().Add(lightPeriod)
		return whyLight
	case q.bound == "" && need.span < min(hold, demandHorizon):
		return whyMeasuring
	}
	candidates, status := s.candidates(q, ""), q.status()
	s.inquire(q, candidates, all)
	var barriers []string
	candidates = slices.DeleteFunc(candidates, func(p *peer) bool {
		why := s.barrier(d, q, status, p)
		if why == "" && p.profile.CPU <= need.cores && (q.stay == nil || q.stay.at != p) {
			why = p.site + " has too little CPU to spare"
		}
		if why != "" {
			barriers = append(barriers, why)
		}
		return why != ""
	})
	if len(candidates) == 0 {
		const mostShown = 3
		q.favourite = ""
		return strings.Join(append([]string{"no other site can take it"}, barriers[:min(len(barriers), mostShown)]...), "; ")
	}
	bySite, pick := s.estimate(q, s.weigh(q, need, candidates, all), cmp.Or(placement.Strategy(options.Strategy), placement.Auto))
	if _, known := bySite[q.site(s.config.Name)]; !known || len(bySite) < 2 {
		q.favourite = ""
		return "its links are being measured"
	}
	to, why := q.judge(s.config.Name, bySite, pick)
	if to != q.favourite {
		q.favourite, q.favouredAt = to, time.Now()
	}
	prompt := to == q.bound
	if !prompt {
		q.bound = ""
	}
	switch {
	case to == "":
		return why
	case !prompt && (time.Since(q.favouredAt) < hold || time.Now().Before(s.placing.calmUntil)):
		return fmt.Sprintf("%s, and it moves if that holds for %s", why, hold)
	case q.stay != nil:
		// It gets from one stage to another by way of its home.
		q.bound = to
		_ = q.stay.tunnel.Close(recall(why))
	default:
		node := candidates[slices.IndexFunc(candidates, func(p *peer) bool { return p.site == to })]
		if link, _ := s.reachFrom(node); need.state > longestTransfer.Seconds()*link.Bandwidth {
			return why + ", but its state would take too long to send"
		}
		if wait := s.mayDepart(d, q, status); wait != "" {
			return why + ", but " + wait
		}
		q.bound = ""
		s.depart(q, node, why)
	}
	s.placing.calmUntil = time.Now().Add(min(hold, calmTime))
	return why
}

// site returns where the query runs.
func (q *homedQuery) site(home string) string {
	if q.stay != nil && !q.stay.arrived.IsZero() {
		return q.stay.at.site
	}
	return home
}

// estimate keeps a graph's estimates to show, and returns them with the site that a strategy picks.
func (s *Site) estimate(q *homedQuery, g *graph, strategy placement.Strategy) (bySite map[string]placement.Estimate, pick string) {
	if g == nil {
		return nil, ""
	}
	// Only a stage's nonsense makes a graph that cannot be placed, and that then has no estimates.
	bySite, pick, _ = g.estimates(strategy)
	maps.DeleteFunc(bySite, func(_ string, e placement.Estimate) bool { return !(e.Score+e.Watts < math.MaxFloat32) })
	for _, site := range g.names {
		if e, found := bySite[site]; found {
			q.estimates = append(q.estimates, client.Estimate{Site: site, ResponseMS: slowestMS(e), Watts: cores(e.Watts), Overloaded: !e.Fits()})
		}
	}
	return bySite, pick
}

func slowestMS(e placement.Estimate) float64 { return math.Round(1e5*e.Slowest) / 100 }

// cost is what a move must lower. A window waits for its slowest source, so it gains nothing if only the others are quicker.
func cost(e placement.Estimate) float64 { return e.Slowest + (e.Score-e.Response)/e.Paths }

// judge returns the site that a query should move to, if any, and why.
func (q *homedQuery) judge(home string, bySite map[string]placement.Estimate, pick string) (to, why string) {
	at := q.site(home)
	now := bySite[at]
	best, found := bySite[pick]
	switch gain := cost(now) - cost(best); {
	case found && pick != at && best.Fits() && gain >= max(clearShare*cost(now), clearGain):
		why = fmt.Sprintf("%s is clearly better than %s, at %.1f ms against %.1f", pick, at, slowestMS(best), slowestMS(now))
		if best.Slowest > (1-clearShare)*now.Slowest || now.Slowest-best.Slowest < clearGain {
			why += fmt.Sprintf(", and %.3g W against %.3g", best.Watts, now.Watts)
		}
		return pick, why
	case at == home:
		return "", "no other site is clearly better"
	case cost(bySite[home]) <= cost(now) && (bySite[home].Fits() || !now.Fits()):
		return home, at + " is no longer better than its home"
	}
	return "", q.stay.why
}

// describePlacement adds where a query runs, and why, to its description.
func (s *Site) describePlacement(q *homedQuery, into *client.Query) {
	if s.federation == nil || q.plan == nil || q.run == nil {
		return
	}
	home, def := s.config.Name, s.latest(q.definition)
	p := &client.Placement{Site: q.site(home), Reason: q.why, Moves: q.moves, Estimates: q.estimates}
	switch {
	case p.Site != home:
		p.Reason = q.stay.why
		if q.favourite != "" {
			p.Reason = q.why
		}
	case len(s.members) < 2:
		p.Reason = "there is no other site"
	case q.setback != "":
		p.Reason = strings.TrimSuffix(q.setback+"; "+p.Reason, "; ")
	}
	p.Reason, into.Placement = cmp.Or(p.Reason, def.rooted(), whyMeasuring), p
	if pin := (directory{self: home}).resolve(def.plan.Placement.RunAt); pin != "" && pin != p.Site && !q.over {
		into.Reason = strings.TrimPrefix(fmt.Sprintf("%s; it is not running at %s: %s", into.Reason, pin, p.Reason), "; ")
	}
}
