package experiments

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/weir-stream/weir/experiments/internal/overload"
	"github.com/weir-stream/weir/sic"
)

const (
	demoQueries = 40
	// demoRate is each site's rows a second: too many for a quarter of any core.
	demoRate = 2_000_000
	// randomWindows is how many windows are measured before the policy changes.
	randomWindows = 3
)

// DemoOptions are those of `weir demo`.
type DemoOptions struct {
	// Shedder, if set, is the one policy to show, instead of random and then fair.
	Shedder string
	// Duration is how long the demo runs, its start included.
	Duration time.Duration
	// Output takes the live view, or the summary. It must be set.
	Output io.Writer
	// Log, if set, is told the console's address when Output is JSON.
	Log io.Writer
	// JSON replaces the live view with one summary at the end.
	JSON bool
	// Redraw says that Output is a terminal.
	Redraw bool
}

// demo is one run of the demo.
type demo struct {
	DemoOptions
	*overload.Federation
	phases []phase
	// drawn is the number of lines that the next frame replaces.
	drawn int
}

// demoPolicy is how the queries have fared under one policy.
type demoPolicy struct {
	Policy   string         `json:"policy"`
	WorstSIC float64        `json:"worst_sic"`
	Jain     float64        `json:"jain"`
	Queries  []querySummary `json:"queries"`
}

// Demo overloads three sites on this machine and shows how their queries fare,
// until its time is up or ctx ends.
func Demo(ctx context.Context, o DemoOptions) (err error) {
	ctx, cancel := context.WithTimeout(ctx, o.Duration)
	defer cancel()
	d := &demo{DemoOptions: o}
	if !o.JSON {
		fmt.Fprint(o.Output, demoIntroduction)
	}
	first := cmp.Or(o.Shedder, "random")
	if d.Federation, err = overload.Start(ctx, [3]string{"oslo", "lima", "pune"}, demoQueries, first); err == nil {
		d.announceConsole()
		err = d.run(ctx, first)
		err = errors.Join(err, d.Close())
	}
	switch {
	case err != nil && ctx.Err() == nil:
		return err
	case o.JSON:
		return json.NewEncoder(o.Output).Encode(struct {
			Policies []demoPolicy `json:"policies"`
		}{d.policies()})
	default:
		_, err = fmt.Fprint(o.Output, "\nThe three sites have been stopped. README.md shows how to do the same by hand.\n")
		return err
	}
}

func (d *demo) run(ctx context.Context, policy string) error {
	for i, n := range d.Nodes {
		if _, err := n.Deploy(ctx, fmt.Sprintf(`CREATE TABLE cpu (host VARCHAR, busy DOUBLE) WITH (connector = 'generator',
			rate = %d, seed = %d, share = 'all', fields.host = 'keys(''%s-'', 12)', fields.busy = 'uniform(0, 100)')`,
			demoRate, i, n.Site)); err != nil {
			return err
		}
	}
	if err := d.DeployQueries(ctx, idlest); err != nil {
		return err
	}
	// The first window is left out, since the sites take a moment to find that they are overloaded.
	d.begin(policy, 3*time.Second)
	for {
		// A second's results are in well before its middle.
		next := time.Now().Add(time.Second / 2).Truncate(time.Second).Add(time.Second / 2)
		if err := cmp.Or(pause(ctx, time.Until(next)), d.Results.Err()); err != nil {
			return err
		}
		current := &d.phases[len(d.phases)-1]
		current.to = next.Truncate(time.Second)
		if err := d.draw(); err != nil {
			return err
		}
		if d.Shedder == "" && len(d.phases) == 1 && current.to.Sub(current.from) >= randomWindows*time.Second {
			if err := d.SetShedder(ctx, "fair"); err != nil {
				return err
			}
			d.begin("fair", time.Second)
		}
	}
}

// begin measures a policy from the last whole second within lead from now.
func (d *demo) begin(policy string, lead time.Duration) {
	from := time.Now().Add(lead).Truncate(time.Second)
	d.phases = append(d.phases, phase{policy: policy, from: from, to: from})
}

func idlest(_ int, q overload.Query) string {
	return fmt.Sprintf(`WITH readings AS (%s)
		SELECT window_end, host, AVG(100 - busy) AS free, MARGIN(AVG(100 - busy)) AS give_or_take
		FROM TUMBLE(readings, _time, INTERVAL '1' SECOND)
		GROUP BY window_start, window_end, host ORDER BY free DESC LIMIT 1`, q.Union("host, busy, _time", "cpu"))
}

// policies returns the last few seconds under each policy that has had results.
func (d *demo) policies() []demoPolicy {
	policies := []demoPolicy{}
	for _, p := range d.phases {
		from := p.to.Add(-randomWindows * time.Second)
		if from.Before(p.from) {
			from = p.from
		}
		policy := demoPolicy{Policy: p.policy}
		var sics []float64
		for i, q := range d.Queries {
			if windows := d.Results.Between(i, from, p.to); len(windows) > 0 {
				sics = append(sics, overload.MeanSIC(windows))
				policy.Queries = append(policy.Queries, querySummary{q.Name, q.Sites, overload.MeanSIC(windows)})
			}
		}
		if len(sics) == len(d.Queries) {
			policy.WorstSIC, policy.Jain = slices.Min(sics), sic.Jain(sics)
			policies = append(policies, policy)
		}
	}
	return policies
}
