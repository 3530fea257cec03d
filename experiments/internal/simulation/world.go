package simulation

import (
	"math"
	"math/rand/v2"
	"slices"
)

// Streams of one seed. They are apart so that every policy meets the same world.
const (
	worldStream = iota
	networkStream
	jitterStream
	eventStream
)

// A world is the true state of a federation during one stretch of a run.
type world struct {
	Problem
	homes []int     // for each query
	rates []float64 // for each table, in rows a second
	cut   []bool    // for each site, its side of a partition
}

// newWorld draws a federation. Its sites have one core each, unless the scenario
// gives their overloads.
func newWorld(s *Scenario, seed uint64) *world {
	random := rand.New(rand.NewPCG(seed, worldStream))
	w := &world{cut: make([]bool, s.Sites)}
	w.Floor, w.Capacity = s.Floor, slices.Repeat([]float64{1}, s.Sites)
	for t := range s.Sites * s.TablesPerSite {
		w.Tables = append(w.Tables, Table{Site: t / s.TablesPerSite})
		w.rates = append(w.rates, s.RowsPerSecond*math.Exp(s.RateSigma*random.NormFloat64()))
	}
	add := func(home int, tables []int) {
		query, cost := len(w.homes), math.Exp(s.CostSigma*random.NormFloat64())
		w.homes, w.Weights = append(w.homes, home), append(w.Weights, s.Weights[query%len(s.Weights)])
		for _, t := range tables {
			w.Points = append(w.Points, Point{Query: query, Table: t, Worth: 1 / float64(len(tables)), Cost: cost * w.rates[t]})
		}
	}
	for _, g := range s.Groups {
		var tables []int
		for _, site := range g.Sites {
			for t := range s.TablesPerSite {
				tables = append(tables, site*s.TablesPerSite+t)
			}
		}
		for range g.Queries {
			add(g.Sites[0], tables)
		}
	}
	if len(s.Groups) == 0 {
		popularity := cumulativePopularity(s)
		for range s.Queries {
			add(random.IntN(s.Sites), drawSources(s, popularity, random))
		}
	}
	w.scaleCosts(s)
	return w
}

func cumulativePopularity(s *Scenario) []float64 {
	sums, sum := make([]float64, s.Sites), 0.0
	for i := range sums {
		sum += 1 / (1 + (s.Skew-1)*float64(i)/float64(max(s.Sites-1, 1)))
		sums[i] = sum
	}
	return sums
}

func drawSources(s *Scenario, popularity []float64, random *rand.Rand) []int {
	var tables []int
	for n := s.MinSources + random.IntN(s.MaxSources-s.MinSources+1); len(tables) < n; {
		site, _ := slices.BinarySearch(popularity, random.Float64()*popularity[s.Sites-1])
		if t := site*s.TablesPerSite + random.IntN(s.TablesPerSite); !slices.Contains(tables, t) {
			tables = append(tables, t)
		}
	}
	return tables
}

// scaleCosts gives the scenario its overload and its share of decoding.
func (w *world) scaleCosts(s *Scenario) {
	read := make([]bool, len(w.Tables))
	var work, rows float64
	for _, p := range w.Points {
		work += p.Cost
		if !read[p.Table] {
			read[p.Table] = true
			rows += w.rates[p.Table]
		}
	}
	total, demand := s.Overload*float64(s.Sites), make([]float64, s.Sites)
	for j := range w.Points {
		p := &w.Points[j]
		p.Cost *= total * (1 - s.DecodeShare) / work
		demand[w.Tables[p.Table].Site] += p.Cost
	}
	for t := range w.Tables {
		if table := &w.Tables[t]; read[t] {
			table.Decode = total * s.DecodeShare * w.rates[t] / rows
			demand[table.Site] += table.Decode
		}
	}
	for site, overload := range s.SiteOverloads {
		if demand[site] > 0 {
			w.Capacity[site] = demand[site] / overload
		}
	}
}

// after returns the world that an event leaves.
func (w *world) after(e Event, random *rand.Rand) *world {
	pick := func(n int) []bool {
		picked := make([]bool, n)
		for _, i := range random.Perm(n)[:max(1, int(math.Round(e.Share*float64(n))))] {
			picked[i] = true
		}
		return picked
	}
	next := *w
	switch e.Kind {
	case "partition":
		next.cut = pick(len(w.cut))
	case "heal":
		next.cut = make([]bool, len(w.cut))
	case "tables":
		tables := pick(len(w.Tables))
		next.multiply(e.Factor, func(t int) bool { return tables[t] })
	case "sites":
		sites := pick(len(w.Capacity))
		next.multiply(e.Factor, func(t int) bool { return sites[w.Tables[t].Site] })
	}
	return &next
}

// multiply changes the rates of some tables, in copies of w's slices.
func (w *world) multiply(factor float64, picked func(table int) bool) {
	w.Tables, w.Points, w.rates = slices.Clone(w.Tables), slices.Clone(w.Points), slices.Clone(w.rates)
	for t := range w.Tables {
		if picked(t) {
			w.Tables[t].Decode *= factor
			w.rates[t] *= factor
		}
	}
	for j := range w.Points {
		if picked(w.Points[j].Table) {
			w.Points[j].Cost *= factor
		}
	}
}
