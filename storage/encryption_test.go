package storage

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/testenv"
)

const marker = "a marker to look for"

func keyFile(t *testing.T, letter string) string {
	path := filepath.Join(t.TempDir(), "key")
	testenv.Must(t, os.WriteFile(path, []byte(strings.Repeat(letter, leastKeyBytes)+"\n"), 0o600))
	return path
}

// placesWithMarker returns the kinds of file that show the marker.
func placesWithMarker(t *testing.T, dir string) map[string]bool {
	places := map[string]bool{}
	for name, data := range image(t, dir) {
		if top, _, _ := strings.Cut(name, "/"); bytes.Contains(data, []byte(marker)) {
			places[top+filepath.Ext(name)] = true
		}
	}
	return places
}

func TestEncryptionLeavesNothingToRead(t *testing.T) {
	t.Parallel()
	// Without a key, the test shows that it looks in logs, tables, value files and snapshots.
	for key, want := range map[string]int{"": 4, keyFile(t, "k"): 0} {
		n := &node{t: t, dir: filepath.Join(t.TempDir(), "data")}
		store, err := Open(n.dir, &Options{KeyFile: key})
		testenv.Must(t, err)
		testenv.Must(t, store.SetLocal(marker, []byte(marker)))
		testenv.Must(t, store.Close())
		n.start()
		large := bytes.Repeat([]byte(marker), 30_000)
		testenv.Must(t, <-begin((&folder{n.store, t}).shard("a"), put([]byte("large"), large), put([]byte("small"), []byte(marker))))
		testenv.Must(t, n.Apply(t.Context(), set("a", marker)))
		testenv.Must(t, n.raft.Snapshot().Error())
		if places := placesWithMarker(t, n.dir); len(places) != want {
			t.Errorf("with the key %q, the marker is in %v", key, places)
		}
		crashed := restore(t, image(t, n.dir), "", nil)
		n.stop()

		n.dir = crashed
		n.start()
		wantValue(t, n.Catalog, "a", marker)
		if got, _, err := (&folder{n.store, t}).shard("a").Get([]byte("large")); !bytes.Equal(got, large) {
			t.Errorf("the large value came back as %d bytes, and %v", len(got), err)
		}
		n.stop()
	}
}

func TestEncryptedSnapshotsReachOtherNodes(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	store, err := Open(filepath.Join(s.dir, "a"), &Options{KeyFile: keyFile(t, "k")})
	testenv.Must(t, err)
	s.stores["a"] = store
	s.start("a")
	for range 2 * trailingCommands {
		testenv.Must(t, s.nodes["a"].Apply(t.Context(), set("a", marker)))
	}
	testenv.Must(t, s.nodes["a"].raft.Snapshot().Error())
	testenv.Must(t, s.nodes["a"].AddNode(t.Context(), "b"))
	s.start("b")
	if wantValue(t, s.nodes["b"], "a", marker); s.nodes["b"].disk.base.Load() == nil {
		t.Error("no snapshot came")
	}
}

func TestKeysThatDoNotFit(t *testing.T) {
	t.Parallel()
	dir, key, plain := filepath.Join(t.TempDir(), "data"), keyFile(t, "k"), newFolder(t)
	open := func(dir, key string) error {
		store, err := Open(dir, &Options{KeyFile: key})
		if err != nil {
			return err
		}
		return store.Close()
	}
	refused := func(err error, why string) {
		t.Helper()
		if wantError(t, err, why); !errors.Is(err, ErrKey) {
			t.Errorf("%v is no ErrKey", err)
		}
	}
	testenv.Must(t, plain.Close())
	refused(open(plain.dir, key), "is not encrypted")
	refused(open(dir, keyFile(t, "")), "openssl rand")
	testenv.Must(t, open(dir, key))
	refused(open(dir, keyFile(t, "x")), "another key")
	testenv.Must(t, os.Rename(key, key+".moved"))
	refused(open(dir, ""), "cannot be read")
	testenv.Must(t, open(dir, key+".moved"))
	testenv.Must(t, open(dir, ""))
}
