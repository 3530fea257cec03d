package op

import "github.com/weir-stream/weir/internal/kernel"

// definition is an Operator that has been checked. It is a kernel.Definition.
type definition struct {
	specs []kernel.Spec
	opens []func() kernel.Kernel
	err   error
}

func (d *definition) define() *definition { return d }

func (d *definition) Describe() []kernel.Spec { return d.specs }

func (d *definition) Open(stage int) (kernel.Kernel, error) {
	if d.err != nil {
		return nil, d.err
	}
	return d.opens[stage](), nil
}
