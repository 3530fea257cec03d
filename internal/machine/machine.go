// Package machine reports what this process may use and has used. Where the
// system does not say, it falls back on what the Go runtime knows.
package machine

import (
	"os"
	"path"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"strconv"
	"strings"

	"github.com/pbnjay/memory"
)

// Cores returns the CPUs that the process may run on, or its cgroup's quota if
// that is less.
func Cores() float64 {
	cores := float64(runtime.NumCPU())
	for _, limit := range cgroupLimits("/", "cpu.max") {
		if len(limit) == 2 && limit[1] > 0 {
			cores = min(cores, limit[0]/limit[1])
		}
	}
	return cores
}

// Memory returns the machine's bytes of memory, or its cgroup's limit if that is less.
func Memory() int64 {
	const whenUnknown = 2 << 30
	total := int64(memory.TotalMemory())
	if total == 0 {
		total = whenUnknown
	}
	for _, limit := range cgroupLimits("/", "memory.max") {
		total = min(total, int64(limit[0]))
	}
	return total
}

// cgroupLimits returns the numbers in a file of the process's cgroup (v2) and of each one above it, where
// they set a limit. A container sees its own cgroup at the top, but a systemd service is further down.
func cgroupLimits(root, file string) (limits [][]float64) {
	memberships, _ := os.ReadFile(filepath.Join(root, "proc/self/cgroup")) // Then only the top is looked at.
	group := "/"
	for line := range strings.Lines(string(memberships)) {
		if own, found := strings.CutPrefix(strings.TrimSpace(line), "0::"); found {
			group = path.Join("/", own)
		}
	}
	for ; ; group = path.Dir(group) {
		if limit := numbersIn(filepath.Join(root, "sys/fs/cgroup", group, file)); len(limit) > 0 {
			limits = append(limits, limit)
		}
		if group == "/" {
			return limits
		}
	}
}

// Resident returns the bytes of memory that the process holds.
func Resident() int64 {
	if pages := numbersIn("/proc/self/statm"); len(pages) > 1 {
		return int64(pages[1]) * int64(os.Getpagesize())
	}
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

// numbersIn returns the numbers in a file, or none unless it holds only numbers.
func numbersIn(file string) []float64 {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil
	}
	var numbers []float64
	for _, word := range strings.Fields(string(text)) {
		n, err := strconv.ParseFloat(word, 64)
		if err != nil {
			return nil
		}
		numbers = append(numbers, n)
	}
	return numbers
}
