//go:build unix

package experiments

import (
	"io/fs"
	"syscall"
)

// allocated leaves out a file's holes.
func allocated(info fs.FileInfo) int64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return 512 * stat.Blocks
	}
	return info.Size()
}
