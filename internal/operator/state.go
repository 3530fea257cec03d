package operator

// State is all that the operators of one instance remember. It is called
// between their calls, by the goroutine that makes those.
type State interface {
	// Checkpoint appends a delta: what has changed since the last one, and a
	// part of the rest, so that old deltas fall out of use without the whole state
	// ever being written at once. It returns how many of the latest deltas, this
	// one and restored ones included, a restore now needs.
	Checkpoint(to []byte) (delta []byte, needs int, err error)
	// Changed estimates, cheaply, the bytes that have changed since the last Checkpoint.
	Changed() int
	// Restore applies the next delta to operators that have taken no input yet,
	// and may be called again as more come. It leaves out the keys of other groups
	// than keep. It does not retain delta. Wrong bytes give an error, after which
	// the operators are of no use.
	//
	// Deltas come in order with no gap, from the first that is needed or any
	// earlier one. If some are lacking, input and Checkpoint give an error. Every
	// instance gets the watermarks and the counts of a LIMIT, whatever it keeps.
	Restore(delta []byte, keep Groups) error
}
