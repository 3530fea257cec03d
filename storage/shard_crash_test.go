package storage

import (
	"bufio"
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/testenv"
)

// A ledger is a shard whose whole content follows from the number of its last commit.
type ledger struct {
	name       string
	keys, size int
}

var ledgers = []ledger{{"small", 2, 20}, {"wide", 40, 4000}, {"large", 2, 100_000}, {"many", 3000, 10}, {"huge", 2, 2 << 20}}

func (l ledger) batch(n uint64) (b shard.Batch) {
	b.DeleteRange(shard.Key('b'), shard.Key('b', n))
	for i := range uint64(l.keys) {
		b.Put(shard.Key('b', n, i), filled(n+i, l.size))
	}
	b.Put([]byte("m"), shard.Key('m', n))
	return b
}

// verify returns the number of the last commit.
func (l ledger) verify(t testing.TB, sh *localShard) uint64 {
	t.Helper()
	snapshot := sh.snapshot()
	defer snapshot.Close()
	value, found, err := snapshot.Get([]byte("m"))
	testenv.Must(t, err)
	var want shard.Batch
	if found {
		want = l.batch(shard.Number(value))[1:]
	}
	testenv.Must(t, snapshot.Scan(nil, afterAllKeys, func(key, value []byte) bool {
		if len(want) == 0 || !bytes.Equal(key, want[0].Key) || !bytes.Equal(value, want[0].Value) {
			t.Fatalf("%s has the key %q from another commit", l.name, key)
		}
		want = want[1:]
		return true
	}))
	if len(want) > 0 {
		t.Fatalf("%s lacks the key %q", l.name, want[0].Key)
	}
	return shard.Number(value)
}

func writeUntilKilled(t *testing.T, dir string) {
	fmt.Println("opening")
	f := openFolder(t, dir)
	for i, l := range ledgers {
		sh := f.shard(l.name)
		value, _, err := sh.Get([]byte("m"))
		testenv.Must(t, err)
		go func() {
			for n := shard.Number(value) + 1; <-begin(sh, l.batch(n)...) == nil; n++ {
				fmt.Println(i, n)
			}
			os.Exit(1)
		}()
	}
	for {
		testenv.Must(t, <-begin(f.shard("passing"), ledgers[2].batch(1)...))
		testenv.Must(t, f.DropShard("passing"))
	}
}

func TestKillLeavesEachCommitWholeOrAbsent(t *testing.T) {
	const variable = "WEIR_TEST_VICTIM"
	if dir := os.Getenv(variable); dir != "" {
		writeUntilKilled(t, dir)
	}
	var dir string
	var done []uint64
	for round := range 24 {
		if round%12 == 0 {
			dir, done = filepath.Join(t.TempDir(), "data"), make([]uint64, len(ledgers))
		}
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env, child.Stderr = append(os.Environ(), variable+"="+dir), os.Stderr
		output, err := child.StdoutPipe()
		testenv.Must(t, err)
		testenv.Must(t, child.Start())
		// Half of the kills come during Open, or about then.
		lines := 1 + round%2*rand.IntN(100)
		for scanner := bufio.NewScanner(output); scanner.Scan(); {
			var i int
			var n uint64
			if _, err := fmt.Sscan(scanner.Text(), &i, &n); err == nil {
				done[i] = n
			} else if scanner.Text() != "opening" {
				t.Error(scanner.Text())
			}
			if lines--; lines == 0 {
				time.Sleep(rand.N(20 * time.Millisecond))
				testenv.Must(t, child.Process.Kill())
			}
		}
		if err := child.Wait(); lines > 0 {
			t.Fatalf("round %d: the child ended by itself: %v", round, err)
		}
		if round%3 != 1 {
			continue // The next child recovers, and may be killed at it.
		}
		f := openFolder(t, dir)
		for i, l := range ledgers {
			if n := l.verify(t, f.shard(l.name)); n < done[i] {
				t.Fatalf("round %d: %s is at commit %d, and %d was done", round, l.name, n, done[i])
			}
		}
		testenv.Must(t, f.DropShard("passing"))
		testenv.Must(t, f.Close())
	}
}

func TestReadersSeeWholeCommits(t *testing.T) {
	f := newFolder(t)
	var writers sync.WaitGroup
	defer writers.Wait()
	const commits = 8
	for _, l := range ledgers {
		sh := f.shard(l.name)
		writers.Go(func() {
			for n := range uint64(commits) {
				sh.Commit(l.batch(n+1), nil)
			}
		})
	}
	for behind := true; behind; {
		behind = false
		for _, l := range ledgers {
			behind = l.verify(t, f.shard(l.name)) < commits || behind
		}
	}
}
