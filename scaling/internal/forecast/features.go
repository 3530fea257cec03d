package forecast

import "math"

// The features of a rate's past. All are free of its scale.
const (
	// speed is how fast the rate is changing, and acceleration how much faster than before.
	speed = iota
	acceleration
	// density is how closely rows now come, against the last hundred slots or so.
	density
	// swell is the same for those slots, against the last thousand.
	swell
	// variability is the rate's standard deviation over its mean.
	variability
	features
)

// class says where a feature stands among its own past values.
type class uint8

const (
	low class = iota
	medium
	high
	classes
)

type sample struct {
	value [features]float64
	class [features]class
}

// memories are the lengths, in slots, of the means that features compare.
var memories = [...]float64{6, 24, 120, 1000}

// unrestMemory is the same for variability.
const unrestMemory = 60

// history sums up a rate's past in fading means.
type history struct {
	sum, weight  float64
	slots        float64
	recent, peak float64
	means        [len(memories)]float64
	// unrest is the fading mean square of a slot's relative distance from the slots around it.
	unrest float64
}

func (h *history) add(rate, share float64) { h.sum, h.weight = h.sum+rate*share, h.weight+share }

// endSlot returns the slot's mean.
func (h *history) endSlot() float64 {
	h.recent, h.sum, h.weight = h.sum/h.weight, 0, 0
	h.slots++
	h.peak = max(h.recent, h.peak*(1-1/memories[len(memories)-1]))
	for i, memory := range memories {
		h.means[i] += (h.recent - h.means[i]) / min(memory, h.slots)
	}
	distance := (h.recent - h.means[1]) / (h.means[1] + h.quiet())
	h.unrest += (distance*distance - h.unrest) / min(unrestMemory, h.slots)
	return h.recent
}

func (h *history) quiet() float64 { return quietShare*h.means[len(h.means)-1] + 1e-6 }

func (h *history) features(quiet float64) (x [features]float64) {
	ratio := func(a, b float64) float64 { return bound(math.Log((a + quiet) / (b + quiet))) }
	x[speed] = ratio(h.recent, h.means[0])
	x[acceleration] = x[speed] - ratio(h.means[0], h.means[1])
	x[density] = ratio(h.recent, h.means[2])
	x[swell] = ratio(h.means[2], h.means[3])
	x[variability] = min(math.Sqrt(h.unrest), widest)
	return x
}

// tertiles follows the two values that cut a feature into equally common classes.
type tertiles struct {
	cuts [2]float64
	// size is the feature's usual distance from the cuts, which sets how fast they move.
	size float64
}

func (t *tertiles) classify(x float64) class {
	const pace = 0.01
	t.size += pace * (math.Abs(x-(t.cuts[0]+t.cuts[1])/2) - t.size)
	c := low
	for i := range t.cuts {
		move := float64(i+1)/3 - 1
		if x > t.cuts[i] {
			c++
			move++
		}
		t.cuts[i] += pace * t.size * move
	}
	return c
}
