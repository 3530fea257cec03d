package experiments

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weir-stream/weir/experiments/internal/chart"
	"github.com/weir-stream/weir/experiments/internal/simulation"
	"github.com/weir-stream/weir/shedding"
)

// The node whose rounds are timed.
const (
	timedPoints  = 10_000
	timedQueries = 5000
	timedTables  = 100
	timedRounds  = 400
)

type scalabilitySummary struct {
	Experiment string `json:"experiment"`
	Delays     string `json:"delays"`
	*simulation.ScaleResult
	Rounds []roundTime `json:"round_of_10000_points"`
}

// roundTime is by the wall clock, and so the one thing that a seed does not fix.
type roundTime struct {
	Policy   string  `json:"policy"`
	MedianMS float64 `json:"median_ms"`
	P95MS    float64 `json:"p95_ms"`
}

func runScalability(ctx context.Context, o Options) (err error) {
	s := scalabilitySummary{Experiment: "scalability", Delays: "No --traces folder was given, so PlanetLab's delays are left out."}
	if o.Traces != "" {
		s.Delays = "Settings named PlanetLab add delays from the PlanetLab round-trip times of Zhu, Liu, Niu, Li and Zhao."
	}
	o.logf("simulating each policy at up to 1,000 sites, and over worse networks")
	if s.ScaleResult, err = simulation.Scale(ctx, o.simulation()); err != nil {
		return err
	}
	for _, name := range o.simulation().Policies {
		timed, err := timeRounds(name, o.Seed)
		if err != nil {
			return err
		}
		s.Rounds = append(s.Rounds, timed)
	}
	if err := s.plot(o.Out); err != nil {
		return err
	}
	return publish(o, s, s.report())
}

// timeRounds runs a policy on a node at 4× overload whose costs waver, and whose
// queries each have two sources here and two elsewhere.
func timeRounds(name string, seed uint64) (roundTime, error) {
	const sources, overload = 4, 4
	policy, err := shedding.NewPolicy(name)
	if err != nil {
		return roundTime{}, err
	}
	random := rand.New(rand.NewPCG(seed, 0))
	r := shedding.Round{Floor: shedding.DefaultFloor, Queries: make([]shedding.Query, timedQueries)}
	r.Tables = slices.Repeat([]shedding.Table{{Decode: 0.01}}, timedTables)
	costs, others := make([]float64, timedPoints), make([]shedding.Part, timedQueries)
	for i := range costs {
		costs[i] = math.Exp(random.NormFloat64()) / timedPoints
		r.Points = append(r.Points, shedding.Point{Query: i % timedQueries, Table: random.IntN(timedTables), Worth: 1.0 / sources, Cost: costs[i], Keep: 1})
	}
	r.Capacity = r.Load() / overload
	for i := range others {
		others[i] = shedding.Part{SIC: 0.2 * random.Float64(), Points: 2, Loose: 1, Dear: math.Log(costs[i]*sources) + random.NormFloat64()}
	}
	ms := make([]float64, timedRounds)
	for round := range ms {
		for i, cost := range costs {
			r.Points[i].Cost = cost * (0.9 + 0.2*random.Float64())
		}
		for i := range r.Queries {
			q := &r.Queries[i]
			q.Report, q.Sent, q.Age = shedding.Report{}, q.Part, 2
			q.Report.Add(q.Part)
			q.Report.Add(others[i])
		}
		began := time.Now()
		r.Step(policy)
		ms[round] = 1000 * time.Since(began).Seconds()
	}
	slices.Sort(ms)
	return roundTime{name, ms[len(ms)/2], ms[len(ms)*95/100]}, nil
}

func (s *scalabilitySummary) plot(dir string) error {
	worst := chart.Chart{Title: "The worst-served query as the federation grows", X: "sites", Y: "worst SIC", Lines: true, Marks: true, LogX: true}
	gossip := chart.Chart{Title: "Gossip received under fair as the federation grows", X: "sites", Y: "kB a second", Lines: true, Marks: true, LogX: true}
	for _, row := range s.Sizes {
		if strings.Contains(row.Setting, "PlanetLab") {
			continue
		}
		plotPoint(&worst, row.Policy, float64(row.Sites), row.WorstSIC)
		if row.Policy == "fair" {
			plotPoint(&gossip, "the mean node", float64(row.Sites), row.BytesPerNode/1000)
			plotPoint(&gossip, "the busiest node", float64(row.Sites), row.BytesMost/1000)
		}
	}
	return errors.Join(worst.Save(filepath.Join(dir, "worst-sic.png")), gossip.Save(filepath.Join(dir, "gossip.png")))
}

func (s *scalabilitySummary) report() string {
	var r strings.Builder
	fmt.Fprintf(&r, "# Scalability\n\nThe smallest setting has %s\nSeed %d, with no decoding cost. %s\n\n", describeScenario(&s.Scenario), s.Seed, s.Delays)
	r.WriteString("Swing measures stability: for 95% of queries, the standard deviation of SIC from round to round is at most this share of its mean.\n")
	r.WriteString("\n## More sites, with as many queries for each\n")
	stabilityTable(&r, s.Sizes)
	r.WriteString("\n![The worst SIC](worst-sic.png)\n\n## Gossip received under fair\n\n")
	r.WriteString("Bytes are those of the encodings. A transport's framing, signatures and duplicates come on top.\n")
	beginTable(&r, "setting", "queries", "queries that a node takes part in", "bytes a second, mean node", "busiest node", "for each of a node's queries")
	for _, row := range s.Sizes {
		if row.Policy == "fair" {
			fmt.Fprintf(&r, "| %s | %d | %.0f | %.0f | %.0f | %.0f |\n", row.Setting, row.Queries, row.QueriesPerNode, row.BytesPerNode, row.BytesMost, row.BytesPerQuery)
		}
	}
	r.WriteString("\n![Gossip](gossip.png)\n\n## Worse networks and noisy measurements\n")
	stabilityTable(&r, s.Networks)
	fmt.Fprintf(&r, "\n## The time of a round\n\nOne node with %d shed points of %d queries on %d tables, over %d rounds by the wall clock.\n", timedPoints, timedQueries, timedTables, timedRounds)
	beginTable(&r, "policy", "median", "95th percentile")
	for _, t := range s.Rounds {
		fmt.Fprintf(&r, "| %s | %.2f ms | %.2f ms |\n", t.Policy, t.MedianMS, t.P95MS)
	}
	return r.String()
}

func stabilityTable(r *strings.Builder, rows []simulation.ScaleRow) {
	beginTable(r, "setting", "policy", "worst SIC", "÷ the optimum's", "mean SIC", "Jain's index", "swing")
	for _, row := range rows {
		ofOptimum := "not solved"
		if row.Worst > 0 {
			ofOptimum = fmt.Sprintf("%.3f", row.Worst)
		}
		fmt.Fprintf(r, "| %s | %s | %.3f | %s | %.3f | %.3f | %.2f%% |\n", row.Setting, row.Policy, row.WorstSIC, ofOptimum, row.MeanSIC, row.Jain, 100*row.Swing)
	}
}
