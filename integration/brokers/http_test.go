//go:build linux

package brokers

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weir-stream/weir/internal/client"
)

// receiver takes each key's rows once, as a careful service would.
type receiver struct {
	*httptest.Server
	mu     sync.Mutex
	bodies map[string]string
	rows   text
	// then, if set, answers the next request after its rows have been taken.
	then atomic.Pointer[http.HandlerFunc]
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{bodies: map[string]string{}}
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil || request.Header.Get("Authorization") != "Bearer "+password {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		key := request.Header.Get("Idempotency-Key")
		r.mu.Lock()
		if earlier, seen := r.bodies[key]; !seen {
			r.bodies[key] = string(body)
			_, _ = r.rows.Write(body)
		} else if earlier != string(body) {
			t.Errorf("key %s came with two bodies", key)
		}
		r.mu.Unlock()
		if then := r.then.Swap(nil); then != nil {
			(*then)(w, request)
		}
	}))
	t.Cleanup(r.Close)
	return r
}

func TestHTTPSinkKeepsItsKeysThroughFaults(t *testing.T) {
	t.Parallel()
	r, n := newReceiver(t), newNode(t)
	n.deploy(numbers+`CREATE TABLE hook WITH (connector = 'http', url = '%s', 'headers.Authorization' = 'Bearer ${PASSWORD}', batch_rows = 70);
		CREATE QUERY copy WITH (shedding = 'off') AS INSERT INTO hook SELECT n FROM numbers`, r.URL)
	killed := make(chan struct{}, 1)
	faults := []http.HandlerFunc{
		func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		func(http.ResponseWriter, *http.Request) {
			// These rows are waiting after the crash, and must not join the request that is sent again.
			if _, err := n.Post(t.Context(), "numbers", "", []byte(strings.Join(numbered(90, 400), "\n"))); err != nil {
				t.Error(err)
			}
			n.Kill()
			killed <- struct{}{}
		},
	}
	for i, fault := range faults {
		r.then.Store(&fault)
		n.post(30*i, 30*i+30)
		eventually(t, "the fault has come", func() bool { return r.then.Load() == nil && len(r.rows.lines()) >= 30*i+30 })
		if i < 2 {
			n.post(-1, 0)
			eventually(t, "it is over", func() bool { return strings.Count(r.rows.String(), `"n":-1`) > i })
		}
	}
	eventually(t, "the node is killed", func() bool { return len(killed) > 0 })
	n.start()
	eventually(t, "the rows have arrived", func() bool { return complete(t, 400)(r.rows.lines()) })
	wantEachOnce(t, r.rows.lines(), 400)
}

func TestASinkThatIsDownHoldsBackOnlyItsQuery(t *testing.T) {
	t.Parallel()
	n, gone := newNode(t), loopback(freePort(t))
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
		<-request.Context().Done()
	}))
	defer silent.Close()
	sinks := map[string]string{
		"hook":    "connector = 'http', url = '" + silent.URL + "', timeout = '1s'",
		"stream":  "connector = 'kafka', brokers = '" + gone + "', topic = 't'",
		"message": "connector = 'mqtt', url = '" + gone + "', topic = 't'",
		"store":   "connector = 'postgres', url = 'postgres://weir@" + gone + "/d'",
	}
	n.deploy(numbers + "CREATE QUERY free WITH (shedding = 'off') AS SELECT COUNT(*) AS n FROM numbers")
	for name, with := range sinks {
		n.deploy("CREATE TABLE %s WITH (%s); CREATE QUERY %[1]s AS INSERT INTO %[1]s SELECT n, REPEAT('x', 2000) || CAST(n AS VARCHAR) AS padding FROM numbers", name, with)
	}
	// Each query is offered 100 MB of results.
	const posts, rows = 100, 500
	for i := range posts {
		n.post(i*rows, i*rows+rows)
		n.awaitOffered("free", 1)
	}
	if q := n.awaitOffered("free", posts*rows); q.SIC != 1 {
		t.Errorf("the query with no sink has %+v", q)
	}
	for name := range sinks {
		q := n.awaitReason(name, "its sink is waiting: table "+name)
		if kept := q.Sources[0].Kept; q.State != "running" || kept > posts*rows/2 {
			t.Errorf("%s is %s, and has taken in %d rows", name, q.State, kept)
		}
		must(t, n.Drop(t.Context(), name))
	}
	n.await("free", "goes on", func(q client.Query) bool { return q.State == "running" })
}

func TestRunPostsToAnotherNode(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.deploy(numbers + "CREATE QUERY copy WITH (shedding = 'off') AS SELECT n FROM numbers")
	const sql = "CREATE TABLE t WITH (connector = 'http', url = 'http://%s/v1/tables/%s', batch_rows = 7, %s); INSERT INTO t SELECT n FROM '-'"
	for i, options := range []string{"format = 'json'", "format = 'csv'", "body = 'array'"} {
		startRun(t, strings.Join(numbered(20*i, 20*i+20), "\n"), sql, n.API, "numbers", options).succeeds()
	}
	wantEachOnce(t, n.results("copy", atLeast(60)), 60)
	startRun(t, `{"n":1}`, sql, n.API, "absent", "method = 'post'").fails("answered 404 Not Found")
}

func TestASinkIsMendedWithoutLosingItsQuerysRows(t *testing.T) {
	t.Parallel()
	var got text
	picky := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch body, _ := io.ReadAll(request.Body); {
		case request.URL.Path != "/right":
			w.WriteHeader(http.StatusNotFound)
		case strings.Count(string(body), "\n") > 7:
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		case strings.Contains(string(body), "-1"):
			w.WriteHeader(http.StatusBadRequest)
		default:
			_, _ = got.Write(body)
		}
	}))
	t.Cleanup(picky.Close)
	n := newNode(t)
	const job = `CREATE OR REPLACE TABLE hook WITH (connector = 'http', url = '%s/%s' %s);
		CREATE QUERY copy WITH (shedding = 'off') AS INSERT INTO hook SELECT n FROM numbers`
	n.deploy(numbers+job, picky.URL, "wrong", "")
	n.post(0, 100)
	if q := n.awaitReason("copy", "404"); !q.SinkWaiting {
		t.Errorf("the query is %+v", q)
	}
	n.deploy(job, picky.URL, "right", "")
	n.awaitReason("copy", "lower batch_rows")
	n.deploy(job, picky.URL, "right", ", batch_rows = 7")
	eventually(t, "the rows have arrived", func() bool { return complete(t, 100)(got.lines()) })

	n.post(-1, 0)
	n.awaitReason("copy", "set on_error = 'skip'")
	n.deploy(job, picky.URL, "right", ", batch_rows = 7, on_error = 'skip'")
	n.awaitWarning("copy", "skipped result 101")
	n.post(100, 120)
	eventually(t, "the later rows have arrived", func() bool { return complete(t, 120)(got.lines()) })
	n.await("copy", "is well", func(q client.Query) bool { return q.State == "running" && !q.SinkWaiting })

	for _, other := range []string{"WITH (path = 'hook.csv')", "(m BIGINT) WITH (connector = 'http', url = '" + picky.URL + "')"} {
		if _, err := n.Deploy(t.Context(), "CREATE OR REPLACE TABLE hook "+other); err == nil || !strings.Contains(err.Error(), "drop it first") {
			t.Errorf("%s gives %v", other, err)
		}
	}
	changed, err := n.Deploy(t.Context(), "CREATE OR REPLACE QUERY copy AS INSERT INTO hook SELECT n, n AS m FROM numbers")
	if must(t, err); len(changed.Warnings) != 1 || strings.Contains(changed.Warnings[0], "replaces what") {
		t.Errorf("the warnings are %q", changed.Warnings)
	}
}
