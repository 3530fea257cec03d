//go:build !unix

package experiments

import "io/fs"

// allocated counts a file's holes too.
func allocated(info fs.FileInfo) int64 { return info.Size() }
