package results

import (
	"encoding/binary"
	"fmt"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/wire"
)

// version is the first byte of each value that a log stores.
const version = 1

var (
	floorKey    = shard.Key(shard.Delivery, 0)
	progressKey = shard.Key(shard.Delivery, 1)
	// restoredKey is there from a restore until the sink next has a mark.
	restoredKey = shard.Key(shard.Delivery, 2)

	errDamaged = fmt.Errorf("they are %w: drop the query and deploy it again", shard.ErrDamaged)
)

// point is the end of an entry. It is the entry's key, so the keys are the only
// index, and trimming reads no value.
type point struct {
	// seq is the number of the last row.
	seq int64
	// at is when it was staged, in Unix nanoseconds. It rises with each commit.
	at int64
	// bytes is the size of all entries so far, trimmed or not.
	bytes int64
}

const keyBytes = 1 + 3*8

func (p point) key() []byte {
	return shard.Key(shard.Results, uint64(p.seq), uint64(p.at), uint64(p.bytes))
}

// keyAfter sorts between the entries that end up to row seq, and those that end later.
func keyAfter(seq int64) []byte { return shard.Key(shard.Results, uint64(seq)+1) }

func pointOf(key []byte) (point, error) {
	if len(key) != keyBytes {
		return point{}, errDamaged
	}
	number := func(i int) int64 { return int64(binary.BigEndian.Uint64(key[1+8*i:])) }
	p := point{number(0), number(1), number(2)}
	if p.seq < 0 {
		return point{}, errDamaged
	}
	return p, nil
}

// entry is a run of rows. Its data is the version, the number of its first row, and batches.
type entry struct {
	point
	data []byte
}

func newEntry(first int64, size int) entry {
	return entry{data: wire.AppendInt(append(make([]byte, 0, size+size/8+16), version), first)}
}

func (e entry) memory() int64 { return int64(cap(e.data)) + 64 }

// readValue returns a reader of what follows the version.
func readValue(value []byte) (*wire.Reader, error) {
	r := wire.NewReader(value)
	switch v := r.Byte(); {
	case v > version:
		return nil, fmt.Errorf("they have version %d, from a newer weir: run that release", v)
	case v < version:
		return nil, errDamaged
	}
	return r, nil
}

// The stages of a sink.
const (
	unopened byte = iota
	opened
	finished
)

// progress says that the sink has synced the rows up to a point.
type progress struct {
	point
	stage byte
	mark  []byte
}

func (p progress) encode() []byte {
	return append(append(append([]byte{version}, p.key()...), p.stage), p.mark...)
}

// MarkRestored adds to a commit that the shard comes from a backup, so that its
// sink may hold rows which the query will never give again.
func MarkRestored(into *shard.Batch) { into.Put(restoredKey, []byte{version}) }

// loadPoint reads a value that starts with a point. The rest is nil if there is no such value.
func (l *Log) loadPoint(key []byte) (p point, rest *wire.Reader, err error) {
	value, found, err := l.shard.Get(key)
	if err != nil || !found {
		return p, nil, err
	}
	if rest, err = readValue(value); err == nil {
		p, err = pointOf(rest.Take(keyBytes))
	}
	return p, rest, err
}

func (l *Log) load() (err error) {
	if l.floor, _, err = l.loadPoint(floorKey); err != nil {
		return err
	}
	l.head = l.floor
	last, err := l.shard.Last(keyAfter(l.floor.seq), []byte{shard.Results + 1})
	if err == nil && last != nil {
		l.head, err = pointOf(last)
	}
	if err != nil {
		return err
	}
	synced, rest, err := l.loadPoint(progressKey)
	if err != nil || rest == nil {
		return err
	}
	l.progress = &progress{point: synced, stage: rest.Byte(), mark: rest.Take(rest.Len())}
	if rest.Err() != nil || l.progress.stage > finished || synced.seq > l.head.seq {
		return errDamaged
	}
	return nil
}
