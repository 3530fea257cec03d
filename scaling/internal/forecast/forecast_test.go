package forecast

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

const (
	testSlot  = 15 * time.Second
	testAhead = 8
)

// feed gives a model the slots from first up to last, and calls each with every forecast.
func feed(m *Model, first, last int, rate func(slot int) float64, each func(slot int, f Forecast)) {
	for slot := first; slot < last; slot++ {
		m.Observe(rate(slot), 1)
		each(slot, m.EndSlot(time.Duration(slot+1)*testSlot, testSlot, testAhead))
	}
}

func TestTheMethodThatFitsTheLoadLeads(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	const slotsADay = int(day / testSlot)
	walk, hourly := 0.0, r.Perm(24)
	for want, rate := range map[method]func(int) float64{
		noChange: func(int) float64 { walk += 0.002 * r.NormFloat64(); return 100 * math.Exp(walk) },
		byRules:  func(int) float64 { return 100 + 20*r.Float64() },
		bySeason: func(slot int) float64 { return float64(10 + hourly[slot%slotsADay*24/slotsADay]) },
	} {
		r = rand.New(rand.NewPCG(2, 0))
		var m Model
		led := 0
		feed(&m, 0, 4*slotsADay, rate, func(slot int, f Forecast) {
			if slot >= 3*slotsADay && f.Method == want.String() {
				led++
			}
		})
		if led < slotsADay*8/10 {
			t.Errorf("%v led in %d of the last day's %d slots", want, led, slotsADay)
		}
	}
}

func TestHoltContinuesALine(t *testing.T) {
	var h holt
	var change float64
	for slot := range 500 {
		change = h.step(0.01*float64(slot), testAhead)
	}
	if math.Abs(change-0.01*testAhead) > 1e-6 {
		t.Errorf("got %g", change)
	}
}

func TestARateIsExceededAsOftenAsItsChance(t *testing.T) {
	const slots, chance = 10_000, 0.2
	r := rand.New(rand.NewPCG(1, 0))
	rates := make([]float64, slots+testAhead)
	for i := range rates {
		rates[i] = 100 * math.Exp(0.3*r.NormFloat64())
	}
	var m Model
	var exceeded float64
	feed(&m, 0, slots, func(slot int) float64 { return rates[slot] }, func(slot int, f Forecast) {
		if rates[slot+testAhead] > f.Exceeded(chance) {
			exceeded += 1.0 / slots
		}
	})
	if math.Abs(exceeded-chance) > 0.03 {
		t.Errorf("got %.3f", exceeded)
	}
}

func TestRulesLearnWhatNoLineFitsAndDropItWhenItChanges(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	var rs ruleSet
	// teach returns the mean error of the last thousand samples, and whether a rule was dropped.
	teach := func(samples int, target func(*sample) float64) (miss float64, dropped bool) {
		for i := range samples {
			var s sample
			for f := range s.value {
				s.value[f] = r.Float64()
				s.class[f] = class(3 * s.value[f])
			}
			y, before := target(&s)+0.01*r.NormFloat64(), len(rs.rules)
			if i >= samples-1000 {
				miss += math.Abs(y-rs.predict(&s)) / 1000
			}
			if rs.learn(&s, y); len(rs.rules) > mostRules {
				t.Fatalf("%d rules", len(rs.rules))
			}
			dropped = dropped || len(rs.rules) < before
		}
		return miss, dropped
	}
	bent := func(s *sample) float64 {
		if s.class[density] == high {
			return 1 - s.value[speed]
		}
		return 0.2 * s.value[speed]
	}
	if miss, dropped := teach(40_000, bent); miss > 0.03 || dropped || len(rs.rules) == 0 {
		t.Errorf("an error of %.3f with %d rules; dropped: %v", miss, len(rs.rules), dropped)
	}
	if miss, dropped := teach(40_000, func(s *sample) float64 { return -bent(s) }); miss > 0.03 || !dropped {
		t.Errorf("after the change, an error of %.3f; dropped: %v", miss, dropped)
	}
}

func TestClassesAreEquallyCommon(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	var cuts tertiles
	var counts [classes]int
	for range 30_000 {
		counts[cuts.classify(5+r.ExpFloat64())]++
	}
	for _, count := range counts {
		if count < 9000 || count > 11_000 {
			t.Fatalf("got %v", counts)
		}
	}
}
