package experiments

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/weir-stream/weir/experiments/internal/dataflow"
)

// The controllers that are simulated. The last two are a site's policies.
const (
	ds2Model  = "DS2's model"
	stepwise  = "Dhalion-like"
	ds2Policy = "ds2"
)

func simulatedControllers() []string { return []string{ds2Model, ds2Policy, byThreshold, stepwise} }

// simulatedSizes are the instances that a workload's rows would fill, if nothing were lost by dividing them.
func simulatedSizes() []float64 { return []float64{3, 6, 12, 24} }

// simulatedCase is one controller on one workload, from one start.
type simulatedCase struct {
	Workload   string  `json:"workload"`
	Size       float64 `json:"size"`
	Controller string  `json:"controller"`
	Start      []int   `json:"start"`
	Least      []int   `json:"least"`
	dataflow.Outcome
}

func newController(name string, operators int) (dataflow.Controller, error) {
	switch name {
	case ds2Model:
		return dataflow.Model(), nil
	case stepwise:
		return dataflow.Stepwise(), nil
	}
	return dataflow.Policy(name, operators)
}

// startsAround returns one instance of each operator, and half, twice and three times the least.
func startsAround(least []int) (starts [][]int) {
	const most = 128
	for _, factor := range []float64{0, 0.5, 2, 3} {
		start := make([]int, len(least))
		for i, p := range least {
			start[i] = min(max(int(factor*float64(p)), 1), most)
		}
		if !slices.Equal(start, least) {
			starts = append(starts, start)
		}
	}
	return slices.CompactFunc(starts, slices.Equal)
}

// simulate leaves out the loads with which no parallelism keeps up.
func (s *ds2Summary) simulate(ctx context.Context) error {
	const draws = 3
	random := rand.New(rand.NewPCG(s.Seed, 0))
	for _, t := range s.Workloads {
		for _, size := range slices.Repeat(simulatedSizes(), draws) {
			// A load falls anywhere between two whole numbers of instances.
			job := dataflow.NewJob(t.Query, size+random.Float64()-0.5, random)
			least := job.Least()
			for _, start := range startsAround(least) {
				for _, name := range simulatedControllers() {
					control, err := newController(name, len(least))
					if err != nil {
						return err
					}
					s.Simulated = append(s.Simulated, simulatedCase{t.Name, size, name, start, least, job.Run(control, start, random)})
				}
			}
		}
	}
	return ctx.Err()
}
