package connector

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/weir-stream/weir/internal/wire"
)

const (
	fileMarkVersion = 1
	// markWitnessBytes is how much of a file, up to a mark, tells it from other files.
	markWitnessBytes = 4 << 10
)

// fileMark says where in a file the rows after a mark go.
type fileMark struct {
	offset int64
	// skip is how much of their text is already written, elsewhere.
	skip    int64
	witness uint64
}

func (m fileMark) encode() []byte {
	return wire.AppendUint(wire.AppendInt(wire.AppendInt([]byte{fileMarkVersion}, m.offset), m.skip), m.witness)
}

func decodeFileMark(path string, data []byte) (fileMark, error) {
	if len(data) == 0 {
		return fileMark{}, nil
	}
	if data[0] > fileMarkVersion {
		return fileMark{}, fmt.Errorf("the record of how much of %s is written has version %d, from a newer weir: run that release", path, data[0])
	}
	r := wire.NewReader(data[1:])
	m := fileMark{offset: r.Int(), skip: r.Int(), witness: r.Uint()}
	if r.Err() != nil || m.offset < 0 || m.skip < 0 {
		return m, fmt.Errorf("the record of how much of %s is written is damaged: drop the query and deploy it again", path)
	}
	return m, nil
}

// witness gives io.EOF if the file ends before the offset.
func (s *fileSink) witness() (uint64, error) {
	before := make([]byte, min(s.offset, markWitnessBytes))
	_, err := s.file.ReadAt(before, s.offset-int64(len(before)))
	return uint64(crc32.ChecksumIEEE(before)), err
}

// mark syncs the file, and describes it up to the offset.
func (s *fileSink) mark(skip int64) ([]byte, error) {
	if err := s.file.Sync(); err != nil {
		return nil, err
	}
	if !s.listed {
		s.syncFolders()
	}
	witness, err := s.witness()
	return fileMark{s.offset, skip, witness}.encode(), err
}

// syncFolders does what it can: some systems cannot sync a folder, and have no need to.
func (s *fileSink) syncFolders() {
	s.listed = true
	_ = s.table.env.within(s.table.path, func(in folder, name string) error {
		for ; name != filepath.Dir(name); name = filepath.Dir(name) {
			if dir, err := in.OpenFile(filepath.Dir(name), os.O_RDONLY, 0); err == nil {
				_, _ = dir.Sync(), dir.Close()
			}
		}
		return nil
	})
}

// check makes sure that the file is the one that the sink left and, before it gets rows, that it is still at its path.
func (s *fileSink) check(writing bool) error {
	if mark := s.unchecked; mark != nil {
		s.unchecked = nil
		switch witness, err := s.witness(); {
		case errors.Is(err, io.EOF), err == nil && witness != mark.witness:
			return s.moveToEnd()
		case err == nil && s.table.packed():
			return s.cutMembers()
		default:
			return err
		}
	}
	if !writing || time.Since(s.looked) < lookEvery {
		return nil
	}
	s.looked = time.Now()
	held, err := s.file.Stat()
	if err != nil {
		return err
	}
	if named, err := s.table.env.stat(s.table.path); err == nil && os.SameFile(held, named) || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := errors.Join(s.file.Sync(), s.file.Close()); err != nil {
		return err
	}
	if err := s.open(); err != nil {
		return err
	}
	return s.moveToEnd()
}

// moveToEnd goes on after whatever the file holds. It records that first, or a
// crash would have it append the same rows again.
func (s *fileSink) moveToEnd() (err error) {
	if s.offset, err = s.size(); err != nil {
		return err
	}
	s.led = false
	mark, err := s.mark(s.passed + s.skip)
	if errors.Is(err, io.EOF) {
		return s.moveToEnd()
	}
	if err == nil {
		err = s.from.Record(mark)
	}
	if err != nil {
		return err
	}
	if s.offset == 0 {
		s.from.Warn(s.table.path + " was moved, emptied or deleted, or is on another node: it starts anew, with the rows not known to be written before")
	} else {
		s.from.Warn(s.table.path + " is not as the query left it: the rows not known to be written are appended, so some may be there twice")
	}
	return nil
}
