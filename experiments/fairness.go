package experiments

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir-stream/weir/experiments/internal/chart"
	"github.com/weir-stream/weir/experiments/internal/simulation"
)

// simulation returns the simulator's options. A policy that the user chose runs beside the built-in ones.
func (o Options) simulation() simulation.Options {
	policies := Options{}.policies()
	if o.Shedder != "" && !slices.Contains(policies, o.Shedder) {
		policies = append(policies, o.Shedder)
	}
	return simulation.Options{Seed: o.Seed, Policies: policies, Scenario: o.Scenario, Traces: o.Traces}
}

func describeScenario(s *simulation.Scenario) string {
	queries := fmt.Sprintf("%d queries of %d to %d sources", s.Queries, s.MinSources, s.MaxSources)
	if len(s.Groups) > 0 {
		n := 0
		for _, g := range s.Groups {
			n += g.Queries
		}
		queries = fmt.Sprintf("%d queries in %d groups", n, len(s.Groups))
	}
	overload := fmt.Sprintf("%g× overload", s.Overload)
	if len(s.SiteOverloads) > 0 {
		overload = fmt.Sprintf("overloads of %g× to %g×", slices.Min(s.SiteOverloads), slices.Max(s.SiteOverloads))
	}
	return fmt.Sprintf("%d simulated sites, %s, %s and a floor of %g.\nGossip takes %g ms, and %.3g%% of it is lost. Each query's SIC is its mean over %g s.",
		s.Sites, queries, overload, s.Floor, s.DelayMS, 100*s.Loss, s.MeasureSeconds)
}

type fairnessSummary struct {
	Experiment string `json:"experiment"`
	*simulation.OptimalityResult
}

func runFairness(ctx context.Context, o Options) error {
	o.logf("simulating each policy, and solving for the optimum")
	result, err := simulation.Optimality(ctx, o.simulation())
	if err != nil {
		return err
	}
	var r strings.Builder
	fmt.Fprintf(&r, "# Fairness against the exact optimum\n\n%s\n\n", describeScenario(&result.Scenario))
	fmt.Fprintf(&r, "Figures are means of %d seeds from %d, with the lowest seed's in brackets. The optimum is lexicographic max-min, with the same floor.\n", result.Seeds, result.Seed)
	r.WriteString("COUNT's error is its relative standard error over one second, for the mean query, worked out from the keep rates.\n")
	r.WriteString("A policy has recovered from a change once 95% of queries are above 0.9 of their optimum, and stay there.\n")
	for _, part := range []struct {
		title, plot string
		scores      []simulation.Score
	}{
		{"Without a decoding cost", "response.png", result.WithoutDecoding},
		{fmt.Sprintf("With decoding as %.3g%% of all demand", 100*result.Scenario.DecodeShare), "response-decoding.png", result.WithDecoding},
	} {
		if len(part.scores) == 0 {
			continue
		}
		fmt.Fprintf(&r, "\n## %s\n", part.title)
		scoreTable(&r, part.scores)
		recoveryTable(&r, result, part.scores)
		fmt.Fprintf(&r, "\n![The response to each change](%s)\n", part.plot)
		if err := responseChart(part.title, part.scores).Save(filepath.Join(o.Out, part.plot)); err != nil {
			return err
		}
	}
	return publish(o, fairnessSummary{"fairness", result}, r.String())
}

func scoreTable(r *strings.Builder, scores []simulation.Score) {
	beginTable(r, "policy", "worst SIC ÷ the optimum's", "5th percentile of SIC ÷ optimum", "worst SIC", "mean SIC", "Jain's index", "COUNT's error")
	for _, s := range scores {
		fmt.Fprintf(r, "| %s | %.3f (%.3f) | %.3f (%.3f) | %.3f | %.3f | %.3f | %.2f%% |\n",
			s.Policy, s.Worst, s.WorstLeast, s.Fifth, s.FifthLeast, s.WorstSIC, s.MeanSIC, s.Jain, 100*s.CountError)
	}
}

func recoveryTable(r *strings.Builder, result *simulation.OptimalityResult, scores []simulation.Score) {
	headings, changes := []string{"time to recover, median seed (slowest)"}, []string{"from the start"}
	for _, s := range scores {
		headings = append(headings, s.Policy)
	}
	for _, e := range result.Scenario.Events {
		switch e.Kind {
		case "partition":
			changes = append(changes, fmt.Sprintf("%.3g%% of sites lose gossip with the rest", 100*e.Share))
		case "heal":
			changes = append(changes, "gossip is back")
		default:
			changes = append(changes, fmt.Sprintf("%.3g%% of %s go to %g× their rate", 100*e.Share, e.Kind, e.Factor))
		}
	}
	beginTable(r, headings...)
	for i, change := range changes {
		fmt.Fprintf(r, "| %s |", change)
		for _, s := range scores {
			switch response := s.Responses[i]; {
			case response.Recovered == 0:
				r.WriteString(" never |")
			case response.MedianSeconds == nil:
				fmt.Fprintf(r, " never in %d of %d seeds |", result.Seeds-response.Recovered, result.Seeds)
			case response.SlowestSeconds == nil:
				fmt.Fprintf(r, " %g s (never in %d of %d seeds) |", *response.MedianSeconds, result.Seeds-response.Recovered, result.Seeds)
			default:
				fmt.Fprintf(r, " %g s (%g s) |", *response.MedianSeconds, *response.SlowestSeconds)
			}
		}
		r.WriteString("\n")
	}
}

func responseChart(title string, scores []simulation.Score) chart.Chart {
	const roundSeconds, recovered = 0.25, 0.9
	c := chart.Chart{Title: title + ": the median seed", X: "time, and what changed", Y: "5th percentile of SIC ÷ optimum", Lines: true, Goal: recovered}
	for i, s := range scores {
		at := 0.0
		for _, response := range s.Responses {
			if i == 0 {
				c.Labels = append(c.Labels, chart.Label{At: at, Text: fmt.Sprintf("%g s: %s", at, response.Event)})
			}
			for _, share := range response.Curve {
				plotPoint(&c, s.Policy, at, share)
				at += roundSeconds
			}
		}
	}
	return c
}
