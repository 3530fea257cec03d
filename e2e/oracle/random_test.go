package oracle

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/testenv"
)

var seeds = flag.Int("seeds", 10, "how many random queries of each shape to try")

// randomRows returns about a minute of rows, at most 1.5 s out of order. Times
// are multiples of 70 ms, so some tie and some fall on a window's edge, but none
// is exactly one session gap after another.
func randomRows(t *testing.T, seed uint64, n int) (lines []byte) {
	random := rand.New(rand.NewPCG(seed, 0))
	words := []string{"", "a", "ab", "Ab c", " pad ", "é/ü/x", "b%", "a/b", "42", "-7"}
	const step = 70 * time.Millisecond
	start := time.Date(2025, 2, 28, 23, 59, 30, 0, time.UTC)
	for id := range n {
		due := id * 900 / n
		// A pause longer than any window leaves some empty, and ends all sessions.
		if id > n*2/3 {
			due += 300
		}
		row := map[string]any{
			"k": words[random.IntN(4)], "g": random.IntN(12), "v": random.IntN(41) - 20,
			"x": float64(random.IntN(161)-80) / 4, "s": words[random.IntN(len(words))], "b": random.IntN(2) == 0,
		}
		for _, name := range []string{"k", "g", "v", "x", "s", "b"} {
			switch random.IntN(16) {
			case 0:
				row[name] = nil
			case 1:
				delete(row, name)
			}
		}
		row["id"], row["ts"] = id, start.Add(time.Duration(due-random.IntN(22))*step)
		line, err := json.Marshal(row)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(append(lines, line...), '\n')
	}
	return lines
}

func declareRandom(s setting) (sql string) {
	for _, table := range []string{"r", "u"} {
		sql += fmt.Sprintf(`CREATE TABLE %[1]s (id BIGINT, ts TIMESTAMP, k VARCHAR, g BIGINT, v BIGINT, x DOUBLE, s VARCHAR, b BOOLEAN,
  WATERMARK FOR ts AS ts - INTERVAL '2' SECOND) WITH (connector = 'file', path = '%[1]s.jsonl'%s);
`, table, s.options())
	}
	return sql
}

func TestRandomQueries(t *testing.T) {
	testenv.Program(t, "duckdb")
	dir := t.TempDir()
	views := ""
	for table, n := range map[string]int{"r": 600, "u": 150} {
		write(t, filepath.Join(dir, table+".jsonl"), randomRows(t, uint64(n), n))
		views += fmt.Sprintf(`CREATE TABLE %[1]s AS FROM read_json('%[1]s.jsonl', columns =
			{id: 'BIGINT', ts: 'TIMESTAMP', k: 'VARCHAR', g: 'BIGINT', v: 'BIGINT', x: 'DOUBLE', s: 'VARCHAR', b: 'BOOLEAN'});`, table)
	}
	shared := setting{shared: true}
	sites := scatter(t, dir, declareRandom(shared))
	for name, shape := range shapes() {
		for seed := range *seeds {
			t.Run(name+"/"+strconv.Itoa(seed), func(t *testing.T) {
				t.Parallel()
				g := generator{rand.New(rand.NewPCG(uint64(seed), uint64(len(name))))}
				q := shape(g)
				want := duckdb(t, dir, views, q.duckdb)
				for _, s := range []setting{{cpu: 1}, {cpu: 2, blockRows: 1 + g.IntN(4)}, {cpu: 1 + g.IntN(2), blockRows: 10 + g.IntN(100)}} {
					expectSame(t, s, q.weir, weir(t, dir, s, declareRandom(s)+q.weir), want)
				}
				expectSame(t, shared, q.weir, sites.run(t, q.weir), want)
			})
		}
	}
}
