package exec_test

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/query/internal/exec"
)

// crew gives each instance a goroutine.
type crew struct {
	heard chan struct{}
	// spy, if set, sees every request and every reply.
	spy func(message []byte, isRequest bool)
}

type line struct {
	crew              *crew
	requests, replies chan []byte
	failure           chan error
	closed            chan struct{}
	once              sync.Once
}

var errClosed = errors.New("the line is closed")

func (c *crew) Await() error { <-c.heard; return nil }

func (c *crew) Run(instance operator.Instance) operator.Line {
	l := &line{crew: c, requests: make(chan []byte, 1024), replies: make(chan []byte, 4), failure: make(chan error, 1), closed: make(chan struct{})}
	go func() {
		for {
			request, err := l.Next()
			if err == nil {
				err = instance.Handle(request, l)
			}
			if err != nil {
				l.failure <- err
				l.signal()
				return
			}
		}
	}()
	return l
}

func (l *line) signal() {
	select {
	case l.crew.heard <- struct{}{}:
	default:
	}
}

func (*line) Yield()             {}
func (*line) Begin(bool)         {}
func (*line) End() time.Duration { return 1 }
func (l *line) Close()           { l.once.Do(func() { close(l.closed) }) }

func (l *line) Send(request []byte) {
	if l.crew.spy != nil {
		l.crew.spy(request, true)
	}
	l.requests <- request
}

func (l *line) Next() ([]byte, error) {
	select {
	case request := <-l.requests:
		return request, nil
	case <-l.closed:
		return nil, errClosed
	}
}

func (l *line) Reply(reply []byte) error {
	defer l.signal()
	select {
	case l.replies <- reply:
		return nil
	case <-l.closed:
		return errClosed
	}
}

func (l *line) Receive() ([]byte, error) {
	select {
	case reply := <-l.replies:
		if l.crew.spy != nil {
			l.crew.spy(reply, false)
		}
		return reply, nil
	case err := <-l.failure:
		return nil, err
	default:
		return nil, nil
	}
}

// splitHome is a home whose keyed operators can be split.
type splitHome struct {
	*home
	plan *plan.Query
	crew *crew
	// ends are those of the spans of the batches that the last event gave.
	ends []batch.Time
	move operator.Move
	// history is what the move has yet to load.
	history [][]byte
}

// newWholeHome has shed rows in one stretch of every three. As at a real home, a span has the lowest rate of all that it touches.
func newWholeHome(t testing.TB, q *plan.Query) *home {
	h := newHome(t, q, false)
	h.env.Cover = func(b *batch.Batch) operator.Coverage {
		c := operator.Coverage{SIC: 1, Kept: 1, LeastKeep: 1}
		if first, last := b.Span.Start/5_000_000, b.Span.End/5_000_000; first%3 == 0 || first/3 != last/3 {
			c.LeastKeep = 0.5
		}
		if !q.Fragments[0].Scan.Keyed && c.LeastKeep < 1 {
			c.SIC, c.Kept, c.Missing = c.LeastKeep, c.LeastKeep, []string{"bergen"}
		}
		return c
	}
	return h
}

func newSplitHome(t testing.TB, q *plan.Query, durable bool) *splitHome {
	h := &splitHome{home: newWholeHome(t, q), plan: q, crew: &crew{heard: make(chan struct{}, 1)}}
	h.env.Durable, h.env.Crew = durable, h.crew
	var err error
	h.inputs, h.types, err = exec.Home(q, h.env, h)
	testenv.Must(t, err)
	if h.env.Keyed != nil {
		t.Cleanup(h.env.Keyed.Close)
	}
	return h
}

func (h *splitHome) Push(b *batch.Batch) error {
	h.ends = append(h.ends, b.Span.End)
	return h.home.Push(b)
}

func (h *splitHome) take(e event) []string {
	h.ends = nil
	h.home.take(e)
	if err := h.env.Keyed.Drain(); !errors.Is(err, operator.ErrEnough) {
		testenv.Must(h.t, err)
	}
	return h.rows
}

func (h *splitHome) load(deltas [][]byte) *splitHome {
	testenv.Must(h.t, h.env.Keyed.Expect(deltas[len(deltas)-1]))
	h.restore(operator.AllGroups(), deltas...)
	return h
}

// beginMove replaces some instance with up to three, of which some are compiled as another node would.
func (h *splitHome) beginMove(random *rand.Rand, chain [][]byte) {
	testenv.Must(h.t, h.env.Keyed.Drain())
	stats := h.env.Keyed.Stats()
	index := random.IntN(len(stats))
	if stats[index].Indivisible {
		return
	}
	old, to := stats[index].Instances[random.IntN(len(stats[index].Instances))], make([]operator.Placement, 1+random.IntN(3))
	for group := range operator.KeyGroups {
		if old.Groups.Has(group) {
			to[random.IntN(len(to))].Groups.Add(group)
		}
	}
	to = slices.DeleteFunc(to, func(p operator.Placement) bool { return p.Groups.Len() == 0 })
	for i := range to {
		if h.env.Durable && random.IntN(2) == 0 {
			text, err := json.Marshal(h.plan)
			testenv.Must(h.t, err)
			var sent plan.Query
			testenv.Must(h.t, json.Unmarshal(text, &sent))
			instance, err := exec.Instance(&sent, index, to[i].Groups, operator.NewMemory(1<<32, nil))
			testenv.Must(h.t, err)
			to[i].Line = h.crew.Run(instance)
		}
	}
	var err error
	h.move, err = h.env.Keyed.Move(index, to)
	testenv.Must(h.t, err)
	h.history = chain[len(chain)-h.move.History():]
}

// stepMove loads up to so many deltas, and reports whether the move has ended.
func (h *splitHome) stepMove(deltas int) (moved bool) {
	for h.move != nil {
		phase, err := h.move.Step()
		switch testenv.Must(h.t, err); {
		case phase == operator.Moved:
			h.move = nil
			return true
		case phase == operator.Restoring:
			testenv.Must(h.t, h.crew.Await())
		case phase == operator.WantsCheckpoint || deltas == 0:
			return false
		default:
			testenv.Must(h.t, h.move.Load(h.history[0]))
			h.history, deltas = h.history[1:], deltas-1
		}
	}
	return false
}

// expectSame compares what an event gives with what it gives to a home that is whole.
func expectSame(t *testing.T, text string, steady *home, split *splitHome, e event) {
	t.Helper()
	want, got := slices.Clone(steady.take(e)), slices.Clone(split.take(e))
	if (strings.Contains(text, "TUMBLE") || strings.Contains(text, "HOP")) && !strings.Contains(text, "OVER") && !slices.IsSorted(split.ends) {
		t.Fatalf("windows came out of order: %v", split.ends)
	}
	if !strings.Contains(text, "LIMIT") {
		want, got = sorted(want), sorted(got)
	}
	if !slices.Equal(got, want) || split.env.Late != steady.env.Late || split.env.Missed != steady.env.Missed {
		t.Fatalf("an event gives\n%v %+v\nand should give\n%v %+v", got, split.env, want, steady.env)
	}
}

func TestMovesAndCrashesChangeNoResult(t *testing.T) {
	moves := 0
	eachRun(t, slices.Concat(keyedQueries, otherQueries), func(t *testing.T, text string, random *rand.Rand) {
		q := planOf(t, text)
		events, slow, every := eventsOf(t, q, random, 100), random.IntN(4) > 0, 1+random.IntN(4)
		fresh := func() *splitHome {
			h := newSplitHome(t, q, true)
			if slow {
				exec.SweepSlowly(h.env.State)
			}
			return h
		}
		steady, primary, standby := newWholeHome(t, q), fresh(), fresh()
		if primary.env.Keyed == nil {
			return
		}
		// chain holds only what the latest checkpoint needs.
		var chain [][]byte
		for i, e := range events {
			expectSame(t, text, steady, primary, e)
			switch {
			case primary.stepMove(random.IntN(12)):
				moves++
			case primary.move != nil && random.IntN(60) == 0:
				primary.move.Abort()
				primary.move = nil
			case primary.move == nil && len(chain) > 0 && random.IntN(12) == 0:
				primary.beginMove(random, chain)
			}
			if random.IntN(every) > 0 {
				continue
			}
			delta, needs, err := primary.env.State.Checkpoint(nil)
			testenv.Must(t, err)
			chain = append(chain, delta)[len(chain)+1-needs:]
			if standby.env.State.Restore(delta, operator.AllGroups()) != nil {
				standby = fresh().load(chain)
			}
			switch random.IntN(80 / every) {
			case 0:
				primary = fresh().load(chain)
			case 1:
				primary, standby = standby, fresh().load(chain)
			default:
				continue
			}
			primary.setClock(events[:i+1])
		}
	})
	if moves == 0 {
		t.Fatal("no move came to its end")
	}
}

func TestAHomeWithoutStateIsSplitBeforeItsInput(t *testing.T) {
	eachRun(t, keyedQueries, func(t *testing.T, text string, random *rand.Rand) {
		q := planOf(t, text)
		steady, split := newWholeHome(t, q), newSplitHome(t, q, false)
		if split.env.Keyed == nil {
			return
		}
		split.beginMove(random, nil)
		for _, e := range eventsOf(t, q, random, 30) {
			expectSame(t, text, steady, split, e)
		}
		if _, err := split.env.Keyed.Move(0, []operator.Placement{{Groups: split.env.Keyed.Stats()[0].Instances[0].Groups}}); err == nil {
			t.Fatal("state moved without a checkpoint")
		}
	})
}

func TestAHomeThatIsWholeWritesPlainDeltas(t *testing.T) {
	q := planOf(t, shorthand.Replace("SELECT k, window_end, COUNT(*) FROM WX GROUP BY k, window_end"))
	plain, keyed := newHome(t, q, true), newSplitHome(t, q, true)
	for _, e := range eventsOf(t, q, rand.New(rand.NewPCG(1, 2)), 50) {
		plain.take(e)
		keyed.take(e)
		want, _ := plain.checkpoint()
		if got, _ := keyed.checkpoint(); !slices.Equal(got, want) {
			t.Fatalf("the delta is %x, and should be %x", got, want)
		}
	}
}

func TestAnInstanceIsSentOnlyItsOwnOperatorsState(t *testing.T) {
	q := planOf(t, shorthand.Replace("SELECT c, COUNT(*) FROM (SELECT COUNT(*) OVER (PARTITION BY n ORDER BY ts) AS c FROM x) GROUP BY c"))
	steady, h, events := newWholeHome(t, q), newSplitHome(t, q, true), eventsOf(t, q, rand.New(rand.NewPCG(1, 2)), 400)
	for _, e := range events[:len(events)/2] {
		expectSame(t, "", steady, h, e)
	}
	delta, _ := h.checkpoint()
	sent := 0
	h.crew.spy = func(message []byte, isRequest bool) {
		if isRequest {
			sent += len(message)
		}
	}
	var err error
	h.move, err = h.env.Keyed.Move(1, []operator.Placement{{Groups: operator.AllGroups()}})
	testenv.Must(t, err)
	h.history = [][]byte{delta}
	if h.stepMove(1); sent == 0 || sent > len(delta)/10 {
		t.Errorf("of a checkpoint of %d bytes, the operator with few keys was sent %d", len(delta), sent)
	}
	if h.checkpoint(); !h.stepMove(0) {
		t.Fatal("the move did not end")
	}
	for _, e := range events[len(events)/2:] {
		expectSame(t, "", steady, h, e)
	}
}
