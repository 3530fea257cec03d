package wasm

// Go compiles a function to one loop, which begins with a table of branches:
//
//	loop  block … block  local.get $next  br_table …  end  code  end  code … end
//
// and each jump to "i32.const n  local.set $next  br loop". So every if statement would burn
// fuel and go through that table. If the table would send a jump to the end of a block
// that is still open, the jump can go there itself. A branch out of a block only ever
// goes forward, so no module can avoid its fuel this way.

// shortcuts follows the instructions of one function. A level is the depth just inside a block.
type shortcuts struct {
	// loop is the level of the last loop, and heading says that nothing but blocks has followed its start.
	loop    int
	heading bool
	// levels has, if that loop begins with a table, where it leads for each value of the local next.
	levels []int
	next   uint64
	// open is the least depth since the table: the blocks up to that level are still the table's.
	open int
	// last and beforeLast are the instructions before this one.
	last, beforeLast instruction
}

// follow takes each instruction with the depth after it, and returns a shorter way for a branch that has one.
func (s *shortcuts) follow(in instruction, depth int) (label uint64, found bool) {
	switch empty := len(in.text) == 2 && in.text[1] == typeEmpty; {
	case in.op == opLoop:
		s.loop, s.heading, s.levels = depth, empty, s.levels[:0]
	case s.heading && s.last.op != opLocalGet:
		s.heading = in.op == opBlock && empty || in.op == opLocalGet
	case s.heading:
		if s.heading = false; in.op == opBrTable {
			s.readTable(in, depth)
		}
	case in.op == opBr:
		label, found = s.shorten(in, depth)
	}
	s.open, s.last, s.beforeLast = min(s.open, depth), in, s.last
	return label, found
}

func (s *shortcuts) readTable(table instruction, depth int) {
	s.next, s.open = s.last.operand(), depth
	r := reader{data: table.text[1:]}
	for range r.count() {
		s.levels = append(s.levels, depth-int(min(r.index(), uint64(depth))))
	}
}

func (s *shortcuts) shorten(branch instruction, depth int) (label uint64, found bool) {
	value, set := s.beforeLast, s.last
	if value.op != opI32Const || set.op != opLocalSet || set.operand() != s.next || branch.operand() != uint64(depth-s.loop) {
		return 0, false
	}
	const sign = 0x40
	n := value.operand()
	if value.text[len(value.text)-1]&sign != 0 || n >= uint64(len(s.levels)) || s.levels[n] <= s.loop || s.levels[n] > s.open {
		return 0, false
	}
	return uint64(depth - s.levels[n]), true
}
