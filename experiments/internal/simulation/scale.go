package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir-stream/weir/internal/wan"
	"github.com/weir-stream/weir/sic"
)

// ScaleResult shows how policies hold up as the federation grows and as gossip
// worsens. Its runs have no decoding cost and no events.
type ScaleResult struct {
	Scenario Scenario   `json:"scenario"`
	Seed     uint64     `json:"seed"`
	Seeds    int        `json:"seeds"`
	Sizes    []ScaleRow `json:"sizes"`    // more sites, with as many queries for each
	Networks []ScaleRow `json:"networks"` // the scenario's sites, with other delays, losses and jitter
}

// ScaleRow is one policy in one setting. Figures are means over the seeds.
type ScaleRow struct {
	Setting string `json:"setting"`
	Sites   int    `json:"sites"`
	Queries int    `json:"queries"`
	Policy  string `json:"policy"`

	WorstSIC float64 `json:"worst_sic"`
	MeanSIC  float64 `json:"mean_sic"`
	Jain     float64 `json:"jain"`
	Worst    float64 `json:"worst_of_optimum,omitempty"` // absent above 400 sites
	// Swing measures stability: for 95% of queries, SIC's standard deviation from
	// round to round is at most this share of its mean.
	Swing     float64 `json:"swing"`
	ReportAge float64 `json:"report_age_rounds"`

	// Gossip received in a second: parts and reports as encoded, round numbers, and
	// 8 bytes to name each query and site. A transport's framing, signatures and
	// duplicates come on top.
	BytesPerNode   float64 `json:"bytes_per_node"`
	BytesMost      float64 `json:"bytes_busiest_node"`
	QueriesPerNode float64 `json:"queries_per_node"` // that it takes part in
	BytesPerQuery  float64 `json:"bytes_per_query"`  // BytesPerNode ÷ QueriesPerNode
	// TopicOnlyBytesPerNode is what a node would receive if every report went on its
	// home's topic, and none straight to its hosts.
	TopicOnlyBytesPerNode float64 `json:"topic_only_bytes_per_node"`
}

// Scale runs the policies at up to 1,000 sites, and over worse networks. With a
// traces folder it adds PlanetLab's delays to the scenario's. The default is 1 seed.
func Scale(ctx context.Context, o Options) (*ScaleResult, error) {
	return scale(ctx, o, []int{100, 300, 1000})
}

// A setting is a variation on a scenario.
type setting struct {
	name     string
	scenario Scenario
	trips    roundTrips
}

func scale(ctx context.Context, o Options, sizes []int) (*ScaleResult, error) {
	s, err := o.complete(1)
	if err != nil {
		return nil, err
	}
	if len(s.Groups) > 0 || len(s.SiteOverloads) > 0 {
		return nil, errors.New("a scenario with groups or site_overloads has a fixed size: leave them out to scale it")
	}
	s.DecodeShare, s.Events = 0, nil
	vary := func(name string, change func(*Scenario)) setting {
		varied := s
		change(&varied)
		return setting{name: name, scenario: varied}
	}
	grown := []setting{{name: fmt.Sprint(s.Sites, " sites"), scenario: s}}
	for _, n := range sizes {
		if n > s.Sites {
			grown = append(grown, vary(fmt.Sprint(n, " sites"), func(v *Scenario) { v.Sites, v.Queries = n, s.Queries*n/s.Sites }))
		}
	}
	networks := []setting{
		vary("no delay", func(v *Scenario) { v.DelayMS = 0 }),
		vary("500 ms delay", func(v *Scenario) { v.DelayMS = 500 }),
		vary("1 s delay", func(v *Scenario) { v.DelayMS = 1000 }),
		vary("30% lost", func(v *Scenario) { v.Loss = 0.3 }),
		vary("all lost", func(v *Scenario) { v.Loss = 1 }),
		vary("10% jitter", func(v *Scenario) { v.Jitter = 0.1 }),
	}
	if o.Traces != "" {
		trips, err := wan.ReadRoundTrips(o.Traces)
		if err != nil {
			return nil, err
		}
		largest := grown[len(grown)-1]
		grown = append(grown, setting{largest.name + ", PlanetLab", largest.scenario, trips})
		networks = append(networks, setting{"PlanetLab", s, trips})
	}
	result := &ScaleResult{Scenario: s, Seed: o.Seed, Seeds: o.Seeds}
	if result.Sizes, err = scaleRows(ctx, o, grown); err != nil {
		return nil, err
	}
	if result.Networks, err = scaleRows(ctx, o, networks); err != nil {
		return nil, err
	}
	return result, nil
}

func scaleRows(ctx context.Context, o Options, settings []setting) ([]ScaleRow, error) {
	var all []ScaleRow
	for _, set := range settings {
		s := &set.scenario
		if err := s.validate(); err != nil {
			return nil, fmt.Errorf("%s: %w", set.name, err)
		}
		rows := make([]ScaleRow, len(o.Policies))
		for i, policy := range o.Policies {
			rows[i] = ScaleRow{Setting: set.name, Sites: s.Sites, Queries: s.Queries, Policy: policy}
		}
		err := o.each(ctx, s, set.trips, func(policy int, t *trial, out *outcome) { rows[policy].add(t, out, 1/float64(o.Seeds)) })
		if err != nil {
			return nil, fmt.Errorf("%s: %w", set.name, err)
		}
		all = append(all, rows...)
	}
	return all, nil
}

// add counts one seed, which has the given part in the means.
func (r *ScaleRow) add(t *trial, o *outcome, part float64) {
	shares := t.shares(o.sic)
	r.WorstSIC += part * slices.Min(shares)
	r.MeanSIC += part * mean(o.sic)
	r.Jain += part * sic.Jain(shares)
	if optimum := t.phases[0].optimum; optimum != nil {
		r.Worst += part * slices.Min(shares) / slices.Min(t.shares(optimum))
	}
	r.Swing += part * o.swing
	r.ReportAge += part * o.age
	r.BytesPerNode += part * mean(o.bytes)
	r.TopicOnlyBytesPerNode += part * mean(o.topicOnly)
	r.BytesMost += part * slices.Max(o.bytes)
	r.QueriesPerNode += part * mean(o.queries)
	r.BytesPerQuery = r.BytesPerNode / r.QueriesPerNode
}
