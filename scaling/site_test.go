package scaling

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

const nodeCores = 0.2

// site is a fluid model that a policy runs in virtual time. Its loads are in nodes.
type site struct {
	t      *testing.T
	policy Policy
	boot   time.Duration
	nodes  int
	// ready holds the time at which each booting node will serve.
	ready []time.Duration
	now   time.Duration

	// sink, if set, is the most work that the whole site can do.
	sink float64
	// pinned, if set, is the work that falls on one node, given the number of nodes.
	pinned func(nodes int) float64
	// queues makes work wait that would be shed.
	queues bool
	queue  float64
	// noise is the standard deviation of the load, as a share of it.
	noise  float64
	random *rand.Rand
	// broken makes requests for nodes come to nothing.
	broken bool
	// edit, if set, changes what the policy is told.
	edit func(*Observation)

	seen      Observation
	last      Decision
	steps     []step
	nodeHours float64
}

func (s step) String() string { return fmt.Sprintf("%v: %d to %d", s.at, s.from, s.to) }

type step struct {
	at       time.Duration
	from, to int
}

func newSite(t *testing.T, name string, boot time.Duration, nodes int, edits ...func(*Limits)) *site {
	t.Helper()
	limits := Limits{MinNodes: 1, MaxNodes: 50, NodeCores: nodeCores, Boot: boot}
	for _, edit := range edits {
		edit(&limits)
	}
	policy, err := NewPolicy(name, limits)
	if err != nil {
		t.Fatal(err)
	}
	return &site{t: t, policy: policy, boot: boot, nodes: nodes, random: rand.New(rand.NewPCG(1, 2))}
}

// forEach runs a test for ds2 and proactive, with nodes that boot quickly and slowly.
func forEach(t *testing.T, nodes int, test func(*testing.T, *site), edits ...func(*Limits)) {
	for _, name := range []string{"ds2", "proactive"} {
		for _, boot := range []time.Duration{time.Second, 2 * time.Minute} {
			t.Run(name+"/"+boot.String(), func(t *testing.T) { test(t, newSite(t, name, boot, nodes, edits...)) })
		}
	}
}

func (s *site) run(load float64, d time.Duration) {
	for end := s.now + d; s.now < end; {
		s.tick(load * (1 + s.noise*s.random.NormFloat64()))
	}
}

func (s *site) tick(load float64) {
	for len(s.ready) > 0 && s.ready[0] <= s.now {
		s.nodes, s.ready = s.nodes+1, s.ready[1:]
	}
	s.now += time.Second
	nodes, pinned := float64(s.nodes), 0.0
	if s.pinned != nil {
		pinned = min(s.pinned(s.nodes), load)
	}
	done := min(load-max(pinned-1, 0), nodes)
	if pinned == 0 {
		done = min(load+s.queue, nodes)
	}
	if s.sink > 0 {
		done = min(done, s.sink)
	}
	o := Observation{
		At: s.now, Rate: 1000 * load, Demand: load * nodeCores, Used: done / nodes, Busiest: max(done/nodes, min(pinned, 1)),
		Nodes: s.nodes, Booting: len(s.ready),
	}
	if s.queues {
		s.queue += load - done
		o.Backlog = time.Duration(s.queue / load * float64(time.Second))
	} else if load > 0 {
		o.Shed = 1 - done/load
	}
	if s.edit != nil {
		s.edit(&o)
	}
	total := s.nodes + len(s.ready)
	s.nodeHours += float64(total) / 3600
	s.seen, s.last = o, s.policy.Decide(o)
	want := s.last.Nodes
	if want == total || s.broken {
		return
	}
	if s.last.Reason == "" {
		s.t.Errorf("at %v, no reason for going from %d nodes to %d", s.now, total, want)
	}
	s.steps = append(s.steps, step{s.now, total, want})
	for s.nodes+len(s.ready) < want {
		s.ready = append(s.ready, s.now+s.boot)
	}
	s.nodes = min(s.nodes, want)
	s.ready = s.ready[:want-s.nodes]
}

// expect checks the steps since it was last called, and the nodes now.
func (s *site) expect(up, down, fewest, most int) []step {
	s.t.Helper()
	steps, ups := s.steps, 0
	s.steps = nil
	for _, step := range steps {
		if step.to > step.from {
			ups++
		}
	}
	if ups != up || len(steps)-ups != down || s.nodes < fewest || s.nodes > most {
		s.t.Fatalf("want %d steps up and %d down to between %d and %d nodes, got %d by %v, and then %+v", up, down, fewest, most, s.nodes, steps, s.last)
	}
	return steps
}
