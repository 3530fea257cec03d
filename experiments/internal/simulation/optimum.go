package simulation

import (
	"errors"
	"fmt"
	"math"

	"github.com/weir-stream/weir/shedding"
)

// Problem is a whole federation at one moment. Costs and capacities are in cores,
// and mean what they do in a shedding.Round.
type Problem struct {
	Floor    float64
	Capacity []float64 // for each site
	Weights  []float64 // for each query
	Tables   []Table
	Points   []Point
}

// Table is one table at one site.
type Table struct {
	Site   int
	Decode float64
}

// Point is one query's reading of one table.
type Point struct {
	Query, Table int
	Worth, Cost  float64
}

// Optimum returns each query's SIC in the lexicographic max-min allocation of
// SIC ÷ weight, with the floors that the policies use, to about five digits. Its
// time grows with the cube of the number of sites and of tables that cost to decode.
//
// Each stage is a linear program that raises the lowest of the remaining queries.
// Those with a positive dual value can rise no further. By complementary
// slackness they use nothing that the others could, so they are fixed as they are.
func Optimum(p *Problem) ([]float64, error) {
	if err := p.validate(); err != nil {
		return nil, err
	}
	keep, fixed := p.floors(), make([]bool, len(p.Points))
	for {
		lp := newProgram(p, keep, fixed)
		if len(lp.points) == 0 {
			return p.sic(keep), nil
		}
		if err := lp.solve(); err != nil {
			return nil, err
		}
		fix := func(which func(freePoint) bool) {
			for j, point := range lp.points {
				if !fixed[point.index] && which(point) {
					keep[point.index], fixed[point.index] = min(keep[point.index]+max(lp.v[j], 0), 1), true
				}
			}
		}
		blocked := lp.blocked()
		fix(func(point freePoint) bool { return blocked[point.query] })
		// A point may need too little of a full site to show in the dual values.
		_, left := p.usage(keep)
		fix(func(point freePoint) bool { return p.stuck(point.index, left) })
	}
}

func (p *Problem) validate() error {
	amount := func(x float64) bool { return x >= 0 && !math.IsInf(x, 1) }
	if !(p.Floor >= 0 && p.Floor <= 1) {
		return errors.New("the floor must be from 0 to 1")
	}
	for i, c := range p.Capacity {
		if !amount(c) || c == 0 {
			return fmt.Errorf("site %d: its capacity must be positive", i)
		}
	}
	for i, w := range p.Weights {
		if !amount(w) || w == 0 {
			return fmt.Errorf("query %d: its weight must be positive", i)
		}
	}
	for i, t := range p.Tables {
		if t.Site < 0 || t.Site >= len(p.Capacity) || !amount(t.Decode) {
			return fmt.Errorf("table %d: it needs a site that exists and a decoding cost of 0 or more", i)
		}
	}
	for i, pt := range p.Points {
		if pt.Query < 0 || pt.Query >= len(p.Weights) || pt.Table < 0 || pt.Table >= len(p.Tables) {
			return fmt.Errorf("point %d: its query or its table does not exist", i)
		}
		if !amount(pt.Cost) || !(pt.Worth > 0 && pt.Worth <= 1) {
			return fmt.Errorf("point %d: it needs a cost of 0 or more and a worth above 0 and up to 1", i)
		}
	}
	return nil
}

// sic returns each query's SIC at the given keep rates.
func (p *Problem) sic(keep []float64) []float64 {
	sic := make([]float64, len(p.Weights))
	for j, point := range p.Points {
		sic[point.Query] += point.Worth * keep[j]
	}
	return sic
}

func (p *Problem) floors() []float64 {
	floors := make([]float64, len(p.Points))
	for _, s := range p.split() {
		for i, floor := range s.round.Floors(nil) {
			floors[s.points[i]] = floor
		}
	}
	return floors
}

// A share is what one site sees of a problem, with the problem's index for each
// of its tables, queries and points.
type share struct {
	round                   shedding.Round
	tables, queries, points []int
}

func (p *Problem) split() []share {
	shares := make([]share, len(p.Capacity))
	for i := range shares {
		shares[i].round = shedding.Round{Capacity: p.Capacity[i], Floor: p.Floor}
	}
	tableAt := make([]int, len(p.Tables))
	for t, table := range p.Tables {
		s := &shares[table.Site]
		tableAt[t] = len(s.tables)
		s.tables = append(s.tables, t)
		s.round.Tables = append(s.round.Tables, shedding.Table{Decode: table.Decode})
	}
	queryAt := map[[2]int]int{}
	for j, point := range p.Points {
		site := p.Tables[point.Table].Site
		s := &shares[site]
		q, seen := queryAt[[2]int{site, point.Query}]
		if !seen {
			q = len(s.queries)
			queryAt[[2]int{site, point.Query}] = q
			s.queries = append(s.queries, point.Query)
			s.round.Queries = append(s.round.Queries, shedding.Query{Weight: p.Weights[point.Query]})
		}
		s.points = append(s.points, j)
		s.round.Points = append(s.round.Points, shedding.Point{Query: q, Table: tableAt[point.Table], Worth: point.Worth, Cost: point.Cost})
	}
	return shares
}
