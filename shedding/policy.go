package shedding

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Policy sets keep rates. Each node has its own, which may hold state.
type Policy interface {
	// Decide sets the Keep of every point. It may also set each point's Memo, and
	// Loose and Dear in each query's Part. Call it through Round.Step.
	Decide(*Round)
}

// registry only grows, so nodes that share a process cannot disturb each other.
var registry = struct {
	sync.Mutex
	makers map[string]func() Policy
}{makers: map[string]func() Policy{
	"random": func() Policy { return &random{} },
	"themis": func() Policy { return &leveller{} },
	"fair":   func() Policy { return &leveller{prices: &prices{}} },
}}

// Register makes a policy available by name, to nodes and to the simulator. It
// fails if the name is taken.
func Register(name string, maker func() Policy) error {
	if name == "" || maker == nil {
		return errors.New("a shedder needs a name and a function that makes it")
	}
	registry.Lock()
	defer registry.Unlock()
	if registry.makers[name] != nil {
		return fmt.Errorf("a shedder named %q is already registered: choose another name", name)
	}
	registry.makers[name] = maker
	return nil
}

// NewPolicy returns a new policy of a registered name. These are built in:
//
//   - random keeps the same share of everything on the node, whatever its Weight
//     or MinSIC.
//   - themis raises the queries with the lowest SIC until the capacity is used.
//   - fair does too, and has each query lean on the points where SIC is cheapest.
func NewPolicy(name string) (Policy, error) {
	registry.Lock()
	maker := registry.makers[name]
	registry.Unlock()
	if maker == nil {
		return nil, fmt.Errorf("unknown shedder %q: choose one of %s", name, strings.Join(Policies(), ", "))
	}
	return maker(), nil
}

// Policies returns the registered names, sorted.
func Policies() []string {
	registry.Lock()
	defer registry.Unlock()
	return slices.Sorted(maps.Keys(registry.makers))
}

// random is the baseline: one keep rate for everything on the node.
type random struct{ fill filler }

func (p *random) Decide(r *Round) {
	if p.fill.start(r) {
		for i := range p.fill.ramps {
			p.fill.ramps[i].aim(0, 1)
		}
		p.fill.grant(r)
	}
	p.fill.finish(r)
}
