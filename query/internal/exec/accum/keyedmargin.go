package accum

import (
	"errors"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/query/internal/exec/state"
	"github.com/weir-stream/weir/sic"
)

// maxSampledKeys is the most keys that a group remembers. Past it the group has
// no margin, so that one that never closes cannot fill the memory.
const maxSampledKeys = 1 << 20

var errKeyedPartial = errors.New("a margin by key cannot be split between sites")

// keyedMargin is the margin of rows that were sampled by key. It remembers only
// the keys of rows that might have been shed, and so none without shedding.
type keyedMargin struct {
	cells[keyedSample]
	rule *margin
}

type keyedSample struct {
	sic.Estimator
	// keys numbers the hashes of the keys, and so indexes clusters.
	keys     *state.Keys
	clusters []cluster
	// exported holds the clusters that have not changed since they last were.
	exported state.Bits
	// loners counts the rows that were sampled by themselves.
	loners   int64
	overflow bool
}

func newKeyedMargin(rule *margin) *keyedMargin {
	return &keyedMargin{cells: cells[keyedSample]{size: (*keyedSample).bytes}, rule: rule}
}

func (s *keyedSample) bytes() int {
	if s.keys == nil {
		return 0
	}
	return 256 + 64*len(s.clusters)
}

func (s *keyedSample) join(hash int64, c cluster) {
	if s.overflow = s.overflow || len(s.clusters) == maxSampledKeys; s.overflow {
		s.keys, s.clusters, s.exported = nil, nil, nil
		return
	}
	key := s.cluster(hash)
	s.clusters[key].join(c, &s.Estimator)
	s.exported.Remove(key)
}

// cluster returns the index of a key's cluster, which is empty if it is new.
func (s *keyedSample) cluster(hash int64) int32 {
	if s.keys == nil {
		s.keys = state.NewKeys([]batch.Type{batch.Int})
	}
	key := s.keys.Number(hash)
	s.clusters = state.Extend(s.clusters, s.keys.Len())
	return key
}

func (m *keyedMargin) valueAt(args []state.Operand, i int) float64 {
	if m.rule.kind == ofCount {
		return 0
	}
	return floatAt(args[0].Vector, args[0].Rows[i])
}

func (m *keyedMargin) add(ids []int32, args []state.Operand, weight float64) {
	for i, id := range ids {
		m.of[id].Add(m.valueAt(args, i), weight)
	}
}

// addSampled is add for a weight above 1. The i-th row's key is units[rows[i]].
func (m *keyedMargin) addSampled(ids []int32, args []state.Operand, weight float64, units []uint64, rows []int32) {
	for i, id := range ids {
		s, x, unit := &m.of[id], m.valueAt(args, i), units[rows[i]]
		if s.Add(x, weight); unit == 0 {
			s.loners++
			continue
		}
		m.heap -= s.bytes()
		s.join(int64(unit), clusterOf(x, weight))
		m.heap += s.bytes()
	}
}

func (m *keyedMargin) merge(into []int32, other accumulator, from []int32) {
	source := other.(*keyedMargin).of
	for i, id := range into {
		s, o := &m.of[id], &source[from[i]]
		s.Merge(o.Estimator)
		s.loners, s.overflow = s.loners+o.loners, s.overflow || o.overflow
		m.heap -= s.bytes()
		for key, c := range o.clusters {
			s.join(o.keys.NumberOf(int32(key)), c)
		}
		m.heap += s.bytes()
	}
}

func (*keyedMargin) layout() []batch.Type                         { return nil }
func (*keyedMargin) save([]int32, []*batch.Vector) error          { return errKeyedPartial }
func (*keyedMargin) load([]int32, []*batch.Vector, []int32) error { return errKeyedPartial }

func (m *keyedMargin) result(ids []int32, out *batch.Vector) error {
	m.bound(ids, out, false)
	return nil
}

func (m *keyedMargin) bound(ids []int32, out *batch.Vector, shed bool) {
	for i, id := range ids {
		if s := &m.of[id]; s.overflow {
			out.SetNull(i)
		} else {
			m.rule.write(out, i, &s.Estimator, int64(len(s.clusters))+s.loners, shed)
		}
	}
}
