package simulation

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/lapack64"
)

// The error at which a solution is done, and the most that is accepted when
// rounding stops it from getting there.
const (
	goodError       = 1e-9
	acceptableError = 1e-6
)

// A direction is a change to a program's variables, slacks and dual values.
type direction struct{ v, slack, dual []float64 }

// solve runs Mehrotra's predictor-corrector interior-point method. A general
// simplex takes minutes here; this needs one small dense system for each step,
// since points meet only through their query, their table and their site.
func (lp *program) solve() error {
	n := len(lp.rows)
	lp.v, lp.slack, lp.dual = make([]float64, lp.level()+1), slices.Repeat([]float64{1}, n), slices.Repeat([]float64{1}, n)
	var best direction
	least, target := math.Inf(1), make([]float64, n)
	for range 200 {
		primal, dual := lp.residuals()
		gap := floats.Dot(lp.slack, lp.dual)
		worst := max(gap, floats.Norm(primal, math.Inf(1)), floats.Norm(dual, math.Inf(1)))
		if worst < least {
			least, best = worst, direction{slices.Clone(lp.v), slices.Clone(lp.slack), slices.Clone(lp.dual)}
		}
		if !(worst > goodError) || gap < goodError/1000 {
			break
		}
		system, ok := lp.factor()
		if !ok {
			break
		}
		clear(target)
		d := system.direction(primal, dual, target)
		forward, back, reached := reach(lp.slack, d.slack), reach(lp.dual, d.dual), 0.0
		for i := range n {
			reached += (lp.slack[i] + forward*d.slack[i]) * (lp.dual[i] + back*d.dual[i])
		}
		left := reached / gap
		centre := left * left * left * gap / float64(n)
		for i := range n {
			target[i] = centre - forward*back*d.slack[i]*d.dual[i]
		}
		d = system.direction(primal, dual, target)
		forward, back = 0.99*reach(lp.slack, d.slack), 0.99*reach(lp.dual, d.dual)
		floats.AddScaled(lp.v, forward, d.v)
		floats.AddScaled(lp.slack, forward, d.slack)
		floats.AddScaled(lp.dual, back, d.dual)
	}
	if least > acceptableError {
		return errors.New("the optimum did not converge: the costs or weights span too many orders of magnitude")
	}
	lp.v, lp.slack, lp.dual = best.v, best.slack, best.dual
	return nil
}

// residuals returns how far each row, and each variable's dual equation, is from holding.
func (lp *program) residuals() (primal, dual []float64) {
	primal, dual = make([]float64, len(lp.rows)), make([]float64, len(lp.v))
	dual[lp.level()] = 1
	for i, r := range lp.rows {
		primal[i] = r.bound - lp.slack[i] - dot(r.terms, lp.v)
		addScaled(dual, -lp.dual[i], r.terms)
	}
	return primal, dual
}

// reach returns how much of change, up to all of it, leaves x non-negative.
func reach(x, change []float64) float64 {
	step := 1.0
	for i, c := range change {
		if x[i]+step*c < 0 {
			step = -x[i] / c
		}
	}
	return step
}

// A newton is the linear system of one step. Its unknowns are the changes to the
// variables and to the dual values of queries and sites. Those of points and then
// of queries are eliminated, which leaves a border: the m's, z, and the sites.
type newton struct {
	lp              *program
	points, queries []pivot
	border          blas64.General
	swaps           []int
}

// A pivot is an eliminated unknown: its diagonal entry, and those in the border.
type pivot struct {
	diagonal float64
	border   []term
}

func (lp *program) factor() (*newton, bool) {
	z := len(lp.tables)
	size := z + 1 + len(lp.sites)
	k := make([]float64, size*size)
	s := &newton{
		lp: lp, points: make([]pivot, len(lp.points)), queries: make([]pivot, len(lp.queries)),
		border: blas64.General{Rows: size, Cols: size, Stride: size, Data: k}, swaps: make([]int, size),
	}
	stiffness := func(row int) float64 { return lp.dual[row] / lp.slack[row] }
	eliminate := func(p pivot) {
		for _, a := range p.border {
			addScaled(k[a.index*size:], -a.value/p.diagonal, p.border)
		}
	}
	for n, row := range lp.sites {
		k[(z+1+n)*(size+1)] = -1 / stiffness(row)
	}
	for t, table := range lp.tables {
		site := z + 1 + table.site
		k[t*(size+1)], k[t*size+site], k[site*size+t] = stiffness(table.low), table.decode, table.decode
	}
	for q, query := range lp.queries {
		whole := pivot{-1 / stiffness(query.row), append(make([]term, 0, 1+2*len(query.points)), term{z, query.weight})}
		for _, j := range query.points {
			point := &lp.points[j]
			p := pivot{stiffness(point.low) + stiffness(point.high), append(make([]term, 0, 2), term{z + 1 + point.site, point.cost})}
			if point.table >= 0 {
				top := stiffness(point.top)
				p.diagonal += top
				p.border = append(p.border, term{point.table, -top})
				k[point.table*(size+1)] += top
			}
			eliminate(p)
			s.points[j] = p
			whole.diagonal -= point.worth * point.worth / p.diagonal
			for _, a := range p.border {
				whole.border = append(whole.border, term{a.index, a.value * point.worth / p.diagonal})
			}
		}
		eliminate(whole)
		s.queries[q] = whole
	}
	return s, lapack64.Getrf(s.border, s.swaps)
}

// direction returns the step that would clear the residuals and bring each
// row's slack × dual to its target.
func (s *newton) direction(primal, dual, target []float64) direction {
	lp := s.lp
	n := len(lp.rows)
	d := direction{slices.Clone(dual), make([]float64, n), make([]float64, n)}
	// Each row asks that terms·Δv − Δdual × slack ÷ dual = want.
	want, coupling := make([]float64, n), make([]bool, n)
	for _, row := range lp.sites {
		coupling[row] = true
	}
	for _, query := range lp.queries {
		coupling[query.row] = true
	}
	for i, r := range lp.rows {
		want[i] = primal[i] + lp.slack[i] - target[i]/lp.dual[i]
		if !coupling[i] {
			addScaled(d.v, want[i]*lp.dual[i]/lp.slack[i], r.terms)
		}
	}
	s.substitute(d, want)
	for i, r := range lp.rows {
		change := dot(r.terms, d.v)
		d.slack[i] = primal[i] - change
		if !coupling[i] {
			d.dual[i] = (change - want[i]) * lp.dual[i] / lp.slack[i]
		}
	}
	return d
}

// substitute turns the right-hand sides in d.v and want into the changes to the
// variables and to the dual values of queries and sites.
func (s *newton) substitute(d direction, want []float64) {
	lp := s.lp
	border := slices.Clone(d.v[len(lp.points):])
	for _, row := range lp.sites {
		border = append(border, want[row])
	}
	for q, query := range lp.queries {
		right := want[query.row]
		for _, j := range query.points {
			x := d.v[j] / s.points[j].diagonal
			addScaled(border, -x, s.points[j].border)
			right += lp.points[j].worth * x
		}
		addScaled(border, -right/s.queries[q].diagonal, s.queries[q].border)
		d.dual[query.row] = right
	}
	lapack64.Getrs(blas.NoTrans, s.border, blas64.General{Rows: len(border), Cols: 1, Stride: 1, Data: border}, s.swaps)
	sites := border[copy(d.v[len(lp.points):], border):]
	for n, row := range lp.sites {
		d.dual[row] = sites[n]
	}
	for q, query := range lp.queries {
		change := (d.dual[query.row] - dot(s.queries[q].border, border)) / s.queries[q].diagonal
		d.dual[query.row] = change
		for _, j := range query.points {
			d.v[j] = (d.v[j] - dot(s.points[j].border, border) + lp.points[j].worth*change) / s.points[j].diagonal
		}
	}
}

func dot(terms []term, x []float64) float64 {
	sum := 0.0
	for _, t := range terms {
		sum += t.value * x[t.index]
	}
	return sum
}

func addScaled(to []float64, scale float64, terms []term) {
	for _, t := range terms {
		to[t.index] += scale * t.value
	}
}
