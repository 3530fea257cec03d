// Package forecast is the workload model of the proactive policy. It predicts a
// rate a few slots of time ahead, and how far above that the rate may turn out.
//
// Four methods compete, and the one with the least recent error leads. One of
// them is "no change", so a method that has lately been worse than that is
// ignored. All work on logarithms, so that they hold at any scale. A [Model] is
// pure, deterministic and of a fixed size.
package forecast

import (
	"math"
	"time"
)

// mostAhead is the most slots that a Model looks ahead.
const mostAhead = 16

type method int

const (
	noChange method = iota
	byRules
	byTrend
	bySeason
	// given stands in for the three before it when the caller has its own forecast.
	given
	methods
)

func (m method) String() string {
	return [...]string{"no change", "rules", "trend", "time of day", "the given forecast"}[m]
}

const (
	// errorMemory is the slots over which methods are compared.
	errorMemory = 500
	// A method leads only with less than leadMargin of the error of "no change".
	leadMargin = 0.95
	// beyondPeak bounds a forecast, as a factor on the highest rate of late.
	beyondPeak = 1.1
	// quietShare of the usual rate is added before a logarithm, so that silence is not infinitely far from a trickle.
	quietShare = 0.5
)

// Model learns from a rate. Its zero value is ready to use.
type Model struct {
	// Given, if set, replaces the model's own methods. It takes the last slot's mean rate.
	Given func(recent float64) float64

	history history
	classes [features]tertiles
	rules   ruleSet
	trend   holt
	season  season
	errors  [methods]float64
	// spreads holds the leader's errors by the classes of density and variability.
	spreads [classes][classes]spread

	// pending holds the forecasts for the slots to come, by slot number.
	pending [mostAhead + 1]prediction
	slot    int
}

// prediction is what was known and said when a slot was forecast. Its rates are log(rate + quiet).
type prediction struct {
	made   bool
	quiet  float64
	sample sample
	by     [methods]float64
	leader method
}

// Forecast is the rate that is expected in a slot to come.
type Forecast struct {
	Rate float64
	// Method names the method that led.
	Method string

	quiet  float64
	spread *spread
}

// Exceeded returns the rate that will be passed with the given chance, going by
// past errors under like conditions. It is valid until the model is next used.
func (f Forecast) Exceeded(chance float64) float64 {
	return max((f.Rate+f.quiet)*math.Exp(f.spread.exceeded(chance))-f.quiet, 0)
}

// Observe takes a rate that held for a share of the current slot.
func (m *Model) Observe(rate, share float64) {
	m.history.add(rate, share)
	if p := &m.pending[m.slot]; p.made {
		m.spreadOf(&p.sample).add(math.Log(rate+p.quiet)-p.by[p.leader], share)
	}
}

func (m *Model) spreadOf(s *sample) *spread {
	return &m.spreads[s.class[density]][s.class[variability]]
}

// EndSlot ends the slot at a time, and forecasts the one that is ahead slots on.
// At least one rate must have been observed in it.
func (m *Model) EndSlot(at, length time.Duration, ahead int) Forecast {
	ahead = min(max(ahead, 1), mostAhead)
	recent := m.history.endSlot()
	m.score(&m.pending[m.slot], recent)

	p := prediction{made: true, quiet: m.history.quiet()}
	p.sample.value = m.history.features(p.quiet)
	for f, value := range p.sample.value {
		p.sample.class[f] = m.classes[f].classify(value)
	}
	level := math.Log(recent + p.quiet)
	for i := range p.by {
		p.by[i] = level
	}
	if m.Given == nil {
		middle := max(at-length/2, 0)
		// One leap teaches a regression to expect another, so these two may go only a little beyond what has been seen.
		most := math.Log(beyondPeak*m.history.peak+p.quiet) - level
		p.by[byRules] += min(bound(m.rules.predict(&p.sample)), most)
		p.by[byTrend] += min(bound(m.trend.step(level, ahead)), most)
		p.by[bySeason] += bound(m.season.step(level, middle, time.Duration(ahead)*length))
	} else if rate := m.Given(recent); rate >= 0 && !math.IsInf(rate, 1) {
		p.by[given] = math.Log(rate + p.quiet)
	}
	least := leadMargin * m.errors[noChange]
	for i, e := range m.errors {
		if e < least {
			p.leader, least = method(i), e
		}
	}
	m.pending[(m.slot+ahead)%len(m.pending)] = p
	m.slot = (m.slot + 1) % len(m.pending)
	return Forecast{Rate: max(math.Exp(p.by[p.leader])-p.quiet, 0), Method: p.leader.String(), quiet: p.quiet, spread: m.spreadOf(&p.sample)}
}

// score learns from a forecast whose slot has ended.
func (m *Model) score(p *prediction, rate float64) {
	if !p.made {
		return
	}
	p.made = false
	truth := math.Log(rate + p.quiet)
	for i, said := range p.by {
		miss := min(math.Abs(truth-said), widest)
		m.errors[i] += (miss*miss - m.errors[i]) / errorMemory
	}
	if m.Given == nil {
		m.rules.learn(&p.sample, bound(truth-p.by[noChange]))
	}
}

// widest bounds any logarithm of a ratio: a factor of 20.
const widest = 3

func bound(change float64) float64 { return min(max(change, -widest), widest) }
