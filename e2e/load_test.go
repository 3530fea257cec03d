//go:build linux

package e2e

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

// TestUnderLoad runs all its cases at once, whatever -parallel is, since they mostly wait for windows.
func TestUnderLoad(t *testing.T) {
	t.Parallel()
	var cases sync.WaitGroup
	for name, test := range map[string]func(*testing.T){
		"weights and exact queries":  weightsAndExactQueries,
		"starved queries":            starvedQueries,
		"a sink that never answers":  sinkThatNeverAnswers,
		"4000 rules":                 thousandsOfRules,
		"churn leaves nothing":       churnLeavesNothing,
		"a throttled link overloads": throttledLink,
	} {
		cases.Go(func() { t.Run(name, test) })
	}
	cases.Wait()
}

const (
	eventRate   = 200_000
	eventsTable = `CREATE TABLE events (v BIGINT) WITH (connector = 'generator', rate = 200000, 'fields.v' = 'sequence(0)');`
	eachSecond  = `FROM TUMBLE(events, _time, INTERVAL '1' SECOND)`
)

// costly is a query that alone needs several times the budgets of these tests.
func costly(name, options string) string {
	return fmt.Sprintf(`CREATE QUERY %s WITH (%s) AS SELECT window_end, COUNT(*) AS n, COUNT_KEPT(*) AS kept, MARGIN(COUNT(*)) AS margin,
		AVG(CHAR_LENGTH(REGEXP_REPLACE(CAST(v * 1000003 AS VARCHAR), '[0-4]', 'xy'))) AS mean %s GROUP BY window_start, window_end;`, name, options, eachSecond)
}

// between returns the rows of the windows that end after from and no later than to.
func (s *stream) between(from, to time.Time) []row {
	return slices.DeleteFunc(s.rows(), func(r row) bool { return !r.End.After(from) || r.End.After(to) })
}

func near(got, want, tolerance float64) bool { return math.Abs(got/want-1) <= tolerance }

func weightsAndExactQueries(t *testing.T) {
	n := clustertest.AddSite(t, clustertest.New(t), "a", "--cpu", "0.1")
	clustertest.Deploy(t, n, eventsTable+costly("w1", "weight = 1")+costly("w2", "weight = 2")+costly("w4", "weight = 4")+`
		CREATE QUERY exact WITH (shedding = 'off') AS SELECT window_end, COUNT(*) AS n, COUNT_KEPT(*) AS kept, MARGIN(COUNT(*)) AS margin
		`+eachSecond+` GROUP BY window_start, window_end;

		CREATE QUERY halves WITH (min_sic = 0.5) AS SELECT window_end, CAST(v % 2 AS VARCHAR) AS k, COUNT_KEPT(*) AS kept
		`+eachSecond+` GROUP BY window_start, window_end, k;

		-- Each second has one run of 1,000 rows, which the loss of any row would split.
		CREATE QUERY sessions AS
		WITH runs AS (SELECT _time FROM events WHERE v % 100 = 0 AND v % 200000 < 100000)
		SELECT window_end, COUNT(*) AS n FROM SESSION(runs, _time, INTERVAL '1' MILLISECOND) GROUP BY window_start, window_end;

		-- Device 0 sends one event a second, and device 1 none.
		CREATE TABLE expected (v BIGINT) WITH (connector = 'generator', rate = 2, 'fields.v' = 'sequence(0)');
		CREATE QUERY silent AS SELECT e.window_end, CAST(e.device AS VARCHAR) AS k
		FROM (SELECT window_start, window_end, v % 2 AS device FROM TUMBLE(expected, _time, INTERVAL '1' SECOND) GROUP BY ALL) AS e
		LEFT JOIN (SELECT window_start, window_end, v % 200000 AS device, COUNT(*) AS n `+eachSecond+` WHERE v % 200000 = 0 GROUP BY ALL) AS h
		  ON e.window_start = h.window_start AND e.window_end = h.window_end AND e.device = h.device
		WHERE h.n IS NULL;`)
	weighted, halves := []*stream{follow(t, n, "w1"), follow(t, n, "w2"), follow(t, n, "w4")}, follow(t, n, "halves")

	const windows = 4
	testenv.Eventually(t, "SIC was in the ratio of the weights, and each of two alternating keys kept half", func() bool {
		rows := weighted[0].rows()
		if len(rows) <= windows {
			return false
		}
		from, to := rows[len(rows)-1-windows].End, rows[len(rows)-1].End
		var sics [3]float64
		for i, s := range weighted {
			for _, r := range s.between(from, to) {
				sics[i] += r.SIC / windows
			}
		}
		kept := map[string]float64{}
		for _, r := range halves.between(from, to) {
			kept[r.Key] += float64(r.Kept) / (windows * eventRate / 2)
		}
		return sics[2] < 0.9 && near(sics[1], 2*sics[0], 0.1) && near(sics[2], 4*sics[0], 0.1) && near(kept["0"], 0.5, 0.1) && near(kept["1"], kept["0"], 0.02)
	})

	for query, right := range map[string]func(row) bool{
		"exact":    func(r row) bool { return r.N == eventRate && r.Kept == eventRate && r.Margin != nil && *r.Margin == 0 },
		"sessions": func(r row) bool { return r.N == 1000 },
		"silent":   func(r row) bool { return r.Key == "1" },
	} {
		rows := follow(t, n, query).atLeast(windows)
		for i, r := range rows {
			if !right(r) || r.SIC != 1 || i > 0 && r.End.Sub(rows[i-1].End) != time.Second {
				t.Errorf("%s: row %d is wrong, or does not follow the one before: %+v", query, i, r)
			}
		}
	}
}

func offeredAndKept(t *testing.T, n *cluster.Node, query string) (offered, kept int64) {
	t.Helper()
	for _, source := range clustertest.Query(t, n, query).Sources {
		offered, kept = offered+source.Offered, kept+source.Kept
	}
	return offered, kept
}

func starvedQueries(t *testing.T) {
	n := clustertest.AddSite(t, clustertest.New(t), "a", "--cpu", "0.03", "--floor", "0")
	clustertest.Deploy(t, n, eventsTable+costly("greedy", "min_sic = 0.9, weight = 1000000")+tickTable+`
		CREATE QUERY starved WITH (weight = 0.001) AS SELECT window_end, COUNT(*) AS n, COUNT_KEPT(*) AS kept, MARGIN(COUNT(*)) AS margin,
		AVG(v) AS mean FROM TUMBLE(tick, _time, INTERVAL '1' SECOND) GROUP BY window_start, window_end;`)
	results := follow(t, n, "starved")
	testenv.Eventually(t, "the query said that it lacks its min_sic", func() bool {
		return strings.Contains(clustertest.Query(t, n, "greedy").Reason, "min_sic of 0.9 cannot be met")
	})

	var offeredThen, keptThen int64
	testenv.Eventually(t, "all rows of a window were shed", func() bool {
		offered, kept := offeredAndKept(t, n, "starved")
		if kept != keptThen {
			offeredThen, keptThen = offered, kept
		}
		const twoWindows = 200
		return offered-offeredThen >= twoWindows
	})
	if q := clustertest.Query(t, n, "starved"); q.State != "running" || !(q.SIC >= 0 && q.SIC < 1) || !strings.Contains(q.Reason, "a is overloaded") {
		t.Errorf("%+v", q)
	}
	if listing := succeed(t, "", "queries", "--api", n.API); !strings.Contains(listing, "starved") || strings.Contains(listing, "NaN") {
		t.Errorf("weir queries:\n%s", listing)
	}

	// Once it has rows again, all that it wrote of the empty windows has come.
	if err := n.Drop(t.Context(), "greedy"); err != nil {
		t.Fatal(err)
	}
	dropped := time.Now()
	results.next("the starved query got rows again", func(r row) bool { return r.End.After(dropped) && r.Kept > 0 })
	for _, r := range results.rows() {
		if r.Kept == 0 && r.N != 0 {
			t.Errorf("a result was made up: %+v", r)
		}
	}
	results.mu.Lock()
	defer results.mu.Unlock()
	if text := string(results.text); strings.Contains(text, "NaN") || strings.Contains(text, "Inf") || strings.Contains(text, `"_sic":null`) {
		t.Errorf("0/0 reached the output:\n%s", text)
	}
}
