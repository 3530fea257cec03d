package connector

import (
	"encoding/binary"
	"fmt"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format/decode"
	"github.com/weir-stream/weir/internal/shard"
)

// The input log, in its table's shard. Every value begins with logVersion.
//
//	Blocks, boundary    a record: the run of rows that ends at the boundary
//	Input               the key of the boundary at which the log begins
//	Receipts, 0, digest what the request with an idempotency key was answered
//	Receipts, 1, number when that was, and the digest, in the order of requests
//
// Since a key holds a whole boundary, the log is searched without reading rows.
const logVersion = 1

const (
	// recordBytes is counted for each record besides its rows.
	recordBytes = 64
	// fetchBytes is about how much a reader takes from the log at a time.
	fetchBytes = 1 << 20
)

// boundary is the place after a record. No field ever falls along the log.
type boundary struct {
	// row is the number after that of the record's last row.
	row int64
	// arrived is when the record's request did. No two requests share a time.
	arrived batch.Time
	// bytes is the size of all records so far, and unused how many row numbers they left out.
	bytes, unused int64
}

// rows returns how many rows there have been.
func (b boundary) rows() int64 { return b.row - b.unused }

func (b boundary) key() []byte {
	return shard.Key(shard.Blocks, uint64(b.row), uint64(b.arrived), uint64(b.bytes), uint64(b.unused))
}

// keyAfter sorts after the keys of the boundaries up to a row, and before the rest.
func keyAfter(row int64) []byte { return shard.Key(shard.Blocks, uint64(row)+1) }

func damaged(what string) error { return fmt.Errorf("%s is %w", what, shard.ErrDamaged) }

func readBoundary(key []byte) (boundary, error) {
	var fields [4]int64
	if len(key) != 1+8*len(fields) {
		return boundary{}, damaged("a key")
	}
	for i := range fields {
		if fields[i] = int64(binary.BigEndian.Uint64(key[1+8*i:])); fields[i] < 0 || fields[i] > 2*highestCount {
			return boundary{}, damaged("a key")
		}
	}
	b := boundary{fields[0], batch.Time(fields[1]), fields[2], fields[3]}
	if b.rows() < 0 || b.arrived > batch.LastTimestamp {
		return boundary{}, damaged("a key")
	}
	return b, nil
}

// payloadOf returns what follows the version of a value.
func payloadOf(value []byte, what string) ([]byte, error) {
	switch {
	case len(value) == 0 || value[0] == 0:
		return nil, damaged(what)
	case value[0] > logVersion:
		return nil, newerError(value[0], logVersion)
	}
	return value[1:], nil
}

// record is some or all of the rows of one request. It never changes once it is in the log.
type record struct {
	decode.Run
	end boundary
}

func (r *record) first() int64 { return r.end.row - int64(r.Rows()) }

func (r *record) follows(b boundary) bool {
	return r.end.rows()-int64(r.Rows()) == b.rows() && r.end.unused >= b.unused && r.end.arrived >= b.arrived
}

func (r *record) memory() int { return r.Size() + 2*recordBytes }

func readRecord(key, value []byte) (*record, error) {
	end, err := readBoundary(key)
	if err != nil {
		return nil, err
	}
	const what = "a record"
	if value, err = payloadOf(value, what); err != nil {
		return nil, err
	}
	run, err := decode.ReadRun(value)
	if err != nil {
		return nil, damaged(what)
	}
	return &record{run, end}, nil
}

// log reads the records and boundaries in a shard.
type log struct{ shard shard.Shard }

func putTail(b *shard.Batch, tail boundary) {
	b.Put(shard.Key(shard.Input), append([]byte{logVersion}, tail.key()...))
}

// ends returns where the log begins and ends, and whether it has ever been written.
func (l log) ends() (tail, head boundary, exists bool, err error) {
	value, exists, err := l.shard.Get(shard.Key(shard.Input))
	if err == nil && exists {
		if value, err = payloadOf(value, "its start"); err == nil {
			tail, err = readBoundary(value)
		}
	}
	if err != nil {
		return tail, head, exists, err
	}
	head, found, err := l.last(tail.row, 2*highestCount)
	if !found {
		head = tail
	}
	return tail, head, exists, err
}

// last returns the last boundary whose row is above after, and at most upTo.
func (l log) last(after, upTo int64) (b boundary, found bool, err error) {
	if upTo <= after {
		return b, false, nil
	}
	key, err := l.shard.Last(keyAfter(after), keyAfter(upTo))
	if key == nil || err != nil {
		return b, false, err
	}
	b, err = readBoundary(key)
	return b, err == nil, err
}

// atOrBefore returns the last boundary from tail to head that is not beyond a row, or else tail.
func (l log) atOrBefore(tail, head boundary, row int64) (boundary, error) {
	if row >= head.row {
		return head, nil
	}
	b, found, err := l.last(tail.row, row)
	if !found {
		b = tail
	}
	return b, err
}

// search returns the neighbours between which early stops being true. Both are
// low if it never is, and high if it always is.
func (l log) search(low, high boundary, early func(boundary) bool) (last, next boundary, err error) {
	if !early(low) {
		return low, low, nil
	}
	if early(high) {
		return high, high, nil
	}
	// No boundary lies between low and floor.
	for floor := low.row; floor+1 < high.row; {
		middle := floor + (high.row-floor)/2
		switch b, found, err := l.last(floor, middle); {
		case err != nil:
			return low, high, err
		case !found:
			floor = middle
		case early(b):
			low, floor = b, middle
		default:
			high = b
		}
	}
	return low, high, nil
}

// read appends the records that follow a boundary without a break, up to head.
func (l log) read(to []*record, after, head boundary) ([]*record, error) {
	var unread error
	size := 0
	err := l.shard.Scan(keyAfter(after.row), keyAfter(head.row), func(key, value []byte) bool {
		var r *record
		if r, unread = readRecord(key, value); unread != nil || !r.follows(after) {
			return false
		}
		to, after, size = append(to, r), r.end, size+r.memory()
		return size < fetchBytes
	})
	// The rows before the damage are good, and the next read comes upon it again.
	switch {
	case size > 0:
		return to, nil
	case err != nil:
		return to, err
	}
	return to, unread
}
