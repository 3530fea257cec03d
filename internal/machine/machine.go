// Package machine reports what this process may use and has used. Where the
// system does not say, it falls back on what the Go runtime knows.
package machine

import (
	"os"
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
	if limit := numbersIn("/sys/fs/cgroup/cpu.max"); len(limit) == 2 && limit[1] > 0 {
		cores = min(cores, limit[0]/limit[1])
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
	if limit := numbersIn("/sys/fs/cgroup/memory.max"); len(limit) == 1 {
		total = min(total, int64(limit[0]))
	}
	return total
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
func numbersIn(path string) []float64 {
	text, err := os.ReadFile(path)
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
