//go:build linux

package nodes

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/testenv"
)

const partitions = 61

// byKey keeps every row, under one of many keys. A lost or doubled row would spoil its key for good.
var byKey = shape{
	fmt.Sprintf(`SELECT id, SUM(id) OVER (%[1]s) + COUNT(pad) OVER (%[1]s) AS total FROM %%s`,
		fmt.Sprintf("PARTITION BY MOD(id, %d) ORDER BY ts ROWS 100000 PRECEDING", partitions)),
	func(seq int64) result {
		earlier := (seq - 1) / partitions
		return result{ID: seq, Total: (earlier+1)*(seq+1) - partitions*sumUpTo(earlier)}
	},
	func(rows int64) int64 { return rows - 1 },
}

func (s *site) rescale(parallelism int, more string) {
	s.t.Helper()
	s.deploy(strings.Replace(byKey.query("q", "events", fmt.Sprintf("%s, parallelism = %d%s", exact, parallelism, more)), "CREATE", "CREATE OR REPLACE", 1))
}

// awaitSpread waits until the query's operator is at rest on so many nodes, and returns those, the home first.
func (s *site) awaitSpread(nodes int) (hosts []*node) {
	s.t.Helper()
	testenv.Await(s.t, func() error {
		queries, err := s.nodes[0].Queries(s.t.Context())
		if err != nil || len(queries) != 1 || len(queries[0].Operators) != 1 {
			return fmt.Errorf("the queries are %+v (%w)", queries, err)
		}
		q, groups := queries[0], 0
		if q.State == "failed" {
			s.t.Fatalf("%+v", q)
		}
		ids := []string{q.Node}
		for _, instance := range q.Operators[0].Instances {
			if groups += instance.KeyGroups; !slices.Contains(ids, instance.Node) {
				ids = append(ids, instance.Node)
			}
		}
		gone := func(id string) bool { return !slices.ContainsFunc(s.nodes, func(n *node) bool { return n.id == id }) }
		if len(ids) != nodes || groups != 128 || q.Operators[0].Moving || slices.ContainsFunc(ids, gone) {
			return fmt.Errorf("the query is not on %d nodes: %+v", nodes, q)
		}
		for _, id := range ids {
			hosts = append(hosts, s.node(id))
		}
		return nil
	})
	return hosts
}

func TestRescalingChangesNoResult(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, "--cpu", "1")
	s.deploy(httpTable("events"))
	s.rescale(1, "")
	p, results := startPosting(t, "events", light, s.nodes...), startTail(t, s.nodes[0], "q", byKey)
	for _, parallelism := range []int{2, 3, 1, 2} {
		p.advance(results)
		s.rescale(parallelism, "")
		s.awaitSpread(parallelism)
	}
	p.advance(results)

	if o := s.query("q").Operators[0]; o.Kind != "over" || o.TrueRate <= 0 || o.Instances[0].Bytes <= 0 {
		t.Errorf("the operator is %+v", o)
	}
	wantWords(t, s.node(s.query("q").Node).Log(), "moved key groups", "its parallelism is 2")
}

// bystander returns a node that is none of these, and makes it the one that the site is asked through.
func (s *site) bystander(busy ...*node) *node {
	i := slices.IndexFunc(s.nodes, func(n *node) bool { return !slices.Contains(busy, n) })
	s.nodes[0], s.nodes[i] = s.nodes[i], s.nodes[0]
	return s.nodes[0]
}

func TestAQueryOutlivesTheNodeOfAnInstance(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "silent": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, 3, "--cpu", "1")
			s.deploy(httpTable("events"))
			s.rescale(2, "")
			hosts := s.awaitSpread(2)
			through := s.bystander(hosts...)
			p, results := startPosting(t, "events", light, through), startTail(t, through, "q", byKey)
			p.advance(results)
			testenv.Must(t, hosts[1].Process.Signal(signal))
			s.nodes = s.without(hosts[1])
			s.awaitSpread(2)
			p.advance(results)
		})
	}
}

func TestACrashInAMoveLosesNothing(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{"home", "receiver"} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			const replicated = ", replicas = 2"
			s := newSite(t, 3, "--cpu", "1")
			s.deploy(httpTable("events"))
			s.rescale(2, replicated)
			hosts := s.awaitSpread(2)
			// The next move goes to the third node, and its state makes it last.
			doomed, heavy, rows := s.bystander(hosts...), pace{rows: 200, padBytes: 4 << 10}, int64(0)
			if victim == "home" {
				doomed = hosts[0]
			}
			through := s.bystander(doomed)
			for ; rows < 3000; rows += int64(heavy.rows) {
				testenv.Await(t, func() error { return heavy.post(t.Context(), through.Client, "events", rows) })
			}
			p, results := resumePosting(t, "events", light, rows, through), startTail(t, through, "q", byKey)
			p.advance(results)

			struck := make(chan struct{})
			go func() {
				defer close(struck)
				for deadline := time.Now().Add(testenv.Patience); !strings.Contains(hosts[0].Log(), "its parallelism is 3") && time.Now().Before(deadline); {
					time.Sleep(time.Millisecond)
				}
				time.Sleep(20 * time.Millisecond)
				doomed.Kill()
			}()
			// The deployment may be waiting for the node that dies.
			_, err := through.Deploy(t.Context(), strings.Replace(byKey.query("q", "events", exact+", parallelism = 3"+replicated), "CREATE", "CREATE OR REPLACE", 1))
			<-struck
			t.Logf("the deployment gave %v", err)
			s.nodes = s.without(doomed)
			p.advance(results)
			s.awaitSpread(2)
			p.advance(results)
		})
	}
}
