package shedding

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func builtIn() []string { return []string{"random", "themis", "fair"} }

func policy(t interface{ Fatal(...any) }, name string) Policy {
	p, err := NewPolicy(name)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// drawRound draws a round's shape, and returns it with a function that redraws its measurements.
func drawRound(t *rapid.T, number *rapid.Generator[float64]) (*Round, func()) {
	r := &Round{
		Tables:  make([]Table, rapid.IntRange(1, 3).Draw(t, "tables")),
		Queries: make([]Query, rapid.IntRange(1, 5).Draw(t, "queries")),
		Points:  make([]Point, rapid.IntRange(0, 12).Draw(t, "points")),
	}
	for i := range r.Points {
		r.Points[i] = Point{Query: rapid.IntRange(0, len(r.Queries)-1).Draw(t, "query"), Table: rapid.IntRange(0, len(r.Tables)-1).Draw(t, "table")}
	}
	x := func() float64 { return number.Draw(t, "x") }
	rarely := func() bool { return rapid.IntRange(0, 7).Draw(t, "rarely") == 5 }
	return r, func() {
		r.Capacity, r.Floor = 3*x(), x()
		for i := range r.Tables {
			r.Tables[i].Decode = x()
		}
		for i := range r.Queries {
			points := rapid.IntRange(0, 6).Draw(t, "reported")
			q := Query{Weight: 4 * x(), Exact: rarely(), Age: 30 * x(), Report: Report{SIC: x(), Points: points, Loose: points / 2, Dear: 20*x() - 10}}
			if rarely() {
				q.MinSIC = x()
			}
			r.Queries[i] = q
		}
		for i := range r.Points {
			p := &r.Points[i]
			p.Worth, p.Cost, p.Ceiling = x(), x(), 2*x()
		}
	}
}

// loadAt returns the load if every point kept what keep says.
func loadAt(r *Round, keep float64) float64 {
	other := Round{Tables: r.Tables, Queries: r.Queries, Points: slices.Clone(r.Points)}
	for i := range other.Points {
		other.Points[i].Keep = r.allowed(&r.Points[i], keep)
	}
	return other.Load()
}

func checkBounds(t *rapid.T, r *Round) {
	fits := loadAt(r, 1) <= r.Capacity
	for i, p := range r.Points {
		switch {
		case r.Queries[p.Query].Exact && p.Keep != 1:
			t.Fatalf("exact point %d keeps %v", i, p.Keep)
		case r.Queries[p.Query].Exact:
		case !(p.Keep > 0 && p.Keep <= p.Ceiling), fits && p.Keep != p.Ceiling:
			t.Fatalf("point %d keeps %v under a ceiling of %v; all fits: %v", i, p.Keep, p.Ceiling, fits)
		}
	}
	if load := r.Load(); !(load <= max(r.Capacity, loadAt(r, 0))*(1+1e-9)) {
		t.Fatalf("the load is %v, over a capacity of %v", load, r.Capacity)
	}
	for _, q := range r.Queries {
		if math.IsNaN(q.Part.SIC + q.Part.Dear) {
			t.Fatalf("a part is %+v", q.Part)
		}
	}
}

func TestPoliciesUseTheCapacityAndNoMore(t *testing.T) {
	number := rapid.Map(rapid.IntRange(0, 20), func(n int) float64 { return float64(n) / 20 })
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom(builtIn()).Draw(t, "policy")
		p := policy(t, name)
		r, measure := drawRound(t, number)
		for range 4 {
			measure()
			r.Step(p)
			checkBounds(t, r)
			if load, want := r.Load(), min(r.Capacity, loadAt(r, 1)); load < want*(1-1e-4) {
				t.Fatalf("the load is %v, where %v would fit", load, want)
			}
			if name == "random" || slices.ContainsFunc(r.Queries, func(q Query) bool { return q.MinSIC > 0 }) {
				continue
			}
			for i, floor := range r.Floors(nil) {
				if r.Points[i].Keep < floor*(1-1e-3)-10*leastKeep {
					t.Fatalf("point %d keeps %v, under its floor of %v", i, r.Points[i].Keep, floor)
				}
			}
		}
	})
}

func TestNoMeasurementBreaksAPolicy(t *testing.T) {
	number := rapid.OneOf(rapid.Float64Range(0, 1), rapid.Float64(), rapid.SampledFrom([]float64{math.NaN(), math.Inf(1), math.Inf(-1), 0}))
	rapid.Check(t, func(t *rapid.T) {
		p := policy(t, rapid.SampledFrom(builtIn()).Draw(t, "policy"))
		r, measure := drawRound(t, number)
		for range 4 {
			measure()
			r.Step(p)
			checkBounds(t, r)
		}
	})
}

// single returns a round in which each query has one source, which costs a core.
func single(capacity float64, queries ...Query) *Round {
	r := &Round{Capacity: capacity, Floor: DefaultFloor, Tables: []Table{{}}, Queries: queries}
	for q := range queries {
		r.Points = append(r.Points, Point{Query: q, Worth: 1, Cost: 1})
	}
	return r
}

func TestLevellingOnOneNode(t *testing.T) {
	// Query 0 has half of its sources here, and gets the given part from elsewhere.
	shared := func(capacity, age float64, others Part) *Round {
		r := single(capacity, Query{Age: age, Report: Report{SIC: others.SIC, Points: others.Points + 1}, Sent: Part{Points: 1}}, Query{})
		r.Points[0].Worth = 0.5
		return r
	}
	with := func(r *Round, change func(*Round)) *Round { change(r); return r }
	for name, c := range map[string]struct {
		round *Round
		want  []float64
	}{
		"weights":                {single(0.7, Query{Weight: 1}, Query{Weight: 2}, Query{Weight: 4}), []float64{0.1, 0.2, 0.4}},
		"exact":                  {single(1.4, Query{Exact: true}, Query{}, Query{}), []float64{1, 0.2, 0.2}},
		"minimum before floors":  {single(1, Query{MinSIC: 0.9}, Query{}, Query{}), []float64{0.9, 0.05, 0.05}},
		"minimum already met":    {single(1, Query{MinSIC: 0.2}, Query{}), []float64{0.5, 0.5}},
		"minimums out of reach":  {single(0.6, Query{MinSIC: 0.8}, Query{MinSIC: 0.4}, Query{}), []float64{0.4, 0.2, 0}},
		"negative capacity":      {single(-1, Query{}, Query{MinSIC: 1}), []float64{0, 0}},
		"ceiling":                {with(single(1, Query{}, Query{}), func(r *Round) { r.Points[0].Ceiling = 0.1 }), []float64{0.1, 0.9}},
		"free point":             {with(single(0.3, Query{}, Query{}), func(r *Round) { r.Points[0].Cost = 0 }), []float64{1, 0.3}},
		"decoding is paid once":  {with(single(1, Query{}, Query{}), func(r *Round) { r.Tables[0].Decode = 2 }), []float64{0.25, 0.25}},
		"ahead elsewhere":        {shared(0.6, 2, Part{SIC: 0.3, Points: 1}), []float64{0.2, 0.4}},
		"ahead, with room":       {shared(2, 2, Part{SIC: 0.5, Points: 1}), []float64{1, 1}},
		"held up by the floor":   {shared(0.4, 2, Part{SIC: 0.5, Points: 1}), []float64{0.1, 0.3}},
		"an unreachable source":  {shared(0.6, 2, Part{}), []float64{0.4, 0.2}},
		"a report that is stale": {shared(0.6, math.Inf(1), Part{SIC: 0.3, Points: 1}), []float64{0.3, 0.3}},
	} {
		for _, policyName := range []string{"themis", "fair"} {
			r, p := *c.round, policy(t, policyName)
			r.Points = slices.Clone(r.Points)
			for range 30 {
				r.Step(p)
			}
			for i, want := range c.want {
				if got := r.Points[i].Keep; !(got > 0 && math.Abs(got-want) < 1e-3) {
					t.Errorf("%s, %s: point %d keeps %v, want %v", name, policyName, i, got, want)
				}
			}
		}
	}
}

func TestANewPointStartsAtItsShare(t *testing.T) {
	for _, name := range builtIn() {
		r, p := single(0.6, Query{}, Query{}), policy(t, name)
		r.Step(p)
		r.Queries, r.Points = append(r.Queries, Query{}), append(r.Points, Point{Query: 2, Worth: 1, Cost: 1})
		r.Step(p)
		for i, point := range r.Points {
			if math.Abs(point.Keep-0.2) > 1e-3 {
				t.Errorf("%s: point %d keeps %v, want 0.2", name, i, point.Keep)
			}
		}
	}
}

type careless struct{}

func (careless) Decide(r *Round) {
	for i := range r.Points {
		r.Points[i].Keep = math.NaN()
	}
}

func TestARegisteredPolicyRunsWithinBounds(t *testing.T) {
	maker := func() Policy { return careless{} }
	if !slices.Contains(Policies(), "careless") {
		if err := Register("careless", maker); err != nil {
			t.Fatal(err)
		}
	}
	r := single(1, Query{Exact: true}, Query{})
	r.Step(policy(t, "careless"))
	if r.Points[0].Keep != 1 || r.Points[1].Keep != leastKeep {
		t.Errorf("the points are %+v", r.Points)
	}
	if Register("fair", maker) == nil || Register("", maker) == nil || Register("none", nil) == nil {
		t.Error("a bad registration was accepted")
	}
	if _, err := NewPolicy("fare"); err == nil || !strings.Contains(err.Error(), "careless, fair, random, themis") {
		t.Errorf("an unknown name gave %v", err)
	}
}

// largeRound has 10,000 points at a fourfold overload, and a function that jitters its capacity.
func largeRound() (*Round, func()) {
	random := rand.New(rand.NewPCG(1, 2))
	r := &Round{Floor: DefaultFloor, Tables: slices.Repeat([]Table{{Decode: 30}}, 100)}
	for i := range 10_000 {
		q := Query{Age: 2, Report: Report{SIC: 0.3 * random.Float64(), Points: 3, Loose: 1, Dear: random.NormFloat64()}}
		if i%50 == 0 {
			q.MinSIC = 0.4
		}
		r.Queries = append(r.Queries, q)
		r.Points = append(r.Points, Point{Query: i, Table: i % 100, Worth: 0.25, Cost: math.Exp(0.7 * random.NormFloat64())})
	}
	return r, func() { r.Capacity = 4000 * (1 + 0.1*random.NormFloat64()) }
}

func TestARoundDoesNotAllocate(t *testing.T) {
	for _, name := range builtIn() {
		r, jitter := largeRound()
		p := policy(t, name)
		if n := testing.AllocsPerRun(5, func() { jitter(); r.Step(p) }); n > 0 {
			t.Errorf("%s allocates %v times a round", name, n)
		}
	}
}

func BenchmarkRoundOf10000Points(b *testing.B) {
	for _, name := range builtIn() {
		b.Run(name, func(b *testing.B) {
			r, jitter := largeRound()
			p := policy(b, name)
			for b.Loop() {
				jitter()
				r.Step(p)
			}
		})
	}
}
