package operators

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

// The source is the one that the other tests build natively, with the functions of docs/wasm.md beside it. The nodes run a plain weir.
func TestTheDocsOperatorRunsAsWebAssemblyAcrossTwoSites(t *testing.T) {
	t.Parallel()
	native := userModule(t)
	module := filepath.Join(filepath.Dir(native), "module")
	testenv.Must(t, os.Mkdir(module, 0o700))
	write := func(name, text string) {
		testenv.Must(t, os.WriteFile(filepath.Join(module, name), []byte(text), 0o600))
	}
	write("functions.go", "package main\nimport (\"math\"; \"github.com/weir-stream/weir/query/op\")\n"+block(t, "wasm.md", "go"))
	shell(t, module, "cp ../streaks/main.go ../streaks/go.* .\n"+block(t, "wasm.md", "sh"))

	weir := testenv.Binary(t)
	c := clustertest.NewOf(t, weir)
	rows := readings(20000)
	oslo, query := twoSites(t, c, rows)
	write("hot.sql", block(t, "wasm.md", "sql")+query+`
		CREATE FUNCTION norm LANGUAGE wasm AS 'streaks.wasm';
		CREATE FUNCTION geomean LANGUAGE wasm AS 'streaks.wasm';
		CREATE QUERY typical AS SELECT ROUND(geomean(norm(3 * busy, 4 * busy)) - EXP(AVG(LN(5 * busy))) + 1, 6) AS one FROM cpu`)
	shell(t, module, "'"+weir+"' deploy hot.sql --api "+oslo.API)
	expectResults(t, oslo, "hot", false, streaksOf(rows))
	expectResults(t, oslo, "typical", false, []struct{ One float64 }{{1}})
}
