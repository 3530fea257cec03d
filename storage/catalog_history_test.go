package storage_test

import (
	"flag"
	"testing"

	"github.com/weir-stream/weir/internal/catalogtest"
	"github.com/weir-stream/weir/internal/sibling/siblingtest"
)

var (
	seed   = flag.Uint64("catalog.seed", 1, "seed of the catalog's clients and faults")
	faults = flag.Int("catalog.faults", 10, "faults in each history of the catalog")
)

func TestHistoriesAreLinearizable(t *testing.T) {
	t.Parallel()
	trial := catalogtest.Trial{Network: siblingtest.NewNetwork(), Nodes: []string{"a", "b", "c"}, Seed: *seed, Faults: *faults}
	if !trial.Linearizable(t) {
		t.Error("the history is not linearizable")
	}
}

func TestHistoriesWithoutSyncAreNot(t *testing.T) {
	t.Parallel()
	trial := catalogtest.Trial{Network: siblingtest.NewNetwork(), Nodes: []string{"a", "b", "c"}, Seed: *seed, Faults: 1, SkipSync: true}
	if trial.Linearizable(t) {
		t.Error("stale reads went unnoticed")
	}
}
