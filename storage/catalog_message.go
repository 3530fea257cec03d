package storage

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/weir-stream/weir/internal/wire"
)

// A stream between catalogs starts with one byte: the protocol's version in the
// upper half, and the stream's use in the lower. A call is then one request and
// one reply, each after its length in 4 bytes.
const (
	protocolVersion = 1
	streamRaft      = protocolVersion << 4
	streamCall      = protocolVersion<<4 | 1

	maxRequest = maxCommand + 1
	maxReply   = 128 << 10
)

const (
	opStatus = iota + 1
	opSync
	opApply
	opAdd
	opPromote
	opRemove
)

type request struct {
	op byte
	// body is a command, a node's ID, or empty.
	body []byte
	// id is that of the command, and is not sent apart from it.
	id uint64
}

const (
	codeDone = iota + 1
	// codeRetry says that nothing was done, and codeUnsure that it may have been.
	codeRetry
	codeUnsure
	codeRefused
)

type reply struct {
	code byte
	// index is what the caller must apply or, in a status, the end of the log.
	index, conflict uint64
	term, lastTerm  uint64
	// text is the reason for a refusal or, in a status, the leader.
	text string
}

func (r request) encode() []byte { return append([]byte{r.op}, r.body...) }

func decodeRequest(data []byte) (request, error) {
	if len(data) == 0 || data[0] < opStatus || data[0] > opRemove {
		return request{}, wire.ErrMalformed
	}
	return request{op: data[0], body: data[1:]}, nil
}

func (r reply) encode() []byte {
	data := []byte{r.code}
	for _, v := range []uint64{r.index, r.conflict, r.term, r.lastTerm} {
		data = wire.AppendUint(data, v)
	}
	return wire.AppendText(data, r.text)
}

func decodeReply(data []byte) (reply, error) {
	r := wire.NewReader(data)
	answer := reply{code: r.Byte(), index: r.Uint(), conflict: r.Uint(), term: r.Uint(), lastTerm: r.Uint(), text: r.Text()}
	if answer.code < codeDone || answer.code > codeRefused {
		r.Fail()
	}
	return answer, finish(r)
}

func appendFrame(to, data []byte) []byte {
	return append(binary.BigEndian.AppendUint32(to, uint32(len(data))), data...)
}

// readFrame allocates only as the bytes arrive.
func readFrame(from io.Reader, limit uint32) ([]byte, error) {
	var head [4]byte
	if _, err := io.ReadFull(from, head[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(head[:])
	if size > limit {
		return nil, wire.ErrMalformed
	}
	var data bytes.Buffer
	_, err := io.CopyN(&data, from, int64(size))
	return data.Bytes(), err
}
