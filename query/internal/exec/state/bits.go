package state

import "math/bits"

// Bits is a set of ids.
type Bits []uint64

// Has reports whether id is in the set.
func (b Bits) Has(id int32) bool { return int(id>>6) < len(b) && b[id>>6]>>(id&63)&1 == 1 }

// Add returns 1 if id is new to the set, and otherwise 0.
func (b *Bits) Add(id int32) int {
	if int(id>>6) >= len(*b) {
		*b = Extend(*b, int(id>>6)+1)
	}
	word := &(*b)[id>>6]
	added := ^*word >> (id & 63) & 1
	*word |= 1 << (id & 63)
	return int(added)
}

// Remove takes id out of the set.
func (b Bits) Remove(id int32) {
	if int(id>>6) < len(b) {
		b[id>>6] &^= 1 << (id & 63)
	}
}

// NextAbsent returns the least id from this one on that is not in the set.
func (b Bits) NextAbsent(id int32) int32 {
	for int(id>>6) < len(b) {
		if absent := ^b[id>>6] >> (id & 63); absent != 0 {
			return id + int32(bits.TrailingZeros64(absent))
		}
		id = (id | 63) + 1
	}
	return id
}
