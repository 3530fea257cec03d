// Own-policy is weir with one more shedding policy, equal-cpu:
//
//	go run ./examples/own-policy node --shedder equal-cpu
//	go run ./examples/own-policy experiment fairness --shedder equal-cpu
package main

import (
	"log"
	"os"

	"github.com/weir-stream/weir/cmd"
	"github.com/weir-stream/weir/shedding"
)

func main() {
	if err := shedding.Register("equal-cpu", func() shedding.Policy { return equalCPU{} }); err != nil {
		log.Fatal(err)
	}
	os.Exit(cmd.Main(os.Args))
}

// equalCPU gives every query on a node the same CPU for each unit of its weight,
// so cheap queries keep more of their rows than dear ones.
type equalCPU struct{}

// Decide finds, by bisection, the largest allowance that the node can afford.
func (equalCPU) Decide(r *shedding.Round) {
	demand := make([]float64, len(r.Queries))
	for _, p := range r.Points {
		demand[p.Query] += p.Cost
	}
	allow := func(cores float64) {
		for i := range r.Points {
			p := &r.Points[i]
			q := &r.Queries[p.Query]
			if p.Keep = 1; !q.Exact && demand[p.Query] > cores*q.Weight {
				p.Keep = cores * q.Weight / demand[p.Query]
			}
		}
	}
	low, high := 0.0, 0.0
	for i, q := range r.Queries {
		high = max(high, 2*demand[i]/q.Weight)
	}
	for range 30 {
		middle := (low + high) / 2
		if allow(middle); r.Load() <= r.Capacity {
			low = middle
		} else {
			high = middle
		}
	}
	allow(low)
}
