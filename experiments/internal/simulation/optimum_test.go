package simulation

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize/convex/lp"
)

func scenario(t testing.TB, text string) *Scenario {
	t.Helper()
	s, err := parseScenario([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return &s
}

func TestOptimumOfThreeSitesIsTheOneWorkedByHand(t *testing.T) {
	s, err := LoadScenario("scenarios/three-sites.json")
	if err != nil {
		t.Fatal(err)
	}
	s.DecodeShare = 0
	got, err := Optimum(&newWorld(&s, 1).Problem)
	if err != nil {
		t.Fatal(err)
	}
	// All the capacity, counted in one query's reading of one site, goes to 170 such readings.
	want := (90/5.0 + 2*40/2.08) / 170
	if low, high := slices.Min(got), slices.Max(got); want-low > 1e-5 || high-want > 1e-5 {
		t.Errorf("SIC is from %v to %v, want %v", low, high, want)
	}
}

// highestLevel uses gonum's simplex to find how high SIC ÷ weight can be for the
// raised queries together, while every query keeps at least its held level.
func highestLevel(p *Problem, held []float64, raised func(q int) bool) (float64, error) {
	floors, points := p.floors(), len(p.Points)
	z := points + len(p.Tables)
	var rows [][]float64
	var bounds []float64
	add := func(bound float64) []float64 {
		rows, bounds = append(rows, make([]float64, z+1)), append(bounds, bound)
		return rows[len(rows)-1]
	}
	for _, capacity := range p.Capacity {
		add(capacity)
	}
	for q, weight := range p.Weights {
		if raised(q) {
			add(0)[z] = weight
		} else {
			add(-weight * held[q])
		}
	}
	for t, table := range p.Tables {
		rows[table.Site][points+t] = table.Decode
		add(1)[points+t] = 1
	}
	for j, point := range p.Points {
		rows[p.Tables[point.Table].Site][j] = point.Cost
		rows[len(p.Capacity)+point.Query][j] = -point.Worth
		add(-floors[j])[j] = -1
		top := add(0)
		top[j], top[points+point.Table] = 1, -1
	}
	a, objective := mat.NewDense(len(rows), z+1+len(rows), nil), make([]float64, z+1+len(rows))
	for i, r := range rows {
		copy(a.RawRowView(i), r)
		a.Set(i, z+1+i, 1)
	}
	objective[z] = -1
	value, _, err := lp.Simplex(objective, a, bounds, 1e-10, nil)
	return -value, err
}

// simplexOptimum follows the definition: find the level, then try each query alone.
func simplexOptimum(p *Problem) ([]float64, error) {
	held, done := make([]float64, len(p.Weights)), make([]bool, len(p.Weights))
	for slices.Contains(done, false) {
		level, err := highestLevel(p, held, func(q int) bool { return !done[q] })
		if err != nil {
			return nil, err
		}
		for q := range held {
			if !done[q] {
				held[q] = level - 1e-9
			}
		}
		for q := range held {
			if done[q] {
				continue
			}
			alone, err := highestLevel(p, held, func(other int) bool { return other == q })
			if err != nil {
				return nil, err
			}
			done[q] = alone < level+1e-5
		}
	}
	for q := range held {
		held[q] *= p.Weights[q]
	}
	return held, nil
}

func TestOptimumAgreesWithSimplex(t *testing.T) {
	s := scenario(t, `{"sites": 3, "tables_per_site": 2, "queries": 6, "max_sources": 3, "skew": 3}`)
	const cases = 24
	compared := 0
	for seed := range uint64(cases) {
		random := rand.New(rand.NewPCG(seed, 0))
		s.Overload, s.Floor, s.DecodeShare = 1+4*random.Float64(), 0.7*random.Float64(), 0.4*float64(seed%2)
		s.Weights = []float64{1, 1 + float64(random.IntN(3))}
		p := &newWorld(s, seed).Problem
		got, err := Optimum(p)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		want, err := simplexOptimum(p)
		if err != nil {
			t.Logf("seed %d: the simplex gave up: %v", seed, err)
			continue
		}
		compared++
		for q := range want {
			if math.Abs(got[q]-want[q]) > 1e-4 {
				t.Errorf("seed %d, query %d: SIC %v, want %v", seed, q, got[q], want[q])
			}
		}
	}
	if compared < cases*3/4 {
		t.Errorf("only %d of %d cases were compared", compared, cases)
	}
}

func TestOptimumGivesAwayWhatIsFree(t *testing.T) {
	got, err := Optimum(&Problem{
		Floor: 0.5, Capacity: []float64{1}, Weights: []float64{1, 1, 1}, Tables: []Table{{Decode: 2}, {}},
		Points: []Point{{0, 0, 1, 2}, {1, 0, 1, 0}, {2, 1, 1, 0}},
	})
	if err != nil {
		t.Fatal(err)
	}
	for q, want := range []float64{0.25, 0.25, 1} {
		if math.Abs(got[q]-want) > 1e-5 {
			t.Errorf("query %d: SIC %v, want %v", q, got[q], want)
		}
	}
}

func TestOptimumServesAQueryThatCostsAlmostNothing(t *testing.T) {
	got, err := Optimum(&Problem{
		Capacity: []float64{1}, Weights: []float64{1, 1}, Tables: []Table{{}},
		Points: []Point{{0, 0, 1, 4}, {1, 0, 1, 1e-8}},
	})
	if err != nil || slices.Min(got) < 0.25-1e-5 {
		t.Errorf("got %v and %v, want 0.25 or more for each", got, err)
	}
}

func TestOptimumRefusesBadProblems(t *testing.T) {
	for want, spoil := range map[string]func(*Problem){
		"floor":   func(p *Problem) { p.Floor = 2 },
		"site 0":  func(p *Problem) { p.Capacity[0] = 0 },
		"query 0": func(p *Problem) { p.Weights[0] = math.NaN() },
		"table 0": func(p *Problem) { p.Tables[0].Site = 1 },
		"exist":   func(p *Problem) { p.Points[0].Query = -1 },
		"a cost":  func(p *Problem) { p.Points[0].Cost = math.Inf(1) },
	} {
		p := &Problem{Capacity: []float64{1}, Weights: []float64{1}, Tables: []Table{{}}, Points: []Point{{Worth: 1}}}
		spoil(p)
		if _, err := Optimum(p); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
}

func BenchmarkOptimum(b *testing.B) {
	for name, text := range map[string]string{"plain": `{"decode_share": 0}`, "decoding": `{}`} {
		b.Run(name, func(b *testing.B) {
			p := &newWorld(scenario(b, text), 1).Problem
			for b.Loop() {
				if _, err := Optimum(p); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
