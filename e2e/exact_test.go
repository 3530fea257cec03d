package e2e

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
)

// exactQueries use integers and quarters, whose sums do not depend on their order.
var exactQueries = map[string]string{
	"totals": `SELECT window_start, k, COUNT(*) AS n, COUNT(v) AS nv, SUM(v) AS s, AVG(x) AS mean, MIN(v) AS low, MAX(x) AS high
		FROM TUMBLE(r, ts, INTERVAL '10' SECOND) WHERE k <> 'k3' GROUP BY window_start, window_end, k HAVING COUNT(*) > 2`,
	"top": `SELECT window_end, k, SUM(v) AS s FROM TUMBLE(r, ts, INTERVAL '5' SECOND)
		GROUP BY window_start, window_end, k ORDER BY s DESC LIMIT 2`,
	"joined": `SELECT l.window_end, l.k, l.n, h.s FROM
		(SELECT window_start, window_end, k, COUNT(*) AS n FROM TUMBLE(r, ts, INTERVAL '10' SECOND) WHERE v < 50 GROUP BY window_start, window_end, k) l
		JOIN (SELECT window_start, window_end, k, SUM(v) AS s FROM TUMBLE(r, ts, INTERVAL '10' SECOND) WHERE v >= 50 GROUP BY window_start, window_end, k) h
		ON l.window_start = h.window_start AND l.window_end = h.window_end AND l.k = h.k`,
	"united":   `SELECT ts, v * 2 AS w FROM r WHERE v > 97 UNION ALL SELECT ts, -v FROM (SELECT * FROM r WHERE v < 2)`,
	"hopping":  `SELECT window_start, k, COUNT(DISTINCT v) AS n, SUM(v) AS s FROM HOP(r, ts, INTERVAL '4' SECOND, INTERVAL '20' SECOND) GROUP BY window_start, window_end, k`,
	"sessions": `SELECT window_start, window_end, k, COUNT(*) AS n FROM SESSION(r, ts, INTERVAL '1' SECOND) GROUP BY window_start, window_end, k`,
	"pairs": `SELECT p.ts, p.k, q.v FROM r p JOIN r q ON p.k = q.k AND q.ts BETWEEN p.ts AND p.ts + INTERVAL '2' SECOND
		WHERE p.v = 1 AND q.v > 80`,
	"running": `SELECT ts, k, SUM(v) OVER (PARTITION BY k ORDER BY ts) AS so_far FROM r WHERE v > 90`,
}

func TestThreeSitesEqualOneProcess(t *testing.T) {
	t.Parallel()
	const table = `CREATE TABLE r (ts TIMESTAMP, k VARCHAR, v BIGINT, x DOUBLE, WATERMARK FOR ts AS ts - INTERVAL '1' SECOND)
		WITH (connector = 'file', path = 'r.csv', block_rows = 97 %s);`
	random, start := rand.New(rand.NewPCG(1, 2)), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	files := slices.Repeat([]string{"ts,k,v,x\n"}, 4)
	for i := range 3000 {
		v := fmt.Sprint(random.IntN(100))
		if random.IntN(20) == 0 {
			v = ""
		}
		line := fmt.Sprintf("%s,k%d,%s,%g\n", start.Add(time.Duration(i)*37*time.Millisecond).Format(time.RFC3339Nano),
			random.IntN(9), v, float64(random.IntN(400))/4)
		files[random.IntN(3)] += line
		files[3] += line
	}
	alone := t.TempDir()
	write(t, alone, "r.csv", files[3])
	var script strings.Builder
	for name, sql := range exactQueries {
		fmt.Fprintf(&script, "CREATE QUERY %s WITH (max_lag = '1m', wait = '1m') AS %s;\n", name, sql)
	}

	for kind, options := range map[string]string{"finite": "", "replayed": ", rate = 500"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			a, b, c := threeSites(t)
			for i, n := range []*cluster.Node{a, b, c} {
				write(t, n.Files, "r.csv", files[i])
				clustertest.Deploy(t, n, fmt.Sprintf(table, ", share = 'all'"+options))
			}
			clustertest.Deploy(t, b, script.String())
			for name, sql := range exactQueries {
				compareFinished(t, b, name, succeed(t, alone, "run", "-e", fmt.Sprintf(table, "")+sql))
			}
		})
	}
}

// compareFinished checks that a query gives what one process printed, and lost nothing.
func compareFinished(t *testing.T, home *cluster.Node, name, alone string) {
	t.Helper()
	want := sortedLines(alone)
	tailed := succeed(t, "", "tail", name, "--from", "0", "--api", home.API)
	got := sortedLines(regexp.MustCompile(`,"_seq":\d+`).ReplaceAllString(tailed, ""))
	if len(want) < 10 || !slices.Equal(got, want) {
		t.Errorf("%s: %d rows from three sites differ from the %d from one process", name, len(got), len(want))
	}
	if whole := regexp.MustCompile(`"_sic":1(\.0)?,"_seq"`).FindAllString(tailed, -1); len(whole) != len(got) {
		t.Errorf("%s: only %d of %d rows have a _sic of 1", name, len(whole), len(got))
	}
	q := clustertest.Query(t, home, name)
	for _, source := range q.Sources {
		if source.Offered == 0 || source.Kept != source.Offered || source.Shed+source.Late+source.Missed != 0 {
			t.Errorf("%s: %+v", name, source)
		}
	}
	if q.State != "finished" || q.SIC != 1 || q.Reason != "" {
		t.Errorf("%s: %+v", name, q)
	}
}

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

func TestLiveLoadThatFitsIsWholeFromTheFirstWindow(t *testing.T) {
	t.Parallel()
	a, b, c := threeSites(t)
	for _, n := range []*cluster.Node{a, b, c} {
		clustertest.Deploy(t, n, tickTable)
	}
	clustertest.Deploy(t, a, countTicks)
	for i, r := range follow(t, a, "ticks").atLeast(3) {
		// A host that opens its cursor late loses the first window, and says so.
		if i == 0 && len(r.Missing) > 0 && r.SIC < 1 {
			continue
		}
		if r.N != 300 || r.SIC != 1 || r.Seq != int64(i+1) || r.Margin == nil || *r.Margin != 0 {
			t.Errorf("row %d: %+v", i, r)
		}
	}
}
