package e2e

import (
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/cluster/clustertest"
)

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestMistakesGetOneSentence(t *testing.T) {
	t.Parallel()
	sites := clustertest.New(t)
	running, stopped := clustertest.AddSite(t, sites, "running"), clustertest.AddSite(t, sites, "stopped")
	token := strings.TrimSpace(succeed(t, "", "invite", "--api", running.API))
	stopped.Stop()
	taken := listen(t).Addr().String()
	node := func(flags ...string) []string {
		return append([]string{"node", "--site", "new", "--data", filepath.Join(t.TempDir(), "data"), "--api", "127.0.0.1:0", "--listen", "127.0.0.1:0"}, flags...)
	}

	for name, c := range map[string]struct {
		args   []string
		status int
		says   string
	}{
		"API port in use":  {node("--api", taken), 1, taken + ".*in use.*--api"},
		"peer port in use": {node("--listen", taken), 1, "in use.*--listen"},
		"folder in use":    {[]string{"node", "--data", running.Data}, 1, "in use.*--data"},
		"another's folder": {[]string{"node", "--data", stopped.Data, "--site", "other"}, 1, "belongs to the site stopped"},
		"no token":         {node("--join", "hello"), 2, "weir invite"},
		"cut token":        {node("--join", token[:len(token)-5]), 2, "weir invite"},
		"name taken":       {node("--site", "running", "--join", token), 1, "--site"},
		"no node":          {[]string{"queries", "--api", stopped.API}, 1, "no node answers at " + stopped.API + ".*weir node"},
		"no SQL file":      {[]string{"run", "absent.sql"}, 1, "absent.sql.*check the path"},
		"no data file":     {[]string{"run", "-e", "SELECT * FROM 'absent.csv'"}, 1, "absent.csv"},
		"no file at a node": {[]string{"deploy", "--api", running.API, "-e",
			"CREATE TABLE t (v INT) WITH (path = 'absent.csv'); CREATE QUERY q AS SELECT * FROM t"}, 1, "absent.csv"},
		"no query":   {[]string{"tail", "absent", "--api", running.API}, 1, `no query "absent".*weir queries`},
		"no command": {[]string{"querys"}, 2, `did you mean "queries"`},
		"no flag":    {[]string{"run", "x.sql", "--formt", "csv"}, 2, `did you mean "--format"`},
		"no policy":  {node("--shedder", "fiar"), 2, "fair"},
		"no cores":   {node("--cpu", "0"), 2, "--cpu must"},
	} {
		o := weir(t, t.TempDir(), c.args...)
		oneSentence := strings.Count(o.stderr, "\n") == 1 && !strings.Contains(o.stderr, ". ")
		if o.status != c.status || o.stdout != "" || !oneSentence || !regexp.MustCompile(c.says).MatchString(o.stderr) {
			t.Errorf("%s: %+v", name, o)
		}
	}
}

func TestWrongSQLGetsItsPlaceAndACaret(t *testing.T) {
	t.Parallel()
	a, dir := clustertest.AddSite(t, clustertest.New(t), "a"), t.TempDir()
	write(t, dir, "app.sql", tickTable+"\nCREATE QUERY q AS SELECT vv FROM tick;\n")
	for _, args := range [][]string{{"run", "app.sql"}, {"deploy", "app.sql", "--api", a.API}, {"explain", "app.sql", "--api", a.API}} {
		o := weir(t, dir, args...)
		lines := strings.Split(o.stderr, "\n")
		if o.status != 2 || len(lines) != 4 || !strings.Contains(lines[0], "app.sql: line 2, column 26") ||
			strings.Index(lines[2], "^") != strings.Index(lines[1], "vv") {
			t.Errorf("%s: %+v", args[0], o)
		}
	}
}

func TestWebPagesCannotUseTheAPI(t *testing.T) {
	t.Parallel()
	a := clustertest.AddSite(t, clustertest.New(t), "a")
	for name, forge := range map[string]func(*http.Request){
		"origin": func(r *http.Request) { r.Header.Set("Origin", "https://example.com") },
		"host":   func(r *http.Request) { r.Host = "example.com" },
	} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+a.API+"/v1/deployments", strings.NewReader(tickTable))
		forge(request)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		if response.StatusCode != http.StatusForbidden {
			t.Errorf("another %s got %s", name, response.Status)
		}
	}
}
