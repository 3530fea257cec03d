//go:build linux

package nodes

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-stream/weir/internal/testenv"
)

// smallDisk is testenv.SmallDisk of 200 MB, beside the other tests and with the binary built.
func smallDisk(t *testing.T) string {
	if !testenv.OnSmallDisk() {
		t.Parallel()
		testenv.Binary(t)
	}
	return testenv.SmallDisk(t, 200_000_000)
}

// moveTo restarts a node with its data folder on another disk.
func (s *site) moveTo(disk string, n *node) {
	n.Stop()
	data := filepath.Join(disk, "data")
	testenv.Must(s.t, exec.Command("cp", "-a", n.Data, data).Run())
	n.Data = data
	s.restart(n)
}

// fill takes all that is left of a disk, until empty gives it back.
func fill(t *testing.T, disk string) {
	f, err := os.OpenFile(filepath.Join(disk, "filling"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	testenv.Must(t, err)
	for block := make([]byte, 1<<20); err == nil; {
		_, err = f.Write(block)
	}
	if testenv.Must(t, f.Close()); !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
}

func empty(t *testing.T, disk string) { testenv.Must(t, os.Remove(filepath.Join(disk, "filling"))) }

func TestAFullDisk(t *testing.T) {
	disk := smallDisk(t)
	if disk == "" {
		return
	}
	oslo := newSite(t, 1)
	n, posted := oslo.nodes[0], int64(0)
	oslo.moveTo(disk, n)
	oslo.deploy(httpTable("events") + running.query("totals", "events", exact) +
		`CREATE TABLE ticks (id BIGINT) WITH (connector = 'generator', rate = 20); CREATE QUERY ticking AS SELECT id FROM ticks;`)
	awaitReason := func(full bool) {
		t.Helper()
		testenv.Await(t, func() error {
			if q := oslo.query("ticking"); q.State != "running" || strings.Contains(q.Reason, "the disk is full") != full {
				return fmt.Errorf("%+v", q)
			}
			return nil
		})
	}
	readAll := func() {
		totals := startTail(t, n, "totals", running)
		totals.reach(posted)
		totals.stop()
	}
	works := func() {
		t.Helper()
		awaitReason(false)
		testenv.Must(t, light.post(t.Context(), n.Client, "events", posted))
		posted += int64(light.rows)
		readAll()
	}
	refuses := func() {
		t.Helper()
		// If these rows counted, every later total would be wrong.
		wantRefusal(t, light.post(t.Context(), n.Client, "events", posted+1), http.StatusInsufficientStorage, "the disk is full", n.Data)
		_, err := n.Deploy(t.Context(), httpTable("more"))
		wantRefusal(t, err, http.StatusInsufficientStorage, "the disk is full", n.Data)
		awaitReason(true)
		readAll()
	}

	works()
	fill(t, disk)
	refuses()
	empty(t, disk)
	works()

	for _, end := range []func(){n.Kill, n.Stop} {
		fill(t, disk)
		refuses()
		end()
		oslo.restart(n)
		refuses()
		empty(t, disk)
		works()
	}

	// Without the space that it had set aside, it says why it cannot start.
	n.Kill()
	testenv.Must(t, os.Remove(filepath.Join(n.Data, "BALLAST")))
	fill(t, disk)
	if err := n.Start(oslo.starting()); err == nil || !strings.Contains(err.Error(), "weir: the disk is full") {
		t.Fatalf("starting gave %v", err)
	}
	empty(t, disk)
	oslo.restart(n)
	works()
}

func TestANodeThatFillsItsOwnDiskGoesOn(t *testing.T) {
	disk := smallDisk(t)
	if disk == "" {
		return
	}
	const posts, rows = 120, 100
	// It has few results, since a full disk makes a query give up those that it has many of.
	checks := shape{
		fmt.Sprintf(`SELECT * FROM (%s) WHERE MOD(id, %d) = 0`, running.sql, rows),
		func(seq int64) result { return running.want(seq * rows) },
		func(posted int64) int64 { return running.due(posted) / rows },
	}
	oslo := newSite(t, 1)
	n := oslo.nodes[0]
	oslo.moveTo(disk, n)
	// The table and hoard are each allowed more than the disk has, and together are given more.
	oslo.deploy(httpTable("events") + checks.query("checks", "events", exact) +
		`CREATE QUERY hoard WITH (` + exact + `, retention_size = '1GB') AS SELECT id, pad FROM events;`)
	for post := range int64(posts) {
		testenv.Await(t, func() error {
			err := pace{rows: rows, padBytes: 10_000}.post(t.Context(), n.Client, "events", post*rows)
			if err != nil {
				wantRefusal(t, err, http.StatusInsufficientStorage, "the disk is full")
			}
			return err
		})
	}
	startTail(t, n, "checks", checks).reach(posts * rows)
}

func TestOneFullDiskOfThree(t *testing.T) {
	disk := smallDisk(t)
	if disk == "" {
		return
	}
	oslo := newSite(t, 3)
	cramped := oslo.nodes[2]
	oslo.moveTo(disk, cramped)
	var tails []*tail
	for i := range oslo.nodes {
		table := fmt.Sprint("events", i)
		oslo.deploy(httpTable(table) + running.query("totals_"+table, table, exact))
		tails = append(tails, startTail(t, oslo.nodes[i], "totals_"+table, running))
	}
	oslo.settle()
	posted := make([]int64, len(tails))
	post := func(i int) error {
		err := light.post(t.Context(), oslo.nodes[0].Client, fmt.Sprint("events", i), posted[i])
		if err == nil {
			posted[i] += int64(light.rows)
		}
		return err
	}

	fill(t, disk)
	for i := range tails {
		// A table with only its second copy there may go on, with another.
		if err := post(i); err != nil || oslo.reader(fmt.Sprint("events", i)) == cramped {
			wantRefusal(t, err, http.StatusInsufficientStorage, "the disk is full")
		}
	}
	// The other two are still a majority.
	oslo.deploy(httpTable("more"))
	testenv.Must(t, light.post(t.Context(), oslo.nodes[0].Client, "more", 0))
	empty(t, disk)
	for i, l := range tails {
		testenv.Await(t, func() error { return post(i) })
		l.reach(posted[i])
	}
	oslo.settle()
}
