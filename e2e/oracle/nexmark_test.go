package oracle

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/nexmark"
	"github.com/weir-stream/weir/internal/testenv"
)

// nexmarkAnswers asks DuckDB each example's question in another way.
func nexmarkAnswers() map[string]string {
	window := floorTime("dateTime", 10)
	return map[string]string{
		"q0": `SELECT auction, bidder, price, dateTime, extra FROM bid`,
		"q1": `SELECT auction, bidder, price * 0.908::DOUBLE AS euros, dateTime, extra FROM bid`,
		"q2": `SELECT auction, price FROM bid WHERE auction % 123 = 0`,
		"q3": `SELECT name, city, state, a.id FROM auction a, person p
			WHERE seller = p.id AND category = 10 AND (state = 'OR' OR state = 'ID' OR state = 'CA')`,
		"q5": `SELECT window_end, auction, COUNT(*) AS bids FROM ` + hopped("bid", "dateTime", 2, 10) + `
			GROUP BY window_end, auction QUALIFY bids = MAX(bids) OVER (PARTITION BY window_end)`,
		"q7": `SELECT auction, bidder, price, dateTime, extra FROM bid QUALIFY price = MAX(price) OVER (PARTITION BY ` + window + `)`,
		"q8": `SELECT id, name, ` + window + ` AS window_start FROM person
			INTERSECT SELECT p.id, name, ` + floorTime("a.dateTime", 10) + ` FROM person p JOIN auction a ON seller = p.id`,
		"q11": `SELECT bidder, COUNT(*) AS bids, window_start, window_end FROM ` + sessions("bid", "dateTime", "bidder", 10) + ` GROUP BY ALL`,
		"q12": `SELECT bidder, COUNT(*) AS bids FROM bid GROUP BY bidder`,
		"q13": `SELECT auction, bidder, price, dateTime, name AS desk FROM bid JOIN 'desks.csv' ON auction % 10 = digit`,
		"q14": `SELECT auction, bidder, price * 0.908::DOUBLE AS euros, dateTime, extra,
				CASE WHEN hour(dateTime) IN (7, 19) THEN 'twilight' WHEN hour(dateTime) BETWEEN 8 AND 18 THEN 'day' ELSE 'night' END AS time_of_day,
				len(regexp_extract_all(extra, 'c')) AS letters_c
			FROM bid WHERE euros > 1e6 AND euros < 5e7`,
		"q20": `SELECT b.*, a.* EXCLUDE (id, dateTime, extra), a.dateTime AS opened, a.extra AS auction_extra
			FROM bid b, auction a WHERE b.auction = id AND category = 10`,
		"q21": `SELECT auction, bidder, price, channel,
				COALESCE((list_position(['Apple', 'Google', 'Facebook', 'Baidu'], channel) - 1)::VARCHAR, split(url, 'channel_id=')[2]) AS channel_id
			FROM bid WHERE channel_id IS NOT NULL`,
		"q22": `SELECT auction, bidder, price, channel, split(url, '/')[4] AS dir1, split(url, '/')[5] AS dir2, split(url, '/')[6] AS dir3 FROM bid`,
	}
}

// writeNexmark writes 25 seconds of events, and returns DuckDB's views of them. A
// part of the bids is enough to fill every window.
func writeNexmark(t *testing.T, dir string) (views string) {
	const people, seed = 5500, 3
	for kind, rows := range map[string]struct{ count, step int64 }{
		"person":  {people, 1},
		"auction": {people * nexmark.AuctionsPerPerson, 2},
		"bid":     {people * nexmark.BidsPerPerson, 19},
	} {
		var data []byte
		for position := int64(0); position < rows.count; position += rows.step {
			data = nexmark.AppendJSON(data, kind, seed, position)
		}
		write(t, filepath.Join(dir, kind+".jsonl"), data)
		columns, _ := nexmark.Columns(kind)
		var types []string
		for _, c := range columns {
			types = append(types, fmt.Sprintf("'%s': '%s'", c.Name, c.Type))
		}
		views += fmt.Sprintf("CREATE VIEW %[1]s AS FROM read_json('%[1]s.jsonl', columns = {%s});\n", kind, strings.Join(types, ", "))
	}
	return views
}

func examples(t *testing.T) string { return filepath.Join(testenv.Root(t), "examples", "nexmark") }

func TestNexmark(t *testing.T) {
	testenv.Program(t, "duckdb")
	dir, answers := t.TempDir(), nexmarkAnswers()
	views := writeNexmark(t, dir)
	write(t, filepath.Join(dir, "desks.csv"), []byte(read(t, filepath.Join(examples(t), "desks.csv"))))
	tables := read(t, filepath.Join(examples(t), "tables.sql"))
	generator := regexp.MustCompile(`connector = 'generator', nexmark = '(\w+)', rows = \d+`)
	if files, err := filepath.Glob(filepath.Join(examples(t), "q*.sql")); err != nil || len(files) != len(answers) {
		t.Fatalf("%d examples have %d answers (%v)", len(files), len(answers), err)
	}
	declare := func(s setting) string {
		return generator.ReplaceAllString(tables, "connector = 'file', path = '$1.jsonl'"+s.options())
	}
	shared := setting{shared: true}
	sites := scatter(t, dir, declare(shared))
	write(t, filepath.Join(sites.nodes[0].Files, "desks.csv"), []byte(read(t, filepath.Join(dir, "desks.csv"))))
	for name, answer := range answers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want := duckdb(t, dir, views, answer)
			if len(want) == 0 {
				t.Fatal("the answer has no rows, and so tests nothing")
			}
			query := read(t, filepath.Join(examples(t), name+".sql"))
			for _, s := range []setting{{cpu: 1}, {cpu: 2, blockRows: 97}, shared} {
				var got []string
				if s.shared {
					got = sites.run(t, query)
				} else {
					got = weir(t, dir, s, declare(s)+query)
				}
				if name == "q12" {
					got = totalPerBidder(t, got)
				}
				expectSame(t, s, query, got, want)
			}
		})
	}
}

// totalPerBidder adds up the windows of q12, whose bounds depend on the clock.
func totalPerBidder(t *testing.T, rows []string) []string {
	totals := map[int]int{}
	for _, row := range rows {
		var bidder, bids int
		if _, err := fmt.Sscanf(row, "bidder=%d bids=%d", &bidder, &bids); err != nil {
			t.Fatalf("%s: %v", row, err)
		}
		totals[bidder] += bids
	}
	var lines []byte
	for bidder, bids := range totals {
		lines = fmt.Appendf(lines, "{\"bidder\":%d,\"bids\":%d}\n", bidder, bids)
	}
	return canonicalRows(t, lines)
}

func TestExamplesRunOnTheGenerator(t *testing.T) {
	// 46 seconds make five tumbling windows, or 27 hopping ones.
	for name, least := range map[string]int{"q5.sql": 27, "q8.sql": 5} {
		if rows := execute(t, examples(t), testenv.Binary(t), "run", "tables.sql", name); len(rows) < least {
			t.Errorf("%s gives %d rows, want at least %d", name, len(rows), least)
		}
	}
}
