package exec

import (
	"fmt"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/udf"
	"github.com/weir-stream/weir/query/internal/wasm"
)

// linker finds users' functions for one plan. Those of a module share an instance of it.
type linker struct {
	// memory is nil if the plan is only being checked.
	memory    *operator.Memory
	instances map[sandboxKey]*wasm.Instance
}

type sandboxKey struct {
	module  string
	timeout batch.Duration
	memory  int64
}

func (c *compiler) linker() *linker {
	if c.linked == nil {
		c.linked = &linker{memory: c.env.Memory, instances: map[sandboxKey]*wasm.Instance{}}
	}
	return c.linked
}

func (l *linker) Link(f *plan.Function) (_ udf.Callee, err error) {
	if f.Module == "" {
		native, found := udf.Find(f.Export)
		if !found || !native.Fits(f) {
			return nil, fmt.Errorf("this weir was built without the function %.64s, or with another of that name", f.Export)
		}
		return native.New(), nil
	}
	if l.memory == nil {
		return nil, nil
	}
	key := sandboxKey{f.Module, f.Timeout, f.Memory}
	if l.instances[key] == nil {
		if l.instances[key], err = wasm.NewInstance(f, l.memory); err != nil {
			return nil, err
		}
	}
	return l.instances[key].Callee(f), nil
}
