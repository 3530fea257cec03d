//go:build linux

package faults

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// Event times are in milliseconds. They run four times as fast as the clock, and long ago.
const (
	second      = 1000
	firstTime   = 1_577_836_800 * second
	batchPeriod = 50 * time.Millisecond
	batchSpan   = 200
	// Rows are out of order by less than the watermark's delay, or else too late for any window.
	disorder, lateBy = 700, 90 * second
	// closingTime is after the end of every window.
	closingTime = firstTime + 86_400*second
	// fewKeys are those that joins and sessions look at, however many rows there are.
	fewKeys = 96

	eventColumns = `(id BIGINT, k BIGINT, v BIGINT, ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL '1' SECOND)`
)

// The streams are each site's http table, and a file that the last site follows.
const (
	atA = iota
	atB
	atC
	inFile
	streams
)

type event struct {
	id, k, v, ts int64
	late         bool
}

// closing ends all windows, and is in no result.
var closing = event{k: fewKeys, ts: closingTime}

func encode(events ...event) (text []byte) {
	for _, e := range events {
		text = fmt.Appendf(text, `{"id":%d,"k":%d,"v":%d,"ts":%d}`+"\n", e.id, e.k, e.v, e.ts)
	}
	return text
}

// workload makes the same rows whenever it is asked.
type workload struct {
	seed      uint64
	batchRows int
}

// batch returns some of a stream's rows. Only an odd one begins with a late row,
// which a reader that has lost its watermark would take.
func (w workload) batch(stream, number int) []event {
	random, events := rand.New(rand.NewPCG(w.seed, uint64(number*streams+stream))), make([]event, w.batchRows)
	for i := range events {
		e := &events[i]
		e.id, e.k, e.v = int64((number*w.batchRows+i)*streams+stream), random.Int64N(int64(w.batchRows*fewKeys/8)), random.Int64N(100)
		e.ts = firstTime + int64(number*batchSpan) + random.Int64N(disorder)
		if e.late = i == 0 && number%2 == 1; e.late {
			e.ts -= lateBy
		}
	}
	return events
}

func (w workload) batches(stream, from, until int) (events []event) {
	for number := from; number < until; number++ {
		events = append(events, w.batch(stream, number)...)
	}
	return events
}

// input is the rows of each stream.
type input [streams][]event

func (w workload) input(from, until int) (in input) {
	for stream := range in {
		in[stream] = w.batches(stream, from, until)
	}
	return in
}

// timely returns the rows of some streams that are not late.
func (in input) timely(streams ...int) (events []event) {
	for _, stream := range streams {
		events = append(events, in[stream]...)
	}
	return slices.DeleteFunc(events, func(e event) bool { return e.late })
}

// query is some SQL, and what it should give, worked out without weir.
type query struct {
	name string
	home int
	sql  string
	// identity is how many of the first columns tell a row from all others.
	identity int
	// raw says that shedding may lose its rows, but changes none.
	raw bool
	// counts says that its third column is COUNT_KEPT(*), and that no row is in two windows.
	counts bool
	answer func(input) []string
}

var queries = []query{
	totals("tumbling", atA, "events", 2, "", atA, atB, atC),
	totals("seldom", atC, "events", 60, "", atA, atB, atC),
	totals("logged", atA, "log", 4, "", inFile),
	{name: "hopping", home: atB, identity: 1, answer: hopping, sql: `SELECT window_end, SUM(id) AS ids, COUNT(DISTINCT k) AS keys
		FROM HOP(events, ts, INTERVAL '2' SECOND, INTERVAL '6' SECOND) GROUP BY window_start, window_end`},
	{name: "top", home: atB, identity: 2, answer: top, sql: `SELECT window_end, k, SUM(v) AS total
		FROM TUMBLE(events, ts, INTERVAL '4' SECOND) GROUP BY window_start, window_end, k ORDER BY total DESC, k LIMIT 3`},
	{name: "visits", home: atA, identity: 2, answer: visits, sql: fmt.Sprintf(`SELECT k, window_start, window_end, SUM(id) AS ids
		FROM SESSION(events, ts, INTERVAL '1' SECOND) WHERE k < %d GROUP BY k, window_start, window_end`, fewKeys)},
	{name: "together", home: atC, identity: 2, raw: true, sql: fmt.Sprintf(`SELECT x.id AS one, y.id AS other
		FROM TUMBLE(a.events, ts, INTERVAL '2' SECOND) x JOIN TUMBLE(b.events, ts, INTERVAL '2' SECOND) y
		ON x.k = y.k AND x.window_start = y.window_start AND x.window_end = y.window_end WHERE x.k < %d`, fewKeys),
		answer: pairs(atA, atB, func(x, y event) bool { return x.ts/(2*second) == y.ts/(2*second) })},
	{name: "soon_after", home: atB, identity: 2, raw: true, sql: fmt.Sprintf(`SELECT x.id AS one, y.id AS other FROM c.events x JOIN a.events y
		ON x.k = y.k AND y.ts BETWEEN x.ts AND x.ts + INTERVAL '1' SECOND WHERE x.k < %d`, fewKeys),
		answer: pairs(atC, atA, func(x, y event) bool { return y.ts >= x.ts && y.ts <= x.ts+second })},
	alarms("alarms", atC, "events", atA, atB, atC),
	alarms("logged_alarms", atB, "log", inFile),
}

// slowly lets all rows through, at great cost.
const slowly = `WHERE CHAR_LENGTH(REGEXP_REPLACE(REPEAT(CAST(id * 1000003 AS VARCHAR), 100), '[0-4]', 'xy')) > 0`

// costly alone needs more than the CPU of a node that is meant to shed.
var costly = totals("costly", atB, "events", 2, slowly, atA, atB, atC)

func row(values ...any) string { return strings.TrimSpace(fmt.Sprintln(values...)) }

func stamp(ts int64) string { return time.UnixMilli(ts).UTC().Format("2006-01-02T15:04:05.000Z") }

func groupBy[K comparable](events []event, key func(event) K) map[K][]event {
	groups := map[K][]event{}
	for _, e := range events {
		groups[key(e)] = append(groups[key(e)], e)
	}
	return groups
}

func sum(events []event, of func(event) int64) (total int64) {
	for _, e := range events {
		total += of(e)
	}
	return total
}

func idOf(e event) int64    { return e.id }
func keyOf(e event) int64   { return e.k }
func valueOf(e event) int64 { return e.v }

func endOf(e event, size int64) int64 { return (e.ts/size + 1) * size }

func totals(name string, home int, table string, seconds int64, where string, from ...int) query {
	return query{
		name: name, home: home, identity: 2, counts: true,
		sql: fmt.Sprintf(`SELECT window_end, v %% 3 AS part, COUNT_KEPT(*) AS kept, COUNT(*) AS n, SUM(id) AS ids
			FROM TUMBLE(%s, ts, INTERVAL '%d' SECOND) %s GROUP BY window_start, window_end, v %% 3`, table, seconds, where),
		answer: func(in input) (rows []string) {
			for key, group := range groupBy(in.timely(from...), func(e event) [2]int64 { return [2]int64{endOf(e, seconds*second), e.v % 3} }) {
				rows = append(rows, row(stamp(key[0]), key[1], len(group), len(group), sum(group, idOf)))
			}
			return rows
		},
	}
}

func hopping(in input) (rows []string) {
	windows := map[int64][]event{}
	for _, e := range in.timely(atA, atB, atC) {
		for hop := range int64(3) {
			end := endOf(e, 2*second) + hop*2*second
			windows[end] = append(windows[end], e)
		}
	}
	for end, group := range windows {
		rows = append(rows, row(stamp(end), sum(group, idOf), len(groupBy(group, keyOf))))
	}
	return rows
}

func top(in input) (rows []string) {
	for end, window := range groupBy(in.timely(atA, atB, atC), func(e event) int64 { return endOf(e, 4*second) }) {
		byKey := groupBy(window, keyOf)
		keys := slices.SortedFunc(maps.Keys(byKey), func(a, b int64) int {
			return cmp.Or(cmp.Compare(sum(byKey[b], valueOf), sum(byKey[a], valueOf)), cmp.Compare(a, b))
		})
		for _, k := range keys[:min(3, len(keys))] {
			rows = append(rows, row(stamp(end), k, sum(byKey[k], valueOf)))
		}
	}
	return rows
}

func visits(in input) (rows []string) {
	byKey := groupBy(in.timely(atA, atB, atC), keyOf)
	for k := range int64(fewKeys) {
		events, start := byKey[k], 0
		slices.SortFunc(events, func(a, b event) int { return cmp.Compare(a.ts, b.ts) })
		for i, e := range events {
			if i == len(events)-1 || events[i+1].ts >= e.ts+second {
				rows, start = append(rows, row(k, stamp(events[start].ts), stamp(e.ts+second), sum(events[start:i+1], idOf))), i+1
			}
		}
	}
	return rows
}

func pairs(left, right int, near func(x, y event) bool) func(input) []string {
	return func(in input) (rows []string) {
		others := groupBy(in.timely(right), keyOf)
		for _, x := range in.timely(left) {
			for _, y := range others[x.k] {
				if x.k < fewKeys && near(x, y) {
					rows = append(rows, row(x.id, y.id))
				}
			}
		}
		return rows
	}
}

func alarms(name string, home int, table string, from ...int) query {
	return query{
		name: name, home: home, identity: 1, raw: true,
		sql: fmt.Sprintf(`SELECT id, v FROM %s WHERE v >= 80 AND k < %d`, table, fewKeys),
		answer: func(in input) (rows []string) {
			for _, stream := range from {
				for _, e := range in[stream] {
					if e.v >= 80 && e.k < fewKeys {
						rows = append(rows, row(e.id, e.v))
					}
				}
			}
			return rows
		},
	}
}
