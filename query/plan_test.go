package query_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata")

// A script has cases with blank lines between them. Each is SQL, this line, and
// what comes of planning it.
const divider = "\n----\n"

var scripts = []string{"testdata/plans.txt", "testdata/refusals.txt"}

func readScript(t testing.TB, path string) []string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(text)), "\n\n")
}

func TestScripts(t *testing.T) {
	c := newCatalog(t, testTables)
	for _, path := range scripts {
		cases := readScript(t, path)
		for i, written := range cases {
			text, want, _ := strings.Cut(written, divider)
			q, err := c.plan(text)
			if (err != nil) != strings.Contains(path, "refusals") {
				t.Errorf("%s: %s\nerror: %v", path, text, err)
			}
			got := outcome(q, err)
			if cases[i] = text + divider + got; got != want && !*update {
				t.Errorf("%s\ngot:\n%s\nwant:\n%s", text, got, want)
			}
		}
		if *update {
			if err := os.WriteFile(path, []byte(strings.Join(cases, "\n\n")+"\n"), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func outcome(q *plan.Query, err error) string {
	if e, ok := errors.AsType[*query.Error](err); ok {
		return fmt.Sprintf("at %.12q: %s", string([]rune(e.Source)[e.Column-1:]), e.Message)
	} else if err != nil {
		return "with no place: " + err.Error()
	}
	fragments, home := query.Explain(q)
	lines := []string{home}
	for i, f := range q.Fragments {
		title := fmt.Sprintf("fragment %d: grain %v, reach %v", i, f.Scan.Grain.Std(), f.Scan.Reach.Std())
		if f.Scan.Unordered {
			title += ", unordered"
		}
		lines = append(lines, title, fragments[i])
	}
	if q.PerSource {
		lines = append(lines, "per source")
	}
	if q.Unsampled != "" {
		lines = append(lines, fmt.Sprintf("exact %v: %s", q.Options.Exact, q.Unsampled))
	}
	return strings.Join(lines, "\n")
}

func TestQueryOptions(t *testing.T) {
	c := newCatalog(t, testTables)
	for options, want := range map[string]plan.Options{
		"": {Weight: 1, MaxLag: 2 * batch.Second, Wait: 5 * batch.Second},
		"WITH (weight = '${TWO}', max_lag = '1${TWO}${UNIT}')": {Weight: 2, MaxLag: 12 * batch.Second, Wait: 5 * batch.Second},
		"WITH (WEIGHT = 2.5, 'min_sic' = '0.3', shedding = off, max_lag = 500ms, wait = '1 minute 30 seconds')": {
			Weight: 2.5, MinSIC: 0.3, Exact: true, MaxLag: 500 * batch.Millisecond, Wait: 90 * batch.Second, WaitSet: true,
		},
	} {
		q, err := c.plan("CREATE QUERY q " + options + " AS SELECT host FROM cpu")
		if want.Checkpoint = 5 * batch.Second; err != nil || q.Options != want {
			t.Errorf("%s gives %+v, %v; want %+v", options, q, err, want)
		}
	}
}

func TestCatalogErrorsAreCauses(t *testing.T) {
	if _, err := newCatalog(t, testTables).plan("SELECT * FROM nowhere"); !errors.Is(err, errNoTable) {
		t.Errorf("got %v", err)
	}
}

func TestViewIsCheckedButNotCompleted(t *testing.T) {
	q, err := newCatalog(t, testTables).plan(
		"CREATE VIEW v (who, place) AS SELECT host, ROW_NUMBER() OVER (ORDER BY busy DESC) FROM cpu")
	want := []batch.Column{{Name: "who", Type: batch.Text}, {Name: "place", Type: batch.Int}}
	if err != nil || !reflect.DeepEqual(q.Columns, want) {
		t.Errorf("got %+v, %v", q, err)
	}
}

func TestLimitsRefuseHugeStatements(t *testing.T) {
	chain := func(n int, step string) string {
		text := "WITH v0 AS (SELECT busy FROM cpu)"
		for i := range n {
			text += fmt.Sprintf(", v%d AS (%s)", i+1, strings.ReplaceAll(step, "$", fmt.Sprint("v", i)))
		}
		return fmt.Sprintf("%s SELECT * FROM v%d", text, n)
	}
	nested := func(before, middle, after string, n int) string {
		return strings.Repeat(before, n) + middle + strings.Repeat(after, n)
	}
	c := newCatalog(t, testTables)
	for _, test := range []struct{ text, want string }{
		{"SELECT '" + strings.Repeat("x", 1<<20) + "' FROM cpu", "256 KiB"},
		{"SELECT " + nested("(", "1", ")", 50_000) + " FROM cpu", "100 levels"},
		{"SELECT " + nested("NOT ", "TRUE", "", 50_000) + " FROM cpu", "100 levels"},
		{"SELECT " + nested("", "busy", "+1", 50_000) + " FROM cpu", "100 levels"},
		{"SELECT " + nested("", "extra", "[1]", 50_000) + " FROM orders", "100 levels"},
		{nested("SELECT * FROM (", "SELECT * FROM cpu", ")", 5000), "100 levels"},
		{"SELECT * FROM " + nested("", "cpu", ", cpu", 5000), "100 levels"},
		{"CREATE TABLE t (a " + nested("ARRAY<", "INT", ">", 5000) + ")", "100 levels"},
		{"CREATE TABLE t (a " + nested("", "INT", "[]", 5000) + ")", "100 levels"},
		{"SELECT " + nested("(", "TRUE", " BETWEEN FALSE AND TRUE)", 40) + " FROM cpu", "columns and terms"},
		{chain(40, "SELECT * FROM $ UNION ALL SELECT * FROM $"), "64 table references"},
		{chain(40, "SELECT *, * FROM $"), "4096 columns"},
		{chain(500, "SELECT * FROM $"), "100 levels"},
	} {
		if _, err := c.plan(test.text); err == nil || !strings.Contains(err.Error(), test.want) || len(err.Error()) > 1000 {
			t.Errorf("%.60s... gives %.1000v, want %q", test.text, err, test.want)
		}
	}
	for _, text := range []string{
		chain(40, "SELECT busy + busy AS busy FROM $"),
		"SELECT host FROM mem WHERE " + nested("free = 1 OR ", "FALSE", "", 500),
		"SELECT host FROM mem WHERE free IN (" + nested("1, ", "2", "", 20_000) + ")",
	} {
		if _, err := c.plan(text); err != nil {
			t.Errorf("%.60s... gives %v", text, err)
		}
	}
}

// FuzzPlan checks that any text gives either an error with a place, or a plan
// that survives the trip to a peer.
func FuzzPlan(f *testing.F) {
	for _, path := range scripts {
		for _, written := range readScript(f, path) {
			text, _, _ := strings.Cut(written, divider)
			f.Add(text)
		}
	}
	c := newCatalog(f, testTables)
	f.Fuzz(func(t *testing.T, text string) {
		q, err := c.plan(text)
		if q == nil && err == nil {
			return
		}
		// The operators check plans too, and must find nothing wrong but their size.
		got := outcome(q, err)
		if err != nil && (strings.HasPrefix(got, "with no place") || strings.Contains(got, "the plan names") && !strings.Contains(text, "plan")) {
			t.Fatal(got)
		}
		if q == nil {
			return
		}
		sent, err := json.Marshal(q.Fragments)
		var received []plan.Fragment
		if err = errors.Join(err, json.Unmarshal(sent, &received)); err != nil {
			t.Fatal(err)
		}
		if again, _ := json.Marshal(received); string(again) != string(sent) {
			t.Fatalf("sent %s, received %s", sent, again)
		}
	})
}

func TestRecoveryOptions(t *testing.T) {
	c := newCatalog(t, "CREATE TABLE x (k BIGINT)")
	for options, want := range map[string]string{
		"weight = 1": "5s 1 1h0m0s 67108864",
		"checkpoint = '1h', retention = '2m', retention_size = '1MB'": "1h0m0s 1 2m0s 1048576",
		"checkpoint = '10ms', replicas = 2":                           "10ms 2 1h0m0s 67108864",
		"checkpoint = '9ms'":                                          "from 10ms",
		"parallelism = 'auto'":                                        "5s 1",
		"parallelism = 0":                                             "give 'auto', or a whole number from 1 to 32",
		"replicas = 3":                                                "give 1 or 2",
		"retention_size = 'big'":                                      "give a size",
	} {
		q, err := c.plan("CREATE QUERY q WITH (" + options + ") AS SELECT k FROM x")
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(q.Options.Checkpoint.Std(), q.Replicas, q.Retention.For.Std(), q.Retention.Bytes)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", options, got, want)
		}
	}
}
