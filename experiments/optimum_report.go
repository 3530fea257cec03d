package experiments

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/weir-stream/weir/experiments/internal/chart"
	"github.com/weir-stream/weir/experiments/internal/simulation"
	"github.com/weir-stream/weir/sic"
)

type optimumSummary struct {
	Experiment  string              `json:"experiment"`
	Data        string              `json:"data"`
	Seed        uint64              `json:"seed"`
	Federations []federationSummary `json:"federations"`
}

type federationSummary struct {
	Sites         int             `json:"sites"`
	Cores         float64         `json:"cpu_budget"`
	RowsPerSecond []int           `json:"rows_per_second"`
	Policies      []optimumPolicy `json:"policies"`
}

type optimumPolicy struct {
	Policy  string  `json:"policy"`
	Seconds float64 `json:"seconds"`
	// OptimumWorst is for the costs that were measured under this policy.
	WorstSIC     float64 `json:"worst_sic"`
	OptimumWorst float64 `json:"optimum_worst_sic"`
	OfOptimum    float64 `json:"worst_over_optimum"`
	MeanSIC      float64 `json:"mean_sic"`
	OptimumMean  float64 `json:"optimum_mean_sic"`
	Jain         float64 `json:"jain"`
	OnTime       float64 `json:"share_within_2s"`
	// Overload is what all rows would cost, over the CPU that is left for rows.
	Overload float64 `json:"overload"`
	// Explained is the measured costs of what was kept, over the CPU that the nodes used.
	// Above 1 the costs are too high, and so the optimum too low.
	Explained float64        `json:"costs_over_cpu_used"`
	Nodes     []cpuSummary   `json:"nodes"`
	Queries   []optimumQuery `json:"queries"`
}

type optimumQuery struct {
	querySummary
	Kind    string  `json:"kind"`
	Optimum float64 `json:"optimum_sic"`
	// Costs are the cores that all rows would take, at each of its sites.
	Costs []float64 `json:"cpu_for_all_rows"`
}

func (r *optimumRun) summarise(measured phase, p *simulation.Problem, keptCores float64, best []float64) optimumPolicy {
	s := optimumPolicy{Policy: measured.policy, Seconds: measured.to.Sub(measured.from).Seconds()}
	sics := make([]float64, len(r.Queries))
	for i, q := range r.Queries {
		// A window that never came counts as 0.
		for _, w := range r.Results.Between(i, measured.from, measured.to) {
			if sics[i] += w.SIC / s.Seconds; w.Delay <= onTime {
				s.OnTime++
			}
		}
		s.Queries = append(s.Queries, optimumQuery{querySummary: querySummary{q.Name, q.Sites, sics[i]}, Kind: queryKinds()[q.Group].name, Optimum: best[i]})
	}
	s.OnTime /= s.Seconds * float64(len(r.Queries))
	s.WorstSIC, s.MeanSIC, s.Jain = slices.Min(sics), stat.Mean(sics, nil), sic.Jain(sics)
	s.OptimumWorst, s.OptimumMean = slices.Min(best), stat.Mean(best, nil)
	s.OfOptimum = s.WorstSIC / s.OptimumWorst

	demand, explained, used := 0.0, keptCores, 0.0
	for _, point := range p.Points {
		demand += point.Cost
		s.Queries[point.Query].Costs = append(s.Queries[point.Query].Costs, point.Cost)
	}
	for site, table := range p.Tables {
		demand += table.Decode
		cpu := summariseCPU(measured.samples, site)
		s.Nodes, explained, used = append(s.Nodes, cpu), explained+(cpu.Fixed+cpu.Decoding)*cpu.Budget, used+cpu.Used*cpu.Budget
	}
	s.Overload, s.Explained = demand/floats.Sum(p.Capacity), explained/used
	return s
}

func (f federationSummary) picture() string { return fmt.Sprintf("sites-%d.png", f.Sites) }

func (s optimumSummary) plot(dir string) (err error) {
	ranked := func(name string, queries []optimumQuery, value func(optimumQuery) float64) chart.Series {
		series := chart.Series{Name: name}
		for i, q := range queries {
			series.X, series.Y = append(series.X, float64(i+1)), append(series.Y, value(q))
		}
		slices.Sort(series.Y)
		return series
	}
	for _, f := range s.Federations {
		c := chart.Chart{Title: fmt.Sprintf("Each query's SIC on %d sites", f.Sites), X: "queries, from the worst served", Y: "mean SIC", Lines: true}
		for _, p := range f.Policies {
			c.Series = append(c.Series, ranked(p.Policy, p.Queries, func(q optimumQuery) float64 { return q.SIC }))
		}
		last := f.Policies[len(f.Policies)-1]
		c.Series = append(c.Series, ranked("optimum, at the costs under "+last.Policy, last.Queries, func(q optimumQuery) float64 { return q.Optimum }))
		err = errors.Join(err, c.Save(filepath.Join(dir, f.picture())))
	}
	return err
}

func (s optimumSummary) report() string {
	var r strings.Builder
	fmt.Fprintf(&r, "# Real nodes beside the optimum\n\n%s\n\n", s.Data)
	r.WriteString("The queries are AVG, MAX and COUNT of one site, and top-5, average and covariance of several. " +
		"Each policy's optimum is computed from the costs that were measured while it ran. " +
		"The last column checks those costs against the CPU that the nodes used: above 1, the optimum comes out too low.\n")
	for _, f := range s.Federations {
		fmt.Fprintf(&r, "\n## %d sites\n\n%d queries ran on nodes of %g core, which were offered from %d to %d rows a second.\n\n",
			f.Sites, len(f.Policies[0].Queries), f.Cores, slices.Min(f.RowsPerSecond), slices.Max(f.RowsPerSecond))
		r.WriteString("| policy | seconds | overload | worst SIC | optimum's worst | ratio | mean SIC | optimum's mean | Jain's index | results within 2 s | budget used | fixed costs | costs ÷ CPU |\n")
		r.WriteString(strings.Repeat("| --- ", 13) + "|\n")
		for _, p := range f.Policies {
			var used, fixed float64
			for _, n := range p.Nodes {
				used, fixed = used+n.Used/float64(f.Sites), fixed+n.Fixed/float64(f.Sites)
			}
			fmt.Fprintf(&r, "| %s | %.0f | %.1f× | %.3f | %.3f | %.2f | %.3f | %.3f | %.3f | %s | %.0f%% | %.0f%% | %.2f |\n", p.Policy, p.Seconds, p.Overload,
				p.WorstSIC, p.OptimumWorst, p.OfOptimum, p.MeanSIC, p.OptimumMean, p.Jain, percentDown(p.OnTime), 100*used, 100*fixed, p.Explained)
		}
		fmt.Fprintf(&r, "\n![Each query's SIC](%s)\n", f.picture())
	}
	return r.String()
}
