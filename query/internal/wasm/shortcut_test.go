package wasm

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tetratelabs/wazero"

	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/testenv"
)

const (
	next, trail, turns = 1, 2, 3
	// answerAt is where the number in a sketch's reply lies.
	answerAt = replyAt + 24
)

func jump(value []byte, local, label byte) []byte {
	return slices.Concat(value, []byte{opLocalSet, local, opBr, label})
}

// maze returns code in the form that Go gives it, or nearly, whose answer depends on the path that it takes.
func maze(r *rand.Rand) []byte {
	const opI32Add, opI32Mul, opI32And, opI32GtS, opI32Store = 0x6a, 0x6c, 0x71, 0x4a, 0x36
	blocks := 1 + r.IntN(6)
	code := slices.Concat([]byte{opBlock, typeEmpty, opLoop, typeEmpty}, bytes.Repeat([]byte{opBlock, typeEmpty}, blocks),
		[]byte{opLocalGet, next, opBrTable, 8})
	for range 8 + 1 {
		code = append(code, byte(r.IntN(blocks)))
	}
	for loop := byte(blocks); loop > 0; {
		loop--
		code = slices.Concat(code, []byte{opEnd, opLocalGet, trail}, i32(31), []byte{opI32Mul}, i32(r.IntN(1000)), []byte{opI32Add, opLocalSet, trail},
			[]byte{opLocalGet, turns}, i32(1), []byte{opI32Add, opLocalTee, turns}, i32(50), []byte{opI32GtS, opBrIf, loop + 1})
		value, local, label := i32(r.IntN(10)), byte(next), loop+2
		inner := []byte{opBlock, typeEmpty}
		switch r.IntN(12) {
		case 0:
			value = []byte{opI32Const, 0x7f}
		case 1:
			local = trail
		case 2:
			label = 1
		case 3:
			inner[0] = opLoop
		}
		code = slices.Concat(code, inner, []byte{opLocalGet, trail}, i32(1<<r.IntN(8)), []byte{opI32And, opIf, typeEmpty},
			jump(value, local, label), []byte{opEnd, opEnd})
	}
	return slices.Concat(code, jump(i32(r.IntN(8)), next, 0), []byte{opEnd, opEnd}, i32(answerAt), []byte{opLocalGet, trail, opI32Store, 2, 0})
}

func TestShortcutsChangeNoResult(t *testing.T) {
	ctx, r := t.Context(), rand.New(rand.NewPCG(1, 2))
	plain := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfigInterpreter())
	defer func() { testenv.Must(t, plain.Close(ctx)) }()
	shortened := 0
	for range 200 {
		body := maze(r)
		c, jumps := code{reader: reader{data: append(body, opEnd)}}, shortcuts{}
		for c.more() {
			in := c.next()
			if _, found := jumps.follow(in, c.depth); found {
				shortened++
			}
		}
		module := sketch{locals: 3, body: body}.assemble()
		original, err := plain.Instantiate(ctx, module)
		testenv.Must(t, err)
		original.Memory().WriteByte(requestAt, 1)
		_, err = original.ExportedFunction(callExport).Call(ctx, 0)
		testenv.Must(t, err)
		want, _ := original.Memory().ReadUint64Le(answerAt)
		testenv.Must(t, original.Close(ctx))
		if got, err := apply(link(t, module, operator.NewMemory(1<<30, nil))); err != nil || uint64(got[0].Ints[0]) != want {
			t.Fatalf("%x gives %v and %v, want %d", body, got, err, want)
		}
	}
	if shortened < 100 {
		t.Errorf("only %d jumps were shortened", shortened)
	}
}
