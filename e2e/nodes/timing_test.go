//go:build linux

package nodes

import (
	"errors"
	"flag"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/testenv"
)

var (
	failovers = flag.Int("failovers", 0, "time this many failovers of each kind")
	stateKeys = flag.Int64("state-keys", 1_000_000, "the `number` of keys, of 100 bytes each, in a timed failover's large state")
)

var (
	brisk  = pace{rows: 2, padBytes: 100, pause: 20 * time.Millisecond}
	deaths = []struct {
		name   string
		signal syscall.Signal
	}{{"kill", syscall.SIGKILL}, {"silence", syscall.SIGSTOP}}
)

// eachTiming runs a trial for each death and number of replicas. It prints times, and asserts none.
func eachTiming(t *testing.T, trial func(t *testing.T, death syscall.Signal, options string)) {
	if *failovers == 0 {
		t.Skip("run it with -v -failovers 3")
	}
	for _, death := range deaths {
		for replicas := 1; replicas <= 2; replicas++ {
			t.Run(fmt.Sprintf("%s/replicas=%d", death.name, replicas), func(t *testing.T) {
				trial(t, death.signal, fmt.Sprintf("%s, replicas = %d", exact, replicas))
			})
		}
	}
}

// outage is how long results stopped for, and the CPU time that the survivors took
// meanwhile, which says more on a busy machine.
type outage struct{ clock, cpu time.Duration }

func (o outage) String() string {
	return fmt.Sprintf("%d ms (CPU %d ms)", o.clock.Milliseconds(), o.cpu.Milliseconds())
}

func (s *site) cpuTime() (total time.Duration) {
	for _, n := range s.nodes {
		self, err := n.Self(s.t.Context())
		testenv.Must(s.t, err)
		total += time.Duration(self.CPUSeconds * float64(time.Second))
	}
	return total
}

// timeFailover returns how long it is from a node's death until each tail has
// the result of a row that was posted after it. It then replaces the node.
func timeFailover(s *site, victim *node, death syscall.Signal, posters []*poster, tails []*tail) outage {
	s.nodes = s.without(victim)
	for i, p := range posters {
		p.use(s.nodes...)
		p.advance(tails[i])
	}
	cpu, began, due := s.cpuTime(), time.Now(), make([]int64, len(posters))
	victim.signal(s.t, death)
	for i, p := range posters {
		// One post may be under way.
		due[i] = tails[i].shape.due(p.count() + 2*int64(brisk.rows))
	}
	for i, l := range tails {
		for ; l.count() < due[i]; time.Sleep(time.Millisecond) {
			if time.Since(began) > testenv.Patience {
				s.t.Fatalf("%s did not resume: %+v", l.query, s.query(l.query))
			}
		}
		l.stop()
	}
	took := outage{time.Since(began), s.cpuTime() - cpu}
	s.destroy(victim)
	_, err := s.nodes[0].RemoveNode(s.t.Context(), victim.id, false)
	testenv.Must(s.t, err)
	s.grow()
	return took
}

// Every node owns a table and a query, so each death moves both.
func TestTimeToResume(t *testing.T) {
	eachTiming(t, func(t *testing.T, death syscall.Signal, options string) {
		oslo := newSite(t, 3)
		oslo.deploy(httpTable("events0") + httpTable("events1") + httpTable("events2"))
		var posters []*poster
		for i := range 3 {
			table := fmt.Sprint("events", i)
			oslo.deploy(running.query(fmt.Sprint("totals", i), table, options))
			posters = append(posters, startPosting(t, table, brisk, oslo.nodes...))
		}
		times := map[bool][]outage{}
		for round := range 2 * *failovers {
			oslo.settle()
			victim, leads := oslo.leader(), round%2 == 0
			if !leads {
				victim = oslo.without(victim)[0]
			}
			var tails []*tail
			for i := range posters {
				tails = append(tails, startTail(t, oslo.without(victim)[0], fmt.Sprint("totals", i), running))
			}
			times[leads] = append(times[leads], timeFailover(oslo, victim, death, posters, tails))
		}
		t.Logf("the leader: %v; a follower: %v", times[true], times[false])
	})
}

func TestTimeToResumeWithLargeState(t *testing.T) {
	eachTiming(t, func(t *testing.T, death syscall.Signal, options string) {
		bulk := pace{rows: 20_000, padBytes: brisk.padBytes}
		loaded := *stateKeys / int64(bulk.rows) * int64(bulk.rows)
		// Each row has a key of its own, and only those after the load give results.
		keyed := shape{
			fmt.Sprintf(`SELECT id, total FROM (SELECT id, SUM(id) OVER (PARTITION BY pad ORDER BY ts ROWS UNBOUNDED PRECEDING) AS total FROM %%s)
				WHERE total > %d`, loaded),
			func(seq int64) result { return result{ID: loaded + seq, Total: loaded + seq} },
			func(rows int64) int64 { return running.due(rows - loaded) },
		}
		oslo := newSite(t, 3)
		oslo.deploy(fmt.Sprintf(`CREATE TABLE events %s WITH (connector = 'http', retention = '1s');`, columns) + keyed.query("totals", "events", options))
		for after := int64(0); after < loaded; after += int64(bulk.rows) {
			testenv.Must(t, bulk.post(t.Context(), oslo.reader("events").Client, "events", after))
		}
		events := resumePosting(t, "events", brisk, loaded, oslo.nodes...)
		for range *failovers {
			oslo.settle()
			victim := oslo.node(oslo.query("totals").Node)
			totals, leads := startTail(t, oslo.without(victim)[0], "totals", keyed), victim == oslo.leader()
			events.advance(totals)
			time.Sleep(5 * time.Second) // for a new replica to load
			oslo.settle()
			var saved *client.Checkpoint
			testenv.Await(t, func() error {
				// It has none while it moves to a node that was added.
				if saved = oslo.query("totals").Checkpoint; saved == nil || saved.Count == 0 {
					return errors.New("the query has no checkpoint")
				}
				return nil
			})
			took := timeFailover(oslo, victim, death, []*poster{events}, []*tail{totals})
			t.Logf("%v (leader: %t), with %d MB of state", took, leads, saved.StateBytes/1e6)
		}
	})
}
