//go:build linux

// Package packages tests weir as it is installed.
package packages

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	var complaints strings.Builder
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir, command.Env, command.Stderr = dir, append(os.Environ(), env...), &complaints
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", program, args, err, output, &complaints)
	}
	return string(output)
}

func checkDemo(t *testing.T, weir string) {
	t.Helper()
	if version := run(t, t.TempDir(), nil, weir, "version"); !strings.HasPrefix(version, "weir v") {
		t.Errorf("the version is %q", version)
	}
	demo := exec.CommandContext(t.Context(), weir, "demo", "--duration", "2m")
	demo.Dir, demo.Stderr = t.TempDir(), t.Output()
	output, err := demo.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, demo.Start())
	shown := false
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if !shown && strings.Contains(lines.Text(), "idlest is oslo-") {
			shown = true
			testenv.Must(t, demo.Process.Signal(os.Interrupt))
		}
	}
	if err := demo.Wait(); err != nil || !shown {
		t.Errorf("the demo ended with %v; it showed a result: %t", err, shown)
	}
}

func TestTheDebianPackageAndTheArchive(t *testing.T) {
	dpkg, dist, root := testenv.Program(t, "dpkg-deb"), t.TempDir(), t.TempDir()
	run(t, testenv.Root(t), []string{"DIST=" + dist, "PLATFORMS=linux/" + runtime.GOARCH}, "make", "dist")
	run(t, dist, nil, "sha256sum", "--check", "SHA256SUMS")
	run(t, dist, nil, "sh", "-c", `"$0" --extract weir_*.deb "$1" && tar -xzf weir-*.tar.gz && cmp weir-*/weir "$1/usr/bin/weir"`, dpkg, root)
	checkDemo(t, filepath.Join(root, "usr", "bin", "weir"))

	if info, err := os.Stat(filepath.Join(root, "etc", "weir", "environment")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file for passwords is %v, %v", info, err)
	}

	// The service's own command line, with its file, starts a node.
	unit, err := os.ReadFile(filepath.Join(root, "lib", "systemd", "system", "weir.service"))
	testenv.Must(t, err)
	_, line, _ := strings.Cut(string(unit), "ExecStart=")
	line, _, _ = strings.Cut(line, "\n")
	words := strings.Fields(strings.ReplaceAll(" "+line, " /", " "+root+"/"))
	c := clustertest.NewOf(t, words[0])
	clustertest.AddSite(t, c, "packaged", words[2:]...)
}

func TestGoInstallFromAClone(t *testing.T) {
	clone, bin := t.TempDir(), t.TempDir()
	if _, err := os.Stat(filepath.Join(testenv.Root(t), ".git")); err != nil {
		testenv.Absent(t, "this is not a git repository")
	}
	run(t, clone, nil, testenv.Program(t, "git"), "clone", "--quiet", "file://"+testenv.Root(t), ".")
	run(t, clone, []string{"GOBIN=" + bin}, "go", "install", "./cmd/weir")
	testenv.Must(t, os.RemoveAll(clone))
	checkDemo(t, filepath.Join(bin, "weir"))
}

func TestBashCompletesCommandsFlagsAndQueries(t *testing.T) {
	weir := testenv.Binary(t)
	c := clustertest.NewOf(t, weir)
	n, err := c.Add(t.Context(), "a")
	testenv.Must(t, err)
	_, err = n.Deploy(t.Context(), `CREATE TABLE t (v BIGINT) WITH (connector = 'http');
		CREATE QUERY alarms AS SELECT v FROM t; CREATE QUERY "a$(date)" AS SELECT v FROM t`)
	testenv.Must(t, err)

	const script = `source <(weir completion bash); COMP_WORDS=(weir "$@"); COMP_CWORD=$#; _weir; echo "${COMPREPLY[*]}"`
	env := []string{"PATH=" + filepath.Dir(weir) + ":" + os.Getenv("PATH"), "WEIR_API=" + n.API}
	for typed, want := range map[string]string{
		"de": "demo deploy", "node --max": "--max-nodes", "node --scaling p": "proactive", "tail --format c": "csv",
		"tail a": "alarms", "completion z": "zsh", "nodes r": "remove", "deploy x": "", "nonsense x": "",
	} {
		if got := run(t, "", env, "bash", append([]string{"-c", script, "bash"}, strings.Fields(typed)...)...); got != want+"\n" {
			t.Errorf("%q completes to %q, want %q", typed, got, want)
		}
	}
}
