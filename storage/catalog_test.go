package storage

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"testing"

	"github.com/hashicorp/raft"
)

func TestChecksAndWatching(t *testing.T) {
	n, ctx := startNode(t), t.Context()
	must(t, n.Apply(ctx, require("a", ""), set("a", "1")))
	changed, version, last := n.Changed(), n.Version("table"), n.raft.LastIndex()
	if must(t, n.Sync(ctx)); n.raft.LastIndex() != last {
		t.Error("Sync wrote to the log")
	}
	for _, failing := range []Change{require("a", ""), require("a", "2"), require("b", "1"), {Entry: Entry{Kind: "table", Name: "b"}, Check: true}} {
		err := n.Apply(ctx, set("b", "1"), failing)
		if wantError(t, err, "table "+failing.Name); !errors.Is(err, ErrConflict) {
			t.Errorf("got %v", err)
		}
	}
	must(t, n.Apply(ctx, require("a", "1"), set("a", "1")))
	select {
	case <-changed:
		t.Error("told of a change, and there was none")
	default:
	}
	must(t, n.Apply(ctx, Change{Entry: Entry{Kind: "query", Name: "q"}}))
	if <-changed; n.Version("table") != version || n.Version("query") == 0 || len(n.List("table")) != 1 {
		t.Errorf("versions %d and %d, with %q", n.Version("table"), n.Version("query"), n.List("table"))
	}
	wantError(t, n.AddNode(ctx, "n2"), "no way to reach")
}

func TestNoCommandAppliesTwice(t *testing.T) {
	s, index := newState(), uint64(0)
	apply := func(c command) any {
		index++
		return s.Apply(&raft.Log{Index: index, Data: c.encode()})
	}
	restore := func(m raft.FSMSnapshot) {
		must(t, s.Restore(io.NopCloser(bytes.NewReader(m.(*snapshot).encode()))))
	}
	early := command{id: 1, changes: []Change{set("a", "early")}}
	first := apply(early)
	older, _ := s.Snapshot()
	apply(command{id: 2, changes: []Change{set("a", "late")}})
	newer, _ := s.Snapshot()
	s = newState()
	restore(newer)
	restore(older)
	if again := apply(early); again != first {
		t.Errorf("got %v, then %v", first, again)
	}
	for id := range uint64(maxOutcomes) {
		apply(command{id: id + 3, after: index})
	}
	if err, _ := apply(early).(error); !errors.Is(err, errForgotten) || len(s.byID) != maxOutcomes {
		t.Errorf("got %v, with %d outcomes", err, len(s.byID))
	}
	if got := string(s.entries["table"]["a"]); got != "late" {
		t.Errorf("got %q", got)
	}
}

func TestAnOlderCommandOrSnapshotIsRefusedAndKept(t *testing.T) {
	older := []byte("\x01\x01\x05table\x01a\x00\x011")
	for name, write := range map[string]func(s *Store, index uint64) error{
		"command": func(s *Store, index uint64) error {
			return raftStore{s}.StoreLog(&raft.Log{Index: index, Term: 2, Data: older})
		},
		"snapshot": func(s *Store, index uint64) error {
			snapshots, err := raft.NewFileSnapshotStore(s.dir, 1, io.Discard)
			must(t, err)
			_, network := raft.NewInmemTransport("n1")
			sink, err := snapshots.Create(1, index, 2, raft.Configuration{Servers: []raft.Server{{ID: "n1", Address: "n1"}}}, 1, network)
			must(t, err)
			_, err = sink.Write(older)
			return errors.Join(err, sink.Close())
		},
	} {
		n := startNode(t)
		last := n.raft.LastIndex()
		must(t, n.Close())
		must(t, write(n.store, last+1))
		for range 2 {
			if _, err := OpenCatalog(t.Context(), n.store, CatalogConfig{Node: "n1"}); !errors.Is(err, errOlderCommand) {
				t.Errorf("an older %s gave %v", name, err)
			}
		}
	}
}

func FuzzForwarding(f *testing.F) {
	f.Add(appendFrame(nil, request{op: opApply, body: command{7, 3, []Change{set("a", "1")}}.encode()}.encode()))
	f.Add(appendFrame(nil, reply{codeRefused, 1, 2, 3, 4, "no"}.encode()))
	f.Fuzz(func(t *testing.T, stream []byte) {
		data, err := readFrame(bytes.NewReader(stream), maxRequest)
		if err != nil {
			return
		}
		if r, err := decodeRequest(data); err == nil {
			if !bytes.Equal(r.encode(), data) {
				t.Fatalf("%q came back as %q", data, r.encode())
			}
			newState().Apply(&raft.Log{Index: 1, Data: r.body})
		}
		if r, err := decodeReply(data); err == nil {
			if again, err := decodeReply(r.encode()); err != nil || again != r {
				t.Fatalf("%v came back as %v (%v)", r, again, err)
			}
		}
	})
}

func FuzzSnapshot(f *testing.F) {
	f.Add((&snapshot{progress{4, 3, 2, 1}, []Node{{"a", true}}, []outcome{{7, 4, 0}}, []Change{set("a", "1")}}).encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := decodeSnapshot(data)
		if err != nil {
			return
		}
		if again, err := decodeSnapshot(m.encode()); err != nil || !reflect.DeepEqual(again, m) {
			t.Fatalf("%v came back as %v (%v)", m, again, err)
		}
		must(t, newState().Restore(io.NopCloser(bytes.NewReader(data))))
	})
}
