package plan

import (
	"cmp"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/kernel"
)

// UserPrefix and the name of a user's function are the Func of a call to it, which no built-in function can then have.
const UserPrefix = "user "

// The limits of WebAssembly modules.
const (
	MaxModuleBytes = 12 << 20
	// DefaultTimeout and DefaultMemory are also the most that another site's function gets.
	DefaultTimeout = batch.Second
	DefaultMemory  = 128 << 20
)

// FunctionKind says where a query may call a user's function.
type FunctionKind string

// The kinds of function.
const (
	ScalarFunction    FunctionKind = "scalar"
	AggregateFunction FunctionKind = "aggregate"
	OperatorFunction  FunctionKind = "operator"
)

// Function is a user's code, as a plan calls it.
type Function struct {
	// Name is the function's in SQL, and Export the one that its code is registered under.
	Name   string       `json:"name"`
	Export string       `json:"export"`
	Kind   FunctionKind `json:"kind"`
	// Args and Result are those of a scalar or aggregate function.
	Args   []batch.Type `json:"args,omitempty"`
	Result batch.Type   `json:"result,omitempty"`
	// Stages are those of an operator.
	Stages []kernel.Spec `json:"stages,omitempty"`
	// Module is the SHA-256 of a WebAssembly module, in hex, or empty for code that is built into the program.
	Module string `json:"module,omitempty"`
	// Timeout limits one call of a module, and Memory the bytes of one instance.
	Timeout batch.Duration `json:"timeout,omitempty"`
	Memory  int64          `json:"memory,omitempty"`
}

// Stateful reports whether f is an operator that has state.
func (f *Function) Stateful() bool {
	return slices.ContainsFunc(f.Stages, func(s kernel.Spec) bool { return s.Stateful })
}

// LimitAsGuest holds a function of another site's fragment to the default limits.
func (f *Function) LimitAsGuest() {
	f.Timeout, f.Memory = min(f.Timeout, DefaultTimeout), min(f.Memory, DefaultMemory)
}

// Bars reports whether f may not run beside a table. An OperatorCatalog decides on native operators.
func (s Schema) Bars(f *Function) bool {
	return f.Module != "" && s.NoModules || f.Module == "" && f.Kind != OperatorFunction && s.NoNatives
}

// FunctionCatalog is a Catalog that has functions from CREATE FUNCTION.
type FunctionCatalog interface {
	// Function takes a name in lower case, and returns nil if there is no such function.
	Function(name string) *Function
	// AllFunctions lists them, in no order.
	AllFunctions() []*Function
}

// Functions returns the user's function of each call in e.
func (e *Expr) Functions() []*Function {
	var found []*Function
	for pending := []*Expr{e}; len(pending) > 0; {
		e, pending = pending[len(pending)-1], pending[:len(pending)-1]
		if e == nil {
			continue
		}
		if e.User != nil {
			found = append(found, e.User)
		}
		for i := range e.Args {
			pending = append(pending, &e.Args[i])
		}
	}
	return found
}

func functionsOf(exprs []Expr) []*Function { return (&Expr{Args: exprs}).Functions() }

// Functions returns the user's function of the call, and of each call within it.
func (c *AggregateCall) Functions() []*Function {
	return append((&Expr{User: c.User, Args: c.Args}).Functions(), c.Filter.Functions()...)
}

// Functions returns the user's function of each call in n and below it.
func (n *Node) Functions() []*Function {
	if n == nil {
		return nil
	}
	found := n.Filter.Functions()
	if n.Sample != nil {
		found = append(found, functionsOf(n.Sample.Keys)...)
	}
	if n.Project != nil {
		found = append(found, functionsOf(n.Project.Exprs)...)
	}
	if n.Unnest != nil {
		found = append(found, n.Unnest.Array.Functions()...)
	}
	if n.Aggregate != nil {
		found = append(found, functionsOf(n.Aggregate.Keys)...)
		for i := range n.Aggregate.Calls {
			found = append(found, n.Aggregate.Calls[i].Functions()...)
		}
	}
	if n.Over != nil {
		for i := range n.Over.Calls {
			found = append(found, n.Over.Calls[i].Functions()...)
		}
	}
	if p := n.Process; p != nil {
		native := &Function{Name: p.Name, Export: p.Name, Kind: OperatorFunction, Stages: []kernel.Spec{{Stateful: p.State != nil}}}
		found = append(found, cmp.Or(p.User, native))
	}
	if n.Join != nil {
		found = append(found, n.Join.On.Functions()...)
	}
	for _, input := range n.Inputs {
		found = append(found, input.Functions()...)
	}
	return found
}

// Functions returns the user's function of each call in f.
func (f *Fragment) Functions() []*Function { return f.Root.Functions() }

// Functions returns the user's function of each call in q, which may be nil.
func (q *Query) Functions() []*Function {
	if q == nil {
		return nil
	}
	found := q.Home.Functions()
	for i := range q.Fragments {
		found = append(found, q.Fragments[i].Functions()...)
	}
	return found
}

// Modules returns the hash of each module that some functions are in, once.
func Modules(functions []*Function) []string {
	var hashes []string
	for _, f := range functions {
		if f.Module != "" {
			hashes = append(hashes, f.Module)
		}
	}
	slices.Sort(hashes)
	return slices.Compact(hashes)
}
