package client

import "fmt"

// Placement says where a query's sources are merged, and why there.
type Placement struct {
	Site   string `json:"site"`
	Reason string `json:"reason"`
	// Moves counts its changes of site since its node took it up.
	Moves int `json:"moves"`
	// Estimates has one for each site that could be weighed, the home first.
	Estimates []Estimate `json:"estimates,omitempty"`
}

// Estimate is what the queueing model expects of a query at one site.
type Estimate struct {
	Site string `json:"site"`
	// ResponseMS is the time from its slowest source, through that site, to the home.
	ResponseMS float64 `json:"response_ms"`
	Watts      float64 `json:"watts,omitempty"`
	// Overloaded says that a limit on CPU, memory or bandwidth would be broken.
	Overloaded bool `json:"overloaded,omitempty"`
}

func (e Estimate) String() string {
	text := fmt.Sprintf("%.1f ms at %s", e.ResponseMS, e.Site)
	if e.Watts > 0 {
		text += fmt.Sprintf(", for %.3g W", e.Watts)
	}
	if e.Overloaded {
		text += ", which is over a limit"
	}
	return text
}

// Place adds a running query's placement to its explanation.
func (e *Explanation) Place(p *Placement) {
	if p == nil || len(e.Fragments) == 0 {
		return
	}
	merge := &e.Fragments[len(e.Fragments)-1]
	merge.Sites, e.Placement = []string{p.Site}, p
	e.Notes = append(e.Notes, "it runs at "+p.Site+": "+p.Reason)
	for _, estimate := range p.Estimates {
		e.Notes = append(e.Notes, "estimated response time: "+estimate.String())
	}
}
