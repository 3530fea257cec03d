package runtime

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/weir-stream/weir/internal/wire"
)

// addSibling gives the host a sibling, whose reports pass through a filter.
func (r *rig) addSibling(passes func(message []byte) bool) *Sibling {
	var here, there *Sibling
	other := r.newEngine("host")
	r.t.Cleanup(other.Close)
	there = other.AddSibling("sibling", func(pieces ...[]byte) {
		message := slices.Concat(pieces...)
		if passes(message) {
			_ = here.Receive(message)
		}
	})
	here = r.host.AddSibling("sibling", func(pieces ...[]byte) { _ = there.Receive(slices.Concat(pieces...)) })
	here.offered.set(1)
	return here
}

// share does what a controller would, were the host overloaded.
func (r *rig) share(siblings ...*Sibling) {
	r.host.sharing.Store(&sharing{siblings: siblings, fractions: []float64{0.2, 0.5}, span: recently})
	r.host.mu.Lock()
	defer r.host.mu.Unlock()
	for _, f := range r.host.feeds {
		f.portable.Store(true)
		f.keptCost.set(1)
	}
}

func TestErrandsChangeNoResult(t *testing.T) {
	for _, sql := range rigQueries {
		want, counts := undisturbed(t, sql)
		for _, losing := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				var reports, lost atomic.Int64
				passes := func(message []byte) bool {
					if losing && reports.Add(1)%20 == 0 {
						lost.Add(1)
						return false
					}
					if !losing && message[0] == reportKind {
						reports.Add(1)
					}
					return true
				}
				r := newRig(t, sql, 1<<30)
				a, b := r.addSibling(passes), r.addSibling(passes)
				got, source := r.run(func() { r.share(a, b) })
				if !slices.Equal(got, want) || source.Counts != counts.Counts || source.Missed != 0 {
					t.Errorf("%s\ngave %d rows and %+v; want %d and %+v", sql, len(got), source, len(want), counts)
				}
				if reports.Load() < 100 || losing && lost.Load() == 0 {
					t.Errorf("%s\nhad %d reports, of which %d were lost", sql, reports.Load(), lost.Load())
				}
			})
		}
	}
}

func FuzzErrands(f *testing.F) {
	f.Add(uint64(1), uint8(0))
	f.Add(uint64(2), uint8(3))
	f.Fuzz(func(t *testing.T, seed uint64, damage uint8) {
		synctest.Test(t, func(t *testing.T) {
			r, random := newRig(t, rigQueries[seed%3], 1<<30), rand.New(rand.NewPCG(seed, 0))
			requests := make(chan []byte, 1)
			s := r.host.AddSibling("sibling", func(pieces ...[]byte) {
				message := slices.Concat(pieces...)
				select {
				case requests <- message:
				default:
				}
			})
			s.offered.set(1)
			r.run(func() { r.share(s) })
			if len(requests) == 0 {
				t.Fatal("no errand was sent")
			}
			request := <-requests
			for range damage % 8 {
				request[2+random.IntN(len(request)-2)] = byte(random.Uint32())
			}
			shop := newWorkshop(r.host)
			report, _, err := shop.run(wire.NewReader(request[2:]))
			if err != nil && (damage%8 == 0 || strings.Contains(err.Error(), "internal error")) || err == nil && len(report) == 0 {
				t.Errorf("%d bytes, and %v", len(report), err)
			}
		})
	})
}
