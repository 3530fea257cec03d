package runtime

import (
	"cmp"
	"math"
	"slices"

	"github.com/weir-stream/weir/internal/operator"
)

// maxInstances is how many an operator may have. Since instances are never
// joined, one that has so many is rescaled by moving them whole.
const maxInstances = 32

// seat is a core, or the part of one, that an operator may use. A nil sibling stands for the home.
type seat struct {
	at    *Sibling
	cores float64
}

// piece is an instance, and where it runs.
type piece struct {
	groups operator.Groups
	at     *Sibling
}

// arrange returns the instances that should replace some of the present ones, so
// that each seat has key groups in proportion to its cores. It moves and splits as little as it can.
func arrange(present []piece, seats []seat) (fresh []piece) {
	type place struct {
		at *Sibling
		// room is how many more groups it should get, and most how many one instance should have.
		room, most float64
	}
	var places []*place
	total := 0.0
	for _, s := range seats {
		total += s.cores
	}
	find := func(at *Sibling) int { return slices.IndexFunc(places, func(p *place) bool { return p.at == at }) }
	for _, s := range seats {
		if find(s.at) < 0 {
			places = append(places, &place{at: s.at})
		}
		p, share := places[find(s.at)], operator.KeyGroups*s.cores/total
		p.room, p.most = p.room+share, max(p.most, share)
	}
	slack, count := max(1.5, operator.KeyGroups/8/float64(len(seats))), len(present)
	// fill gives a place what it has room for, and returns the rest.
	fill := func(p *place, groups operator.Groups) operator.Groups {
		n := groups.Len()
		if fits := min(p.room, p.most); float64(n) > fits+slack && count < maxInstances {
			n, count = max(1, int(math.Round(fits))), count+1
		}
		p.room, fresh = p.room-float64(n), append(fresh, piece{groups.First(n), p.at})
		return groups.Without(groups.First(n))
	}

	var homeless []operator.Groups
	bySize := slices.SortedStableFunc(slices.Values(present), func(a, b piece) int { return cmp.Compare(b.groups.Len(), a.groups.Len()) })
	for _, old := range bySize {
		rest := old.groups
		for i := find(old.at); i >= 0 && rest.Len() > 0 && places[i].room > min(slack, float64(rest.Len())/2); {
			rest = fill(places[i], rest)
		}
		homeless = append(homeless, rest)
	}
	for _, rest := range homeless {
		for rest.Len() > 0 {
			rest = fill(slices.MaxFunc(places, func(a, b *place) int { return cmp.Compare(a.room, b.room) }), rest)
		}
	}
	return slices.DeleteFunc(fresh, func(p piece) bool { return slices.Contains(present, p) })
}

// seatsAt divides some cores of a node into seats of at most one core. A small rest is left unused.
func seatsAt(at *Sibling, cores float64) []seat {
	n := max(1, int(min(math.Round(cores), maxInstances)))
	return slices.Repeat([]seat{{at, min(1, cores/float64(n))}}, n)
}
