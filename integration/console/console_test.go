package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

const markup = `<img src=x onerror=alert(1)><b>&amp;`

func TestFromAnEmptyNodeToLiveResultsAndThroughARestart(t *testing.T) {
	oslo := clustertest.AddSite(t, clustertest.New(t), "oslo")
	b := openTab(t, oslo.API)
	b.expected = []string{"400 (Bad Request)", "net::ERR_", "503 (Service Unavailable)"}
	b.visit("")
	b.await("#queries", "No query has its home at oslo")
	b.await("#sites", "This site is alone")
	b.click("#queries .empty a")
	b.await("#deploy", "Deploy at oslo")

	// The emoji is one character to the node, and two to the page.
	const wrong = "CREATE TABLE t (a INT) WITH (connector = 'http');\nCREATE QUERY q AS\n\tSELECT '🙂🙂', nosuch FROM t;"
	b.write(wrong)
	b.click("#explain")
	b.await(".copy > :nth-child(3) .callout", "nosuch")
	b.await("#fault", "line 3, column 15")
	rest := evaluate[string](b, `document.activeElement.value.slice(document.activeElement.selectionStart)`)
	if marked := b.text(".copy mark"); marked != "nosuch" || rest != "nosuch FROM t;" {
		t.Errorf("%q is marked, and the caret is before %q", marked, rest)
	}
	b.write(`CREATE QUERY q AS SELECT * FROM "` + markup + `"`)
	b.click("#deploy")
	b.await(".callout", markup)

	b.write("")
	b.click("#example")
	b.click("#explain")
	b.await("#outcome", "busiest", "fragment 0", "merge")
	if queries, err := oslo.Queries(t.Context()); err != nil || len(queries) > 0 {
		t.Fatalf("explaining left %v, %v", queries, err)
	}
	b.click("#deploy")
	b.await("#outcome", "created query busiest")
	b.click("#outcome a")
	b.await("#results", "busy ± give_or_take", "95% interval")
	b.await("#plan", "oslo", "beside readings")
	b.await("#history", "since")

	oslo.Kill()
	b.await("#trouble", "The node does not answer", "how things were at")
	before := b.text("#results tbody tr td:last-child")
	testenv.Must(t, oslo.Start(t.Context(), "--api", oslo.API))
	testenv.Eventually(t, "the page goes on", func() bool {
		return b.text("#trouble") == "" && b.text("#results tbody tr td:last-child") != before
	})
	testenv.Must(t, oslo.Drop(t.Context(), "busiest"))
	b.expected = append(b.expected, "404 (Not Found)")
	b.await("main", "oslo has no query of this name")
}

func TestMarkupIsTextAndIntegersKeepTheirDigits(t *testing.T) {
	c := clustertest.New(t)
	c.Env, c.Credentials = []string{client.TokenVariable + "=" + apiToken}, client.Credentials{Token: apiToken}
	oslo := clustertest.AddSite(t, c, "oslo")
	name := markup + "?#%"
	clustertest.Deploy(t, oslo, fmt.Sprintf(`CREATE TABLE t (id BIGINT, "%[1]s" VARCHAR, doc JSON) WITH (connector = 'http');
		CREATE QUERY "%[2]s" AS SELECT id, "%[1]s", doc, -id - 1 AS "__proto__" FROM t`, markup, name))
	post(t, oslo, "t", fmt.Sprintf(`{"id":9223372036854775807,"%s":"<script>alert(\"},:\\\\\")</script>","doc":{"n":[9007199254740993]}}`, markup))

	b := openTab(t, oslo.API)
	b.do(chromedp.Navigate("http://anyone:" + apiToken + "@" + oslo.API + "/"))
	check := func() {
		t.Helper()
		if made := b.count("main img, main b, main script"); made > 0 {
			t.Errorf("%d elements were made from text", made)
		}
	}
	b.await("#queries tbody a", name)
	check()
	b.click("#queries tbody a")
	b.await("h1", name)
	b.await("#results thead", markup, "__proto__")
	b.await("#results tbody", "9223372036854775807", "-9223372036854775808", `{"n":[9007199254740993]}`, `<script>alert("},:\\")</script>`)
	b.await("#plan", markup)
	check()
	b.click("#statement a")
	b.await("#tables", markup)
	b.await(".copy", `CREATE OR REPLACE QUERY "`+name)
	check()
}

func TestAThousandQueriesAndAFloodOfRows(t *testing.T) {
	oslo := clustertest.AddSite(t, clustertest.New(t), "oslo")
	var script strings.Builder
	script.WriteString(`CREATE TABLE t (n BIGINT) WITH (connector = 'http');`)
	for i := range 999 {
		fmt.Fprintf(&script, "CREATE QUERY q%d AS SELECT n FROM t WHERE n = %d;", i, i)
	}
	testenv.Must(t, os.WriteFile(filepath.Join(oslo.Files, "bad.csv"), []byte("n\nnot a number\n"), 0o600))
	clustertest.Deploy(t, oslo, script.String()+`CREATE TABLE bad (n BIGINT) WITH (connector = 'file', path = 'bad.csv'); CREATE QUERY worst AS SELECT n FROM bad`)

	b := openTab(t, oslo.API)
	bounded := func() {
		t.Helper()
		if elements := b.count("*"); elements > 1500 {
			t.Errorf("the page has %d elements", elements)
		}
	}
	b.visit("")
	b.await(".pager", "1–50 of 1,000 queries")
	b.await("#queries tbody tr", "worst", "failed")
	bounded()
	b.click(".pager button:last-child")
	b.await(".pager", "51–100")
	b.press("/")
	b.do(chromedp.KeyEvent("q777"))
	b.await("#queries tbody tr", "q777")
	if rows, link := b.count("#queries tbody tr"), evaluate[string](b, "location.hash"); rows != 1 || link != "#/?q=q777" {
		t.Errorf("the search shows %d rows, at %s", rows, link)
	}
	if calls := b.calls("/v1/queries/"); calls > 0 {
		t.Errorf("the list made %d calls about single queries", calls)
	}
	b.visit("#/?q=q777")
	b.await("#queries tbody tr", "q777")
	b.press("/")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.await("h1", "q777")
	b.await("#results", "live", "No results yet")

	clustertest.Deploy(t, oslo, `CREATE TABLE fast (n BIGINT) WITH (connector = 'generator', rate = 50000); CREATE QUERY flood AS SELECT n FROM fast`)
	b.visit("#/queries/flood")
	b.await("#results", "too fast to follow")
	first := b.text("#results tbody td:last-child")
	testenv.Eventually(t, "later rows are shown", func() bool { return b.text("#results tbody td:last-child") != first })
	bounded()
}

func TestAQuerySaysWhichSourceLowersItsSIC(t *testing.T) {
	c := clustertest.New(t)
	oslo, lima := clustertest.AddSite(t, c, "oslo"), clustertest.AddSite(t, c, "lima", "--cpu", "0.1")
	const table = `CREATE TABLE cpu (busy DOUBLE) WITH (connector = 'generator', share = 'all', rate = %d)`
	clustertest.Deploy(t, oslo, fmt.Sprintf(table, 10))
	clustertest.Deploy(t, lima, fmt.Sprintf(table, 50_000_000))
	awaitShared(t, oslo, "lima")
	clustertest.Deploy(t, oslo, `CREATE QUERY calm AS SELECT busy FROM local.cpu;
		CREATE QUERY mean AS SELECT window_end, AVG(busy) AS busy, MARGIN(AVG(busy)) AS margin
		FROM TUMBLE(cpu, _time, INTERVAL '1' SECOND) GROUP BY window_start, window_end`)

	b := openTab(t, oslo.API)
	b.visit("#/?" + url.Values{"site": {"lima"}}.Encode())
	b.await("#sites tbody tr:last-child", "lima", "shedding", "direct")
	b.await("#queries tbody tr", "mean", "lima is overloaded")
	if rows := b.count("#queries tbody tr"); rows != 1 {
		t.Errorf("%d queries are said to read lima", rows)
	}
	b.visit("#/queries/mean")
	b.await("#why tbody tr:first-child", "lima.cpu", "lima is overloaded")
	b.await("#why tbody tr:last-child", "oslo.cpu", "100%", "nothing is shed")
	testenv.Eventually(t, "an error bar is drawn", func() bool { return b.count("#results .interval path") > 0 })

	lima.Kill()
	b.visit("")
	b.await("#sites tbody", "unreachable")
}

func TestAStuckSinkAndASilentSourceDoNotLookWell(t *testing.T) {
	full := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer full.Close()
	oslo := clustertest.AddSite(t, clustertest.New(t), "oslo")
	clustertest.Deploy(t, oslo, `CREATE TABLE fed (n BIGINT) WITH (connector = 'generator'); CREATE TABLE silent (n BIGINT) WITH (connector = 'http');
		CREATE TABLE hook WITH (connector = 'http', url = '`+full.URL+`');
		CREATE QUERY quiet AS SELECT n FROM silent; CREATE QUERY stuck AS INSERT INTO hook SELECT n FROM fed`)

	b := openTab(t, oslo.API)
	b.visit("")
	b.await("#queries tbody tr:first-child", "stuck", "◐ waiting", "503")
	b.await("#queries tbody tr:last-child", "quiet", "no rows have come yet")
	b.visit("#/sql")
	b.await("#tables", "hook at oslo, a sink")
}
