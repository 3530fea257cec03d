package accum

import (
	"cmp"
	"math"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// extreme is MIN and MAX of all but text. It keeps the least key, and flips
// the bits of keys to find the greatest.
type extreme struct {
	cells[least]
	t    batch.Type
	flip int64
}

type least struct {
	key int64
	set bool
}

func (l *least) offer(key int64) {
	if key < l.key || !l.set {
		*l = least{key, true}
	}
}

func newExtreme(t batch.Type, greatest bool) *extreme {
	if greatest {
		return &extreme{t: t, flip: -1}
	}
	return &extreme{t: t}
}

func (e *extreme) layout() []batch.Type { return []batch.Type{e.t} }

func (e *extreme) add(ids []int32, args []state.Operand, _ float64) {
	of, rows := e.of, args[0].Rows[:len(ids)]
	if e.t == batch.Float {
		for i, id := range ids {
			of[id].offer(state.FloatKey(args[0].Floats[rows[i]]) ^ e.flip)
		}
		return
	}
	values := args[0].Ints
	for i, id := range ids {
		of[id].offer(values[rows[i]] ^ e.flip)
	}
}

func (e *extreme) merge(into []int32, other accumulator, from []int32) {
	source := other.(*extreme).of
	for i, id := range into {
		if l := source[from[i]]; l.set {
			e.of[id].offer(l.key)
		}
	}
}

func (e *extreme) save(ids []int32, columns []*batch.Vector) error { return e.result(ids, columns[0]) }

func (e *extreme) load(ids []int32, columns []*batch.Vector, rows []int32) error {
	for i, id := range ids {
		if !columns[0].IsNull(int(rows[i])) {
			e.of[id].offer(state.NumberKey(columns[0], rows[i]) ^ e.flip)
		}
	}
	return nil
}

func (e *extreme) result(ids []int32, out *batch.Vector) error {
	for i, id := range ids {
		if l := e.of[id]; l.set {
			state.SetNumberKey(out, i, l.key^e.flip)
		} else {
			out.SetNull(i)
		}
	}
	return nil
}

// pick keeps the value with the first or last key: FIRST_VALUE and LAST_VALUE,
// and MIN and MAX of text, where the value is its own key.
type pick struct {
	cells[picked]
	value, key     batch.Type
	last, valueKey bool
	slab           []byte
}

type picked struct {
	value, key held
	set        bool
}

// held is a value of any type, in a buffer that the next one reuses.
type held struct {
	number int64
	text   []byte
}

// scalar is a value of any type that belongs to someone else.
type scalar struct {
	number int64
	text   string
}

func (h *held) get() scalar { return scalar{h.number, state.View(h.text)} }

func keyAt(v *batch.Vector, row int32) scalar {
	if v.Type.InTexts() {
		return scalar{text: v.Texts[row]}
	}
	return scalar{number: state.NumberKey(v, row)}
}

// valueAt differs from keyAt in keeping every bit of a float.
func valueAt(v *batch.Vector, row int32) scalar {
	if v.Type == batch.Float {
		return scalar{number: int64(math.Float64bits(v.Floats[row]))}
	}
	return keyAt(v, row)
}

func newPick(value, key batch.Type, last, valueKey bool) *pick {
	p := &pick{value: value, key: key, last: last, valueKey: valueKey}
	p.size = func(c *picked) int { return cap(c.value.text) + cap(c.key.text) }
	return p
}

// hold carves short buffers from a slab, to spare an allocation for each group.
func (p *pick) hold(h *held, s scalar) {
	const slabBytes, grain = 1024, 16
	if n := (len(s.text) + grain - 1) / grain * grain; len(s.text) > cap(h.text) {
		if n > len(p.slab) {
			p.slab = make([]byte, max(n, slabBytes))
		}
		p.heap += n - cap(h.text)
		h.text, p.slab = p.slab[:0:n], p.slab[n:]
	}
	h.number, h.text = s.number, append(h.text[:0], s.text...)
}

func (p *pick) offer(id int32, value, key scalar) {
	c := &p.of[id]
	if c.set {
		order := cmp.Or(cmp.Compare(key.number, c.key.number), strings.Compare(key.text, state.View(c.key.text)))
		if (order >= 0) != p.last {
			return
		}
	}
	p.hold(&c.value, value)
	p.hold(&c.key, key)
	c.set = true
}

func (p *pick) layout() []batch.Type { return []batch.Type{p.value, p.key} }

func (p *pick) add(ids []int32, args []state.Operand, _ float64) {
	for i, id := range ids {
		var key scalar
		if by := args[len(args)-1]; p.valueKey || len(args) == 2 {
			key = keyAt(by.Vector, by.Rows[i])
		}
		p.offer(id, valueAt(args[0].Vector, args[0].Rows[i]), key)
	}
}

func (p *pick) merge(into []int32, other accumulator, from []int32) {
	source := other.(*pick).of
	for i, id := range into {
		if c := &source[from[i]]; c.set {
			p.offer(id, c.value.get(), c.key.get())
		}
	}
}

func (p *pick) save(ids []int32, columns []*batch.Vector) error {
	for i, id := range ids {
		if key := p.of[id].key.get(); p.key.InTexts() {
			columns[1].Texts[i] = key.text
		} else {
			state.SetNumberKey(columns[1], i, key.number)
		}
	}
	return p.result(ids, columns[0])
}

func (p *pick) load(ids []int32, columns []*batch.Vector, rows []int32) error {
	for i, id := range ids {
		if row := rows[i]; !columns[0].IsNull(int(row)) {
			p.offer(id, valueAt(columns[0], row), keyAt(columns[1], row))
		}
	}
	return nil
}

func (p *pick) result(ids []int32, out *batch.Vector) error {
	for i, id := range ids {
		switch value := p.of[id].value.get(); {
		case !p.of[id].set:
			out.SetNull(i)
		case p.value.InTexts():
			out.Texts[i] = value.text
		case p.value == batch.Float:
			out.Floats[i] = math.Float64frombits(uint64(value.number))
		default:
			out.Ints[i] = value.number
		}
	}
	return nil
}
