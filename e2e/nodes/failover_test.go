//go:build linux

package nodes

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/testenv"
)

var pauses = flag.Int("pauses", 1, "pause a node this many times")

func TestNothingIsLostWithAnyNode(t *testing.T) {
	t.Parallel()
	oslo := newSite(t, 3)
	lima := oslo.neighbour("lima")
	lima.deploy(httpTable("orders"))
	oslo.awaitTable("lima.orders")
	oslo.deploy(httpTable("events") + copies.query("copied", "events", exact) + sums.query("summed", "events", exact) +
		running.query("replicated", "events", exact+", replicas = 2") +
		running.query("imported", "lima.orders", exact) + sums.query("imported_sums", "lima.orders", exact))
	lima.awaitTable("oslo.events")
	lima.deploy(running.query("exported", "oslo.events", exact))
	exported := startTail(t, lima.nodes[0], "exported", running)
	events, orders := startPosting(t, "events", light, oslo.nodes...), startPosting(t, "orders", light, lima.nodes...)

	early := false
	lose := func(choose func() *node) {
		oslo.settle()
		victim := choose()
		survivors := oslo.without(victim)
		events.use(survivors...)
		own := []*tail{
			startTail(t, survivors[0], "copied", copies), startTail(t, survivors[1], "summed", sums), startTail(t, survivors[0], "replicated", running),
		}
		imported := []*tail{startTail(t, survivors[1], "imported", running), startTail(t, survivors[0], "imported_sums", sums)}
		advance := func() {
			events.advance(append(own, exported)...)
			orders.advance(imported...)
		}
		advance()
		oslo.destroy(victim)
		advance()
		// The fresh node comes by turns before and after the dead one is removed.
		if early = !early; early {
			oslo.grow()
		}
		_, err := survivors[0].RemoveNode(t.Context(), victim.id, false)
		if testenv.Must(t, err); !early {
			oslo.grow()
		}
		oslo.settle()
		advance()
		for _, l := range slices.Concat(own, imported) {
			l.stop()
		}
	}
	first := slices.Clone(oslo.nodes)
	lose(oslo.leader)
	lose(func() *node { return oslo.reader("events") })
	for _, n := range first {
		if slices.Contains(oslo.nodes, n) {
			lose(func() *node { return n })
		}
	}

	events.stop()
	whole := startTail(t, oslo.nodes[0], "copied", copies)
	whole.reach(events.count())
	// The table has changed hands, and still knows its first post.
	receipt, err := oslo.nodes[0].Post(t.Context(), "events", "0", light.body(0))
	if testenv.Must(t, err); !receipt.Duplicate {
		t.Errorf("the first post, repeated, got %+v", receipt)
	}
}

func (n *node) signal(t *testing.T, signal syscall.Signal) {
	t.Helper()
	testenv.Must(t, n.Process.Signal(signal))
}

// pause stops a node, and waits until all its threads have.
func (n *node) pause(t *testing.T) {
	t.Helper()
	n.signal(t, syscall.SIGSTOP)
	testenv.Await(t, func() error {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", n.Process.Pid))
		for _, thread := range threads {
			if status, _ := os.ReadFile(thread); !strings.Contains(string(status), "(stopped)") {
				return fmt.Errorf("%s has not stopped", thread)
			}
		}
		return err
	})
}

func TestAPausedNodeEmitsNothingStale(t *testing.T) {
	t.Parallel()
	shared := t.TempDir()
	oslo := newSite(t, 3, "--files", shared)
	// Each node owns a table, and a query with a sink.
	const tables = 3
	for i := range tables {
		oslo.deploy(httpTable(fmt.Sprint("events", i)))
	}
	for i, n := range oslo.nodes {
		n.deploy(t, fmt.Sprintf(`CREATE TABLE sink%d (id BIGINT, total BIGINT) WITH (path = 'sink%[1]d.csv', header = 'false');
			CREATE QUERY totals%[1]d WITH (%s) AS INSERT INTO sink%[1]d %[3]s;`, i, exact, fmt.Sprintf(running.sql, fmt.Sprint("events", i))))
	}
	var posters []*poster
	tails := make([][]*tail, tables)
	for i := range tables {
		// A longer run also posts faster, to have nodes fall asleep in the middle of a commit.
		posters = append(posters, startPosting(t, fmt.Sprint("events", i), pace{rows: 3, pause: light.pause / time.Duration(*pauses)}, oslo.nodes...))
		for _, n := range oslo.nodes {
			tails[i] = append(tails[i], startTail(t, n, fmt.Sprint("totals", i), running))
		}
	}

	for round := range *pauses {
		oslo.settle()
		at := (slices.Index(oslo.nodes, oslo.leader()) + round%2) % len(oslo.nodes)
		sleeper := oslo.nodes[at]
		for i, p := range posters {
			p.use(oslo.without(sleeper)...)
			p.advance(tails[i]...)
		}
		sleeper.pause(t)
		for i, p := range posters {
			p.advance(tails[i][(at+1)%len(oslo.nodes)])
		}
		// These posts wait in its sockets. If it took one as the owner that it was, those rows would be lost.
		for _, p := range posters {
			p.use(sleeper)
		}
		testenv.Await(t, func() error {
			if slices.ContainsFunc(posters, (*poster).idle) {
				return errors.New("not all are posting to the paused node")
			}
			return nil
		})
		sleeper.signal(t, syscall.SIGCONT)
	}
	oslo.settle()

	for i, p := range posters {
		p.advance(tails[i]...)
		p.stop()
		var want strings.Builder
		for id := range running.due(p.count()) {
			fmt.Fprintf(&want, "%d,%d\n", id+1, sumUpTo(id+1))
		}
		testenv.Await(t, func() error {
			got, err := os.ReadFile(filepath.Join(shared, fmt.Sprintf("sink%d.csv", i)))
			// The last row's turn may or may not have come.
			if rest, whole := strings.CutPrefix(string(got), want.String()); !whole || strings.Count(rest, "\n") > 1 {
				return fmt.Errorf("after %d rows, sink%d has (%w):\n%s", p.count(), i, err, got)
			}
			return nil
		})
	}
}
