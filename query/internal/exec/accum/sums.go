package accum

import (
	"errors"
	"math"
	"math/bits"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

var errOverflow = errors.New("integer overflow: the result does not fit in 64 bits; CAST the argument to DOUBLE")

// count sums weights, which is exact for up to 2^53 rows of weight 1.
type count struct {
	cells[float64]
	unweighted bool
}

func (*count) layout() []batch.Type { return []batch.Type{batch.Float} }

func (c *count) add(ids []int32, _ []state.Operand, weight float64) {
	if c.unweighted {
		weight = 1
	}
	of := c.of
	for _, id := range ids {
		of[id] += weight
	}
}

func (c *count) merge(into []int32, other accumulator, from []int32) {
	source := other.(*count).of
	for i, id := range into {
		c.of[id] += source[from[i]]
	}
}

func (c *count) save(ids []int32, columns []*batch.Vector) error {
	columns[0].Floats = batch.Gather(columns[0].Floats, c.of, ids)
	return nil
}

func (c *count) load(ids []int32, columns []*batch.Vector, rows []int32) error {
	for i, id := range ids {
		n := columns[0].Floats[rows[i]]
		if !plausible(n) {
			return errBadState
		}
		c.of[id] += n
	}
	return nil
}

func (c *count) result(ids []int32, out *batch.Vector) error {
	for i, id := range ids {
		if c.of[id] >= 1<<63 {
			return errOverflow
		}
		out.Ints[i] = int64(math.RoundToEven(c.of[id]))
	}
	return nil
}

// floatSum is SUM and AVG of DOUBLE.
type floatSum struct {
	cells[floatTotal]
	mean bool
}

type floatTotal struct{ sum, weight float64 }

func (*floatSum) layout() []batch.Type { return []batch.Type{batch.Float, batch.Float} }

func (s *floatSum) add(ids []int32, args []state.Operand, weight float64) {
	of, values, rows := s.of, args[0].Floats, args[0].Rows[:len(ids)]
	for i, id := range ids {
		t := &of[id]
		t.sum += weight * values[rows[i]]
		t.weight += weight
	}
}

func (s *floatSum) merge(into []int32, other accumulator, from []int32) {
	source := other.(*floatSum).of
	for i, id := range into {
		t, o := &s.of[id], source[from[i]]
		t.sum += o.sum
		t.weight += o.weight
	}
}

func (s *floatSum) save(ids []int32, columns []*batch.Vector) error {
	for i, id := range ids {
		columns[0].Floats[i], columns[1].Floats[i] = s.of[id].sum, s.of[id].weight
	}
	return nil
}

func (s *floatSum) load(ids []int32, columns []*batch.Vector, rows []int32) error {
	for i, id := range ids {
		weight := columns[1].Floats[rows[i]]
		if !plausible(weight) {
			return errBadState
		}
		s.of[id].sum += columns[0].Floats[rows[i]]
		s.of[id].weight += weight
	}
	return nil
}

func (s *floatSum) result(ids []int32, out *batch.Vector) error {
	for i, id := range ids {
		s.of[id].write(out, i, s.mean)
	}
	return nil
}

func (t floatTotal) write(out *batch.Vector, i int, mean bool) {
	switch {
	case t.weight == 0:
		out.SetNull(i)
	case mean:
		out.Floats[i] = t.sum / t.weight
	default:
		out.Floats[i] = t.sum
	}
}

// intSum is SUM and AVG of BIGINT and INTERVAL.
type intSum struct {
	cells[intTotal]
	mean bool
}

// intTotal keeps the sum of the rows seen in 128 bits, so that overflow does
// not depend on their order, and apart from it the estimate for those shed.
type intTotal struct {
	low          uint64
	high         int64
	shed, weight float64
}

func (t *intTotal) addExact(low uint64, high int64) {
	var carry uint64
	t.low, carry = bits.Add64(t.low, low, 0)
	t.high += high + int64(carry)
}

func (t *intTotal) merge(o intTotal) {
	t.addExact(o.low, o.high)
	t.shed += o.shed
	t.weight += o.weight
}

func (t *intTotal) fits() bool { return t.high == int64(t.low)>>63 }

func (t *intTotal) float() float64 {
	if t.fits() {
		return float64(int64(t.low)) + t.shed
	}
	return float64(t.high)*(1<<64) + float64(t.low) + t.shed
}

func (t intTotal) write(out *batch.Vector, i int, mean bool) error {
	if t.weight == 0 {
		out.SetNull(i)
		return nil
	}
	if mean && out.Type == batch.Float {
		out.Floats[i] = t.float() / t.weight
		return nil
	}
	if mean {
		t = intTotal{shed: t.float() / t.weight}
	}
	shed := math.RoundToEven(t.shed)
	if !(math.Abs(shed) < 1<<63) {
		return errOverflow
	}
	if t.addExact(uint64(int64(shed)), int64(shed)>>63); !t.fits() {
		return errOverflow
	}
	out.Ints[i] = int64(t.low)
	return nil
}

func (*intSum) layout() []batch.Type {
	return []batch.Type{batch.Int, batch.Int, batch.Float, batch.Float}
}

func (s *intSum) add(ids []int32, args []state.Operand, weight float64) {
	of, values, rows := s.of, args[0].Ints, args[0].Rows[:len(ids)]
	for i, id := range ids {
		t, x := &of[id], values[rows[i]]
		t.addExact(uint64(x), x>>63)
		t.weight += weight
		if weight != 1 {
			t.shed += (weight - 1) * float64(x)
		}
	}
}

func (s *intSum) merge(into []int32, other accumulator, from []int32) {
	source := other.(*intSum).of
	for i, id := range into {
		s.of[id].merge(source[from[i]])
	}
}

func (s *intSum) save(ids []int32, columns []*batch.Vector) error {
	for i, id := range ids {
		t := &s.of[id]
		columns[0].Ints[i], columns[1].Ints[i] = int64(t.low), t.high
		columns[2].Floats[i], columns[3].Floats[i] = t.shed, t.weight
	}
	return nil
}

func (s *intSum) load(ids []int32, columns []*batch.Vector, rows []int32) error {
	for i, id := range ids {
		row := rows[i]
		t := intTotal{uint64(columns[0].Ints[row]), columns[1].Ints[row], columns[2].Floats[row], columns[3].Floats[row]}
		if !plausible(t.weight) {
			return errBadState
		}
		s.of[id].merge(t)
	}
	return nil
}

func (s *intSum) result(ids []int32, out *batch.Vector) error {
	for i, id := range ids {
		if err := s.of[id].write(out, i, s.mean); err != nil {
			return err
		}
	}
	return nil
}
