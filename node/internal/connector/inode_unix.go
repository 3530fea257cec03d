//go:build unix

package connector

import (
	"io/fs"
	"syscall"
)

// inodeOf returns the number that a file keeps when it is renamed, or 0.
func inodeOf(info fs.FileInfo) uint64 {
	if stat, found := info.Sys().(*syscall.Stat_t); found {
		return stat.Ino
	}
	return 0
}
