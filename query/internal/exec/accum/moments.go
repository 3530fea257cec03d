package accum

import (
	"math"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// moments is variance, standard deviation, covariance and correlation. With one
// argument, y is x.
type moments struct {
	cells[spread]
	function string
}

// spread keeps weighted sums of products about the running means, which stay
// accurate when the values are far from zero.
type spread struct {
	rows, weight float64
	x, y         float64
	xx, yy, xy   float64
}

func (s *spread) merge(o spread) {
	if o.weight == 0 {
		return
	}
	if s.weight == 0 {
		*s = o
		return
	}
	dx, dy, share := o.x-s.x, o.y-s.y, o.weight/(s.weight+o.weight)
	between := s.weight * share
	s.xx += o.xx + dx*dx*between
	s.yy += o.yy + dy*dy*between
	s.xy += o.xy + dx*dy*between
	s.x += dx * share
	s.y += dy * share
	s.rows += o.rows
	s.weight += o.weight
}

func (s *spread) fields() [7]*float64 {
	return [...]*float64{&s.rows, &s.weight, &s.x, &s.y, &s.xx, &s.yy, &s.xy}
}

func (*moments) layout() []batch.Type {
	return []batch.Type{batch.Float, batch.Float, batch.Float, batch.Float, batch.Float, batch.Float, batch.Float}
}

func (m *moments) add(ids []int32, args []state.Operand, weight float64) {
	x, y := args[0], args[len(args)-1]
	for i, id := range ids {
		m.of[id].merge(spread{rows: 1, weight: weight, x: floatAt(x.Vector, x.Rows[i]), y: floatAt(y.Vector, y.Rows[i])})
	}
}

func (m *moments) merge(into []int32, other accumulator, from []int32) {
	source := other.(*moments).of
	for i, id := range into {
		m.of[id].merge(source[from[i]])
	}
}

func (m *moments) save(ids []int32, columns []*batch.Vector) error {
	for i, id := range ids {
		for c, field := range m.of[id].fields() {
			columns[c].Floats[i] = *field
		}
	}
	return nil
}

func (m *moments) load(ids []int32, columns []*batch.Vector, rows []int32) error {
	for i, id := range ids {
		var s spread
		for c, field := range s.fields() {
			*field = columns[c].Floats[rows[i]]
		}
		if !plausible(s.rows) || !plausible(s.weight) || s.rows > s.weight || s.xx < 0 || s.yy < 0 {
			return errBadState
		}
		m.of[id].merge(s)
	}
	return nil
}

func (m *moments) result(ids []int32, out *batch.Vector) error {
	for i, id := range ids {
		s := &m.of[id]
		divisor := s.weight
		switch m.function {
		case "var_samp", "stddev_samp", "covar_samp":
			if divisor--; s.rows < 2 {
				divisor = 0
			}
		case "corr":
			divisor = math.Sqrt(s.xx) * math.Sqrt(s.yy)
		}
		switch {
		case divisor == 0:
			out.SetNull(i)
		case m.function == "corr":
			out.Floats[i] = max(-1, min(1, s.xy/divisor))
		case m.function == "stddev_pop" || m.function == "stddev_samp":
			out.Floats[i] = math.Sqrt(s.xy / divisor)
		default:
			out.Floats[i] = s.xy / divisor
		}
	}
	return nil
}
