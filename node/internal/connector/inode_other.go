//go:build !unix

package connector

import "io/fs"

func inodeOf(fs.FileInfo) uint64 { return 0 }
