package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
)

const diskVariable = "WEIR_TEST_DISK"

// OnSmallDisk reports whether this process is the child that SmallDisk started.
func OnSmallDisk() bool { return os.Getenv(diskVariable) != "" }

// SmallDisk runs the test again with a file system of the given size to itself. It returns that in the child, and "" in the parent.
func SmallDisk(t *testing.T, bytes int) string {
	if OnSmallDisk() {
		return os.Getenv(diskVariable)
	}
	dir, arguments := t.TempDir(), []string{"--mount"}
	if os.Geteuid() != 0 {
		arguments = append(arguments, "--map-root-user")
	}
	arguments = append(arguments, "sh", "-c", fmt.Sprintf(`mount -t tmpfs -o size=%d tmpfs "$0" && exec "$@"`, bytes), dir)
	if output, err := exec.Command("unshare", append(arguments, "true")...).CombinedOutput(); err != nil {
		Absent(t, fmt.Sprintf("cannot mount a tmpfs with unshare: %v: %s", err, output))
	}
	runAgain(t, diskVariable+"="+dir, append([]string{"unshare"}, arguments...))
	return ""
}
