package storage

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/testenv"
)

func TestCatalogOnAFullDisk(t *testing.T) {
	disk := testenv.SmallDisk(t, smallDiskBytes)
	if disk == "" {
		return
	}
	n, ctx := &node{t: t, dir: filepath.Join(disk, "data")}, t.Context()
	n.start()
	defer func() { n.stop() }()
	must(t, n.Apply(ctx, set("kept", "1"), set("dropped", "1")))
	undo := hog(t, disk)
	if err := n.Apply(ctx, set("refused", "1")); !errors.Is(err, shard.ErrFull) {
		t.Fatalf("got %v", err)
	}
	must(t, n.Apply(ctx, Change{Entry: Entry{Kind: "table", Name: "dropped"}, Delete: true}))
	wantError(t, n.raft.Snapshot().Error(), "snapshot")
	undo()

	// Entries from a leader are not refused, and use up the reserves.
	large := strings.Repeat("x", 30<<20)
	for round, closing := range []bool{false, true} {
		// Taking the whole disk while Badger writes a table is the one case that is documented to crash.
		n.store.awaitCompaction()
		must(t, n.store.db.Flatten(1))
		undo = hog(t, disk)
		go n.append(ctx, command{changes: []Change{set("large", large), set("round", fmt.Sprint(round))}}.encode())
		eventually(t, "the log to stall", func() bool { return n.disk.stalled() != nil })
		wantError(t, n.Apply(ctx, set("refused", "1")), "free some space")
		if closing {
			must(t, n.Close())
			must(t, n.disk.SetUint64(keyTerm, 99))
		}
		undo()
		if !closing {
			eventually(t, "the write", func() bool { return len(n.List("table")) == 3 })
			must(t, n.Apply(ctx, set("large", "")))
		}
	}
	n.restart()
	for name, want := range map[string]string{"kept": "1", "dropped": "", "refused": "", "round": "0"} {
		wantValue(t, n.Catalog, name, want)
	}
}
