package e2e

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

func sure[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		testenv.Must(t, err)
		return value
	}
}

func postNumbers(t *testing.T, n *cluster.Node, table string, numbers ...int) {
	t.Helper()
	var rows []byte
	for _, number := range numbers {
		rows = fmt.Appendf(rows, "{\"n\":%d}\n", number)
	}
	sure(n.Post(t.Context(), table, "", rows))(t)
}

// resultsFrom waits for count results, and returns them as CSV without their _sic and _seq.
func resultsFrom(t *testing.T, n *cluster.Node, query string, from, count int) (rows []string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	lines := &firstLines{count: count, enough: cancel}
	if count > 0 {
		options := url.Values{"from": {strconv.Itoa(from)}, "format": {"csv"}, "header": {"false"}}
		if err := n.Tail(ctx, query, options, lines); lines.count > 0 {
			t.Fatalf("%s gave only %q from _seq %d: %v\n%+v", query, lines.text, from, err, clustertest.Query(t, n, query))
		}
	}
	for line := range strings.Lines(string(lines.text)) {
		fields := strings.Split(strings.TrimSpace(line), ",")
		if fields[len(fields)-1] != strconv.Itoa(from+len(rows)) {
			t.Fatalf("%s gave %q from _seq %d", query, lines.text, from)
		}
		rows = append(rows, strings.Join(fields[:len(fields)-2], ","))
	}
	return rows
}

type firstLines struct {
	text   []byte
	count  int
	enough func()
}

func (f *firstLines) Write(p []byte) (int, error) {
	f.text = append(f.text, p...)
	if f.count -= bytes.Count(p, []byte{'\n'}); f.count <= 0 {
		f.enough()
	}
	return len(p), nil
}

func wantResults(t *testing.T, n *cluster.Node, query string, want ...string) {
	t.Helper()
	if got := resultsFrom(t, n, query, 1, len(want)); !slices.Equal(got, want) {
		t.Fatalf("%s gave %q, and should give %q", query, got, want)
	}
}

func wantWarning(t *testing.T, n *cluster.Node, query, words string) {
	t.Helper()
	testenv.Eventually(t, query+" warned that "+words, func() bool {
		return strings.Contains(strings.Join(clustertest.Query(t, n, query).Warnings, "\n"), words)
	})
}

func saveSite(t *testing.T, n *cluster.Node) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "site.backup")
	succeed(t, "", "backup", path, "--api", n.API)
	return path
}

func restoreSite(t *testing.T, c *cluster.Cluster, site, path string) *cluster.Node {
	t.Helper()
	n := sure(c.Unstarted(site))(t)
	succeed(t, "", "restore", path, "--data", n.Data)
	return n
}

func startAnywhere(t *testing.T, n *cluster.Node) {
	t.Helper()
	testenv.Must(t, n.Start(t.Context(), "--files", n.Files, "--listen", "127.0.0.1:0", "--api", "127.0.0.1:0"))
}

// wantSink waits until a file holds one of the texts.
func wantSink(t *testing.T, n *cluster.Node, name string, want ...string) {
	t.Helper()
	var text []byte
	defer func() {
		if t.Failed() {
			t.Logf("%s holds %q", name, text)
		}
	}()
	testenv.Eventually(t, fmt.Sprintf("%s held %q", name, want), func() bool {
		text, _ = os.ReadFile(filepath.Join(n.Files, name))
		if unpacked, err := gzip.NewReader(bytes.NewReader(text)); err == nil {
			text, _ = io.ReadAll(unpacked)
		}
		return slices.Contains(want, string(text))
	})
}

func guestsOf(t *testing.T, host *cluster.Node, site string) client.Guests {
	t.Helper()
	for _, guests := range sure(host.Self(t.Context()))(t).Guests {
		if guests.Site == site {
			return guests
		}
	}
	return client.Guests{}
}

func TestARestoredSiteGoesOnAndSaysWhatIsGone(t *testing.T) {
	t.Parallel()
	const exact = " WITH (shedding = 'off', checkpoint = '100ms') AS "
	sites := clustertest.New(t)
	a, b := clustertest.AddSite(t, sites, "a"), clustertest.AddSite(t, sites, "b")
	clustertest.Deploy(t, b, `CREATE TABLE kept (n BIGINT) WITH (connector = 'http', share = 'all');
		CREATE TABLE brief (n BIGINT) WITH (connector = 'http', share = 'all', retention = '0s')`)
	clustertest.Deploy(t, a, `CREATE TABLE mine (n BIGINT) WITH (connector = 'http', share = 'all');
		CREATE TABLE plain (n BIGINT) WITH (path = 'out.csv');
		CREATE TABLE packed (n BIGINT) WITH (path = 'out.csv.gz');
		CREATE QUERY total`+exact+`SELECT SUM(n) FROM mine;
		CREATE QUERY to_plain`+exact+`INSERT INTO plain SELECT n FROM mine;
		CREATE QUERY to_packed`+exact+`INSERT INTO packed SELECT n FROM mine;
		CREATE QUERY of_kept`+exact+`SELECT n FROM b.kept;
		CREATE QUERY of_brief`+exact+`SELECT n FROM b.brief`)
	clustertest.Deploy(t, b, `CREATE QUERY of_a`+exact+`SELECT n FROM a.mine`)
	postAll := func(home *cluster.Node, number int) {
		postNumbers(t, home, "mine", number)
		postNumbers(t, b, "kept", number)
		postNumbers(t, b, "brief", number)
	}
	postAll(a, 1)
	for _, query := range []string{"total", "to_plain", "to_packed", "of_kept", "of_brief"} {
		wantResults(t, a, query, "1")
	}
	path := saveSite(t, a)

	postAll(a, 20)
	clustertest.Deploy(t, a, `CREATE QUERY later AS SELECT n FROM b.kept`)
	wantResults(t, b, "of_a", "1", "20")
	wantResults(t, a, "of_brief", "1", "20")
	wantSink(t, a, "out.csv", "n\n1\n20\n")
	wantSink(t, a, "out.csv.gz", "n\n1\n20\n")
	generation := generationOf(t, a, "total")
	// This gives b time to trim its log.
	time.Sleep(2 * time.Second)
	a.Kill()

	again := restoreSite(t, sites, "a", path)
	again.Files = a.Files
	testenv.Must(t, again.Start(t.Context()))
	testenv.Eventually(t, "b gave up the query that came after the backup", func() bool {
		guests := guestsOf(t, b, "a")
		return guests.Fragments == 2 && guests.CutOff == 0
	})
	testenv.Eventually(t, "the row that b may have trimmed was read or counted, with no other to follow it", func() bool {
		return clustertest.Query(t, again, "of_brief").Sources[0].Offered == 2
	})
	postAll(again, 300)

	wantResults(t, again, "total", "1", "301")
	wantResults(t, again, "of_kept", "1", "20", "300")
	wantResults(t, b, "of_a", "1", "20", "300")
	wantWarning(t, b, "of_a", "restore from an older backup")
	// Whether b still has the row depends on when it last trimmed its log.
	if rows := resultsFrom(t, again, "of_brief", 2, 1); rows[0] == "300" {
		wantWarning(t, again, "of_brief", "no longer held 1 rows")
	} else {
		wantResults(t, again, "of_brief", "1", "20", "300")
	}
	for _, query := range []string{"to_plain", "to_packed"} {
		wantResults(t, again, query, "1", "300")
		wantWarning(t, again, query, "is not as the query left it")
	}
	wantSink(t, again, "out.csv", "n\n1\n20\n300\n")
	// The mark in the backup may be from before the first row.
	wantSink(t, again, "out.csv.gz", "n\n1\n20\n300\n", "n\n1\n20\n1\n300\n")
	err := again.Tail(t.Context(), "total", url.Values{"from": {"3"}, "generation": {generation}}, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "restored from a backup") {
		t.Errorf("a reader from before the restore was told %v", err)
	}
}

func generationOf(t *testing.T, n *cluster.Node, query string) string {
	t.Helper()
	response, err := http.Get("http://" + n.API + "/v1/queries/" + query + "/results")
	testenv.Must(t, err)
	testenv.Must(t, response.Body.Close())
	return response.Header.Get(client.GenerationHeader)
}

func TestABackupThroughAWorkerTakesThePlaceOfNodesThatStillRun(t *testing.T) {
	t.Parallel()
	sites := clustertest.New(t)
	a, b := clustertest.AddSite(t, sites, "a"), clustertest.AddSite(t, sites, "b")
	for range 2 {
		voter := sure(sites.AddNode(t.Context(), a))(t)
		testenv.Eventually(t, "the node had a vote", func() bool { return sure(voter.Self(t.Context()))(t).Role != "worker" })
	}
	worker := sure(sites.AddNode(t.Context(), a))(t)
	write(t, worker.Files, "log.csv", "n\n7\n")
	clustertest.Deploy(t, worker, `CREATE TABLE mine (n BIGINT) WITH (connector = 'http', share = 'all');
		CREATE TABLE log (n BIGINT) WITH (path = 'log.csv', follow = 'true');
		CREATE QUERY logged AS SELECT n FROM log;
		CREATE QUERY total WITH (shedding = 'off', replicas = 2) AS SELECT SUM(n) FROM mine`)
	clustertest.Deploy(t, b, `CREATE QUERY of_a WITH (shedding = 'off') AS SELECT n FROM a.mine`)
	sure(a.Post(t.Context(), "mine", "once", []byte(`{"n":1}`)))(t)
	wantResults(t, a, "total", "1")
	wantResults(t, a, "logged", "7")

	again := sure(sites.Unstarted("a"))(t)
	restore := command(t, "", "restore", "-", "--data", again.Data)
	restore.Stdin = strings.NewReader(succeed(t, "", "backup", "-", "--api", worker.API))
	if o := finish(t, restore); o.status != 0 || !strings.Contains(o.stderr, "site a, with 2 tables and 2 queries") {
		t.Fatalf("%+v", o)
	}
	write(t, again.Files, "log.csv", "n\n7\n8\n")
	startAnywhere(t, again)
	if nodes := sure(again.Nodes(t.Context()))(t); len(nodes) != 1 {
		t.Errorf("the restored site has the nodes %+v", nodes)
	}
	testenv.Eventually(t, "both sides told of the clash", func() bool {
		return strings.Contains(worker.Log(), "has been restored from a backup") && strings.Contains(b.Log(), "is turned away")
	})
	if !sure(again.Post(t.Context(), "mine", "once", []byte(`{"n":1}`)))(t).Duplicate {
		t.Error("an idempotency key was forgotten")
	}
	postNumbers(t, a, "mine", 20)
	postNumbers(t, again, "mine", 300)
	wantResults(t, again, "total", "1", "301")
	wantResults(t, again, "logged", "7", "8")
	wantResults(t, b, "of_a", "1", "300")
}

func TestAnOldNodeThatStartsAgainDoesNotWinItsSiteBack(t *testing.T) {
	t.Parallel()
	sites := clustertest.New(t)
	a, b := clustertest.AddSite(t, sites, "a"), clustertest.AddSite(t, sites, "b")
	clustertest.Deploy(t, a, `CREATE TABLE mine (n BIGINT) WITH (connector = 'http', share = 'all')`)
	clustertest.Deploy(t, b, `CREATE QUERY of_a WITH (shedding = 'off') AS SELECT n FROM a.mine`)
	again := restoreSite(t, sites, "a", saveSite(t, a))
	a.Kill()
	startAnywhere(t, again)
	postNumbers(t, again, "mine", 1)
	wantResults(t, b, "of_a", "1")
	restart(t, a)
	testenv.Eventually(t, "the old node was told", func() bool { return strings.Contains(a.Log(), "has been restored from a backup") })
	postNumbers(t, again, "mine", 2)
	wantResults(t, b, "of_a", "1", "2")
}

func TestBackupAndRestoreHarmNothingWhenTheyRefuse(t *testing.T) {
	t.Parallel()
	a, dir := clustertest.AddSite(t, clustertest.New(t), "a"), t.TempDir()
	for range 2 {
		if o := weir(t, dir, "backup", "good", "--api", a.API); o.status != 0 || o.stdout != "" || !strings.Contains(o.stderr, "key") {
			t.Fatalf("%+v", o)
		}
	}
	if mode := sure(os.Stat(filepath.Join(dir, "good")))(t).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the backup has mode %v", mode)
	}
	good := string(sure(os.ReadFile(filepath.Join(dir, "good")))(t))
	files := map[string]string{
		"good": good, "notes": "precious", "cut": good[:len(good)-1], "longer": good + "x",
		"altered": good[:99] + string([]byte{^good[99]}) + good[100:], "newer": strings.Replace(good, "format ", "format 9", 1),
	}
	for name, text := range files {
		write(t, dir, name, text)
	}
	for words, want := range map[string]string{
		"backup notes --api " + a.API:       "notes exists and is not a backup",
		"backup . --api " + a.API:           "not a plain file",
		"backup no/such --api " + a.API:     "cannot write no/such",
		"backup good --api nowhere":         "not an address",
		"restore notes --data new":          "cannot restore notes: it does not begin as a backup does",
		"restore cut --data new":            fmt.Sprintf("cut short after %d bytes", len(good)-1),
		"restore longer --data new":         "goes on after its end",
		"restore altered --data new":        "at byte 22, which fails its checksum",
		"restore newer --data new":          "upgrade weir",
		"restore absent --data new":         "cannot read absent",
		"restore good":                      "needs --data",
		"restore good --data .":             "is not empty",
		"restore good --data " + a.Data:     "is not empty",
		"restore good --data notes/nothing": "cannot use the folder",
	} {
		if o := weir(t, dir, strings.Fields(words)...); o.status == 0 || !strings.Contains(o.stderr, want) {
			t.Errorf("weir %s: %+v", words, o)
		}
	}
	for _, entry := range sure(os.ReadDir(dir))(t) {
		if text, err := os.ReadFile(filepath.Join(dir, entry.Name())); err != nil || string(text) != files[entry.Name()] || len(text) == 0 {
			t.Errorf("%s was changed or left behind", entry.Name())
		}
	}
}
