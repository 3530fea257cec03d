package shed

import (
	"slices"
)

// Sampler picks the rows of one block at a time. Each row has a rank, a hash of
// the seed and its position alone, and a rate keeps the rows that rank below it.
// So samples are random, nested, and replayable whatever the block bounds.
//
// The zero value is ready. It reuses its memory, which callers must not write to.
type Sampler struct {
	seed  uint64
	first int64
	rows  int
	most  Rate

	ranked bool     // drawn and ranks describe this block
	drawn  []int32  // rows of the block, ascending
	ranks  []uint16 // of the drawn rows
	extras bool     // an end was drawn that most does not keep

	sorted      bool     // byRank and sortedRanks describe this block
	byRank      []int32  // indexes into drawn
	sortedRanks []uint16 // of byRank
	scratch     []int32  // for the sort, and then for ordered selections
}

// Draw starts a block of rows whose first has the position first, and returns
// the rows to decode: those that the rate most keeps and, if ends is set, the
// first and last. They ascend, and are valid until the next Draw. The result is
// nil, for all rows, only if most is KeepAll.
func (s *Sampler) Draw(seed uint64, first int64, rows int, most Rate, ends bool) []int32 {
	s.seed, s.first, s.rows, s.most = seed, first, max(rows, 0), min(most, KeepAll)
	s.ranked, s.sorted, s.extras = false, false, false
	if s.most == KeepAll {
		return nil
	}
	s.rank(ends)
	return s.drawn
}

// Select returns the rows that rate keeps, as indexes into the drawn rows, or
// nil if it keeps them all. A rate above the block's most counts as most.
//
// An ordered selection ascends, and is valid until the next Select. An unordered
// one costs only a binary search, and is valid until the next Draw.
func (s *Sampler) Select(rate Rate, ordered bool) []int32 {
	rate = min(rate, s.most)
	if rate == KeepAll {
		return nil
	}
	if !s.ranked {
		s.rank(false)
	}
	if rate == s.most && !s.extras && len(s.drawn) > 0 {
		return nil
	}
	if ordered {
		s.scratch = resized(s.scratch, len(s.ranks))
		out, n := s.scratch, 0
		for i, rank := range s.ranks {
			out[n] = int32(i)
			n += below(rank, rate)
		}
		return out[:n:n]
	}
	if !s.sorted {
		s.sort()
	}
	n, _ := slices.BinarySearch(s.sortedRanks, uint16(rate))
	return s.byRank[:n:n]
}

// rank fills drawn and ranks.
func (s *Sampler) rank(ends bool) {
	s.drawn, s.ranks = resized(s.drawn, s.rows), resized(s.ranks, s.rows)
	var n int
	if ends && s.rows > 0 {
		n = s.drawEnd(0, 0)
		n = s.drawRange(n, 1, s.rows-1)
		if s.rows > 1 {
			n = s.drawEnd(n, s.rows-1)
		}
	} else {
		n = s.drawRange(0, 0, s.rows)
	}
	s.drawn, s.ranks, s.ranked = s.drawn[:n], s.ranks[:n], true
}

// drawEnd adds row to the n drawn rows whatever its rank, and returns their number.
func (s *Sampler) drawEnd(n, row int) int {
	if s.drawRange(n, row, row+1) == n {
		s.extras = true
	}
	return n + 1
}

// drawRange adds to the n drawn rows those in [from, to) that most keeps, and
// returns their number. It writes every row and advances only past the kept
// ones, since a branch on a random rank would be mispredicted. One hash ranks
// four neighbouring positions.
func (s *Sampler) drawRange(n, from, to int) int {
	key := mix(s.seed + golden)
	for row := from; row < to; {
		position := s.first + int64(row)
		if fours := (to - row) / 4; position&3 == 0 && fours > 0 {
			n = s.drawFours(n, int32(row), fours, uint64(position>>2)*golden, key)
			row += 4 * fours
			continue
		}
		rank := uint16(mix(uint64(position>>2)*golden^key) >> (position & 3 * 16))
		s.drawn[n], s.ranks[n] = int32(row), rank
		n += below(rank, s.most)
		row++
	}
	return n
}

// drawFours is the inner loop of drawRange.
func (s *Sampler) drawFours(n int, row int32, fours int, counter, key uint64) int {
	const lanes = 0x0001_0001_0001_0001
	most := s.most
	sparse := most <= KeepAll/16
	for end := row + 4*int32(fours); row < end; row, counter = row+4, counter+golden {
		hash := mix(counter ^ key)
		if sparse && (hash-lanes*uint64(most))&^hash&(lanes<<15) == 0 {
			continue // no lane borrowed, so all four are shed
		}
		drawn, ranks := (*[4]int32)(s.drawn[n:]), (*[4]uint16)(s.ranks[n:])
		drawn[0], ranks[0] = row, uint16(hash)
		k := below(uint16(hash), most)
		drawn[k&3], ranks[k&3] = row+1, uint16(hash>>16)
		k += below(uint16(hash>>16), most)
		drawn[k&3], ranks[k&3] = row+2, uint16(hash>>32)
		k += below(uint16(hash>>32), most)
		drawn[k&3], ranks[k&3] = row+3, uint16(hash>>48)
		n += k + below(uint16(hash>>48), most)
	}
	return n
}

// sort fills byRank and sortedRanks, by a radix sort on the two bytes of a rank.
func (s *Sampler) sort() {
	n := len(s.ranks)
	s.scratch, s.byRank, s.sortedRanks = resized(s.scratch, n), resized(s.byRank, n), resized(s.sortedRanks, n)
	var low, high [256]int32
	for _, rank := range s.ranks {
		low[rank&255]++
		high[rank>>8]++
	}
	var lows, highs int32
	for b := range low {
		low[b], lows = lows, lows+low[b]
		high[b], highs = highs, highs+high[b]
	}
	for i, rank := range s.ranks {
		s.scratch[low[rank&255]] = int32(i)
		low[rank&255]++
	}
	for _, i := range s.scratch {
		rank := s.ranks[i]
		at := high[rank>>8]
		s.byRank[at], s.sortedRanks[at] = i, rank
		high[rank>>8]++
	}
	s.sorted = true
}

// below returns 1 if rate keeps a row of this rank, and otherwise 0.
func below(rank uint16, rate Rate) int { return int((uint32(rank) - uint32(rate)) >> 31) }

const golden = 0x9e3779b97f4a7c15

// mix is the SplitMix64 finaliser. Changing it changes which rows a replay keeps.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// resized returns a slice of n arbitrary items, never nil, in s's memory if they fit.
func resized[T any](s []T, n int) []T {
	return slices.Grow(s[:0], max(n, 1))[:n]
}
