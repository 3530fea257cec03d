package operator

import "math/bits"

// KeyGroups is the number of groups that keys hash into. It and the hash are
// part of the stored format.
const KeyGroups = 128

// Groups is a set of key groups.
type Groups [KeyGroups / 64]uint64

// AllGroups returns the set of all.
func AllGroups() Groups { return Groups{^uint64(0), ^uint64(0)} }

// Has reports whether a group is in the set.
func (g Groups) Has(group int) bool { return g[group/64]>>(group%64)&1 == 1 }

// Add puts a group in the set.
func (g *Groups) Add(group int) { g[group/64] |= 1 << (group % 64) }

// Len returns the number of groups in the set.
func (g Groups) Len() int { return bits.OnesCount64(g[0]) + bits.OnesCount64(g[1]) }

// With returns the groups of both sets.
func (g Groups) With(other Groups) Groups { return Groups{g[0] | other[0], g[1] | other[1]} }

// Without returns the groups that are not in other.
func (g Groups) Without(other Groups) Groups { return Groups{g[0] &^ other[0], g[1] &^ other[1]} }

// Within reports whether other has all the groups.
func (g Groups) Within(other Groups) bool { return g.Without(other) == Groups{} }

// First returns the n lowest groups of the set.
func (g Groups) First(n int) (first Groups) {
	for group := 0; group < KeyGroups && n > 0; group++ {
		if g.Has(group) {
			first.Add(group)
			n--
		}
	}
	return first
}
