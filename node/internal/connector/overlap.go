package connector

import (
	"os"
	"path/filepath"
	"slices"
)

// ReadsFileOf reports whether t reads the file that sink writes, or will once it exists.
func (t *Table) ReadsFileOf(sink *Table) bool {
	if t.traits.Connector != fileConnector || sink.traits.Connector != fileConnector {
		return false
	}
	here := openFolder(t.env.dir())
	read, written := filepath.Clean(here.full(t.path)), filepath.Clean(here.full(sink.path))
	if matches, _ := filepath.Match(read, written); matches || read == filepath.Dir(written) {
		return true
	}
	// Links give one file several names.
	target, err := sink.env.stat(sink.path)
	paths, _ := t.env.find(t.path)
	return err == nil && slices.ContainsFunc(paths, func(path string) bool {
		info, err := t.env.stat(path)
		return err == nil && os.SameFile(info, target)
	})
}
