//go:build unix

package e2e

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-stream/weir/internal/testenv"
)

func TestReadmeWalkthrough(t *testing.T) {
	t.Parallel()
	root := testenv.Root(t)
	readme, err := os.ReadFile(filepath.Join(root, "README.md"))
	if err != nil {
		t.Fatal(err)
	}
	// Were these taken, the commands would go to a node that is not the test's.
	for _, port := range []string{"7420", "7422", "7423"} {
		probe, err := net.Listen("tcp", "127.0.0.1:"+port)
		if err != nil {
			testenv.Absent(t, "port "+port+", which the README uses, is taken")
		}
		_ = probe.Close()
	}
	const separator = "-- next block --"
	script := "set -e -o pipefail\n"
	for _, block := range regexp.MustCompile("(?s)```sh walkthrough\n(.*?)```").FindAllStringSubmatch(string(readme), -1) {
		script += block[1] + "echo '" + separator + "'\n"
	}

	shell := command(t, root)
	shell.Path, shell.Args = testenv.Program(t, "bash"), []string{"bash", "-c", script}
	shell.Env = append(os.Environ(), "WEIR_API=", "TMPDIR="+t.TempDir())
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	shell.WaitDelay = testenv.Patience / 10
	t.Cleanup(func() { _ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) })
	o := finish(t, shell)
	blocks := strings.Split(o.stdout, separator)
	if o.status != 0 || len(blocks) != 5 {
		t.Fatalf("status %d\n%s\n%s", o.status, o.stdout, o.stderr)
	}

	random, fair := listedSICs(t, blocks[1]), listedSICs(t, blocks[2])
	if slices.Max(random[:2]) >= slices.Min(random[2:]) {
		t.Errorf("under random, the queries on oslo alone are not the worst served: %v", random)
	}
	if slices.Min(fair)/slices.Max(fair) <= slices.Min(random)/slices.Max(random) {
		t.Errorf("fair is no more even than random: %v against %v", fair, random)
	}
	for _, want := range []string{`"_missing":["lima"]`, "query oslo_2: dropped"} {
		if !strings.Contains(blocks[3], want) {
			t.Errorf("the last block lacks %s:\n%s", want, blocks[3])
		}
	}
	if tables := regexp.MustCompile(`"name":"cpu","site":"(lima|oslo|pune)"`).FindAllString(blocks[3], -1); len(tables) != 3 {
		t.Errorf("lima did not get its tables back:\n%s", blocks[3])
	}
}

func listedSICs(t *testing.T, output string) []float64 {
	t.Helper()
	var sics []float64
	for _, match := range regexp.MustCompile(`"state":"running","sic":([0-9.]+)`).FindAllStringSubmatch(output, -1) {
		sic, _ := strconv.ParseFloat(match[1], 64)
		sics = append(sics, sic)
	}
	if len(sics) != 8 {
		t.Fatalf("want eight running queries:\n%s", output)
	}
	return sics
}
