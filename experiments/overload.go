package experiments

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/weir-stream/weir/experiments/internal/overload"
	"github.com/weir-stream/weir/experiments/internal/traces"
)

const (
	overloadQueries = 100
	overloadCores   = 0.5
	// calmLoad is the share of full load before and after each overload, and between bursts.
	// It must still fit when a shared machine slows by a third.
	calmLoad = 0.6
	// referenceLoad keeps the reference node saturated however fast the machine gets.
	referenceLoad            = 2.5
	neverShed                = "WITH (max_lag = '24h')"
	calmSeconds              = 8
	burstSeconds, burstEvery = 2, 6
	// mostBursts keeps the schedule within a table's limit.
	mostBursts = 24
)

// surge is one overload. Its seconds count from the start of the schedule.
type surge struct {
	name     string
	from, to int
}

// fullLoad is what a node does when it is saturated but sheds nothing.
type fullLoad struct {
	RowsPerSecond float64 `json:"rows_per_second"`
	Cores         float64 `json:"cpu_used"`
}

// overloadRun holds what was seen of one schedule, by the second.
type overloadRun struct {
	full    fullLoad
	rates   []int
	surges  []surge
	origin  time.Time
	results *overload.Recorder
	samples []nodeSample
	// answers are the times that the API took to describe the node and list its queries.
	answers []time.Duration
	// reference is a second node, saturated throughout, that sheds nothing. A machine's
	// speed drifts, so rows are compared with what it took in the same seconds.
	reference        *overload.Federation
	referenceSamples []nodeSample
}

func runOverload(ctx context.Context, o Options) error {
	multiples := []int{1, 2, 10, 100}
	each, err := o.split(100*time.Second, len(multiples)+1, burstEvery*time.Second)
	if err != nil {
		return err
	}
	hosts, err := o.hosts(hostsPerSite)
	if err != nil {
		return err
	}
	var r overloadRun
	if r.full, err = findFullLoad(ctx, o, hosts); err != nil {
		return err
	}
	r.plan(multiples, int(each.Seconds()))
	policy := cmp.Or(o.Shedder, "fair")
	o.logf("measuring %s for %d s", policy, len(r.rates))
	if err := withLoadedNode(ctx, hosts, policy, strconv.Itoa(r.referenceRate()), neverShed, func(ctx context.Context, f *overload.Federation, _ time.Time) error {
		r.reference = f
		return withLoadedNode(ctx, hosts, policy, r.schedule(), "", r.record)
	}); err != nil {
		return err
	}
	summary := r.summarise()
	summary.Data, summary.Seed, summary.Policy = o.hostData(), o.Seed, policy
	if err := r.plot(o.Out); err != nil {
		return err
	}
	return publish(o, summary, summary.report())
}

// withLoadedNode runs the queries on a new node. It tells use when their first window began.
func withLoadedNode(ctx context.Context, hosts []traces.Host, policy, rate, options string,
	use func(ctx context.Context, f *overload.Federation, origin time.Time) error,
) (err error) {
	f, err := overload.New(ctx, []string{"a"}, overloadCores, policy)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if err := writeReadings(f.Nodes[0], hosts); err != nil {
		return err
	}
	if _, err := f.Nodes[0].Deploy(ctx, readingsTable("readings", rate)); err != nil {
		return err
	}
	kinds := queryKinds()
	for i := range overloadQueries {
		f.AddQuery(i%len(kinds), 0, 0)
	}
	f.Options = options
	if err := f.DeployQueries(ctx, func(_ int, q overload.Query) string {
		return kinds[q.Group].over(q.Union(readingColumns, "readings"))
	}); err != nil {
		return err
	}
	const patience = time.Minute
	for began := time.Now(); time.Since(began) < patience; {
		if windows := f.Results.Between(0, time.Time{}, time.Now()); len(windows) > 0 {
			return use(ctx, f, windows[0].End.Add(-time.Second))
		}
		if err := cmp.Or(pause(ctx, 50*time.Millisecond), f.Results.Err()); err != nil {
			return err
		}
	}
	return fmt.Errorf("no result came within %s", patience)
}

// findFullLoad offers a little more than the node can take, to queries whose max_lag
// is too long for any row to be shed, and sees how fast their windows come.
func findFullLoad(ctx context.Context, o Options, hosts []traces.Host) (full fullLoad, err error) {
	const attempts, excess, firstRate = 4, 1.2, 500_000
	rate, trial := firstRate, 4*time.Second
	// The fastest trial counts, so that the loads are at least what they claim.
	var fastest fullLoad
	for attempt := range attempts {
		err := withLoadedNode(ctx, hosts, "fair", strconv.Itoa(rate), neverShed, func(ctx context.Context, f *overload.Federation, origin time.Time) error {
			samples, err := watch(ctx, f, time.Now(), trial, nil)
			if err != nil {
				return err
			}
			windows := f.Results.Between(0, origin, time.Now())
			if len(windows) < 2 {
				return errors.New("the node is too slow to be measured: run this on a quieter machine")
			}
			first, last := windows[0], windows[len(windows)-1]
			covered := last.End.Sub(first.End)
			full = fullLoad{float64(rate) * covered.Seconds() / (covered + last.Delay - first.Delay).Seconds(), coresUsed(samples, 0)}
			return nil
		})
		if err != nil {
			return full, err
		}
		o.logf("calibrating: of %d rows a second, the node takes %.0f with %.2f core", rate, full.RowsPerSecond, full.Cores)
		if full.RowsPerSecond > fastest.RowsPerSecond {
			fastest = full
		}
		next := full.RowsPerSecond * excess
		if saturated := full.RowsPerSecond < 0.95*float64(rate); !saturated {
			next *= max(1, overloadCores/full.Cores)
		} else if attempt > 0 {
			return fastest, nil
		}
		rate, trial = int(next), 10*time.Second
	}
	return full, errors.New("the node's speed varies too much to find its full load: run this on a quieter machine")
}

// plan lays out each multiple of full load, and then the bursts, with calm around each.
func (r *overloadRun) plan(multiples []int, seconds int) {
	const highestRate = 1e9
	hold := func(load float64, seconds int) {
		for range seconds {
			r.rates = append(r.rates, int(min(math.Ceil(load*r.full.RowsPerSecond), highestRate)))
		}
	}
	add := func(name string, fill func()) {
		from := len(r.rates)
		fill()
		r.surges = append(r.surges, surge{name, from, len(r.rates)})
		hold(calmLoad, calmSeconds)
	}
	hold(calmLoad, calmSeconds/2)
	for _, multiple := range multiples {
		add(fmt.Sprintf("%d×", multiple), func() { hold(float64(multiple), seconds) })
	}
	add("tenfold bursts", func() {
		bursts := min(seconds/burstEvery, mostBursts)
		for range bursts {
			hold(calmLoad, seconds/bursts-burstSeconds)
			hold(10*calmLoad, burstSeconds)
		}
	})
}

// schedule writes the rates as a table's option.
func (r *overloadRun) schedule() string {
	var stages []string
	for from, second := 0, 1; second <= len(r.rates); second++ {
		if second == len(r.rates) || r.rates[second] != r.rates[from] {
			stages, from = append(stages, fmt.Sprintf("%d for %ds", r.rates[from], second-from)), second
		}
	}
	return strings.Join(stages, ", ")
}

func (r *overloadRun) at(second int) time.Time {
	return r.origin.Add(time.Duration(second) * time.Second)
}

func (r *overloadRun) record(ctx context.Context, f *overload.Federation, origin time.Time) (err error) {
	r.origin, r.results = origin, f.Results
	// The API is called as each second ends, when the node is busiest.
	r.samples, err = watch(ctx, f, origin, r.at(len(r.rates)).Sub(origin), func(elapsed time.Duration) error {
		_, err := f.Statuses(ctx)
		r.answers = append(r.answers, time.Since(origin.Add(elapsed)))
		at := time.Now()
		nodes, referenceErr := r.reference.Selves(ctx)
		r.referenceSamples = append(r.referenceSamples, nodeSample{at, nodes})
		return cmp.Or(err, referenceErr)
	})
	return cmp.Or(err, pause(ctx, lastResults))
}

func (r *overloadRun) referenceRate() int { return int(referenceLoad * r.full.RowsPerSecond) }

// fullLoadIn returns the rows a second that the reference node took between two
// seconds of the schedule, from when its windows came.
func (r *overloadRun) fullLoadIn(from, to int) float64 {
	windows := r.reference.Results.Between(0, time.Time{}, time.Now())
	done := func(at time.Time) float64 {
		came := func(i int) time.Time { return windows[i].End.Add(windows[i].Delay) }
		i := 1
		for i < len(windows)-1 && came(i).Before(at) {
			i++
		}
		return float64(i) - came(i).Sub(at).Seconds()/came(i).Sub(came(i-1)).Seconds()
	}
	if len(windows) < 2 {
		return r.full.RowsPerSecond
	}
	return float64(r.referenceRate()) * (done(r.at(to)) - done(r.at(from))) / float64(to-from)
}
