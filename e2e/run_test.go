package e2e

import (
	"bufio"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

// runLive starts `weir run`, and stops it when the test ends.
func runLive(t *testing.T, dir, sql string) *stream {
	t.Helper()
	run, results := command(t, dir, "run", "-e", sql), &stream{t: t}
	run.Stdout, run.Stderr = results, os.Stderr
	if err := run.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = run.Wait() }) // The test's end kills it.
	return results
}

func appendTo(t *testing.T, path, text string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_APPEND|os.O_WRONLY|os.O_CREATE, 0o600)
	if err == nil {
		_, err = file.WriteString(text)
		_ = file.Close()
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestSilenceClosesWindowsAndSessions(t *testing.T) {
	t.Parallel()
	for name, window := range map[string]string{"tumble": "TUMBLE(r, ts, INTERVAL '3' SECOND)", "session": "SESSION(r, ts, INTERVAL '2' SECOND)"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			write(t, dir, "r.csv", "ts,k\n2026-01-01T00:00:01Z,a\n2026-01-01T00:00:02Z,a\n")
			results := runLive(t, dir, `CREATE TABLE r (ts TIMESTAMP, k VARCHAR) WITH (path = 'r.csv', follow = 'true');
			CREATE QUERY q WITH (wait = '1s') AS SELECT k, COUNT(*) AS n FROM `+window+` GROUP BY window_start, window_end, k`)
			results.atLeast(1)
			appendTo(t, filepath.Join(dir, "r.csv"), "2026-01-01T00:00:01.5Z,a\n2026-01-01T00:10:02Z,b\n")
			if rows := results.atLeast(2); len(rows) != 2 || rows[0].N != 2 || rows[0].SIC != 1 || rows[1].Key != "b" {
				t.Errorf("%+v", rows)
			}
		})
	}
}

func TestAFollowedFileGivesEachRowOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "r.csv")
	write(t, dir, "r.csv", "k,n\nfirst,1\nhalves,12")
	results := runLive(t, dir, `CREATE TABLE r (k VARCHAR, n BIGINT) WITH (path = 'r.csv', follow = 'true'); SELECT * FROM r`)
	results.atLeast(1)
	appendTo(t, path, "34\n")
	results.atLeast(2)
	if err := os.Rename(path, path+".1"); err != nil {
		t.Fatal(err)
	}
	appendTo(t, path+".1", "renamed,3\n")
	write(t, dir, "r.csv", "k,n\nanew,4\n")
	results.atLeast(4)
	write(t, dir, "r.csv", "k,n\ntruncated and longer than before,5\n")
	var got []int64
	for _, r := range results.atLeast(5) {
		got = append(got, r.N)
	}
	if slices.Sort(got); !slices.Equal(got, []int64{1, 3, 4, 5, 1234}) {
		t.Errorf("got %v", got)
	}
}

func TestTimeMovesWhenEveryRowIsFilteredOut(t *testing.T) {
	t.Parallel()
	results := runLive(t, "", `CREATE TABLE g (ts TIMESTAMP, v BIGINT) WITH (connector = 'generator', rate = 100, fields.v = 'sequence(0)');
		CREATE QUERY q WITH (max_lag = '1m') AS
		SELECT COUNT(*) AS n FROM TUMBLE(g, ts, INTERVAL '1' SECOND) WHERE v < 7 GROUP BY window_start, window_end`)
	if rows := results.atLeast(1); rows[0].N != 7 || rows[0].SIC != 1 {
		t.Errorf("%+v", rows)
	}
}

func TestAnOpenWindowIsDroppedWhenRunStops(t *testing.T) {
	t.Parallel()
	o := weir(t, "", "run", "--duration", "1500ms", "-e", `CREATE TABLE g (v BIGINT) WITH (connector = 'generator', rate = 100);
		SELECT COUNT(*) FROM TUMBLE(g, _time, INTERVAL '3000' DAY) GROUP BY window_start, window_end`)
	if o != (outcome{}) {
		t.Errorf("%+v", o)
	}
}

func TestAClosedPipeEndsRunQuietly(t *testing.T) {
	t.Parallel()
	run := command(t, "", "run", "-e", `CREATE TABLE g (v BIGINT) WITH (connector = 'generator', rows = 100000000000); SELECT * FROM g`)
	var stderr strings.Builder
	run.Stderr = &stderr
	stdout, _ := run.StdoutPipe()
	if err := run.Start(); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	_ = stdout.Close()
	if err := run.Wait(); err != nil || stderr.Len() > 0 || !strings.HasPrefix(line, `{"v":`) {
		t.Errorf("%v: %q after %q", err, stderr.String(), line)
	}
}

func TestPipesSinksAndTimeZones(t *testing.T) {
	t.Parallel()
	for _, zone := range []string{"UTC", "Asia/Kolkata"} {
		dir := t.TempDir()
		write(t, dir, "tables.sql", `CREATE TABLE piped (ts TIMESTAMP, k VARCHAR) WITH (connector = 'stdin', format = 'csv');
			CREATE TABLE days WITH (path = 'days.csv');`)
		run := command(t, dir, "run", "tables.sql", "-e",
			`INSERT INTO days SELECT window_start, k, COUNT(*) AS n FROM TUMBLE(piped, ts, INTERVAL '1' DAY) GROUP BY window_start, window_end, k`)
		run.Env, run.Stdin = append(os.Environ(), "TZ="+zone), strings.NewReader("ts,k\n2026-01-01 01:00:00,=1+1\n2026-01-01 23:00:00,=1+1\n")
		o := finish(t, run)
		if days, _ := os.ReadFile(filepath.Join(dir, "days.csv")); o != (outcome{}) || string(days) != "window_start,k,n,_sic\n2026-01-01T00:00:00.000Z,\"'=1+1\",2,1\n" {
			t.Errorf("%s: %+v wrote %q", zone, o, days)
		}
	}
}

func TestAQueryThatOutgrowsItsMemoryFailsAlone(t *testing.T) {
	t.Parallel()
	a := clustertest.AddSite(t, clustertest.New(t), "a", "--memory", "128MB")
	clustertest.Deploy(t, a, tickTable+countTicks+`
		CREATE TABLE ids (id BIGINT) WITH (connector = 'generator', rows = 1000000000, fields.id = 'sequence(0)');
		CREATE QUERY greedy AS SELECT id, COUNT(*) FROM ids GROUP BY id`)
	testenv.Eventually(t, "the query failed", func() bool { return clustertest.Query(t, a, "greedy").State == "failed" })
	if o := weir(t, "", "tail", "greedy", "--api", a.API); o.status != 1 || !strings.Contains(o.stderr, "memory limit") {
		t.Errorf("%+v", o)
	}
	follow(t, a, "ticks").next("the other query went on", whole(100))
}

func TestAQueryCannotReplaceItsOwnInput(t *testing.T) {
	t.Parallel()
	const text = "k\na\n"
	for _, read := range []string{"'r.csv'", "'./*.csv'", "'link.csv'", "o"} {
		dir := t.TempDir()
		write(t, dir, "r.csv", text)
		if err := os.Link(filepath.Join(dir, "r.csv"), filepath.Join(dir, "link.csv")); err != nil {
			t.Fatal(err)
		}
		o := weir(t, dir, "run", "-e", "CREATE TABLE o WITH (path = 'r.csv'); INSERT INTO o SELECT k FROM "+read)
		if left, _ := os.ReadFile(filepath.Join(dir, "r.csv")); o.status != 2 || !strings.Contains(o.stderr, "would replace") || string(left) != text {
			t.Errorf("%s: %+v left %q", read, o, left)
		}
	}
}

func TestOneQueryOfAScriptFailsAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write(t, dir, "r.csv", "v\n0\n")
	o := weir(t, dir, "run", "-e", `CREATE QUERY broken AS SELECT 1 / v FROM 'r.csv'; SELECT COUNT(*) AS n FROM 'r.csv'`)
	if o.status != 1 || !strings.HasPrefix(o.stderr, "weir: broken: division by zero") || !strings.HasPrefix(o.stdout, `{"n":1,`) {
		t.Errorf("%+v", o)
	}
}
