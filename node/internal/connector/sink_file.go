package connector

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
)

// lookEvery is how often a busy sink checks that its path still names its file.
const lookEvery = time.Second

// fileSink writes each row at an offset that follows from the latest mark, so
// that writing it again changes nothing. It never writes over other bytes than
// its own, or the zeros that a loss of power leaves in their place. If it finds
// any, it records a mark at the end of the file, and goes on there.
type fileSink struct {
	table  *Table
	from   Resumption
	file   *os.File
	rows   format.Writer
	header []byte
	csv    bool

	// unchecked is the mark that the sink was opened with, until the file has been compared with it.
	unchecked *fileMark
	offset    int64
	// Of the text of the rows since the last Sync, passed bytes are behind us, and
	// the next skip bytes were written before the sink was opened.
	passed, skip int64
	// led says that a row may start at offset, with no header or line end before it.
	led bool
	// listed says that the file's name has been synced.
	listed bool
	looked time.Time
}

type writerFunc func(p []byte) error

func (f writerFunc) Write(p []byte) (int, error) { return len(p), f(p) }

func (t *Table) openFileSink(columns []batch.Column, from Resumption) (DurableSink, error) {
	mark, err := decodeFileMark(t.path, from.Mark)
	if err != nil {
		return nil, err
	}
	s := &fileSink{table: t, from: from, unchecked: &mark, offset: mark.offset, skip: mark.skip}
	style, options := t.sinkFormat()
	var header bytes.Buffer
	_ = format.NewWriter(&header, style, columns, options).Flush() // A buffer takes all.
	options.NoHeader = true
	s.header, s.csv = header.Bytes(), style == format.CSV
	s.rows = format.NewWriter(writerFunc(s.put), style, columns, options)
	if err := s.open(); err != nil {
		return nil, err
	}
	size, err := s.size()
	if err == nil && from.Fresh && size > 0 {
		err = s.cut()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *fileSink) open() error {
	s.listed = false
	return s.table.env.within(s.table.path, func(in folder, name string) (err error) {
		if err = in.MkdirAll(filepath.Dir(name), 0o777); err == nil {
			s.file, err = in.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o666)
		}
		return err
	})
}

func (s *fileSink) size() (int64, error) { return s.file.Seek(0, io.SeekEnd) }

// cut drops what is after the offset, in a way that no loss of power brings back.
func (s *fileSink) cut() error {
	if err := s.file.Truncate(s.offset); err != nil {
		return err
	}
	return s.file.Sync()
}

func (s *fileSink) Write(b *batch.Batch) error { return s.rows.Write(b) }

// Flush leaves rows that are to be compressed until there are enough of them, or until Sync.
func (s *fileSink) Flush() error {
	if !s.table.packed() {
		if err := s.rows.Flush(); err != nil {
			return err
		}
	}
	return s.put(nil)
}

func (s *fileSink) Sync() ([]byte, error) {
	if err := s.rows.Flush(); err != nil {
		return nil, err
	}
	for {
		if err := s.put(nil); err != nil {
			return nil, err
		}
		mark, err := s.mark(s.skip)
		if !errors.Is(err, io.EOF) {
			s.passed, s.looked = 0, time.Time{}
			return mark, err
		}
		if err := s.moveToEnd(); err != nil {
			return nil, err
		}
	}
}

func (s *fileSink) Interrupt() {}

func (s *fileSink) Close() error { return s.file.Close() }

// put writes the text of whole rows.
func (s *fileSink) put(rows []byte) error {
	if err := s.check(len(rows) > 0); err != nil {
		return err
	}
	skipped := min(s.skip, int64(len(rows)))
	s.skip, s.passed, rows = s.skip-skipped, s.passed+skipped, rows[skipped:]
	for !s.led || len(rows) > 0 {
		var fits bool
		var err error
		if s.led {
			var n int
			n, fits, err = s.place(rows)
			s.passed, rows = s.passed+int64(n), rows[n:]
		} else {
			fits, err = s.lead()
			s.led = fits
		}
		if err == nil && !fits {
			err = s.moveToEnd()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lead writes what must come before a row: the header, or the end of another's line.
func (s *fileSink) lead() (fits bool, err error) {
	if s.offset == 0 {
		_, fits, err = s.place(s.header)
		return fits, err
	}
	if s.table.packed() {
		return true, nil
	}
	var last [1]byte
	switch _, err := s.file.ReadAt(last[:], s.offset-1); {
	case errors.Is(err, io.EOF):
		return false, nil
	case err != nil || last[0] == '\n':
		return true, err
	}
	_, fits, err = s.place([]byte{'\n'})
	return fits, err
}

// place writes as many of the lines as agree with what the file has at the offset.
func (s *fileSink) place(lines []byte) (n int, fits bool, err error) {
	size, err := s.size()
	if err != nil || size < s.offset || size > s.offset && s.table.packed() {
		return 0, false, err
	}
	n, stored := len(lines), lines
	if s.table.packed() {
		stored = packMember(lines, s.offset)
	} else if size > s.offset {
		found := make([]byte, min(size-s.offset, int64(n)))
		if _, err := s.file.ReadAt(found, s.offset); err != nil && !errors.Is(err, io.EOF) {
			return 0, false, err
		}
		if agreed := agreement(found, lines); agreed < len(found) {
			n, _ = format.WholeRows(lines[:agreed], s.csv)
			stored = lines[:n]
		}
	}
	_, err = s.file.WriteAt(stored, s.offset)
	s.offset += int64(len(stored))
	return n, n == len(lines), err
}

// agreement returns how many of the bytes found are those wanted, or zeros.
func agreement(found, wanted []byte) int {
	for i, b := range found {
		if b != wanted[i] && b != 0 {
			return i
		}
	}
	return len(found)
}
