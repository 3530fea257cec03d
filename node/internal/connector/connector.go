// Package connector turns CREATE TABLE statements into logs of blocks to read,
// and into sinks to write.
//
// A Reader frames rows but does not decode them, so that shed rows cost next to
// nothing. A Decoder then converts only the rows and columns that some query
// keeps. Each belongs to one goroutine at a time; the decoders of one table may
// work on different blocks at once, while its reader frames others.
//
// A reader that is opened at another's Position gives the rows that the other
// had left, in any process. Where it cannot, it fails, warns, or lets its row
// numbers jump: it never loses rows in silence.
package connector

import "github.com/weir-stream/weir/internal/batch"

// Reader frames a table's rows into blocks.
type Reader interface {
	// Next frames the next rows that have arrived by now into block, reusing its
	// memory. It never waits for input. A paced block never straddles a whole
	// second. An error ends the reader.
	Next(now batch.Time, block *Block) (Status, error)
	// Skip passes over rows that arrived before until, as cheaply as it can, and
	// returns how far that moved Position().Row. It skips nothing that can wait.
	Skip(until batch.Time) (rows int64, err error)
	// Position returns the place just after the last row that Next gave or Skip
	// passed. Two readers of a table with the same rows ahead of them, under the
	// same numbers, give equal positions. If rows are no longer there to be read,
	// Next makes it jump ahead, along with Block.First.
	Position() Position
	// Through returns a time before which every row that arrived has been framed.
	// It is the arrival time of the next row if one is waiting, and at most now.
	Through(now batch.Time) batch.Time
	// Progress returns the bytes or rows read and the total, which is 0 if unknown.
	// It alone may be called from any goroutine.
	Progress() (done, total int64)
	Close() error
}

// Status is what Next found.
type Status uint8

// The results of Next.
const (
	Framed Status = iota // block holds at least one row
	Idle                 // nothing has arrived
	Ended                // nothing ever will
)

// Start says where a reader begins. Paced tables count rows from Origin, and
// begin at the row due at From; both are whole seconds. An http table begins at
// the head of its log, and other tables at their beginning.
type Start struct {
	Origin, From batch.Time
	// Resume, if set, is where to go on from instead. It is of this table, or of one that it continues.
	Resume *Position
	// Input is the log of an http table.
	Input *Input
	// Wake, if set, is called from any goroutine when input arrives that Next
	// would otherwise find only by being polled. It must not block.
	Wake func()
	// Warn takes what the user should know but is no error, such as a declared
	// column that no row has. It may be called from any goroutine.
	Warn func(message string)
}

// Decoder converts rows of a block into columns.
type Decoder interface {
	// Decode resets and fills into[c] for each table column c where it is not
	// nil, with one value for each of rows: ascending indexes into the block, or
	// nil for all if it is not stretched. Texts may point into the block and the decoder, and are valid
	// until either is next used. It returns the faults in ascending order of row;
	// a faulty value is NULL.
	Decode(block *Block, rows []int32, into []*batch.Vector) []Fault
}

// Fault is a row, or one value in it, that could not be read.
type Fault struct {
	// Row is an index into the decoded vectors.
	Row int
	// Column is the table's column, or -1 if the whole row is at fault.
	Column int
	// Err names the file and line, the cause, and the option that settles it.
	Err error
}
