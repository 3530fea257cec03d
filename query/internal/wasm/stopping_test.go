package wasm

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tetratelabs/wazero"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/machine"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/query/internal/udf"
)

// BenchmarkStopping compares the ways to stop a module that is written in Go, in CPU time.
func BenchmarkStopping(b *testing.B) {
	path := filepath.Join(b.TempDir(), "code.wasm")
	build := exec.Command("go", "build", "-o", path, "../../../integration/wasm/testdata/code")
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	code, err := os.ReadFile(path)
	testenv.Must(b, err)
	began := machine.CPUTime()
	metered := Load(code, "")
	signatures, err := metered.Signatures()
	testenv.Must(b, err)
	b.Logf("%d bytes compile in %v", len(code), machine.CPUTime()-began)
	plain := func(config wazero.RuntimeConfig) *Module {
		ctx, m := context.Background(), *metered
		m.engine = engine{runtime: wazero.NewRuntimeWithConfig(ctx, config)}
		m.engine.compiled, err = m.engine.runtime.CompileModule(ctx, code)
		testenv.Must(b, err)
		testenv.Must(b, provide(ctx, m.engine.runtime, m.engine.compiled))
		return &m
	}
	numbers := udf.Integers(make([]int64, 1024))
	for i := range numbers.Ints {
		numbers.Ints[i] = int64(i)
	}
	for _, way := range []struct {
		name   string
		module *Module
	}{{"none", plain(wazero.NewRuntimeConfig())}, {"fuel", metered}, {"context", plain(wazero.NewRuntimeConfig().WithCloseOnContextDone(true))}} {
		for _, s := range signatures {
			if s.Name != "mix" && s.Name != "collatz" {
				continue
			}
			b.Run(s.Name+"/"+way.name, func(b *testing.B) {
				limits := plan.Function{Timeout: MaxTimeout, Memory: plan.DefaultMemory}
				f := newInstance(way.module, limits, operator.NewMemory(MaxMemory, nil)).Callee(s.Function())
				args := []batch.Vector{numbers, numbers}[:len(s.Args)]
				_, err := f.Call(udf.Apply, args)
				began := machine.CPUTime()
				for b.Loop() && err == nil {
					_, err = f.Call(udf.Apply, args)
				}
				testenv.Must(b, err)
				b.ReportMetric(float64(machine.CPUTime()-began)/float64(b.N*len(numbers.Ints)), "cpu-ns/row")
			})
		}
	}
}
