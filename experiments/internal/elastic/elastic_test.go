package elastic

import (
	"math"
	"testing"
	"time"

	"github.com/weir-stream/weir/scaling"
)

type script func(scaling.Observation) int

func (s script) Decide(o scaling.Observation) scaling.Decision { return scaling.Decision{Nodes: s(o)} }

func TestABootingNodeIsBilledAndDoesNoWork(t *testing.T) {
	load := Load{Step: 10 * time.Minute, Samples: []float64{0.5, 2}}
	r, err := Run(t.Context(), load, script(func(o scaling.Observation) int { return int(math.Ceil(o.Demand)) }))
	if err != nil || r.Rescales != 1 {
		t.Fatalf("got %+v, %v", r, err)
	}
	// One node is short for the second that shows it and the 120 of the boot. One second's work waits, to the end.
	for name, pair := range map[string][2]float64{
		"shed":       {r.Shed, 120.0 / 1500},
		"node-hours": {r.NodeHours, (601 + 2*599) / 3600.0},
		"wait":       {r.WaitMS, 1000 * 600.0 / 1380},
	} {
		if math.Abs(pair[0]-pair[1]) > 1e-9 {
			t.Errorf("%s: got %g, want %g", name, pair[0], pair[1])
		}
	}
}
