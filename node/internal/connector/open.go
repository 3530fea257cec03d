package connector

import "github.com/weir-stream/weir/internal/batch"

// Hide returns a message with ${NAME} in place of each value that the table's options
// read. The table does this to the errors and warnings of all that it opens.
func (t *Table) Hide(message string) string { return t.veil.text(message) }

// Check reports why the table cannot be read now. A missing file wraps fs.ErrNotExist.
func (t *Table) Check() error { return t.veil.error(t.check()) }

// CheckSink reports why the table cannot be written.
func (t *Table) CheckSink() error { return t.veil.error(t.checkSink()) }

// Open starts a reader.
func (t *Table) Open(start Start) (Reader, error) {
	start.Warn = t.veil.warnings(start.Warn)
	reader, err := t.openReader(start)
	if err != nil || len(t.veil) == 0 {
		return reader, t.veil.error(err)
	}
	return veiledReader{reader, t.veil}, nil
}

type veiledReader struct {
	Reader
	veil veil
}

func (r veiledReader) Next(now batch.Time, block *Block) (Status, error) {
	status, err := r.Reader.Next(now, block)
	return status, r.veil.error(err)
}

func (r veiledReader) Skip(until batch.Time) (int64, error) {
	rows, err := r.Reader.Skip(until)
	return rows, r.veil.error(err)
}

func (r veiledReader) Close() error { return r.veil.error(r.Reader.Close()) }

// NewDecoder returns a decoder for the blocks of any of the table's readers.
func (t *Table) NewDecoder() Decoder {
	if len(t.veil) == 0 {
		return t.newDecoder()
	}
	return veiledDecoder{t.newDecoder(), t.veil}
}

type veiledDecoder struct {
	Decoder
	veil veil
}

func (d veiledDecoder) Decode(block *Block, rows []int32, into []*batch.Vector) []Fault {
	faults := d.Decoder.Decode(block, rows, into)
	for i := range faults {
		faults[i].Err = veiledFault{faults[i].Err, d.veil}
	}
	return faults
}

// veiledFault puts off the work, since most faults are only counted.
type veiledFault struct {
	cause error
	veil  veil
}

func (f veiledFault) Error() string { return f.veil.text(f.cause.Error()) }
func (f veiledFault) Unwrap() error { return f.cause }

// OpenSink starts writing rows with the given columns. A file is replaced.
func (t *Table) OpenSink(columns []batch.Column) (Sink, error) {
	sink, err := t.openSink(columns)
	if err != nil || len(t.veil) == 0 {
		return sink, t.veil.error(err)
	}
	return veiledSink{streamSink{sink}, t.veil}, nil
}

// OpenDurableSink starts writing rows with the given columns. A file gets each
// row once, and a pipe or standard output at least once.
func (t *Table) OpenDurableSink(columns []batch.Column, from Resumption) (DurableSink, error) {
	from.Warn = t.veil.warnings(from.Warn)
	sink, err := t.openDurableSink(columns, from)
	if err != nil || len(t.veil) == 0 {
		return sink, t.veil.error(err)
	}
	return veiledSink{sink, t.veil}, nil
}

type veiledSink struct {
	DurableSink
	veil veil
}

func (s veiledSink) Write(b *batch.Batch) error { return s.veil.error(s.DurableSink.Write(b)) }
func (s veiledSink) Flush() error               { return s.veil.error(s.DurableSink.Flush()) }
func (s veiledSink) Close() error               { return s.veil.error(s.DurableSink.Close()) }

func (s veiledSink) Sync() ([]byte, error) {
	mark, err := s.DurableSink.Sync()
	return mark, s.veil.error(err)
}
