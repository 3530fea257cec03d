package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

// A case is a txtar file with query.sql, its input files, and what should come
// of them: want (rows in any order, without _sic), stderr (patterns) and exit.
func TestSharedCases(t *testing.T) {
	t.Parallel()
	paths, _ := filepath.Glob(filepath.Join(testenv.Shared(t, "cases"), "*.txtar"))
	runCases(t, paths)
}

func TestOwnCases(t *testing.T) {
	t.Parallel()
	paths, _ := filepath.Glob("testdata/cases/*.txtar")
	runCases(t, paths)
}

func runCases(t *testing.T, paths []string) {
	t.Helper()
	if len(paths) == 0 {
		t.Fatal("there are no cases")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			dir, sections := t.TempDir(), map[string]string{"exit": "0"}
			for _, file := range archive.Files {
				name, escaped := strings.CutSuffix(file.Name, ".escaped")
				if sections[name] = string(file.Data); escaped {
					sections[name], _ = strconv.Unquote(`"` + strings.ReplaceAll(strings.TrimSuffix(sections[name], "\n"), `"`, `\"`) + `"`)
				}
				write(t, dir, name, sections[name])
			}
			o := weir(t, dir, "run", "--format", "jsonl", "query.sql")
			if fmt.Sprint(o.status) != strings.TrimSpace(sections["exit"]) {
				t.Fatalf("%+v", o)
			}
			for pattern := range strings.Lines(sections["stderr"]) {
				if !regexp.MustCompile("(?i)" + strings.TrimSpace(pattern)).MatchString(o.stderr) {
					t.Errorf("standard error lacks %s: %s", pattern, o.stderr)
				}
			}
			if want, given := sections["want"]; given && !slices.Equal(rowSet(t, o.stdout), rowSet(t, strings.ReplaceAll(want, "}\n", `,"_sic":1}`+"\n"))) {
				t.Errorf("got\n%swant\n%s", o.stdout, want)
			}
		})
	}
}

// rowSet gives JSON Lines one spelling and one order.
func rowSet(t *testing.T, text string) []string {
	t.Helper()
	var rows []string
	for line := range strings.Lines(text) {
		var fields map[string]json.RawMessage
		if err := json.Unmarshal([]byte(line), &fields); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		for name, value := range fields {
			fields[name] = []byte(strings.TrimSuffix(string(value), ".0"))
		}
		rows = append(rows, fmt.Sprintf("%s", fields))
	}
	return slices.Sorted(slices.Values(rows))
}

// In the docs, a block headed `FORMAT NAME` is an input file, and each sql block
// runs on those before it, or on a node if it is headed `sql deployed`.
// A block headed `csv result` holds what the last one printed.
func TestSQLReferenceExamples(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "sql.md"))
	if err != nil {
		t.Fatal(err)
	}
	dir, printed, checked := t.TempDir(), "", 0
	for _, block := range regexp.MustCompile("(?ms)^```(\\w*) ?([^\n]*)\n(.*?)^```").FindAllStringSubmatch(string(page), -1) {
		switch language, name, text := block[1], block[2], block[3]; {
		case language == "sql" && name == "deployed":
			clustertest.Deploy(t, clustertest.AddSite(t, clustertest.New(t), "a"), text)
		case language == "sql":
			printed = succeed(t, dir, "run", "--format", "csv", "--duration", "5s", "-e", text)
		case name == "result":
			if checked++; !slices.Equal(sortedLines(printed), sortedLines(text)) {
				t.Errorf("the page has\n%sand weir prints\n%s", text, printed)
			}
		case name != "":
			write(t, dir, name, text)
		}
	}
	if checked == 0 {
		t.Error("the page has no examples")
	}
}
