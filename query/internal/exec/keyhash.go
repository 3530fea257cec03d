package exec

import (
	"github.com/cespare/xxhash/v2"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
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

// gate holds back results that a shed row could have changed. A key that ranks
// below the lowest keep rate of some span has lost no row in it.
type gate struct {
	columnHasher
	env   *operator.Env
	probe batch.Batch
}

func newGate(env *operator.Env, columns []int, types []batch.Type) (*gate, error) {
	return &gate{columnHasher: columnHasher{columns: columns}, env: env}, checkColumns(types, columns...)
}

func (g *gate) leastKeep(span batch.Span) float64 {
	if g.env.Cover == nil {
		return 1
	}
	g.probe = batch.Batch{Span: span, Weight: 1}
	return min(g.env.Cover(&g.probe).LeastKeep, 1)
}

// unmatched narrows rows, which found no match in held.Span, to those that
// surely have none, and changes their weights to suit.
func (g *gate) unmatched(held *batch.Batch, rows []int32) []int32 {
	least := g.leastKeep(held.Span)
	if least == 1 {
		return rows
	}
	sure := rows[:0]
	for i, hash := range g.of(held.Columns, rows, false) {
		if row := rows[i]; hash == noKey {
			sure = append(sure, row)
		} else if ranksBelow(hash, least) {
			sure, held.Weights[row] = append(sure, row), 1/least
		}
	}
	return sure
}

// partition reports whether some rows of one key are all that it had, at the
// given lowest rate, and changes their weights to suit.
func (g *gate) partition(held *batch.Batch, rows []int32, least float64) bool {
	if !ranksBelow(g.of(held.Columns, rows[:1], true)[0], least) {
		return false
	}
	for _, row := range rows {
		held.Weights[row] = 1 / least
	}
	return true
}
