package runtime

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/ledger"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/query"
)

// oneTable answers the planner with the same live table under any name.
type oneTable struct{ plan.Catalog }

func (oneTable) View(string) (string, bool) { return "", false }
func (oneTable) Table(string, string) (plan.Schema, error) {
	return plan.Schema{Live: true, Columns: []batch.Column{{Name: "ts", Type: batch.Timestamp}}}, nil
}

// home is a query whose sources the test plays, in virtual time.
type home struct {
	t      *testing.T
	plan   *plan.Query
	query  *Query
	inlets map[string]*Inlet

	// mu guards results, which a timer of the query may write.
	mu      sync.Mutex
	results []string
}

const countByTens = `SELECT COUNT(*) FROM TUMBLE(t, ts, INTERVAL '10' SECOND) GROUP BY window_start, window_end`

func newHome(t *testing.T, options, sql string, sites ...string) *home {
	t.Helper()
	statements, err := query.Parse("CREATE QUERY q " + options + " AS " + sql)
	if err != nil {
		t.Fatal(err)
	}
	h := &home{t: t, inlets: map[string]*Inlet{}}
	if h.plan, err = statements[0].Plan(oneTable{}); err != nil {
		t.Fatal(err)
	}
	h.plan.Options.Checkpoint = 0
	engine := New(Config{Site: "home", Cores: 1 << 10, StateBytes: 1 << 30})
	if h.query, err = engine.NewQuery(h.plan); err != nil {
		t.Fatal(err)
	}
	for _, site := range sites {
		h.inlets[site] = h.query.AddInlet(Source{Site: site, Live: true}, batch.MaxTime)
		h.inlets[site].Connect(deaf{})
	}
	h.query.Start(QuerySpec{Output: h, Warn: func(string, string) {}, Done: func(error) {}})
	t.Cleanup(func() { h.query.Stop() })
	return h
}

func (h *home) Flush() error { return nil }
func (h *home) Write(b *batch.Batch) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range b.Len() {
		row := b.Row(i)
		h.results = append(h.results, strings.TrimSpace(fmt.Sprint(b.Columns[0].Ints[row], " ", b.Columns[1].Floats[row], " ", b.Columns[2].Texts[row])))
	}
	return nil
}

func second(n int) batch.Time { return batch.Time(n) * batch.Time(batch.Second) }

// message is what a source sends after keeping one in every weight of its rows, at the given seconds.
func (h *home) message(m marker, weight int, seconds ...int) []byte {
	h.t.Helper()
	var out encoder
	input, _, err := query.CompileFragment(&h.plan.Fragments[0], &operator.Env{Memory: operator.NewMemory(1<<30, nil)}, &out)
	if err != nil {
		h.t.Fatal(err)
	}
	var entries ledger.Ledger
	for _, s := range seconds {
		b := &batch.Batch{Columns: []*batch.Vector{{Type: batch.Timestamp, Ints: []int64{int64(second(s))}}}, Rows: 1, Weight: float64(weight)}
		seen := batch.Span{Start: second(s), End: second(s) + 1}
		entries.Add(ledger.Entry{Seen: seen, Reach: seen, Offered: int64(weight), Kept: 1}, h.plan.Fragments[0].Scan.Grain)
		if err := input.Push(b); err != nil {
			h.t.Fatal(err)
		}
	}
	if err := input.Advance(operator.Progress{Watermark: batch.MinTime, Flush: true}); err != nil {
		h.t.Fatal(err)
	}
	m.rate = shed.RateOf(1 / float64(weight))
	m.lineage = max(m.lineage, 1)
	return endCut(entries.Drain(m.append(slices.Concat(out.messages...))), Bookmark("cut"))
}

func (h *home) send(site string, m marker, weight int, seconds ...int) {
	h.t.Helper()
	if err := h.inlets[site].Receive(h.message(m, weight, seconds...)); err != nil {
		h.t.Fatal(err)
	}
}

// expect checks the results that have come since the last call, after a time.
func (h *home) expect(after time.Duration, want ...string) {
	h.t.Helper()
	time.Sleep(after)
	synctest.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	if !slices.Equal(h.results, want) {
		h.t.Errorf("got %q, want %q", h.results, want)
	}
	h.results = nil
}

func through(seconds int) marker { return marker{watermark: second(seconds)} }

var idle = marker{watermark: batch.MinTime, since: batch.MaxTime, idle: true}

func TestSICIsTheMeanOverSources(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHome(t, "", countByTens, "a", "b")
		h.send("a", through(10), 1, 1, 2)
		h.expect(time.Second)
		h.send("b", through(10), 4, 3)
		h.expect(0, "6 0.625")
	})
}

func TestAnIdleSourceCountsOneAndItsLaterRowsAreLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHome(t, "", countByTens, "a", "quiet")
		h.send("quiet", idle, 1)
		h.send("a", through(10), 1, 1)
		h.expect(4900 * time.Millisecond)
		h.expect(200*time.Millisecond, "1 1")
		h.send("quiet", through(3), 1, 3)
		h.expect(0)
		if quiet := h.query.Status().Sources[1]; quiet.Late != 1 || quiet.Missed != 0 {
			t.Errorf("%+v", quiet)
		}
	})
}

func TestASilentSourceIsMissingAfterTheWaitAndItsRowsMiss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHome(t, "", countByTens, "a", "b", "mute")
		h.send("a", through(10), 1, 1)
		h.send("b", through(10), 1, 1)
		h.expect(4900 * time.Millisecond)
		h.expect(200*time.Millisecond, `2 0.6667 ["mute"]`)
		for site := range h.inlets {
			h.send(site, through(20), 1, 11)
		}
		h.send("mute", through(20), 1, 3)
		h.expect(0, "3 1")
		if mute := h.query.Status().Sources[2]; mute.Missed != 1 {
			t.Errorf("%+v", mute)
		}
	})
}

func TestASiteThatIsDownIsWaitedForOnlyIfWaitWasSet(t *testing.T) {
	for options, wait := range map[string]time.Duration{"": 0, "WITH (wait = '30s')": 30 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			h := newHome(t, options, countByTens, "a", "down")
			h.inlets["down"].Lose("down is unreachable")
			h.send("a", through(10), 1, 1)
			if wait > 0 {
				h.expect(wait - time.Second)
			}
			h.expect(time.Second, `1 0.5 ["down"]`)
		})
	}
}

func TestASourceThatIsBehindIsWaitedForIfSheddingIsOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHome(t, "WITH (shedding = 'off')", countByTens, "a", "slow")
		h.send("a", through(10), 1, 1)
		h.send("slow", through(2), 1, 2)
		h.expect(time.Hour)
		h.send("slow", through(10), 1, 3)
		h.expect(0, "3 1")
	})
}

func TestAWindowCountsTheTimeThatItsSourceWasAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHome(t, "", countByTens, "a")
		h.send("a", through(10), 1, 1)
		h.inlets["a"].Lose("a is unreachable")
		h.inlets["a"].Connect(deaf{})
		h.send("a", marker{lineage: 2, watermark: second(30), since: second(16)}, 1, 16, 21)
		h.expect(0, "1 1", `1 0.4 ["a"]`, "1 1")
	})
}

func TestAFilterWaitsForNoOtherSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHome(t, "", "SELECT ts FROM t", "a", "b", "down")
		h.inlets["down"].Lose("down is unreachable")
		h.send("a", through(0), 1, 1)
		h.expect(0, "1000000 1")
		h.send("b", through(0), 4, 2)
		h.expect(0, "2000000 0.25")
	})
}

func TestAStoppedQueryDropsItsOpenWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHome(t, "", countByTens, "a")
		h.send("a", through(5), 1, 1)
		h.expect(time.Second)
		h.query.Stop()
		h.expect(time.Minute)
	})
}

func FuzzEdgeMessages(f *testing.F) {
	f.Add([]byte{markerTag, whole})
	f.Add([]byte{batchTag, 1, 0, 0})
	f.Fuzz(func(t *testing.T, damage []byte) {
		synctest.Test(t, func(t *testing.T) {
			h := newHome(t, "", countByTens, "a")
			message := h.message(through(10), 2, 1, 2)
			for i := 0; i+1 < len(damage); i += 2 {
				message[int(damage[i])%len(message)] = damage[i+1]
			}
			_, _ = h.inlets["a"].Receive(message), h.inlets["a"].Receive(damage)
			synctest.Wait()
			if s := h.query.Status(); strings.Contains(s.Reason, "internal error") || !(s.SIC >= 0 && s.SIC <= 1) {
				t.Errorf("%+v", s)
			}
		})
	})
}

// deaf is a source that ignores its receiver.
type deaf struct{}

func (deaf) Acknowledge(Bookmark) {}
func (deaf) Credit(int)           {}
func (deaf) Limit(shed.Rate)      {}

func TestStatusRemembersAnAbsenceForTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHome(t, "", countByTens, "a")
		h.send("a", through(1), 1)
		h.inlets["a"].Lose("a is unreachable")
		h.expect(4 * time.Second)
		h.inlets["a"].Connect(deaf{})
		h.send("a", through(2), 1)
		h.expect(time.Second)
		if s := h.query.Status(); s.SIC != 0.6 || !strings.Contains(s.Reason, "a was missing") {
			t.Errorf("%+v", s)
		}
		h.expect(10 * time.Second)
		if s := h.query.Status(); s.SIC != 1 || s.Reason != "" {
			t.Errorf("%+v", s)
		}
	})
}
