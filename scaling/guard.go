package scaling

import (
	"fmt"
	"time"
)

const (
	// Less than slightBacklog or slightShed is the jitter of a site that keeps up.
	slightBacklog = 2 * time.Second
	slightShed    = 0.01
	// A node is saturated above saturatedShare. A site is busy above busyShare, and has room to spare below roomyShare.
	saturatedShare = 0.97
	busyShare      = 0.9
	roomyShare     = 0.7
)

// guarded checks a planner's arithmetic against what the site does. A planner
// assumes that work spreads evenly and that only nodes are short, so this is
// where a saturated node, a backlog and a limit that nodes do not lift are seen.
type guarded struct {
	planner planner
	limits  Limits

	nodes int
	// stuck is how long the site has suffered although it has room, and calm how long it has not suffered.
	stuck, calm spell
	// backlog is a slow mean of the backlog, which tells whether it is shrinking.
	backlog float64

	// trial is the site before a step up that has not yet ended its suffering.
	trial mark
	// floor is a size that relieved a saturated node, and ceiling one beyond which nodes did not help.
	floor, ceiling mark
	bottleneck     string
}

// mark is a size of the site, and its load then. It is unset if nodes is zero.
type mark struct {
	nodes int
	// demand is in cores, and work in fully used nodes.
	demand, work float64
}

// warmUp is how long state may take to move after a change, before the result is judged.
func warmUp(boot time.Duration) time.Duration { return holdTime(boot) / 2 }

func (g *guarded) plan(s *situation) Decision {
	d := g.planner.plan(s)
	suffers := g.watch(s)
	total := s.total()
	here := mark{total, s.Demand, s.Used * float64(s.Nodes)}

	if g.ceiling.nodes == 0 && time.Duration(g.stuck) >= warmUp(s.boot) {
		if g.trial.nodes > 0 || s.Bottleneck != "" || total >= s.most {
			g.blame(s, here)
		} else if d.Nodes <= total {
			d.Nodes = total + 1
			d.Reason = fmt.Sprintf("the site is not keeping up, with its busiest node at %.0f%% and the mean at %.0f%%: trying one node more", 100*s.Busiest, 100*s.Used)
			g.floor = mark{nodes: d.Nodes, demand: s.Demand}
		}
	}

	switch {
	case g.ceiling.nodes > 0 && max(d.Nodes, total) > g.ceiling.nodes:
		d.Nodes = g.ceiling.nodes
		d.Reason = fmt.Sprintf("more than %d nodes do not help, because the limit is %s", d.Nodes, g.bottleneck)
	case d.Nodes > total && suffers && s.Used < busyShare && (g.trial.nodes > 0 || s.Bottleneck != ""):
		// The nodes that the site already has are not full yet.
		d.Nodes, d.Reason = total, ""
	case d.Nodes > total && suffers && g.trial.nodes == 0 && total < s.most:
		g.trial = here
	case d.Nodes < total && (suffers || s.Backlog > slightBacklog || total <= g.floor.nodes):
		d.Nodes, d.Reason = total, ""
	case d.Nodes < g.floor.nodes && g.floor.nodes < total:
		d.limit(g.floor.nodes, fmt.Sprintf("it took %d to relieve the busiest", g.floor.nodes))
	}
	d.Bottleneck = g.bottleneck
	return d
}

// watch reports whether the site suffers, and forgets what no longer holds.
func (g *guarded) watch(s *situation) bool {
	behind := s.Backlog > slightBacklog && s.Backlog.Seconds() >= 0.98*g.backlog
	g.backlog += weight(s.step, warmUp(s.boot)) * (s.Backlog.Seconds() - g.backlog)
	suffers := s.Shed > slightShed || behind || s.Busiest >= saturatedShare && s.Used < roomyShare

	g.stuck.extend(suffers && s.Used < busyShare && s.Booting == 0 && s.Nodes == g.nodes, s.step)
	g.nodes = s.Nodes
	calm := g.calm.extend(!suffers, s.step)
	if calm >= patience(s.boot) {
		g.trial = mark{}
	}
	if s.Demand < roomyShare*g.floor.demand {
		g.floor = mark{}
	}
	// Twice the demand, or work that the old limit did not allow, is another load.
	other := s.Used >= busyShare && (s.Demand > 2*g.ceiling.demand || s.Used*float64(s.Nodes) > 1.25*g.ceiling.work)
	if calm >= holdTime(s.boot) || other {
		g.ceiling, g.bottleneck = mark{}, ""
	}
	return suffers
}

// blame names the limit, and sets the ceiling so that the nodes that did nothing go back.
func (g *guarded) blame(s *situation, here mark) {
	g.ceiling = here
	if g.trial.nodes > 0 {
		g.ceiling.nodes = min(g.trial.nodes, here.nodes)
		if here.work > g.trial.work+0.25 {
			g.ceiling.nodes = min(max(g.trial.nodes+1, whole(here.work/targetShare)), here.nodes)
		}
	}
	g.trial, g.floor = mark{}, mark{}
	switch {
	case s.Bottleneck != "":
		g.bottleneck = s.Bottleneck
	case s.Busiest >= busyShare:
		g.bottleneck = "work that one node cannot share, such as a hot key"
	default:
		g.bottleneck = "something other than CPU, such as a slow sink"
	}
}
