package oracle

import (
	"cmp"
	"math/rand/v2"
	"regexp"
	"strings"
)

// text is the same SQL in both dialects.
type text struct{ weir, duckdb string }

// join concatenates strings, which both dialects share, and texts.
func join(parts ...any) (whole text) {
	for _, part := range parts {
		switch part := part.(type) {
		case string:
			whole.weir, whole.duckdb = whole.weir+part, whole.duckdb+part
		case text:
			whole.weir, whole.duckdb = whole.weir+part.weir, whole.duckdb+part.duckdb
		}
	}
	return whole
}

type generator struct{ *rand.Rand }

func (g generator) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

// In a form, $i, $f, $s and $b stand for a BIGINT, DOUBLE, VARCHAR and BOOLEAN,
// and a digit after one lets it be used again. What follows => is DuckDB's
// spelling. Values stay small, and DOUBLEs exact, so that no form overflows and no
// comparison hangs on rounding.
var (
	hole = regexp.MustCompile(`\$[ifsb]\d?`)

	leaves = map[byte][]string{
		'i': {"v", "v", "g", "id % 7", "3 => 3::BIGINT", "-2 => -2::BIGINT", "CAST(NULL AS BIGINT)"},
		'f': {"x", "x", "x", "0.5 => 0.5::DOUBLE", "CAST(v AS DOUBLE)"},
		's': {"s", "s", "k", "'a'", "''"},
		'b': {"b", "v > 0", "x <= 2.5", "3 < g", "k = 'a'", "s <> 'ab'", "v IS NULL"},
	}
	forms = map[byte][]string{
		'i': {
			"$i + $i", "$i - $i", "$i * $i",
			"$i / NULLIF($i, 0) => $i // NULLIF($i, 0)", "$i % 5", "$i / 3 => $i // 3",
			"-$i", "ABS($i)", "SIGN($i) => SIGN($i)::BIGINT",
			"COALESCE($i, $i)", "NULLIF($i, $i)", "CASE WHEN $b THEN $i WHEN $b THEN $i END", "IF($b, $i, $i)",
			"CASE $i WHEN 1 THEN $i WHEN 3 THEN 0 ELSE $i END",
			"CASE WHEN v <> 0 THEN 100 / v ELSE $i END => CASE WHEN v <> 0 THEN 100 // v ELSE $i END",
			"LENGTH($s)", "POSITION('b' IN $s)", "TRY_CAST(s AS BIGINT)", "CAST($f AS BIGINT) => TRUNC($f)::BIGINT",
			"GREATEST($i1, $i2) => GREATEST($i1, $i2) + 0 * ($i1 + $i2)",
			"EXTRACT(SECOND FROM ts)", "DAY(ts + INTERVAL '20' SECOND)", "DAYOFWEEK(ts) => DAYOFWEEK(ts) + 1",
		},
		'f': {
			"$f + $f", "$f - $i", "$f * $f", "$f / 4", "-$f", "ABS($f)", "FLOOR($f)", "CEIL($f)", "ROUND($f)",
			"COALESCE($f, $i)", "CASE WHEN $b THEN $f ELSE $i END", "POWER($i, 2)",
		},
		's': {
			"$s || $s", "UPPER($s)", "LOWER($s)", "TRIM($s)", "REVERSE($s)", "SUBSTRING($s FROM 2 FOR 3)", "LEFT($s, 2)", "RIGHT($s, 1)",
			"REPLACE($s, 'a', $s)", "LPAD($s, 4, '*-')", "CONCAT_WS('-', $s, $s)", "SPLIT_PART($s, '/', 2)", "CAST($i AS VARCHAR)",
			"COALESCE($s, $s)", "NULLIF($s, 'a')", "CASE WHEN $b THEN $s ELSE $s END", "MD5($s)",
			"REGEXP_REPLACE($s, '[ab]+', '#') => REGEXP_REPLACE($s, '[ab]+', '#', 'g')",
			"DATE_FORMAT(ts, 'MM/dd HH:mm') => STRFTIME(ts, '%m/%d %H:%M')", "STRFTIME(DATE_TRUNC('minute', ts), '%j %M %S')",
		},
		'b': {
			"$b AND $b", "$b OR $b", "$b OR $b", "NOT $b", "$i = $i", "$i < $i", "$i >= $f", "$f <> $f", "$s < $s", "$s = $s",
			"$i BETWEEN $i AND 9", "$i IN (1, 3, -2)", "$i NOT IN (0, $i)", "$s IN ('a', 'ab', NULL)", "$s IS NOT NULL",
			"$i IS DISTINCT FROM $i", "$b IS NOT TRUE", "$s LIKE '%b%'", "$s NOT LIKE '_'", "$s ILIKE 'A%'", "STARTS_WITH($s, $s)",
			"REGEXP_MATCHES($s, '^[a-z]+$')", "ts >= TIMESTAMP '2025-03-01 00:00:00'",
		},
	}
)

// fill puts random expressions, of at most this depth, in the holes of a form.
func (g generator) fill(form string, depth int) text {
	ours, theirs, _ := strings.Cut(form, " => ")
	var drawn []text
	named := map[string]text{}
	ours = hole.ReplaceAllStringFunc(ours, func(name string) string {
		choices := leaves[name[1]]
		if depth > 0 && g.IntN(4) > 0 {
			choices = forms[name[1]]
		}
		e := join("(", g.fill(g.oneOf(choices...), depth-1), ")")
		drawn, named[name] = append(drawn, e), e
		return e.weir
	})
	theirs = hole.ReplaceAllStringFunc(cmp.Or(theirs, form), func(name string) string {
		if len(name) > len("$i") {
			return named[name].duckdb
		}
		e := drawn[0]
		drawn = drawn[1:]
		return e.duckdb
	})
	return text{ours, theirs}
}
