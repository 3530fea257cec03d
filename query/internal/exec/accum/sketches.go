package accum

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/DataDog/sketches-go/ddsketch/store"
	"github.com/axiomhq/hyperloglog"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

const (
	percentileAccuracy = 0.01
	// percentileBins spans 35 orders of magnitude; smaller values share a bin.
	percentileBins    = 4096
	percentileLargest = 1e300
	// denseSketchBytes is the size of a full HyperLogLog of precision 14.
	denseSketchBytes = 1 << 14
)

// percentile is APPROX_PERCENTILE. It skips NaN.
type percentile struct {
	cells[histogram]
	fraction float64
	encoded  []byte
}

// histogram also keeps the exact range, so that no result lies outside it.
type histogram struct {
	sketch    *ddsketch.DDSketch
	low, high float64
	bytes     int
}

func newPercentile(fraction plan.Expr) *percentile {
	p := &percentile{fraction: fraction.Literal.Float}
	if fraction.Type == batch.Int {
		p.fraction = float64(fraction.Literal.Int)
	}
	p.size = func(h *histogram) int { return h.bytes }
	return p
}

// cover returns a group's histogram, with its range widened to low and high.
func (p *percentile) cover(id int32, low, high float64) *histogram {
	h := &p.of[id]
	if h.sketch == nil {
		// This fails only for an accuracy outside 0 to 1.
		h.sketch, _ = ddsketch.LogCollapsingLowestDenseDDSketch(percentileAccuracy, percentileBins)
		h.low, h.high = low, high
	}
	h.low, h.high = min(h.low, low), max(h.high, high)
	return h
}

func (p *percentile) insert(h *histogram, x, weight float64) {
	// This fails only for NaN, a negative weight or a value beyond the largest.
	_ = h.sketch.AddWithCount(max(-percentileLargest, min(x, percentileLargest)), weight)
	bytes := 384 + storeBytes(h.sketch.GetPositiveValueStore()) + storeBytes(h.sketch.GetNegativeValueStore())
	p.heap += bytes - h.bytes
	h.bytes = bytes
}

func storeBytes(s store.Store) int {
	low, err := s.MinIndex()
	if err != nil {
		return 0
	}
	high, _ := s.MaxIndex()
	return 8 * (high - low + 128)
}

func (*percentile) layout() []batch.Type { return []batch.Type{batch.Float, batch.Float, batch.Text} }

func (p *percentile) add(ids []int32, args []state.Operand, weight float64) {
	for i, id := range ids {
		if x := floatAt(args[0].Vector, args[0].Rows[i]); !math.IsNaN(x) {
			p.insert(p.cover(id, x, x), x, weight)
		}
	}
}

func (p *percentile) merge(into []int32, other accumulator, from []int32) {
	source := other.(*percentile).of
	for i, id := range into {
		if o := &source[from[i]]; o.sketch != nil {
			h := p.cover(id, o.low, o.high)
			_ = h.sketch.MergeWith(o.sketch) // All sketches have one mapping.
			p.insert(h, 0, 0)                // Adds nothing, but measures the sketch.
		}
	}
}

// save writes each bin as a value and a weight. The library's own decoder
// trusts the bin numbers that it is given, which a peer could abuse.
func (p *percentile) save(ids []int32, columns []*batch.Vector) error {
	p.encoded = p.encoded[:0]
	for i, id := range ids {
		h, start := &p.of[id], len(p.encoded)
		if h.sketch != nil {
			h.sketch.ForEach(func(value, weight float64) (stop bool) {
				p.encoded = wire.AppendFloat(wire.AppendFloat(p.encoded, value), weight)
				return false
			})
		}
		columns[0].Floats[i], columns[1].Floats[i], columns[2].Texts[i] = h.low, h.high, state.View(p.encoded[start:])
	}
	return nil
}

func (p *percentile) load(ids []int32, columns []*batch.Vector, rows []int32) error {
	for i, id := range ids {
		low, high := columns[0].Floats[rows[i]], columns[1].Floats[rows[i]]
		for r := wire.NewReader(state.Bytes(columns[2].Texts[rows[i]])); r.Len() > 0; {
			value, weight := r.Float(), r.Float()
			if !(low <= high) || math.IsNaN(value) || weight == 0 || !plausible(weight) {
				return errBadState
			}
			p.insert(p.cover(id, low, high), value, weight)
		}
	}
	return nil
}

func (p *percentile) result(ids []int32, out *batch.Vector) error {
	for i, id := range ids {
		switch h := &p.of[id]; {
		case h.sketch == nil:
			out.SetNull(i)
		case p.fraction == 0:
			out.Floats[i] = h.low
		case p.fraction == 1:
			out.Floats[i] = h.high
		default:
			x, err := h.sketch.GetValueAtQuantile(p.fraction)
			if err != nil {
				return err
			}
			out.Floats[i] = max(h.low, min(x, h.high))
		}
	}
	return nil
}

// cardinality is APPROX_COUNT_DISTINCT.
type cardinality struct {
	cells[counter]
	number  [8]byte
	encoded []byte
}

type counter struct {
	sketch *hyperloglog.Sketch
	// bytes is an upper bound, since the library does not give its size.
	bytes int
}

func newCardinality() *cardinality {
	c := &cardinality{}
	c.size = func(n *counter) int { return n.bytes }
	return c
}

// growing returns a group's sketch, which is about to gain at most bytes.
func (c *cardinality) growing(id int32, bytes int) *hyperloglog.Sketch {
	n := &c.of[id]
	if n.sketch == nil {
		n.sketch = hyperloglog.New14()
		bytes += 512
	}
	bytes = min(bytes, denseSketchBytes-n.bytes)
	n.bytes += bytes
	c.heap += bytes
	return n.sketch
}

func (*cardinality) layout() []batch.Type { return []batch.Type{batch.Text} }

func (c *cardinality) add(ids []int32, args []state.Operand, _ float64) {
	for i, id := range ids {
		if value := keyAt(args[0].Vector, args[0].Rows[i]); args[0].Type.InTexts() {
			c.growing(id, 4).Insert(state.Bytes(value.text))
		} else {
			c.growing(id, 4).Insert(binary.LittleEndian.AppendUint64(c.number[:0], uint64(value.number)))
		}
	}
}

func (c *cardinality) merge(into []int32, other accumulator, from []int32) {
	source := other.(*cardinality).of
	for i, id := range into {
		if o := source[from[i]]; o.sketch != nil {
			_ = c.growing(id, o.bytes).Merge(o.sketch) // All sketches have one precision.
		}
	}
}

func (c *cardinality) save(ids []int32, columns []*batch.Vector) (err error) {
	c.encoded = c.encoded[:0]
	for i, id := range ids {
		start := len(c.encoded)
		if sketch := c.of[id].sketch; sketch != nil {
			if c.encoded, err = sketch.AppendBinary(c.encoded); err != nil {
				return err
			}
		}
		columns[0].Texts[i] = state.View(c.encoded[start:])
	}
	return nil
}

func (c *cardinality) load(ids []int32, columns []*batch.Vector, rows []int32) error {
	for i, id := range ids {
		encoded := columns[0].Texts[rows[i]]
		if encoded == "" {
			continue
		}
		var sketch hyperloglog.Sketch
		err := sketch.UnmarshalBinary(state.Bytes(encoded))
		if err == nil {
			err = c.growing(id, len(encoded)).Merge(&sketch)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errBadState, err)
		}
	}
	return nil
}

func (c *cardinality) result(ids []int32, out *batch.Vector) error {
	for i, id := range ids {
		out.Ints[i] = 0
		if sketch := c.of[id].sketch; sketch != nil {
			out.Ints[i] = int64(min(sketch.Estimate(), math.MaxInt64))
		}
	}
	return nil
}
