package site

import (
	"strings"
	"time"

	"github.com/weir-stream/weir/node/internal/runtime"
)

// Usage is what one node has and needs.
type Usage struct {
	// These are in cores. Demand is what keeping every row of its tables would
	// take, wherever that is spent, and Fixed what it spends whatever it keeps.
	Budget, Used, Fixed, Demand float64
	// Useful is the part of Used that rows took. Like Demand it is by the clock, so on a busy machine it may exceed Used.
	Useful float64
	// Rate and Kept are the rows a second that its tables offer to queries, and that those keep.
	Rate, Kept float64
	// Backlog is how far behind the furthest of its tables is.
	Backlog    time.Duration
	StateBytes int64
	// Instances counts those of other nodes' queries that run here. A resting node soon has none.
	Instances int
	// Bottleneck names a limit that more nodes would not lift, if there is one.
	Bottleneck string
}

// Usage returns this node's.
func (s *Site) Usage() Usage {
	load := s.controller.Load()
	return Usage{
		Budget: s.config.Cores, Used: load.Lately, Useful: load.Useful, Fixed: load.Fixed, Demand: load.Demand, Rate: load.Offered, Kept: load.Kept,
		Backlog: load.Backlog, StateBytes: load.StateBytes, Instances: load.Instances, Bottleneck: load.Bottleneck,
	}
}

// Shedding reports whether this node has too little CPU to keep every row.
func (s *Site) Shedding() bool { return s.controller.Load().Shedding }

// Rest says whether this node is to take no work from other nodes' tables.
func (s *Site) Rest(resting bool) { s.controller.Rest(resting) }

// tableFor returns the table that a sibling's errand names, if this node has the same definition of it.
func (s *Site) tableFor(key string) *runtime.Table {
	_, name, _ := strings.Cut(key, " ")
	s.mu.Lock()
	defer s.mu.Unlock()
	def := s.defined.get(tableKind, name)
	if def == nil || def.table == nil || def.key() != key {
		return nil
	}
	return s.engine.NewTable(def.name, key, def.table, nil)
}
