package console_test

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

const apiToken = "a-token-that-is-long-enough-0123456789"

// contract makes calls, and holds each request and answer to the document.
type contract struct {
	*testing.T
	api    string
	router routers.Router
	// succeeded holds the routes that have answered 200.
	succeeded map[string]bool
}

func (c *contract) call(route, contentType, body string, status int) []byte {
	c.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(c.Context(), method, "http://"+c.api+path, strings.NewReader(body))
	testenv.Must(c, err)
	request.Header.Set("Authorization", "Bearer "+apiToken)
	request.Header.Set("Content-Type", contentType)
	found, parameters, err := c.router.FindRoute(request)
	testenv.Must(c, err)
	asked := &openapi3filter.RequestValidationInput{Request: request, PathParams: parameters, Route: found, Options: &openapi3filter.Options{
		AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, SkipSettingDefaults: true, IncludeResponseStatus: true,
	}}
	if err := openapi3filter.ValidateRequest(c.Context(), asked); err != nil {
		c.Errorf("%s: %v", route, err)
	}
	response, err := http.DefaultClient.Do(request)
	testenv.Must(c, err)
	answer, err := io.ReadAll(response.Body)
	testenv.Must(c, err)
	testenv.Must(c, response.Body.Close())
	if response.StatusCode != status {
		c.Errorf("%s: got %d, %s; want %d", route, response.StatusCode, answer, status)
	}
	if err := openapi3filter.ValidateResponse(c.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: asked, Status: response.StatusCode, Header: response.Header, Body: io.NopCloser(bytes.NewReader(answer)), Options: asked.Options,
	}); err != nil {
		c.Errorf("%s: %v", route, err)
	}
	if response.StatusCode == http.StatusOK {
		c.succeeded[method+" "+found.Path] = true
	}
	return answer
}

// routesInSource lists the patterns that the API registers, which a ServeMux does not tell.
func routesInSource(t *testing.T) map[string]bool {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(testenv.Root(t), "node", "internal", "api", "*.go"))
	testenv.Must(t, err)
	pattern, routes := regexp.MustCompile(`\.Handle(?:Func)?\("([A-Z]+ /[^"]*)"`), map[string]bool{}
	for _, file := range files {
		source, err := os.ReadFile(file)
		testenv.Must(t, err)
		for _, match := range pattern.FindAllSubmatch(source, -1) {
			if !strings.HasSuffix(file, "_test.go") {
				routes[string(match[1])] = true
			}
		}
	}
	return routes
}

// loadDocument returns the document, made to refuse any field that it does not name.
func loadDocument(t *testing.T) (*openapi3.T, []byte) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), "node", "internal", "api", "openapi.yaml"))
	testenv.Must(t, err)
	document, err := openapi3.NewLoader().LoadFromData(text)
	testenv.Must(t, err)
	testenv.Must(t, document.Validate(t.Context()))
	for _, schema := range document.Components.Schemas {
		schema.Value.AdditionalProperties.Has = new(false)
	}
	document.Servers = nil
	return document, text
}

func TestTheDocumentHasEveryRouteAndNoOther(t *testing.T) {
	document, _ := loadDocument(t)
	routes := routesInSource(t)
	for path, item := range document.Paths.Map() {
		for method := range item.Operations() {
			if !routes[method+" "+path] {
				t.Errorf("openapi.yaml has %s %s, and the API does not", method, path)
			}
			delete(routes, method+" "+path)
		}
	}
	if len(routes) > 0 {
		t.Errorf("openapi.yaml lacks %q", slices.Sorted(maps.Keys(routes)))
	}
}

func TestEveryRouteAnswersAsTheDocumentSays(t *testing.T) {
	sites := clustertest.New(t)
	sites.Env, sites.Credentials = []string{client.TokenVariable + "=" + apiToken}, client.Credentials{Token: apiToken}
	oslo, lima := clustertest.AddSite(t, sites, "oslo"), clustertest.AddSite(t, sites, "lima", "--managed-by", "oslo")
	document, text := loadDocument(t)
	router, err := legacy.NewRouter(document)
	testenv.Must(t, err)
	c := &contract{T: t, api: oslo.API, router: router, succeeded: map[string]bool{}}
	const sql, asJSON = "text/plain", "application/json"

	c.call("POST /v1/deployments", sql, `CREATE TABLE t (k VARCHAR, n BIGINT) WITH (connector = 'http', share = 'all');
		CREATE TABLE few (n BIGINT) WITH (connector = 'generator', rows = 3); CREATE QUERY few AS SELECT n FROM few;
		CREATE QUERY sums AS SELECT k, SUM(n) AS total, MARGIN(SUM(n)) AS margin FROM t GROUP BY k`, 200)
	c.call("POST /v1/deployments", sql, "SELEC", 400)
	c.call("POST /v1/explanations", sql, "CREATE QUERY other AS SELECT k FROM t", 200)
	awaitShared(t, lima, "oslo")
	clustertest.Deploy(t, lima, "CREATE QUERY guest AS SELECT k FROM oslo.t")
	c.call("POST /v1/tables/t", "application/jsonl", `{"k":"a","n":1}`, 200)
	c.call("POST /v1/tables/absent", "application/jsonl", `{}`, 404)
	c.call("POST /v1/rollouts?sites=l*", sql, "CREATE TABLE u (n INT) WITH (connector = 'http')", 200)
	testenv.Eventually(t, "there is a guest, and a history", func() bool {
		return bytes.Contains(c.call("GET /v1/guests", "", "", 200), []byte("lima")) &&
			bytes.Contains(c.call("GET /v1/queries/sums/history", "", "", 200), []byte("sic"))
	})
	for _, path := range []string{
		"node", "nodes", "sites", "tables", "functions", "queries", "scaling", "policy", "guests/log", "rollouts", "backup",
		"queries/sums/plan", "queries/few/results", "queries/few/results?format=csv&from=2&header=false", "queries/few/events?last=1",
	} {
		c.call("GET /v1/"+path, "", "", 200)
	}
	c.call("GET /readyz", "", "", 200)
	c.call("GET /metrics", "", "", 200)
	if served := c.call("GET /v1/openapi.yaml", "", "", 200); !bytes.Equal(served, text) {
		t.Error("the node serves another document")
	}
	c.call("GET /v1/queries/few/results?generation=1", "", "", 409)
	c.call("GET /v1/queries/absent/events", "", "", 404)
	c.call("POST /v1/modules", "application/wasm", "\x00asm\x01\x00\x00\x00", 200)
	c.call("PATCH /v1/node", asJSON, `{"shedder":"random"}`, 200)
	c.call("PATCH /v1/policy", asJSON, `{"guest_cpu":0.5,"guest_memory":"256MB"}`, 200)
	c.call("POST /v1/invitations", asJSON, `{"uses":2}`, 200)
	c.call("DELETE /v1/rollouts/1", "", "", 200)
	c.call("DELETE /v1/queries/sums", "", "", 200)

	second, err := sites.AddNode(t.Context(), oslo)
	testenv.Must(t, err)
	var self client.Self
	c.api = second.API
	testenv.Must(t, json.Unmarshal(c.call("GET /v1/node", "", "", 200), &self))
	c.call("GET /v1/queries/few/history", "", "", 200)
	c.api = oslo.API
	c.call("DELETE /v1/nodes/"+self.ID, "", "", 200)
	c.call("POST /v1/sites/lima", asJSON, `{"action":"block"}`, 200)
	c.call("GET /v1/sites", "", "", 200)
	c.call("POST /v1/leave", "", "", 200)

	for route := range routesInSource(t) {
		if !c.succeeded[route] {
			t.Errorf("no answer to %s was checked", route)
		}
	}
}

func TestAMarginIsTiedOnlyToTheValueThatItMeasures(t *testing.T) {
	oslo := clustertest.AddSite(t, clustertest.New(t), "oslo")
	clustertest.Deploy(t, oslo, `CREATE TABLE t (k VARCHAR, x DOUBLE, y DOUBLE) WITH (connector = 'http')`)
	const windows = " FROM TUMBLE(t, _time, INTERVAL '1' SECOND) GROUP BY window_start, window_end, k"
	for sql, want := range map[string]string{
		"SELECT AVG(x) AS a, AVG(y) AS b, SUM(y) AS c, MARGIN(AVG(y)) AS m" + windows:                        "b",
		"SELECT MARGIN(COUNT(*)) AS m, k, COUNT(*) AS a" + windows + " HAVING SUM(x) > 1 ORDER BY a LIMIT 2": "a",
		"SELECT ROUND(SUM(x), 1) AS a, ROUND(MARGIN(SUM(x)), 1) AS m, _sic FROM t GROUP BY k":                "a",
		"SELECT e AS m, v AS a FROM (SELECT AVG(x) AS v, MARGIN(AVG(x)) AS e" + windows + ") WHERE v > 1":    "a",
		"SELECT 2 * AVG(x) AS a, MARGIN(AVG(x)) AS m" + windows:                                              "",
		"SELECT AVG(x) AS a, 2 * MARGIN(AVG(x)) AS m" + windows:                                              "",
		"SELECT SUM(x) FILTER (WHERE y > 1) AS a, MARGIN(SUM(x)) AS m" + windows:                             "",
		"SELECT x AS a, y AS m FROM t": "",
	} {
		explained, err := oslo.Explain(t.Context(), "CREATE QUERY q AS "+sql)
		testenv.Must(t, err)
		tied := ""
		for _, column := range explained[0].Columns {
			if tied += column.MarginOf; column.MarginOf != "" && column.Name != "m" {
				t.Errorf("%s: %s is said to be a margin", sql, column.Name)
			}
		}
		if tied != want {
			t.Errorf("%s: the margin is tied to %q, and not %q", sql, tied, want)
		}
	}
}
