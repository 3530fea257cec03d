package planner

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/size"
	"github.com/weir-stream/weir/query/internal/sql"
	"github.com/weir-stream/weir/query/internal/udf"
	"github.com/weir-stream/weir/query/internal/wasm"
)

// Define returns the function that a CREATE FUNCTION picks from its module.
func Define(s *sql.Statement, signatures []udf.Signature) (*plan.Function, error) {
	name := strings.ToLower(s.Name.Text)
	if isBuiltIn(name) || !sql.IsPlainCall(name) {
		return nil, sql.Errorf(s.Name.At, "%q is the name of a built-in function, or a keyword: choose another word, and name the module's function with the option export", s.Name.Text)
	}
	export, exportAt, timeout, memory := name, s.Name.At, plan.DefaultTimeout, int64(0)
	for _, option := range s.Options {
		var err error
		switch text := strings.TrimSpace(option.Value); option.Key {
		case "export":
			export, exportAt = strings.ToLower(text), option.ValueAt
		case "timeout":
			if timeout, err = duration(text, batch.Millisecond); err != nil || timeout > wasm.MaxTimeout {
				err = errors.New("give a length of time from 1ms to 1 minute")
			}
		case "memory":
			if memory, err = size.Parse(text); err != nil || memory < 1<<16 || memory > 2<<30 {
				err = errors.New("give a size from 64KB to 2GB")
			}
		default:
			return nil, unknownOption("function", option, "export", "timeout", "memory")
		}
		if err != nil {
			return nil, sql.Errorf(option.ValueAt, "option %s: %v", option.Key, err)
		}
	}
	i := slices.IndexFunc(signatures, func(s udf.Signature) bool { return s.Name == export })
	if i < 0 {
		names := convert(signatures, func(s udf.Signature) string { return s.Name })
		return nil, sql.Errorf(exportAt, "%s has no function %q; it has %.500s", s.Module.Path, export, orElse(strings.Join(names, ", "), "none"))
	}
	f := signatures[i].Function()
	if memory == 0 && f.Stateful() {
		memory = wasm.MaxMemory
	}
	f.Name, f.Module, f.Timeout, f.Memory = name, s.Module.Hash, timeout, cmp.Or(memory, plan.DefaultMemory)
	return f, nil
}
