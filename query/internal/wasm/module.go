// Package wasm runs users' functions and operators as WebAssembly, on wazero.
//
// A module is not trusted. It has no clock, randomness, file or socket, its
// memory is charged to its query, and a call that runs too long is stopped. It
// returns to Go every millisecond or so, and so holds up no other goroutine. After
// any failure an instance is dead, and gives the same error again.
//
// A process compiles a module once, and finds it by its hash for as long as anything
// holds it. Modules and instances are freed when they are garbage. A Module is safe
// for concurrent use, and an Instance serves one goroutine at a time.
package wasm

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/udf"
)

// Module is one that has been compiled, or soon will be.
type Module struct {
	hash string
	// The rest is set before ready is closed.
	ready      chan struct{}
	err        error
	engine     engine
	needs      needs
	signatures []udf.Signature
}

type engine struct {
	cache    wazero.CompilationCache
	runtime  wazero.Runtime
	compiled wazero.CompiledModule
}

// loaded holds no module alive. Being keyed by content, it is the same for all nodes of a process.
var loaded = struct {
	sync.Mutex
	byHash map[string]weak.Pointer[Module]
}{byHash: map[string]weak.Pointer[Module]{}}

// Hash returns the name of a module in plans.
func Hash(code []byte) string {
	sum := sha256.Sum256(code)
	return hex.EncodeToString(sum[:])
}

// Load returns a module, which it begins to compile unless this process has it.
// Machine code is kept in a folder within cache, named by the hash, unless cache is empty.
func Load(code []byte, cache string) *Module {
	hash := Hash(code)
	loaded.Lock()
	defer loaded.Unlock()
	if m := loaded.byHash[hash].Value(); m != nil {
		return m
	}
	m := &Module{hash: hash, ready: make(chan struct{})}
	loaded.byHash[hash] = weak.Make(m)
	go func() {
		defer close(m.ready)
		if m.err = m.compile(code, cache); m.err == nil {
			m.err = m.describe()
		}
		runtime.AddCleanup(m, func(e engine) { forget(hash, e) }, m.engine)
	}()
	return m
}

func moduleOf(f *plan.Function) (*Module, error) {
	loaded.Lock()
	defer loaded.Unlock()
	if m := loaded.byHash[f.Module].Value(); m != nil {
		return m, nil
	}
	return nil, fmt.Errorf("this node does not have the module of function %.64s", f.Name)
}

func forget(hash string, e engine) {
	e.close()
	loaded.Lock()
	defer loaded.Unlock()
	if loaded.byHash[hash].Value() == nil {
		delete(loaded.byHash, hash)
	}
}

// Ready is closed once the module has been compiled, or has been found unfit.
func (m *Module) Ready() <-chan struct{} { return m.ready }

// Signatures waits until the module is ready, and returns what is in it.
func (m *Module) Signatures() ([]udf.Signature, error) {
	<-m.ready
	return m.signatures, m.err
}

func (m *Module) compile(code []byte, cache string) (err error) {
	if len(code) > plan.MaxModuleBytes {
		return fmt.Errorf("it is over the limit of %d MiB", plan.MaxModuleBytes>>20)
	}
	if code, m.needs, err = meter(code); err != nil {
		return err
	}
	if cache != "" {
		folder := filepath.Join(cache, m.hash)
		if m.engine, err = newEngine(code, folder); err == nil {
			return nil
		}
		// The fault may be that of a damaged cache or a full disk.
		_ = os.RemoveAll(folder)
	}
	if m.engine, err = newEngine(code, ""); err != nil {
		return errors.New("it is not valid: " + quoted(err.Error()))
	}
	return nil
}

func newEngine(code []byte, folder string) (e engine, err error) {
	defer func() {
		if bug := recover(); bug != nil {
			err = fmt.Errorf("the compiler cannot take it: %v", bug)
		}
		if err != nil {
			e.close()
			e = engine{}
		}
	}()
	ctx := context.Background()
	config := wazero.NewRuntimeConfig().WithCoreFeatures(api.CoreFeaturesV2 &^ api.CoreFeatureSIMD).WithDebugInfoEnabled(false)
	if folder != "" {
		if e.cache, err = wazero.NewCompilationCacheWithDir(folder); err != nil {
			return e, err
		}
		config = config.WithCompilationCache(e.cache)
	}
	e.runtime = wazero.NewRuntimeWithConfig(ctx, config)
	if e.compiled, err = e.runtime.CompileModule(ctx, code); err != nil {
		return e, err
	}
	return e, provide(ctx, e.runtime, e.compiled)
}

// close ignores errors, since nothing is left to do about them.
func (e engine) close() {
	if e.runtime != nil {
		_ = e.runtime.Close(context.Background())
	}
	if e.cache != nil {
		_ = e.cache.Close(context.Background())
	}
}

func (m *Module) describe() error {
	in := newInstance(m, plan.Function{Timeout: plan.DefaultTimeout, Memory: plan.DefaultMemory}, operator.NewMemory(MaxMemory, nil))
	defer func() { _ = in.kill(errors.New("it has been described")) }() // It only returns that error.
	if err := in.start(); err != nil {
		return err
	}
	var reply reply
	if err := in.exchange(&udf.Message{Verb: udf.Describe, Function: udf.Version}, &reply); err != nil {
		return err
	}
	text, err := reply.text()
	if err == nil {
		m.signatures, err = readDescription(text)
	}
	return err
}

var validName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,63}$`)

func readDescription(text string) ([]udf.Signature, error) {
	const longest = 1 << 20
	var description struct {
		ABI       int             `json:"abi"`
		Functions []udf.Signature `json:"functions"`
	}
	if len(text) > longest {
		return nil, fmt.Errorf("its description is over the limit of %d MiB", longest>>20)
	}
	err := json.Unmarshal([]byte(text), &description)
	switch {
	case description.ABI > udf.Version:
		return nil, fmt.Errorf("it follows version %d of the ABI, and this weir version %d: upgrade weir", description.ABI, udf.Version)
	case err != nil:
		return nil, errors.New("its description is malformed: " + quoted(err.Error()))
	case description.ABI < 1:
		return nil, errors.New("its description names no version of the ABI")
	}
	for i, s := range description.Functions {
		if !validName.MatchString(s.Name) || slices.ContainsFunc(description.Functions[:i], func(o udf.Signature) bool { return o.Name == s.Name }) {
			return nil, fmt.Errorf("it describes %.64q twice, or by a name that is not up to 64 small letters, digits and underscores", s.Name)
		}
		if err := s.Check(); err != nil {
			return nil, err
		}
	}
	return description.Functions, nil
}
