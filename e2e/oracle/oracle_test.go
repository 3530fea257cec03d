// Package oracle checks the weir binary against DuckDB on the same rows, and
// against itself under different numbers of cores and sites, and sizes of block.
package oracle

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/testenv"
)

// setting is a way to run a query that must not change its result.
type setting struct {
	cpu int
	// blockRows is 0 for the default.
	blockRows int
	// shared says that the rows are spread over three sites.
	shared bool
}

// options returns what s adds to the WITH list of a table.
func (s setting) options() string {
	if s.shared {
		return ", share = 'all'"
	}
	if s.blockRows == 0 {
		return ""
	}
	return fmt.Sprintf(", block_rows = %d", s.blockRows)
}

func weir(t *testing.T, dir string, s setting, sql string) []string {
	t.Helper()
	return execute(t, dir, testenv.Binary(t), "run", "--cpu", strconv.Itoa(s.cpu), "--format", "jsonl", "-e", sql)
}

func duckdb(t *testing.T, dir, declarations, query string) []string {
	t.Helper()
	out := filepath.Join(t.TempDir(), "rows.jsonl")
	script := fmt.Sprintf("SET threads = 1; SET autoinstall_known_extensions = false;\n%s\nCOPY (%s) TO '%s' (FORMAT json);", declarations, query, out)
	execute(t, dir, testenv.Program(t, "duckdb"), "-init", os.DevNull, "-bail", "-c", script)
	return canonicalRows(t, []byte(read(t, out)))
}

func execute(t *testing.T, dir, program string, args ...string) []string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var messages bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = dir, &messages
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s\n%v: %s", filepath.Base(program), strings.Join(args, " "), err, &messages)
	}
	return canonicalRows(t, output)
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

// canonicalRows returns sorted rows, spelled so that equal values are equal text.
func canonicalRows(t *testing.T, lines []byte) (rows []string) {
	t.Helper()
	for line := range bytes.Lines(lines) {
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(line, &fields); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		if sic, found := fields["_sic"]; found && canonical(sic) != "1" {
			t.Fatalf("rows were shed from a file: %s", line)
		}
		delete(fields, "_sic")
		delete(fields, "_seq")
		var row []string
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			row = append(row, name+"="+canonical(fields[name]))
		}
		rows = append(rows, strings.Join(row, " "))
	}
	slices.Sort(rows)
	return rows
}

func canonical(raw json.RawMessage) string {
	var text string
	if raw[0] == '"' && json.Unmarshal(raw, &text) == nil {
		for _, layout := range []string{time.RFC3339, time.DateTime} {
			if at, err := time.Parse(layout, text); err == nil {
				return at.Format(time.RFC3339Nano)
			}
		}
		return strconv.Quote(text)
	}
	x, err := strconv.ParseFloat(string(raw), 64)
	if err != nil || !bytes.ContainsAny(raw, ".eE") && x != 0 {
		return string(raw)
	}
	if whole := math.Round(x); math.Abs(x-whole) < 1e-6 {
		return strconv.FormatInt(int64(whole), 10)
	}
	// Sums differ in their last bits. The factor moves round numbers, which are
	// common here, off the points where rounding could go either way.
	return strconv.FormatFloat(x*(1+math.Pi*1e-11), 'g', 8, 64)
}

func expectSame(t *testing.T, s setting, query string, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s\nwith %+v: weir gives %d rows and DuckDB %d\nonly weir:\n%s\nonly DuckDB:\n%s",
			query, s, len(got), len(want), firstOnlyIn(got, want), firstOnlyIn(want, got))
	}
}

func firstOnlyIn(rows, others []string) string {
	const most = 5
	var only []string
	for _, row := range rows {
		i, found := slices.BinarySearch(others, row)
		if found {
			others = others[i+1:]
		} else if only = append(only, row); len(only) == most {
			break
		}
	}
	return strings.Join(only, "\n")
}

// floorTime is DuckDB's SQL for the start of a window, aligned to the epoch.
func floorTime(column string, seconds int) string {
	return fmt.Sprintf("time_bucket(INTERVAL %d SECOND, %s, TIMESTAMP '1970-01-01')", seconds, column)
}

// hopped is DuckDB's SQL for a table with a copy of each row for each of its windows.
func hopped(table, column string, slide, size int) string {
	return fmt.Sprintf(`(SELECT * EXCLUDE (back), %s - to_seconds(back) AS window_start, window_start + to_seconds(%d) AS window_end
		FROM %s, range(0, %[2]d, %[4]d) steps(back) WHERE %[5]s < window_end)`, floorTime(column, slide), size, table, slide, column)
}

// sessions is DuckDB's SQL for a table with each row's session.
func sessions(table, column, key string, gap int) string {
	return fmt.Sprintf(`(SELECT *, MIN(%[2]s) OVER visit AS window_start, MAX(%[2]s) OVER visit + to_seconds(%[4]d) AS window_end FROM (
			SELECT *, SUM(opens) OVER (PARTITION BY %[3]s ORDER BY %[2]s) AS number FROM (
				SELECT *, COALESCE(%[2]s > LAG(%[2]s) OVER (PARTITION BY %[3]s ORDER BY %[2]s) + to_seconds(%[4]d), true)::INT AS opens FROM %[1]s))
		WINDOW visit AS (PARTITION BY %[3]s, number))`, table, column, key, gap)
}
