package connector

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/internal/format/decode"
	"github.com/weir-stream/weir/internal/plan"
)

// Sink takes a query's results. It belongs to one goroutine at a time. Rows
// reach the operating system by Flush at the latest, and Close flushes.
type Sink interface {
	Write(b *batch.Batch) error
	Flush() error
	Close() error
	// Interrupt may be called from any goroutine, and fails a write that is stuck on a pipe.
	Interrupt()
}

func (t *Table) checkSink() error {
	switch connector := t.traits.Connector; {
	case connector != fileConnector && connector != stdoutConnector && t.remote == nil:
		return fmt.Errorf("table %s cannot be written: the %s connector only reads", t.name, connector)
	case t.spec.Format == decode.Text:
		return fmt.Errorf("table %s cannot be written as text; set format to 'json' or 'csv'", t.name)
	case strings.ContainsAny(t.path, "*?"):
		return fmt.Errorf("table %s cannot be written: its path is a pattern, not one file", t.name)
	case t.spec.Format == 0 && slices.Contains([]string{".parquet", ".avro", ".orc", ".arrow", ".xlsx", ".xls"}, strings.ToLower(filepath.Ext(t.path))):
		return fmt.Errorf("table %s cannot be written as %s; give it a path that ends in .csv or .jsonl", t.name, filepath.Ext(t.path))
	case t.spec.Encoding != nil || t.spec.Decimal == ',' || t.spec.TimePattern != nil:
		return fmt.Errorf("table %s cannot be written: encoding, decimal and time_format apply only to reading", t.name)
	case t.remote != nil:
		return t.checkRemoteSink()
	}
	return nil
}

// SinkSchema describes the table as a sink. It has only declared columns, since
// what a file holds now does not bind what replaces it.
func (t *Table) SinkSchema() plan.Schema {
	if t.spec.Inferred {
		return plan.Schema{}
	}
	return plan.Schema{Columns: t.spec.Columns}
}

func (t *Table) openSink(columns []batch.Column) (Sink, error) {
	if err := t.CheckSink(); err != nil {
		return nil, err
	}
	if t.remote != nil {
		return t.openRemoteOnce(columns)
	}
	style, options := t.sinkFormat()
	if t.traits.Connector == stdoutConnector {
		return &sink{Writer: format.NewWriter(t.env.Stdout, style, columns, options)}, nil
	}
	file, err := t.env.create(t.path)
	if err != nil {
		return nil, err
	}
	s := &sink{file: file}
	var to io.Writer = file
	if t.packed() {
		s.packer = gzip.NewWriter(file)
		to = s.packer
	}
	s.Writer = format.NewWriter(to, style, columns, options)
	return s, nil
}

func (t *Table) sinkFormat() (format.Style, format.WriterOptions) {
	named, delimiter := decode.FormatOf(t.path)
	style := format.JSONLines
	if cmp.Or(t.spec.Format, named) == decode.CSV {
		style = format.CSV
	}
	return style, format.WriterOptions{
		NoHeader:       t.spec.Header == decode.NoHeader,
		NoFormulaGuard: t.noFormulaGuard,
		Delimiter:      cmp.Or(t.spec.Delimiter, delimiter),
	}
}

func (t *Table) packed() bool { return strings.EqualFold(filepath.Ext(t.path), ".gz") }

// create opens a file for writing, and empties it if it is a regular one. It makes the folders above it.
func (e Env) create(path string) (file *os.File, err error) {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND | os.O_TRUNC
	if e.Confined {
		// A node cannot wait for a named pipe to get a reader, as a single run may.
		flags |= syscall.O_NONBLOCK
	}
	err = e.within(path, func(in folder, name string) (err error) {
		if err := in.MkdirAll(filepath.Dir(name), 0o777); err != nil {
			return err
		}
		file, err = in.OpenFile(name, flags, 0o666)
		return err
	})
	if errors.Is(err, syscall.ENXIO) {
		err = fmt.Errorf("nothing reads the pipe %s: start its reader first", path)
	}
	return file, err
}

type sink struct {
	format.Writer
	// file is nil for standard output, and packer without gzip.
	file   *os.File
	packer *gzip.Writer
}

func (s *sink) Flush() error {
	if err := s.Writer.Flush(); err != nil || s.packer == nil {
		return err
	}
	return s.packer.Flush()
}

func (s *sink) Interrupt() {
	if s.file != nil {
		_ = s.file.SetWriteDeadline(time.Now()) // A regular file has no deadline, and needs none.
	}
}

func (s *sink) Close() error {
	err := s.Writer.Flush()
	if s.packer != nil {
		err = cmp.Or(err, s.packer.Close())
	}
	if s.file != nil {
		err = errors.Join(err, s.file.Close())
	}
	return err
}
