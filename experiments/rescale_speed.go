package experiments

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/weir-stream/weir/internal/client"
)

// A site of small nodes has smallNodes of smallCores each.
const (
	smallNodes = 4
	smallCores = "0.25"
)

// clicks has a row for each millisecond. Both queries on it hold a few hundred thousand rows or sessions, and give few results.
const clicks = `CREATE TABLE clicks (visitor VARCHAR, page BIGINT, spent DOUBLE, ts TIMESTAMP, WATERMARK FOR ts AS ts)
	WITH (connector = 'generator', rows = 100000000000, 'fields.visitor' = 'keys(''v'', 100000)');`

var keyedLoads = []struct{ name, selection string }{
	{"join", `SELECT a.visitor, b.page FROM clicks a JOIN clicks b ON a.visitor = b.visitor
		AND b.ts BETWEEN a.ts - INTERVAL '100' SECOND AND a.ts AND a.spent > b.spent + 99.9`},
	{"sessions", `SELECT visitor, COUNT(DISTINCT page) AS pages, SUM(spent) AS spent FROM clicks
		GROUP BY visitor, SESSION(ts, INTERVAL '200' SECOND) HAVING SUM(spent) > 3000`},
}

type speedUp struct {
	Query       string `json:"query"`
	On          string `json:"on"`
	Parallelism int    `json:"parallelism"`
	// Rate is rows a second, and Gain that over the rate at a parallelism of 1.
	Rate     float64 `json:"rate"`
	Gain     float64 `json:"speed_up"`
	Cores    float64 `json:"cpu_used"`
	TrueRate float64 `json:"true_rate"`
}

func (s speedUp) row() string {
	return fmt.Sprintf("| %s | %s | %d | %.2f | %.2f | %.2f | %.2f |", s.Query, s.On, s.Parallelism, s.Rate/1e6, s.Gain, s.Cores, s.TrueRate/1e6)
}

func (s *rescaleSummary) measureSpeedUps(ctx context.Context, o Options, length time.Duration) error {
	for _, setting := range []struct {
		on, cores   string
		nodes, most int
	}{{"one node of 2 cores", "2", 1, 2}, {fmt.Sprintf("%d nodes of %s cores", smallNodes, smallCores), smallCores, smallNodes, smallNodes}} {
		err := onSite(ctx, setting.nodes, setting.cores, func(site rescaledSite) error {
			if _, err := site.Deploy(ctx, clicks); err != nil {
				return err
			}
			for _, load := range keyedLoads {
				first := len(s.SpeedUps)
				for parallelism := 1; parallelism <= setting.most; parallelism++ {
					if _, err := site.pin(ctx, load.selection, parallelism, min(parallelism, setting.nodes)); err != nil {
						return err
					}
					one, err := site.speed(ctx, length)
					if err != nil {
						return err
					}
					one.Query, one.On, one.Parallelism = load.name, setting.on, parallelism
					s.SpeedUps = append(s.SpeedUps, one)
					s.SpeedUps[len(s.SpeedUps)-1].Gain = one.Rate / max(1, s.SpeedUps[first].Rate)
					o.logf("%s", s.SpeedUps[len(s.SpeedUps)-1].row())
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s rescaledSite) speed(ctx context.Context, length time.Duration) (one speedUp, err error) {
	var rows [2]int64
	var cpu [2]float64
	var at [2]time.Time
	for i, wait := range []time.Duration{time.Second, length} {
		if err := pause(ctx, wait); err != nil {
			return one, err
		}
		q, err := s.await(ctx, "read", func(q client.Query) bool { return len(q.Sources) > 0 })
		if err != nil {
			return one, err
		}
		rows[i], at[i], one.TrueRate = q.Sources[0].Kept, time.Now(), q.Operators[0].TrueRate
		for _, n := range s.nodes {
			self, selfErr := n.Self(ctx)
			cpu[i], err = cpu[i]+self.CPUSeconds, cmp.Or(err, selfErr)
		}
		if err != nil {
			return one, err
		}
	}
	seconds := at[1].Sub(at[0]).Seconds()
	one.Rate, one.Cores = float64(rows[1]-rows[0])/seconds, (cpu[1]-cpu[0])/seconds
	return one, nil
}
