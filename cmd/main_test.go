//go:build unix

package cmd

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/testenv"
)

// asProgram, in the environment, has the test binary be weir itself.
const asProgram = "CMD_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		os.Exit(Main(os.Args))
	}
	m.Run()
}

func program(t *testing.T, args ...string) *exec.Cmd {
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	command.Env, command.Dir = append(os.Environ(), asProgram+"=1"), t.TempDir()
	return command
}

func TestUnderNohupAHangupStopsNothing(t *testing.T) {
	command := program(t, "/bin/sh", "-c", `trap '' HUP; exec "$@"`, "sh", os.Args[0],
		"run", "-e", "CREATE TABLE t (n BIGINT) WITH (connector = 'stdin', format = 'json'); SELECT n FROM t")
	rows, err := command.StdinPipe()
	testenv.Must(t, err)
	printed, err := command.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, command.Start())
	results := bufio.NewScanner(printed)
	for n := range 5 {
		if fmt.Fprintf(rows, "{\"n\":%d}\n", n); !results.Scan() {
			t.Fatalf("it ended after %d rows: %v", n, command.Wait())
		}
		testenv.Must(t, command.Process.Signal(syscall.SIGHUP))
	}
	testenv.Must(t, rows.Close())
	testenv.Must(t, command.Wait())
}

func TestTheEndOfDurationHidesNoFailure(t *testing.T) {
	const script = `CREATE TABLE few (n BIGINT) WITH (connector = 'generator', rows = 1, fields.n = 'sequence');
		CREATE TABLE many (n BIGINT) WITH (connector = 'generator', rows = 100000000000000);
		SELECT 1 / n FROM few; SELECT SUM(n % 2) FROM many`
	// On a slow machine, the time may be over before the first query has had its row.
	for duration := 200 * time.Millisecond; duration < time.Minute; duration *= 4 {
		command := program(t, os.Args[0], "run", "--duration", duration.String(), "-e", script)
		said, _ := command.CombinedOutput()
		failed := strings.Contains(string(said), "by zero")
		if !strings.Contains(string(said), "--duration was over") || failed != (command.ProcessState.ExitCode() == exitFailure) {
			t.Fatalf("%v, after %s", command.ProcessState, said)
		}
		if failed {
			return
		}
	}
	t.Error("the first query's failure was never reported")
}

func TestHelpForNoCommandIsWrongUsage(t *testing.T) {
	command := program(t, os.Args[0], "help", "deplyo")
	if said, _ := command.CombinedOutput(); command.ProcessState.ExitCode() != exitUsage || !strings.Contains(string(said), `"deploy"`) {
		t.Errorf("%v, after %s", command.ProcessState, said)
	}
}
