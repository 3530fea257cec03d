package site

import (
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/testenv"
)

func TestAMisspeltFunctionOfAModuleIsSuggested(t *testing.T) {
	s, err := New(Config{Name: "oslo", Cores: 1, MemoryBytes: 1 << 30, Shedder: "fair"})
	testenv.Must(t, err)
	defer s.Close()
	for name, k := range map[string]plan.FunctionKind{"shout": plan.ScalarFunction, "streaks": plan.OperatorFunction} {
		s.defined[definitionKey{functionKind, name}] = &definition{kind: functionKind, name: name, function: &plan.Function{Name: name, Kind: k}}
	}
	for sql, want := range map[string]string{"SELECT shuot(n) FROM t": "shout", "SELECT * FROM streeks(TABLE t)": "streaks"} {
		_, err := s.Explain([]Script{{Text: "CREATE TABLE t (n BIGINT) WITH (connector = 'generator', rows = 1);" + sql}})
		if err == nil || !strings.Contains(err.Error(), `did you mean "`+want) {
			t.Errorf("%s gives %v", sql, err)
		}
	}
}
