package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// builtVariable is set by make, and for a test's child processes, once bin/weir is up to date.
const builtVariable = "WEIR_TEST_BUILT"

var built struct {
	once   sync.Once
	output []byte
	err    error
}

// Binary returns the path of bin/weir, brought up to date once per test process.
func Binary(t testing.TB) string {
	t.Helper()
	root := Root(t)
	path := filepath.Join(root, "bin", "weir")
	built.once.Do(func() {
		if os.Getenv(builtVariable) != "" {
			return
		}
		build := exec.Command("go", "build", "-o", path, "./cmd/weir")
		build.Dir = root
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if built.output, built.err = build.CombinedOutput(); built.err == nil {
			built.err = os.Setenv(builtVariable, "1")
		}
	})
	if built.err != nil {
		t.Fatalf("building weir: %v\n%s", built.err, built.output)
	}
	return path
}
