package connector

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/gzip"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format/decode"
)

// sampledFiles is how many of a pattern's files are looked at to infer columns.
const sampledFiles = 8

// countingReader adds up the bytes that are read through it.
type countingReader struct {
	from  io.Reader
	count *atomic.Int64
}

func (r countingReader) Read(to []byte) (int, error) {
	n, err := r.from.Read(to)
	r.count.Add(int64(n))
	return n, err
}

// unpacker reads through gzip if its input begins as gzip does.
type unpacker struct {
	from   io.Reader
	opened bool
}

func (u *unpacker) Read(to []byte) (int, error) {
	if !u.opened {
		buffered := bufio.NewReader(u.from)
		u.from, u.opened = buffered, true
		if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
			unpacked, err := gzip.NewReader(buffered)
			if err != nil {
				return 0, explainGzip(err)
			}
			u.from = unpacked
		}
	}
	n, err := u.from.Read(to)
	return n, explainGzip(err)
}

func explainGzip(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("its gzip data is cut short")
	}
	return err
}

func (t *Table) sampleFiles(inference *decode.Inference) error {
	paths, err := t.env.find(t.path)
	if err != nil {
		if t.follow {
			return fmt.Errorf("%w (to wait for the file, declare its columns)", err)
		}
		return err
	}
	for _, path := range paths[:min(len(paths), sampledFiles)] {
		file, err := t.env.open(path)
		if err != nil {
			return err
		}
		_, err = inference.Add(decode.NewStream(path, &unpacker{from: file}, &t.spec))
		if err = errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// files reads a table's files one after another, with one open at a time.
type files struct {
	table *Table
	paths []string
	sizes []int64
	warn  func(string)
	// witness stands for the files' names, sizes and bytes.
	witness uint64
	// next is the index of the path after the one that is open.
	next   int
	file   *os.File
	stream *decode.Stream

	done  atomic.Int64
	total int64
}

func (t *Table) openFiles(warn func(string), resume *place) (*files, error) {
	paths, err := t.env.find(t.path)
	if err != nil {
		return nil, err
	}
	f := &files{table: t, paths: paths, warn: warn}
	digest := xxhash.New()
	for _, path := range paths {
		info, err := t.env.stat(path)
		if err != nil {
			return nil, err
		}
		f.sizes, f.total = append(f.sizes, info.Size()), f.total+info.Size()
		t.env.addWitness(digest, path, info.Size())
	}
	if f.witness = digest.Sum64(); resume != nil && resume.witness != f.witness {
		return nil, f.changed(resume.row)
	}
	return f, nil
}

// addWitness digests a small file whole, and evenly spread parts of a large one.
// What keeps a file from being read is reported when its turn comes.
func (e Env) addWitness(digest *xxhash.Digest, path string, size int64) {
	const parts, partBytes = 16, 4096
	_, _ = fmt.Fprintf(digest, "%q %d", path, size)
	file, err := e.open(path)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }() // Nothing was written.
	part := make([]byte, min(size, partBytes))
	for i := range min(parts, (size+partBytes-1)/partBytes) {
		n, _ := file.ReadAt(part, max(i*partBytes, (size-partBytes)*i/(parts-1)))
		_, _ = digest.Write(part[:n])
	}
}

func (f *files) changed(row int64) error {
	return fmt.Errorf("table %s cannot go on after row %d, because %s has changed since that row was read; put back what was there, or drop the query and create it again",
		f.table.name, row, f.table.path)
}

// read frames at least one row into chunk, or returns io.EOF.
func (f *files) read(chunk *decode.Chunk, most int) error {
	for {
		if f.file == nil {
			if f.next == len(f.paths) {
				return io.EOF
			}
			path := f.paths[f.next]
			file, err := f.table.env.open(path)
			if err != nil {
				return err
			}
			f.file, f.next = file, f.next+1
			f.stream = decode.NewStream(path, &unpacker{from: countingReader{file, &f.done}}, &f.table.spec)
		}
		switch err := f.stream.Next(chunk, most, f.warn); {
		case errors.Is(err, io.EOF):
			if err := f.Close(); err != nil {
				return err
			}
		case err != nil || chunk.Rows() > 0:
			return err
		}
	}
}

// rewind starts again. The warnings have been given already.
func (f *files) rewind() error {
	f.next, f.warn = 0, func(string) {}
	f.done.Store(0)
	return f.Close()
}

func (f *files) Progress() (done, total int64) { return min(f.done.Load(), f.total), f.total }

func (f *files) Close() error {
	file := f.file
	if f.file, f.stream = nil, nil; file == nil {
		return nil
	}
	return file.Close()
}

// fileReader reads files to their end, as fast as it is asked to.
type fileReader struct {
	*files
	patient
	sequence
	// last is the index of the file that had the last row, and within how many it has given.
	last, within int64
}

// passTo frames the rows that a place has behind it in its file.
func (r *fileReader) passTo(p *place) error {
	if p.file >= int64(len(r.paths)) {
		return r.changed(p.row)
	}
	r.files.next, r.sequence.next, r.last, r.within = int(p.file), p.row, p.file, p.within
	for _, size := range r.sizes[:p.file] {
		r.done.Add(size)
	}
	var chunk decode.Chunk
	for left := p.within; left > 0; left -= int64(chunk.Rows()) {
		err := r.read(&chunk, int(min(left, batch.MaxRows)))
		if errors.Is(err, io.EOF) || r.files.next > int(p.file)+1 {
			return r.changed(p.row)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (r *fileReader) Position() Position {
	return place{kind: filesKind, row: r.sequence.next, witness: r.witness, file: r.last, within: r.within}.position()
}

func (r *fileReader) Next(now batch.Time, block *Block) (Status, error) {
	err := r.read(&block.chunk, block.limit(r.table.blockRows))
	if errors.Is(err, io.EOF) {
		return Ended, nil
	}
	if err != nil {
		return Ended, err
	}
	r.stamp(block, block.chunk.Rows(), now, true)
	if file := int64(r.files.next - 1); file != r.last {
		r.last, r.within = file, 0
	}
	r.within += int64(block.Rows)
	return Framed, nil
}
