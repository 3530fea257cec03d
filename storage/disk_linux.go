package storage

import (
	"os"

	"golang.org/x/sys/unix"
)

// allocate gives the first size bytes of a file their blocks, so that writing them cannot fail.
func allocate(f *os.File, size int64) error { return unix.Fallocate(int(f.Fd()), 0, 0, size) }

// punch gives back the blocks of a part of a file.
func punch(f *os.File, offset, size int64) error {
	return unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, size)
}

// blockSize returns the unit of the counts in stat.
func blockSize(stat *unix.Statfs_t) uint64 { return uint64(stat.Frsize) }
