package simulation

import "slices"

// A program is one stage of the optimum: maximise the level z, subject to
//
//	0 ≤ x ≤ 1 − keep                           for each point that is not fixed
//	0 ≤ m, and keep + x ≤ top + m              for each table with a decoding cost, and its points
//	weight × z ≤ SIC + Σ worth × x             for each query
//	Σ cost × x + Σ decode × m ≤ what is left   for each site
//
// where x and m are rises above what is already granted. The variables are the
// x's, then the m's, then z.
type program struct {
	points  []freePoint
	tables  []freeTable
	queries []freeQuery
	sites   []int // rows
	rows    []row

	v, slack, dual []float64
}

// A row says that the sum of its terms is at most its bound.
type row struct {
	terms []term
	bound float64
}

type term struct {
	index int
	value float64
}

type freePoint struct {
	index              int // in the problem
	query, site, table int // in the program; table is -1 if decoding is free
	worth, cost        float64
	low, high, top     int // rows
}

type freeTable struct {
	site   int
	decode float64
	low    int // row
}

type freeQuery struct {
	weight float64
	points []int
	row    int
}

// full is the share of a site's capacity below which nothing is left.
const full = 1e-6

// usage returns each table's highest keep rate, and the capacity that each site has left.
func (p *Problem) usage(keep []float64) (tops, left []float64) {
	tops, left = make([]float64, len(p.Tables)), slices.Clone(p.Capacity)
	for j, point := range p.Points {
		tops[point.Table] = max(tops[point.Table], keep[j])
		left[p.Tables[point.Table].Site] -= point.Cost * keep[j]
	}
	for t, table := range p.Tables {
		left[table.Site] -= table.Decode * tops[t]
	}
	return tops, left
}

// stuck reports whether a point needs capacity at a site that has none left.
func (p *Problem) stuck(j int, left []float64) bool {
	point := p.Points[j]
	table := p.Tables[point.Table]
	return left[table.Site] < full*p.Capacity[table.Site] && point.Cost+table.Decode > 0
}

func newProgram(p *Problem, keep []float64, fixed []bool) *program {
	tops, left := p.usage(keep)
	lp, sic := &program{}, p.sic(keep)
	sites, tables, queries := numbering{}, numbering{}, numbering{}
	for j, point := range p.Points {
		table := p.Tables[point.Table]
		capacity := p.Capacity[table.Site]
		if fixed[j] || keep[j] >= 1 || p.stuck(j, left) {
			continue
		}
		free := freePoint{index: j, table: -1, worth: point.Worth, cost: point.Cost / capacity}
		var first bool
		if free.site, first = sites.of(table.Site); first {
			lp.sites = append(lp.sites, lp.addRow(max(left[table.Site]/capacity, full)))
		}
		if free.query, first = queries.of(point.Query); first {
			lp.queries = append(lp.queries, freeQuery{weight: p.Weights[point.Query], row: lp.addRow(sic[point.Query])})
		}
		if table.Decode > 0 {
			if free.table, first = tables.of(point.Table); first {
				lp.tables = append(lp.tables, freeTable{site: free.site, decode: table.Decode / capacity, low: lp.addRow(0)})
			}
			free.top = lp.addRow(tops[point.Table] - keep[j])
		}
		free.low, free.high = lp.addRow(0), lp.addRow(1-keep[j])
		lp.queries[free.query].points = append(lp.queries[free.query].points, len(lp.points))
		lp.points = append(lp.points, free)
	}
	lp.addTerms()
	return lp
}

func (lp *program) addRow(bound float64) int {
	lp.rows = append(lp.rows, row{bound: bound})
	return len(lp.rows) - 1
}

func (lp *program) addTerms() {
	add := func(row, variable int, value float64) {
		lp.rows[row].terms = append(lp.rows[row].terms, term{variable, value})
	}
	m := len(lp.points)
	for j, point := range lp.points {
		add(point.low, j, -1)
		add(point.high, j, 1)
		add(lp.sites[point.site], j, point.cost)
		add(lp.queries[point.query].row, j, -point.worth)
		if point.table >= 0 {
			add(point.top, j, 1)
			add(point.top, m+point.table, -1)
		}
	}
	for t, table := range lp.tables {
		add(table.low, m+t, -1)
		add(lp.sites[table.site], m+t, table.decode)
	}
	for _, query := range lp.queries {
		add(query.row, lp.level(), query.weight)
	}
}

// level returns the index of z.
func (lp *program) level() int { return len(lp.points) + len(lp.tables) }

// blocked reports which queries of a solved program cannot rise: at least one.
// A query whose dual value is too small to be sure of waits for the next stage.
func (lp *program) blocked() []bool {
	most := 0.0
	for _, query := range lp.queries {
		most = max(most, lp.dual[query.row])
	}
	blocked := make([]bool, len(lp.queries))
	for q, query := range lp.queries {
		blocked[q] = lp.dual[query.row] >= min(most, 100*lp.slack[query.row])
	}
	return blocked
}

// A numbering gives consecutive numbers to indexes as they are first seen.
type numbering map[int]int

func (n numbering) of(index int) (number int, first bool) {
	number, seen := n[index]
	if !seen {
		number = len(n)
		n[index] = number
	}
	return number, !seen
}
