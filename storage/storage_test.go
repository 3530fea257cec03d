package storage

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
	"pgregory.net/rapid"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got error %v, want one line with %q", err, part)
	}
}

// node is a store and its catalog, which a test can restart.
type node struct {
	*Catalog
	t     *testing.T
	dir   string
	store *Store
}

func startNode(t *testing.T) *node {
	n := &node{t: t, dir: filepath.Join(t.TempDir(), "data")}
	n.start()
	t.Cleanup(n.stop)
	return n
}

func (n *node) start() {
	var err error
	n.store, err = Open(n.dir, nil)
	must(n.t, err)
	n.Catalog, err = OpenCatalog(n.t.Context(), n.store, CatalogConfig{Node: "n1"})
	must(n.t, err)
}

func (n *node) stop() { must(n.t, errors.Join(n.Close(), n.store.Close())) }

func (n *node) restart() {
	n.stop()
	n.start()
}

func set(name, value string) Change { return Change{Entry: Entry{"table", name, []byte(value)}} }

func TestRestartKeepsEverything(t *testing.T) {
	n := startNode(t)
	must(t, n.store.SetLocal("site", []byte("oslo")))
	must(t, n.Apply(t.Context(), set("b", "2"), set("a", "1"), set("c", "3"), Change{Entry: Entry{Kind: "query", Name: "a"}}))
	must(t, n.Apply(t.Context(), Change{Entry: Entry{Kind: "table", Name: "c"}, Delete: true}))
	n.restart()

	if got, want := n.List("table"), []Entry{set("a", "1").Entry, set("b", "2").Entry}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if value, ok := n.Get("query", "a"); !ok || len(value) > 0 || n.Leader() != "n1" {
		t.Errorf("empty entry: %q, %v; leader: %v", value, ok, n.Leader())
	}
	if value, ok, err := n.store.Local("site"); string(value) != "oslo" || !ok || err != nil {
		t.Errorf("setting: %q, %v, %v", value, ok, err)
	}
	if _, ok, err := n.store.Local("absent"); ok || err != nil {
		t.Errorf("absent setting: %v, %v", ok, err)
	}
	info, err := os.Stat(n.dir)
	must(t, err)
	if info.Mode().Perm() != 0o700 {
		t.Errorf("the folder has mode %v", info.Mode())
	}
}

func TestCatalogMatchesAMap(t *testing.T) {
	n, want := startNode(t), map[string]string{}
	rapid.Check(t, func(rt *rapid.T) {
		var changes []Change
		for range rapid.IntRange(1, 5).Draw(rt, "changes") {
			change := set(rapid.StringMatching("[a-c\x00é]{0,2}").Draw(rt, "name"), rapid.String().Draw(rt, "value"))
			want[change.Name] = string(change.Value)
			if change.Delete = rapid.Bool().Draw(rt, "delete"); change.Delete {
				delete(want, change.Name)
			}
			changes = append(changes, change)
		}
		must(rt, n.Apply(t.Context(), changes...))
		switch rapid.IntRange(0, 30).Draw(rt, "then") {
		case 7, 8:
			must(rt, n.raft.Snapshot().Error())
		case 9:
			n.restart()
		}
		got := map[string]string{}
		for _, entry := range n.List("table") {
			got[entry.Name] = string(entry.Value)
		}
		if !maps.Equal(got, want) {
			rt.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestLargeChangesShortenTheLog(t *testing.T) {
	n := startNode(t)
	for i := range 2 * trailingCommands {
		must(t, n.Apply(t.Context(), set("counter", fmt.Sprint(i))))
	}
	deployment := func(fill string) (changes []Change) {
		for i := range 4000 {
			changes = append(changes, Change{Entry: Entry{"query", fmt.Sprintf("q%04d", i), bytes.Repeat([]byte(fill), 2200)}})
		}
		return changes
	}
	check := func(fill string) {
		t.Helper()
		n.restart()
		got := n.List("query")
		for i, want := range deployment(fill) {
			if i >= len(got) || !reflect.DeepEqual(got[i], want.Entry) {
				t.Fatalf("query %d of %d differs", i, len(got))
			}
		}
	}
	must(t, n.Apply(t.Context(), deployment("x")...))
	check("x") // from the log
	must(t, n.Apply(t.Context(), deployment("y")...))
	must(t, n.Apply(t.Context(), set("after", "snapshot")))
	check("y") // from the snapshot

	if first, err := (raftStore{n.store}).FirstIndex(); first <= trailingCommands || err != nil {
		t.Errorf("the log still starts at %d (%v)", first, err)
	}
	if got := n.List("table"); len(got) != 2 {
		t.Errorf("got %q from before and after the snapshot", got)
	}

	must(t, n.Close())
	must(t, os.RemoveAll(filepath.Join(n.dir, "snapshots")))
	_, err := OpenCatalog(t.Context(), n.store, CatalogConfig{Node: "n1"})
	wantError(t, err, "snapshot is missing")
}

func TestLogStoreCutsEitherEnd(t *testing.T) {
	s, err := Open(t.TempDir(), nil)
	must(t, err)
	defer func() { must(t, s.Close()) }()
	store := raftStore{s}
	var entries []*raft.Log
	for i := range uint64(30) { // more than one transaction holds
		entries = append(entries, &raft.Log{Index: i + 1, Term: 3, Data: bytes.Repeat([]byte{byte(i)}, maxValue+int(i)), Extensions: []byte("e")})
	}
	must(t, store.StoreLogs(entries))
	must(t, errors.Join(store.DeleteRange(1, 10), store.DeleteRange(21, 30)))
	first, _ := store.FirstIndex()
	last, _ := store.LastIndex()
	if first != 11 || last != 20 {
		t.Errorf("the log runs from %d to %d", first, last)
	}
	for _, want := range entries {
		var got raft.Log
		err := store.GetLog(want.Index, &got)
		if kept := want.Index >= 11 && want.Index <= 20; kept && !reflect.DeepEqual(&got, want) || !kept && !errors.Is(err, raft.ErrLogNotFound) {
			t.Errorf("entry %d is wrong (%v)", want.Index, err)
		}
	}
}

func TestCrashDuringBootstrap(t *testing.T) {
	n := &node{t: t, dir: t.TempDir()}
	s, err := Open(n.dir, nil)
	must(t, err)
	must(t, errors.Join(raftStore{s}.SetUint64([]byte("CurrentTerm"), 1), s.Close()))
	n.start()
	defer n.stop()
	must(t, n.Apply(t.Context(), set("a", "1")))
}

func TestFolderRefusals(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{"notes.txt", "mine", "not weir's"},
		{formatFile, "A4", "not weir's"},
		{formatFile, fmt.Sprintf(formatLine, folderVersion+1), "upgrade weir"},
		{formatFile, fmt.Sprintf(formatLine, folderVersion-1), "before weir's first release"},
	} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, c.file), []byte(c.text), 0o600))
		_, err := Open(dir, nil)
		wantError(t, err, c.want)
		if entries, _ := os.ReadDir(dir); len(entries) != 1 {
			t.Errorf("a refused folder now holds %v", entries)
		}
		_, err = Open(filepath.Join(dir, c.file), nil)
		wantError(t, err, "choose another folder")
	}
	_, err := Open(startNode(t).dir, nil)
	wantError(t, err, "in use by another node")
}

func TestCatalogRefusals(t *testing.T) {
	n := startNode(t)
	wantError(t, n.Apply(t.Context(), set("small", ""), set("huge", strings.Repeat("x", maxCommand))), "32 MiB")
	if got := n.List("table"); len(got) > 0 {
		t.Errorf("%d entries of a refused change were kept", len(got))
	}
	wantError(t, n.store.SetLocal("huge", make([]byte, maxValue+1)), "limit")
	must(t, n.Close())
	wantError(t, n.Apply(t.Context(), set("late", "")), "closed")

	_, err := OpenCatalog(t.Context(), n.store, CatalogConfig{Node: "n2"})
	wantError(t, err, "another node")

	store := raftStore{n.store}
	last, err := store.LastIndex()
	must(t, err)
	must(t, store.StoreLog(&raft.Log{Index: last + 1, Term: 2, Data: []byte{commandVersion + 1}}))
	_, err = OpenCatalog(t.Context(), n.store, CatalogConfig{Node: "n1"})
	wantError(t, err, "upgrade weir")
}

func FuzzCommand(f *testing.F) {
	f.Add(command{7, 3, []Change{set("a", "1"), {Entry{Kind: "query", Name: "b"}, true, true}}}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		changes, err := decodeCommand(data)
		if err != nil {
			return
		}
		if again, err := decodeCommand(changes.encode()); err != nil || !reflect.DeepEqual(again, changes) {
			t.Fatalf("%v came back as %v (%v)", changes, again, err)
		}
	})
}

func BenchmarkRestart(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		s, err := Open(dir, nil)
		must(b, err)
		c, err := OpenCatalog(b.Context(), s, CatalogConfig{Node: "n1"})
		must(b, err)
		must(b, errors.Join(c.Close(), s.Close()))
	}
}
