package query_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query"
)

func parseOne(t *testing.T, text string) *query.Statement {
	t.Helper()
	statements, err := query.Parse(text)
	if err != nil || len(statements) != 1 {
		t.Fatalf("%s gives %d statements, %v", text, len(statements), err)
	}
	return &statements[0]
}

func TestParseSplitsStatements(t *testing.T) {
	statements, err := query.Parse("\uFEFF-- a; b\r\nCREATE OR REPLACE VIEW \"V;\" AS SELECT ';' FROM t /* ; */;;\r\n" +
		"drop query if exists q; CREATE QUERY IF NOT EXISTS q AS INSERT INTO s (SELECT a FROM t);\nINSERT INTO s SELECT a FROM t -- end")
	if err != nil {
		t.Fatal(err)
	}
	type summary struct {
		kind       plan.StatementKind
		name, text string
		flags      [3]bool
	}
	var got []summary
	for _, s := range statements {
		got = append(got, summary{s.Kind, s.Name, s.Text, [3]bool{s.Replace, s.IfExists, s.IfNotExists}})
	}
	want := []summary{
		{plan.CreateView, "V;", `CREATE OR REPLACE VIEW "V;" AS SELECT ';' FROM t`, [3]bool{0: true}},
		{plan.DropQuery, "q", "drop query if exists q", [3]bool{1: true}},
		{plan.CreateQuery, "q", "CREATE QUERY IF NOT EXISTS q AS INSERT INTO s (SELECT a FROM t)", [3]bool{2: true}},
		{plan.BareQuery, "", "INSERT INTO s SELECT a FROM t", [3]bool{}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestCanonical(t *testing.T) {
	base := parseOne(t, "CREATE QUERY q WITH (weight = 2) AS SELECT SUM(a) AS n FROM t WHERE b = 'x y'").Canonical
	for text, same := range map[string]bool{
		"create or replace query q with(WEIGHT=2)as\r\nselect sum(a)as n /* total */ from t where b='x y';": true,
		"CREATE QUERY IF NOT EXISTS q WITH (weight = 2) AS SELECT SUM(a) AS n FROM t WHERE b = 'x y'":       true,
		"CREATE QUERY q WITH (weight = 2) AS SELECT SUM(a) AS N FROM t WHERE b = 'x y'":                     false,
		"CREATE QUERY q WITH (weight = 2) AS SELECT SUM(a) AS n FROM t WHERE b = 'x  y'":                    false,
		"CREATE QUERY q WITH (weight = 3) AS SELECT SUM(a) AS n FROM t WHERE b = 'x y'":                     false,
	} {
		if got := parseOne(t, text).Canonical; (got == base) != same {
			t.Errorf("%s\nis %s", text, got)
		}
	}
}

func TestCreateTable(t *testing.T) {
	got := parseOne(t, "CREATE TEMPORARY TABLE Readings (\n"+
		"id INT NOT NULL PRIMARY KEY, price DECIMAL(10, 2) COMMENT 'in cents', `from` CHARACTER VARYING(8), day DATE,\n"+
		"ts TIMESTAMP(3) WITH LOCAL TIME ZONE, p ROW<a DOUBLE PRECISION, b ARRAY<BOOLEAN>>, n INT[],\n"+
		"WATERMARK FOR TS AS TS - INTERVAL '1.5' SECONDS, PRIMARY KEY (id) NOT ENFORCED,\n"+
		") WITH ('Connector' = 'it''s', scan.startup-mode = earliest-offset, rate=1e3, path = ../a.csv, share = (oslo, 'box-1'))").Table
	want := &plan.Table{
		Name: "Readings",
		Columns: []batch.Column{
			{Name: "id", Type: batch.Int}, {Name: "price", Type: batch.Float}, {Name: "from", Type: batch.Text},
			{Name: "day", Type: batch.Timestamp}, {Name: "ts", Type: batch.Timestamp},
			{Name: "p", Type: batch.JSON, Fields: []batch.Column{
				{Name: "a", Type: batch.Float}, {Name: "b", Type: batch.JSON, Element: &batch.Column{Type: batch.Bool}},
			}},
			{Name: "n", Type: batch.JSON, Element: &batch.Column{Type: batch.Int}},
		},
		Watermark: &plan.Watermark{Column: "ts", Delay: 1500 * batch.Millisecond},
		Key:       []string{"id"},
		Options: []plan.Option{
			{Key: "connector", Value: "it's"}, {Key: "scan.startup-mode", Value: "earliest-offset"},
			{Key: "rate", Value: "1e3"}, {Key: "path", Value: "../a.csv"}, {Key: "share", Value: "oslo,box-1"},
		},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestCaret(t *testing.T) {
	const message = `: expected an expression, but found "?"` + "\n"
	long := strings.Repeat("a, ", 100)
	for text, want := range map[string]string{
		"\uFEFFSELECT ?":                "line 1, column 8" + message + "SELECT ?\n       ^",
		"SELECT a,\r\n\t?\r\nFROM t":    "line 2, column 2" + message + "    ?\n    ^",
		"SELECT '東京', ?":                "line 1, column 14" + message + "SELECT '東京', ?\n               ^",
		"SELECT '\x1b[2Je\u0301', ?":    "line 1, column 18" + message + "SELECT '\uFFFD[2Je\u0301', ?\n                ^",
		"SELECT " + long + "?, " + long: "line 1, column 308" + message + "..." + long[220:] + "?, " + long[:77] + "...\n" + strings.Repeat(" ", 83) + "^",
	} {
		if _, err := query.Parse(text); err == nil || err.Error() != want {
			t.Errorf("got:\n%v\nwant:\n%s", err, want)
		}
	}
}

func TestBlame(t *testing.T) {
	s := parseOne(t, "\nCREATE TABLE t\nWITH (path = 'a', RATE = 'x')")
	for cause, want := range map[error][2]int{
		&plan.OptionError{Key: "rate", Message: "not a number"}: {3, 19},
		&plan.OptionError{Key: "format", Message: "missing"}:    {2, 14},
		errors.New("exists already"):                            {2, 14},
	} {
		e, ok := errors.AsType[*query.Error](s.Blame(cause))
		if !ok || [2]int{e.Line, e.Column} != want || e.Message != cause.Error() || !errors.Is(e, cause) {
			t.Errorf("%v gives %v", cause, e)
		}
	}
	if err := s.Blame(nil); err != nil {
		t.Errorf("no error gives %v", err)
	}
}
