package storage

import (
	"slices"
	"sort"
)

const maxGaps = 1024

// gaps are ranges that are known to hold no keys, in order and apart. Scans jump
// over them, and so over the tombstones that DeleteRange left there. They are
// only in memory, and are never changed in place, since views share them.
type gaps []gap

type gap struct{ from, until string }

// around returns the gap that holds key, if one does.
func (g gaps) around(key string) (i int, ok bool) {
	i = sort.Search(len(g), func(i int) bool { return g[i].until > key })
	return i, i < len(g) && g[i].from <= key
}

func (g gaps) with(from, until string) gaps {
	first := sort.Search(len(g), func(i int) bool { return g[i].until >= from })
	end := sort.Search(len(g), func(i int) bool { return g[i].from > until })
	if first < end {
		from, until = min(from, g[first].from), max(until, g[end-1].until)
	} else if len(g) == maxGaps {
		return g[1:].with(from, until)
	}
	return slices.Concat(g[:first], gaps{{from, until}}, g[end:])
}

// without keeps only the part of a gap below key, where a log has its tombstones.
func (g gaps) without(key string) gaps {
	i, ok := g.around(key)
	switch {
	case !ok:
		return g
	case g[i].from == key:
		return slices.Concat(g[:i], g[i+1:])
	}
	return slices.Concat(g[:i], gaps{{g[i].from, key}}, g[i+1:])
}
