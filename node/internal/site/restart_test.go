package site

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/shard/shardtest"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/node/internal/replica"
	"github.com/weir-stream/weir/node/internal/runtime"
)

// watchedShard notes that a commit has been asked for.
type watchedShard struct {
	shard.Shard
	asked atomic.Bool
}

func (w *watchedShard) Commit(b shard.Batch, done func(error)) {
	w.asked.Store(true)
	w.Shard.Commit(b, done)
}

func TestAQueryThatLostAnInstanceWaitsForItsLastCommit(t *testing.T) {
	s, err := New(Config{Name: "a", Cores: 1, MemoryBytes: 1 << 26, Shedder: "fair", Log: slog.New(slog.DiscardHandler)})
	testenv.Must(t, err)
	defer s.Close()
	s.stop() // It has no catalog to start the query again from.

	var disk shardtest.Memory
	disk.Stall(errors.New("the second copy does not answer"))
	disk.Commit(shard.Batch{{Key: shard.Key(shard.Checkpoints, 1)}}, nil)
	watched := &watchedShard{Shard: &disk}
	q := newHomedQuery(&definition{name: "q"}, replica.Role{Shard: watched})
	close(q.prepared)
	close(q.done)
	s.homed["q"] = q
	released := func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.homed["q"] == nil
	}

	s.rewind(q, runtime.ErrInstanceLost)
	testenv.Eventually(t, "it waits, or is released", func() bool { return watched.asked.Load() || released() })
	if released() {
		t.Fatal("it could start again while its checkpoint was still on its way")
	}
	disk.Stall(nil)
	testenv.Eventually(t, "it is released", released)
	if !q.hasCheckpoint() {
		t.Error("it would start again without its checkpoint")
	}
}
