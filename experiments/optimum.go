package experiments

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/weir-stream/weir/experiments/internal/overload"
	"github.com/weir-stream/weir/experiments/internal/simulation"
	"github.com/weir-stream/weir/experiments/internal/traces"
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/shedding"
)

const (
	// costPeriod is the time that a source's cpu covers in the API.
	costPeriod   = 10 * time.Second
	hostsPerSite = 10
	// siteSkew is how many times as often the first site is read as the last.
	siteSkew = 6
	// rateSigma is that of the sites' lognormal rates.
	rateSigma = 0.5
	// keptByRandom is the mean SIC that the load is set for.
	keptByRandom = 0.25
)

// layout is the size of a federation.
type layout struct {
	sites, queries, mostSources int
	cores                       float64
}

// optimumRun is the experiment on one layout.
type optimumRun struct {
	Options
	layout
	*overload.Federation
	// scales are the sites' rates as multiples of rate.
	scales []float64
	rate   int
}

func runOptimum(ctx context.Context, o Options) error {
	layouts := []layout{{3, 60, 3, 0.25}, {18, 90, 6, 0.07}}
	each, err := o.split(2*time.Minute, len(layouts)*len(o.policies()), costPeriod)
	if err != nil {
		return err
	}
	const hostCount = 40
	hosts, err := o.hosts(hostCount)
	if err != nil {
		return err
	}
	summary := optimumSummary{Experiment: "optimum", Data: o.hostData(), Seed: o.Seed}
	for _, l := range layouts {
		o.logf("starting %d sites", l.sites)
		result, err := (&optimumRun{Options: o, layout: l}).run(ctx, hosts, each.Truncate(costPeriod))
		if err != nil {
			return err
		}
		summary.Federations = append(summary.Federations, result)
	}
	if err := summary.plot(o.Out); err != nil {
		return err
	}
	return publish(o, summary, summary.report())
}

func (r *optimumRun) run(ctx context.Context, hosts []traces.Host, each time.Duration) (s federationSummary, err error) {
	var names []string
	for i := range r.sites {
		names = append(names, fmt.Sprintf("s%02d", i))
	}
	if r.Federation, err = overload.New(ctx, names, r.cores, "random"); err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	if err := r.layOut(hosts); err != nil {
		return s, err
	}
	if err := r.calibrate(ctx); err != nil {
		return s, err
	}

	s = federationSummary{Sites: r.sites, Cores: r.cores}
	for site := range r.sites {
		s.RowsPerSecond = append(s.RowsPerSecond, r.rateAt(site))
	}
	for _, policy := range r.policies() {
		r.logf("measuring %s for %s", policy, each)
		result, err := r.measurePolicy(ctx, policy, each)
		if err != nil {
			return s, err
		}
		s.Policies = append(s.Policies, result)
	}
	return s, nil
}

// layOut draws each site's rate and hosts, and the sites that each query reads, by Zipf's law.
func (r *optimumRun) layOut(hosts []traces.Host) error {
	random := rand.New(rand.NewPCG(r.Seed, uint64(r.sites)))
	for _, n := range r.Nodes {
		r.scales = append(r.scales, math.Exp(rateSigma*random.NormFloat64()))
		first := random.IntN(len(hosts) - hostsPerSite + 1)
		if err := writeReadings(n, hosts[first:first+hostsPerSite]); err != nil {
			return err
		}
	}
	kinds, exponent := queryKinds(), math.Log(siteSkew)/math.Log(float64(r.sites))
	for i := range r.queries {
		// Ordering by exponential draws over the weights samples without replacement.
		order, draws := make([]int, r.sites), make([]float64, r.sites)
		for site := range order {
			order[site], draws[site] = site, random.ExpFloat64()*math.Pow(float64(site+1), exponent)
		}
		slices.SortFunc(order, func(a, b int) int { return cmp.Compare(draws[a], draws[b]) })
		kind, sources := i%len(kinds), 1
		if kinds[kind].spans {
			sources = 2 + random.IntN(r.mostSources-1)
		}
		r.AddQuery(kind, order[random.IntN(sources)], order[:sources]...)
	}
	return nil
}

func (r *optimumRun) rateAt(site int) int { return max(1, int(float64(r.rate)*r.scales[site])) }

func (r *optimumRun) setRate(ctx context.Context, rate int) error {
	r.rate = rate
	for site, n := range r.Nodes {
		if _, err := n.Deploy(ctx, readingsTable("readings", strconv.Itoa(r.rateAt(site)))); err != nil {
			return err
		}
	}
	return nil
}

func (r *optimumRun) calibrate(ctx context.Context) error {
	const firstRatePerCore = 15e6
	if err := r.setRate(ctx, int(firstRatePerCore*r.cores)); err != nil {
		return err
	}
	if err := r.DeployQueries(ctx, func(_ int, q overload.Query) string {
		return queryKinds()[q.Group].over(q.Union(readingColumns, "readings"))
	}); err != nil {
		return err
	}
	search := calibration{queries: r.queries, target: keptByRandom, tolerance: 0.3, attempts: 3, trial: 2 * time.Second, setRate: r.setRate}
	return search.run(ctx, r.Options, r.Results, r.rate)
}

func (r *optimumRun) measurePolicy(ctx context.Context, policy string, length time.Duration) (optimumPolicy, error) {
	var statuses []map[string]client.Query
	measured, err := measure(ctx, r.Federation, policy, length, func(elapsed time.Duration) error {
		if elapsed%costPeriod != 0 {
			return nil
		}
		status, err := r.Statuses(ctx)
		statuses = append(statuses, status)
		return err
	})
	if err != nil {
		return optimumPolicy{}, err
	}
	// The next policy must not start before the last window is in.
	if err := pause(ctx, onTime); err != nil {
		return optimumPolicy{}, err
	}
	problem, keptCores, err := r.problem(measured, statuses)
	if err != nil {
		return optimumPolicy{}, fmt.Errorf("under %s: %w", policy, err)
	}
	best, err := simulation.Optimum(problem)
	if err != nil {
		return optimumPolicy{}, fmt.Errorf("solving for the costs measured under %s: %w", policy, err)
	}
	return r.summarise(measured, problem, keptCores, best), nil
}

// problem states what keeping all rows would cost, from what the kept ones did.
// The statuses are a costPeriod apart.
func (r *optimumRun) problem(measured phase, statuses []map[string]client.Query) (p *simulation.Problem, keptCores float64, err error) {
	p = &simulation.Problem{Floor: shedding.DefaultFloor}
	mostKept := make([]float64, r.sites)
	for i, q := range r.Queries {
		p.Weights = append(p.Weights, 1)
		for _, name := range q.Sites {
			site := slices.IndexFunc(measured.samples[0].nodes, func(n client.Self) bool { return n.Site == name })
			keep, cores := sourceUsage(statuses, q.Name, name)
			if keep <= 0 {
				return nil, 0, fmt.Errorf("%s kept no row at %s, so its cost is unknown: run this on a quieter machine", q.Name, name)
			}
			mostKept[site], keptCores = max(mostKept[site], keep), keptCores+cores
			p.Points = append(p.Points, simulation.Point{Query: i, Table: site, Worth: 1 / float64(len(q.Sites)), Cost: cores / keep})
		}
	}
	for site := range r.sites {
		fixed := stat.Mean(readings(measured.samples, site, func(n client.Self) float64 { return n.CPUFixed }), nil)
		table := simulation.Table{Site: site}
		if mostKept[site] > 0 {
			// A row is decoded once, if any query keeps it.
			table.Decode = stat.Mean(readings(measured.samples, site, func(n client.Self) float64 { return n.CPUDecoding }), nil) / mostKept[site]
		}
		p.Capacity, p.Tables = append(p.Capacity, r.cores-fixed), append(p.Tables, table)
	}
	return p, keptCores, nil
}

// sourceUsage returns the share of its rows that a query kept at a site, and the cores that they took.
func sourceUsage(statuses []map[string]client.Query, query, site string) (keep, cores float64) {
	var seen []client.Source
	for _, status := range statuses {
		sources := status[query].Sources
		i := slices.IndexFunc(sources, func(s client.Source) bool { return s.Site == site })
		if i < 0 {
			return 0, 0
		}
		seen = append(seen, sources[i])
	}
	for _, source := range seen[1:] {
		cores += source.CPU / float64(len(seen)-1)
	}
	first, last := seen[0], seen[len(seen)-1]
	return float64(last.Kept-first.Kept) / float64(max(1, last.Offered-first.Offered)), cores
}
