package wasm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/udf"
)

// The limits of an instance.
const (
	MaxTimeout = batch.Minute
	// MaxMemory keeps every address a positive 32-bit number.
	MaxMemory = 2<<30 - 1<<16
	// startTimeout is the least time that a module has to start.
	startTimeout = 10 * time.Second
)

// The functions that a module exports.
const (
	requestExport = "weir_request"
	callExport    = "weir_call"
)

// Instance is a module with a memory of its own. It starts at its first call.
type Instance struct {
	module  *Module
	timeout time.Duration
	// keepsStacks saves some microseconds a call. A machine stack never shrinks and
	// cannot be charged for, so code that may be a guest's gets a new one each time.
	keepsStacks bool
	// Nothing below refers to the Instance, so that it can be collected.
	sandbox       *sandbox
	ctx           context.Context
	running       api.Module
	request, call api.Function
	stack         [1]uint64
	err           error
}

// NewInstance returns an instance of f's module, which must have been loaded, within f's limits.
func NewInstance(f *plan.Function, account *operator.Memory) (*Instance, error) {
	m, err := moduleOf(f)
	if err != nil {
		return nil, err
	}
	return newInstance(m, *f, account), nil
}

func newInstance(m *Module, f plan.Function, account *operator.Memory) *Instance {
	s := &sandbox{account: account, maxMemory: min(f.Memory, MaxMemory), random: rand.NewChaCha8([32]byte{})}
	return &Instance{module: m, timeout: min(f.Timeout, MaxTimeout).Std(), sandbox: s, ctx: s.context()}
}

func (in *Instance) start() (err error) {
	s, e := in.sandbox, in.module.engine
	if err := cmp.Or(s.charge(in.module.needs.tables), s.grow(in.module.needs.memory)); err != nil {
		return err
	}
	s.enter(max(in.timeout, startTimeout))
	running, err := e.runtime.InstantiateModule(in.ctx, e.compiled, wazero.NewModuleConfig().WithName("").WithStartFunctions())
	if err = s.leave(err); err != nil {
		return fmt.Errorf("it did not start: %w", err)
	}
	in.running = running
	runtime.AddCleanup(in, stop, running)
	in.request, in.call = in.export(requestExport, api.ValueTypeI32), in.export(callExport, api.ValueTypeI64)
	if in.request == nil || in.call == nil || running.ExportedMemory("memory") == nil {
		return fmt.Errorf("it does not export memory, %s and %s: a Go program's main must call weir.Main", requestExport, callExport)
	}
	entry, isProgram := running.ExportedFunction("_initialize"), false
	if entry == nil {
		entry, isProgram = running.ExportedFunction("_start"), true
	}
	if entry == nil {
		return nil
	}
	s.enter(max(in.timeout, startTimeout))
	_, err = entry.Call(in.ctx)
	if isProgram && errors.Is(err, errReady) {
		err = nil
	}
	if err = s.leave(err); err != nil {
		return fmt.Errorf("it did not start: %w", err)
	}
	return nil
}

func stop(m api.Module) { _ = m.Close(context.Background()) } // It has no files to close.

func (in *Instance) export(name string, result api.ValueType) api.Function {
	f := in.running.ExportedFunction(name)
	if f == nil || !slices.Equal(f.Definition().ParamTypes(), []api.ValueType{api.ValueTypeI32}) ||
		!slices.Equal(f.Definition().ResultTypes(), []api.ValueType{result}) {
		return nil
	}
	return f
}

// kill ends an instance, and gives its memory back.
func (in *Instance) kill(why error) error {
	if in.err != nil {
		return in.err
	}
	if in.err = why; in.running != nil {
		stop(in.running)
	}
	in.sandbox.refund()
	in.sandbox.memory, in.running, in.request, in.call = nil, nil, nil, nil
	return why
}

// locate starts the instance if it has not been, and returns a function's place in its module.
func (in *Instance) locate(f *plan.Function) (uint32, error) {
	signatures, err := in.module.Signatures()
	index := slices.IndexFunc(signatures, func(s udf.Signature) bool { return s.Fits(f) })
	switch {
	case err != nil:
		return 0, fmt.Errorf("its module cannot be used: %w", err)
	case index < 0:
		return 0, errors.New("its module has no such function")
	case in.running == nil && in.err == nil:
		if err := in.start(); err != nil {
			return 0, in.kill(err)
		}
	}
	return uint32(index), in.err
}

// reply is a copy of one, since the module may change its own.
type reply struct {
	udf.Message
	data    []byte
	longest int
}

func (r *reply) text() (string, error) {
	if len(r.Columns) != 1 || len(r.Columns[0].Texts) != 1 {
		return "", udf.ErrMalformed
	}
	return r.Columns[0].Texts[0], nil
}

func (in *Instance) exchange(request *udf.Message, into *reply) error {
	if in.err != nil {
		return in.err
	}
	in.sandbox.enter(in.timeout)
	data, err := in.send(request)
	// Each text in a reply takes at least 4 bytes there, and 16 more once it is read.
	if err = in.sandbox.leave(err); err == nil && len(data) > into.longest {
		err = in.sandbox.charge(5 * int64(len(data)-into.longest))
		into.longest = len(data)
	}
	if err == nil {
		err = into.take(data)
	}
	if runtime.KeepAlive(in); err != nil {
		return in.kill(err)
	}
	if !in.keepsStacks {
		in.request, in.call = in.running.ExportedFunction(requestExport), in.running.ExportedFunction(callExport)
	}
	return nil
}

// send returns a view of the reply in the module's memory.
func (in *Instance) send(request *udf.Message) ([]byte, error) {
	size := request.Size()
	if size > udf.MaxMessage {
		return nil, fmt.Errorf("one batch of its input is over the limit of %d MiB: lower the table's block_rows", udf.MaxMessage>>20)
	}
	in.stack[0] = uint64(size)
	if err := in.request.CallWithStack(in.ctx, in.stack[:]); err != nil {
		return nil, err
	}
	buffer, ok := in.running.Memory().Read(uint32(in.stack[0]), uint32(size))
	if !ok {
		return nil, errors.New("its buffer for requests lies outside its memory")
	}
	request.Encode(buffer)
	in.stack[0] = uint64(size)
	if err := in.call.CallWithStack(in.ctx, in.stack[:]); err != nil {
		return nil, err
	}
	data, ok := in.running.Memory().Read(uint32(in.stack[0]), uint32(in.stack[0]>>32))
	if !ok {
		return nil, errors.New("its reply lies outside its memory")
	}
	return data, nil
}

func (r *reply) take(data []byte) error {
	if len(data) > udf.MaxMessage {
		return fmt.Errorf("its reply to one batch is over the limit of %d MiB", udf.MaxMessage>>20)
	}
	r.data = udf.Aligned(r.data, len(data))
	copy(r.data, data)
	if err := r.Decode(r.data); err != nil || r.Verb == udf.Done {
		return err
	}
	words, err := r.text()
	if err != nil || r.Verb != udf.Failed {
		return udf.ErrMalformed
	}
	return errors.New(quoted(words))
}

// callee is one function of an instance.
type callee struct {
	instance *Instance
	function *plan.Function
	located  bool
	request  udf.Message
	reply    reply
}

// Callee returns a function of the instance's module.
func (in *Instance) Callee(f *plan.Function) udf.Callee { return &callee{instance: in, function: f} }

func (c *callee) Call(verb udf.Verb, in []batch.Vector) (_ []batch.Vector, err error) {
	if !c.located {
		if c.request.Function, err = c.instance.locate(c.function); err != nil {
			return nil, err
		}
		c.located = true
	}
	c.request.Verb, c.request.Columns = verb, in
	if err := c.instance.exchange(&c.request, &c.reply); err != nil {
		return nil, err
	}
	return c.reply.Columns, nil
}
