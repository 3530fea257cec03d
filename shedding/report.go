package shedding

// Limits on what a peer may claim. They are part of the protocol between sites.
const (
	maxPoints = 1 << 20
	maxDear   = 1000 // for each loose point
)

// Part is one node's share of a query, sent to the query's home each round.
type Part struct {
	SIC    float64 // the sum of Worth × Keep over its points
	Points int     // how many points it has
	Loose  int     // how many of them could move either way; set by policies with prices
	Dear   float64 // the sum over the loose points of the log price of their SIC
}

// Report is the sum of the latest parts of a query, which its home gossips.
type Report Part

// Add counts one host's part. Whatever that holds, the sum stays valid: its SIC
// runs from 0 to 1, and no more of its points are loose than it has.
func (r *Report) Add(p Part) {
	*r = Report(Part{r.SIC + p.SIC, r.Points + p.Points, r.Loose + p.Loose, r.Dear + p.Dear}.bounded())
}

// bounded returns the nearest part that is valid.
func (p Part) bounded() Part {
	p.SIC = clamp(p.SIC, 0, 1)
	p.Points = min(max(p.Points, 0), maxPoints)
	p.Loose = min(max(p.Loose, 0), p.Points)
	p.Dear = clamp(p.Dear, -maxDear*float64(p.Loose), maxDear*float64(p.Loose))
	return p
}
