package wasm

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/query/internal/udf"
)

// sketch is a module that follows the ABI with no SDK. It has one scalar function f, which runs
// body and then gives reply. Its functions are any import, weir_request, weir_call and helper.
type sketch struct {
	// importing, if set, is a function of WASI from two numbers to one.
	importing    string
	locals       int
	body, helper []byte
	reply        []byte
	description  string
}

const (
	requestAt   = 32 << 10
	replyAt     = 4 << 10
	oneFunction = `{"abi":1,"functions":[{"name":"f","kind":"scalar","args":["BIGINT"],"result":"BIGINT"}]}`
)

func encoded(verb udf.Verb, columns ...batch.Vector) []byte {
	m := udf.Message{Verb: verb, Columns: columns}
	data := udf.Aligned(nil, m.Size())
	m.Encode(data)
	return data
}

func text(s string) batch.Vector { return batch.Vector{Type: batch.Text, Texts: []string{s}} }

func vector(items ...[]byte) []byte {
	return append(appendIndex(nil, uint64(len(items))), slices.Concat(items...)...)
}

func name(s string) []byte { return appendBytes(nil, []byte(s)) }

func i32(n int) []byte { return appendI32Const(nil, n) }

func place(address, length int) []byte {
	// Padded to full length, the digits of a number that is not negative are the same signed or not.
	digits := binary.AppendUvarint(nil, uint64(length)<<32|uint64(address)|1<<62)
	digits[len(digits)-1] &^= 0x40
	return append([]byte{opI64Const}, digits...)
}

func (s sketch) assemble() []byte {
	if s.description == "" {
		s.description = oneFunction
	}
	if s.reply == nil {
		s.reply = encoded(udf.Done, udf.Integers([]int64{42}))
	}
	description, imports, first := encoded(udf.Done, text(s.description)), vector(), byte(0)
	if s.importing != "" {
		imports, first = vector(slices.Concat(name(wasiModule), name(s.importing), []byte{kindFunction, 3})), 1
	}
	function := func(code ...[]byte) []byte {
		return appendBytes(nil, slices.Concat(vector(append(appendIndex(nil, uint64(s.locals)), typeI32)), slices.Concat(code...), []byte{opEnd}))
	}
	segment := func(at int, data []byte) []byte {
		return slices.Concat([]byte{0}, i32(at), []byte{opEnd}, appendBytes(nil, data))
	}
	const typeI64, opI32Load, opI32Eqz = 0x7e, 0x28, 0x45
	module := []byte(header)
	for id, section := range [][]byte{
		typeSection: vector([]byte{typeFunction, 1, typeI32, 1, typeI32}, []byte{typeFunction, 1, typeI32, 1, typeI64},
			[]byte{typeFunction, 1, typeI32, 0}, []byte{typeFunction, 2, typeI32, typeI32, 1, typeI32}),
		importSection:   imports,
		functionSection: {3, 0, 1, 2},
		memorySection:   {1, 0, 64},
		exportSection: vector(append(name("memory"), 2, 0),
			append(name(requestExport), kindFunction, first), append(name(callExport), kindFunction, first+1)),
		codeSection: vector(function(i32(requestAt)),
			function(i32(requestAt), []byte{opI32Load, 2, 0, opI32Eqz, opIf, typeEmpty}, place(0, len(description)), []byte{opReturn, opEnd},
				s.body, place(replyAt, len(s.reply))),
			function(s.helper)),
		dataSection: vector(segment(0, description), segment(replyAt, s.reply)),
	} {
		if section != nil {
			module = appendBytes(append(module, byte(id)), section)
		}
	}
	return module
}

// link returns a module's function under a limit of 16 MB.
func link(t testing.TB, code []byte, account *operator.Memory) udf.Callee {
	t.Helper()
	m := Load(code, "")
	signatures, err := m.Signatures()
	if err != nil {
		t.Fatal(err)
	}
	f := signatures[0].Function()
	f.Module, f.Timeout, f.Memory = Hash(code), MaxTimeout, 16<<20
	return newInstance(m, *f, account).Callee(f)
}

func apply(c udf.Callee) ([]batch.Vector, error) {
	return c.Call(udf.Apply, []batch.Vector{udf.Integers([]int64{21})})
}
