package wasm

import (
	"bytes"
	"errors"
)

// Machine code cannot be preempted, so a loop in a module would hold its thread,
// and with it the garbage collector of the whole process. A module is therefore
// rewritten to burn fuel, which it keeps in a global that its own code cannot
// name, and to call the host for more.

const header = "\x00asm\x01\x00\x00\x00"

const (
	customSection = iota
	typeSection
	importSection
	functionSection
	tableSection
	memorySection
	globalSection
	exportSection
	startSection
	elementSection
	codeSection
	dataSection
	dataCountSection
)

const (
	typeI32       = 0x7f
	typeF64       = 0x7c
	typeFuncref   = 0x70
	typeExternref = 0x6f
	typeFunction  = 0x60
	typeEmpty     = 0x40

	kindFunction = 0
	kindGlobal   = 3
)

// The limits of a module, which bound the memory that compiling it takes.
const (
	maxImports       = 256
	maxParameters    = 64
	maxFunctions     = 1 << 17
	maxGlobals       = 1024
	maxTables        = 4
	maxTableSize     = 1 << 18
	maxFunctionBytes = 1 << 20
	maxLocals        = 1 << 14
	// The compiler may keep each variable of a function anew at each of its branches and calls.
	maxTangle, maxAllTangles = 1 << 20, 1 << 26
)

// needs are the bytes that an instance starts with: its memory, and its tables.
type needs struct{ memory, tables int64 }

// rewriter adds one type, one import and two globals after the module's own.
// The import moves every function that the module defines up by one.
type rewriter struct {
	types, imports, globals uint64
	// widest is the most parameters or results of any type, and tangles the sum for the functions so far.
	widest, tangles uint64
	needs           needs
	// body is scratch.
	body []byte
}

// meter returns a module that burns fuel, and what it starts with.
// It refuses whatever it does not know, and leaves the checking of types to wazero.
func meter(code []byte) (metered []byte, _ needs, err error) {
	sections, names, err := split(code)
	if err != nil {
		return nil, needs{}, err
	}
	var w rewriter
	metered = append(make([]byte, 0, len(code)+len(code)/4), header...)
	for _, s := range [...]struct {
		id      byte
		rewrite func(*reader) []byte
	}{
		{typeSection, w.rewriteTypes}, {importSection, w.rewriteImports}, {functionSection, unchanged(checkFunctions)},
		{tableSection, unchanged(w.checkTables)}, {memorySection, unchanged(w.checkMemory)}, {globalSection, w.rewriteGlobals},
		{exportSection, w.rewriteExports}, {startSection, w.rewriteStart}, {elementSection, w.rewriteElements},
		{dataCountSection, unchanged(func(r *reader) { r.index() })}, {codeSection, w.rewriteCode}, {dataSection, unchanged(checkData)},
	} {
		r := reader{data: sections[s.id]}
		if r.data == nil && (s.id == startSection || s.id == dataCountSection) {
			continue
		} else if r.data == nil {
			r.data = []byte{0}
		}
		metered = appendBytes(append(metered, s.id), s.rewrite(&r))
		if len(r.data) > 0 {
			r.fail(errMalformed)
		}
		if r.err != nil {
			return nil, needs{}, r.err
		}
	}
	return w.appendNames(metered, names), w.needs, nil
}

// ErrNoModule is the error for a file of another kind, such as a native build.
var ErrNoModule = errors.New("it is not a WebAssembly module: build one with GOOS=wasip1 GOARCH=wasm go build")

// IsModule reports whether a file begins as a module does.
func IsModule(code []byte) bool { return bytes.HasPrefix(code, []byte(header)) }

func split(code []byte) (sections [dataCountSection + 1][]byte, names []byte, err error) {
	if !IsModule(code) {
		return sections, nil, ErrNoModule
	}
	r := reader{data: code[len(header):]}
	for len(r.data) > 0 {
		switch id, section := r.byte(), (reader{data: r.bytes()}); {
		case id == customSection:
			if string(section.bytes()) == "name" {
				names = section.data
			}
		case id > dataCountSection:
			r.refuse("it has a section of kind %d, which weir does not run", id)
		case sections[id] != nil:
			r.fail(errMalformed)
		default:
			sections[id] = section.data
		}
	}
	return sections, names, r.err
}

func unchanged(check func(*reader)) func(*reader) []byte {
	return func(r *reader) []byte {
		whole := r.data
		check(r)
		return whole
	}
}

// extend checks each item of a list, and returns how many there are, and the list with room for more.
func extend(r *reader, most, more int, what string, item func()) (count uint64, list []byte) {
	n := r.count()
	if n > most {
		r.refuse("it has more than %d %s", most, what)
		return 0, nil
	}
	list = append(appendIndex(nil, uint64(n+more)), r.data...)
	for range n {
		item()
	}
	return uint64(n), list
}

func (w *rewriter) rewriteTypes(r *reader) (to []byte) {
	w.types, to = extend(r, maxFunctions, 1, "types", func() {
		if r.byte() != typeFunction {
			r.refuse("it has a type that is not a function's, which weir does not run")
		}
		for range 2 {
			n := r.count()
			for range n {
				r.valueType()
			}
			if w.widest = max(w.widest, uint64(n)); n > maxParameters {
				r.refuse("it has a function with more than %d parameters or results", maxParameters)
			}
		}
	})
	return append(to, typeFunction, 0, 1, typeI32)
}

func (w *rewriter) rewriteImports(r *reader) (to []byte) {
	w.imports, to = extend(r, maxImports, 1, "imports", func() {
		module, name := string(r.bytes()), string(r.bytes())
		if r.byte() != kindFunction || module != wasiModule && (module != hostModule || name != readyImport) {
			r.refuse("it imports %.40q from %.40q, and may import only the functions of %s: build it for WASI, as with GOOS=wasip1", name, module, wasiModule)
		}
		r.index()
	})
	to = appendBytes(appendBytes(to, []byte(hostModule)), []byte(refuelImport))
	return appendIndex(append(to, kindFunction), w.types)
}

func checkFunctions(r *reader) { extend(r, maxFunctions, 0, "functions", func() { r.index() }) }

func (w *rewriter) checkTables(r *reader) {
	extend(r, maxTables, 0, "tables", func() {
		r.valueType()
		size := r.limits()
		if w.needs.tables += 8 * int64(size); size > maxTableSize {
			r.refuse("it has a table of more than %d entries", maxTableSize)
		}
	})
}

func (w *rewriter) checkMemory(r *reader) {
	extend(r, 1, 0, "memory", func() { w.needs.memory = int64(r.limits()) << 16 })
}

func (w *rewriter) rewriteGlobals(r *reader) (to []byte) {
	w.globals, to = extend(r, maxGlobals, 2, "globals", func() {
		r.valueType()
		r.byte()
		r.constant()
	})
	const mutable = 1
	return append(to, bytes.Repeat([]byte{typeI32, mutable, opI32Const, 0, opEnd}, 2)...)
}

// moved reads the index of a function, and appends its new one.
func (w *rewriter) moved(to []byte, r *reader) []byte {
	index := r.index()
	if index >= w.imports {
		index++
	}
	return appendIndex(to, index)
}

func (w *rewriter) rewriteExports(r *reader) []byte {
	n := r.count()
	to := appendIndex(nil, uint64(n))
	for range n {
		start := r.data
		r.bytes()
		kind := r.byte()
		if to = append(to, r.since(start)...); kind == kindFunction {
			to = w.moved(to, r)
			continue
		}
		index := r.index()
		if to = appendIndex(to, index); kind == kindGlobal && index >= w.globals {
			r.fail(errMalformed)
		}
	}
	return to
}

func (w *rewriter) rewriteStart(r *reader) []byte { return w.moved(nil, r) }

func (w *rewriter) rewriteElements(r *reader) []byte {
	const active, passive, indexed, declared, bytesPerElement = 0, 1, 2, 3, 48
	n := r.count()
	to := appendIndex(nil, uint64(n))
	for range n {
		start := r.data
		switch r.index() {
		case active:
			r.constant()
		case indexed:
			r.index()
			r.constant()
			r.byte()
		case passive, declared:
			r.byte()
		default:
			r.refuse("it fills a table from expressions, which weir does not run")
		}
		functions := r.count()
		w.needs.tables += bytesPerElement * int64(functions)
		to = append(to, r.since(start)...)
		for range functions {
			to = w.moved(to, r)
		}
	}
	return to
}

func checkData(r *reader) {
	const active, passive, indexed = 0, 1, 2
	for range r.count() {
		switch r.index() {
		case indexed:
			r.index()
			r.constant()
		case active:
			r.constant()
		case passive:
		default:
			r.fail(errMalformed)
		}
		r.bytes()
	}
}

// appendNames keeps the names of functions, by which a trap says where it happened.
func (w *rewriter) appendNames(to, names []byte) []byte {
	const functionNames = 1
	for all := (reader{data: names}); len(all.data) > 0; {
		id, r := all.byte(), reader{data: all.bytes()}
		if id != functionNames {
			continue
		}
		n := r.count()
		list := appendIndex(nil, uint64(n))
		for range n {
			list = w.moved(list, &r)
			list = appendBytes(list, r.bytes())
		}
		if r.err == nil {
			section := appendBytes(append(appendBytes(nil, []byte("name")), functionNames), list)
			return appendBytes(append(to, customSection), section)
		}
	}
	return to
}
