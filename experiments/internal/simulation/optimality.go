package simulation

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/weir-stream/weir/sic"
)

// recovered is the share of its optimum above which a query counts as back.
const recovered = 0.9

// OptimalityResult compares policies with the exact optimum.
type OptimalityResult struct {
	Scenario        Scenario `json:"scenario"`
	Seed            uint64   `json:"seed"`
	Seeds           int      `json:"seeds"`
	WithoutDecoding []Score  `json:"without_decoding"`
	WithDecoding    []Score  `json:"with_decoding,omitempty"` // absent if the scenario's decode_share is 0
}

// Score is how one policy did. Each query's SIC is its mean over the measured
// seconds. Figures are means over the seeds, and those named Least the lowest seed's.
type Score struct {
	Policy   string  `json:"policy"`
	WorstSIC float64 `json:"worst_sic"` // the lowest SIC ÷ weight
	MeanSIC  float64 `json:"mean_sic"`
	Jain     float64 `json:"jain"`

	// Worst is WorstSIC ÷ the optimum's. 95% of queries get at least Fifth of their own optimum.
	Worst      float64 `json:"worst_of_optimum"`
	WorstLeast float64 `json:"worst_of_optimum_least"`
	Fifth      float64 `json:"fifth_percentile_of_optimum"`
	FifthLeast float64 `json:"fifth_percentile_of_optimum_least"`

	// CountError is the relative standard error of COUNT(*) over one second, for
	// the mean query, worked out from the keep rates.
	CountError float64 `json:"count_error"`

	Responses []Response `json:"responses"` // to the start, and then to each event
}

// Response is how a policy followed one change. It has recovered once 95% of
// queries are above 0.9 of their optimum, and stay so until the next change.
type Response struct {
	Event     string `json:"event"`
	Recovered int    `json:"recovered_seeds"`
	// The time to recover, or nil if that seed never did.
	MedianSeconds  *float64 `json:"median_seconds"`
	SlowestSeconds *float64 `json:"slowest_seconds"`
	// Curve is, for each round of 250 ms, the median seed's 5th percentile of SIC ÷ optimum.
	Curve []float64 `json:"curve"`
}

// Optimality runs the policies without a decoding cost and with one. The default
// is 20 seeds.
func Optimality(ctx context.Context, o Options) (*OptimalityResult, error) {
	s, err := o.complete(20)
	if err != nil {
		return nil, err
	}
	if !s.solvable() {
		return nil, fmt.Errorf("the exact optimum is limited to %d sites and decoded tables in all: use fewer, or a decode_share of 0", maxBorder)
	}
	result := &OptimalityResult{Scenario: s, Seed: o.Seed, Seeds: o.Seeds}
	if s.DecodeShare > 0 {
		if result.WithDecoding, err = score(ctx, &s, o); err != nil {
			return nil, err
		}
	}
	s.DecodeShare = 0
	if result.WithoutDecoding, err = score(ctx, &s, o); err != nil {
		return nil, err
	}
	return result, nil
}

func score(ctx context.Context, s *Scenario, o Options) ([]Score, error) {
	scores := make([]Score, len(o.Policies))
	for i, policy := range o.Policies {
		scores[i] = Score{Policy: policy, WorstLeast: math.Inf(1), FifthLeast: math.Inf(1)}
	}
	outcomes := make([][]*outcome, len(scores))
	err := o.each(ctx, s, nil, func(policy int, t *trial, out *outcome) {
		scores[policy].add(t, out, 1/float64(o.Seeds))
		outcomes[policy] = append(outcomes[policy], out)
	})
	if err != nil {
		return nil, err
	}
	for i := range scores {
		scores[i].Responses = []Response{respond("start", 0, outcomes[i])}
		for k, e := range s.Events {
			scores[i].Responses = append(scores[i].Responses, respond(e.Kind, k+1, outcomes[i]))
		}
	}
	return scores, nil
}

// add counts one seed, which has the given part in the means.
func (s *Score) add(t *trial, o *outcome, part float64) {
	optimum, shares := t.phases[0].optimum, t.shares(o.sic)
	worst := slices.Min(shares) / slices.Min(t.shares(optimum))
	fifth := quantile(floats.DivTo(make([]float64, len(optimum)), o.sic, optimum), 0.05)
	s.WorstSIC += part * slices.Min(shares)
	s.MeanSIC += part * mean(o.sic)
	s.Jain += part * sic.Jain(shares)
	s.Worst, s.WorstLeast = s.Worst+part*worst, min(s.WorstLeast, worst)
	s.Fifth, s.FifthLeast = s.Fifth+part*fifth, min(s.FifthLeast, fifth)
	s.CountError += part * o.countError
}

func respond(event string, phase int, outcomes []*outcome) Response {
	r := Response{Event: event}
	times := make([]float64, len(outcomes))
	for i, o := range outcomes {
		if times[i] = recovery(o.progress[phase]); !math.IsInf(times[i], 1) {
			r.Recovered++
		}
	}
	finite := func(x float64) *float64 {
		if math.IsInf(x, 1) {
			return nil
		}
		return &x
	}
	r.MedianSeconds, r.SlowestSeconds = finite(quantile(times, 0.5)), finite(slices.Max(times))
	seeds := make([]float64, len(outcomes))
	for round := range outcomes[0].progress[phase] {
		for i, o := range outcomes {
			seeds[i] = o.progress[phase][round]
		}
		r.Curve = append(r.Curve, quantile(seeds, 0.5))
	}
	return r
}

// recovery returns the time at the end of the first round from which progress
// stays recovered, or +Inf.
func recovery(progress []float64) float64 {
	from := len(progress)
	for from > 0 && progress[from-1] > recovered {
		from--
	}
	if from == len(progress) {
		return math.Inf(1)
	}
	return float64(from+1) * roundSeconds
}
