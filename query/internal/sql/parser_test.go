package sql

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/batch"
)

// tree writes an expression in prefix form, which shows how it was grouped.
func tree(e *Expr) string {
	var words []string
	for _, name := range e.Path {
		words = append(words, name.Text)
	}
	switch {
	case e.Kind == Reference:
		return strings.Join(words, ".")
	case e.Kind == Literal && e.Value.Null:
		return "null"
	case e.Kind == Literal && e.Type.Type == batch.Text:
		return "'" + e.Value.Text + "'"
	case e.Kind == Literal && e.Type.Type == batch.Float:
		return fmt.Sprint(e.Value.Float)
	case e.Kind == Literal:
		return fmt.Sprint(e.Value.Int)
	case e.Date:
		words = []string{"DATE"}
	case e.Kind == Cast:
		words = []string{e.Type.Type.String()}
	case e.Kind == Call:
		words = []string{e.Func}
	}
	for _, arg := range e.Args {
		words = append(words, tree(arg))
	}
	return "(" + strings.Join(words, " ") + ")"
}

var groupings = map[string]string{
	"a - b - c * -d % 2":                          "(- (- a b) (% (* c (neg d)) 2))",
	"a OR NOT b = c AND d":                        "(or a (and (not (= b c)) d))",
	"a AND b AND c AND d":                         "(and (and a b) (and c d))",
	"a NOT BETWEEN 1 AND b + 2 AND c":             "(and (not (and (>= a 1) (<= a (+ b 2)))) c)",
	"a || b NOT LIKE 'x' || c ESCAPE '!'":         "(not (like (|| a b) (|| 'x' c) '!'))",
	"a != b IS NOT NULL":                          "(not (is_null (<> a b)))",
	"a IS NOT TRUE OR a IS NOT DISTINCT FROM b":   "(or (is_distinct a 1) (not (is_distinct a b)))",
	"a NOT IN (1, .5, 2e3)":                       "(not (in a 1 0.5 2000))",
	"-9223372036854775808 - -a::INT":              "(- -9223372036854775808 (neg (BIGINT a)))",
	`t."a b".order[1].c`:                          "(c ([] t.a b.order 1))",
	"CASE a WHEN 1, 2 THEN b WHEN 3 THEN c END":   "(case (in a 1 2) b (= a 3) c null)",
	"CAST(a AS DATE) > DATE '2026-01-01'":         "(> (DATE a) (DATE '2026-01-01'))",
	"interval + INTERVAL '-1 min 2s' + timestamp": "(+ (+ interval -62000000) timestamp)",
	"EXTRACT(HOUR FROM FLOOR(ts TO DAY))":         "(extract 'hour' (date_trunc 'day' ts))",
	"TRIM(LEADING 'x' FROM LEFT(a, 2))":           "(ltrim (left a 2) 'x')",
	"SUBSTRING(a FROM POSITION(b IN a) FOR 2)":    "(substring a (position b a) 2)",
	"FIRST_VALUE(a ORDER BY b DESC) + COUNT(*)":   "(+ (last_value a b) (count))",
	"CAST(a AS DECIMAL(9, 2)) + a::NUMERIC":       "(+ (round (DOUBLE a) 2) (DOUBLE a))",
	"MAX_BY(a, b) - ARG_MIN(a, b)":                "(- (last_value a b) (first_value a b))",
	"LAST_VALUE(a IGNORE NULLS)":                  "(last_value a)",
}

func TestExpressions(t *testing.T) {
	for text, want := range groupings {
		statements, err := Parse("SELECT " + text + " x FROM t")
		if err != nil {
			t.Errorf("%s: %v", text, err)
			continue
		}
		if e := statements[0].Query.Select.Items[0].Expr; tree(e) != want || e.Text != text {
			t.Errorf("%s gives %s, with the text %s", text, tree(e), e.Text)
		}
	}
}

func TestRefusalsPointAtTheCause(t *testing.T) {
	for _, c := range []struct{ before, rest, message string }{
		{"SELECT a ", "FORM t", `did you mean "FROM"`},
		{"SELECT a FROM t ", "WERE a > 1", `did you mean "WHERE"`},
		{"SELECT a FROM t ", "GRUOP BY a", `did you mean "GROUP"`},
		{"SELECT ", "median(a) FROM t", "APPROX_PERCENTILE"},
		{"SELECT ", "CEIL(a TO HOUR) FROM t", "FLOOR"},
		{"SELECT ", "TIME '10:00' FROM t", "TIME values"},
		{"SELECT LAG(a ", "IGNORE NULLS) OVER w FROM t", "IGNORE NULLS"},
	} {
		_, err := Parse(c.before + c.rest)
		if e, ok := errors.AsType[*Error](err); !ok || e.At != len(c.before) || !strings.Contains(e.Error(), c.message) {
			t.Errorf("%s gives %#v", c.before+c.rest, err)
		}
	}
}

// FuzzParse checks that errors have a place in the text, and that a statement's
// own text means the same alone.
func FuzzParse(f *testing.F) {
	for text := range groupings {
		f.Add("SELECT " + text + " FROM t")
	}
	f.Add("CREATE TABLE t (a ROW<b INT[]>, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '1' SECOND) WITH (a.b = 2s); DROP VIEW v")
	f.Add("WITH w AS (SELECT *, SUM(a) OVER (ORDER BY b ROWS 2 PRECEDING) FROM 'f') SELECT 1 FROM TABLE(HOP(TABLE w, DESCRIPTOR(b), c, d)) " +
		"LEFT JOIN x.y USING (a), UNNEST(z) u GROUP BY 1 UNION ALL (SELECT 2 FROM t) ORDER BY 1 DESC NULLS FIRST LIMIT 3 -- end")
	f.Fuzz(func(t *testing.T, text string) {
		statements, err := Parse(text)
		if e, ok := errors.AsType[*Error](err); err != nil && (!ok || e.At < 0 || e.At > len(text)) {
			t.Fatalf("%#v has no place", err)
		}
		for _, s := range statements {
			again, err := Parse(s.Text)
			if err != nil || len(again) != 1 || again[0].Canonical != s.Canonical {
				t.Fatalf("%q does not stand alone: %v", s.Text, err)
			}
		}
	})
}
