package exec

import (
	"github.com/cespare/xxhash/v2"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// The hash of a key is part of the protocol between sites: any change to it
// needs a new plan.KeyHash. It starts as hashSeed, and takes one word for each
// column: a number's state.NumberKey, the XXH64 of text, or nullWord.
const (
	hashSeed = 0x77656972_6b657931
	nullWord = 0x6e756c6c_6e756c6c
	// noKey stands for the hash of a key that has a NULL, and so matches nothing.
	noKey = 0
)

// absorb adds a word to a hash, with the mixing of SplitMix64.
func absorb(hash, word uint64) uint64 {
	if hash == noKey {
		return noKey
	}
	x := hash + (word+1)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31 | 1
}

func absorbNull(hash uint64, groupNulls bool) uint64 {
	if groupNulls {
		return absorb(hash, nullWord)
	}
	return noKey
}

// absorbColumn adds the i-th value of key to hashes[i].
func absorbColumn(hashes []uint64, key state.Operand, groupNulls bool) {
	texts := key.Type.InTexts()
	for i, row := range key.Rows {
		switch {
		case key.IsNull(int(row)):
			hashes[i] = absorbNull(hashes[i], groupNulls)
		case texts:
			hashes[i] = absorb(hashes[i], xxhash.Sum64String(key.Texts[row]))
		default:
			hashes[i] = absorb(hashes[i], uint64(state.NumberKey(key.Vector, row)))
		}
	}
}

func seedHashes(hashes []uint64, n int) []uint64 {
	hashes = batch.Resize(hashes, n)
	for i := range hashes {
		hashes[i] = hashSeed
	}
	return hashes
}

// ranksBelow reports whether a keep rate keeps a hash.
func ranksBelow(hash uint64, keep float64) bool { return float64(int64(hash>>11)) < keep*(1<<53) }

// columnHasher finds again, at the home, the hashes by which rows were sampled.
type columnHasher struct {
	columns        []int
	hashes, spread []uint64
}

// of returns the hash of each of the rows.
func (h *columnHasher) of(columns []*batch.Vector, rows []int32, groupNulls bool) []uint64 {
	h.hashes = seedHashes(h.hashes, len(rows))
	for _, c := range h.columns {
		absorbColumn(h.hashes, state.Operand{Vector: columns[c], Rows: rows}, groupNulls)
	}
	return h.hashes
}

// byRow returns the hashes of some rows of a join, in the places of those rows.
func (h *columnHasher) byRow(b *batch.Batch, rows []int32) []uint64 {
	h.spread = batch.Resize(h.spread, b.Rows)
	for i, hash := range h.of(b.Columns, rows, false) {
		h.spread[rows[i]] = hash
	}
	return h.spread
}
