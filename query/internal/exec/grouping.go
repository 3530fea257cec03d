package exec

import (
	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/query/internal/exec/accum"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// keyer finds the ids of rows' keys.
type keyer struct {
	types  []batch.Type
	inputs []accum.Input
	// chunk is the rows last given to read.
	chunk    batch.Batch
	operands []state.Operand
	ids      []int32
}

// read evaluates the keys of some rows of b.
func (k *keyer) read(b *batch.Batch, rows []int32) (err error) {
	k.chunk = *b
	k.chunk.Selection = rows
	k.operands, k.ids = batch.Resize(k.operands, len(k.inputs)), batch.Resize(k.ids, len(rows))
	for i := range k.inputs {
		if k.operands[i], err = k.inputs[i].Eval(&k.chunk); err != nil {
			return err
		}
	}
	return nil
}

// assign returns the id in keys of each row's key, adding those that are new.
func (k *keyer) assign(keys *state.Keys, b *batch.Batch, rows []int32) ([]int32, error) {
	if err := k.read(b, rows); err != nil {
		return nil, err
	}
	keys.Assign(k.operands, k.ids)
	return k.ids, nil
}

// groups is the aggregates of one pane.
type groups struct {
	keys   *state.Keys
	states *accum.States
	// rows counts those really seen, so that a merge can say how many it missed.
	rows int64
}

func (g *groups) bytes() int { return g.keys.Bytes() + g.states.Bytes() }

// batchRows returns how many groups go in one batch of states. There is at least one.
func (g *groups) batchRows() int {
	return max(1, min(emitRows, statesBatchBytes/(1+g.bytes()/g.keys.Len())))
}

func (g *groups) reset() {
	g.keys.Reset()
	g.states.Reset()
	g.rows = 0
}

// changes lists ids, each once, in the order in which they were first marked.
type changes struct {
	marked []bool
	ids    []int32
	// taken says that the list has been emptied since the last checkpoint.
	taken bool
}

func (c *changes) has(id int32) bool { return int(id) < len(c.marked) && c.marked[id] }

func (c *changes) mark(id int32) {
	if int(id) >= len(c.marked) {
		c.marked = state.Extend(c.marked, int(id)+1)
	}
	if !c.marked[id] {
		c.marked[id] = true
		c.ids = append(c.ids, id)
	}
}

// take returns the list, which lasts until the next mark, and empties it.
func (c *changes) take() []int32 {
	ids := c.ids
	for _, id := range ids {
		c.marked[id] = false
	}
	c.ids, c.taken = ids[:0], c.taken || len(ids) > 0
	return ids
}
