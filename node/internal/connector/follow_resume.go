package connector

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format/decode"
	"github.com/weir-stream/weir/internal/wire"
)

const mostNameBytes = 4096

// followed says how far a file has been read, and how to know it again.
type followed struct {
	name string
	// inode decides between files that begin alike, and finds one that has given no row.
	inode uint64
	mark  decode.Mark
	// head is a digest of the file's first bytes.
	head uint64
}

// headBytes is how many bytes head stands for. Every reader at the mark has
// read them, since no byte of a file makes more than three of text.
func (f *followed) headBytes() int { return int(min(witnessBytes, f.mark.Offset/3)) }

func (f *followed) begun() bool { return f.mark != decode.Mark{} }

// append leaves out the start that the name shares with the one before.
func (f *followed) append(to []byte, before string) []byte {
	shared := 0
	for shared < min(len(before), len(f.name)) && before[shared] == f.name[shared] {
		shared++
	}
	to = wire.AppendUint(wire.AppendText(appendCounts(to, int64(shared)), f.name[shared:]), f.inode)
	to = wire.AppendBool(appendCounts(to, f.mark.Offset, f.mark.Line), f.mark.Overlong)
	return appendDigest(appendDigest(to, f.mark.Witness), f.head)
}

func readFollowed(from *wire.Reader, before string) (f followed) {
	shared, rest := readCount(from), from.Text()
	if shared > int64(len(before)) || shared+int64(len(rest)) > mostNameBytes {
		from.Fail()
		return f
	}
	f.name, f.inode = before[:shared]+rest, from.Uint()
	f.mark = decode.Mark{Offset: readCount(from), Line: readCount(from), Overlong: from.Bool(), Witness: readDigest(from)}
	f.head = readDigest(from)
	return f
}

func (t *tail) place() followed {
	if mark := t.stream.Mark(); t.saved.name != t.name || t.saved.mark != mark {
		t.saved = followed{name: t.name, inode: inodeOf(t.info), mark: mark}
		t.saved.head = xxhash.Sum64(t.head[:min(len(t.head), t.saved.headBytes())])
	}
	return t.saved
}

func (f *follower) Position() Position {
	files := slices.Grow(slices.Clone(f.resume), len(f.tails))
	for _, t := range f.tails {
		files = append(files, t.place())
	}
	// The order in which files were found differs from reader to reader.
	slices.SortFunc(files, func(a, b followed) int {
		return cmp.Or(strings.Compare(a.name, b.name), cmp.Compare(a.inode, b.inode), cmp.Compare(a.head, b.head))
	})
	return place{kind: followKind, row: f.next, followed: files}.position()
}

// candidate is a file that may be one of those in a position.
type candidate struct {
	path string
	info fs.FileInfo
	// head holds its first bytes, once they are needed.
	head  []byte
	taken bool
}

// recovery is the search for the files of a position.
type recovery struct {
	*follower
	now     batch.Time
	byPath  map[string]*candidate
	folders map[string][]*candidate
}

// recover opens each file of f.resume at its place, with the renamed ones first.
func (f *follower) recover(now batch.Time) {
	r := recovery{f, now, map[string]*candidate{}, map[string][]*candidate{}}
	lost := f.resume
	f.resume = nil
	sameInode := func(want *followed, c *candidate) bool { return want.inode != 0 && want.inode == inodeOf(c.info) }
	// Each file gets its likeliest match before any other file may settle for that.
	for _, pass := range []struct {
		among func(name string) []*candidate
		fits  func(*followed, *candidate) bool
	}{
		{r.named, sameInode},
		{r.beside, func(want *followed, c *candidate) bool {
			return sameInode(want, c) && (want.begun() || isRotationOf(want.name, c.path))
		}},
		{r.named, func(want *followed, _ *candidate) bool { return want.begun() }},
		{r.beside, func(want *followed, _ *candidate) bool { return want.begun() }},
	} {
		lost = slices.DeleteFunc(lost, func(want followed) bool {
			return slices.ContainsFunc(pass.among(want.name), func(c *candidate) bool {
				return !c.taken && pass.fits(&want, c) && r.take(&want, c)
			})
		})
	}
	slices.SortStableFunc(f.tails, func(a, b *tail) int {
		switch {
		case a.renamed() && b.renamed():
			return a.info.ModTime().Compare(b.info.ModTime())
		case a.renamed():
			return -1
		case b.renamed():
			return 1
		}
		return strings.Compare(a.name, b.name)
	})
	r.warnOf(lost)
}

func (t *tail) renamed() bool { return t.path != t.name }

// isRotationOf reports whether path is named as an older part of a log would be: r.csv.1 or r-0131.csv for r.csv.
func isRotationOf(name, path string) bool {
	name, path = filepath.Base(name), filepath.Base(path)
	rest, found := strings.CutPrefix(path, strings.TrimSuffix(name, filepath.Ext(name)))
	return found && strings.IndexAny(rest, ".-_") == 0
}

// named returns the regular file with a name, if there is one.
func (r *recovery) named(path string) []*candidate {
	key := filepath.Clean(path)
	c, known := r.byPath[key]
	if !known {
		if info, err := r.table.env.stat(path); err == nil && info.Mode().IsRegular() {
			c = &candidate{path: path, info: info}
		}
		r.byPath[key] = c
	}
	if c == nil {
		return nil
	}
	return []*candidate{c}
}

// beside returns the files in the folder of path.
func (r *recovery) beside(path string) []*candidate {
	dir := filepath.Dir(path)
	files, known := r.folders[dir]
	if !known {
		paths := append(r.table.env.list(dir, "*"), r.table.env.list(dir, ".*")...)
		slices.Sort(paths)
		for _, path := range paths {
			files = append(files, r.named(path)...)
		}
		r.folders[dir] = files
	}
	return files
}

// take follows a candidate from a place on, if it has the bytes that came before that.
// One that cannot be read does not.
func (r *recovery) take(want *followed, c *candidate) bool {
	begins := func(head []byte) bool {
		return len(head) >= want.headBytes() && xxhash.Sum64(head[:want.headBytes()]) == want.head
	}
	if c.head != nil && !begins(c.head) {
		return false
	}
	file, err := r.table.env.open(c.path)
	if c.head = []byte{}; err != nil {
		return false
	}
	c.head = make([]byte, witnessBytes)
	n, _ := file.ReadAt(c.head, 0)
	c.head = c.head[:n]
	info, err := file.Stat()
	if err == nil && begins(c.head) && !slices.ContainsFunc(r.tails, func(t *tail) bool { return os.SameFile(t.info, info) }) {
		t := r.newTail(c.path, file, info, r.now)
		t.name, t.arrivals = want.name, []arrival{{info.Size(), r.now, true}}
		var warnings []string
		if c.taken, _ = t.stream.Resume(want.mark, t.pass, func(w string) { warnings = append(warnings, w) }); c.taken {
			for _, warning := range warnings {
				r.warn(warning)
			}
			r.tails = append(r.tails, t)
			r.done.Add(t.offset)
			return true
		}
	}
	_ = file.Close() // Nothing was written.
	return false
}

// warnOf tells of the files that were not found, and of those that came and went unseen.
func (r *recovery) warnOf(lost []followed) {
	for _, want := range lost {
		if there := r.named(want.name); len(there) == 0 || (there[0].taken && want.begun()) {
			r.warn(want.name + " was removed, moved or compressed while it was not being read; rows may be lost")
		} else if want.begun() {
			r.warn(want.name + " was truncated or replaced while it was not being read, so it is read from its start; rows may be lost")
		}
	}
	if !slices.ContainsFunc(r.tails, (*tail).renamed) {
		return
	}
	paths, _ := r.table.env.find(r.table.path)
	for _, path := range paths {
		for _, c := range r.named(path) {
			c.taken = true
		}
	}
	for _, t := range r.tails {
		if !t.renamed() {
			continue
		}
		for _, c := range r.beside(t.name) {
			if !c.taken && isRotationOf(t.name, c.path) && c.info.ModTime().After(t.info.ModTime()) {
				c.taken = true
				r.warn(fmt.Sprintf("%s seems to have been rotated more than once while it was not being read, and %s is left out; rows may be lost", t.name, c.path))
			}
		}
	}
}
