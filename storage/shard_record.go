package storage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/wire"
)

// A record is what Badger holds under a shard's key: one of these bytes, the
// value or its extent, and a seal that also covers the key.
const (
	recordInline = iota
	recordExtent
)

// stored is a value, or where it lies.
type stored struct {
	inline []byte
	extent extent
}

func (v stored) large() bool { return v.extent.file != 0 }
func (v stored) size() int64 { return int64(len(v.inline)) + v.extent.size }

func (v stored) appendTo(to []byte) []byte {
	if !v.large() {
		return append(append(to, recordInline), v.inline...)
	}
	to = append(to, recordExtent)
	for _, n := range [...]uint64{v.extent.file, uint64(v.extent.offset), uint64(v.extent.size), uint64(v.extent.sum)} {
		to = binary.AppendUvarint(to, n)
	}
	return to
}

func (v stored) record(key []byte) []byte {
	return seal(key, v.appendTo(make([]byte, 0, 1+len(v.inline)+sealSize)))
}

func decodeStored(body []byte) (v stored, ok bool) {
	if len(body) > 0 && body[0] == recordInline {
		return stored{inline: body[1:]}, true
	}
	r := wire.NewReader(body)
	kind := r.Byte()
	v.extent = extent{r.Uint(), int64(r.Uint()), int64(r.Uint()), uint32(r.Uint())}
	return v, kind == recordExtent && r.Err() == nil && v.large() && v.extent.offset >= 0 && uint64(v.extent.size) <= math.MaxInt
}

// decode opens the record under a Badger key.
func (sh *localShard) decode(key, record []byte) (stored, error) {
	if body, ok := unseal(key, record); ok {
		if v, ok := decodeStored(body); ok {
			return v, nil
		}
	}
	return stored{}, sh.damaged(key[dataPrefixSize:], sh.store.badgerDir())
}

func (sh *localShard) load(key []byte, v stored) ([]byte, error) {
	if !v.large() {
		return v.inline, nil
	}
	value, err := sh.store.values.read(v.extent)
	if errors.Is(err, errChecksum) {
		return nil, sh.damaged(key, sh.store.values.path(v.extent.file))
	}
	if err != nil {
		return nil, fmt.Errorf("read the key %q of the shard %s: %w", key, sh.name, err)
	}
	return value, nil
}

func (sh *localShard) damaged(key []byte, place string) error {
	return sh.store.damaged(fmt.Sprintf("the key %q of the shard %s, in %s, is missing its value or %v", key, sh.name, place, errChecksum))
}

// encodeIntent lists a staged commit's writes: for each its op, its key, and its stored value.
func encodeIntent(c *commit) (intent []byte) {
	var body []byte
	for i, w := range c.batch {
		body = c.stored(i).appendTo(body[:0])
		intent = append(wire.AppendUint(append(intent, byte(w.Op)), uint64(len(w.Key))), w.Key...)
		intent = append(wire.AppendUint(intent, uint64(len(body))), body...)
	}
	return intent
}

func decodeIntent(intent []byte) (c *commit, ok bool) {
	c = new(commit)
	r := wire.NewReader(intent)
	part := func() []byte { return r.Take(int(min(r.Uint(), uint64(len(intent))))) }
	for r.Len() > 0 {
		op, key := shard.Op(r.Byte()), part()
		v, ok := decodeStored(part())
		if !ok || r.Err() != nil || op > shard.DeleteRange {
			return nil, false
		}
		c.batch, c.extents = append(c.batch, shard.Write{Op: op, Key: key, Value: v.inline}), append(c.extents, v.extent)
	}
	return c, true
}
