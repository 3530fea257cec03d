package scaling

// memoryShare is how full a node's memory may be planned, which leaves room for state on the move.
const memoryShare = 0.8

// usage is the mean load of a while.
type usage struct {
	weight                             float64
	rate, kept, demand, fixed, network float64
	memory                             float64
}

func (u *usage) add(s *situation, weight float64) {
	u.weight += weight
	share := weight / u.weight
	u.rate += share * (s.Rate - u.rate)
	u.kept += share * (s.Rate*(1-s.Shed) - u.kept)
	u.demand += share * (s.Demand - u.demand)
	u.fixed += share * (s.Fixed - u.fixed)
	u.network += share * (s.Network - u.network)
	u.memory = s.Memory
}

// performance is the model that turns a rate into resources, at the costs that were last measured.
type performance struct {
	last                     usage
	coresPerRow, bytesPerRow float64
}

func (p *performance) learn(u usage) {
	const fewestRows = 1e-6
	p.last = u
	if u.rate > fewestRows {
		p.coresPerRow = u.demand / u.rate
	}
	if u.kept > fewestRows {
		p.bytesPerRow = u.network / u.kept
	}
}

func (p *performance) cores(rate float64) float64 {
	if p.last.rate == 0 { // Work that no rows explain, such as a backlog's, goes on.
		return max(rate*p.coresPerRow, p.last.demand)
	}
	return rate * p.coresPerRow
}

// nodes returns how many nodes a rate would fill to a share, and which resource decides that.
func (p *performance) nodes(l Limits, rate, share float64) (nodes float64, resource string) {
	nodes, resource = p.cores(rate)/(share*l.room(p.last.fixed)), "CPU"
	if n := rate * p.bytesPerRow / (share * l.NodeNetwork); l.NodeNetwork > 0 && n > nodes {
		nodes, resource = n, "network"
	}
	// State follows the rate only as windows fill and close, so it is planned between what it is and twice that.
	state := p.last.memory
	if p.last.kept > 0 {
		state *= min(max(rate/p.last.kept, 1), 2)
	}
	if n := l.holding(state); n > nodes {
		nodes, resource = n, "memory"
	}
	return nodes, resource
}

// holding is how many nodes it takes to hold the state.
func (l Limits) holding(state float64) float64 {
	if l.NodeMemory == 0 {
		return 0
	}
	return state / (memoryShare * l.NodeMemory)
}

// room is the cores that a node has for rows.
func (l Limits) room(fixed float64) float64 { return max(l.NodeCores-fixed, l.NodeCores/10) }
