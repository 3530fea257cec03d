// Package experiments holds the demo and the published evaluations, for
// `weir demo` and `weir experiment`.
//
// Those on real nodes start the calling program as `weir node`, so it must be a whole
// weir, whose main calls cmd.Main. They use only this machine, and leave nothing
// running. Every figure that they report was measured in that run.
package experiments

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

// Experiment names an evaluation.
type Experiment struct {
	// Name is what Run takes.
	Name string
	// Shows says in a few words what it measures.
	Shows string

	takesScenario bool
	run           func(ctx context.Context, o Options) error
}

// List returns the experiments.
func List() []Experiment {
	return []Experiment{
		{"planetlab", "each query's SIC under each policy: 100 queries on three overloaded nodes (7 minutes)", false, runPlanetLab},
		{"nat", "the same over PlanetLab's round trips, with loss, and two sites behind NAT (8 minutes, as root)", false, runNAT},
		{"optimum", "the worst query's SIC beside the optimum, on 3 real nodes and then 18 (3 minutes)", false, runOptimum},
		{"overload", "delay, memory and rows processed on one node at up to 100 times its capacity (3 minutes)", false, runOverload},
		{"overhead", "the CPU of SIC accounting when nothing is shed, and of idle queries (3 minutes)", false, runOverhead},
		{"recovery", "the time to recover a word count from a crash, by strategy, rate and checkpoint interval (5 minutes)", false, runRecovery},
		{"checkpoint", "what checkpoints of 1 GB of state cost in throughput, delay and disk (6 minutes, and 8 GB of memory)", false, runCheckpoint},
		{"rescale", "the delay of results while 100 MB of state moves, and the speed-up of a join and of sessions (2 minutes)", false, runRescale},
		{"fairness", "each policy beside the exact optimum, and after steps in load, on 18 simulated sites", true, runFairness},
		{"scalability", "stability and gossip at up to 1,000 simulated sites, and the time of a round", true, runScalability},
		{"accuracy", "SIC against the error of six queries' results, on four kinds of data", false, runAccuracy},
		{"margins", "the bias of estimates, and how often MARGIN holds the true value", false, runMargins},
		{"elastic", "SIC and nodes while a real site grows under 4 and 24 times its load, and shrinks again (3 minutes)", false, runElastic},
		{"ds2", "the steps to the least parallelism that keeps up, on Nexmark and word count, real and simulated (6 minutes)", false, runDS2},
		{"linear-road", "the most Linear Road expressways that this machine serves, and a site that grows as their load rises (up to 15 minutes)", false, runLinearRoad},
		{"autoscale", "rows shed and node-hours under each scaling policy, on recorded arrival rates, simulated", false, runAutoscale},
		{"placement", "response time under each placement strategy, on generated applications and on real nodes (3 minutes)", false, runPlacement},
	}
}

// Options are those of `weir experiment`.
type Options struct {
	// Traces is the folder of public data. If it is empty, data is generated where it can be.
	Traces string
	// Out is the folder to write to. Run creates it.
	Out string
	// Seed picks the generated data and the simulated federations.
	Seed uint64
	// Duration, if set, is how long to measure real nodes for, in all.
	Duration time.Duration
	// Shedder, if set, is the one policy that planetlab, nat, optimum, overload and overhead
	// measure. The simulator runs it beside the built-in ones, and the rest ignore it.
	Shedder string
	// Scenario, if set, is the file that describes the federation to simulate.
	Scenario string
	// Report takes a copy of the report, and Log what is going on. Either may be nil.
	Report, Log io.Writer
}

// ErrNoScenario is wrapped by the error for a scenario that an experiment has no use for.
var ErrNoScenario = errors.New("takes no --scenario: only fairness and scalability do")

// Run runs an experiment, and writes summary.json, report.md and its plots.
func Run(ctx context.Context, name string, o Options) error {
	o.Report, o.Log = cmp.Or(o.Report, io.Discard), cmp.Or(o.Log, io.Discard)
	for _, e := range List() {
		if e.Name != name {
			continue
		}
		if o.Scenario != "" && !e.takesScenario {
			return fmt.Errorf("experiment %s %w", name, ErrNoScenario)
		}
		if err := os.MkdirAll(o.Out, 0o750); err != nil {
			return fmt.Errorf("cannot create the folder for results (%w): choose another with --out", err)
		}
		return e.run(ctx, o)
	}
	return fmt.Errorf("there is no experiment %q", name)
}

func (o Options) policies() []string {
	if o.Shedder != "" {
		return []string{o.Shedder}
	}
	return []string{"random", "themis", "fair"}
}

func (o Options) logf(format string, args ...any) { fmt.Fprintf(o.Log, format+"\n", args...) }

// pause waits for d, unless ctx ends first.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
