package runtime

import (
	"time"

	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/shed"
)

// Workload is what a query's merge has taken, done and given since it started on this node.
type Workload struct {
	Busy time.Duration
	// State is the bytes that it holds now, and Waiting those that it has yet to take.
	State, Waiting int64
	// Inputs counts the parcels of each source, and Output the commits.
	Inputs []Input
	Output Traffic
}

// Input is the traffic from one source.
type Input struct {
	Source
	Traffic
}

// Traffic counts bytes that travel in bursts.
type Traffic struct {
	Bytes float64
	// Wanted is what Bytes would be if neither the link nor the merge made the source
	// shed. Squares sums the square of each burst's part of it.
	Wanted, Squares float64
}

func (t *Traffic) add(bytes int, share float64) {
	wanted := float64(bytes) / share
	t.Bytes, t.Wanted, t.Squares = t.Bytes+float64(bytes), t.Wanted+wanted, t.Squares+wanted*wanted
}

// inflow measures an inlet. Its query's mu guards it.
type inflow struct {
	Traffic
	// parcel is the bytes so far of one that has not all come.
	parcel int
}

func (in *Inlet) measure(e event) {
	f := &in.inflow
	if f.parcel += e.size; !e.ends {
		return
	}
	share := 1.0
	if m := &in.latest; m.rate > 0 && m.rate < shed.KeepAll && m.cause != overloadedHost && sendsRawRows(in.query.plan.Fragments[in.source.Fragment]) {
		share = m.rate.Fraction()
	}
	f.add(f.parcel, share)
	f.parcel = 0
}

// Memory returns the account of the guest's state.
func (g *Guest) Memory() *operator.Memory { return g.memory }

// Workload returns the query's totals.
func (q *Query) Workload() Workload {
	q.mu.Lock()
	defer q.mu.Unlock()
	w := Workload{Busy: time.Duration(q.busy.Load()), State: q.memory.Used(), Output: q.outflow}
	for _, in := range q.inlets {
		w.Inputs, w.Waiting = append(w.Inputs, Input{in.source, in.inflow.Traffic}), w.Waiting+int64(in.inboxBytes)
	}
	return w
}
