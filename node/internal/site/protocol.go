package site

import (
	"encoding/json"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/node/internal/runtime"
	"github.com/weir-stream/weir/shedding"
)

// A message on a link starts with its tag. A later release changes a message by
// giving it a new tag, and this one ignores tags that it does not know.
const (
	// From a query's home to a host.
	openTag   byte = 1 // JSON: openRequest
	closeTag  byte = 2 // edge
	creditTag byte = 3 // edge, bytes
	limitTag  byte = 8 // edge, keep rate
	// From a host to the home.
	openedTag byte = 4 // JSON: openAnswer
	dataTag   byte = 5 // edge, then the edge's message
	partsTag  byte = 6 // round, whether the host is shedding, count, and for each: query, part
	// From a home to its hosts, by gossip or on a link.
	reportsTag byte = 7 // count, and for each: host, round; count, and for each: query, sources, report
)

const (
	// edgesPerRequest keeps a request well below a link's limit on messages.
	edgesPerRequest = 256
	// maxGuestEdges is the most cursors that one other site may have here.
	maxGuestEdges = 16384
)

// openRequest asks a host for cursors.
type openRequest struct {
	ID    uint64            `json:"id"`
	Trace map[string]string `json:"trace,omitempty"`
	Edges []edgeRequest     `json:"edges"`
}

type edgeRequest struct {
	Edge     uint64        `json:"edge"`
	Query    uint64        `json:"query"`
	Fragment plan.Fragment `json:"fragment"`
	Options  plan.Options  `json:"options"`
	Sources  int           `json:"sources"`
	Start    batch.Time    `json:"start"`
	Resumed  bool          `json:"resumed,omitempty"`
}

func (r edgeRequest) spec(home string, table *runtime.Table, send func(message []byte)) runtime.CursorSpec {
	return runtime.CursorSpec{
		Query:    runtime.QueryKey{Home: home, ID: r.Query},
		Table:    table,
		Fragment: r.Fragment,
		Options:  r.Options,
		Sources:  r.Sources,
		Start:    r.Start,
		Resumed:  r.Resumed,
		Send:     send,
	}
}

// openAnswer lists the edges of a request that the host will not run. With an ID
// of 0, it lists edges that the host has stopped.
type openAnswer struct {
	ID      uint64    `json:"id"`
	Refused []refusal `json:"refused,omitempty"`
}

type refusal struct {
	Edge   uint64 `json:"edge"`
	Reason string `json:"reason"`
}

func jsonMessage[T openRequest | openAnswer](tag byte, body T) ([]byte, error) {
	text, err := json.Marshal(body)
	return append([]byte{tag}, text...), err
}

func closeMessage(edge uint64) []byte { return wire.AppendUint([]byte{closeTag}, edge) }

// remoteCursor is the sending end of an edge, across a link.
type remoteCursor struct {
	link *federation.Link
	edge uint64
}

func (c remoteCursor) Credit(bytes int)         { c.tell(creditTag, uint64(bytes)) }
func (c remoteCursor) Limit(rate shedding.Rate) { c.tell(limitTag, uint64(rate)) }

func (c remoteCursor) tell(tag byte, value uint64) {
	send(c.link, wire.AppendUint(wire.AppendUint([]byte{tag}, c.edge), value))
}

func dataMessage(edge uint64, message []byte) []byte {
	const header = 11
	return append(wire.AppendUint(append(make([]byte, 0, header+len(message)), dataTag), edge), message...)
}

// send ignores failure, since a link that fails is closed, and LinkDown then sets all right.
func send(link *federation.Link, message []byte) {
	if link != nil {
		_ = link.Send(message)
	}
}
