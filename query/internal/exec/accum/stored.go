package accum

import (
	"cmp"
	"errors"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

var errBadStored = errors.New("an aggregate's state is malformed")

// Slice says which members of a group's sets to export: those numbered From up
// to To or, if it is zero, those that have changed since they last were.
type Slice struct{ From, To int }

// collection is an accumulator whose groups can be of any size, and so are
// stored a slice at a time, in one column of text. The others are stored as they
// travel between sites.
type collection interface {
	count(id int32) int
	export(to []byte, id int32, slice Slice) []byte
	// adopt adds what export wrote.
	adopt(r *wire.Reader, id int32)
}

// StoredLayout returns the types of the columns that Export writes.
func (s *States) StoredLayout() (types []batch.Type) {
	for _, a := range s.accumulators {
		if _, ok := a.(collection); ok {
			types = append(types, batch.Text)
		} else {
			types = append(types, a.layout()...)
		}
	}
	return types
}

// HasSets reports whether Export takes notice of its slice.
func (s *States) HasSets() bool {
	for _, a := range s.accumulators {
		if _, ok := a.(collection); ok {
			return true
		}
	}
	return false
}

// Members returns the size of a group's largest set.
func (s *States) Members(id int32) (n int) {
	for _, a := range s.accumulators {
		if c, ok := a.(collection); ok {
			n = max(n, c.count(id))
		}
	}
	return n
}

// Export fills the first of columns, which have the types of StoredLayout and a
// place for each id, and returns the rest. Their text is valid until s changes.
func (s *States) Export(ids []int32, slice Slice, columns []*batch.Vector) ([]*batch.Vector, error) {
	var failure error
	encoded := s.calls.encoded[:0]
	for i, a := range s.accumulators {
		c, ok := a.(collection)
		if !ok {
			failure = cmp.Or(failure, a.save(ids, columns))
			columns = columns[s.calls.list[i].columns:]
			continue
		}
		for row, id := range ids {
			start := len(encoded)
			encoded = c.export(encoded, id, slice)
			columns[0].Texts[row] = state.View(encoded[start:])
		}
		columns = columns[1:]
	}
	if cap(encoded) <= 1<<20 {
		s.calls.encoded = encoded
	}
	return columns, failure
}

// Import makes group ids[i] what row rows[i] of Export's columns says, except that
// its sets also keep the members that they had. It returns the rest of columns.
func (s *States) Import(ids []int32, columns []*batch.Vector, rows []int32) ([]*batch.Vector, error) {
	for i, a := range s.accumulators {
		switch a := a.(type) {
		case collection:
			for n, id := range ids {
				r := wire.NewReader(state.Bytes(columns[0].Texts[rows[n]]))
				if a.adopt(r, id); r.Err() != nil {
					return nil, errBadStored
				}
			}
			columns = columns[1:]
			continue
		case *pick:
			// Clearing would give up buffers, which pin their slabs.
			for _, id := range ids {
				a.of[id].set = false
			}
		default:
			a.clear(ids)
		}
		if a.load(ids, columns, rows) != nil {
			return nil, errBadStored
		}
		columns = columns[s.calls.list[i].columns:]
	}
	return columns, nil
}

func (d *distinct) count(id int32) int {
	if d.of[id] == nil {
		return 0
	}
	return d.of[id].Len()
}

func (d *distinct) export(to []byte, id int32, slice Slice) []byte {
	n := d.count(id)
	if slice == (Slice{}) {
		d.exported = state.Extend(d.exported, len(d.of))
		slice, d.exported[id] = Slice{int(d.exported[id]), n}, int32(n)
	}
	return d.appendMembers(to, id, slice.From, min(slice.To, n))
}

func (d *distinct) adopt(r *wire.Reader, id int32) {
	d.insertAll(r, id)
	d.exported = state.Extend(d.exported, len(d.of))
	d.exported[id] = int32(d.count(id))
}

func (d *distinct) clear(ids []int32) {
	d.cells.clear(ids)
	for _, id := range ids {
		if int(id) < len(d.exported) {
			d.exported[id] = 0
		}
	}
}

func (d *distinct) reset() {
	d.cells.reset()
	d.exported = d.exported[:0]
}

func (m *keyedMargin) count(id int32) int { return len(m.of[id].clusters) }

func (s *keyedSample) sums() [7]*float64 {
	return [...]*float64{&s.Count, &s.Sum, &s.CountVariance, &s.SumVariance, &s.Covariance, &s.Risk, &s.RiskSquares}
}

// export writes the group's own numbers, and then a hash and sums for each cluster.
func (m *keyedMargin) export(to []byte, id int32, slice Slice) []byte {
	s := &m.of[id]
	to = wire.AppendBool(wire.AppendInt(wire.AppendInt(to, s.Kept), s.loners), s.overflow)
	for _, sum := range s.sums() {
		to = wire.AppendFloat(to, *sum)
	}
	for key := slice.From; key < min(slice.To, len(s.clusters)); key++ {
		to = s.appendCluster(to, int32(key))
	}
	if slice == (Slice{}) {
		for key := s.exported.NextAbsent(0); int(key) < len(s.clusters); key = s.exported.NextAbsent(key) {
			to = s.appendCluster(to, key)
			s.exported.Add(key)
		}
	}
	return to
}

func (s *keyedSample) appendCluster(to []byte, key int32) []byte {
	to = wire.AppendInt(to, s.keys.NumberOf(key))
	for _, sum := range s.clusters[key].sums() {
		to = wire.AppendFloat(to, *sum)
	}
	return to
}

func (m *keyedMargin) adopt(r *wire.Reader, id int32) {
	s := &m.of[id]
	m.heap -= s.bytes()
	s.Kept, s.loners, s.overflow = r.Int(), r.Int(), r.Bool()
	for _, sum := range s.sums() {
		*sum = r.Float()
	}
	if s.overflow {
		s.keys, s.clusters, s.exported = nil, nil, nil
	}
	for r.Len() > 0 {
		key := s.cluster(r.Int())
		for _, sum := range s.clusters[key].sums() {
			*sum = r.Float()
		}
		s.exported.Add(key)
	}
	m.heap += s.bytes()
}
