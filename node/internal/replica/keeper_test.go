package replica

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/storage"
)

func TestOneNodeIsJustItsShards(t *testing.T) {
	t.Parallel()
	s := startSite(t, "a")
	s.place(units(2)...)
	first := s.await("u0", anywhere)
	landing := put(first.Shard, "k", "v")
	s.put("u1", "k", "v")
	if n := s.any(); !errors.Is(n.catalog.Apply(t.Context(), n.Place(units(1)...)...), storage.ErrConflict) {
		t.Error("a unit was placed twice")
	}
	if s.any().Damaged("u0", shard.ErrDamaged) || s.any().Drain(t.Context(), "a", true) == nil {
		t.Error("a unit was to move with nowhere to go")
	}
	testenv.Must(t, <-landing)
	s.stop("a")
	if err := <-put(first.Shard, "k", "late"); !errors.Is(err, shard.ErrClosed) {
		t.Errorf("a commit after Close gave %v", err)
	}

	s.start("a")
	if again := s.role("a", "u0"); again.Shard == nil || again.Epoch != first.Epoch {
		t.Fatalf("after a restart the role is %+v, and it was %+v", again, first)
	}
	local, err := s.any().store.Shard("u0")
	testenv.Must(t, err)
	if got, _ := contents(local); !maps.Equal(got, map[string]string{"k": "v"}) {
		t.Errorf("the store holds %q", got)
	}
	testenv.Must(t, s.any().catalog.Apply(t.Context(), Remove("u1")))
	s.eventually("the shard to go", func() bool {
		names, _ := s.any().store.Shards()
		return slices.Equal(names, []string{"u0"})
	})
}

func TestAdoptRestoresAnExport(t *testing.T) {
	t.Parallel()
	s := startSite(t, "a", "b")
	s.place(Unit{Name: "u", Prefer: "b"})
	want := map[string]string{"k": "v", "large": strings.Repeat("x", 5*frameBytes), "z": ""}
	for key, value := range want {
		s.put("u", key, value)
	}
	old := s.await("u", on("b"))
	var rows shard.Batch
	for _, id := range s.running() {
		s.eventually("an export", func() bool {
			rows = nil
			return s.node(id).Export(t.Context(), "u", func(key, value []byte) error { rows.Put(key, value); return nil }) == nil
		})
		if len(rows) != len(want) {
			t.Fatalf("%s exported %d keys", id, len(rows))
		}
	}

	restored := startSite(t, "z")
	changes, err := Adopt("z", s.any().catalog.List(kindUnit))
	testenv.Must(t, err)
	testenv.Must(t, restored.any().catalog.Apply(t.Context(), changes...))
	restored.stop("z")
	restored.offline("z", func(store *storage.Store) {
		local, err := store.Shard("u")
		testenv.Must(t, err)
		testenv.Must(t, <-submit(local, rows))
	})
	restored.start("z")
	restored.want("u", want)
	if role := restored.role("z", "u"); role.Epoch <= old.Epoch || role.Backup != "" {
		t.Errorf("the restored role is %+v, after %+v", role, old)
	}
}

func TestPlaceIsEven(t *testing.T) {
	k := &Keeper{node: "a", peers: map[string]*peer{"b": {state: up}, "c": {state: up}, "d": {state: down}}}
	load := k.load()
	for range 30 {
		load.count(k.place(Unit{}, load))
	}
	want := map[string]int{"a": 10, "b": 10, "c": 10}
	if !maps.Equal(load.owned, want) || !maps.Equal(load.copies, want) || load.pairs[[2]string{"a", "b"}] != 5 {
		t.Errorf("the load is %+v", load)
	}
}

func TestUnitsSpreadToNewNodesAndDrainOffThem(t *testing.T) {
	t.Parallel()
	s := startSite(t, "a")
	all := units(9)
	s.place(all...)
	for _, u := range all {
		s.put(u.Name, "k", u.Name)
	}
	s.add("b")
	s.add("c")
	s.eventually("an even spread", func() bool {
		owned := map[string]int{}
		for _, u := range all {
			owned[s.await(u.Name, s.copied).Owner]++
		}
		return maps.Equal(owned, map[string]int{"a": 3, "b": 3, "c": 3})
	})
	for _, id := range []string{"a", "b"} {
		s.acquaint()
		s.eventually("the drain of "+id, func() bool { return s.node("c").Drain(t.Context(), id, false) == nil })
		s.eventually("its copies to go", func() bool {
			names, _ := s.node(id).store.Shards()
			return len(names) == 0
		})
	}
	s.place(Unit{Name: "later", Prefer: "c"})
	if role := s.await("later", on("c")); role.Backup != "" {
		t.Errorf("a copy was placed on the drained %s", role.Backup)
	}
	for _, u := range all {
		s.await(u.Name, on("c"))
		s.want(u.Name, map[string]string{"k": u.Name})
	}
}

func TestAnOnlyCopyIsGivenUpOnlyByForce(t *testing.T) {
	t.Parallel()
	for _, comesBackEmpty := range []bool{false, true} {
		t.Run(fmt.Sprint(comesBackEmpty), func(t *testing.T) {
			t.Parallel()
			s := startSite(t, "a", "b", "c")
			for _, id := range []string{"a", "b"} {
				testenv.Must(t, s.node("c").Drain(t.Context(), id, false))
			}
			testenv.Must(t, s.node("c").catalog.Apply(t.Context(), s.node("c").Place(Unit{Name: "u", Prefer: "c"})...))
			s.put("u", "k", "v")
			s.kill("c")
			s.eventually("an end to the drain", func() bool { return s.any().catalog.Apply(t.Context(), drainMark("a", false)) == nil })
			reason := "which is down"
			if comesBackEmpty {
				s.erase("c")
				s.start("c")
				reason = "came back without it"
			}
			s.eventually("the reason", func() bool { return strings.Contains(fmt.Sprint(s.role("a", "u").Err), reason) })
			s.eventually("a refusal", func() bool {
				err := s.any().Drain(t.Context(), "c", false)
				if err == nil {
					t.Fatal("the only copy was given up")
				}
				return strings.Contains(err.Error(), "1 of them")
			})
			s.eventually("a forced drain", func() bool { return s.any().Drain(t.Context(), "c", true) == nil })
			if role := s.await("u", on("a")); role.Emptied != role.Epoch {
				t.Errorf("the role is %+v", role)
			}
			s.want("u", nil)
		})
	}
}

func TestADamagedCopyIsRebuiltAndItsUnitComesHome(t *testing.T) {
	t.Parallel()
	s := startSite(t, "a", "b")
	s.place(Unit{Name: "u", Prefer: "a"})
	s.put("u", "k", "v")
	var before Role
	s.eventually("a backup to go to", func() bool {
		before = s.await("u", func(r Role) bool { return r.Owner == "a" && r.Backup == "b" })
		return s.node("a").Damaged("u", shard.ErrDamaged)
	})
	if _, _, err := before.Shard.Get([]byte("k")); !errors.Is(err, shard.ErrClosed) {
		t.Errorf("a read of the damaged copy gave %v", err)
	}
	s.await("u", func(r Role) bool { return r.Owner == "a" && r.Backup == "b" && r.Epoch > before.Epoch })
	s.want("u", map[string]string{"k": "v"})

	applied := make(signal, 1)
	defer s.node("b").Watch("u", applied.raise)()
	s.eventually("the copy to follow", func() bool {
		s.put("u", "k", "w")
		return len(applied) > 0
	})
	s.eventually("a read of the copy", func() bool {
		copied := s.role("b", "u").Copy
		if copied == nil {
			return false
		}
		got, err := contents(copied)
		return err == nil && maps.Equal(got, map[string]string{"k": "w"})
	})
}

func TestADamagedBackupIsReplaced(t *testing.T) {
	t.Parallel()
	s := startSite(t, "a", "b", "c")
	s.place(Unit{Name: "u", Prefer: "a"})
	s.put("u", "k", "v")
	var damaged string
	s.eventually("a copy", func() bool {
		damaged = s.await("u", s.copied).Backup
		copied, ok := s.role(damaged, "u").Copy.(*reader)
		return ok && errors.Is(copied.check(shard.ErrDamaged), shard.ErrDamaged)
	})
	s.put("u", "k", "w")
	s.await("u", func(r Role) bool { return s.copied(r) && r.Backup != damaged })
	s.kill("a")
	s.want("u", map[string]string{"k": "w"})
}
