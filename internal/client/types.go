// Package client holds the JSON of a node's HTTP API, and a client for it. The
// field names are a promise to scripts: add to them, and never change them.
package client

// DefaultAddress is where a node's API listens unless told otherwise.
const DefaultAddress = "127.0.0.1:7420"

// The headers and trailers of the API.
const (
	// SeqHeader carries the _seq of the first row in a stream of results.
	SeqHeader = "Weir-Seq"
	// GenerationHeader carries a number that changes when a query is replaced.
	GenerationHeader = "Weir-Generation"
	// ErrorTrailer carries the reason for which a stream of results ended early.
	ErrorTrailer = "Weir-Error"
	// ResumeTrailer is set if that reason may pass, so that it is worth asking for the next row.
	ResumeTrailer = "Weir-Resume"
	// KeyHeader names a post, so that it can be sent again and count once.
	KeyHeader = "Idempotency-Key"
	// SinkHeader marks the requests of an HTTP sink, from which a node takes only rows.
	SinkHeader = "Weir-Sink"
)

// Query is an entry of GET /v1/queries.
type Query struct {
	Name  string  `json:"name"`
	Site  string  `json:"site"`
	State string  `json:"state"`
	SIC   float64 `json:"sic"`
	LagMS int64   `json:"lag_ms"`
	// Reason is empty when all is well.
	Reason    string     `json:"reason"`
	Sources   []Source   `json:"sources"`
	Warnings  []string   `json:"warnings,omitempty"`
	SQL       string     `json:"sql"`
	Placement *Placement `json:"placement,omitempty"`
	// SinkWaiting says that its sink takes no rows for now, and Reason says why.
	SinkWaiting bool `json:"sink_waiting,omitempty"`
	// Node runs the query, and Backup has the second copy of its state.
	Node       string      `json:"node,omitempty"`
	Backup     string      `json:"backup,omitempty"`
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`
	// Operators are those that keep state by key.
	Operators []Operator `json:"operators,omitempty"`
}

// Operator describes one of a query's keyed operators.
type Operator struct {
	Kind      string     `json:"kind"`
	Instances []Instance `json:"instances"`
	// TrueRate is the rows that it takes in a second of useful time, and Selectivity those that it gives for each.
	TrueRate    float64 `json:"true_rate"`
	Selectivity float64 `json:"selectivity"`
	// Moves counts those since the query last started, and Moving says that one is under way.
	Moves      int    `json:"moves"`
	Moving     bool   `json:"moving,omitempty"`
	Bottleneck string `json:"bottleneck,omitempty"`
}

// Instance is the part of an operator that has some of its 128 key groups.
type Instance struct {
	Node      string `json:"node"`
	KeyGroups int    `json:"key_groups"`
	Bytes     int64  `json:"bytes"`
}

// Checkpoint describes the latest of a query's checkpoints.
type Checkpoint struct {
	AgeMS int64 `json:"age_ms"`
	Bytes int64 `json:"bytes"`
	// StallMS is the longest that any has held the query up.
	StallMS int64 `json:"stall_ms"`
	// Count is how many there have been, and RestoreMS how long the query took to load its state.
	Count     int64 `json:"count"`
	RestoreMS int64 `json:"restore_ms"`
	// TotalBytes is the size of them all, without results, and ReceivedBytes that
	// of what the query's sources had sent it by the latest.
	TotalBytes    int64 `json:"total_bytes"`
	ReceivedBytes int64 `json:"received_bytes"`
	// StateBytes is the memory that the query was charged at the latest, which is rounded up.
	StateBytes int64 `json:"state_bytes"`
}

// Source is one table at one site, as read by a query.
type Source struct {
	Site      string  `json:"site"`
	Table     string  `json:"table"`
	Offered   int64   `json:"offered"`
	Kept      int64   `json:"kept"`
	Shed      int64   `json:"shed"`
	Late      int64   `json:"late"`
	Missed    int64   `json:"missed"`
	Malformed int64   `json:"malformed"`
	CPU       float64 `json:"cpu"`
	// SIC is the share of its rows that were kept in the last ten seconds, and Reason says why that is below 1.
	SIC    float64 `json:"sic"`
	Reason string  `json:"reason,omitempty"`
	// Uncounted says that the query's SIC, a mean over its sources, leaves this one out.
	Uncounted bool `json:"uncounted,omitempty"`
	// Withheld counts the rows of groups below the table's min_group_rows, rounded down to a multiple of that.
	Withheld int64 `json:"withheld,omitempty"`
	// Resent is how often the host sent output that it had kept, and Reread how
	// often it had to read its table again instead.
	Resent int64 `json:"resent"`
	Reread int64 `json:"reread"`
}

// The states of a site or a node.
const (
	Up          = "up"
	Unreachable = "unreachable"
)

// Site is an entry of GET /v1/sites.
type Site struct {
	Name  string `json:"name"`
	State string `json:"state"`
	Nodes []Node `json:"nodes"`
	// Key is its public key, and Inviter the site that admitted it. This site's own are left out.
	Key     string `json:"key,omitempty"`
	Inviter string `json:"inviter,omitempty"`
	// Link is direct or relayed, while it is up.
	Link string `json:"link,omitempty"`
	// RoundTripMS and ClockOffsetMS are measured while it is up. A positive offset is a clock that is ahead.
	RoundTripMS   float64 `json:"round_trip_ms,omitempty"`
	ClockOffsetMS int64   `json:"clock_offset_ms,omitempty"`
	// Reason says in words what is wrong with it.
	Reason string `json:"reason,omitempty"`
}

// Node is one process of a site, and an entry of GET /v1/nodes.
type Node struct {
	ID        string  `json:"id"`
	Role      string  `json:"role"`
	CPUBudget float64 `json:"cpu_budget"`
	CPUUsed   float64 `json:"cpu_used"`
	State     string  `json:"state"`
	// Address is where it listens for other nodes, if that is known.
	Address string `json:"address,omitempty"`
}

// Self is GET /v1/node: the node that answers.
type Self struct {
	Node
	Site    string `json:"site"`
	Shedder string `json:"shedder"`
	// CPUFixed is the part of the CPU that shedding cannot save, and CPUDecoding
	// the part that goes to decoding live rows.
	CPUFixed    float64 `json:"cpu_fixed"`
	CPUDecoding float64 `json:"cpu_decoding"`
	// CPUSeconds covers the process's whole life.
	CPUSeconds  float64 `json:"cpu_seconds"`
	MemoryBytes int64   `json:"memory_bytes"`
	// Guests has an entry for each site, its own included, whose queries read this node's tables.
	Guests []Guests `json:"guests"`
}

// Guests is what a node runs and keeps for one site.
type Guests struct {
	Site      string `json:"site"`
	Fragments int    `json:"fragments"`
	// CutOff counts the fragments that cannot reach their query.
	CutOff int `json:"cut_off"`
	// BacklogBytes is the output that is kept until that site has saved it.
	BacklogBytes int64 `json:"backlog_bytes"`
}

// Settings is the body of PATCH /v1/node.
type Settings struct {
	Shedder string `json:"shedder"`
}

// Table is an entry of GET /v1/tables.
type Table struct {
	Name string `json:"name"`
	Site string `json:"site"`
	// Connector and Share are known only for this site's tables.
	Connector string   `json:"connector,omitempty"`
	Share     []string `json:"share,omitempty"`
	Live      bool     `json:"live"`
	Columns   []Column `json:"columns"`
	// SinkOnly says that it cannot be read.
	SinkOnly bool `json:"sink_only,omitempty"`
	// MinGroupRows, if set, says that other sites get only aggregates over at least so many rows.
	MinGroupRows int64 `json:"min_group_rows,omitempty"`
	// Node reads the table, and Backup has its second copy. They too are known only for this site's.
	Node   string `json:"node,omitempty"`
	Backup string `json:"backup,omitempty"`
}

// Receipt is the answer to POST /v1/tables/NAME.
type Receipt struct {
	Rows int64 `json:"rows"`
	// Duplicate says that a post with the same key had been taken, and this one changed nothing.
	Duplicate bool `json:"duplicate"`
}

// Column is one column of a table, or of a query's results.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// MarginOf names the result column whose MARGIN this one is.
	MarginOf string `json:"margin_of,omitempty"`
}

// Deployment is the answer to POST /v1/deployments.
type Deployment struct {
	Changes  []Change `json:"changes"`
	Warnings []string `json:"warnings,omitempty"`
	TraceID  string   `json:"trace_id,omitempty"`
}

// Change is what one statement did.
type Change struct {
	// Kind is table, view or query.
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Action is created, replaced, unchanged, dropped or absent.
	Action string `json:"action"`
	// KeptState says that a query goes on from the one that it replaces.
	KeptState bool `json:"kept_state,omitempty"`
	// Sites are those that a query reads.
	Sites []string `json:"sites,omitempty"`
}

// Explanation says how a query runs.
type Explanation struct {
	Name      string     `json:"name"`
	Columns   []Column   `json:"columns"`
	Fragments []Fragment `json:"fragments"`
	Notes     []string   `json:"notes,omitempty"`
	// Placement is set for a query that is running.
	Placement *Placement `json:"placement,omitempty"`
}

// Fragment is a part of a query's plan, where it runs, and why there.
type Fragment struct {
	Name   string   `json:"name"`
	Sites  []string `json:"sites"`
	Reason string   `json:"reason"`
	Plan   string   `json:"plan"`
}

// Invitation is the body of POST /v1/invitations, and with Token its answer.
type Invitation struct {
	Uses int `json:"uses"`
	// Node invites nodes into this site, and not sites into the federation.
	Node bool `json:"node,omitempty"`
	// ExpiresSeconds is how long it works, and a day if it is left out.
	ExpiresSeconds int64 `json:"expires_seconds,omitempty"`
	// Replace is a site whose name the newcomer takes over.
	Replace string `json:"replace,omitempty"`
	Token   string `json:"token,omitempty"`
}

// Error is the body of every answer that is not a success.
type Error struct {
	Message string `json:"error"`
	// Line and Column are set if the fault is in SQL.
	Line   int `json:"line,omitempty"`
	Column int `json:"column,omitempty"`
	// Status is that of the HTTP answer. 503 is worth another try.
	Status int `json:"-"`
}

func (e *Error) Error() string { return e.Message }
