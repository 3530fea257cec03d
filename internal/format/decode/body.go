package decode

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/internal/wire"
)

// mostHeaderBytes limits the header of a body, which each of its runs repeats.
const mostHeaderBytes = 64 << 10

// ErrTooLong says that a body has a row or a header beyond the limit.
var ErrTooLong = errors.New("too long")

// Run is rows from a body, such as that of a request, in a form that can be
// stored, and read later under other columns. Nothing is learnt from a body's
// values, so a row means the same whichever rows come with it.
type Run struct {
	dialect dialect
	// text holds each row and a line feed, and ends says where each line feed is.
	text []byte
	ends []int32
}

// dialect is how the rows of a body are written.
type dialect struct {
	format    Format
	delimiter byte
	// header is the line of names, if there is one.
	header string
}

// Rows returns the number of rows.
func (r *Run) Rows() int { return len(r.ends) }

// Size returns the bytes of memory that r holds.
func (r *Run) Size() int { return cap(r.text) + 4*cap(r.ends) + len(r.dialect.header) }

// FrameBody cuts a whole body into runs. If check is set, it also decodes them,
// and fails at the first fault. Name is for messages.
func FrameBody(name string, spec *Spec, as Format, body []byte, check bool) ([]Run, error) {
	s := &sample{layout: &layout{name: name, spec: spec}, ended: true, line: 1}
	if err := s.decodeText(body); err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	s.skipLines(int64(spec.SkipLines))
	d, err := s.cutDialect(as)
	if err != nil {
		return nil, err
	}
	l := &layout{format: as, delimiter: d.delimiter}
	var into []*batch.Vector
	if check {
		l, into = d.layout(name, spec), batch.New(batch.Types(spec.Columns)).Columns
	}
	l.document = as == JSON && isDocument(view(s.text))

	// The stream has all its text from the start, and so no source.
	stream := Stream{name: name, layout: l, ended: true, pending: s.text, line: s.line}
	var runs []Run
	var chunk Chunk
	var decoder Decoder
	for len(stream.pending) > 0 {
		// Asking for no more rows than there can be keeps the chunk of a small body small.
		most := min(len(stream.pending), batch.MaxRows)
		stream.rowBytes = len(stream.pending) / most
		err := stream.Next(&chunk, most, nil)
		if chunk.overlong || errors.Is(err, errOverlong) {
			return nil, fmt.Errorf("%s:%d: the row is %w; the limit is %d MB", name, stream.line, ErrTooLong, MaxRowBytes>>20)
		}
		if chunk.Rows() == 0 {
			break
		}
		if check {
			if faults := decoder.Decode(&chunk, nil, into); len(faults) > 0 {
				return nil, faults[0].Err
			}
		}
		runs = append(runs, chunk.run(d))
	}
	return runs, nil
}

func (c *Chunk) run(d dialect) Run {
	r := Run{d, make([]byte, 0, c.rows[len(c.rows)-1].end+int32(len(c.rows))), make([]int32, len(c.rows))}
	for i, row := range c.rows {
		r.text = append(append(r.text, c.data[row.start:row.end]...), '\n')
		r.ends[i] = int32(len(r.text) - 1)
	}
	return r
}

// cutDialect moves the text past its header. Unlike a file's, that must come
// first and name a column, so that no row is ever taken for a title or a header.
func (s *sample) cutDialect(as Format) (dialect, error) {
	d := dialect{format: as}
	if as != CSV {
		return d, nil
	}
	if d.delimiter = cmp.Or(s.spec.Delimiter, ','); s.spec.Header == NoHeader {
		return d, nil
	}
	for d.header == "" {
		if len(s.text) == 0 {
			return d, nil
		}
		if line, _, _ := strings.Cut(view(s.text), "\n"); len(line) > mostHeaderBytes {
			return d, fmt.Errorf("%s:%d: the header is %w; the limit is %d KB", s.name, s.line, ErrTooLong, mostHeaderBytes>>10)
		} else if strings.TrimSpace(line) != "" {
			d.header = strings.Clone(strings.TrimRight(line, "\r"))
		}
		s.skipLines(1)
	}
	delimiters := []byte{d.delimiter}
	if s.spec.Delimiter == 0 {
		delimiters = append(delimiters, ';', '\t', '|')
	}
	index, best, most := newColumnIndex(s.spec.Columns), d, 0
	for _, d.delimiter = range delimiters {
		known := slices.DeleteFunc(d.names(), func(name string) bool {
			c, _ := index.find(name)
			return c < 0
		})
		if len(known) > most {
			best, most = d, len(known)
		}
	}
	if most == 0 {
		return d, fmt.Errorf("%s: the first line, %s, names no column of the table; begin with a header, or set header = 'false'", s.name, format.Quote(d.header))
	}
	return best, nil
}

func (d dialect) names() (names []string) {
	fields, _ := splitFields(nil, d.header, 0, d.delimiter)
	for _, field := range fields {
		names = append(names, strings.TrimSpace(unquoteCSV(d.header[field.start:field.end])))
	}
	return names
}

func (d dialect) layout(name string, spec *Spec) *layout {
	s := &sample{layout: &layout{name: name, spec: spec, format: d.format, delimiter: d.delimiter}, headless: d.header == ""}
	if !s.headless {
		s.names = d.names()
	}
	s.frameRows(0)
	s.bind()
	return s.layout
}

// Append appends the stored form of r, which its user gives a version.
func (r *Run) Append(to []byte) []byte {
	to = slices.Grow(to, len(r.text)+2*len(r.ends)+len(r.dialect.header)+16)
	to = wire.AppendText(append(to, byte(r.dialect.format), r.dialect.delimiter), r.dialect.header)
	to = wire.AppendUint(to, uint64(len(r.ends)))
	start := int32(0)
	for _, end := range r.ends {
		to, start = wire.AppendUint(to, uint64(end-start)), end+1
	}
	return append(to, r.text...)
}

// ReadRun reads what Run.Append wrote. The result points into data.
func ReadRun(data []byte) (Run, error) {
	from := wire.NewReader(data)
	r := Run{dialect: dialect{Format(from.Byte()), from.Byte(), from.Text()}}
	rows := from.Count()
	if f := r.dialect.format; f < JSON || f > Text || rows == 0 || rows > batch.MaxRows || len(data) > 2*MaxRowBytes {
		return Run{}, wire.ErrMalformed
	}
	r.ends = make([]int32, rows)
	size := 0
	for i := range r.ends {
		length := from.Uint()
		if size += int(length) + 1; length == 0 || length > uint64(len(data)) || size > len(data) {
			return Run{}, wire.ErrMalformed
		}
		r.ends[i] = int32(size - 1)
	}
	r.text = from.Take(size)
	if from.Err() != nil || from.Len() > 0 || slices.ContainsFunc(r.ends, func(end int32) bool { return r.text[end] != '\n' }) {
		return Run{}, wire.ErrMalformed
	}
	return r, nil
}

// Joiner gathers runs into chunks. It belongs to one goroutine at a time.
type Joiner struct {
	name    string
	spec    *Spec
	layouts map[dialect]*layout
}

// NewJoiner returns a joiner whose chunks have the columns of spec. Name is for messages.
func NewJoiner(name string, spec *Spec) *Joiner {
	return &Joiner{name, spec, map[dialect]*layout{}}
}

// Append copies at most count rows of a run to c, starting with first, which
// messages put on the given line. It returns how many: 0 if c is full, or holds
// rows that are written in another way.
func (j *Joiner) Append(c *Chunk, r *Run, first, count int, line int64) int {
	const mostLayouts = 64
	l := j.layouts[r.dialect]
	if len(c.rows) > 0 && (c.layout != l || len(c.data) >= chunkBytes) {
		return 0
	}
	if l == nil {
		if len(j.layouts) == mostLayouts {
			clear(j.layouts)
		}
		l = r.dialect.layout(j.name, j.spec)
		j.layouts[r.dialect] = l
	}
	ends, start := r.ends[first:min(first+count, len(r.ends))], int32(0)
	if first > 0 {
		start = r.ends[first-1] + 1
	}
	text, shift := r.text[start:ends[len(ends)-1]+1], int32(len(c.data))-start
	c.layout, c.quoted = l, c.quoted || (l.format == CSV && bytes.IndexByte(text, '"') >= 0)
	c.data, c.marks = append(c.data, text...), append(c.marks, lineMark{len(c.rows), line})
	c.pad()
	for _, end := range ends {
		c.rows, start = append(c.rows, span{start + shift, end + shift}), end+1
	}
	return len(ends)
}
