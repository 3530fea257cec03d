package runtime

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/shard/shardtest"
)

func (r *rig) strike(random *rand.Rand) {
	switch random.IntN(30) {
	case 0:
		r.crashHome()
		r.startHome()
	case 1:
		r.crashHost()
		r.startHost()
	case 2:
		r.unlink()
	case 3:
		r.homeDisk.Stall(shard.ErrFull)
	case 4, 5:
		r.homeDisk.Stall(nil)
	case 6, 7, 8:
		r.link()
	}
}

func TestFaultsChangeNoResult(t *testing.T) {
	for _, sql := range rigQueries {
		want, counts := undisturbed(t, sql)
		for seed := range uint64(9) {
			backlog := []int64{1 << 30, 4 << 10, 0}[seed%3]
			synctest.Test(t, func(t *testing.T) {
				r, random := newRig(t, sql, backlog), rand.New(rand.NewPCG(seed, 0))
				got, source := r.run(func() { r.strike(random) })
				if !slices.Equal(got, want) || source.Counts != counts.Counts || source.Missed != 0 {
					t.Errorf("%s\nseed %d gave %d rows and %+v; want %d and %+v", sql, seed, len(got), source, len(want), counts)
				}
			})
		}
	}
}

func TestAHomeThatCrashesIsServedFromTheBacklogIfThereIsOne(t *testing.T) {
	for backlog, reread := range map[int64]bool{1 << 30: false, 0: true} {
		synctest.Test(t, func(t *testing.T) {
			r, posts := newRig(t, rigQueries[0], backlog), 0
			_, source := r.run(func() {
				if posts++; posts%50 == 30 {
					r.homeDisk.Stall(shard.ErrFull)
				} else if posts%50 == 0 {
					r.crashHome()
					r.startHome()
					r.link()
				}
			})
			if source.Reread > 0 != reread || source.Resent > 0 == reread {
				t.Errorf("with a backlog of %d: %+v", backlog, source)
			}
		})
	}
}

func TestWhatAHomeHasSavedLeavesItsHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, most := newRig(t, rigQueries[2], 1<<30), 0
		kept := func() (cuts int) {
			_ = r.hostDisk.Scan(shard.Key(shard.Backlog, 1, 1), shard.Key(shard.Backlog, 2), func(_, _ []byte) bool { cuts++; return true })
			return cuts
		}
		r.unlink()
		r.run(func() { most = max(most, kept()) })
		if used := r.outlet.backlog.quota.Used(); most < 200 || kept() > 0 || used > 0 {
			t.Errorf("the disk held %d cuts, and still holds %d; %d bytes are charged", most, kept(), used)
		}
	})
}

// checkpointed returns a home's shard after a run, and a function that restores from one.
func checkpointed(t *testing.T) (disk *shardtest.Memory, restore func(shard.Reader) error) {
	synctest.Test(t, func(t *testing.T) {
		r, posts := newRig(t, rigQueries[0], 1<<30), 0
		r.run(func() {
			if posts++; posts == 100 {
				r.crashHome()
				disk = r.homeDisk
				r.homeDisk = disk.Crash()
				r.startHome()
			}
		})
		restore = func(from shard.Reader) error { return must(r.newEngine("home").NewQuery(r.plan)).Restore(from) }
	})
	return disk, restore
}

func changed(disk *shardtest.Memory, change shard.Write) *shardtest.Memory {
	copied, done := disk.Crash(), make(chan error)
	copied.Commit(shard.Batch{change}, func(err error) { done <- err })
	<-done
	return copied
}

func TestACheckpointThatIsMissingAlteredOrNewerIsNamed(t *testing.T) {
	disk, restore := checkpointed(t)
	key := must(disk.Last(checkpointKey(0), checkpointKey(math.MaxUint64)))
	record, _, _ := disk.Get(key)
	_, h, _ := splitRecord(record)
	if err := restore(disk); err != nil || h.first == shard.Number(key) {
		t.Fatalf("the chain runs from %d to %d, and gives %v", h.first, shard.Number(key), err)
	}
	altered, newer := slices.Clone(record), slices.Clone(record)
	altered[len(altered)/3]++
	newer[len(newer)-1]++
	for want, change := range map[string]shard.Write{
		"it is missing": {Op: shard.Delete, Key: checkpointKey(h.first)},
		"checkpoint":    {Key: key, Value: altered},
		"newer weir":    {Key: key, Value: newer},
	} {
		err := restore(changed(disk, change))
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, shard.ErrDamaged) == (want == "newer weir") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
