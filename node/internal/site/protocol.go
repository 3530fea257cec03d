package site

import (
	"encoding/json"
	"errors"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/node/internal/runtime"
)

// A message on a link starts with its tag. A later release changes a message by
// giving it a new tag, and this one ignores tags that it does not know.
const (
	// From a query's home to a host.
	openTag        byte = 1  // JSON: openRequest
	closeTag       byte = 2  // edge, whether for good
	creditTag      byte = 3  // edge, bytes
	limitTag       byte = 8  // edge, keep rate
	acknowledgeTag byte = 9  // edge, then a bookmark
	goneTag        byte = 10 // count, and for each: query
	// From a host to the home.
	openedTag   byte = 4  // JSON: openAnswer
	dataTag     byte = 5  // edge, then the edge's message
	partsTag    byte = 6  // round, whether the host is shedding, count, and for each: query, part
	holdingsTag byte = 11 // count, and for each: table, epoch
	orphansTag  byte = 12 // count, and for each: query, edition
	// From a home to its hosts, by gossip or on a link.
	reportsTag byte = 7 // count, and for each: host, round; count, and for each: query, sources, report
	// Between the nodes of one site.
	settleTag  byte = 13 // JSON: settlement, without its troubles
	settledTag byte = 14 // JSON: settlement
	workTag    byte = 15 // a message of runtime.Sibling
	holdTag    byte = 20 // nothing: a backup is being made
)

const (
	// edgesPerRequest and requestBytes keep a request well below a link's limit on messages.
	edgesPerRequest = 256
	requestBytes    = 4 << 20
	// maxGuestEdges is the most fragments that one other site may have here.
	maxGuestEdges = 16384
	longestReason = 1024
)

// openRequest asks a host for edges.
type openRequest struct {
	ID    uint64            `json:"id"`
	Trace map[string]string `json:"trace,omitempty"`
	Edges []edgeRequest     `json:"edges"`
}

type edgeRequest struct {
	Edge  uint64 `json:"edge"`
	Table uint64 `json:"table"`
	// After is the last cut that the home has.
	After runtime.Bookmark `json:"after,omitempty"`
	fragmentRequest
}

// fragmentRequest is what stays the same from one edge of a source to the next, but for Epoch.
type fragmentRequest struct {
	Query uint64 `json:"query"`
	// Edition is the first of the home's catalog to hold the query.
	Edition uint64 `json:"edition"`
	// Amendment rises when it is replaced by one that goes on from its bookmarks.
	Amendment uint64 `json:"amendment,omitempty"`
	// Epoch rises when the query moves, and shuts out the node that it has left.
	Epoch    uint64        `json:"epoch"`
	Index    int           `json:"index"`
	Fragment plan.Fragment `json:"fragment"`
	Options  plan.Options  `json:"options"`
	Sources  int           `json:"sources"`
	Start    batch.Time    `json:"start"`
}

// openAnswer lists the edges of a request that the host will not run. With an ID
// of 0, it lists edges that the host has stopped.
type openAnswer struct {
	ID      uint64    `json:"id"`
	Refused []refusal `json:"refused,omitempty"`
	// Anchored lists the edges that will have every row which arrives from now on, whatever fails.
	Anchored []uint64 `json:"anchored,omitempty"`
}

type refusal struct {
	Edge   uint64 `json:"edge"`
	Reason string `json:"reason"`
	// Moved says that another node of the site may have the table.
	Moved bool `json:"moved,omitempty"`
}

func refusalOf(edge uint64, why error) refusal {
	reason := why.Error()
	return refusal{Edge: edge, Reason: reason[:min(len(reason), longestReason)], Moved: errors.Is(why, errNotHeld)}
}

func jsonMessage[T openRequest | openAnswer | settlement](tag byte, body T) ([]byte, error) {
	text, err := json.Marshal(body)
	return append([]byte{tag}, text...), err
}

func sendJSON[T openAnswer | settlement](link *federation.Link, tag byte, body T) {
	message, _ := jsonMessage(tag, body) // Numbers and strings always encode.
	send(link, message)
}

func closeMessage(edge uint64, forGood bool) []byte {
	return wire.AppendBool(wire.AppendUint([]byte{closeTag}, edge), forGood)
}

// remoteOutlet is the sending end of an edge, across a link.
type remoteOutlet struct {
	link *federation.Link
	edge uint64
}

func (o remoteOutlet) Credit(bytes int)     { o.tell(creditTag, uint64(bytes)) }
func (o remoteOutlet) Limit(rate shed.Rate) { o.tell(limitTag, uint64(rate)) }

func (o remoteOutlet) Acknowledge(b runtime.Bookmark) {
	send(o.link, append(wire.AppendUint([]byte{acknowledgeTag}, o.edge), b...))
}

func (o remoteOutlet) tell(tag byte, value uint64) {
	send(o.link, wire.AppendUint(wire.AppendUint([]byte{tag}, o.edge), value))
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
