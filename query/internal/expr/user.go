package expr

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/udf"
)

// callRows is the most rows in one call of a user's function, whose time is limited.
const callRows = 2048

// IsFunction reports whether a name, in lower case, is that of a built-in scalar function.
func IsFunction(name string) bool {
	_, known := functions()[name]
	_, respelled := spellings()[name]
	return known || respelled || name == castName || name == tryCastName
}

// CallUser returns the typed call of a user's function, scalar or not.
func CallUser(f *plan.Function, args []plan.Expr) (e plan.Expr, err error) {
	o := def(f.Result, nil, f.Args...)
	if _, fits := o.apply(args); !fits {
		return e, mismatch(f.Name, []overload{o}, args)
	}
	e = plan.Expr{Type: f.Result, Func: plan.UserPrefix + f.Name, User: f, Args: slices.Clone(args)}
	for i := 0; i < len(args) && err == nil; i++ {
		e.Args[i], err = Cast(args[i], f.Args[i], false)
	}
	return e, err
}

// CheckUser accepts only a call that CallUser could have made, of a function of this kind.
func CheckUser(e plan.Expr, kind plan.FunctionKind) error {
	f := e.User
	if err := udf.Check(f); err != nil {
		return err
	}
	fits := slices.EqualFunc(e.Args, f.Args, func(arg plan.Expr, t batch.Type) bool { return arg.Type == t })
	if !fits || f.Kind != kind || e.Type != f.Result || e.Func != plan.UserPrefix+f.Name {
		return fmt.Errorf("a call of %.64q does not match its signature", f.Name)
	}
	return nil
}

// Blame names a user's function as the cause of an error.
func Blame(f *plan.Function, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("function %s failed: %w", f.Name, err)
}

// Accept checks that a user's code has given one valid column, and gives that its type.
func Accept(given []batch.Vector, t batch.Type, rows int) error {
	if len(given) != 1 {
		return udf.ErrMalformed
	}
	v := &given[0]
	if v.Type.InTexts() != t.InTexts() || (v.Type == double) != (t == double) || v.Len() != rows || v.HasNulls() && len(v.Nulls) != rows {
		return udf.ErrMalformed
	}
	var valid func(i int) bool
	switch v.Type = t; t {
	case boolean:
		valid = func(i int) bool { return v.Ints[i]&^1 == 0 }
	case timestamp:
		valid = func(i int) bool { return validTime(v.Ints[i]) }
	case varchar, document:
		valid = func(i int) bool {
			return len(v.Texts[i]) <= maxText && utf8.ValidString(v.Texts[i]) && (t == varchar || validJSON(v.Texts[i]))
		}
	default:
		return nil
	}
	for i := range rows {
		if !v.IsNull(i) && !valid(i) {
			return fmt.Errorf("it gave a %s that is not %s", t, validValues[t])
		}
	}
	return nil
}

var validValues = [...]string{
	boolean: "0 or 1", timestamp: "within the years 0001 to 9999",
	varchar: "UTF-8 of at most 4 MiB", document: "one valid value of at most 4 MiB",
}

// userCall is NULL wherever an argument is, and is called for the other rows only.
type userCall struct {
	function *plan.Function
	callee   udf.Callee
	arena    *arena
	args     []batch.Vector
	present  []int32
}

func (c *compiler) user(e plan.Expr, nodes []node) (node, error) {
	if err := CheckUser(e, plan.ScalarFunction); err != nil {
		return nil, err
	}
	if c.linker == nil {
		return nil, errors.New("a user's function cannot be called here")
	}
	callee, err := c.linker.Link(e.User)
	u := &userCall{function: e.User, callee: callee, arena: c.arena, args: make([]batch.Vector, len(nodes))}
	return (&call{Expr: e}).strict(nodes, u.run), err
}

func (u *userCall) run(out *batch.Vector, args []*batch.Vector) error {
	present := firstRows(out.Len())
	if out.HasNulls() {
		u.present = u.present[:0]
		for row, null := range out.Nulls {
			if !null {
				u.present = append(u.present, int32(row))
			}
		}
		present = u.present
	}
	for rows := range slices.Chunk(present, callRows) {
		for i, arg := range args {
			u.args[i].Gather(arg, rows)
		}
		given, err := u.callee.Call(udf.Apply, u.args)
		if err == nil {
			err = Accept(given, out.Type, len(rows))
		}
		if err == nil {
			err = u.scatter(out, rows, &given[0])
		}
		if err != nil {
			return Blame(u.function, err)
		}
	}
	return nil
}

func (u *userCall) scatter(out *batch.Vector, rows []int32, from *batch.Vector) (err error) {
	for i, row := range rows {
		switch {
		case from.IsNull(i):
			out.SetNull(int(row))
		case out.Type == double:
			out.Floats[row] = from.Floats[i]
		case !out.Type.InTexts():
			out.Ints[row] = from.Ints[i]
		default:
			if out.Texts[row], err = u.arena.keep(append(u.arena.bytes, from.Texts[i]...)); err != nil {
				return err
			}
		}
	}
	return nil
}
