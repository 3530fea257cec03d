package fleet

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/node/internal/provider"
	"github.com/weir-stream/weir/node/internal/site"
	"github.com/weir-stream/weir/scaling"
	"github.com/weir-stream/weir/storage"
)

// hang reports each call on entered, and returns only when it is called off.
func hang(entered chan<- provider.Worker) *script {
	return new(script(func(ctx context.Context, w provider.Worker) error {
		select {
		case entered <- w:
		default:
		}
		<-ctx.Done()
		return fmt.Errorf("it hung: %w", ctx.Err())
	}))
}

func always(err error) *script {
	return new(script(func(context.Context, provider.Worker) error { return err }))
}

func (s *testSite) killSteward() {
	s.kill(s.await("a steward", func(status client.Scaling) bool { return status.Node != "" }).Node)
}

func TestGrowsOnItsSparesAndGivesBack(t *testing.T) {
	s := newSite(t, Scaling{MinNodes: 1, MaxNodes: 4, SpareNodes: 1, Timeout: patience})
	s.startVoters("a")
	spare := s.awaitWorkers("spare").Workers[0]

	s.onStart.Store(always(nil))
	s.wanted.Store(2)
	status := s.awaitWorkers("working starting")
	want := scaling.Observation{Nodes: 2, Rate: 1000, Demand: 3, Fixed: 0.25, Used: 0.75, Busiest: 1, Shed: 0.25, Backlog: time.Second, Memory: 7}
	s.eventually("the policy to see the spare serve, and no node boot", func() bool {
		seen := *s.observed.Load()
		seen.At = 0
		return seen == want
	})
	decision := status.Events[len(status.Events)-1]
	if status.Workers[0].Name != spare.Name || decision.From != 1 || decision.To != 2 || decision.Reason == "" || decision.Figures.Shed != 0.25 {
		t.Fatalf("%+v", status)
	}
	s.onStart.Store(new(script(s.boot)))
	testenv.Must(t, s.boot(t.Context(), order(status.Workers[1])))

	s.wanted.Store(9)
	s.awaitWorkers("working working working")
	s.onStop.Store(new(script(func(_ context.Context, w provider.Worker) error {
		if !s.node(w.Name).resting.Load() {
			t.Errorf("%s is stopped while it takes work", w.Name)
		}
		return nil
	})))
	s.wanted.Store(1)
	if left := s.awaitWorkers("spare").Workers[0]; left.Name != spare.Name {
		t.Fatalf("%+v is left", left)
	}
}

func TestFailuresBackOffAndAreCleanedUp(t *testing.T) {
	s := newSite(t, Scaling{MinNodes: 1, MaxNodes: 2, Timeout: patience})
	s.onStart.Store(always(errors.New("no quota")))
	s.wanted.Store(2)
	s.startVoters("a")
	// The waits after the fourth to sixth are 8, 16 and 32 rounds, and a round can only be late.
	failures := s.awaitFailures(7, "no quota")
	if took := failures[6].Time.Sub(failures[3].Time); took < 50*round {
		t.Errorf("four starts came within %v", took)
	}
	s.onStop.Store(always(errors.New("no answer")))
	s.awaitFailures(3, "no answer")
	s.onStart.Store(new(script(s.boot)))
	s.onStop.Store(always(nil))
	s.awaitWorkers("working")
}

func TestStartsThatHangOrNeverJoinAreStopped(t *testing.T) {
	s := newSite(t, Scaling{MinNodes: 1, MaxNodes: 3, Timeout: 500 * time.Millisecond})
	s.onStart.Store(hang(nil))
	s.wanted.Store(3)
	s.startVoters("a")
	s.awaitFailures(3, "it hung")
	s.onStart.Store(always(nil))
	s.awaitFailures(3, "did not join")
	s.wanted.Store(1)
	s.awaitWorkers("")
}

func TestDeadWorkersAreReplacedAndAbandonedOnesGiveUp(t *testing.T) {
	s := newSite(t, Scaling{MinNodes: 1, MaxNodes: 3, Timeout: patience})
	s.wanted.Store(3)
	s.startVoters("a")
	for _, w := range s.awaitWorkers("working working").Workers {
		s.kill(w.Node)
	}
	s.awaitFailures(2, "has not answered")
	worker := s.node(s.awaitWorkers("working working").Workers[0].Node)
	if nodes := s.voter().catalog.Nodes(); len(nodes) != 3 || worker.abandoned.Load() {
		t.Fatalf("the site has %v", nodes)
	}
	s.kill("a")
	s.eventually("the worker to give up", worker.abandoned.Load)
}

func TestNextLeaderAdoptsAStartThatSucceeds(t *testing.T) {
	s := newSite(t, Scaling{MinNodes: 1, MaxNodes: 6, Timeout: patience})
	entered := make(chan provider.Worker, 1)
	s.onStart.Store(hang(entered))
	s.startVoters("a", "b", "c")
	s.wanted.Store(4)
	w := <-entered
	s.onStart.Store(new(script(s.boot)))
	// The dead voter still counts for a while, and then needs a worker in its place.
	s.killSteward()
	s.awaitWorkers("starting working")
	testenv.Must(t, s.boot(t.Context(), w))
	if adopted := s.awaitWorkers("working working").Workers[0]; adopted.Name != w.Name {
		t.Fatalf("%+v has replaced %s", adopted, w.Name)
	}
}

func TestNextLeaderStopsAStartOnlyOnceItIsOver(t *testing.T) {
	s := newSite(t, Scaling{MinNodes: 1, MaxNodes: 4, Timeout: 2 * time.Second})
	var deadlines sync.Map
	entered := make(chan provider.Worker, 1)
	s.onStart.Store(new(script(func(ctx context.Context, w provider.Worker) error {
		deadline, _ := ctx.Deadline()
		deadlines.Store(w.Name, deadline)
		return (*hang(entered))(ctx, w)
	})))
	s.onStop.Store(new(script(func(_ context.Context, w provider.Worker) error {
		if deadline, started := deadlines.Load(w.Name); started && time.Now().Before(deadline.(time.Time)) {
			t.Errorf("%s is stopped while its start may be under way", w.Name)
		}
		return nil
	})))
	s.startVoters("a", "b", "c")
	s.wanted.Store(4)
	<-entered
	s.killSteward()
	s.wanted.Store(1)
	s.awaitFailures(1, "")
	s.awaitWorkers("")
}

func TestNextLeaderFinishesAStop(t *testing.T) {
	s := newSite(t, Scaling{MinNodes: 1, MaxNodes: 4, Timeout: patience})
	s.startVoters("a", "b", "c")
	s.wanted.Store(4)
	s.awaitWorkers("working")
	entered := make(chan provider.Worker, 1)
	s.onStop.Store(hang(entered))
	s.wanted.Store(1)
	<-entered
	s.onStop.Store(always(nil))
	s.killSteward()
	s.awaitWorkers("")
}

func TestStewardThatIsCutOffHarmsNoWorker(t *testing.T) {
	s := newSite(t, Scaling{MinNodes: 1, MaxNodes: 5, Timeout: patience})
	s.startVoters("a", "b", "c")
	s.wanted.Store(4)
	before := s.awaitWorkers("working")
	cutOff := s.node(before.Node)
	s.cutOff.Store(cutOff.id)
	s.network.Kill(cutOff.id)
	s.eventually("the next steward to make up for the last", func() bool {
		l, _ := readLedger(s.node(before.Workers[0].Node).catalog)
		return l.Steward != cutOff.id && len(l.in(client.Working)) == 2
	})
	s.network.Revive(cutOff.id)
	s.eventually("the old steward to resign", func() bool { return cutOff.fleet.outlook.Load() == nil })
	if after := s.awaitWorkers("working"); after.Workers[0] != before.Workers[0] {
		t.Fatalf("%+v has become %+v", before.Workers, after.Workers)
	}
}

func TestLedgerIsBoundedFencedAndVersioned(t *testing.T) {
	s := newSite(t, Scaling{})
	n, err := s.open(t.Context(), "a")
	testenv.Must(t, err)
	var l ledger
	for i := range 3 {
		l, err = readLedger(n.catalog)
		testenv.Must(t, err)
		for j := range maxEvents - 1 {
			l.note(client.ScalingEvent{From: i, To: j, Reason: strings.Repeat("x", 2*maxReason)})
		}
		testenv.Must(t, l.commit(t.Context(), n.catalog))
	}
	events := readEvents(n.catalog)
	if last := events[len(events)-1]; len(events) != maxEvents || last.From != 2 || last.To != maxEvents-2 || len(last.Reason) != maxReason {
		t.Errorf("%d events end with %+v", len(events), last)
	}
	if err := l.commit(t.Context(), n.catalog); !errors.Is(err, storage.ErrConflict) {
		t.Errorf("an old ledger was stored: %v", err)
	}
	testenv.Must(t, n.catalog.Apply(t.Context(), storage.Change{Entry: storage.Entry{Kind: kindLedger, Name: nameLedger, Value: []byte(`{"version":2}`)}}))
	if err := n.run(); err == nil || !strings.Contains(err.Error(), "newer weir") {
		t.Errorf("a newer ledger gives %v", err)
	}
}

// Whatever has failed and changed before, the workers end up as wanted and, if they must, in the lowest slots.
func TestStaffingSettles(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := &steward{Fleet: &Fleet{}, traits: provider.Traits{Ordered: seed%2 == 0, Grace: time.Minute}, nodes: map[string]*hearing{"a": {lasting: true}}}
		l := &ledger{MaxNodes: 2 + random.IntN(8), SpareNodes: random.IntN(2)}
		for step := range 100 {
			stormy := step < 60
			if stormy && random.IntN(4) == 0 {
				l.Wanted = 1 + random.IntN(l.MaxNodes)
			}
			l.Workers = slices.DeleteFunc(l.Workers, func(w client.Worker) bool { return w.State == client.Stopping && (!stormy || random.IntN(2) == 0) })
			for i := range l.Workers {
				switch w := &l.Workers[i]; {
				case w.State == client.Draining && (!stormy || random.IntN(4) == 0), stormy && random.IntN(10) == 0:
					w.State = client.Stopping
				case w.State == client.Starting && (!stormy || random.IntN(2) == 0):
					w.State = client.Spare
				}
			}
			if s.staff(l); len(l.Workers) >= l.MaxNodes {
				t.Fatalf("seed %d: over the limit: %+v", seed, l)
			}
		}
		working := max(l.Wanted-1, 0)
		if len(l.in(client.Working)) != working || len(l.Workers) != min(working+l.SpareNodes, l.MaxNodes-1) || s.traits.Ordered && l.freeSlot() != len(l.Workers) {
			t.Fatalf("seed %d: %+v", seed, l)
		}
	}
}

func TestWorkersThatHaveJustJoinedStillCount(t *testing.T) {
	s := &steward{Fleet: &Fleet{}, nodes: map[string]*hearing{}}
	l := &ledger{Wanted: 3, Workers: []client.Worker{{State: client.Working}, {State: client.Spare}, {State: client.Starting}, {State: client.Spare}}}
	if o := s.observe(l); o.Nodes != 1 || o.Booting != 2 {
		t.Errorf("%d serve and %d boot, so a policy that changes nothing would give the others back", o.Nodes, o.Booting)
	}
}

func TestDemandLeavesOutWhatABusyMachineAdds(t *testing.T) {
	for useful, want := range map[float64]float64{0.25: 8, 2: 2} {
		h := &hearing{heard: true, lasting: true, report: report{Usage: site.Usage{Budget: 1, Used: 0.5, Useful: useful, Demand: 8}}}
		s := &steward{Fleet: &Fleet{}, traits: provider.Traits{Grace: time.Minute}, nodes: map[string]*hearing{"a": h}}
		if got := s.observe(&ledger{}).Demand; got != want {
			t.Errorf("with %g cores of useful time in 0.5 of CPU, demand is %g and not %g", useful, got, want)
		}
	}
}

func TestAWorkerIsNotStoppedWhileItHandsOverInstances(t *testing.T) {
	const forEver = 10 * moveRounds
	for _, c := range []struct{ holdsFor, answersFor, stopsIn, failures int }{
		{0, forEver, 1 + restRounds, 0},
		{200, forEver, 200 + restRounds, 0},
		{forEver, 200, 200 + drainRounds, 0},
		{forEver, forEver, 1 + moveRounds, 1},
	} {
		h := &hearing{report: report{Resting: true}}
		s := &steward{Fleet: &Fleet{}, nodes: map[string]*hearing{"n": h}}
		l, w, known := &ledger{}, &client.Worker{State: client.Draining, Node: "n", Provider: "another"}, &workerCase{}
		for w.State == client.Draining && s.round < forEver {
			s.round++
			h.silence, h.Usage.Instances = max(s.round-c.answersFor, 0), min(max(c.holdsFor-s.round+1, 0), 1)
			testenv.Must(t, s.reviewLive(l, w, known))
		}
		if s.round != c.stopsIn || len(l.news) != c.failures {
			t.Errorf("%+v: it is stopped in round %d, with %v", c, s.round, l.news)
		}
	}
}

func TestADrainingWorkerThatIsWantedAgainGoesBackToWork(t *testing.T) {
	s := &steward{Fleet: &Fleet{}, traits: provider.Traits{Grace: time.Minute}, nodes: map[string]*hearing{"a": {lasting: true}}}
	l := &ledger{MaxNodes: 3, Wanted: 2, Workers: []client.Worker{{State: client.Draining}, {State: client.Draining, Slot: 1}}}
	if added := s.staff(l); len(added) > 0 || l.Workers[0].State != client.Working || l.Workers[1].State != client.Draining {
		t.Errorf("the workers are %+v", l.Workers)
	}
}
