package oracle

import "fmt"

func shapes() map[string]func(generator) text {
	return map[string]func(generator) text{
		"expressions":   generator.projection,
		"aggregate":     generator.unwindowed,
		"tumble":        func(g generator) text { return g.windowed(g.tumble("r")) },
		"hop":           func(g generator) text { return g.windowed(g.hop("r")) },
		"session":       generator.session,
		"join":          generator.plainJoin,
		"interval-join": generator.intervalJoin,
		"window-join":   generator.windowJoin,
		"top-n":         generator.topN,
		"over":          generator.over,
		"nested":        generator.nested,
	}
}

func (g generator) projection() text {
	return join(g.fill("SELECT id, $i AS a, $i AS c, $f AS d, $s AS e, $s AS f, $b AS h, $b AS i FROM r", 3), g.where())
}

func (g generator) where() text {
	return g.fill(g.oneOf("", " WHERE $b", " WHERE $b OR $b", " WHERE id % 4 > 0 AND $b"), 2)
}

func (g generator) aggregates() text {
	list := join("COUNT(*) AS n")
	for i := range 4 {
		call := g.fill(g.oneOf(
			"COUNT($s)", "COUNT(DISTINCT $i)", "COUNT(DISTINCT $s)", "SUM($i)", "SUM($f)", "SUM(DISTINCT $i)", "AVG($i)", "AVG($f)",
			"MIN($i)", "MAX($f)", "MIN($s)", "MAX($s)", "MAX(ts)", "VAR_SAMP(x)", "VAR_POP(v)", "STDDEV_SAMP(v)", "COVAR_POP(x, v)",
		), 1)
		list = join(list, ", ", call, g.fill(g.oneOf("", "", " FILTER (WHERE $b)"), 1), fmt.Sprintf(" AS a%d", i))
	}
	return list
}

func (g generator) having() string {
	return g.oneOf("", "", " HAVING COUNT(*) > 2", " HAVING SUM(v) > 0 OR MIN(x) IS NULL")
}

func (g generator) unwindowed() text {
	if g.IntN(4) == 0 {
		return join("SELECT ", g.aggregates(), " FROM r", g.where())
	}
	keys := g.oneOf("k", "g", "k, b", "x", "s, g")
	return join("SELECT ", keys, ", ", g.aggregates(), " FROM r", g.where(), " GROUP BY ", keys, g.having())
}

func (g generator) tumble(table string) text { return tumbled(table, 1+g.IntN(11)) }

func tumbled(table string, size int) text {
	return text{fmt.Sprintf("TUMBLE(%s, ts, INTERVAL '%d' SECOND)", table, size), hopped(table, "ts", size, size)}
}

func (g generator) hop(table string) text {
	slide := 1 + g.IntN(4)
	size := slide + g.IntN(9)
	return text{fmt.Sprintf("HOP(%s, ts, INTERVAL '%d' SECOND, INTERVAL '%d' SECOND)", table, slide, size), hopped(table, "ts", slide, size)}
}

func (g generator) fixedWindows(table string) text {
	if g.IntN(2) == 0 {
		return g.hop(table)
	}
	return g.tumble(table)
}

func (g generator) windowed(from text) text {
	keys := "window_start, window_end" + g.oneOf("", ", k", ", g", ", k, b", ", s, g")
	return join("SELECT ", keys, ", ", g.aggregates(), " FROM ", from, g.where(), " GROUP BY ", keys, g.having())
}

func (g generator) session() text {
	key, gap := g.oneOf("k", "g", "s, b"), 1+g.IntN(5)
	from := text{fmt.Sprintf("SESSION(r, ts, INTERVAL '%d' SECOND)", gap), sessions("r", "ts", key, gap)}
	keys := key + ", window_start, window_end"
	return join("SELECT ", keys, ", ", g.aggregates(), " FROM ", from, " GROUP BY ", keys, g.having())
}

const pairs = "SELECT r.id, u.id AS other, r.v + u.v AS total, u.s FROM "

func (g generator) joinKind() string { return g.oneOf(" JOIN ", " LEFT JOIN ") }

// matching ends a join with its keys, and perhaps other conditions.
func (g generator) matching() string {
	return g.oneOf("r.g = u.g", "r.k = u.k AND u.g = r.g", "r.v = u.g + 1", "r.x = u.x", "r.v = u.x") +
		g.oneOf("", "", " AND r.v < u.v", " AND u.b", " AND r.b") +
		g.oneOf("", "", " WHERE r.x > 0", " WHERE u.v IS NULL", " WHERE u.x < r.x OR r.b")
}

func (g generator) plainJoin() text { return join(pairs, "r", g.joinKind(), "u ON ", g.matching()) }

func (g generator) intervalJoin() text {
	within := fmt.Sprintf(g.oneOf(
		"u.ts BETWEEN r.ts - INTERVAL '%d' SECOND AND r.ts + INTERVAL '%d' SECOND",
		"r.ts > u.ts - INTERVAL '%d' SECOND AND r.ts < u.ts + INTERVAL '%d' SECOND",
	), 7*g.IntN(2), 1+g.IntN(7))
	return join(pairs, "r", g.joinKind(), "u ON ", within, " AND ", g.matching())
}

func (g generator) windowJoin() text {
	const sameWindow = "r.window_start = u.window_start AND r.window_end = u.window_end AND "
	size := 1 + g.IntN(11)
	left, right := tumbled("r", size), tumbled("u", size)
	if g.IntN(2) == 0 {
		return join(pairs, left, " r", g.joinKind(), right, " u ON ", sameWindow, g.matching())
	}
	totals := func(from text) text {
		return join("(SELECT window_start, window_end, k, SUM(v) AS total FROM ", from, g.where(), " GROUP BY window_start, window_end, k)")
	}
	return join("SELECT r.window_end, r.k, r.total, u.total AS other FROM ", totals(left), " r", g.joinKind(), totals(right), " u ON ", sameWindow, "r.k = u.k")
}

func (g generator) direction() string {
	return g.oneOf(" ASC", " DESC") + g.oneOf(" NULLS FIRST", " NULLS LAST")
}

func (g generator) topN() text {
	limit := fmt.Sprint(1 + g.IntN(4))
	totals := join("SELECT window_start, window_end, g, SUM(v) AS total FROM ", g.fixedWindows("r"), g.where(), " GROUP BY window_start, window_end, g")
	order := " ORDER BY total" + g.direction() + ", g" + g.direction()
	switch g.IntN(4) {
	case 0:
		perWindow := " QUALIFY ROW_NUMBER() OVER (PARTITION BY window_start" + order + ") <= " + limit
		return join(totals, text{order + " LIMIT " + limit, perWindow})
	case 1:
		return join("SELECT * FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end", order, ") AS place FROM (", totals, ")) WHERE place <= ", limit)
	case 2:
		return join("SELECT id, place FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end, k ORDER BY x", g.direction(),
			", id) AS place FROM ", g.fixedWindows("r"), ") WHERE place <= ", limit)
	}
	return join("SELECT id, k FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY ", g.oneOf("k", "g, b"), " ORDER BY ", g.oneOf("ts", "v"), g.direction(),
		", id) AS place FROM r", g.where(), ") WHERE place ", g.oneOf("= 1", "<= "+limit))
}

func (g generator) over() text {
	partition := g.oneOf("", "PARTITION BY k ", "PARTITION BY g, b ")
	total := func() text {
		return g.fill(g.oneOf("SUM($i)", "COUNT(*)", "COUNT($s)", "AVG($f)", "MIN($i)", "MAX($s)"), 1)
	}
	if g.IntN(2) == 0 {
		byTime := " OVER (" + partition + "ORDER BY ts"
		frame := g.oneOf("", " RANGE BETWEEN INTERVAL '7' SECOND PRECEDING AND CURRENT ROW", " RANGE BETWEEN INTERVAL '1' SECOND PRECEDING AND CURRENT ROW")
		return join("SELECT id, ", total(), byTime, frame, ") AS a, ", g.oneOf("RANK()", "DENSE_RANK()"), byTime, ") AS c FROM r", g.where())
	}
	byRow := " OVER (" + partition + "ORDER BY " + g.oneOf("ts, id", "ts, id", "id DESC")
	frame := " ROWS BETWEEN " + g.oneOf("UNBOUNDED", "1", "5") + " PRECEDING AND CURRENT ROW"
	return join("SELECT id, ", total(), byRow, frame, ") AS a, ", g.fill(g.oneOf("LAG($s)", "LAG($i, 2)", "LAG(v, 1, 0)"), 1), byRow,
		") AS c, ROW_NUMBER()", byRow, ") AS d FROM r", g.where())
}

func (g generator) nested() text {
	both := join("WITH t AS (SELECT * FROM r", g.where(), " UNION ALL SELECT * FROM u", g.where(), ") ")
	switch g.IntN(3) {
	case 0:
		return join(both, g.fill("SELECT DISTINCT k, $b AS flag, $i % 3 AS rest FROM t", 1))
	case 1:
		return join(both, g.windowed(g.fixedWindows("t")))
	}
	return join(both, "SELECT window_end, COUNT(*) AS kinds, MAX(n) AS most, AVG(total) AS mean FROM (SELECT window_start, window_end, g, COUNT(*) AS n, SUM(x) AS total FROM ",
		g.fixedWindows("t"), " GROUP BY window_start, window_end, g) GROUP BY window_start, window_end")
}
