package forecast

import (
	"math"
	"slices"
)

const (
	mostRules = 16
	// A rule tries to grow after every gracePeriod samples. It grows if its best test is better
	// than the next, unless by a chance of splitRisk, or if the Hoeffding bound is below tie.
	gracePeriod = 200
	splitRisk   = 1e-7
	tie         = 0.05
	// Page and Hinkley's test drops a rule when its errors, in units of their mean and
	// less driftSlack each, add up to driftAlarm.
	driftSlack = 0.5
	driftAlarm = 400
)

// ruleSet is an ordered set of adaptive model rules, after AMRules (Almeida,
// Ferreira and Gama). The first rule that covers a sample predicts and learns,
// and the default rule takes the rest. Tests are on classes and not on values,
// which keeps a rule's size fixed. Unlike AMRules it learns from anomalies,
// since bursts are what it is for.
type ruleSet struct {
	rules    []rule
	fallback rule
}

type rule struct {
	// barred has a bit for each class of each feature that the rule does not cover.
	barred [features]uint8
	model  linear
	// targets holds the samples since the rule last grew, by feature and class.
	targets [features][classes]moments
	samples int
	drift   pageHinkley
}

// find returns the rule for a sample and its place, which is -1 for the default.
func (rs *ruleSet) find(s *sample) (*rule, int) {
	for i := range rs.rules {
		if rs.rules[i].covers(s) {
			return &rs.rules[i], i
		}
	}
	return &rs.fallback, -1
}

func (r *rule) covers(s *sample) bool {
	for f, c := range s.class {
		if r.barred[f]&(1<<c) != 0 {
			return false
		}
	}
	return true
}

func (rs *ruleSet) predict(s *sample) float64 {
	r, _ := rs.find(s)
	return r.model.predict(&s.value)
}

func (rs *ruleSet) learn(s *sample, target float64) {
	r, place := rs.find(s)
	if miss := r.model.learn(&s.value, target); r.drift.alarms(math.Abs(miss)) {
		if place < 0 {
			*r = rule{}
		} else {
			rs.rules = slices.Delete(rs.rules, place, place+1)
		}
		return
	}
	for f, c := range s.class {
		r.targets[f][c].add(moments{1, target, target * target})
	}
	if r.samples++; r.samples%gracePeriod != 0 || place < 0 && len(rs.rules) == mostRules {
		return
	}
	feature, barred, sure := r.bestTest()
	if !sure {
		return
	}
	grown := rule{barred: r.barred, model: r.model}
	grown.barred[feature] |= barred
	if place < 0 {
		rs.rules = append(rs.rules, grown)
		*r = rule{model: r.model}
	} else {
		*r = grown
	}
}

// bestTest finds the test that most reduces the deviation of the target. It
// returns the classes on the side that deviates more, which the rule gives up.
func (r *rule) bestTest() (feature int, barred uint8, sure bool) {
	const all = 1<<classes - 1
	var best, second float64
	for f := range r.targets {
		var gain float64
		var side uint8
		for cut := medium; cut <= high; cut++ {
			var below, above moments
			for c, m := range r.targets[f] {
				if class(c) < cut {
					below.add(m)
				} else {
					above.add(m)
				}
			}
			if g := reduction(below, above); g > gain {
				if gain, side = g, 1<<cut-1; below.deviation() < above.deviation() {
					side ^= all
				}
			}
		}
		if gain > best {
			feature, barred, best, second = f, side, gain, best
		} else {
			second = max(second, gain)
		}
	}
	hoeffding := math.Sqrt(math.Log(1/splitRisk) / (2 * float64(r.samples)))
	return feature, barred, best > 0 && (second/best < 1-hoeffding || hoeffding < tie)
}

// reduction is the share of the standard deviation that a split removes, or 0 if that is too little to matter.
func reduction(a, b moments) float64 {
	const fewest, least = 30, 0.02
	both := a
	both.add(b)
	if min(a.n, b.n) < fewest || both.deviation() == 0 {
		return 0
	}
	if share := 1 - (a.n*a.deviation()+b.n*b.deviation())/(both.n*both.deviation()); share >= least {
		return share
	}
	return 0
}

type moments struct{ n, sum, squares float64 }

func (m *moments) add(o moments) { m.n, m.sum, m.squares = m.n+o.n, m.sum+o.sum, m.squares+o.squares }

func (m moments) deviation() float64 {
	mean := m.sum / m.n
	return math.Sqrt(max(m.squares/m.n-mean*mean, 0))
}

type pageHinkley struct{ n, mean, excess float64 }

func (p *pageHinkley) alarms(miss float64) bool {
	// Errors under a hundredth never matter, and one error counts for only so much.
	const negligible, most = 0.01, 10
	p.n++
	p.mean += (miss - p.mean) / p.n
	p.excess = max(p.excess+min(miss/max(p.mean, negligible), most)-1-driftSlack, 0)
	return p.excess > driftAlarm
}
