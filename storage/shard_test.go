package storage

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/shard/shardtest"
	"github.com/weir-stream/weir/internal/testenv"
)

// folder is a store that a test can restart.
type folder struct {
	*Store
	t testing.TB
}

func openFolder(t testing.TB, dir string) *folder {
	t.Helper()
	store, err := Open(dir, nil)
	testenv.Must(t, err)
	f := &folder{store, t}
	t.Cleanup(func() { testenv.Must(t, f.Close()) })
	return f
}

func newFolder(t testing.TB) *folder { return openFolder(t, filepath.Join(t.TempDir(), "data")) }

func (f *folder) restart() {
	f.t.Helper()
	testenv.Must(f.t, f.Close())
	store, err := Open(f.dir, nil)
	testenv.Must(f.t, err)
	f.Store = store
}

func (f *folder) shard(name string) *localShard {
	f.t.Helper()
	sh, err := f.Shard(name)
	testenv.Must(f.t, err)
	return sh.(*localShard)
}

func begin(sh shard.Shard, b ...shard.Write) <-chan error {
	done := make(chan error, 1)
	sh.Commit(b, func(err error) { done <- err })
	return done
}

func await(condition func() bool) {
	for !condition() {
		time.Sleep(5 * time.Millisecond)
	}
}

func put(key, value []byte) shard.Write { return shard.Write{Key: key, Value: value} }

func cut(from, until []byte) shard.Write {
	return shard.Write{Op: shard.DeleteRange, Key: from, Value: until}
}

func filled(seed uint64, size int) []byte {
	return bytes.Repeat(shard.Key('v', seed*0x9e3779b97f4a7c15), size/9+1)[:size]
}

func listing(t testing.TB, r shard.Reader, from, until []byte) (lines []string) {
	t.Helper()
	testenv.Must(t, r.Scan(from, until, func(key, value []byte) bool {
		lines = append(lines, fmt.Sprintf("%q %d %d", key, len(value), crc32.Checksum(value, castagnoli)))
		return true
	}))
	return lines
}

func randomKey(r *rand.Rand) []byte {
	key := make([]byte, 1+r.IntN(3))
	for i := range key {
		key[i] = []byte{0, 1, 'a', 0xff}[r.IntN(4)]
	}
	return key
}

func randomBatch(r *rand.Rand) (b shard.Batch) {
	for range r.IntN(8) {
		switch kind := r.IntN(200); {
		case kind == 0:
			prefix := randomKey(r)
			for i := range uint64(2000) {
				b.Put(append(bytes.Clone(prefix), shard.Key(0, i)...), filled(r.Uint64(), 20))
			}
		case kind == 1:
			b.Put(randomKey(r), filled(r.Uint64(), maxGroupValues+1))
		case kind < 30:
			b.DeleteRange(randomKey(r)[r.IntN(2):], randomKey(r))
		case kind < 60:
			b.Delete(randomKey(r))
		default:
			b.Put(randomKey(r), filled(r.Uint64(), []int{0, 20, 20, largeValue - 1, largeValue, 30_000}[r.IntN(6)]))
		}
	}
	return b
}

func TestShardsMatchTheModel(t *testing.T) {
	f, r := newFolder(t), rand.New(rand.NewPCG(1, 2))
	models := map[string]*shardtest.Memory{"a": {}, "ab": {}, "": {}}
	names := []string{"", "a", "ab"}
	for round := range 150 {
		name := names[r.IntN(len(names))]
		sh, model := f.shard(name), models[name]
		snapshot, old := sh.snapshot(), listing(t, model, nil, afterAllKeys)
		var waits []<-chan error
		for range 1 + r.IntN(6) {
			b, other := randomBatch(r), names[r.IntN(len(names))]
			waits = append(waits, begin(f.shard(other), b...), begin(models[other], b...))
		}
		for _, done := range waits {
			testenv.Must(t, <-done)
		}
		if r.IntN(25) == 0 {
			testenv.Must(t, f.DropShard(name))
			if err := <-begin(sh); !errors.Is(err, shard.ErrClosed) {
				t.Fatalf("a commit to a dropped shard gave %v", err)
			}
			model = new(shardtest.Memory)
			models[name] = model
		}
		if !reflect.DeepEqual(listing(t, snapshot, nil, afterAllKeys), old) {
			t.Fatalf("round %d: the snapshot changed", round)
		}
		if snapshot.Close(); r.IntN(20) == 0 {
			f.restart()
		}
		sh = f.shard(name)
		if got, want := sh.size.bytes, int64(bytesOf(t, model)); got != want {
			t.Fatalf("round %d: %d bytes, want %d", round, got, want)
		}
		for range 4 {
			from, until := randomKey(r)[r.IntN(2):], randomKey(r)
			read := func(reader shard.Reader) string {
				value, found, err := reader.Get(until)
				testenv.Must(t, err)
				last, err := reader.Last(from, until)
				testenv.Must(t, err)
				return fmt.Sprintf("%d %v %q %v", crc32.ChecksumIEEE(value), found, last, listing(t, reader, from, until))
			}
			if got, want := read(sh), read(model); got != want {
				t.Fatalf("round %d, from %q until %q: got %.300s, want %.300s", round, from, until, got, want)
			}
		}
	}
	f.shard("")
	f.restart()
	if got, err := f.Shards(); !reflect.DeepEqual(got, names) || err != nil {
		t.Errorf("got the shards %q, %v", got, err)
	}
}

func bytesOf(t testing.TB, r shard.Reader) (total int) {
	testenv.Must(t, r.Scan(nil, afterAllKeys, func(key, value []byte) bool {
		total += len(key) + len(value)
		return true
	}))
	return total
}

func TestABadCommitFailsThoseAfterIt(t *testing.T) {
	f := newFolder(t)
	sh, good := f.shard("a"), put([]byte("k"), nil)
	first, bad, after := begin(sh, good), begin(sh, put(make([]byte, maxShardKey+1), nil)), begin(sh, good)
	testenv.Must(t, <-first)
	wantError(t, <-bad, "a key has 257 bytes")
	wantError(t, <-after, "a key has 257 bytes")
	other := f.shard("b")
	testenv.Must(t, <-begin(other, good))
	testenv.Must(t, f.Close())
	if _, _, err := other.Get(good.Key); !errors.Is(err, shard.ErrClosed) || !errors.Is(<-begin(other, good), shard.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

// BenchmarkGroup is one second of 300 shards that each append to a log and trim it.
func BenchmarkGroup(b *testing.B) {
	f, value := newFolder(b), filled(1, 60)
	var group sync.WaitGroup
	for n := uint64(10); b.Loop(); n++ {
		for i := range 300 {
			group.Add(1)
			f.shard(fmt.Sprint(i)).Commit(shard.Batch{put(shard.Key('r', n), value), put([]byte("s"), value), cut(shard.Key('r'), shard.Key('r', n-5))},
				func(error) { group.Done() })
		}
		group.Wait()
	}
}
