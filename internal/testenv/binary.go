package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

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
		build := exec.Command("go", "build", "-o", path, "./cmd/weir")
		build.Dir = root
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		built.output, built.err = build.CombinedOutput()
	})
	if built.err != nil {
		t.Fatalf("building weir: %v\n%s", built.err, built.output)
	}
	return path
}
