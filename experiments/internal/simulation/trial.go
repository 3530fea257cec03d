package simulation

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// A trial is a scenario and a seed: the worlds that every policy goes through.
type trial struct {
	scenario *Scenario
	seed     uint64
	trips    roundTrips
	phases   []phase // the start, and then one for each event
}

type phase struct {
	world   *world
	rounds  int
	optimum []float64 // nil if the federation is too large
}

// An outcome is what one policy did in one trial.
type outcome struct {
	// Over the measured seconds:
	sic        []float64 // each query's mean
	swing      float64   // the 95th percentile, over queries, of SIC's standard deviation ÷ its mean
	countError float64   // the mean, over queries, of the relative standard error of a second's COUNT
	age        float64   // of the reports that were used, in rounds
	bytes      []float64 // received by each site in a second
	topicOnly  []float64 // the same, if every report went on its home's topic
	queries    []float64 // that each site hosts or is the home of

	// For each phase and round, the 5th percentile of SIC ÷ the optimum's.
	progress [][]float64
}

// maxBorder is the most sites and decoded tables for which the optimum is sought.
const maxBorder = 400

func (s *Scenario) solvable() bool {
	if s.DecodeShare > 0 {
		return s.Sites*(1+s.TablesPerSite) <= maxBorder
	}
	return s.Sites <= maxBorder
}

func rounds(seconds float64) int { return int(math.Round(seconds / roundSeconds)) }

func newTrial(s *Scenario, seed uint64, trips roundTrips) (*trial, error) {
	t := &trial{scenario: s, seed: seed, trips: trips}
	w, random := newWorld(s, seed), rand.New(rand.NewPCG(seed, eventStream))
	t.phases = []phase{{world: w, rounds: rounds(s.SettleSeconds) + rounds(s.MeasureSeconds)}}
	for _, e := range s.Events {
		w = w.after(e, random)
		t.phases = append(t.phases, phase{world: w, rounds: rounds(e.Seconds)})
	}
	for i := 0; i < len(t.phases) && s.solvable(); i++ {
		var err error
		if t.phases[i].optimum, err = Optimum(&t.phases[i].world.Problem); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func (t *trial) run(ctx context.Context, policy string) (*outcome, error) {
	f, err := newFederation(t.scenario, t.phases[0].world, policy, t.seed, t.trips)
	if err != nil {
		return nil, err
	}
	o := &outcome{progress: make([][]float64, len(t.phases))}
	settled := rounds(t.scenario.SettleSeconds)
	var m *meter
	for i, p := range t.phases {
		f.world = p.world
		for round := range p.rounds {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			if i == 0 && round == settled {
				m = newMeter(f)
			}
			f.step()
			sic := p.world.sic(f.keep)
			if i == 0 && round >= settled {
				m.add(f, sic)
			}
			if p.optimum != nil {
				o.progress[i] = append(o.progress[i], quantile(floats.DivTo(sic, sic, p.optimum), 0.05))
			}
		}
		if i == 0 {
			m.read(f, o)
		}
	}
	return o, nil
}

// A meter sums, for each query, over the measured rounds.
type meter struct {
	rounds             float64
	sic, square        []float64
	rows, rowsVariance []float64
}

func newMeter(f *federation) *meter {
	f.ages, f.aged = 0, 0
	for _, s := range f.sites {
		s.received = traffic{}
	}
	n := len(f.world.homes)
	return &meter{sic: make([]float64, n), square: make([]float64, n), rows: make([]float64, n), rowsVariance: make([]float64, n)}
}

func (m *meter) add(f *federation, sic []float64) {
	m.rounds++
	for q, x := range sic {
		m.sic[q] += x
		m.square[q] += x * x
	}
	for j, p := range f.world.Points {
		// Each row adds (1 − p) ÷ p to the variance of a Horvitz-Thompson count.
		rows := f.world.rates[p.Table]
		m.rows[p.Query] += rows
		m.rowsVariance[p.Query] += rows * (1 - f.keep[j]) / f.keep[j]
	}
}

func (m *meter) read(f *federation, o *outcome) {
	var swings, errs []float64
	for q := range m.sic {
		sic := m.sic[q] / m.rounds
		o.sic = append(o.sic, sic)
		swings = append(swings, math.Sqrt(max(m.square[q]/m.rounds-sic*sic, 0))/sic)
		errs = append(errs, math.Sqrt(m.rowsVariance[q]/m.rounds)/(m.rows[q]/m.rounds))
	}
	o.swing, o.countError, o.age = quantile(swings, 0.95), mean(errs), f.ages/max(f.aged, 1)
	for _, s := range f.sites {
		queries := len(s.homed)
		for _, l := range s.homes {
			if l.home != s {
				queries += len(l.queries)
			}
		}
		o.bytes = append(o.bytes, float64(s.received.sent)/(m.rounds*roundSeconds))
		o.topicOnly = append(o.topicOnly, float64(s.received.topicOnly)/(m.rounds*roundSeconds))
		o.queries = append(o.queries, float64(queries))
	}
}

// shares returns each query's SIC ÷ weight, which is what fairness levels.
func (t *trial) shares(sic []float64) []float64 {
	return floats.DivTo(make([]float64, len(sic)), sic, t.phases[0].world.Weights)
}

func mean(x []float64) float64 { return floats.Sum(x) / float64(len(x)) }

// quantile returns the value that has the share p of x below it.
func quantile(x []float64, p float64) float64 {
	sorted := slices.Clone(x)
	slices.Sort(sorted)
	return sorted[min(int(p*float64(len(x))), len(x)-1)]
}
