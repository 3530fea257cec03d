package experiments

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/linearroad"
	"github.com/weir-stream/weir/internal/machine"
)

const (
	// roadDeadline is the benchmark's limit on the delay of an answer.
	roadDeadline = 5 * time.Second
	// roadDrift is how much later answers may be at the end of a trial than at its start.
	roadDrift = time.Second
	// roadPreload is the seconds of traffic that put every car on the road, with one to spare.
	roadPreload = linearroad.Round + 1
	// roadProbe is the expressways of the run that gives the search its first guess.
	roadProbe = 30
)

type roadSummary struct {
	Experiment string  `json:"experiment"`
	Cores      float64 `json:"cores"`
	// Most is the most expressways that passed a trial, and Failed the fewest that did not, or 0.
	Most   int         `json:"most_expressways"`
	Failed int         `json:"fewest_failed"`
	Trials []roadTrial `json:"trials"`
	Ramp   roadRamp    `json:"ramp"`
}

// roadTrial is one node with the whole machine, at the peak rate.
type roadTrial struct {
	Expressways int `json:"expressways"`
	// Failure is empty if it passed.
	Failure string `json:"failure"`
	// Delays holds the seconds that each second's slowest answer took.
	Delays []float64 `json:"delays"`
	// NodeCores and DriverCores are the CPU of the node, and of the generator with the reader of answers.
	NodeCores   float64 `json:"node_cores"`
	DriverCores float64 `json:"driver_cores"`
	StateBytes  int64   `json:"state_bytes"`
	MemoryBytes int64   `json:"memory_bytes"`
}

func runLinearRoad(ctx context.Context, o Options) error {
	// The search has four parts of the time at most, and the ramp one.
	part, err := o.split(15*time.Minute, 5, 20*time.Second)
	if err != nil {
		return err
	}
	searchEnd := time.Now().Add(4 * part)
	s := roadSummary{Experiment: "linear-road", Cores: machine.Cores()}
	var guess float64
	err = withRoad(ctx, func(ctx context.Context, c *cluster.Cluster) (err error) {
		guess, s.Ramp.Expressways, err = probeRoad(ctx, c, o.Seed)
		return err
	})
	if err != nil {
		return err
	}
	if err := s.search(ctx, o, max(1, int(guess)), min(max(int(part.Seconds())/6, 8), 60), searchEnd); err != nil {
		return err
	}
	o.logf("the load of %d expressways rises on two sites of small nodes, of which one may grow", s.Ramp.Expressways)
	if err := s.Ramp.run(ctx, o, int(part.Seconds())); err != nil {
		return err
	}
	if err := s.plot(o.Out); err != nil {
		return err
	}
	return publish(o, s, s.report())
}

// startPeak starts a node with the whole machine. Its traffic begins half-way through a minute,
// so that tolls, which go by the minute before, are charged from the end of the preload.
func startPeak(ctx context.Context, c *cluster.Cluster, seed uint64, expressways, parallelism int) (*roadDrive, error) {
	n, err := c.Add(ctx, "road")
	if err != nil {
		return nil, err
	}
	traffic := linearroad.NewTraffic(seed, expressways)
	traffic.Second = 60 - linearroad.Round
	// Left to itself, the node would take the preload for an overload, and be moving state when the trial begins.
	return startDrive(ctx, n, traffic, strconv.Itoa(parallelism))
}

// roadParallelism gives each operator an instance for each core, within the limit of the option.
func roadParallelism() int { return min(max(1, int(machine.Cores())), 32) }

// probeRoad times a round of traffic that is not paced, on one instance. It returns the expressways
// that the machine might serve, and those that the ramp should have.
func probeRoad(ctx context.Context, c *cluster.Cluster, seed uint64) (most float64, forRamp int, err error) {
	const patience, caution = 3 * time.Minute, 0.8
	d, err := startPeak(ctx, c, seed, roadProbe, 1)
	if err != nil {
		return 0, 0, err
	}
	if _, err := d.preload(ctx, roadPreload, patience); err != nil {
		return 0, 0, err
	}
	before, errBefore := d.node.Self(ctx)
	took, err := d.preload(ctx, linearroad.Round, patience)
	after, errAfter := d.node.Self(ctx)
	coresEach := (after.CPUSeconds - before.CPUSeconds) / (roadProbe * linearroad.Round)
	return caution * roadProbe * linearroad.Round / took.Seconds(), max(1, int(rampPeak*rampCores/coresEach)), cmp.Or(err, errBefore, errAfter)
}

// search runs trials until it knows the most expressways to 5%, or another would not end in time.
func (s *roadSummary) search(ctx context.Context, o Options, expressways, seconds int, end time.Time) error {
	for longest := time.Duration(0); expressways > s.Most && (s.Most == 0 || time.Until(end) > longest); expressways = s.next() {
		trial, began := roadTrial{Expressways: expressways}, time.Now()
		err := withRoad(ctx, func(ctx context.Context, c *cluster.Cluster) error { return trial.run(ctx, c, o.Seed, seconds) })
		if err != nil {
			return err
		}
		o.logf("%d expressways: %s", expressways, cmp.Or(trial.Failure, "passed"))
		if s.Trials, longest = append(s.Trials, trial), max(longest, time.Since(began)); trial.Failure == "" {
			s.Most = expressways
		} else {
			s.Failed = expressways
		}
	}
	return nil
}

// next returns the expressways to try, which are no more than Most once the search is over.
func (s *roadSummary) next() int {
	switch {
	case s.Failed == 0:
		return s.Most*6/5 + 1
	case s.Most == 0:
		return s.Failed * 4 / 5
	case s.Failed*100 <= s.Most*105:
		return s.Most
	}
	return (s.Most + s.Failed) / 2
}

// run returns an error only if the trial could not be held. A query that fails, as for want of memory, is a failure.
func (t *roadTrial) run(ctx context.Context, c *cluster.Cluster, seed uint64, seconds int) error {
	d, err := startPeak(ctx, c, seed, t.Expressways, roadParallelism())
	if err != nil {
		return err
	}
	if err := t.hold(ctx, d, seconds); err != nil {
		t.Failure = err.Error()
	}
	return ctx.Err()
}

func (t *roadTrial) hold(ctx context.Context, d *roadDrive, seconds int) error {
	// Every car is new in the first round, which therefore costs more than later ones.
	if _, err := d.preload(ctx, roadPreload, 2*roadPreload*time.Second); err != nil {
		return fmt.Errorf("while cars fill the road, %w", err)
	}
	began, driver := time.Now(), machine.CPUTime()
	before, err := d.node.Self(ctx)
	if err != nil {
		return err
	}
	checkDelay := func() error {
		_, slowest, err := d.progress()
		if slowest > roadDeadline {
			return fmt.Errorf("an answer took %.1f s", slowest.Seconds())
		}
		return err
	}
	err = d.play(ctx, seconds, roadDeadline, func(int) int { return linearroad.PeakRate }, checkDelay)
	after, errAfter := d.node.Self(ctx)
	took := time.Since(began).Seconds()
	t.Delays, t.MemoryBytes = d.delaySeconds(), after.MemoryBytes
	t.NodeCores, t.DriverCores = max(0, after.CPUSeconds-before.CPUSeconds)/took, (machine.CPUTime()-driver).Seconds()/took
	var errWhole error
	t.StateBytes, errWhole = d.checkWhole(ctx)
	return cmp.Or(errWhole, err, checkDelay(), errAfter, checkDrift(t.Delays))
}

var errFallingBehind = errors.New("answers were in time, but later and later")

// checkDrift catches an overload that is too slight to reach the deadline within the trial.
func checkDrift(delays []float64) error {
	third := max(1, len(delays)/3)
	if slices.Min(delays[len(delays)-third:])-slices.Min(delays[:third]) > roadDrift.Seconds() {
		return errFallingBehind
	}
	return nil
}
