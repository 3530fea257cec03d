package machine

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/weir-stream/weir/internal/testenv"
)

func TestLimitsComeFromTheOwnCgroupAndThoseAbove(t *testing.T) {
	root := t.TempDir()
	write := func(name, text string) {
		testenv.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o777))
		testenv.Must(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o666))
	}
	write("sys/fs/cgroup/cpu.max", "4 1\n")
	write("sys/fs/cgroup/system.slice/cpu.max", "max 1\n")
	write("sys/fs/cgroup/system.slice/weir.service/cpu.max", "1 2\n")
	for membership, want := range map[string]string{
		"1:cpu:/other\n0::/system.slice/weir.service\n": "[[1 2] [4 1]]",
		"0::/\n":               "[[4 1]]",
		"0::/../not/mounted\n": "[[4 1]]",
		"":                     "[[4 1]]",
	} {
		write("proc/self/cgroup", membership)
		if got := fmt.Sprint(cgroupLimits(root, "cpu.max")); got != want {
			t.Errorf("%q gives %s, want %s", membership, got, want)
		}
	}
}
