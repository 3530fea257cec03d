package wasm

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/kernel"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/udf"
)

func forEver(body ...[]byte) []byte {
	return slices.Concat([]byte{opLoop, typeEmpty}, slices.Concat(body...), []byte{opBr, 0, opEnd})
}

func TestAModuleNeedsNoSDK(t *testing.T) {
	account := operator.NewMemory(1<<30, nil)
	out, err := apply(link(t, sketch{}.assemble(), account))
	if err != nil || len(out) != 1 || !slices.Equal(out[0].Ints, []int64{42}) || account.Used()>>20 != 4 {
		t.Fatalf("got %v, %v, with %d bytes charged", out, err, account.Used())
	}
}

func TestFaultsEndAnInstance(t *testing.T) {
	const helper, tooLong = 2, "one call ran for more than 20ms"
	descend := []byte{opLocalGet, 0, opI32Const, 1, opI32Sub, opCall, helper}
	eat := forEver(i32(16), []byte{opMemoryGrow, 0, opDrop})
	for name, c := range map[string]struct {
		sketch
		account int64
		want    string
	}{
		"loop":       {sketch: sketch{body: forEver()}, want: tooLong},
		"huge fills": {sketch: sketch{body: forEver(i32(0), i32(0), i32(4<<20), []byte{opPrefix, opMemoryFill, 0})}, want: tooLong},
		"host calls": {sketch: sketch{importing: "random_get", body: forEver(i32(0), i32(4<<20), []byte{opCall, 0, opDrop})}, want: tooLong},
		"jumps as Go makes them": {sketch: sketch{locals: 1, body: slices.Concat(
			[]byte{opLoop, typeEmpty, opBlock, typeEmpty, opBlock, typeEmpty, opLocalGet, next, opBrTable, 2, 0, 1, 1, opEnd},
			jump(i32(1), next, 1), []byte{opEnd}, jump(i32(0), next, 0), []byte{opEnd},
		)}, want: tooLong},
		"a tree of calls with no loop": {sketch: sketch{
			body: append(i32(60), opCall, helper), helper: slices.Concat([]byte{opLocalGet, 0, opIf, typeEmpty}, descend, descend, []byte{opEnd}),
		}, want: tooLong},
		"its own memory limit":    {sketch: sketch{body: eat}, want: "more than its 16MB of memory"},
		"its query's":             {sketch: sketch{body: eat}, account: 8 << 20, want: "outgrew its memory limit of 8 MiB"},
		"too large to start":      {account: 1 << 20, want: "outgrew its memory limit"},
		"a trap":                  {sketch: sketch{body: []byte{opUnreachable}}, want: "unreachable"},
		"a reply out of bounds":   {sketch: sketch{body: append(place(4<<20-8, 16), opReturn)}, want: "outside its memory"},
		"a reply that is cut":     {sketch: sketch{reply: encoded(udf.Done, text("abc"))[:28]}, want: "malformed"},
		"words that move cursors": {sketch: sketch{reply: encoded(udf.Failed, text("no\x1b[2Jgood"))}, want: "no [2Jgood"},
	} {
		t.Run(name, func(t *testing.T) {
			if c.account == 0 {
				c.account = 1 << 30
			}
			account := operator.NewMemory(c.account, nil)
			f := link(t, c.assemble(), account)
			if c.want == tooLong {
				f.(*callee).instance.timeout = 20 * time.Millisecond
			}
			for range 2 {
				if _, err := apply(f); err == nil || !strings.Contains(err.Error(), c.want) {
					t.Fatalf("got %v, want %q", err, c.want)
				}
			}
			if account.Used() != 0 {
				t.Errorf("%d bytes are still charged", account.Used())
			}
		})
	}
}

// The module loops until a collection has been made, which needs it to return to Go.
func TestARunawayModuleLetsTheCollectorRun(t *testing.T) {
	const entered, released, opI32Load, opI32Store, opI32Eqz = 1 << 20, 1<<20 + 4, 0x28, 0x36, 0x45
	body := slices.Concat(i32(entered), i32(1), []byte{opI32Store, 2, 0, opLoop, typeEmpty}, i32(released), []byte{opI32Load, 2, 0, opI32Eqz, opBrIf, 0, opEnd})
	f := link(t, sketch{body: body}.assemble(), operator.NewMemory(1<<30, nil)).(*callee)
	if _, err := f.instance.locate(f.function); err != nil {
		t.Fatal(err)
	}
	memory := f.instance.sandbox.memory
	flag := func(at int) *atomic.Int32 { return (*atomic.Int32)(unsafe.Pointer(&memory[at])) }
	go func() {
		for flag(entered).Load() == 0 {
			time.Sleep(time.Millisecond)
		}
		runtime.GC()
		flag(released).Store(1)
	}()
	if _, err := apply(f); err != nil {
		t.Fatal(err)
	}
}

func TestUnfitModulesAreRefused(t *testing.T) {
	for want, code := range map[string][]byte{
		"not a WebAssembly module":     []byte("\x7fELF"),
		"not well-formed":              sketch{body: append(i32(1<<30), opGlobalSet, 0)}.assemble(), // the fuel
		"without SIMD":                 sketch{body: []byte{0xfd, 0x0c}}.assemble(),
		"it is not valid":              sketch{body: []byte{opDrop}}.assemble(),
		"too many variables":           sketch{locals: 10000, body: bytes.Repeat([]byte{opBlock, typeEmpty, opEnd}, 1000)}.assemble(),
		"may import only":              bytes.Replace(sketch{importing: "random_get"}.assemble(), []byte("wasi_snap"), []byte("evil_snap"), 1),
		"with the wrong signature":     sketch{importing: "fd_write"}.assemble(),
		"must call weir.Main":          bytes.Replace(sketch{}.assemble(), []byte(callExport), []byte("weir_cell"), 1),
		"version 2 of the ABI":         sketch{description: `{"abi":2,"functions":{}}`}.assemble(),
		"must take from 1 to":          sketch{description: `{"abi":1,"functions":[{"name":"f","kind":"scalar","result":"BIGINT"}]}`}.assemble(),
		"its description is malformed": sketch{description: `{"abi":1,`}.assemble(),
	} {
		if _, err := Load(code, "").Signatures(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAModuleIsCompiledOnceAndFreed(t *testing.T) {
	code, cache := sketch{body: []byte{opNop, opNop, opNop}}.assemble(), t.TempDir()
	f := &plan.Function{Module: Hash(code)}
	for round := range 2 {
		m := Load(code, cache)
		if _, err := m.Signatures(); err != nil || Load(code, cache) != m {
			t.Fatalf("round %d: %v, or it was compiled twice", round, err)
		}
		files, _ := filepath.Glob(filepath.Join(cache, f.Module, "*", "*"))
		for _, file := range files {
			// The next round must get past a damaged cache.
			if err := os.Truncate(file, 40); err != nil {
				t.Fatal(err)
			}
		}
		if compiles := runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64"; round == 0 && compiles && len(files) == 0 {
			t.Error("nothing was cached")
		}
		for _, err := moduleOf(f); err == nil; _, err = moduleOf(f) {
			time.Sleep(time.Millisecond)
			runtime.GC()
			runtime.GC()
		}
	}
}

func FuzzModule(f *testing.F) {
	f.Add(sketch{importing: "random_get", body: forEver(i32(0), i32(0), i32(900), []byte{opPrefix, opMemoryFill, 0})}.assemble())
	f.Add(sketch{locals: 3, body: maze(rand.New(rand.NewPCG(1, 2)))}.assemble())
	f.Fuzz(func(_ *testing.T, code []byte) {
		if metered, _, err := meter(code); err == nil {
			e, _ := newEngine(metered, "")
			e.close()
		}
	})
}

func FuzzReply(f *testing.F) {
	one := udf.Integers([]int64{1})
	zero := udf.Integers([]int64{0})
	f.Add(encoded(udf.Done, one, zero, zero, zero, one, batch.Vector{Type: batch.Text, Texts: []string{"a"}, Nulls: []bool{true}}))
	f.Add(encoded(udf.Failed, text("why")))
	f.Add(encoded(udf.Done, text(oneFunction)))
	f.Fuzz(func(t *testing.T, data []byte) {
		k := guestKernel{spec: kernel.Spec{Out: []kernel.Field{{Type: "VARCHAR"}}}}
		if k.reply.take(data) != nil {
			return
		}
		again := udf.Message{}
		if err := again.Decode(encoded(udf.Done, k.reply.Columns...)); err != nil || again.Size() != k.reply.Size() {
			t.Fatalf("what was read does not survive being written: %v", err)
		}
		if description, err := k.reply.text(); err == nil {
			_, _ = readDescription(description)
		}
		c := kernel.Call{Rows: []int32{0, 1}}
		if k.readResults(&c, k.reply.Columns) == nil && (c.Done > len(c.Rows) || len(c.Out) != 1) {
			t.Fatalf("it took %+v", c)
		}
	})
}
