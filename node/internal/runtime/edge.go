package runtime

import (
	"fmt"
	"sync"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/wire"
)

// An edge's message is a run of batches and then perhaps a marker, each after its tag.
const (
	batchTag byte = 1 + iota
	markerTag
)

const (
	// edgeCredit is how many bytes may be on their way or waiting at the receiver.
	edgeCredit = 2 << 20
	// creditStep is how many consumed bytes earn a message back to the sender.
	creditStep = edgeCredit / 8
	// messageTarget is the size past which a message takes no further batch.
	messageTarget = 256 << 10
	maxBatchBytes = 8 << 20
	// maxInboxBytes is the most that a sender who respects its credit can have sent.
	maxInboxBytes = edgeCredit + 2*maxBatchBytes
)

// encoder is the last operator of a fragment. Local edges carry bytes too, so
// there is one path to test, and queues are bounded in what they really hold.
type encoder struct {
	// messages are complete but for the last, which may take more.
	messages [][]byte
}

func (e *encoder) Push(b *batch.Batch) error {
	last := len(e.messages) - 1
	if last < 0 || len(e.messages[last]) >= messageTarget {
		const typicalValue = 6
		e.messages = append(e.messages, make([]byte, 0, markerRoom+b.Len()*len(b.Columns)*typicalValue))
		last++
	}
	before := e.messages[last]
	message := wire.AppendBatch(append(before, batchTag), b)
	if len(message)-len(before) <= maxBatchBytes {
		e.messages[last] = message
		return nil
	}
	if b.Len() == 1 {
		return fmt.Errorf("a row is larger than the limit of %d MiB", maxBatchBytes>>20)
	}
	rows := make([]int32, b.Len())
	for i := range rows {
		rows[i] = int32(b.Row(i))
	}
	half := *b
	half.Selection = rows[:len(rows)/2]
	if err := e.Push(&half); err != nil {
		return err
	}
	half.Selection = rows[len(rows)/2:]
	return e.Push(&half)
}

func (*encoder) Advance(operator.Progress) error { return nil }

// outlet is the sending end of an edge. What credit does not cover waits here,
// and the cursor takes no more rows until it has left.
type outlet struct {
	deliver func(message []byte)

	mu       sync.Mutex
	inFlight int
	waiting  [][]byte
}

func (o *outlet) send(messages [][]byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.waiting = append(o.waiting, messages...)
	o.drain()
}

func (o *outlet) credit(bytes int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.inFlight = max(0, o.inFlight-bytes)
	o.drain()
}

func (o *outlet) drain() {
	sent := 0
	for ; sent < len(o.waiting) && o.inFlight < edgeCredit; sent++ {
		o.inFlight += len(o.waiting[sent])
		o.deliver(o.waiting[sent])
	}
	left := copy(o.waiting, o.waiting[sent:])
	clear(o.waiting[left:])
	o.waiting = o.waiting[:left]
}

func (o *outlet) full() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.inFlight >= edgeCredit
}
