package exec

import (
	"fmt"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
)

const (
	// freeVectors is the scratch space that a fragment is not charged for.
	freeVectors = 64
	// maxFanOut bounds the rows made from each row of a batch, on average, so
	// that nested UNNESTs cannot hold a worker for ever. minFanOut rows are
	// always allowed, since one row may hold a very long array.
	maxFanOut = 2 * maxCopies
	minFanOut = 1 << 23
)

// guard stands at the entrance of a fragment, and bounds what a plan from a peer
// can cost besides its state. A nil guard, as a home has, allows everything.
type guard struct {
	link
	memory  *operator.Memory
	charged int64
	vectors int
	// allowed is how many more rows may be made from the current batch.
	allowed int
}

// reserve notes that the plan has more scratch vectors.
func (g *guard) reserve(vectors int) {
	if g != nil {
		g.vectors += vectors
	}
}

func (g *guard) spend(rows int) error {
	if g == nil {
		return nil
	}
	if g.allowed -= rows; g.allowed < 0 {
		return fmt.Errorf("UNNEST and windows make more than %d rows of each row: nest fewer of them", maxFanOut)
	}
	return nil
}

func (g *guard) Push(b *batch.Batch) error {
	g.allowed = max(minFanOut, maxFanOut*b.Len())
	// Scratch vectors never shrink, and repeated rows come emitRows at a time.
	if bytes := 8 * int64(g.vectors-freeVectors) * int64(max(b.Len(), emitRows)); bytes > g.charged {
		growth := bytes - g.charged
		g.charged = bytes
		if err := g.memory.Charge(growth); err != nil {
			return err
		}
	}
	return g.out.Push(b)
}
