// Package placement tests queries that run at another site than their home, on real nodes.
package placement

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.AtOnce(8)
	m.Run()
}

type federation struct {
	*testing.T
	*cluster.Cluster
}

func newFederation(t *testing.T) federation {
	t.Parallel()
	return federation{t, clustertest.New(t)}
}

func (f federation) add(site string, flags ...string) *cluster.Node {
	f.Helper()
	n, err := f.Add(f.Context(), site, flags...)
	testenv.Must(f, err)
	return n
}

func (f federation) deploy(at *cluster.Node, sql string, args ...any) {
	f.Helper()
	_, err := at.Deploy(f.Context(), fmt.Sprintf(sql, args...))
	testenv.Must(f, err)
}

func (f federation) setPolicy(at *cluster.Node, key, value string) {
	f.Helper()
	_, err := at.SetPolicy(f.Context(), map[string]string{key: value})
	testenv.Must(f, err)
}

// awaitTable waits until a site can read a table of another, and is linked to all sites.
func (f federation) awaitTable(at *cluster.Node) {
	f.Helper()
	testenv.Eventually(f, at.Site+" sees the others", func() bool {
		tables, err := at.Tables(f.Context())
		testenv.Must(f, err)
		sites, err := at.Sites(f.Context())
		testenv.Must(f, err)
		return len(slices.DeleteFunc(tables, func(t client.Table) bool { return t.Site == at.Site })) > 0 &&
			len(slices.DeleteFunc(sites, func(s client.Site) bool { return s.State != client.Up })) == len(f.Nodes)
	})
}

func (f federation) query(home *cluster.Node, name string) client.Query {
	f.Helper()
	q := clustertest.Query(f, home, name)
	if q.State == "failed" {
		f.Fatalf("%s has failed: %s", name, q.Reason)
	}
	if q.Placement == nil {
		q.Placement = &client.Placement{}
	}
	return q
}

// awaitPlace waits until a query runs at a site, for a reason that has some words in it.
func (f federation) awaitPlace(home *cluster.Node, name, site, why string) (q client.Query) {
	f.Helper()
	testenv.Eventually(f, fmt.Sprintf("%s runs at %s because %q", name, site, why), func() bool {
		q = f.query(home, name)
		return q.Placement.Site == site && strings.Contains(q.Placement.Reason, why)
	})
	return q
}

const (
	rate = 200
	// readings has the same rows in each second.
	readings = `CREATE OR REPLACE TABLE readings (n BIGINT) WITH (connector = 'generator', rate = 200, share = '%s', 'fields.n' = 'sequence(0, 1)');`
	sink     = `CREATE TABLE totals WITH (connector = 'file', path = 'totals.jsonl');`
	// Each window spans three seconds, so every move carries some that are open.
	totals = `CREATE OR REPLACE QUERY totals WITH (shedding = 'off', wait = '10m', %s) AS INSERT INTO totals
		SELECT window_end, COUNT(*) AS seen FROM HOP(readings, _time, INTERVAL '1' SECOND, INTERVAL '3' SECOND) GROUP BY window_start, window_end;`
)

type total struct {
	End  time.Time `json:"window_end"`
	Seen int       `json:"seen"`
	SIC  float64   `json:"_sic"`
	Seq  int       `json:"_seq"`
}

// tally collects results until one ends after a time.
type tally struct {
	until time.Time
	text  []byte
	rows  []total
}

var errEnough = errors.New("enough")

func (t *tally) Write(p []byte) (int, error) {
	for t.text = append(t.text, p...); bytes.Contains(t.text, []byte("\n")); {
		var line []byte
		var row total
		line, t.text, _ = bytes.Cut(t.text, []byte("\n"))
		if err := json.Unmarshal(line, &row); err != nil {
			return 0, err
		}
		if t.rows = append(t.rows, row); row.End.After(t.until) {
			return 0, errEnough
		}
	}
	return len(p), nil
}

// results returns a query's rows from the first up to one that is still to come.
func (f federation) results(home *cluster.Node, name string) []total {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Context(), 90*time.Second)
	defer cancel()
	t := &tally{until: time.Now()}
	if err := home.Tail(ctx, name, url.Values{"from": {"0"}}, t); !errors.Is(err, errEnough) {
		f.Fatalf("the results of %s stopped after %v: %v", name, t.rows, err)
	}
	return t.rows
}

// checkTotals requires each window once, in order and whole, from the first that all sources were in, in the sink too.
func (f federation) checkTotals(home *cluster.Node, sources int) {
	f.Helper()
	whole := func(row total) bool { return row.Seen == 3*rate*sources && row.SIC == 1 }
	var rows []total
	testenv.Eventually(f, "a window is whole", func() bool {
		rows = f.results(home, "totals")
		return slices.ContainsFunc(rows, whole)
	})
	for i, row := range rows {
		if row.Seq != i+1 || i > 0 && (row.End.Sub(rows[i-1].End) != time.Second || whole(rows[i-1]) && !whole(row)) {
			f.Fatalf("row %d is wrong: %v", i+1, rows)
		}
		rows[i].Seq = 0
	}
	var written tally
	testenv.Eventually(f, "the sink has the rows", func() bool {
		text, err := os.ReadFile(filepath.Join(home.Files, "totals.jsonl"))
		testenv.Must(f, err)
		written = tally{until: rows[len(rows)-1].End.Add(-1)}
		_, err = written.Write(text)
		return errors.Is(err, errEnough)
	})
	if !slices.Equal(written.rows, rows) {
		f.Fatalf("the sink has %v, and not %v", written.rows, rows)
	}
}
