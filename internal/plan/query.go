// Package plan describes tables, and queries cut into fragments. It is plain
// data: the planner writes it, catalogs store it and peers exchange fragments as
// JSON, and each site checks and compiles what it is sent, trusting none of it.
package plan

import "github.com/weir-stream/weir/internal/batch"

// Version is the version of the JSON of plans.
const Version = 1

// The hidden columns of every table.
const (
	SiteColumn = "_site"
	TimeColumn = "_time"
)

// LocalSite stands for a query's home in a Scan.
const LocalSite = "local"

// Query is a planned SELECT.
type Query struct {
	// Columns are those that Home gives.
	Columns   []batch.Column `json:"columns"`
	Fragments []Fragment     `json:"fragments"`
	Home      *Node          `json:"home"`
	Options   Options        `json:"options"`
	// Sink is the table that takes the results, if any. Columns then match it.
	Sink string `json:"sink,omitempty"`
	// PerSource says that no result depends on rows of two sources, so that
	// each source can have a copy of Home to itself and wait for no other.
	PerSource bool `json:"per_source,omitempty"`
	// Unsampled, if set, says why the plan cannot be sampled safely, and so why
	// Options.Exact defaults to true.
	Unsampled string `json:"unsampled,omitempty"`
	// Replicas is 2 if a second node is to keep the state ready in memory, and otherwise 1.
	Replicas  int       `json:"replicas"`
	Retention Retention `json:"retention"`
	// Parallelism is how many cores each keyed operator is spread over, or 0 if the node decides.
	Parallelism int       `json:"parallelism,omitempty"`
	Placement   Placement `json:"placement,omitzero"`
}

// Retention says how long and how much is kept. Whichever runs out first counts.
type Retention struct {
	For   batch.Duration `json:"for"`
	Bytes int64          `json:"bytes"`
}

// Options are a query's WITH options, with defaults filled in.
type Options struct {
	Weight float64 `json:"weight"`
	MinSIC float64 `json:"min_sic,omitempty"`
	// Exact is shedding = 'off'.
	Exact  bool           `json:"exact,omitempty"`
	MaxLag batch.Duration `json:"max_lag"`
	Wait   batch.Duration `json:"wait"`
	// WaitSet says that the user gave Wait, so it holds even for a site that is
	// known to be down.
	WaitSet bool `json:"wait_set,omitempty"`
	// Checkpoint is the longest that changed state goes unsaved. It is 0 in `weir run`.
	Checkpoint batch.Duration `json:"checkpoint,omitempty"`
}

// Fragment is the work that runs beside one table, at each site that has it. It
// holds only Read, Sample, Filter, Project, Window, Unnest, a Process with no state
// and a Partial aggregate, so any number of instances can share a table's blocks.
type Fragment struct {
	Version int   `json:"version"`
	Scan    Scan  `json:"scan"`
	Root    *Node `json:"root"`
}

// Scan says what a fragment reads.
type Scan struct {
	// Site is a site's name, LocalSite, or empty for all that have the table.
	Site  string `json:"site,omitempty"`
	Table string `json:"table"`
	// File says that Table is a path, as in FROM 'bids.jsonl'.
	File bool `json:"file,omitempty"`
	// Columns are the ones in use, hidden ones included, matched by name.
	Columns []batch.Column `json:"columns,omitempty"`
	// Time is the index in Columns that the watermark follows, or -1.
	Time int `json:"time"`
	// Grain, if not zero, divides the bounds of every window downstream, so a
	// watermark matters only when it reaches a multiple of Grain.
	Grain batch.Duration `json:"grain,omitempty"`
	// Reach is the longest time that one result covers, and so how long the
	// ledger is needed. It is zero if no window has a fixed size.
	Reach batch.Duration `json:"reach,omitempty"`
	// Static marks the table of a lookup, which is read whole before the rest.
	Static bool `json:"static,omitempty"`
	// Keyed says that the fragment samples whole keys itself, by Env.Keep, and so
	// must be given every row. All the keyed sources of a query share one rate.
	Keyed bool `json:"keyed,omitempty"`
	// Unordered says that the order of rows within a block does not matter.
	Unordered bool `json:"unordered,omitempty"`
}
