// Package backup writes a whole site as one stream, and makes a data folder of one.
//
// A backup is a line of text that gives its version, and then blocks:
//
//	block   length:4 checksum:4 zstd    little-endian, and at most 1 MiB unpacked
//	record  kind:1 count field...       each field is a varint length and its bytes
//
// The checksum is a CRC-32C of all lengths and blocks so far, so none can be left
// out or moved. Unpacked and joined, the blocks are records, of which the last is
// an end. Either side holds one block and one record at a time, and the catalog.
//
// A backup holds the site's key, and is not encrypted.
package backup

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/weir-stream/weir/internal/client"
)

const (
	version = 1

	blockBytes = 1 << 20
	// mostPacked leaves room for a block that does not compress.
	mostPacked = blockBytes + blockBytes/8
	blockHead  = 8
)

// kind is the kind of a record. Its values are stored.
type kind byte

const (
	// beginKind has the site's name, the time, its key and the settings. It voids all records before it.
	beginKind kind = iota + 1
	// entryKind has a kind, a name and a value of the catalog.
	entryKind
	// unitKind has the name of the shard whose pairs follow.
	unitKind
	// pairKind has a key and a value.
	pairKind
	endKind
	// failureKind ends a backup that could not be finished, and says why.
	failureKind
)

var fieldsOf = map[kind]int{beginKind: 4, entryKind: 3, unitKind: 1, pairKind: 2, endKind: 0, failureKind: 1}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// writer writes records. After an error it writes nothing more.
type writer struct {
	to            io.Writer
	packer        *zstd.Encoder
	block, packed []byte
	sum           uint32
	err           error
}

func newWriter(to io.Writer) *writer {
	w := &writer{to: to}
	w.packer, w.err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(blockBytes))
	if w.err == nil {
		_, w.err = fmt.Fprintf(to, "%s%d\n", client.BackupPrefix, version)
	}
	return w
}

func (w *writer) record(k kind, fields ...[]byte) error {
	var number [binary.MaxVarintLen64]byte
	w.add([]byte{byte(k), byte(len(fields))})
	for _, field := range fields {
		w.add(binary.AppendUvarint(number[:0], uint64(len(field))))
		w.add(field)
	}
	if k == endKind || k == failureKind {
		w.flush()
	}
	return w.err
}

func (w *writer) add(data []byte) {
	for len(data) > 0 && w.err == nil {
		n := min(len(data), blockBytes-len(w.block))
		if w.block, data = append(w.block, data[:n]...), data[n:]; len(w.block) == blockBytes {
			w.flush()
		}
	}
}

func (w *writer) flush() {
	if len(w.block) == 0 || w.err != nil {
		return
	}
	w.packed = w.packer.EncodeAll(w.block, append(w.packed[:0], make([]byte, blockHead)...))
	binary.LittleEndian.PutUint32(w.packed, uint32(len(w.packed)-blockHead))
	w.sum = extend(w.sum, w.packed[:4], w.packed[blockHead:])
	binary.LittleEndian.PutUint32(w.packed[4:], w.sum)
	_, w.err = w.to.Write(w.packed)
	w.block = w.block[:0]
}

func extend(sum uint32, length, packed []byte) uint32 {
	return crc32.Update(crc32.Update(sum, castagnoli, length), castagnoli, packed)
}

// reader reads records, and gives no byte of a block that it has not checked.
type reader struct {
	from     *bufio.Reader
	unpacker *zstd.Decoder
	// rest is what is unread of block, which lies in the file from start up to end.
	packed, block, rest []byte
	start, end          int64
	sum                 uint32
}

func newReader(from io.Reader) (*reader, error) {
	r := &reader{from: bufio.NewReader(from)}
	line, err := r.from.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return nil, err
	}
	number, prefixed := strings.CutPrefix(string(line), client.BackupPrefix)
	found, bad := strconv.ParseUint(strings.TrimSuffix(number, "\n"), 10, 32)
	switch r.end = int64(len(line)); {
	case errors.Is(err, io.EOF) && (prefixed || strings.HasPrefix(client.BackupPrefix, number)): //nolint:gocritic // The file ends within the prefix.
		return nil, r.cut(0)
	case !prefixed || bad != nil || found == 0:
		return nil, errors.New("it does not begin as a backup does: give a file that `weir backup` wrote")
	case found > version:
		return nil, fmt.Errorf("it has format %d, and this weir reads up to %d: upgrade weir", found, version)
	}
	r.unpacker, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(blockBytes))
	return r, err
}

func (r *reader) close() { r.unpacker.Close() }

func (r *reader) cut(more int) error {
	return fmt.Errorf("it is cut short after %d bytes: use a whole copy, or another backup", r.end+int64(more))
}

func (r *reader) damaged(how string) error {
	return fmt.Errorf("it is damaged in the block at byte %d, %s: use another copy, or another backup", r.start, how)
}

func (r *reader) nextBlock() (err error) {
	r.start = r.end
	var head [blockHead]byte
	if err := r.fill(head[:]); err != nil {
		return err
	}
	length := binary.LittleEndian.Uint32(head[:])
	if length > mostPacked {
		return r.damaged("which has an impossible length")
	}
	r.packed = append(r.packed[:0], make([]byte, length)...)
	if err := r.fill(r.packed); err != nil {
		return err
	}
	if r.sum = extend(r.sum, head[:4], r.packed); r.sum != binary.LittleEndian.Uint32(head[4:]) {
		return r.damaged("which fails its checksum")
	}
	if r.block, err = r.unpacker.DecodeAll(r.packed, r.block[:0]); err != nil || len(r.block) == 0 {
		return r.damaged("which cannot be unpacked")
	}
	r.rest = r.block
	return nil
}

func (r *reader) fill(into []byte) error {
	n, err := io.ReadFull(r.from, into)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return r.cut(n)
	}
	r.end += int64(n)
	return err
}

// take grows its result as blocks come, so a false length costs nothing.
func (r *reader) take(n uint64) ([]byte, error) {
	var parts [][]byte
	for n > uint64(len(r.rest)) {
		parts, n = append(parts, bytes.Clone(r.rest)), n-uint64(len(r.rest))
		if err := r.nextBlock(); err != nil {
			return nil, err
		}
	}
	last := r.rest[:n]
	r.rest = r.rest[n:]
	return bytes.Join(append(parts, last), nil), nil
}

func (r *reader) number() (n uint64, err error) {
	for shift := 0; shift < 63; shift += 7 {
		if len(r.rest) == 0 {
			if err := r.nextBlock(); err != nil {
				return 0, err
			}
		}
		b := r.rest[0]
		if r.rest, n = r.rest[1:], n|uint64(b&0x7f)<<shift; b < 0x80 {
			return n, nil
		}
	}
	return 0, r.damaged("which has an impossible number")
}

// record returns the next record, whose fields the caller owns. An end is the last thing in the file.
func (r *reader) record() (k kind, fields [][]byte, err error) {
	head, err := r.take(2)
	if err != nil {
		return 0, nil, err
	}
	k = kind(head[0])
	if count, known := fieldsOf[k]; !known || count != int(head[1]) {
		return 0, nil, r.damaged("which has an unknown record")
	}
	fields = make([][]byte, head[1])
	for i := range fields {
		length, err := r.number()
		if err == nil {
			fields[i], err = r.take(length)
		}
		if err != nil {
			return 0, nil, err
		}
	}
	if k != endKind {
		return k, fields, nil
	}
	if _, err = r.from.ReadByte(); err == nil || len(r.rest) > 0 {
		return 0, nil, fmt.Errorf("it goes on after its end, at byte %d: use another copy, or another backup", r.end)
	} else if !errors.Is(err, io.EOF) {
		return 0, nil, err
	}
	return k, nil, nil
}
