package runtime

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/wire"
)

// neighbour is a sibling of a rig's home.
type neighbour struct {
	engine      *Engine
	here, there *Sibling
	mute        atomic.Bool
}

func (r *rig) addNeighbour(name string) *neighbour {
	n := &neighbour{engine: r.newEngine("home")}
	r.t.Cleanup(n.engine.Close)
	n.there = n.engine.AddSibling("home", func(pieces ...[]byte) {
		message := slices.Concat(pieces...)
		if !n.mute.Load() {
			_ = n.here.Receive(message)
		}
	})
	n.here = r.home.AddSibling(name, func(pieces ...[]byte) { _ = n.there.Receive(slices.Concat(pieces...)) })
	n.here.offered.set(1)
	return n
}

func TestRescalingAndItsFaultsChangeNoResult(t *testing.T) {
	for _, sql := range rigQueries[:2] {
		want, counts := undisturbed(t, sql)
		for seed := range uint64(3) {
			synctest.Test(t, func(t *testing.T) {
				r, random := newRig(t, sql, 1<<30), rand.New(rand.NewPCG(seed, 3))
				var neighbours []*neighbour
				restart := func() {
					r.crashHome()
					r.startHome()
					r.link()
					neighbours = []*neighbour{r.addNeighbour("a"), r.addNeighbour("b")}
				}
				restart()
				away, losses := 0, 0
				got, source := r.run(func() {
					synctest.Wait()
					if err := r.failure(); errors.Is(err, ErrInstanceLost) {
						losses++
						restart()
					}
					away += int(neighbours[0].engine.lodgers.Load())
					switch n, fault := neighbours[random.IntN(2)], random.IntN(60); {
					case fault < 15:
						r.query.SetParallelism(1 + random.IntN(r.query.rescaler.homeCores()+3))
					case len(r.published) > len(want)*3/4:
						// A loss needs a later turn to be mended in.
					case fault == 15:
						restart()
					case fault < 18:
						n.here.Close()
					case fault < 20:
						n.mute.Store(true)
					}
				})
				if !slices.Equal(got, want) || source.Counts != counts.Counts || source.Missed != 0 {
					t.Errorf("%s\ngave %d rows and %+v; want %d and %+v", sql, len(got), source, len(want), counts)
				}
				if away == 0 || losses == 0 {
					t.Errorf("seed %d: instances were away %d times, and lost %d times", seed, away, losses)
				}
			})
		}
	}
}

func (r *rig) failure() error {
	r.query.mu.Lock()
	defer r.query.mu.Unlock()
	return r.query.err
}

func TestARestingSiblingIsVacatedByAMove(t *testing.T) {
	want, _ := undisturbed(t, rigQueries[1])
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, rigQueries[1], 1<<30)
		n, posts := r.addNeighbour("a"), 0
		r.query.SetParallelism(r.query.rescaler.homeCores() + 1)
		controller := n.engine.NewController(nil, 0)
		got, _ := r.run(func() {
			if posts++; posts == 100 {
				if controller.Load().Instances != 1 {
					t.Errorf("the sibling has no instance: %+v", r.query.Status().Operators)
				}
				controller.Rest(true)
			} else if posts == 112 && controller.Load().Instances != 0 {
				t.Errorf("the sibling still has an instance: %+v", r.query.Status().Operators)
			}
		})
		if !slices.Equal(got, want) {
			t.Errorf("there are %d rows, and should be %d", len(got), len(want))
		}
	})
}

func FuzzLodging(f *testing.F) {
	f.Add(append(about(lodgeKind, 2), `{"version":1,"plan":{}}`...))
	f.Add(append(wire.AppendBool(about(requestKind, 1), false), 3))
	f.Add(append(wire.AppendBool(about(replyKind, 1), true), 4))
	f.Add(wire.AppendUint(about(readKind, 1), 1<<40))
	f.Add(wire.AppendText(about(failureKind, 1), "no"))
	f.Fuzz(func(t *testing.T, message []byte) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, rigQueries[1], 1<<30)
			n := r.addNeighbour("a")
			line := n.here.openLine(r.query, 0, operator.AllGroups())
			_, _ = n.there.Receive(slices.Clone(message)), n.here.Receive(slices.Clone(message))
			time.Sleep(time.Second)
			line.Close()
			n.there.Close()
			if synctest.Wait(); n.engine.lodgers.Load() != 0 || n.engine.memory.Used() != 0 {
				t.Errorf("%d instances are left, with %d bytes", n.engine.lodgers.Load(), n.engine.memory.Used())
			}
		})
	})
}
