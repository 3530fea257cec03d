package runtime

import (
	"encoding/binary"
	"fmt"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/internal/wire"
)

// An edge's message is a run of batches and then perhaps a marker, each after its tag.
const (
	batchTag byte = 1 + iota
	markerTag
)

// Its last byte says what it ends, so that a receiver can tell without decoding it.
const (
	continued byte = iota // nothing: its parcel goes on
	whole                 // a parcel
	wholeCut              // a parcel and a cut, whose bookmark and its length in four bytes come just before
)

func endCut(message []byte, b Bookmark) []byte {
	return append(binary.LittleEndian.AppendUint32(append(message, b...), uint32(len(b))), wholeCut)
}

// splitMessage returns a nil body if the message is malformed.
func splitMessage(message []byte) (body []byte, b Bookmark, ends bool) {
	const lengthBytes = 4
	last := len(message) - 1
	switch {
	case last <= 0 || message[last] > wholeCut:
		return nil, nil, false
	case message[last] != wholeCut:
		return message[:last], nil, message[last] == whole
	case last < lengthBytes:
		return nil, nil, false
	}
	end := last - lengthBytes
	length := binary.LittleEndian.Uint32(message[end:])
	if length == 0 || length > maxBookmarkBytes || int(length) >= end {
		return nil, nil, false
	}
	return message[:end-int(length)], message[end-int(length) : end], true
}

const (
	// edgeCredit is how many bytes may be on their way or waiting at the receiver.
	edgeCredit = 2 << 20
	// creditStep is how many consumed bytes earn credit. It is small, so that
	// credit also tells the sender how long rows take, yet heartbeats earn little.
	creditStep = 2 << 10
	// messageTarget is the size past which a message takes no further batch.
	messageTarget = 256 << 10
	maxBatchBytes = 8 << 20
	// maxInboxBytes is the most that a sender who respects its credit can have sent.
	maxInboxBytes = edgeCredit + 2*maxBatchBytes + maxBookmarkBytes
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

// Upstream is the sending end of an edge, as its receiver sees it. No method may block.
type Upstream interface {
	// Credit says that the receiver has consumed this many bytes.
	Credit(bytes int)
	// Limit gives the highest keep rate that is of use to the receiver.
	Limit(rate shed.Rate)
	// Acknowledge says that the receiver has saved all up to a cut.
	Acknowledge(b Bookmark)
}
