package replica

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/storage"
)

func TestEachNodeCanBeLostWithItsDisk(t *testing.T) {
	t.Parallel()
	s := startSite(t, "a", "b", "c")
	all := units(6)
	s.place(all...)
	w := startWriters(s, all)
	for _, id := range []string{"a", "b", "c"} {
		w.progress()
		for _, u := range all {
			s.await(u.Name, s.copied)
		}
		s.kill(id)
		w.progress()
		s.replace(id, id+"2")
	}
	w.progress()
}

func TestACutOffOwnerCompletesNothing(t *testing.T) {
	t.Parallel()
	s := startSite(t, "a", "b", "c")
	s.place(Unit{Name: "u", Prefer: "a"})
	s.put("u", "k", "v")
	old := s.await("u", func(r Role) bool { return r.Owner == "a" && s.copied(r) })
	s.isolate("a")
	early := put(old.Shard, "stale", "")
	s.await("u", func(r Role) bool { return r.Epoch > old.Epoch })
	s.put("u", "k", "w")
	late := put(old.Shard, "k", "stale")
	s.eventually("the old owner to give up", func() bool {
		role := s.role("a", "u")
		return role.Shard == nil && errors.Is(role.Err, errCutOff)
	})
	s.heal("a")
	for _, done := range []<-chan error{early, late} {
		if err := <-done; !errors.Is(err, shard.ErrClosed) {
			t.Errorf("a stale commit gave %v", err)
		}
	}
	s.await("u", on("a"))
	s.want("u", map[string]string{"k": "w"})
}

// The old owner's commits reach its backup, but the news of the takeover does not reach it.
func TestAnOwnerThatMissedTheTakeoverIsRefused(t *testing.T) {
	t.Parallel()
	s := startSite(t, "a", "b", "c")
	s.place(Unit{Name: "u", Prefer: "a"})
	old := s.await("u", func(r Role) bool { return r.Owner == "a" && s.copied(r) })
	s.isolate("a")
	s.await("u", func(r Role) bool { return r.Epoch > old.Epoch })
	s.copies.Heal("a")
	s.acquaint()
	stale := put(old.Shard, "stale", "")
	for i := range 20 {
		s.put("u", "k", fmt.Sprint(i))
	}
	s.want("u", map[string]string{"k": "19"})
	if err := <-stale; !errors.Is(err, shard.ErrClosed) {
		t.Errorf("a stale commit gave %v", err)
	}
}

func TestCommitsNeedNoLeader(t *testing.T) {
	t.Parallel()
	s := startSite(t, "a", "b")
	s.place(Unit{Name: "u", Prefer: "a"})
	s.await("u", func(r Role) bool { return r.Owner == "a" && s.copied(r) })
	s.raft.Kill("a")
	s.eventually("no leader", func() bool { return s.node("a").catalog.Leader()+s.node("b").catalog.Leader() == "" })
	s.put("u", "before", "")
	first := s.await("u", anywhere)

	s.copies.Kill("b")
	waiting := put(first.Shard, "during", "")
	if err := <-waiting; !errors.Is(err, shard.ErrClosed) {
		t.Fatalf("a commit that missed the backup gave %v", err)
	}
	s.copies.Revive("b")
	if again := s.await("u", anywhere); again.Shard == first.Shard || again.Epoch != first.Epoch {
		t.Errorf("the role was %+v, and is %+v", first, again)
	}
	s.put("u", "after", "")
	want := map[string]string{"before": "", "during": "", "after": ""}
	s.want("u", want)
	if got, err := contents(s.role("b", "u").Copy); err != nil || !maps.Equal(got, want) {
		t.Errorf("the copy holds %q (%v)", got, err)
	}
}

func TestCopiesThatDifferAfterARestartAreSettled(t *testing.T) {
	t.Parallel()
	for _, ahead := range []string{"a", "b"} {
		t.Run(ahead, func(t *testing.T) {
			t.Parallel()
			s := startSite(t, "a", "b")
			s.place(Unit{Name: "u", Prefer: "a"})
			s.put("u", "done", "")
			role := s.await("u", func(r Role) bool { return r.Owner == "a" && s.copied(r) })
			s.kill("a", "b")
			s.offline(ahead, func(store *storage.Store) {
				d, err := openDisk(store, "u")
				testenv.Must(t, err)
				testenv.Must(t, <-submit(d.shard, d.stamped(shard.Batch{{Key: []byte("under way")}}, stamp{role.Epoch, d.stamp.number + 1})))
			})
			s.start("a", "b")
			want, err := contents(s.await("u", anywhere).Shard)
			if _, done := want["done"]; err == nil && !done {
				t.Fatalf("the owner opened %q", want)
			}
			if mine, theirs := s.copiesOf("u"); !maps.Equal(mine, theirs) || err == nil && !maps.Equal(mine, want) {
				t.Fatalf("the owner opened %q, and now has %q, and its backup %q", want, mine, theirs)
			}
		})
	}
}

func TestAnOlderStoreIsNotPromoted(t *testing.T) {
	t.Parallel()
	s := startSite(t, "a", "b", "c")
	testenv.Must(t, s.any().Drain(t.Context(), "c", false))
	s.place(Unit{Name: "u", Prefer: "a"})
	paired := func(r Role) bool { return r.Owner == "a" && r.Backup == "b" }
	s.put("u", "old", "")
	s.await("u", paired)
	s.stop("b")
	older := t.TempDir()
	testenv.Must(t, os.CopyFS(older, os.DirFS(s.dirs["b"])))
	s.start("b")
	s.put("u", "new", "")
	s.await("u", paired)

	s.kill("a", "b")
	s.dirs["b"] = older
	s.start("b")
	s.eventually("the unit to wait for its owner", func() bool {
		role := s.role("b", "u")
		if role.Shard != nil {
			t.Fatal("the older copy was opened")
		}
		return role.Err != nil
	})
	s.start("a")
	s.want("u", map[string]string{"old": "", "new": ""})
}

func TestAFillKeepsUpWithCommits(t *testing.T) {
	t.Parallel()
	s := startSite(t, "a")
	s.place(Unit{Name: "u", Prefer: "a"})
	random := rand.New(rand.NewPCG(1, 2))
	key := func() []byte { return shard.Key('c', random.Uint64N(1000)) }
	churn := func(writes int) {
		var b shard.Batch
		for range writes {
			switch from := key(); random.IntN(10) {
			case 0:
				b.DeleteRange(from, shard.Key('c', shard.Number(from)+3))
			case 1:
				b.Delete(from)
			default:
				b.Put(from, []byte(strings.Repeat(fmt.Sprint(random.Uint32()), random.IntN(2000))))
			}
		}
		<-submit(s.await("u", anywhere).Shard, b)
	}
	churn(1000)
	s.add("b")
	for range 2 {
		for s.await("u", anywhere).Backup == "" {
			churn(5)
		}
		churn(5)
		if mine, theirs := s.copiesOf("u"); !maps.Equal(mine, theirs) {
			t.Fatalf("the copies differ, with %d and %d keys", len(mine), len(theirs))
		}
		// The next fill starts from a copy that is out of date.
		s.copies.Isolate("b")
		s.await("u", func(r Role) bool { return r.Backup == "" })
		churn(200)
		s.copies.Heal("b")
	}
}

func TestRandomFaults(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			ids := []string{"a", "b", "c"}
			s, random := startSite(t, ids...), rand.New(rand.NewPCG(seed, 0))
			all := append(units(4), Unit{Name: "file", Prefer: "b", Hot: true})
			s.place(all...)
			w := startWriters(s, all)
			wait := func() { time.Sleep(time.Duration(random.IntN(900)) * time.Millisecond) }
			for range 10 {
				id := ids[random.IntN(len(ids))]
				switch random.IntN(8) {
				case 0:
					s.kill(ids...)
					s.start(ids...)
				case 1:
					s.kill(id)
					wait()
					s.start(id)
				case 2:
					s.stop(id)
					s.start(id)
				case 3:
					s.isolate(id)
					wait()
					s.heal(id)
				case 4:
					s.copies.Isolate(id)
					wait()
					s.heal(id)
				case 5:
					s.copies.Kill(id)
					s.copies.Revive(id)
				case 6:
					s.raft.Isolate(id)
					s.copies.Kill(id)
					wait()
					s.copies.Revive(id)
					wait()
					s.heal(id)
				case 7:
					s.node(id).Damaged(all[random.IntN(len(all))].Name, shard.ErrDamaged)
				}
				if random.IntN(2) == 0 {
					w.progress()
				}
			}
			w.progress()
			if i := slices.IndexFunc(all, func(u Unit) bool { return s.await(u.Name, s.copied).Emptied != 0 }); i >= 0 {
				t.Errorf("%s was emptied", all[i].Name)
			}
		})
	}
}

// copiesOf waits until a unit's owner and its backup can both be read, and returns what each holds.
func (s *site) copiesOf(name string) (mine, theirs map[string]string) {
	s.eventually("two copies can be read", func() bool {
		role := s.await(name, s.copied)
		copied := s.role(role.Backup, name).Copy
		if copied == nil {
			return false
		}
		var myErr, theirErr error
		mine, myErr = contents(role.Shard)
		theirs, theirErr = contents(copied)
		return myErr == nil && theirErr == nil
	})
	return mine, theirs
}
