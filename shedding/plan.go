package shedding

// What the built-in policies keep in a point's Memo.
const (
	memoKeep   = iota // its keep rate in the plan
	memoCost          // smoothed
	memoDecode        // its table's, smoothed
	memoBlame         // the log of its lasting share of its table's decoding
)

// A plan is a round with smoothed costs and capacity. Levelling works on it,
// since a node whose level leapt with every noisy measurement would keep
// knocking points off the bounds where the optimum has them.
type plan struct{ Round }

// follow brings the plan up to date with r, whose queries it shares.
func (n *plan) follow(r *Round) {
	n.Capacity, n.Floor, n.Queries = smoothed(n.Capacity, r.Capacity), r.Floor, r.Queries
	n.Tables, n.Points = resized(n.Tables, len(r.Tables)), append(n.Points[:0], r.Points...)
	clear(n.Tables)
	for i := range n.Points {
		p := &n.Points[i]
		p.Keep = n.allowed(p, positiveOr(p.Memo[memoKeep], p.Keep))
		p.Cost = smoothed(p.Memo[memoCost], p.Cost)
		p.Memo[memoCost] = p.Cost
		// Tables have no memory of their own, so each of their points carries it.
		table := &n.Tables[p.Table]
		table.Decode = max(table.Decode, p.Memo[memoDecode])
	}
	for t := range n.Tables {
		n.Tables[t].Decode = smoothed(n.Tables[t].Decode, r.Tables[t].Decode)
	}
}

// remember leaves in r's points what the next follow needs.
func (n *plan) remember(r *Round) {
	for i := range n.Points {
		p := &n.Points[i]
		p.Memo[memoKeep], p.Memo[memoDecode] = p.Keep, n.Tables[p.Table].Decode
		r.Points[i].Memo = p.Memo
	}
}

// smoothed moves an estimate towards a measurement: a tenth of the way for a
// change that may be noise, and up to half for one that is too large to be.
func smoothed(estimate, measured float64) float64 {
	const negligible = 1e-9 // cores
	if !(estimate > negligible && estimate <= huge) {
		return measured
	}
	change := (measured - estimate) / max(measured, estimate)
	return estimate + min(0.1+2*change*change, 0.5)*(measured-estimate)
}
