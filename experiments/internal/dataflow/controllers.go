package dataflow

import (
	"time"

	"github.com/weir-stream/weir/scaling"
)

// interval is the seconds between two decisions of Model and of Stepwise.
const interval = 10

// periodic gives decide the mean readings of each interval.
func periodic(decide func(offered float64, means []Reading, instances []int)) Controller {
	var means []Reading
	return func(second int, offered float64, readings []Reading, instances []int) {
		if means == nil {
			means = make([]Reading, len(readings))
		}
		for i, r := range readings {
			m := &means[i]
			m.Rows, m.Mean, m.Busiest = m.Rows+r.Rows/interval, m.Mean+r.Mean/interval, m.Busiest+r.Busiest/interval
			m.Selectivity, m.HeldBack = r.Selectivity, r.HeldBack
		}
		if second%interval == 0 {
			decide(offered, means, instances)
			clear(means)
		}
	}
}

// Model is DS2 with no headroom: scaling.Parallelism on the whole graph. An operator's
// true rate is taken at the pace of its busiest instance, or uneven keys would go unseen.
func Model() Controller {
	return periodic(func(offered float64, means []Reading, instances []int) {
		graph := make([]scaling.Operator, len(means))
		for i, m := range means {
			if graph[i].Selectivity = m.Selectivity; m.Busiest > 0 {
				graph[i].TrueRate = m.Rows / float64(instances[i]) / m.Busiest
			}
			if i > 0 {
				graph[i].Inputs = []int{i - 1}
			}
		}
		graph[0].Offered = offered
		wanted, _ := scaling.Parallelism(graph) // A graph that it refuses changes nothing.
		copy(instances, wanted)
	})
}

// Stepwise is in the manner of Dhalion. It adds an instance to the operator that causes
// back-pressure. With none, it takes one from an operator that seems to have it to
// spare, but never goes back to a size that was too small.
func Stepwise() Controller {
	tooSmall := map[int]int{}
	return periodic(func(_ float64, means []Reading, instances []int) {
		for i, m := range means {
			if m.HeldBack > 0 {
				tooSmall[i] = instances[i]
				instances[i]++
				return
			}
		}
		for i, m := range means {
			if p := instances[i]; p-1 > tooSmall[i] && m.Busiest*float64(p) < float64(p-1) {
				instances[i]--
				return
			}
		}
	})
}

// Policy gives each operator one of a site's policies, which takes its instances for nodes.
func Policy(name string, operators int) (Controller, error) {
	policies := make([]scaling.Policy, operators)
	for i := range policies {
		var err error
		if policies[i], err = scaling.NewPolicy(name, scaling.Limits{MinNodes: 1, MaxNodes: keyGroups, NodeCores: 1, Boot: 2 * time.Second}); err != nil {
			return nil, err
		}
	}
	return func(second int, offered float64, readings []Reading, instances []int) {
		for i, r := range readings {
			o := scaling.Observation{At: time.Duration(second) * time.Second, Rate: offered, Used: r.Mean, Busiest: r.Busiest, Shed: r.HeldBack, Nodes: instances[i]}
			if r.Rows > 0 {
				o.Demand = offered / r.Rows * r.Mean * float64(instances[i])
			}
			instances[i], offered = policies[i].Decide(o).Nodes, offered*r.Selectivity
		}
	}, nil
}
