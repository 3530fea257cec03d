package storage

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"testing"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/testenv"
)

// image returns the files of an open store, as a crash would leave them.
func image(t *testing.T, dir string) map[string][]byte {
	files := map[string][]byte{}
	testenv.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || name == ballastFile {
			return err
		}
		data := []byte("no values")
		if filepath.Ext(name) != ".vlog" {
			data, err = os.ReadFile(filepath.Join(dir, name))
		}
		if filepath.Ext(name) == ".mem" || entry.Name() == "DISCARD" {
			data = data[:len(bytes.TrimRight(data, "\x00"))+32]
		}
		files[name] = data
		return err
	}))
	return files
}

func restore(t *testing.T, files map[string][]byte, changed string, data []byte) string {
	dir := t.TempDir()
	for name, content := range files {
		if name == changed {
			content = data
		}
		testenv.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		if content != nil {
			testenv.Must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		}
	}
	return dir
}

func TestDamageIsNeverSilent(t *testing.T) {
	f, r := newFolder(t), rand.New(rand.NewPCG(3, 4))
	write := func(from uint64) {
		for n := from; n < from+20; n++ {
			testenv.Must(t, <-begin(f.shard("a"), put(shard.Key('b', n), filled(n, 300+int(n%10/9)*largeValue)), put([]byte("m"), filled(n, 20))))
		}
	}
	write(0)
	f.restart()
	write(20)
	older := image(t, f.dir)
	f = openFolder(t, restore(t, older, "", nil))
	write(40)
	await(func() bool { // Until the old log is a table, files come and go.
		_, err := os.Stat(f.walPath(1))
		return err != nil
	})
	want, files := listing(t, f.shard("a"), nil, afterAllKeys), image(t, f.dir)
	// Two logs and a table, as when a crash comes before a log has become a table.
	for name := range files {
		if _, ok := older[name]; !ok && filepath.Ext(name) == ".sst" {
			delete(files, name)
		}
	}
	files["badger/00001.mem"], files["badger/MANIFEST"] = older["badger/00001.mem"], older["badger/MANIFEST"]

	read := func(dir string) (got []string, err error) {
		store, err := Open(dir, nil)
		if err != nil {
			return nil, err
		}
		defer func() { testenv.Must(t, store.Close()) }()
		sh, err := store.Shard("a")
		testenv.Must(t, err)
		if err := sh.Scan(nil, afterAllKeys, func(_, _ []byte) bool { return true }); err != nil {
			wantError(t, err, "of the shard a")
			return nil, err
		}
		return listing(t, sh, nil, afterAllKeys), nil
	}
	if got, err := read(restore(t, files, "", nil)); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("without damage: %v, %v", got, err)
	}
	for name, data := range files {
		if name == formatFile || len(data) == 0 {
			continue
		}
		harms := map[string][]byte{"removed": nil, "emptied": {}, "cut short": data[:r.IntN(len(data))]}
		for _, at := range []int{0, len(data) - 1, r.IntN(len(data)), r.IntN(len(data)), r.IntN(len(data))} {
			flipped := bytes.Clone(data)
			flipped[at] ^= 1 << r.IntN(8)
			harms[fmt.Sprint("flipped at ", at)] = flipped
		}
		for harm, data := range harms {
			dir := restore(t, files, name, data)
			got, err := read(dir)
			if err == nil && reflect.DeepEqual(got, want) {
				testenv.Must(t, os.RemoveAll(dir))
				continue
			}
			if !errors.Is(err, shard.ErrDamaged) {
				t.Fatalf("%s %s: got %d keys of %d, and %v", name, harm, len(got), len(want), err)
			}
			wantError(t, err, dir)
			if _, err := read(dir); !errors.Is(err, shard.ErrDamaged) {
				t.Fatalf("%s %s: a second try gave %v", name, harm, err)
			}
			testenv.Must(t, os.RemoveAll(dir))
		}
	}
}

func TestAWildLengthTakesNoMemory(t *testing.T) {
	f := newFolder(t)
	testenv.Must(t, f.SetLocal("site", []byte("oslo")))
	files := image(t, f.dir)
	copy(files["badger/00001.mem"][23:], "\xff\xff\xff\xff\x07")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := Open(restore(t, files, "", nil), nil)
	runtime.ReadMemStats(&after)
	if taken := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, shard.ErrDamaged) || taken > 1<<30 {
		t.Errorf("got %v, after taking %d bytes", err, taken)
	}
}

func TestDamageWhileOpen(t *testing.T) {
	f := newFolder(t)
	testenv.Must(t, <-begin(f.shard("a"), put([]byte("k"), []byte("precious"))))
	f.restart()
	path := filepath.Join(f.badgerDir(), "000001.sst")
	data, err := os.ReadFile(path)
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(path, bytes.Replace(data, []byte("precious"), []byte("specious"), 1), 0o600))
	_, _, err = f.shard("a").Get([]byte("k"))
	wantError(t, err, `the key "k" of the shard a`)

	testenv.Must(t, os.Truncate(path, 0))
	if _, _, err = f.shard("a").Get([]byte("k")); !errors.Is(err, shard.ErrDamaged) {
		t.Errorf("a truncated table gave %v", err)
	}
	testenv.Must(t, os.WriteFile(path, data, 0o600))
}

func TestManyRestartsAndLogsAreNoDamage(t *testing.T) {
	f := newFolder(t)
	for n := range uint64(keptRuns + 4) {
		for range n%3 + n/18*150 {
			testenv.Must(t, f.SetLocal("k", filled(n, maxValue)))
		}
		testenv.Must(t, f.SetLocal("n", filled(n, 9)))
		f.restart()
	}
	if value, _, err := f.Local("n"); err != nil || !bytes.Equal(value, filled(keptRuns+3, 9)) || len(f.tally.runs) > keptRuns+1 {
		t.Errorf("got %q, %v, and %d runs", value, err, len(f.tally.runs))
	}
}

func FuzzIntent(f *testing.F) {
	f.Add(encodeIntent(newCommit(ledgers[0].batch(1), nil)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, ok := decodeIntent(data); ok {
			if again, ok := decodeIntent(encodeIntent(c)); !ok || len(again.batch) != len(c.batch) {
				t.Fatal("it does not survive a second encoding")
			}
		}
	})
}
