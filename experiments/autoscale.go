package experiments

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/weir-stream/weir/experiments/internal/elastic"
	"github.com/weir-stream/weir/experiments/internal/traces"
	"github.com/weir-stream/weir/scaling"
)

const (
	autoscaleMeanNodes = 10
	// The last two are the proactive policy with another forecast in place of its own.
	byThreshold     = "threshold"
	byDS2           = "ds2"
	byProactive     = "proactive"
	noForecast      = "no forecast"
	perfectForecast = "perfect forecast"
)

func autoscalePolicies() []string {
	return []string{byThreshold, byDS2, byProactive, noForecast, perfectForecast}
}

type autoscaleSummary struct {
	Experiment  string           `json:"experiment"`
	Seed        uint64           `json:"seed"`
	Data        string           `json:"data"`
	BootSeconds float64          `json:"boot_seconds"`
	Traces      []autoscaleTrace `json:"traces"`
	// Overall has the mean over the traces of shed share and wait, and the sum of the rest.
	Overall []autoscaleResult `json:"overall"`
}

// autoscaleTrace is the second half of a trace.
type autoscaleTrace struct {
	Name        string            `json:"name"`
	StepSeconds float64           `json:"step_seconds"`
	Days        float64           `json:"days"`
	MeanNodes   float64           `json:"mean_load_nodes"`
	PeakNodes   float64           `json:"peak_load_nodes"`
	Results     []autoscaleResult `json:"results"`

	load elastic.Load
}

type autoscaleResult struct {
	Policy string `json:"policy"`
	elastic.Result
}

func runAutoscale(ctx context.Context, o Options) error {
	s := autoscaleSummary{Experiment: "autoscale", Seed: o.Seed, BootSeconds: elastic.Boot.Seconds()}
	rates := traces.GeneratedRates(o.Seed)
	s.Data = "No --traces folder was given, so generated waves and bursts stand in for real arrival rates."
	if o.Traces != "" {
		var err error
		if rates, err = traces.Rates(o.Traces); err != nil {
			return err
		}
		s.Data = traces.RatesCredit
	}
	for _, rate := range rates {
		o.logf("replaying %s", rate.Name)
		trace := secondHalf(rate)
		if err := trace.replay(ctx); err != nil {
			return err
		}
		s.Traces = append(s.Traces, trace)
	}
	for i, policy := range autoscalePolicies() {
		all := autoscaleResult{Policy: policy}
		for _, trace := range s.Traces {
			r := trace.Results[i]
			all.Shed += r.Shed / float64(len(s.Traces))
			all.WaitMS += r.WaitMS / float64(len(s.Traces))
			all.NodeHours += r.NodeHours
			all.Rescales += r.Rescales
		}
		s.Overall = append(s.Overall, all)
	}
	if err := s.plot(o.Out); err != nil {
		return err
	}
	return publish(o, s, s.report())
}

// secondHalf scales a whole trace, and leaves out the half that the policies were tuned on.
func secondHalf(rate traces.Rate) autoscaleTrace {
	scale := autoscaleMeanNodes / stat.Mean(rate.Samples, nil)
	load := elastic.Load{Step: rate.Step}
	for _, sample := range rate.Samples[len(rate.Samples)/2:] {
		load.Samples = append(load.Samples, scale*sample)
	}
	return autoscaleTrace{
		Name: rate.Name, StepSeconds: rate.Step.Seconds(), Days: float64(load.Seconds()) / (24 * 3600),
		MeanNodes: stat.Mean(load.Samples, nil), PeakNodes: slices.Max(load.Samples), load: load,
	}
}

func (t *autoscaleTrace) replay(ctx context.Context) error {
	names := autoscalePolicies()
	t.Results = make([]autoscaleResult, len(names))
	errs := make([]error, len(names))
	var runs sync.WaitGroup
	for i, name := range names {
		policy, err := autoscalePolicy(name, t.load)
		if t.Results[i].Policy, errs[i] = name, err; err == nil {
			runs.Go(func() { t.Results[i].Result, errs[i] = elastic.Run(ctx, t.load, policy) })
		}
	}
	runs.Wait()
	if err := ctx.Err(); err != nil {
		return err
	}
	return errors.Join(errs...)
}

func autoscalePolicy(name string, load elastic.Load) (scaling.Policy, error) {
	switch name {
	case noForecast:
		return scaling.NewProactive(elastic.Limits(), func(recent float64) float64 { return recent })
	case perfectForecast:
		seer := &seer{load: load}
		var err error
		seer.policy, err = scaling.NewProactive(elastic.Limits(), seer.forecast)
		return seer, err
	}
	return scaling.NewPolicy(name, elastic.Limits())
}

// seer is the one policy that is shown the future.
type seer struct {
	policy scaling.Policy
	load   elastic.Load
	now    time.Duration
}

func (s *seer) Decide(o scaling.Observation) scaling.Decision {
	s.now = o.At
	return s.policy.Decide(o)
}

// forecast is the true mean of the seconds that the policy plans for: an eighth of a boot time, one boot time ahead.
func (s *seer) forecast(float64) (rate float64) {
	const seconds = int(elastic.Boot / 8 / time.Second)
	for i := range seconds {
		rate += s.load.At(int((s.now+elastic.Boot)/time.Second)+i) * elastic.RowsPerNode / float64(seconds)
	}
	return rate
}
