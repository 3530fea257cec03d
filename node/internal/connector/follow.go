package connector

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format/decode"
)

const (
	mostFollowed = 1024
	// lingering is how long a file that was renamed or removed may be silent before it is let go.
	lingering = batch.Minute
	// quietAfter is how long after its last row a table searches for new files only once a second.
	quietAfter = 5 * batch.Second
)

// follower reads files as they grow. It knows them by identity, not by name,
// so a renamed file is neither dropped nor read again.
type follower struct {
	sequence
	table *Table
	warn  func(string)
	// tails is in the order in which the files were found.
	tails   []*tail
	started bool
	// resume is where the files are to be read from, until the first look finds them.
	resume []followed
	// looked is when the files were last looked at, and searched when new ones were last looked for.
	looked, searched batch.Time
	skipped          decode.Chunk
	done             atomic.Int64
}

func (f *follower) Next(now batch.Time, block *Block) (Status, error) {
	if t := f.oldest(); t == nil || now >= f.looked.Add(arrivalStep) {
		if err := f.look(now); err != nil {
			return Ended, err
		}
	}
	for t := f.oldest(); t != nil; t = f.oldest() {
		arrived := t.arrivals[0]
		if err := f.read(t, &block.chunk, block.limit(f.table.blockRows)); err != nil {
			return Ended, err
		}
		if rows := block.chunk.Rows(); rows > 0 {
			f.stamp(block, rows, arrived.time, arrived.canWait)
			return Framed, nil
		}
	}
	return Idle, nil
}

// oldest returns the file whose unread bytes arrived first, or nil.
func (f *follower) oldest() (oldest *tail) {
	for _, t := range f.tails {
		if len(t.arrivals) > 0 && (oldest == nil || t.arrivals[0].time < oldest.arrivals[0].time) {
			oldest = t
		}
	}
	return oldest
}

// read frames rows of a file's oldest arrival, and forgets that arrival if it has no more.
func (f *follower) read(t *tail, chunk *decode.Chunk, most int) error {
	before := t.offset
	err := t.stream.Next(chunk, most, f.warn)
	f.done.Add(t.offset - before)
	switch {
	case errors.Is(err, errRewritten):
		chunk.Reset()
		t.restart()
		f.warnRewritten(t)
		return nil
	case err == nil && chunk.Rows() == 0:
		t.arrivals = slices.Delete(t.arrivals, 0, 1)
	}
	return err
}

func (f *follower) warnRewritten(t *tail) {
	f.warn(t.path + " was truncated, so it is read again from its start; rows may be lost")
}

func (f *follower) look(now batch.Time) error {
	if f.resume != nil {
		f.recover(now)
	}
	// Searching for new files costs more than all else that a quiet table does.
	quiet := len(f.tails) > 0 && now > f.arrived.Add(quietAfter)
	if !quiet || now >= f.searched.Add(batch.Second) {
		if err := f.discover(now); err != nil {
			return err
		}
		f.searched = now
	}
	for _, t := range f.tails {
		rewritten, err := t.look(now, !f.started)
		if err != nil {
			return fmt.Errorf("cannot follow %s: %w", t.path, err)
		}
		if rewritten {
			f.warnRewritten(t)
		}
	}
	f.started, f.looked = true, now
	var err error
	f.tails = slices.DeleteFunc(f.tails, func(t *tail) bool {
		if len(t.arrivals) > 0 || now < t.active.Add(lingering) {
			return false
		}
		if t.stream.Unfinished() {
			f.warn(t.path + " was renamed or removed with its last line unfinished, so that line is left out")
		}
		err = errors.Join(err, t.file.Close())
		return true
	})
	return err
}

// discover opens the files that have come to have the table's path.
func (f *follower) discover(now batch.Time) error {
	env := f.table.env
	paths, err := env.find(f.table.path)
	if errors.Is(err, fs.ErrNotExist) {
		if !f.started {
			f.warn(fmt.Sprintf("%s does not exist yet in %s; waiting for it", f.table.path, env.dir()))
		}
		return nil
	}
	for _, path := range paths {
		if err = f.adopt(path, now); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		err = nil
	}
	return err
}

func (f *follower) adopt(path string, now batch.Time) error {
	if info, err := f.table.env.stat(path); err != nil || f.knows(path, info, now) {
		return err
	}
	if len(f.tails) == mostFollowed {
		return fmt.Errorf("%s matches more than the limit of %d followed files; narrow the pattern", f.table.path, mostFollowed)
	}
	file, err := f.table.env.open(path)
	if err != nil {
		return err
	}
	// The name may have passed to another file since it was looked up.
	info, err := file.Stat()
	if err != nil || f.knows(path, info, now) {
		return errors.Join(err, file.Close())
	}
	f.tails = append(f.tails, f.newTail(path, file, info, now))
	return nil
}

func (f *follower) newTail(path string, file *os.File, info fs.FileInfo, now batch.Time) *tail {
	t := &tail{path: path, name: path, spec: &f.table.spec, file: file, info: info, active: now}
	t.restart()
	return t
}

// knows reports whether a file is being followed, and keeps it from being let go.
func (f *follower) knows(path string, info fs.FileInfo, now batch.Time) bool {
	i := slices.IndexFunc(f.tails, func(t *tail) bool { return os.SameFile(t.info, info) })
	if i >= 0 {
		f.tails[i].name, f.tails[i].active = path, now
	}
	return i >= 0
}

func (f *follower) Skip(until batch.Time) (rows int64, err error) {
	for t := f.oldest(); err == nil && t != nil && t.arrivals[0].time < until && !t.arrivals[0].canWait; t = f.oldest() {
		err = f.read(t, &f.skipped, batch.MaxRows)
		rows += int64(f.skipped.Rows())
	}
	f.next += rows
	return rows, err
}

func (f *follower) Through(now batch.Time) batch.Time {
	if t := f.oldest(); t != nil {
		return min(now, t.arrivals[0].time)
	}
	return now
}

func (f *follower) Progress() (done, total int64) { return f.done.Load(), 0 }

func (f *follower) Close() (err error) {
	for _, t := range f.tails {
		err = errors.Join(err, t.file.Close())
	}
	f.tails = nil
	return err
}
