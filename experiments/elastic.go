package experiments

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/weir-stream/weir/experiments/internal/overload"
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
)

const (
	elasticCores   = 0.2
	elasticNodes   = 6
	elasticQueries = 6
	// usualShare is how much of one node the usual load takes.
	usualShare = 0.45
)

type elasticSummary struct {
	Experiment string `json:"experiment"`
	// Rate is the usual one, in rows a second.
	Rate    int             `json:"rate"`
	Stages  []loadStage     `json:"stages"`
	Seconds []elasticSecond `json:"seconds"`
	// Origin is when the schedule began.
	Origin time.Time             `json:"origin"`
	Events []client.ScalingEvent `json:"events"`
	// ExactRows are the results of the query that may not shed. All equal the fixed site's.
	ExactRows int `json:"exact_rows"`
	// ExactLagMS is the furthest that it fell behind.
	ExactLagMS int64 `json:"exact_lag_ms"`
}

// elasticSecond is the site at the end of one second of the schedule.
type elasticSecond struct {
	// SIC is that of each query's window, or 0 if it gave none.
	SIC []float64 `json:"sic"`
	// Running counts the first node, and all workers that have been asked for and have not stopped.
	Running int `json:"running"`
	client.Figures
}

func requestsTable(rate string) string {
	return fmt.Sprintf(`CREATE TABLE requests (id BIGINT, at TIMESTAMP, WATERMARK FOR at AS at - INTERVAL '1' SECOND)
		WITH (connector = 'generator', rate = '%s', 'fields.id' = 'sequence(0)');`, rate)
}

// scrubbed is text that takes a regular expression to make.
const scrubbed = `CHAR_LENGTH(REGEXP_REPLACE(CAST(id * 1000003 AS VARCHAR), '[0-4]', 'xy'))`

// elasticQuery returns queries whose costs differ up to threefold.
func elasticQuery(index int, _ overload.Query) string {
	return fmt.Sprintf(`SELECT window_end, COUNT(*) AS n, AVG(%s) AS mean FROM TUMBLE(requests, _time, INTERVAL '1' SECOND)
		WHERE id %% 3 <= %d GROUP BY window_start, window_end`, scrubbed, index%3)
}

// exactQuery gives the same rows wherever it runs, but for their time: a schedule begins at a whole second.
const exactQuery = `CREATE QUERY exact WITH (shedding = 'off') AS
	SELECT EPOCH_MS(window_end) AS ended, id % 7 AS k, COUNT(*) AS n, MIN(id) AS least, MAX(id) AS most, SUM(` + scrubbed + `) AS total
	FROM TUMBLE(requests, at, INTERVAL '1' SECOND) WHERE id % 3 = 0 GROUP BY window_start, window_end, k;`

// deployRequests starts all queries. The table's schedule begins with the first.
func deployRequests(ctx context.Context, c *cluster.Cluster, rate string) (*overload.Recorder, error) {
	f := &overload.Federation{Cluster: c}
	for range elasticQueries {
		f.AddQuery(0, 0, 0)
	}
	if _, err := c.Nodes[0].Deploy(ctx, requestsTable(rate)+exactQuery); err != nil {
		return nil, err
	}
	err := f.DeployQueries(ctx, elasticQuery)
	return f.Results, err
}

func runElastic(ctx context.Context, o Options) error {
	const parts = 14
	part, err := o.split(parts*10*time.Second, parts, 5*time.Second)
	if err != nil {
		return err
	}
	unit := int(part.Seconds())
	s := elasticSummary{Experiment: "elastic", Stages: []loadStage{{1, unit}, {4, 3 * unit}, {24, 5 * unit / 2}, {1, 15 * unit / 2}}}
	if err := withCluster(ctx, s.calibrate); err != nil {
		return err
	}
	o.logf("%d rows a second take %.0f%% of a node", s.Rate, 100*usualShare)
	err = withCluster(ctx, func(ctx context.Context, fixed *cluster.Cluster) error {
		return withCluster(ctx, func(ctx context.Context, scaled *cluster.Cluster) error { return s.measure(ctx, o, scaled, fixed) })
	})
	if err != nil {
		return err
	}
	if err := s.plot(o.Out); err != nil {
		return err
	}
	return publish(o, s, s.report())
}

// calibrate finds the usual rate from the CPU that a trial rate takes on a node with plenty.
func (s *elasticSummary) calibrate(ctx context.Context, c *cluster.Cluster) error {
	const trialRate, length = 50_000, 4 * time.Second
	if _, err := c.Add(ctx, "trial", cpuFlag(1)); err != nil {
		return err
	}
	if _, err := deployRequests(ctx, c, strconv.Itoa(trialRate)); err != nil {
		return err
	}
	samples, err := twoSamples(ctx, c.Nodes, warmUp+time.Second, length)
	if err != nil {
		return err
	}
	s.Rate = max(1, int(trialRate*usualShare*elasticCores/coresUsed(samples, 0)/100)) * 100
	return nil
}

func (s *elasticSummary) length() (seconds int) {
	for _, stage := range s.Stages {
		seconds += stage.Seconds
	}
	return seconds
}

func (s *elasticSummary) measure(ctx context.Context, o Options, scaled, fixed *cluster.Cluster) error {
	site, err := addScalingSite(ctx, scaled, elasticCores, elasticNodes)
	if err != nil {
		return err
	}
	reference, err := fixed.Add(ctx, "fixed", cpuFlag(1))
	if err != nil {
		return err
	}
	rate := rateSchedule(s.Rate, s.Stages)
	if _, err := reference.Deploy(ctx, requestsTable(rate)+exactQuery); err != nil {
		return err
	}
	results, err := deployRequests(ctx, scaled, rate)
	if err != nil {
		return err
	}
	got, want := followLines(ctx, site, "exact"), followLines(ctx, reference, "exact")
	// The first result tells when the schedule began.
	began, length := time.Now().Truncate(time.Second), time.Duration(s.length())*time.Second
	for at := began; s.Origin.IsZero() || at.Before(s.Origin.Add(length)); s.Origin = got.origin() {
		if at = at.Add(time.Second); s.Origin.IsZero() && at.Sub(began) > resultPatience {
			return errors.New("the query with shedding off gives no results")
		}
		if err := cmp.Or(pause(ctx, time.Until(at)), results.Err(), s.sample(ctx, o, site)); err != nil {
			return err
		}
	}
	if early := int(s.Origin.Sub(began).Seconds()); early >= 0 {
		s.Seconds = s.Seconds[early:]
	} else {
		s.Seconds = append(make([]elasticSecond, -early), s.Seconds...)
	}
	for i := range s.Seconds {
		s.Seconds[i].SIC = make([]float64, elasticQueries)
	}
	if err := pause(ctx, lastResults); err != nil {
		return err
	}
	for q := range elasticQueries {
		for _, w := range results.Between(q, s.Origin, s.Origin.Add(length)) {
			s.Seconds[int(w.End.Sub(s.Origin).Seconds())-1].SIC[q] = w.SIC
		}
	}
	s.ExactRows, err = sameResults(ctx, got, want)
	return err
}

func (s *elasticSummary) sample(ctx context.Context, o Options, site *cluster.Node) error {
	status, err := site.Scaling(ctx)
	if err != nil {
		return err
	}
	second := elasticSecond{Running: 1 + len(status.Workers)}
	if status.Figures != nil {
		second.Figures = *status.Figures
	}
	s.Seconds = append(s.Seconds, second)
	for _, e := range status.Events {
		if !slices.ContainsFunc(s.Events, func(old client.ScalingEvent) bool { return old.Time.Equal(e.Time) && old.Worker == e.Worker }) {
			if s.Events = append(s.Events, e); e.Kind == client.Decided {
				o.logf("at %d s, from %d to %d: %s", len(s.Seconds), e.From, e.To, e.Reason)
			}
		}
	}
	exact, err := queryNamed(ctx, site, "exact")
	s.ExactLagMS = max(s.ExactLagMS, exact.LagMS)
	return err
}
