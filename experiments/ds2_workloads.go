package experiments

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/nexmark"
)

// ds2Query is the name of each workload's one query.
const ds2Query = "q"

// workload is a query of the evaluation of DS2. Its rate is in rounds a second, of which each gives every table some rows.
type workload struct {
	name   string
	tables []workloadTable
	sql    string
	// trialRate takes about a fifteenth of a core.
	trialRate int
	// rankedPerResult is the rows that a top-N after the last keyed operator takes for each result, at that rate.
	rankedPerResult float64
}

type workloadTable struct {
	name         string
	rowsPerRound int
}

func hotAuctions(timeColumn string) string {
	return `SELECT window_end, auction, bids FROM (
		SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY bids DESC) AS place FROM (
			SELECT window_start, window_end, auction, COUNT(*) AS bids FROM HOP(bid, ` + timeColumn + `, INTERVAL '2' SECOND, INTERVAL '10' SECOND)
			GROUP BY window_start, window_end, auction)
		) WHERE place = 1`
}

func ds2Workloads() []workload {
	// A window of q5 has an entry for each auction. Ten seconds of event time hold 100,000 bids.
	const hotRate, roundsInWindow = 2500, 100_000.0 / nexmark.BidsPerPerson
	bids := []workloadTable{{"bid", nexmark.BidsPerPerson}}
	sellers := []workloadTable{{"person", 1}, {"auction", nexmark.AuctionsPerPerson}}
	return []workload{{
		name: "q1", tables: bids, trialRate: 1400,
		sql: "SELECT auction, bidder, 0.908 * price AS price, dateTime, extra FROM bid",
	}, {
		name: "q2", tables: bids, trialRate: 2500,
		sql: "SELECT auction, price FROM bid WHERE MOD(auction, 123) = 0",
	}, {
		name: "q3", tables: sellers, trialRate: 7000,
		sql: `SELECT p.name, p.city, p.state, a.id FROM auction a JOIN person p ON p.id = a.seller
			WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA')`,
	}, {
		name: "q5", tables: bids, trialRate: hotRate, rankedPerResult: roundsInWindow * nexmark.AuctionsPerPerson,
		sql: hotAuctions("dateTime"),
	}, {
		name: "q5, on arrival time", tables: bids, trialRate: hotRate, rankedPerResult: 10 * hotRate * nexmark.AuctionsPerPerson,
		sql: hotAuctions("_time"),
	}, {
		name: "word count", tables: []workloadTable{{"book", 1}}, trialRate: 15_000,
		sql: `WITH words AS (SELECT CAST(word AS VARCHAR) AS word, _time FROM book CROSS JOIN UNNEST(SPLIT(line, ' ')) AS word)
			SELECT window_end, word, COUNT(*) AS n FROM TUMBLE(words, _time, INTERVAL '5' SECOND) GROUP BY window_start, window_end, word`,
	}, {
		name: "q8", tables: sellers, trialRate: 12_000,
		sql: `SELECT p.id, p.name, p.window_start
			FROM (SELECT window_start, window_end, id, name FROM TUMBLE(person, dateTime, INTERVAL '10' SECOND) GROUP BY ALL) p
			JOIN (SELECT window_start, window_end, seller FROM TUMBLE(auction, dateTime, INTERVAL '10' SECOND) GROUP BY ALL) a
			ON p.window_start = a.window_start AND p.window_end = a.window_end AND p.id = a.seller`,
	}, {
		name: "q11", tables: bids, trialRate: 1600,
		sql: `SELECT bidder, COUNT(*) AS bids, window_start, window_end
			FROM TABLE(SESSION(TABLE bid PARTITION BY bidder, DESCRIPTOR(dateTime), INTERVAL '10' SECOND)) GROUP BY bidder, window_start, window_end`,
	}}
}

func (w workload) rowsPerRound() (rows int) {
	for _, t := range w.tables {
		rows += t.rowsPerRound
	}
	return rows
}

// deploy runs the workload at a rate, after any stages.
func (w workload) deploy(ctx context.Context, n *cluster.Node, text []byte, rate int, stages ...loadStage) error {
	var script strings.Builder
	for _, t := range w.tables {
		schedule := rateSchedule(rate*t.rowsPerRound, stages)
		columns, generated := nexmark.Columns(t.name)
		if !generated {
			if err := os.WriteFile(filepath.Join(n.Files, "book.txt"), text, 0o600); err != nil {
				return err
			}
			fmt.Fprintf(&script, "CREATE TABLE book WITH (path = 'book.txt', format = 'text', rate = '%s', loop = 'true');\n", schedule)
			continue
		}
		fmt.Fprintf(&script, "CREATE TABLE %s (", t.name)
		for _, column := range columns {
			fmt.Fprintf(&script, "%s %v, ", column.Name, column.Type)
		}
		fmt.Fprintf(&script, "WATERMARK FOR dateTime AS dateTime - INTERVAL '4' SECOND) WITH (connector = 'generator', nexmark = '%s', rate = '%s');\n", t.name, schedule)
	}
	_, err := n.Deploy(ctx, fmt.Sprintf("%sCREATE QUERY %s WITH (state_ttl = '5s', retention_size = '8MB') AS %s", &script, ds2Query, w.sql))
	return err
}
