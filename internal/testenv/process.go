package testenv

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// AtOnce is for the TestMain of tests that mostly wait. It has so many run at once,
// and not one for each core, unless -parallel says otherwise.
func AtOnce(tests int) {
	_ = flag.Set("test.parallel", strconv.Itoa(tests)) // The flag exists, and this is a number.
}

// Run runs a command, which must end with status and print each of the parts of want
// that | divides, to either stream. It returns what each of the two got.
func Run(t testing.TB, command *exec.Cmd, status int, want string) (stdout, stderr string) {
	t.Helper()
	var results, messages bytes.Buffer
	command.Stdout, command.Stderr = &results, &messages
	err := command.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		Must(t, err)
	}
	all := results.String() + messages.String()
	for part := range strings.SplitSeq(want, "|") {
		if command.ProcessState.ExitCode() != status || !strings.Contains(all, part) {
			t.Fatalf("%q: want status %d and %q, and got %v with:\n%s", command.Args, status, part, err, all)
		}
	}
	return results.String(), messages.String()
}

// InOwnProcess reports whether this process runs only the calling test. If not, it
// runs the test in one that does, under the given command, and takes over its outcome.
func InOwnProcess(t *testing.T, under ...string) bool {
	t.Helper()
	const variable = "WEIR_TEST_ALONE"
	if os.Getenv(variable) == t.Name() {
		return true
	}
	runAgain(t, variable+"="+t.Name(), under)
	return false
}

// runAgain runs the calling test in a child, which has one more environment variable.
func runAgain(t *testing.T, variable string, under []string) {
	t.Helper()
	only := "-test.run=^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	words := slices.Concat(under, []string{os.Args[0], "-test.v", only})
	child := exec.CommandContext(t.Context(), words[0], words[1:]...)
	child.Env = append(os.Environ(), variable)
	output, err := child.CombinedOutput()
	if t.Logf("%s", output); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Errorf("it did not pass in its own process (%v)", err)
	}
}
