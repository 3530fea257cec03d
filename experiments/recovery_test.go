package experiments

import (
	"maps"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/cluster/clustertest"
)

func TestABookRepeatsWhenCounted(t *testing.T) {
	b := book{{"a", "b"}, {"a"}, {"c"}}
	if got, want := b.count(2, 7), (map[string]int64{"a": 3, "b": 2, "c": 2}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestWrongAndRepeatedCountsAreCaught(t *testing.T) {
	b, origin, ends := book{{"a", "b"}}, time.UnixMilli(0), []time.Time{time.UnixMilli(2)}
	for results, want := range map[string]bool{"2,a,2,1\n2,b,2,1\n": true, "2,a,2,1\n2,b,3,1\n": false, "2,a,2,1\n": false} {
		log := countLog{windows: map[int64]*countedWindow{}}
		if _, err := log.Write([]byte(results)); err != nil || log.exact(b, 1000, origin, ends) != want {
			t.Errorf("%q: want exact to be %v; the error is %v", results, want, err)
		}
		if _, err := log.Write([]byte(results)); err == nil {
			t.Errorf("%q was taken twice", results)
		}
	}
}

func TestEachStrategyCountsExactlyThroughACrash(t *testing.T) {
	b := generatedBook(1)[:100]
	for _, w := range wordCounts()[:3] {
		t.Run(w.Strategy, func(t *testing.T) {
			t.Parallel()
			c := clustertest.New(t)
			w.WindowMS = 1501
			if err := w.start(t.Context(), c, b); err != nil {
				t.Fatal(err)
			}
			if err := w.run(t.Context(), b, 1, 1); err != nil || len(w.Crashes) != 1 || w.ExactWindows < 2 {
				t.Errorf("got %d crashes and %d exact windows, and the error %v", len(w.Crashes), w.ExactWindows, err)
			}
		})
	}
}
