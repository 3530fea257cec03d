package node

import (
	"slices"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/node/internal/telemetry"
)

// status returns what this node's metrics are made from.
func (b backend) status(memoryLimit int64) telemetry.Status {
	usage, siblings := b.Usage(), b.Siblings()
	s := telemetry.Status{
		Self: b.Self(), Shedding: b.Shedding(), BacklogSeconds: usage.Backlog.Seconds(), StateBytes: usage.StateBytes, MemoryLimit: memoryLimit,
		DiskFull: b.store.Room() != nil, Guests: b.Guests(), Leader: b.catalog.Leader() == b.node,
	}
	s.DiskFree, s.DiskBytes = b.store.Space()
	// The leader also answers for the queries that no running node has.
	s.Queries = slices.DeleteFunc(b.Queries(), func(q client.Query) bool {
		return q.Node != b.node && (!s.Leader || slices.Contains(siblings, q.Node))
	})
	if s.Leader {
		s.Sites, s.Scaling = b.Sites(), b.fleet.Recorded()
	}
	return s
}
