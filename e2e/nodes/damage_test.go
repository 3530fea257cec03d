//go:build linux

package nodes

import (
	"bytes"
	"fmt"
	"io/fs"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/storage"
)

// marked keeps a key for each row, which shows where its checkpoints lie on disk.
// Its totals are right only if every key of the first post is still there.
var marked = shape{
	`SELECT id, SUM(id) OVER (PARTITION BY 'mark ' || CAST(MOD(id, 2000) AS VARCHAR) || ' ends' ORDER BY ts ROWS UNBOUNDED PRECEDING) AS total FROM %s`,
	func(seq int64) result {
		want := result{ID: seq}
		for id := seq; id > 0; id -= marks {
			want.Total += id
		}
		return want
	},
	running.due,
}

const marks = 2000

// startMarking deploys the queries marked and copied, and has them save their first rows.
func startMarking(s *site) {
	s.deploy(httpTable("events") + marked.query("marked", "events", exact) + copies.query("copied", "events", exact))
	testenv.Must(s.t, pace{rows: marks}.post(s.t.Context(), s.nodes[0].Client, "events", 0))
	for query, shape := range map[string]shape{"marked": marked, "copied": copies} {
		l := startTail(s.t, s.nodes[0], query, shape)
		l.reach(marks)
		l.stop()
	}
}

// flipBits damages each file under dir at the place that choose picks, unless that is -1.
func flipBits(t *testing.T, dir string, choose func(path string, content []byte) int) {
	flipped := false
	testenv.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if at := choose(path, content); err == nil && at >= 0 {
			content[at] ^= 1
			flipped, err = true, os.WriteFile(path, content, 0o600)
		}
		return err
	}))
	if !flipped {
		t.Fatalf("nothing in %s is there to damage", dir)
	}
}

// flipAKey turns one of marked's keys into another, which only a checksum can tell.
func flipAKey(t *testing.T, n *node) {
	flipBits(t, filepath.Join(n.Data, "values"), func(_ string, content []byte) int {
		return bytes.LastIndex(content, []byte("mark 10 ends"))
	})
}

// cutACheckpoint stores half of marked's last checkpoint, under a checksum that is right.
func cutACheckpoint(t *testing.T, n *node) {
	store, err := storage.Open(n.Data, nil)
	testenv.Must(t, err)
	defer func() { testenv.Must(t, store.Close()) }()
	names, err := store.Shards()
	testenv.Must(t, err)
	kept, err := store.Shard(names[slices.IndexFunc(names, func(name string) bool { return strings.Contains(name, "marked") })])
	testenv.Must(t, err)
	key, err := kept.Last(shard.Key(shard.Checkpoints), shard.Key(shard.Checkpoints, math.MaxUint64))
	testenv.Must(t, err)
	value, _, err := kept.Get(key)
	testenv.Must(t, err)
	done := make(chan error, 1)
	kept.Commit(shard.Batch{{Key: key, Value: value[len(value)/2:]}}, func(err error) { done <- err })
	testenv.Must(t, <-done)
}

func eachDamage(t *testing.T, test func(t *testing.T, damage func(*testing.T, *node))) {
	t.Parallel()
	for name, damage := range map[string]func(*testing.T, *node){"a flipped bit": flipAKey, "a short record": cutACheckpoint} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, damage)
		})
	}
}

func TestADamagedCheckpointIsNamedAndNotLoaded(t *testing.T) {
	eachDamage(t, func(t *testing.T, damage func(*testing.T, *node)) {
		oslo := newSite(t, 1)
		n := oslo.nodes[0]
		startMarking(oslo)
		n.Stop()
		damage(t, n)
		oslo.restart(n)

		resumePosting(t, "events", light, marks, n).advance(startTail(t, n, "copied", copies))
		var results strings.Builder
		err := n.Tail(t.Context(), "marked", url.Values{}, &results)
		q := oslo.query("marked")
		if err == nil || results.Len() > 0 || q.State != "failed" {
			t.Fatalf("%+v gave %q, %v", q, &results, err)
		}
		for _, text := range []string{err.Error(), q.Reason, n.Log()} {
			wantWords(t, text, "checkpoint", "damaged", "deploy the query again")
		}

		oslo.deploy(marked.query("marked", "events", exact))
		testenv.Await(t, func() error {
			if q := oslo.query("marked"); q.State != "running" || q.Checkpoint == nil {
				return fmt.Errorf("deployed again: %+v", q)
			}
			return nil
		})
	})
}

func TestTheSecondCopyStandsInForADamagedOne(t *testing.T) {
	eachDamage(t, func(t *testing.T, damage func(*testing.T, *node)) {
		oslo := newSite(t, 3)
		startMarking(oslo)
		oslo.settle()
		harmed := oslo.node(oslo.query("marked").Node)
		for _, n := range oslo.nodes {
			n.pause(t)
		}
		for _, n := range oslo.nodes {
			n.Kill()
		}
		damage(t, harmed)
		oslo.restart(oslo.nodes...)

		events, results := resumePosting(t, "events", light, marks, harmed), startTail(t, harmed, "marked", marked)
		events.advance(results)
		oslo.settle()
		// The damaged copy has been replaced by a good one.
		if owner := oslo.node(oslo.query("marked").Node); owner != harmed {
			oslo.destroy(owner)
		}
		events.advance(results)
	})
}

func TestANodeWithDamagedFilesDoesNotStart(t *testing.T) {
	t.Parallel()
	for suffix, end := range map[string]func(*node){".sst": (*node).Stop, ".mem": (*node).Kill} {
		oslo := newSite(t, 1)
		n := oslo.nodes[0]
		startMarking(oslo)
		end(n)
		flipBits(t, n.Data, func(path string, content []byte) int {
			if !strings.HasSuffix(path, suffix) {
				return -1
			}
			return len(bytes.TrimRight(content, "\x00")) / 2
		})
		err := n.Start(oslo.starting())
		if err == nil {
			t.Fatalf("it started with a damaged %s file", suffix)
		}
		wantWords(t, err.Error(), "damaged", n.Data)
	}
}
