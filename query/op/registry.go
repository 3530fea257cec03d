package op

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/kernel"
)

// Register lets queries in this program call an operator by a name, in any letter
// case. Call it from an init function, or before any node starts. It panics if
// the name is taken or is no SQL word, or if the operator's types cannot be used.
func Register(name string, operator Operator) {
	d := operator.define()
	register(kernel.Native{Name: name, Operator: d}, d.err)
}

// RegisterFunction is [Register] for a scalar or aggregate function. If a built-in
// function has the name too, this program refuses queries that call it. A module
// can still give the function under another name.
func RegisterFunction(name string, f Function) {
	described := f.describe()
	register(kernel.Native{Name: name, Function: described}, described.err)
}

// register panics if the name cannot be used, or with err, which says why the rest cannot.
func register(n kernel.Native, err error) {
	switch n.Name = strings.ToLower(n.Name); {
	case !isWord(n.Name):
		err = errors.New("a name is up to 64 letters, digits and underscores, and does not start with a digit")
	case n.Operator != nil && slices.Contains([]string{"tumble", "hop", "session", "unnest", "table", "lateral"}, n.Name):
		err = errors.New("SQL has that name already")
	case err == nil && !kernel.Register(n):
		err = errors.New("another operator or function has that name")
	}
	if err != nil {
		panic(fmt.Sprintf("op: cannot register %q: %v", n.Name, err))
	}
}

func isWord(name string) bool {
	const digits = "0123456789"
	return name != "" && len(name) <= 64 && !strings.Contains(digits, name[:1]) && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz_"+digits) == ""
}
