package experiments

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/wan"
)

const (
	realTable = `CREATE TABLE visits (page VARCHAR) WITH (connector = 'generator', rate = 10000, share = 'all', 'fields.page' = 'keys(''page-'', 20000)')`
	realQuery = `CREATE OR REPLACE QUERY busiest WITH (%s) AS
		SELECT window_end, page, COUNT(*) AS visits FROM TUMBLE(visits, _time, INTERVAL '1' SECOND)
		GROUP BY window_start, window_end, page ORDER BY visits DESC LIMIT 1`
	// The links to the office are thin, and so is that between the sources.
	thinLink, wideLink = 4e6 / 8, 100e6 / 8
)

// realPlacement is one query on four real nodes.
type realPlacement struct {
	// Skipped says why it was not run, if it was not.
	Skipped string      `json:"skipped,omitempty"`
	Phases  []realPhase `json:"phases,omitempty"`
}

// realPhase is the query's time at one site.
type realPhase struct {
	Options     string  `json:"options"`
	Site        string  `json:"site"`
	Reason      string  `json:"reason"`
	PredictedMS float64 `json:"predicted_ms"`
	// These are from each window's end until its result reached a client at the home.
	MedianMS float64 `json:"median_ms"`
	WorstMS  float64 `json:"worst_ms"`
	Windows  int     `json:"windows"`
	SIC      float64 `json:"mean_sic"`
}

func runRealPlacement(ctx context.Context, o Options) (r realPlacement, err error) {
	length, err := o.split(time.Minute, 3, 5*time.Second)
	if err != nil {
		return r, err
	}
	network := wan.New()
	defer func() { err = errors.Join(err, network.Close()) }()
	var machines [4]*wan.Machine
	for i := range machines {
		if machines[i], err = network.Add(); err != nil {
			return realPlacement{Skipped: err.Error()}, nil
		}
	}
	office, east, west, cloud := machines[0], machines[1], machines[2], machines[3]
	for _, source := range []*wan.Machine{east, west} {
		network.Set(source, office, wan.Link{Delay: 40 * time.Millisecond, Bandwidth: thinLink})
		network.Set(source, cloud, wan.Link{Delay: 20 * time.Millisecond, Bandwidth: wideLink})
	}
	network.Set(east, west, wan.Link{Delay: 35 * time.Millisecond, Bandwidth: thinLink})
	network.Set(cloud, office, wan.Link{Delay: 30 * time.Millisecond, Bandwidth: thinLink})

	c, err := cluster.OfThisProgram()
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	if err := startRealSites(ctx, c, machines); err != nil {
		return r, err
	}
	for _, phase := range []realPhase{{Options: "move_after = '1h'", Site: "office"}, {Options: "run_at = 'east'", Site: "east"}, {Options: "move_after = '5s'", Site: "cloud"}} {
		o.logf("measuring a real query with %s", phase.Options)
		if err := phase.run(ctx, c.Nodes[0], length); err != nil {
			return r, err
		}
		r.Phases = append(r.Phases, phase)
	}
	return r, nil
}

func startRealSites(ctx context.Context, c *cluster.Cluster, machines [4]*wan.Machine) error {
	for i, site := range []string{"office", "east", "west", "cloud"} {
		tier := "edge"
		if site == "cloud" {
			tier = site
		}
		n, err := c.AddOn(ctx, machines[i], site, "--tier", tier)
		if err == nil && (site == "east" || site == "west") {
			_, err = n.Deploy(ctx, realTable)
		}
		if err != nil {
			return err
		}
	}
	return await(ctx, "the office sees both tables", func() (bool, error) {
		tables, err := c.Nodes[0].Tables(ctx)
		return len(tables) == 2, err
	})
}

// run measures once the query is at the site that is expected, and has an estimate there.
func (p *realPhase) run(ctx context.Context, home *cluster.Node, length time.Duration) error {
	// The links are measured twice, and the second time must not count as the query's delay.
	const settling = 15 * time.Second
	if _, err := home.Deploy(ctx, fmt.Sprintf(realQuery, p.Options)); err != nil {
		return err
	}
	estimated := func() error {
		return await(ctx, "the query runs at "+p.Site, func() (bool, error) {
			queries, err := home.Queries(ctx)
			if err != nil || queries[0].Placement == nil {
				return false, err
			}
			at := queries[0].Placement
			i := slices.IndexFunc(at.Estimates, func(e client.Estimate) bool { return e.Site == p.Site })
			if i >= 0 {
				p.Reason, p.PredictedMS = at.Reason, at.Estimates[i].ResponseMS
			}
			return i >= 0 && at.Site == p.Site, nil
		})
	}
	if err := estimated(); err != nil {
		return err
	}
	if err := pause(ctx, settling); err != nil {
		return err
	}
	if err := estimated(); err != nil {
		return err
	}
	return p.measure(ctx, home, length)
}

func (p *realPhase) measure(ctx context.Context, home *cluster.Node, length time.Duration) error {
	measuring, cancel := context.WithTimeout(ctx, length)
	defer cancel()
	rows, tail := io.Pipe()
	defer func() { _ = rows.Close() }()
	go func() { _ = tail.CloseWithError(home.Tail(measuring, "busiest", url.Values{}, tail)) }()
	var delays []float64
	lines := bufio.NewScanner(rows)
	for lines.Scan() {
		var row struct {
			End time.Time `json:"window_end"`
			SIC float64   `json:"_sic"`
		}
		if err := json.Unmarshal(lines.Bytes(), &row); err != nil {
			return err
		}
		delays, p.SIC = append(delays, 1000*time.Since(row.End).Seconds()), p.SIC+row.SIC
	}
	if err := lines.Err(); !errors.Is(err, context.DeadlineExceeded) || len(delays) == 0 {
		return errors.Join(fmt.Errorf("the query gave %d results at %s, and then no more", len(delays), p.Site), err)
	}
	slices.Sort(delays)
	p.Windows, p.MedianMS, p.WorstMS, p.SIC = len(delays), delays[len(delays)/2], delays[len(delays)-1], p.SIC/float64(len(delays))
	return nil
}
