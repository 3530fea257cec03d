package runtime

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/ledger"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/query"
)

// Each group has about 13 rows, which come in 16 posts or more.
const (
	leastRows = 12
	byFours   = `SELECT window_end, k, COUNT(*), SUM(v), AVG(100 - v) FROM TUMBLE(t, ts, INTERVAL '4' SECOND) GROUP BY window_start, window_end, k`
)

func gatedRig(t *testing.T, sql string, backlog int64) *rig {
	return newScreenedRig(t, sql, backlog, Screen{MinGroupRows: leastRows, Conceal: func(err error) { t.Error(err) }})
}

func TestAGateLetsOutExactlyTheLargeGroupsWhateverFails(t *testing.T) {
	want, counts := undisturbed(t, byFours+fmt.Sprint(" HAVING COUNT(*) >= ", leastRows))
	small, _ := undisturbed(t, byFours+fmt.Sprint(" HAVING COUNT(*) < ", leastRows))
	var withheld int64
	for seed := range uint64(8) {
		synctest.Test(t, func(t *testing.T) {
			r, random := gatedRig(t, byFours, []int64{1 << 30, 4 << 10, 0}[seed%3]), rand.New(rand.NewPCG(seed, 0))
			between := func() { r.strike(random) }
			if seed == 0 {
				a, b := r.addSibling(func([]byte) bool { return true }), r.addSibling(func([]byte) bool { return true })
				between = func() { r.share(a, b) }
			}
			got, source := r.run(between)
			if seed == 0 {
				withheld = source.Withheld
			}
			if source.Late += counts.Late % leastRows; !slices.Equal(got, want) || source.Counts != counts.Counts || source.Missed != 0 {
				t.Errorf("seed %d gave %d rows and %+v; want %d and %+v", seed, len(got), source, len(want), counts)
			}
			if n := int64(len(small)); source.Withheld != withheld || withheld%leastRows != 0 || withheld < n || withheld > n*leastRows {
				t.Errorf("seed %d withheld %d rows of %d groups, and seed 0 %d", seed, source.Withheld, n, withheld)
			}
		})
	}
}

func TestHoppingWindowsBehindAGateSurviveFaults(t *testing.T) {
	const sql = `SELECT window_end, k, COUNT(*), SUM(v) FROM HOP(t, ts, INTERVAL '4' SECOND, INTERVAL '8' SECOND) GROUP BY window_start, window_end, k`
	var want []string
	for seed := range uint64(4) {
		synctest.Test(t, func(t *testing.T) {
			r, random := gatedRig(t, sql, 0), rand.New(rand.NewPCG(seed, 0))
			got, _ := r.run(func() {
				if seed > 0 {
					r.strike(random)
				}
			})
			if seed == 0 {
				want = got
			}
			if len(got) < 100 || !slices.Equal(got, want) {
				t.Errorf("seed %d gave %d rows, and %d without faults", seed, len(got), len(want))
			}
		})
	}
}

func TestMarkersBehindAGateHoldNoRowsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, markers := gatedRig(t, byFours, 1<<30), 0
		_, types, _ := query.CompileFragment(&r.plan.Fragments[0], &operator.Env{}, nil)
		states := batch.New(types)
		r.tap = func(message []byte) {
			body, _, _ := splitMessage(message)
			for from := wire.NewReader(body); from.Len() > 0; {
				if from.Byte() == batchTag {
					from.Batch(states)
					continue
				}
				m, entries := readMarker(from), ledger.Ledger{}
				entries.Read(from, batch.Second)
				if markers++; m.watermark != m.watermark.Floor(batch.Second) || m.since != m.since.Floor(batch.Second) || len(m.notes) > 0 {
					t.Errorf("%+v", m)
				}
			}
		}
		r.unlink()
		r.link()
		if r.run(func() {}); markers < 20 {
			t.Errorf("only %d markers came", markers)
		}
		c := &Cursor{spec: CursorSpec{Screen: Screen{MinGroupRows: 2}}}
		if e := c.blurred(ledger.Entry{Seen: batch.Span{Start: 1_200_000, End: 1_700_000}}); e.Seen != (batch.Span{Start: 1e6, End: 2e6}) {
			t.Errorf("the ledger says %+v", e)
		}
	})
}

func TestABookmarkOfAnotherVersionIsRefused(t *testing.T) {
	s := newSeal([]byte("secret"), QueryKey{"home", 1})
	for _, held := range []bool{false, true} {
		p := newPlace()
		p.heldBack = held
		s.close(&p)
		data := must(s.aead.Open(nil, nil, p.bookmark, nil))
		if got := must(s.open(p.bookmark)); data[0] != bookmarkVersion || got.heldBack != held || got.lineage != p.lineage {
			t.Errorf("%+v came back as %+v, from version %d", p, got, data[0])
		}
		for version, want := range map[byte]error{bookmarkVersion - 1: errOlderBookmark, bookmarkVersion + 1: errNewerBookmark} {
			data[0] = version
			if _, err := s.open(s.aead.Seal(nil, nil, data, nil)); !errors.Is(err, want) {
				t.Errorf("version %d gave %v", version, err)
			}
		}
	}
}

func FuzzBookmarks(f *testing.F) {
	s := newSeal([]byte("secret"), QueryKey{"home", 1})
	for _, held := range []bool{false, true} {
		p := newPlace()
		p.heldBack = held
		s.close(&p)
		f.Add(must(s.aead.Open(nil, nil, p.bookmark, nil)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if p, err := s.open(data); p != nil || err != nil {
			t.Fatalf("bytes that were never sealed gave %+v and %v", p, err)
		}
		p, err := s.open(s.aead.Seal(nil, nil, data, nil))
		if err != nil {
			return
		}
		s.close(p)
		again, err := s.open(p.bookmark)
		if err != nil || again.counts != p.counts || again.released != p.released || !again.position.Equal(p.position) {
			t.Fatalf("%+v came back as %+v (%v)", p, again, err)
		}
	})
}

func FuzzMarkers(f *testing.F) {
	f.Add((&marker{notes: []string{"a"}, failure: "b"}).append(nil)[1:])
	f.Add((&marker{curbs: CurbCPU | curbGroups, withheld: 10, cause: fullEdge}).append(nil)[1:])
	f.Fuzz(func(t *testing.T, data []byte) {
		r := wire.NewReader(data)
		m := readMarker(r)
		if r.Err() != nil {
			return
		}
		r = wire.NewReader(m.append(nil)[1:])
		if again := readMarker(r); r.Err() != nil || again.counts != m.counts || again.curbs != m.curbs || again.cause != m.cause || m.withheld < 0 {
			t.Fatalf("%+v came back as %+v (%v)", m, again, r.Err())
		}
	})
}
