package operator

import "time"

// Instance is a keyed operator for some key groups. Its home drives it by
// messages, so that it can run on any goroutine of any node.
type Instance interface {
	// Handle runs the next request. After an error it is not called again.
	Handle(request []byte, home Home) error
}

// Home is an instance's end of a Line. Its methods may block.
type Home interface {
	// Begin comes before the work on a request. Work in the background holds up no result.
	Begin(background bool)
	// Yield is called between the steps of a request, and often during long work in the background.
	Yield()
	// End follows it, and returns its time, without that of waiting.
	End() time.Duration
	// Reply takes ownership of a reply.
	Reply(reply []byte) error
	// Next returns the next request.
	Next() ([]byte, error)
}

// Line is the home's end of an ordered connection to an instance. No method
// blocks. The home limits the requests under way, and the line the replies.
type Line interface {
	// Send takes ownership of a request.
	Send(request []byte)
	// Receive returns the next reply, or nil if none has come yet.
	Receive() ([]byte, error)
	// Close ends the instance.
	Close()
}

// Crew runs the instances of one home.
type Crew interface {
	// Run gives an instance a goroutine of this node.
	Run(Instance) Line
	// Await blocks until some line may have more to receive than when it last returned.
	Await() error
}

// Keyed is the operators of a home that keep their state by key, numbered from
// the inputs on. Each runs whole within the home's calls until it is first
// split, and as instances from then on. Keyed is called as State is.
type Keyed interface {
	// Stats describes each operator.
	Stats() []KeyedStats
	// Drain waits until the instances have dealt with every row so far. Until then,
	// what those rows give may not have been pushed on, nor counted in the Env.
	Drain() error
	// Expect takes the last of the deltas that are about to be restored, before the
	// first, and starts the instances that it has. They all run on this node.
	// Restore gives an error for a delta of instances that have been split further.
	Expect(delta []byte) error
	// Move begins to replace some instances of an operator with new ones. Each new
	// one lies within an old one, and together they have all the groups of those.
	// It owns their lines, even if it fails. A home has one move at a time. It must
	// have been drained. It needs a checkpoint to have been made,
	// or else to be without State and without input so far.
	Move(operator int, to []Placement) (Move, error)
	// Close ends all instances.
	Close()
}

// Placement is an instance. A nil Line stands for this node.
type Placement struct {
	Groups Groups
	Line   Line
}

// Move builds instances from the deltas of those that they replace, while these
// go on. The new ones take over at the end of a Checkpoint.
type Move interface {
	// History is how many deltas must be loaded, the last being the latest when the move began.
	History() int
	// Load takes the next of them, and does not retain it.
	Load(delta []byte) error
	// Step does what can be done without waiting. After an error the move has been
	// given up, and the old instances go on.
	Step() (MovePhase, error)
	// Abort gives the move up, unless it is done.
	Abort()
}

// MovePhase says what a move is waiting for.
type MovePhase int

// The phases of a move.
const (
	WantsHistory MovePhase = iota
	Restoring
	WantsCheckpoint
	Moved
)

// KeyedStats describes a keyed operator. Its counts and times are totals since it was compiled.
type KeyedStats struct {
	Kind string
	// Indivisible says that it cannot be split.
	Indivisible     bool
	RowsIn, RowsOut int64
	// Useful is the time that it has worked, in all instances. Shipping is the time
	// that the home has spent on sending them rows and on reading their output.
	Useful, Shipping time.Duration
	// GroupRows counts the rows of each key group, once it has been split.
	GroupRows [KeyGroups]int64
	Instances []InstanceStats
}

// InstanceStats describes an instance. An operator that is whole has one, with no Line.
type InstanceStats struct {
	Placement
	Bytes int64
}
