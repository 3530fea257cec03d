package decode

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
)

// Stream cuts one file or pipe into chunks.
type Stream struct {
	name string
	spec *Spec
	// source returns 0 and no error when nothing has arrived.
	source io.Reader
	ended  bool

	// raw gathers the first bytes, until they show how the input is written.
	raw    []byte
	layout *layout

	// pending is the text that has been read but not framed. It lies in store.
	pending, store []byte
	line           int64
	rowBytes       int
	// discarding says that the text up to the next line end is part of an overlong row.
	discarding bool

	trail
}

// NewStream reads source, whose Read returns 0 and no error when nothing has
// arrived yet. Name is for messages, and for its extension.
func NewStream(name string, source io.Reader, spec *Spec) *Stream {
	return &Stream{name: name, spec: spec, source: source, rowBytes: 64}
}

// Unfinished reports whether the stream holds text that is not yet a row.
func (s *Stream) Unfinished() bool { return len(s.pending) > 0 }

// Next frames at most so many rows into c, which stays empty if none has
// arrived. It returns io.EOF after the last. Warn takes what the first rows
// show that the user should know.
func (s *Stream) Next(c *Chunk, most int, warn func(string)) error {
	c.Reset()
	if s.layout == nil {
		if _, err := s.begin(warn); s.layout == nil {
			return err
		}
	}
	c.layout = s.layout
	for want := min(chunkBytes, (s.rowBytes+1)*most); ; {
		used, err := s.advance(c, want, most)
		switch {
		case err != nil:
			return err
		case len(c.rows) > 0:
			s.rowBytes = min(used/len(c.rows), chunkBytes/16)
			return nil
		case s.ended && len(s.pending) == 0:
			return io.EOF
		case used > 0:
		case len(c.data) < want:
			return nil
		case want <= MaxRowBytes:
			want = min(4*want, MaxRowBytes+1)
		case s.layout.document:
			return fmt.Errorf("%s:%d: %w", s.name, s.line, errOverlong)
		default:
			s.discarding, c.overlong = true, true
			s.setMark(nil, s.line, true)
			c.rows, c.marks = append(c.rows, span{}), append(c.marks, lineMark{0, s.line})
			return nil
		}
	}
}

// advance puts up to want bytes in c, frames them, and keeps what it did not use.
func (s *Stream) advance(c *Chunk, want, most int) (used int, err error) {
	held := min(want, len(s.pending))
	c.data = append(slices.Grow(c.data[:0], want+padding), s.pending[:held]...)
	if c.data, err = s.fill(c.data, want); err != nil {
		return 0, err
	}
	if !s.discarding {
		used, s.line = frame(c, s.line, most, s.ended && held == len(s.pending))
	} else if used = bytes.IndexByte(c.data, '\n') + 1; used > 0 {
		s.discarding = false
		s.line++
	} else {
		used = len(c.data)
	}
	s.pass(c, used)
	if len(c.data) == held {
		s.pending = s.pending[used:]
	} else {
		s.store = append(s.store[:0], c.data[used:]...)
		s.pending = s.store
	}
	return used, nil
}

// fill reads until data is want bytes long, or nothing more has arrived.
func (s *Stream) fill(data []byte, want int) ([]byte, error) {
	for len(data) < want && !s.ended {
		if len(data) == cap(data) {
			data = slices.Grow(data, max(len(data), 4096))
		}
		n, err := s.source.Read(data[len(data):min(want, cap(data))])
		data = data[:len(data)+n]
		switch {
		case errors.Is(err, io.EOF):
			s.ended = true
		case err != nil:
			return data, fmt.Errorf("cannot read %s: %w", s.name, err)
		case n == 0:
			return data, nil
		}
	}
	return data, nil
}

// sample examines the first bytes without using them up. It returns nil if too few have arrived.
func (s *Stream) sample() (*sample, error) {
	for want := max(sampleBytes, len(s.raw)); ; want *= 4 {
		var err error
		if s.raw, err = s.fill(s.raw, want); err != nil {
			return nil, err
		}
		found, err := examine(s.name, s.spec, s.raw, s.ended)
		if found != nil || err != nil || len(s.raw) < want {
			return found, err
		}
	}
}

// begin settles how the input is written, if enough of it has arrived.
func (s *Stream) begin(warn func(string)) (*sample, error) {
	found, err := s.sample()
	if found == nil {
		return nil, err
	}
	found.bind()
	for _, warning := range found.warnings {
		warn(warning)
	}
	if found.transcoder != nil {
		found.transcoder.source, s.source = s.source, found.transcoder
	}
	s.layout, s.pending, s.line, s.raw = found.layout, found.text, found.line, nil
	s.extend(found.whole[:len(found.whole)-len(found.text)])
	return found, nil
}
