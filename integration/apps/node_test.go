package apps

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

// parts is how many pieces the input comes in.
const parts = 4

// site runs one application's queries, on a file that grows.
type site struct {
	t *testing.T
	application
	cluster *cluster.Cluster
	node    *cluster.Node
	// lines counts those in the file.
	lines int
}

func startSite(t *testing.T, a application, nodes int) *site {
	c := clustertest.NewOf(t, build(t, "apps"))
	s := &site{t: t, application: a, cluster: c}
	s.node = clustertest.AddSite(t, c, "apps", "--cpu=1")
	for range nodes - 1 {
		_, err := c.AddNode(t.Context(), s.node, "--cpu=1")
		testenv.Must(t, err)
	}
	s.write(nil)
	clustertest.Deploy(t, s.node, strings.Replace(a.sql(t, "tables"), "path =", "follow = 'true', path =", 1))
	s.deploy(1)
	return s
}

func (s *site) deploy(parallelism int) {
	for _, query := range s.queries {
		_, err := s.node.Deploy(s.t.Context(), fmt.Sprintf("CREATE OR REPLACE QUERY %s WITH (shedding = 'off', parallelism = %d) AS %s", query, parallelism, s.sql(s.t, query)))
		testenv.Must(s.t, err)
	}
}

func (s *site) write(text []byte) {
	file, err := os.OpenFile(filepath.Join(s.node.Files, s.file), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	testenv.Must(s.t, err)
	_, err = file.Write(text)
	testenv.Must(s.t, err)
	testenv.Must(s.t, file.Close())
}

// send appends a part of the input.
func (s *site) send(part int) {
	lines := slices.Collect(bytes.Lines(s.input(s.t)))
	s.write(slices.Concat(lines[s.lines : len(lines)*part/parts]...))
	s.lines = len(lines) * part / parts
}

// await waits until something holds for each query.
func (s *site) await(what string, holds func(client.Query) bool) {
	s.t.Helper()
	testenv.Eventually(s.t, what, func() bool {
		queries, err := s.node.Queries(s.t.Context())
		return err == nil && len(queries) == len(s.queries) && !slices.ContainsFunc(queries, func(q client.Query) bool {
			if q.State == "failed" {
				s.t.Fatalf("%s failed: %s", q.Name, q.Reason)
			}
			return !holds(q)
		})
	})
}

// awaitState waits until the queries have read all that was sent, and have saved state.
func (s *site) awaitState() {
	s.t.Helper()
	s.await("the rows are read and state is saved", func(q client.Query) bool {
		// One line may be a header.
		return len(q.Sources) == 1 && q.Sources[0].Offered >= int64(s.lines-1) && q.Checkpoint != nil && q.Checkpoint.Count > 0
	})
}

// rowCounter ends a context once it has been given so many lines.
type rowCounter struct {
	bytes.Buffer
	missing int
	done    func()
}

func (r *rowCounter) Write(p []byte) (int, error) {
	if r.missing -= bytes.Count(p, []byte("\n")); r.missing <= 0 {
		r.done()
	}
	return r.Buffer.Write(p)
}

// finish sends the rest, and compares all results since the start.
func (s *site) finish() {
	s.t.Helper()
	s.send(parts)
	s.write([]byte(s.closing))
	for _, query := range s.queries {
		want := s.expected(s.t, query)
		ctx, done := context.WithTimeout(s.t.Context(), 3*time.Minute)
		got := &rowCounter{missing: bytes.Count(want, []byte("\n")), done: done}
		if err := s.node.Follow(ctx, query, url.Values{"from": {"0"}, "format": {"csv"}}, got, func(string) {}); ctx.Err() == nil {
			s.t.Fatalf("the results of %s ended: %v", query, err)
		}
		wantSame(s.t, got.Bytes(), want)
	}
}

func TestResultsOutlastKills(t *testing.T) {
	t.Parallel()
	for _, a := range applications {
		t.Run(a.name, func(t *testing.T) {
			s := startSite(t, a, 1)
			s.send(1)
			for part := 2; part < parts; part++ {
				// The kill finds saved state, and rows that are not yet in it.
				s.awaitState()
				s.send(part)
				time.Sleep(time.Duration(part-2) * 100 * time.Millisecond)
				s.node.Kill()
				testenv.Must(t, s.node.Start(t.Context()))
			}
			s.finish()
		})
	}
}

func TestResultsOutlastRescaling(t *testing.T) {
	t.Parallel()
	for _, a := range applications {
		t.Run(a.name, func(t *testing.T) {
			s := startSite(t, a, 2)
			s.send(1)
			for part, nodes := range []int{2, 1} {
				s.awaitState()
				s.deploy(nodes)
				s.send(part + 2)
				s.await(fmt.Sprintf("the keyed operators are on %d nodes", nodes), func(q client.Query) bool {
					// The top routes have no key, and so stay whole.
					return (len(q.Operators) > 0 || q.Name == "routes") && !slices.ContainsFunc(q.Operators, func(o client.Operator) bool {
						hosts := map[string]bool{}
						for _, instance := range o.Instances {
							hosts[instance.Node] = true
						}
						return o.Moving || len(hosts) != nodes
					})
				})
			}
			s.finish()
		})
	}
}

func TestASecondNodeRestartsNoQuery(t *testing.T) {
	t.Parallel()
	s := startSite(t, road, 1)
	s.send(1)
	s.awaitState()
	_, err := s.cluster.AddNode(t.Context(), s.node, "--cpu=1")
	testenv.Must(t, err)
	s.await("the query has a second copy", func(q client.Query) bool {
		// One that has restarted took time to load its state.
		if q.State != "running" || q.Checkpoint == nil || q.Checkpoint.RestoreMS > 0 {
			t.Fatalf("the query has restarted: %+v", q)
		}
		return q.Backup != ""
	})
}
