package main

// workload is one query, for the stream engines and for a batch engine.
type workload struct {
	name   string
	tables []string
	// windowed says that the tables need a watermark.
	windowed bool
	// stateless says that the same rows can be given more than once.
	stateless bool
	// stream is what both weir and Flink run.
	stream string
	// batch is what DuckDB runs, if that differs.
	batch string
}

func tumble(table string) string {
	return "TABLE(TUMBLE(TABLE " + table + ", DESCRIPTOR(`dateTime`), INTERVAL '10' SECOND))"
}

const (
	bucket = "time_bucket(INTERVAL 10 SECOND, dateTime)"

	streamHop = "SELECT window_start, window_end, auction, COUNT(*) AS bids " +
		"FROM TABLE(HOP(TABLE bid, DESCRIPTOR(`dateTime`), INTERVAL '2' SECOND, INTERVAL '10' SECOND)) " +
		"GROUP BY window_start, window_end, auction"
	// DuckDB counts each pane once, as the stream engines do.
	batchHop = `SELECT pane - to_seconds(2 * back) AS window_start, window_start + INTERVAL 10 SECOND AS window_end,
			auction, SUM(n)::BIGINT AS bids
		FROM (SELECT time_bucket(INTERVAL 2 SECOND, dateTime) AS pane, auction, COUNT(*) AS n FROM bid GROUP BY ALL), range(5) r(back)
		GROUP BY window_start, auction`
)

func busiest(counts string) string {
	return `SELECT window_end, auction, bids FROM (
			SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY bids DESC) AS place FROM (` + counts + `)
		) WHERE place <= 5`
}

func workloads() []workload {
	bid := []string{"bid"}
	return []workload{{
		name: "filter", tables: bid, stateless: true,
		stream: "SELECT auction, price FROM bid WHERE MOD(auction, 123) = 0",
	}, {
		name: "tumbling", tables: bid, windowed: true,
		stream: `SELECT window_start, auction, COUNT(*) AS bids, AVG(CAST(price AS DOUBLE)) AS mean
			FROM ` + tumble("bid") + ` GROUP BY window_start, window_end, auction`,
		batch: `SELECT ` + bucket + ` AS window_start, auction, COUNT(*) AS bids, AVG(price) AS mean FROM bid GROUP BY ALL`,
	}, {
		name: "hopping", tables: bid, windowed: true, stream: streamHop, batch: batchHop,
	}, {
		// Nexmark's q5, as the five busiest auctions of each window.
		name: "top-n", tables: bid, windowed: true, stream: busiest(streamHop), batch: busiest(batchHop),
	}, {
		name: "q3", tables: []string{"person", "auction"},
		stream: `SELECT p.name, p.city, p.state, a.id FROM auction a JOIN person p ON p.id = a.seller
			WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA')`,
	}, {
		name: "q7", tables: bid, windowed: true,
		stream: `SELECT b.auction, b.bidder, b.price, b.extra FROM (SELECT * FROM ` + tumble("bid") + `) b
			JOIN (SELECT window_start, window_end, MAX(price) AS price FROM ` + tumble("bid") + ` GROUP BY window_start, window_end) h
			ON b.window_start = h.window_start AND b.window_end = h.window_end AND b.price = h.price`,
		batch: `WITH b AS MATERIALIZED (SELECT auction, bidder, price, extra, ` + bucket + ` AS window_start FROM bid)
			SELECT auction, bidder, price, extra FROM b
			JOIN (SELECT window_start, MAX(price) AS price FROM b GROUP BY ALL) USING (window_start, price)`,
	}, {
		name: "q8", tables: []string{"person", "auction"}, windowed: true,
		stream: `SELECT p.id, p.name, p.window_start
			FROM (SELECT window_start, window_end, id, name FROM ` + tumble("person") + ` GROUP BY window_start, window_end, id, name) p
			JOIN (SELECT window_start, window_end, seller FROM ` + tumble("auction") + ` GROUP BY window_start, window_end, seller) a
			ON p.window_start = a.window_start AND p.window_end = a.window_end AND p.id = a.seller`,
		batch: `SELECT id, name, window_start FROM (SELECT DISTINCT id, name, ` + bucket + ` AS window_start FROM person)
			JOIN (SELECT DISTINCT seller AS id, ` + bucket + ` AS window_start FROM auction) USING (id, window_start)`,
	}, {
		name: "q20", tables: []string{"bid", "auction"},
		stream: `SELECT b.auction, b.bidder, b.price, b.channel, b.url, a.itemName, a.description, a.initialBid, a.reserve, a.seller
			FROM bid b JOIN auction a ON a.id = b.auction WHERE a.category = 10`,
	}}
}
