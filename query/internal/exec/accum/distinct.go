package accum

import (
	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// distinct is COUNT, SUM and AVG of the different values seen. Weights play no
// part: a sample says little about the values that it lacks.
type distinct struct {
	cells[*state.Keys]
	function string
	types    []batch.Type
	encoded  []byte
	// exported counts the members of each set that are no longer news.
	exported []int32
}

func newDistinct(function string, t batch.Type) *distinct {
	d := &distinct{function: function, types: []batch.Type{t}}
	d.size = func(set **state.Keys) int {
		if *set == nil {
			return 0
		}
		return 256 + (*set).Bytes()
	}
	return d
}

func (d *distinct) insert(id int32, value scalar) {
	set := &d.of[id]
	d.heap -= d.size(set)
	if *set == nil {
		*set = state.NewKeys(d.types)
	}
	if d.types[0].InTexts() {
		(*set).Text(value.text, true)
	} else {
		(*set).Number(value.number)
	}
	d.heap += d.size(set)
}

// members ranges over a set, which may be nil.
func (d *distinct) members(set *state.Keys, visit func(scalar)) {
	for id := int32(0); set != nil && int(id) < set.Len(); id++ {
		if d.types[0].InTexts() {
			visit(scalar{text: set.TextOf(id)})
		} else {
			visit(scalar{number: set.NumberOf(id)})
		}
	}
}

func (*distinct) layout() []batch.Type { return []batch.Type{batch.Text} }

func (d *distinct) add(ids []int32, args []state.Operand, _ float64) {
	for i, id := range ids {
		d.insert(id, keyAt(args[0].Vector, args[0].Rows[i]))
	}
}

func (d *distinct) merge(into []int32, other accumulator, from []int32) {
	source := other.(*distinct).of
	for i, id := range into {
		d.members(source[from[i]], func(value scalar) { d.insert(id, value) })
	}
}

func (d *distinct) save(ids []int32, columns []*batch.Vector) error {
	d.encoded = d.encoded[:0]
	for i, id := range ids {
		start := len(d.encoded)
		d.encoded = d.appendMembers(d.encoded, id, 0, d.count(id))
		columns[0].Texts[i] = state.View(d.encoded[start:])
	}
	return nil
}

// appendMembers writes those numbered from up to end, one after another, as insertAll reads them.
func (d *distinct) appendMembers(to []byte, id int32, from, end int) []byte {
	for set, member := d.of[id], from; member < end; member++ {
		if d.types[0].InTexts() {
			to = wire.AppendText(to, set.TextOf(int32(member)))
		} else {
			to = wire.AppendInt(to, set.NumberOf(int32(member)))
		}
	}
	return to
}

func (d *distinct) load(ids []int32, columns []*batch.Vector, rows []int32) error {
	for i, id := range ids {
		r := wire.NewReader(state.Bytes(columns[0].Texts[rows[i]]))
		if d.insertAll(r, id); r.Err() != nil {
			return errBadState
		}
	}
	return nil
}

func (d *distinct) insertAll(r *wire.Reader, id int32) {
	for r.Len() > 0 {
		if d.types[0].InTexts() {
			d.insert(id, scalar{text: state.View(r.Take(r.Count()))})
		} else {
			d.insert(id, scalar{number: r.Int()})
		}
	}
}

func (d *distinct) result(ids []int32, out *batch.Vector) error {
	for i, id := range ids {
		set, n := d.of[id], 0
		if set != nil {
			n = set.Len()
		}
		switch {
		case d.function == "count":
			out.Ints[i] = int64(n)
		case d.types[0] == batch.Float:
			total := floatTotal{weight: float64(n)}
			d.members(set, func(value scalar) { total.sum += state.KeyFloat(value.number) })
			total.write(out, i, d.function == "avg")
		default:
			total := intTotal{weight: float64(n)}
			d.members(set, func(value scalar) { total.addExact(uint64(value.number), value.number>>63) })
			if err := total.write(out, i, d.function == "avg"); err != nil {
				return err
			}
		}
	}
	return nil
}
