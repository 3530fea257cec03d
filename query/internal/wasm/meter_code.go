package wasm

// The instructions that the rewriter tells apart.
const (
	opUnreachable  = 0x00
	opNop          = 0x01
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opElse         = 0x05
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opReturn       = 0x0f
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1a
	opSelect       = 0x1b
	opTypedSelect  = 0x1c
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opFirstLoad    = 0x28
	opLastStore    = 0x3e
	opMemorySize   = 0x3f
	opMemoryGrow   = 0x40
	opI32Const     = 0x41
	opI64Const     = 0x42
	opF32Const     = 0x43
	opF64Const     = 0x44
	opFirstNumeric = 0x45
	opI32LtS       = 0x48
	opI32Sub       = 0x6b
	opI32ShrU      = 0x76
	opLastNumeric  = 0xc4
	opPrefix       = 0xfc

	// These follow opPrefix.
	opLastSaturating = 7
	opMemoryInit     = 8
	opDataDrop       = 9
	opMemoryCopy     = 10
	opMemoryFill     = 11
)

// instruction is what the rewriter needs to know of one.
type instruction struct {
	op byte
	// text is all of it.
	text []byte
	// leaves says that it may end the function, and bulk that its time grows with the number on top of the stack.
	leaves, bulk bool
}

// operand returns the bits of the instruction's first number.
func (in instruction) operand() uint64 {
	r := reader{data: in.text[1:]}
	return r.index()
}

// joins counts the branches and calls that an instruction comes to.
func (in instruction) joins() uint64 {
	switch {
	case in.op == opBrTable:
		return uint64(len(in.text))
	case in.op >= opBlock && in.op <= opCallIndirect, in.op == opMemoryGrow, in.bulk:
		return 1
	}
	return 0
}

// code reads the instructions of a function.
type code struct {
	reader
	globals uint64
	// depth is how many blocks are open, or -1 after the function's end.
	depth int
}

func (c *code) more() bool { return c.depth >= 0 && c.err == nil }

func (c *code) next() (in instruction) {
	start := c.data
	switch in.op = c.byte(); in.op {
	case opUnreachable, opNop, opElse, opDrop, opSelect:
	case opBlock, opLoop, opIf:
		c.blockType()
		c.depth++
	case opEnd:
		in.leaves = c.depth == 0
		c.depth--
	case opBr, opBrIf:
		in.leaves = c.index() == uint64(c.depth)
	case opBrTable:
		for range c.count() + 1 {
			in.leaves = c.index() == uint64(c.depth) || in.leaves
		}
	case opReturn:
		in.leaves = true
	case opCall:
		c.index()
	case opCallIndirect:
		c.index()
		c.index()
	case opTypedSelect:
		c.expect(1)
		c.valueType()
	case opGlobalGet, opGlobalSet:
		if c.index() >= c.globals {
			c.fail(errMalformed)
		}
	case opPrefix:
		in.bulk = c.prefixed()
	default:
		c.plain(in.op)
	}
	in.text = c.since(start)
	return in
}

func (c *code) plain(op byte) {
	switch {
	case op >= opLocalGet && op <= opLocalTee, op == opI32Const:
		c.number(5)
	case op >= opFirstLoad && op <= opLastStore:
		if c.index() > 3 {
			c.fail(errMalformed)
		}
		c.index()
	case op == opMemorySize, op == opMemoryGrow:
		c.expect(0)
	case op == opI64Const:
		c.number(10)
	case op == opF32Const:
		c.take(4)
	case op == opF64Const:
		c.take(8)
	case op < opFirstNumeric || op > opLastNumeric:
		c.refuse("it has the instruction %#x, which weir does not run: build it without SIMD, threads, exceptions, tail calls and references", op)
	}
}

func (c *code) prefixed() (bulk bool) {
	op := c.byte()
	switch op {
	case opMemoryInit:
		c.index()
		c.expect(0)
	case opDataDrop:
		c.index()
	case opMemoryCopy:
		c.expect(0)
		c.expect(0)
	case opMemoryFill:
		c.expect(0)
	default:
		if op > opLastSaturating {
			c.refuse("it changes a table, which weir does not run")
		}
	}
	return op > opLastSaturating && op != opDataDrop
}

func (c *code) expect(b byte) {
	if c.byte() != b {
		c.fail(errMalformed)
	}
}

// blockType reads no result, one result, or the index of a type.
func (c *code) blockType() {
	start := c.data
	c.index()
	text := c.since(start)
	if c.err == nil && text[len(text)-1]&0x40 != 0 && (len(text) > 1 || text[0] != typeEmpty && !isValueType(text[0])) {
		c.refuse("it uses SIMD or typed references, which weir does not run")
	}
}

func (w *rewriter) rewriteCode(r *reader) []byte {
	n := r.count()
	to := appendIndex(make([]byte, 0, len(r.data)+len(r.data)/4), uint64(n))
	for i := 0; i < n && r.err == nil; i++ {
		c := code{reader: reader{data: r.bytes()}, globals: w.globals}
		if len(c.data) > maxFunctionBytes {
			r.refuse("it has a function of more than %d KiB", maxFunctionBytes>>10)
		}
		if w.rewriteFunction(&c); len(c.data) > 0 {
			c.fail(errMalformed)
		}
		if to = appendBytes(to, w.body); c.err != nil {
			r.fail(c.err)
		}
	}
	return to
}

// rewriteFunction burns the function's size on entry and on each turn of a loop,
// which is more than it can run without either. One that calls others burns it
// again as it leaves, or returning from a deep recursion would be free.
func (w *rewriter) rewriteFunction(c *code) {
	start, locals := c.data, uint64(0)
	for range c.count() {
		locals += c.index()
		c.valueType()
	}
	if locals > maxLocals {
		c.refuse("it has a function with more than %d local variables", maxLocals)
	}
	burn := w.appendBurn(appendI32Const(w.appendFuel(nil), len(start)+int(locals)))
	calls, beginsWithLoop := survey(*c)
	w.body = append(w.body[:0], c.since(start)...)
	to := w.body
	if !beginsWithLoop {
		to = append(to, burn...)
	}
	joins, jumps := uint64(1), shortcuts{}
	for short := false; c.more(); {
		in := c.next()
		if c.err != nil {
			return
		}
		joins += in.joins()
		switch {
		case in.leaves && calls:
			to = append(to, burn...)
		case in.bulk && !short:
			to = w.appendBulkBurn(to)
		}
		if label, found := jumps.follow(in, c.depth); found {
			to = appendIndex(append(to, opBr), label)
		} else if in.op == opCall && in.operand() >= w.imports {
			to = appendIndex(append(to, opCall), in.operand()+1)
		} else if to = append(to, in.text...); in.op == opLoop {
			to = append(to, burn...)
		}
		// A constant from 0 to 63 is one byte, and one up to 511 is two.
		short = in.op == opI32Const && (len(in.text) == 2 && in.text[1] < 0x40 || len(in.text) == 3 && in.text[2] < 4)
	}
	tangle := joins * (locals + w.globals + w.widest)
	if w.body, w.tangles = to, w.tangles+tangle; tangle > maxTangle || w.tangles > maxAllTangles {
		c.refuse("it has too many variables and branches to compile: split its largest functions")
	}
}

// survey reports whether a function calls any other, and whether it enters a loop before it can branch or call.
func survey(c code) (calls, beginsWithLoop bool) {
	for straight := true; c.more() && !calls; {
		switch op := c.next().op; {
		case op == opLoop:
			beginsWithLoop = beginsWithLoop || straight
		case op >= opIf && op <= opCallIndirect:
			straight, calls = false, op >= opCall
		}
	}
	return calls, beginsWithLoop
}

func (w *rewriter) appendFuel(to []byte) []byte {
	return appendIndex(append(to, opGlobalGet), w.globals)
}

// appendBurn takes the fuel and an amount from the stack, and refuels if that leaves less than none.
func (w *rewriter) appendBurn(to []byte) []byte {
	to = w.appendFuel(appendIndex(append(to, opI32Sub, opGlobalSet), w.globals))
	to = appendIndex(append(to, opI32Const, 0, opI32LtS, opIf, typeEmpty, opCall), w.imports)
	return append(appendIndex(append(to, opGlobalSet), w.globals), opEnd)
}

// appendBulkBurn burns a quarter of the length on top of the stack, and leaves that there.
func (w *rewriter) appendBulkBurn(to []byte) []byte {
	length := w.globals + 1
	to = w.appendFuel(appendIndex(append(to, opGlobalSet), length))
	to = w.appendBurn(append(appendIndex(append(to, opGlobalGet), length), opI32Const, 2, opI32ShrU))
	return appendIndex(append(to, opGlobalGet), length)
}
