package decode

import (
	"bytes"

	"github.com/cespare/xxhash/v2"
)

// witnessBytes is how much of the text before a Mark stands witness for it.
const witnessBytes = 1024

// Mark is the place where a row ends. It does not depend on how the input was
// cut into chunks. The zero Mark comes before all rows.
type Mark struct {
	// Offset counts bytes of UTF-8, whatever the input's encoding.
	Offset, Line int64
	// Witness is a digest of the text before Offset.
	Witness uint64
	// Overlong says that the row was dropped for its length, and only begins here.
	Overlong bool
}

// trail is what a stream knows of the text that it has used.
type trail struct {
	mark Mark
	// offset is how much text that is, and recent holds its end.
	offset         int64
	recent, joined []byte
}

// Mark returns the end of the last row that was framed.
func (s *Stream) Mark() Mark { return s.mark }

// pass notes that a chunk was framed from so many bytes.
func (t *trail) pass(c *Chunk, used int) {
	if last := len(c.rows) - 1; last >= 0 {
		row := c.rows[last]
		t.setMark(c.data[:row.end], c.line(last)+int64(bytes.Count(c.data[row.start:row.end], []byte("\n"))), false)
	}
	t.extend(c.data[:used])
}

// setMark puts the mark after text, which follows what has been used.
func (t *trail) setMark(text []byte, line int64, overlong bool) {
	t.joined = joinEnd(t.joined, t.recent, text)
	t.mark = Mark{t.offset + int64(len(text)), line, xxhash.Sum64(t.joined), overlong}
}

func (t *trail) extend(text []byte) {
	t.offset, t.recent = t.offset+int64(len(text)), joinEnd(t.recent, t.recent, text)
}

// joinEnd puts the last witnessBytes of a followed by b into to, which may be a.
func joinEnd(to, a, b []byte) []byte {
	b = b[max(0, len(b)-witnessBytes):]
	return append(append(to[:0], a[max(0, len(a)+len(b)-witnessBytes):]...), b...)
}

// Resume makes a new stream go on after a mark. It returns false, and the stream
// is of no more use, if the input does not have the text that the mark stands for.
// Pass moves the source on by so many bytes without reading them.
func (s *Stream) Resume(mark Mark, pass func(bytes int64), warn func(string)) (bool, error) {
	if mark == (Mark{}) {
		return true, nil
	}
	found, err := s.begin(warn)
	if found == nil {
		return false, err
	}
	s.pending, s.trail = found.whole, trail{}
	if from := mark.Offset - witnessBytes; found.transcoder == nil && from > int64(len(s.pending)) {
		pass(from - int64(len(s.pending)))
		s.pending, s.offset = nil, from
	}
	for s.offset < mark.Offset {
		if len(s.pending) == 0 {
			if s.store, err = s.fill(s.store[:0], int(min(chunkBytes, mark.Offset-s.offset))); len(s.store) == 0 || err != nil {
				return false, err
			}
			s.pending = s.store
		}
		used := min(int64(len(s.pending)), mark.Offset-s.offset)
		s.extend(s.pending[:used])
		s.pending = s.pending[used:]
	}
	s.line, s.discarding = mark.Line, mark.Overlong
	s.setMark(nil, mark.Line, mark.Overlong)
	return s.mark == mark, nil
}
