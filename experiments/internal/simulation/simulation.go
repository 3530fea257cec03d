// Package simulation runs the real shedding policies on a model federation, in
// virtual time, and compares them with the exact optimum.
//
// The model is a fluid: a keep rate costs and yields in proportion, and SIC is
// what the keep rates imply. Sites decide every 250 ms, each on its own beat, and
// exchange the real encodings over links that delay, lose and partition. Only
// gossip crosses those links, so a partition takes away knowledge but no rows.
//
// The same options give the same results. Nothing here starts a goroutine or
// reads a clock.
package simulation

import (
	"cmp"
	"context"
	"fmt"

	"github.com/weir-stream/weir/shedding"
)

// Options says what to simulate. The zero value is the published experiment.
type Options struct {
	Seed     uint64   // the first seed
	Seeds    int      // how many; 0 means the experiment's default
	Policies []string // registered names; none means random, themis and fair
	Scenario string   // the path of a scenario file; "" means the standard one
	Traces   string   // the folder that holds latency/; "" leaves out PlanetLab's delays
}

// complete fills in the defaults, checks the options and reads the scenario.
func (o *Options) complete(seeds int) (Scenario, error) {
	if o.Seeds = cmp.Or(o.Seeds, seeds); o.Seeds < 1 || o.Seeds > 1000 {
		return Scenario{}, fmt.Errorf("the number of seeds is %d: it must be from 1 to 1000", o.Seeds)
	}
	if len(o.Policies) == 0 {
		o.Policies = []string{"random", "themis", "fair"}
	}
	for _, name := range o.Policies {
		if _, err := shedding.NewPolicy(name); err != nil {
			return Scenario{}, err
		}
	}
	return LoadScenario(o.Scenario)
}

// each runs every policy on every seed.
func (o *Options) each(ctx context.Context, s *Scenario, trips roundTrips, visit func(policy int, t *trial, out *outcome)) error {
	for i := range o.Seeds {
		seed := o.Seed + uint64(i)
		t, err := newTrial(s, seed, trips)
		if err != nil {
			return fmt.Errorf("seed %d: %w", seed, err)
		}
		for policy, name := range o.Policies {
			out, err := t.run(ctx, name)
			if err != nil {
				return err
			}
			visit(policy, t, out)
		}
	}
	return nil
}
