//go:build unix

package machine

import (
	"syscall"
	"time"
)

// CPUTime returns the user and system time of all the process's threads.
func CPUTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on wrong arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
