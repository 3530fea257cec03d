package kernel

import (
	"slices"
	"strings"
	"sync"
)

// Native is something that a program has registered with package op. It has an Operator or a Function.
type Native struct {
	// Name is in lower case.
	Name     string
	Operator Definition
	Function Function
}

// Function is a scalar or aggregate function.
type Function interface {
	Describe() (aggregate bool, args []Field, result Field)
	Open() Caller
}

// Caller runs a function for one goroutine at a time. Package query/internal/udf has the verbs.
type Caller = func(verb uint32, in []Column) ([]Column, error)

var registry struct {
	sync.Mutex
	// natives is replaced, and never changed.
	natives []Native
}

func (n Native) compare(name string) int { return strings.Compare(n.Name, name) }

// Register reports false if the name is taken.
func Register(n Native) bool {
	registry.Lock()
	defer registry.Unlock()
	i, taken := slices.BinarySearchFunc(registry.natives, n.Name, Native.compare)
	if !taken {
		registry.natives = slices.Insert(slices.Clone(registry.natives), i, n)
	}
	return !taken
}

// Natives lists all that has been registered, by name. The list must not be changed.
func Natives() []Native {
	registry.Lock()
	defer registry.Unlock()
	return registry.natives
}

// Find returns what is registered under a name, or else the zero Native.
func Find(name string) Native {
	all := Natives()
	if i, found := slices.BinarySearchFunc(all, name, Native.compare); found {
		return all[i]
	}
	return Native{}
}

// SameName reports whether a field may read a column: it ignores letter case and underscores.
func SameName(a, b string) bool {
	return strings.EqualFold(strings.ReplaceAll(a, "_", ""), strings.ReplaceAll(b, "_", ""))
}
