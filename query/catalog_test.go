package query_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query"
)

// testTables are live unless they have a path.
const testTables = `
CREATE TABLE cpu (host VARCHAR, busy DOUBLE, note VARCHAR, ts TIMESTAMP, WATERMARK FOR ts AS ts);
CREATE TABLE mem (host VARCHAR, free BIGINT, note VARCHAR);
CREATE TABLE bid (auction BIGINT, bidder BIGINT, price BIGINT, url VARCHAR, ts TIMESTAMP, WATERMARK FOR ts AS ts);
CREATE TABLE auction (id BIGINT, seller BIGINT, category BIGINT, expires TIMESTAMP, ts TIMESTAMP, WATERMARK FOR ts AS ts);
CREATE TABLE hosts (host VARCHAR, rack VARCHAR, since TIMESTAMP) WITH (path = hosts.csv);
CREATE TABLE history (host VARCHAR, busy DOUBLE, ts TIMESTAMP, WATERMARK FOR ts AS ts) WITH (path = history.csv);
CREATE TABLE orders (id BIGINT, buyer ROW<name VARCHAR, age INT>, items ARRAY<ROW<sku VARCHAR, n INT>>, tags MAP<STRING, DOUBLE>, extra JSON);
CREATE TABLE alerts (host VARCHAR, level DOUBLE, quality DOUBLE);
CREATE TABLE anything;
CREATE VIEW hot (name, load, ts) AS SELECT host, busy / 100, ts FROM cpu WHERE busy > 90;
CREATE VIEW broken AS SELECT gone FROM cpu;
CREATE VIEW ping AS SELECT * FROM pong;
CREATE VIEW pong AS SELECT * FROM ping;
`

var errNoTable = errors.New("no such table")

// catalog holds statements by their names in lower case.
type catalog map[string]query.Statement

func newCatalog(t testing.TB, text string) catalog {
	t.Helper()
	statements, err := query.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	c := catalog{}
	for _, s := range statements {
		c[strings.ToLower(s.Name)] = s
	}
	return c
}

func (c catalog) Table(_, name string) (plan.Schema, error) {
	table := c[strings.ToLower(name)].Table
	if table == nil {
		return plan.Schema{}, fmt.Errorf("%w: %s", errNoTable, name)
	}
	schema := plan.Schema{Columns: table.Columns}
	schema.Live = !slices.ContainsFunc(table.Options, func(o plan.Option) bool { return o.Key == "path" })
	if table.Watermark != nil {
		schema.TimeColumn = table.Watermark.Column
	}
	return schema, nil
}

func (c catalog) File(path string) (plan.Schema, error) {
	return c.Table("", strings.TrimSuffix(path, ".csv"))
}

func (c catalog) Sink(name string) (plan.Schema, error) { return c.Table("", name) }

func (c catalog) View(name string) (string, bool) {
	s, found := c[strings.ToLower(name)]
	return s.Text, found && s.Kind == plan.CreateView
}

func (catalog) Variable(name string) (string, bool) {
	value, found := map[string]string{"TWO": "2", "UNIT": "s"}[name]
	return value, found
}

// plan plans the last statement of text.
func (c catalog) plan(text string) (*plan.Query, error) {
	statements, err := query.Parse(text)
	if err != nil || len(statements) == 0 {
		return nil, err
	}
	return statements[len(statements)-1].Plan(c)
}
