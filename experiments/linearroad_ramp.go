package experiments

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/linearroad"
)

const (
	rampCores = 0.2
	rampNodes = 5
	// rampPeak is the nodes that the ramp's peak needs at the probe's cost, which is less than that of paced rows.
	rampPeak = 1.05
)

// roadRamp is a load that rises to the peak rate and stays there. Two sites of small nodes
// take it at the same time: one that may grow, and one that has a single node.
type roadRamp struct {
	Expressways int      `json:"expressways"`
	Growing     rampSite `json:"growing"`
	Single      rampSite `json:"single"`
}

type rampSite struct {
	Seconds []rampSecond `json:"seconds"`
	// Delays is 0 for a second whose answers had not come by the end.
	Delays []float64             `json:"delays"`
	Start  time.Time             `json:"start"`
	Events []client.ScalingEvent `json:"events"`
	// Due counts the tolls and balances that were asked for, and Answers those that came.
	Due     int64 `json:"due"`
	Answers int64 `json:"answers"`
}

type rampSecond struct {
	Rows int64 `json:"rows"`
	// Hosts counts the nodes that hold some of the operators' state.
	Hosts int `json:"hosts"`
	client.Figures
}

func (r *roadRamp) run(ctx context.Context, o Options, seconds int) error {
	follow := func(site *rampSite, nodes int) error {
		return withRoad(ctx, func(ctx context.Context, c *cluster.Cluster) error {
			n, err := addScalingSite(ctx, c, rampCores, nodes)
			if err != nil {
				return err
			}
			return site.run(ctx, o, n, r.Expressways, seconds)
		})
	}
	var single sync.WaitGroup
	var errSingle error
	single.Go(func() { errSingle = follow(&r.Single, 1) })
	err := follow(&r.Growing, rampNodes)
	single.Wait()
	return cmp.Or(err, errSingle)
}

// run lets the load rise for two thirds of the time.
func (s *rampSite) run(ctx context.Context, o Options, n *cluster.Node, expressways, seconds int) error {
	d, err := startDrive(ctx, n, linearroad.NewTraffic(o.Seed, expressways), "auto")
	if err != nil {
		return err
	}
	rate := func(second int) int { return min(linearroad.PeakRate, linearroad.PeakRate*(second+1)*3/(2*seconds)) }
	var sent int64
	err = d.play(ctx, seconds, resultPatience, rate, func() error {
		rows := d.traffic.Rows - sent
		if sent = d.traffic.Rows; len(s.Seconds) == seconds {
			return nil
		}
		return s.sample(ctx, o, n, rows)
	})
	if errors.Is(err, errUnanswered) {
		err = nil // The report says how many came.
	}
	_, errWhole := d.checkWhole(ctx)
	s.Answers, _, _ = d.progress()
	s.Start, s.Delays, s.Due = d.start, d.delaySeconds(), d.traffic.Due
	return cmp.Or(errWhole, err)
}

func (s *rampSite) sample(ctx context.Context, o Options, n *cluster.Node, rows int64) error {
	status, err := n.Scaling(ctx)
	if err != nil {
		return err
	}
	q, err := queryNamed(ctx, n, "answers")
	hosts := map[string]bool{}
	for _, operator := range q.Operators {
		for _, instance := range operator.Instances {
			hosts[instance.Node] = true
		}
	}
	second := rampSecond{Rows: rows, Hosts: len(hosts)}
	if status.Figures != nil {
		second.Figures = *status.Figures
	}
	s.Seconds = append(s.Seconds, second)
	for _, e := range status.Events {
		if e.Kind == client.Decided && e.From != e.To && (len(s.Events) == 0 || e.Time.After(s.Events[len(s.Events)-1].Time)) {
			s.Events = append(s.Events, e)
			o.logf("at %d s, from %d to %d: %s", len(s.Seconds), e.From, e.To, e.Reason)
		}
	}
	return err
}
