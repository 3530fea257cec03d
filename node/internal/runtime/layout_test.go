package runtime

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weir-stream/weir/internal/operator"
)

// rearranged checks that fresh instances are a move, and returns what follows it.
func rearranged(t *testing.T, present, fresh []piece) []piece {
	t.Helper()
	var moved, all operator.Groups
	for _, p := range fresh {
		if p.groups.Len() == 0 || p.groups.Without(moved) != p.groups || !slices.ContainsFunc(present, func(old piece) bool { return p.groups.Within(old.groups) }) {
			t.Fatalf("%v cannot come of %v", fresh, present)
		}
		moved = moved.With(p.groups)
	}
	next, groups := append(slices.DeleteFunc(slices.Clone(present), func(old piece) bool { return old.groups.Within(moved) }), fresh...), 0
	for _, p := range next {
		all, groups = all.With(p.groups), groups+p.groups.Len()
	}
	if all != operator.AllGroups() || groups != operator.KeyGroups || len(next) > maxInstances {
		t.Fatalf("the instances are %v", next)
	}
	return next
}

func TestArrangementsAreFair(t *testing.T) {
	nodes := []*Sibling{nil, {}, {}, {}, {}, {}}
	for seed := range uint64(500) {
		random, present := rand.New(rand.NewPCG(seed, 1)), []piece{{groups: operator.AllGroups()}}
		for range 20 {
			seats, total, equal := make([]seat, 1+random.IntN(8)), 0.0, random.IntN(2) == 0
			if random.IntN(10) == 0 {
				seats = make([]seat, 1+random.IntN(maxInstances))
			}
			cores := map[*Sibling]float64{}
			for i := range seats {
				if seats[i] = (seat{nodes[random.IntN(len(nodes))], 1}); !equal {
					seats[i].cores = 0.1 + 0.9*random.Float64()
				}
				cores[seats[i].at], total = cores[seats[i].at]+seats[i].cores, total+seats[i].cores
			}
			present = rearranged(t, present, arrange(present, seats))
			held := map[*Sibling]float64{}
			for _, p := range present {
				held[p.at] += float64(p.groups.Len())
			}
			for _, node := range nodes {
				due := operator.KeyGroups * cores[node] / total
				if due == 0 && held[node] > 0 || len(present) < maxInstances && math.Abs(held[node]-due) > operator.KeyGroups/6 {
					t.Fatalf("seed %d: a node has %g key groups, and should have %g", seed, held[node], due)
				}
			}
		}
	}
}
