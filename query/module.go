package query

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/planner"
	"github.com/weir-stream/weir/query/internal/udf"
	"github.com/weir-stream/weir/query/internal/wasm"
)

// Module is a WebAssembly module. Plans that name it can be compiled for as long as anything holds it.
type Module struct{ compiled *wasm.Module }

// LoadModule begins to compile a module, unless this process has it. Unless cache
// is empty, the machine code is kept there, in a folder that is named by the hash.
func LoadModule(code []byte, cache string) *Module { return &Module{wasm.Load(code, cache)} }

// Ready is closed once the module has been compiled, or has been found unfit.
func (m *Module) Ready() <-chan struct{} { return m.compiled.Ready() }

// Err waits until the module is ready, and says why it is unfit, if it is.
func (m *Module) Err() error {
	_, err := m.compiled.Signatures()
	return err
}

// ModuleHash returns the SHA-256, in hex, that a CREATE FUNCTION gives its module, or "" if it gives none.
func (s *Statement) ModuleHash() string { return s.syntax.Module.Hash }

// Function returns what a CREATE FUNCTION defines. It waits until the module is ready.
func (s *Statement) Function(m *Module) (*plan.Function, error) {
	signatures, err := m.compiled.Signatures()
	if err != nil {
		return nil, locate(s.source, s.syntax.Module.At, fmt.Errorf("%s cannot be used: %w", s.syntax.Module.Path, err))
	}
	f, err := planner.Define(s.syntax, signatures)
	if err != nil {
		return nil, locate(s.source, s.syntax.Name.At, err)
	}
	return f, nil
}

// ReadModules reads the file of each CREATE FUNCTION in text, and returns the text with
// a SHA256 after each path, and the files by those hashes. A statement that has
// a SHA256 needs no file. Text that does not parse stays as it is.
func ReadModules(text string) (pinned string, modules map[string][]byte, err error) {
	statements, _ := Parse(text) // Whoever is given the text reports its faults.
	pinned, modules = text, map[string][]byte{}
	for _, s := range slices.Backward(statements) {
		if s.Kind != plan.CreateFunction {
			continue
		}
		named := s.syntax.Module
		code, err := readModule(named.Path)
		switch hash := wasm.Hash(code); {
		case named.Hash != "" && errors.Is(err, os.ErrNotExist):
		case err != nil:
			return "", nil, locate(text, named.At, err)
		case named.Hash == "":
			pinned, modules[hash] = pinned[:named.End]+" SHA256 '"+hash+"'"+pinned[named.End:], code
		case named.Hash != hash:
			return "", nil, locate(text, named.At, fmt.Errorf("the SHA256 of %s is %s, not the one given", named.Path, hash))
		default:
			modules[hash] = code
		}
	}
	return pinned, modules, nil
}

func readModule(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the module: %w", err)
	}
	defer func() { _ = file.Close() }() // Nothing was written.
	code, err := io.ReadAll(io.LimitReader(file, plan.MaxModuleBytes+1))
	if len(code) > plan.MaxModuleBytes && !wasm.IsModule(code) {
		err = fmt.Errorf("%s cannot be used: %w", path, wasm.ErrNoModule)
	} else if len(code) > plan.MaxModuleBytes {
		err = fmt.Errorf("%s is over the limit of %d MiB for a module: import less, or build it with -ldflags=-s", path, plan.MaxModuleBytes>>20)
	}
	return code, err
}

// Natives lists, by name, the users' functions and operators that are built into this program.
func Natives() (functions []*plan.Function) {
	for _, native := range udf.Natives() {
		functions = append(functions, native.Function())
	}
	return functions
}
