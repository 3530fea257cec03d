package client

import (
	"context"
	"net/http"
	"time"
)

// Scaling is the answer to GET /v1/scaling.
type Scaling struct {
	// Node is the ID of the node that calls the provider. It is empty if none does now.
	Node string `json:"node"`
	// Provider is empty if the site has never had one.
	Provider   string `json:"provider"`
	Policy     string `json:"policy"`
	MinNodes   int    `json:"min_nodes"`
	MaxNodes   int    `json:"max_nodes"`
	SpareNodes int    `json:"spare_nodes"`
	// Wanted is how many nodes should serve. Reason says why, while they do not or something holds the policy back.
	Wanted  int      `json:"wanted"`
	Reason  string   `json:"reason"`
	Figures *Figures `json:"figures,omitempty"`
	Workers []Worker `json:"workers"`
	// Events are the latest, oldest first.
	Events []ScalingEvent `json:"events"`
}

// The states of a Worker.
const (
	Starting = "starting"
	Working  = "working"
	Spare    = "spare"
	Draining = "draining"
	Stopping = "stopping"
)

// Worker is a node that the site has asked its provider for.
type Worker struct {
	Name  string `json:"name"`
	State string `json:"state"`
	// Node is its ID, once it has joined.
	Node     string    `json:"node,omitempty"`
	Provider string    `json:"provider"`
	Slot     int       `json:"slot"`
	Asked    time.Time `json:"asked"`
}

// The kinds of a ScalingEvent.
const (
	Decided = "decision"
	Joined  = "joined"
	Stopped = "stopped"
	Failed  = "failure"
)

// ScalingEvent is a decision, or something that became of a worker.
type ScalingEvent struct {
	Time   time.Time `json:"time"`
	Kind   string    `json:"kind"`
	Reason string    `json:"reason"`
	Worker string    `json:"worker,omitempty"`
	// A decision changes the nodes that should serve From one number To another.
	From    int      `json:"from,omitempty"`
	To      int      `json:"to,omitempty"`
	Figures *Figures `json:"figures,omitempty"`
}

// Figures are what a policy saw.
type Figures struct {
	Serving int `json:"serving"`
	Booting int `json:"booting"`
	// Rate is the rows offered each second, and Demand the cores that keeping them all would take.
	Rate   float64 `json:"rate"`
	Demand float64 `json:"demand"`
	// Used and Busiest are the mean and the highest share of a node's CPU, and Shed the share of rows.
	Used       float64 `json:"used"`
	Busiest    float64 `json:"busiest"`
	Shed       float64 `json:"shed"`
	BacklogMS  int64   `json:"backlog_ms"`
	StateBytes int64   `json:"state_bytes"`
	Bottleneck string  `json:"bottleneck,omitempty"`
}

// Scaling describes how the node's site grows and shrinks.
func (c *Client) Scaling(ctx context.Context) (Scaling, error) {
	return call[Scaling](ctx, c, http.MethodGet, "/v1/scaling", nil)
}
