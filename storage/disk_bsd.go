//go:build unix && !linux

package storage

import "golang.org/x/sys/unix"

func blockSize(stat *unix.Statfs_t) uint64 { return uint64(stat.Bsize) }
