package connector

import (
	"errors"
	"io"
	"math"
	"slices"
	"sort"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format/decode"
)

const (
	// tapeBytes is the size up to which a looping file is read only once.
	tapeBytes = 16 << 20
	// endless stands for a number of rows that is unknown or has no end.
	endless = math.MaxInt64
)

// piece is a run of a file's rows.
type piece struct {
	first int64
	chunk decode.Chunk
}

// tape gives a file's rows by their number. It holds a window of them in memory.
type tape struct {
	files  *files
	pieces []*piece
	spare  *piece
	// room is how many more bytes of rows that were passed may be kept.
	room int
	// end is the number of the row after the window, and total that after the file.
	end, total int64
}

// load makes the window hold the rows from first up to end, as far as the file has them.
func (t *tape) load(first, end int64) error {
	if first >= t.total {
		return nil
	}
	if first < t.end && (len(t.pieces) == 0 || first < t.pieces[0].first) {
		t.pieces, t.end = t.pieces[:0], 0
		if err := t.files.rewind(); err != nil {
			return err
		}
	}
	for t.end < min(end, t.total) {
		for t.room <= 0 && len(t.pieces) > 0 && t.pieces[0].first+int64(t.pieces[0].chunk.Rows()) <= first {
			t.spare = t.pieces[0]
			t.pieces = slices.Delete(t.pieces, 0, 1)
		}
		next := t.spare
		if t.spare = nil; next == nil {
			next = new(piece)
		}
		if err := t.files.read(&next.chunk, batch.MaxRows); errors.Is(err, io.EOF) {
			t.total = t.end
			return nil
		} else if err != nil {
			return err
		}
		next.first, t.pieces = t.end, append(t.pieces, next)
		t.end += int64(next.chunk.Rows())
		t.room = max(0, t.room-next.chunk.Size())
	}
	return nil
}

// copyTo fills chunk with at most so many rows of a cycle whose next row is loaded.
func (t *tape) copyTo(chunk *decode.Chunk, c cycle, most int) {
	chunk.Reset()
	for copied := 1; copied > 0 && chunk.Rows() < most; {
		held := chunk.Rows()
		if size := c.end - c.first; int64(held) >= size {
			// The chunk has a whole round, and doubles faster from itself.
			copied = chunk.Append(chunk, held%int(size), most-held)
			continue
		}
		if c.row < t.pieces[0].first || c.row >= t.end {
			return
		}
		from := t.pieceOf(c.row)
		copied = chunk.Append(&from.chunk, int(c.row-from.first), int(min(int64(most-held), c.end-c.row)))
		if c.row += int64(copied); c.row == c.end {
			c.row = c.first
		}
	}
}

func (t *tape) pieceOf(row int64) *piece {
	return t.pieces[sort.Search(len(t.pieces), func(i int) bool { return t.pieces[i].first > row })-1]
}

// holdsAll reports whether the whole file is in memory, and so its pieces never change.
func (t *tape) holdsAll() bool { return t.room > 0 && t.end == t.total }

// lend gives a block at most so many rows of a cycle as parts, and returns how many.
func (t *tape) lend(block *Block, c cycle, most int) (rows int) {
	if size := int(c.end - c.first); size*mostParts < most {
		// A short cycle is copied many times over, and that copy repeated.
		t.copyTo(&block.chunk, c, min(most, batch.MaxRows))
		for rounds := block.chunk.Rows() / size * size; rounds > 0 && rows < most && len(block.parts) < mostParts; rows += rounds {
			rounds = min(rounds, most-rows)
			block.parts = append(block.parts, part{&block.chunk, 0, rounds})
		}
	}
	if rows > 0 {
		return rows
	}
	for rows < most && len(block.parts) < mostParts {
		from := t.pieceOf(c.row)
		first := int(c.row - from.first)
		count := min(most-rows, from.chunk.Rows()-first, int(c.end-c.row))
		block.parts, rows = append(block.parts, part{&from.chunk, first, count}), rows+count
		if c.row += int64(count); c.row == c.end {
			c.row = c.first
		}
	}
	return rows
}

// replay reads files at a set rate.
type replay struct {
	pace
	table *Table
	tape  tape
}

func (t *Table) openReplay(files *files, start Start, resume *place) *replay {
	r := &replay{pace: newPace(t.rate, start, resume), table: t, tape: tape{files: files, total: endless}}
	if t.loop {
		r.tape.room = tapeBytes
	}
	return r
}

// end returns the position after the last row, as far as it is known.
func (r *replay) end() int64 {
	switch total, step := r.tape.total, r.table.stepRows; {
	case total == endless || (r.table.loop && total > 0):
		return endless
	case step > 0:
		return r.rate.at((total + step - 1) / step).first
	default:
		return total
	}
}

// cycle is where a position falls: on a row among those from first up to end, which repeat.
type cycle struct{ first, row, end int64 }

func (r *replay) cycleOf(position int64) cycle {
	total, step := r.tape.total, r.table.stepRows
	if step == 0 {
		return cycle{0, position % total, total}
	}
	current := r.rate.holding(position)
	first := current.second % ((total-1)/step + 1) * step
	size := min(step, total-first)
	return cycle{first, first + (position-current.first)%size, first + size}
}

// seek loads the row at a position, and reports whether there is one.
func (r *replay) seek(position int64) (cycle, bool, error) {
	// Loading may find the end of the file, and with it what the position means.
	for position < r.end() {
		c, total := r.cycleOf(position), r.tape.total
		first, end := c.first, c.end
		if r.table.stepRows == 0 {
			first, end = c.row, c.row+1
		}
		if err := r.tape.load(first, end); err != nil || r.tape.total == total {
			return c, err == nil, err
		}
	}
	return cycle{}, false, nil
}

func (r *replay) Next(now batch.Time, block *Block) (Status, error) {
	c, found, err := r.seek(r.next)
	if !found {
		return Ended, err
	}
	due := r.due(now, block.longest(r.table.blockRows))
	if due == 0 {
		return Idle, nil
	}
	block.parts = block.parts[:0]
	if block.Stretch > 1 && r.tape.holdsAll() {
		r.stamp(block, r.tape.lend(block, c, due))
		return Framed, nil
	}
	r.tape.copyTo(&block.chunk, c, min(due, r.table.blockRows))
	r.stamp(block, block.chunk.Rows())
	return Framed, nil
}

// Skip reads nothing unless it must learn whether the file ends first.
func (r *replay) Skip(until batch.Time) (int64, error) {
	target := r.before(until)
	if target > r.next && r.tape.total == endless {
		if _, _, err := r.seek(target - 1); err != nil {
			return 0, err
		}
	}
	return r.skipTo(min(target, r.end())), nil
}

func (r *replay) Position() Position {
	return place{kind: replayKind, row: r.next, origin: r.origin, witness: r.tape.files.witness}.position()
}

func (r *replay) Through(now batch.Time) batch.Time { return r.through(now, r.end()) }

func (r *replay) Progress() (done, total int64) {
	if done, total = r.tape.files.Progress(); r.table.loop {
		return done, 0
	}
	return done, total
}

func (r *replay) Close() error { return r.tape.files.Close() }
