package accum

import (
	"fmt"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/exec/state"
	"github.com/weir-stream/weir/query/internal/expr"
	"github.com/weir-stream/weir/query/internal/udf"
)

const (
	// maxUserState is the most for one group, whose state travels as one value.
	maxUserState = 4 << 20
	// A call takes at most callRows rows or groups, and no more groups once it has callBytes of states.
	callRows  = 2048
	callBytes = 1 << 20
)

// userFunction is what all the states of one call of a user's aggregate share.
type userFunction struct {
	*plan.Function
	callee udf.Callee
	// err is its first failure. Merging cannot report one, so whatever next reads a state does.
	err error

	// The call that is being gathered: touched lists its groups, places gives
	// each one's index in that list plus 1, and carried is the size of their states.
	touched []int32
	places  []int32
	carried int
	states  batch.Vector
	groups  batch.Vector
	others  batch.Vector
	weight  batch.Vector
	args    []batch.Vector
	request []batch.Vector
	// text holds the latest results.
	text []byte
}

// Link finds the code of the users' functions among the calls that New was given.
func (c *Calls) Link(linker udf.Linker) (err error) {
	c.linker = linker
	for _, call := range c.list {
		if call.user == nil {
			continue
		}
		if call.user.callee, err = linker.Link(call.user.Function); err != nil {
			return err
		}
	}
	return nil
}

func newUserFunction(f *plan.Function) *userFunction {
	return &userFunction{
		Function: f, args: make([]batch.Vector, len(f.Args)),
		states: batch.Vector{Type: batch.Text}, groups: batch.Vector{Type: batch.Int}, others: batch.Vector{Type: batch.Text},
	}
}

func (f *userFunction) create() accumulator {
	return &user{userFunction: f, cells: cells[[]byte]{size: func(s *[]byte) int { return cap(*s) }}}
}

// user holds each group's state as the function encodes it, or nil if it has no rows.
type user struct {
	cells[[]byte]
	*userFunction
}

func (*user) layout() []batch.Type { return []batch.Type{batch.Text} }

func (u *user) set(id int32, encoded string) {
	cell := u.of[id]
	u.heap -= cap(cell)
	if cell == nil || cap(cell) > 4*len(encoded)+64 {
		cell = []byte{}
	}
	u.of[id] = append(cell[:0], encoded...)
	u.heap += cap(u.of[id])
}

func (u *user) isTouched(id int32) bool { return int(id) < len(u.places) && u.places[id] != 0 }

// touch adds a row of a group to the call that is being gathered, and reports whether that is now full.
func (u *user) touch(id int32) (full bool) {
	if !u.isTouched(id) {
		u.places, u.touched = state.Extend(u.places, int(id)+1), append(u.touched, id)
		u.places[id] = int32(len(u.touched))
		u.states.Append(batch.Value{Text: state.View(u.of[id]), Null: u.of[id] == nil})
		u.carried += len(u.of[id])
	}
	u.groups.Ints = append(u.groups.Ints, int64(u.places[id]-1))
	return len(u.groups.Ints) >= callRows || u.carried >= callBytes
}

// call makes the request, and returns its one column, or nil after a failure.
func (u *user) call(verb udf.Verb) *batch.Vector {
	if u.err != nil {
		return nil
	}
	given, err := u.callee.Call(verb, u.request)
	if err == nil && verb == udf.Finish {
		err = expr.Accept(given, u.Result, len(u.touched))
	} else if err == nil {
		err = checkStates(given, len(u.touched))
	}
	if u.err = expr.Blame(u.Function, err); err != nil {
		return nil
	}
	return &given[0]
}

func checkStates(given []batch.Vector, groups int) error {
	if len(given) != 1 || !given[0].Type.InTexts() || given[0].Len() != groups || slices.Contains(given[0].Nulls, true) {
		return udf.ErrMalformed
	}
	if slices.ContainsFunc(given[0].Texts, func(s string) bool { return len(s) > maxUserState }) {
		return fmt.Errorf("the state of one group is over the limit of %d MiB", maxUserState>>20)
	}
	return nil
}

// finishCall takes the new states of the touched groups, unless those are nil, and begins another call.
func (u *user) finishCall(states *batch.Vector) {
	for i, id := range u.touched {
		if u.places[id] = 0; states != nil {
			u.set(id, states.Texts[i])
		}
	}
	clear(u.states.Texts)
	clear(u.others.Texts)
	u.states.Reset(batch.Text, 0)
	u.touched, u.groups.Ints, u.others.Texts, u.carried = u.touched[:0], u.groups.Ints[:0], u.others.Texts[:0], 0
}

func (u *user) add(ids []int32, args []state.Operand, weight float64) {
	u.weight.Fill(batch.Float, batch.Value{Float: weight}, 1)
	for first, i := 0, 0; i < len(ids); i++ {
		if !u.touch(ids[i]) && i < len(ids)-1 {
			continue
		}
		for a, arg := range args {
			u.args[a].Gather(arg.Vector, arg.Rows[first:i+1])
		}
		u.request = append(append(u.request[:0], u.states, u.groups, u.weight), u.args...)
		u.finishCall(u.call(udf.Add))
		first = i + 1
	}
}

func (u *user) merge(into []int32, other accumulator, from []int32) {
	source := other.(*user)
	for i, id := range into {
		if source == u && u.isTouched(from[i]) {
			u.flushMerges()
		}
		if encoded := source.of[from[i]]; encoded != nil {
			u.mergeOne(id, state.View(encoded))
		}
	}
	u.flushMerges()
}

// mergeOne needs encoded to stay as it is until the next flushMerges.
func (u *user) mergeOne(id int32, encoded string) {
	if u.of[id] == nil {
		u.set(id, encoded)
		return
	}
	u.others.Texts = append(u.others.Texts, encoded)
	if u.carried += len(encoded); u.touch(id) {
		u.flushMerges()
	}
}

func (u *user) flushMerges() {
	if len(u.touched) > 0 {
		u.request = append(u.request[:0], u.states, u.groups, u.others)
		u.finishCall(u.call(udf.Merge))
	}
}

func (u *user) save(ids []int32, columns []*batch.Vector) error {
	for i, id := range ids {
		if columns[0].Texts[i] = state.View(u.of[id]); u.of[id] == nil {
			columns[0].SetNull(i)
		}
	}
	return u.err
}

func (u *user) load(ids []int32, columns []*batch.Vector, rows []int32) error {
	for i, id := range ids {
		if row := int(rows[i]); !columns[0].IsNull(row) {
			u.mergeOne(id, columns[0].Texts[row])
		}
	}
	u.flushMerges()
	return u.err
}

// result is NULL for a group with no rows.
func (u *user) result(ids []int32, out *batch.Vector) error {
	u.text = u.text[:0]
	for first, i := 0, 0; i < len(ids); i++ {
		if full := u.of[ids[i]] != nil && u.touch(ids[i]); !full && i < len(ids)-1 {
			continue
		}
		var given *batch.Vector
		if len(u.touched) > 0 {
			u.request = append(u.request[:0], u.states)
			given = u.call(udf.Finish)
		}
		for ; first <= i && u.err == nil; first++ {
			u.copyResult(out, first, given, ids[first])
		}
		u.finishCall(nil)
	}
	return u.err
}

func (u *user) copyResult(out *batch.Vector, row int, given *batch.Vector, id int32) {
	if u.of[id] == nil {
		out.SetNull(row)
		return
	}
	switch place := int(u.places[id] - 1); {
	case given.IsNull(place):
		out.SetNull(row)
	case out.Type == batch.Float:
		out.Floats[row] = given.Floats[place]
	case !out.Type.InTexts():
		out.Ints[row] = given.Ints[place]
	case len(u.text) > udf.MaxMessage:
		u.err = expr.Blame(u.Function, fmt.Errorf("it gave more than %d MiB of text for one batch", udf.MaxMessage>>20))
	default:
		start := len(u.text)
		u.text = append(u.text, given.Texts[place]...)
		out.Texts[row] = state.View(u.text[start:])
	}
}
