package exec

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/query/internal/exec/accum"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// A delta is a stored format. Numbers are varints unless a size is given, and
// then little-endian.
//
//	delta    version:1 flags:1 number parts part... [sweep] needs:4 cost:8 crc32c:4
//	part     kind:1 signature:4 position [records]
//	sweep    the records of each part that has any kind of them
//	records  [lengthRecord length:8] record... 0
//	record   tag:1 [number], or tag:1 start end count column...
//
// Parts come in the order of compiling, inputs first, and a signature is a hash
// of the plan up to there. Start and end name a pane, or are zero. Each store says
// what its columns are, and state.AppendColumn how one is written.
const (
	deltaVersion  = 1
	partHeadBytes = 5
	lengthBytes   = 8
	trailerBytes  = 16

	lapBegins byte = 1
	lapEnds   byte = 2
)

type partKind byte

// The kinds of part. Their numbers are stored.
const (
	inputPart partKind = iota + 1
	finishPart
	limitPart
	unionPart
	windowPart
	aggregatePart
	sessionPart
	rankPart
	overPart
	windowJoinPart
	streamJoinPart
	sequencerPart
	processPart
)

var partNames = [...]string{"", "an input", "the output", "LIMIT", "UNION", "a window", "an aggregate", "sessions", "a ranking", "OVER", "a window join", "a join", "an operator's input", "an operator"}

type recordTag byte

// The kinds of record. Their numbers are stored.
const (
	endOfRecords recordTag = iota
	// firstItems and secondItems hold items of the one or two tables of a store.
	firstItems
	secondItems
	// closedRecord has a time, and removes the panes that are over by then.
	closedRecord
	// sentRecord says that all changed results have been sent.
	sentRecord
	// ageRecord has the age of a join.
	ageRecord
	// lengthRecord has the bytes of the rest of a part's records, with their end.
	lengthRecord
)

// itemCost is what restoring an item costs besides its bytes, which may be very few.
const itemCost = 32

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// scratch is the columns of one record.
type scratch []*batch.Vector

func (s *scratch) take(n int) []*batch.Vector {
	for len(*s) < n {
		*s = append(*s, &batch.Vector{})
	}
	return (*s)[:n]
}

// release lets go of the memory that texts point into.
func (s scratch) release() {
	for _, v := range s {
		clear(v.Texts[:cap(v.Texts)])
	}
}

// deltaWriter appends records. It keeps its first error for the end.
type deltaWriter struct {
	bytes        []byte
	first, items int
	lap          int
	// limit is the cost at which a sweep stops.
	limit int
	err   error

	scratch scratch
	ids     []int32
}

func (w *deltaWriter) begin(to []byte, first, lap int) {
	w.bytes, w.first, w.items, w.lap = to, first, 0, lap
}

func (w *deltaWriter) end() ([]byte, error) {
	if w.items > 0 {
		w.scratch.release()
	}
	bytes := w.bytes
	w.bytes = nil
	return bytes, w.err
}

func (w *deltaWriter) cost() int { return len(w.bytes) - w.first + itemCost*w.items }

func (w *deltaWriter) event(tag recordTag, numbers ...batch.Time) {
	w.bytes = append(w.bytes, byte(tag))
	for _, number := range numbers {
		w.bytes = wire.AppendInt(w.bytes, int64(number))
	}
}

// records calls write for a part's records, and gives their length first if there are any.
func (w *deltaWriter) records(write func()) {
	start := len(w.bytes)
	w.bytes = binary.LittleEndian.AppendUint64(append(w.bytes, byte(lengthRecord)), 0)
	first := len(w.bytes)
	if write(); len(w.bytes) == first {
		w.bytes = w.bytes[:start]
	} else {
		binary.LittleEndian.PutUint64(w.bytes[start+1:], uint64(len(w.bytes)+1-first))
	}
	w.event(endOfRecords)
}

func readLength(r *wire.Reader) int {
	if word := r.Take(lengthBytes); word != nil {
		return int(min(binary.LittleEndian.Uint64(word), math.MaxInt))
	}
	return 0
}

// columns returns vectors with a place for each of n items, for record to write.
func (w *deltaWriter) columns(types []batch.Type, n int) []*batch.Vector {
	columns := w.scratch.take(len(types))
	for c, t := range types {
		columns[c].Reset(t, n)
	}
	return columns
}

// export fills the first of columns with states, and returns the rest.
func (w *deltaWriter) export(states *accum.States, ids []int32, slice accum.Slice, columns []*batch.Vector) []*batch.Vector {
	rest, err := states.Export(ids, slice, columns)
	w.err = cmp.Or(w.err, err)
	return rest
}

func (w *deltaWriter) record(tag recordTag, pane batch.Span, columns []*batch.Vector) {
	n := columns[0].Len()
	w.event(tag, pane.Start, pane.End)
	w.bytes, w.items = wire.AppendUint(w.bytes, uint64(n)), w.items+n
	for _, v := range columns {
		w.bytes = state.AppendColumn(w.bytes, v)
	}
}

// rowLayout gives the columns of stored rows: their own, their weight, and some integers.
func rowLayout(types []batch.Type, integers int) []batch.Type {
	types = appended(types, batch.Float)
	for range integers {
		types = append(types, batch.Int)
	}
	return types
}

// putRows fills the first columns of a rowLayout, and returns the integers.
func putRows(columns []*batch.Vector, from *state.Rows, ids []int32) []*batch.Vector {
	gather(columns, &from.Batch, ids)
	weights := columns[len(from.Columns)]
	weights.Floats = batch.Gather(weights.Floats, from.Weights, ids)
	return columns[len(from.Columns)+1:]
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// deltaReader reads records.
type deltaReader struct {
	wire.Reader
	keep operator.Groups
	// yield, if set, is called between steps of a restore.
	yield func()
	// items and pane are those of the last record read.
	items batch.Batch
	pane  batch.Span

	scratch   scratch
	operands  []state.Operand
	hashes    []uint64
	kept, ids []int32
}

func (r *deltaReader) begin(body []byte, keep operator.Groups) {
	r.Reader, r.keep = *wire.NewReader(body), keep
}

func (r *deltaReader) end() {
	r.Reader = wire.Reader{}
	r.scratch.release()
}

func (r *deltaReader) breathe() {
	if r.yield != nil {
		r.yield()
	}
}

func (r *deltaReader) records(s store) error {
	for {
		r.breathe()
		tag := recordTag(r.Byte())
		if r.Err() != nil {
			return errDamaged
		}
		if tag == endOfRecords {
			return nil
		}
		if tag == lengthRecord {
			readLength(&r.Reader)
		} else if err := s.restore(tag, r); err != nil {
			return err
		}
	}
}

// read reads the rest of a record of items, and selects them all.
func (r *deltaReader) read(types []batch.Type) error {
	r.pane = batch.Span{Start: batch.Time(r.Int()), End: batch.Time(r.Int())}
	n := r.Uint()
	if n == 0 || n > chunkRows {
		return errDamaged
	}
	r.items = batch.Batch{Columns: r.scratch.take(len(types)), Rows: int(n), Weight: 1, Selection: state.Sequence(int(n))}
	for c, t := range types {
		state.ReadColumn(&r.Reader, r.items.Columns[c], t, int(n))
	}
	if r.Err() != nil {
		return errDamaged
	}
	return nil
}

// readKeyed reads items that start with so many columns of key, and selects those to keep.
func (r *deltaReader) readKeyed(types []batch.Type, keys int) error {
	if err := r.read(types); err != nil {
		return err
	}
	r.narrow(r.keys(keys))
	return nil
}

func (r *deltaReader) keys(n int) []state.Operand {
	r.operands = r.operands[:0]
	for _, v := range r.items.Columns[:n] {
		r.operands = append(r.operands, state.Operand{Vector: v, Rows: r.items.Selection})
	}
	return r.operands
}

// assign returns the ids in keys of the selected items, whose key has n columns.
func (r *deltaReader) assign(keys *state.Keys, n int) []int32 {
	if r.ids = batch.Resize(r.ids, r.items.Len()); len(r.ids) > 0 {
		keys.Assign(r.keys(n), r.ids)
	}
	return r.ids
}

// readRows reads a rowLayout of rows with so many columns. It leaves the rows in
// items, selects those whose keys are to be kept, and returns the integers.
func (r *deltaReader) readRows(types []batch.Type, width int, k *keyer) ([]*batch.Vector, error) {
	if err := r.read(types); err != nil {
		return nil, err
	}
	columns := r.items.Columns
	r.items.Columns, r.items.Weights = columns[:width], columns[width].Floats
	if err := k.read(&r.items, r.items.Selection); err != nil {
		return nil, err
	}
	r.narrow(k.operands)
	return columns[width+1:], nil
}

// narrow leaves selected the items whose keys are in the groups to keep.
func (r *deltaReader) narrow(key []state.Operand) {
	if r.keep == operator.AllGroups() {
		return
	}
	r.hashes, r.kept = seedHashes(r.hashes, r.items.Rows), batch.Resize(r.kept, r.items.Rows)[:0]
	for _, column := range key {
		absorbColumn(r.hashes, column, true)
	}
	for row, hash := range r.hashes {
		if len(key) == 0 && r.keep.Has(0) || len(key) > 0 && r.keep.Has(keyGroup(hash)) {
			r.kept = append(r.kept, int32(row))
		}
	}
	r.items.Selection = r.kept
}

// keyGroup takes low bits of a key's hash, since sampling goes by the high ones.
// The lowest is always set.
func keyGroup(hash uint64) int { return int(hash >> 1 % operator.KeyGroups) }
