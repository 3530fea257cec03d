package experiments

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/weir-stream/weir/experiments/internal/overload"
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
)

const (
	// settling is the time that is not measured after a change of rate or policy.
	settling = 6 * time.Second
	// warmUp covers a deployment, and the second for which its queries wait.
	warmUp = 3 * time.Second
	// onTime is how soon after its window's end a result should come.
	onTime = 2 * time.Second
	// lastResults is how long after a phase its results are still waited for.
	lastResults = 3 * time.Second
)

// nodeSample is all nodes at one moment.
type nodeSample struct {
	at    time.Time
	nodes []client.Self
}

// phase is the time for which one policy was measured, with a sample for each second.
type phase struct {
	policy   string
	from, to time.Time
	samples  []nodeSample
}

// split returns the whole seconds of each of an experiment's equal parts.
func (o Options) split(usual time.Duration, parts int, shortest time.Duration) (time.Duration, error) {
	each := (cmp.Or(o.Duration, usual) / time.Duration(parts)).Truncate(time.Second)
	if each < shortest {
		return 0, fmt.Errorf("--duration is too short: it must be at least %s", shortest*time.Duration(parts))
	}
	return each, nil
}

// measure sets a policy, lets it settle, and samples the nodes. If each is set,
// it is called after every sample with the time since the first.
func measure(ctx context.Context, f *overload.Federation, policy string, length time.Duration, each func(time.Duration) error) (phase, error) {
	if err := cmp.Or(f.SetShedder(ctx, policy), pause(ctx, settling)); err != nil {
		return phase{}, err
	}
	from := time.Now().Truncate(time.Second).Add(time.Second)
	samples, err := watch(ctx, f, from, length, each)
	return phase{policy, from, from.Add(length), samples}, err
}

// watch samples the nodes once a second, at both ends of the time too.
func watch(ctx context.Context, f *overload.Federation, from time.Time, length time.Duration, each func(time.Duration) error) ([]nodeSample, error) {
	var samples []nodeSample
	for elapsed := time.Duration(0); elapsed <= length; elapsed += time.Second {
		if err := cmp.Or(pause(ctx, time.Until(from.Add(elapsed))), f.Results.Err()); err != nil {
			return nil, err
		}
		at := time.Now()
		nodes, err := f.Selves(ctx)
		if err == nil && each != nil {
			err = each(elapsed)
		}
		if err != nil {
			return nil, err
		}
		samples = append(samples, nodeSample{at, nodes})
	}
	return samples, nil
}

// twoSamples samples nodes after a wait, and again after length. Both fall in the
// middle of a tick, so that whole seconds of work lie between them.
func twoSamples(ctx context.Context, nodes []*cluster.Node, wait, length time.Duration) ([]nodeSample, error) {
	const offset = 545 * time.Millisecond
	from := time.Now().Add(wait).Truncate(time.Second).Add(offset)
	samples := []nodeSample{{at: from}, {at: from.Add(length)}}
	for i, sample := range samples {
		if err := pause(ctx, time.Until(sample.at)); err != nil {
			return nil, err
		}
		for _, n := range nodes {
			self, err := n.Self(ctx)
			if err != nil {
				return nil, err
			}
			samples[i].nodes = append(samples[i].nodes, self)
		}
	}
	return samples, nil
}

func megabytes(n client.Self) float64 { return float64(n.MemoryBytes) / (1 << 20) }

func readings(samples []nodeSample, node int, read func(client.Self) float64) []float64 {
	values := make([]float64, len(samples))
	for i, sample := range samples {
		values[i] = read(sample.nodes[node])
	}
	return values
}

// coresUsed returns a node's mean CPU between the first sample and the last.
func coresUsed(samples []nodeSample, node int) float64 {
	first, last := samples[0], samples[len(samples)-1]
	return (last.nodes[node].CPUSeconds - first.nodes[node].CPUSeconds) / last.at.Sub(first.at).Seconds()
}

// awaitWindows waits until each of the first so many queries has a window that ends after t, so
// that on a busy machine a late window is not taken for a lost one. It is no error if one never does.
func awaitWindows(ctx context.Context, results *overload.Recorder, queries int, t time.Time) error {
	for began := time.Now(); !results.Passed(queries, t) && time.Since(began) < resultPatience; {
		if err := cmp.Or(pause(ctx, pollPeriod), results.Err()); err != nil {
			return err
		}
	}
	return results.Err()
}

// calibration is a search for the rate at which the first queries have a given mean SIC.
type calibration struct {
	queries           int
	target, tolerance float64
	attempts          int
	trial             time.Duration
	setRate           func(ctx context.Context, rate int) error
}

// run starts from the rate that is set, and leaves the best that it found.
func (c calibration) run(ctx context.Context, o Options, results *overload.Recorder, rate int) error {
	// A machine's speed wanders, so each new rate is the mean of what the trials suggest.
	var suggested []float64
	for attempt := 1; ; attempt++ {
		from := time.Now().Add(settling)
		if err := cmp.Or(pause(ctx, settling+c.trial), awaitWindows(ctx, results, c.queries, from)); err != nil {
			return err
		}
		kept := 0.0
		for q := range c.queries {
			kept += overload.MeanSIC(results.Between(q, from, time.Now())) / float64(c.queries)
		}
		o.logf("calibrating: at a rate of %d, random keeps %.3f, and should keep %g", rate, kept, c.target)
		if math.Abs(kept/c.target-1) <= c.tolerance {
			return nil
		}
		if kept > 2*c.target || kept < c.target/2 || len(suggested) == 1 && attempt == 2 {
			// A trial that was far off says little of the next.
			suggested = nil
		}
		suggested = append(suggested, float64(rate)*max(kept/c.target, 0.1))
		rate = max(1, int(stat.Mean(suggested, nil)))
		if err := c.setRate(ctx, rate); err != nil || attempt == c.attempts {
			return err
		}
	}
}
