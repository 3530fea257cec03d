package connector

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"sync"

	"github.com/klauspost/compress/gzip"
)

// A compressed sink is a run of whole gzip members, so it can be read at any
// time, and needs no compressor between writes.
var packers = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// memberHeader is the length of a member's header, up to the end of its tag.
const memberHeader = 10 + 2 + 4 + 8

// packMember tags a member with its offset, which tells it from any that a user appends.
func packMember(text []byte, offset int64) []byte {
	var member bytes.Buffer
	packer := packers.Get().(*gzip.Writer)
	defer packers.Put(packer)
	packer.Reset(&member)
	packer.Extra = binary.LittleEndian.AppendUint64([]byte{'w', 'r', 8, 0}, uint64(offset))
	_, _ = packer.Write(text) // A buffer takes all.
	_ = packer.Close()
	return member.Bytes()
}

// cutMembers drops the members after the mark, since the same rows may not be
// packed the same way twice. If another's bytes follow them, it keeps all.
func (s *fileSink) cutMembers() error {
	size, err := s.size()
	if err != nil || size == s.offset {
		return err
	}
	if s.from.Restored {
		return s.moveToEnd()
	}
	text, foreign, err := s.readMembers(size)
	if err != nil {
		return err
	}
	if foreign {
		s.skip += text
		return s.moveToEnd()
	}
	// Only the query's owner may cut, and only it can record.
	if err := s.from.Record(s.from.Mark); err != nil {
		return err
	}
	return s.cut()
}

// readMembers returns how much text of rows the sink's whole members after the
// mark hold, and whether what follows them is not its own.
func (s *fileSink) readMembers(size int64) (text int64, foreign bool, err error) {
	rest := io.NewSectionReader(s.file, s.offset, size-s.offset)
	buffered := bufio.NewReader(rest)
	var member gzip.Reader
	for {
		read, _ := rest.Seek(0, io.SeekCurrent) // It cannot fail.
		at := s.offset + read - int64(buffered.Buffered())
		header, _ := buffered.Peek(memberHeader)
		if agreement(header, packMember(nil, at)) < len(header) {
			return text, true, nil
		}
		var n int64
		if err = member.Reset(buffered); err == nil {
			member.Multistream(false)
			n, err = io.Copy(io.Discard, struct{ io.Reader }{&member})
		}
		if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
			return 0, false, err
		} else if err != nil {
			return text, false, nil
		}
		// The first member of a file is its header.
		if at > 0 {
			text += n
		}
	}
}
