package exec

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/exec/accum"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// sample keeps the rows whose keys rank below Env.Keep.
type sample struct {
	link
	env        *operator.Env
	keys       []accum.Input
	groupNulls bool
	// salt has a grid if each window takes other keys.
	salt router
	// draws counts the rows that had no key, to give each a hash of its own.
	draws uint64

	hashes       []uint64
	kept         []int32
	chunk, batch batch.Batch
}

func (c *compiler) sample(n *plan.Sample, in stream) (stream, error) {
	if n.Hash != plan.KeyHash {
		return stream{}, fmt.Errorf("the fragment samples keys by hash version %d, and this node has version %d: "+
			"upgrade the older of the two sites", n.Hash, plan.KeyHash)
	}
	if len(n.Keys) == 0 || n.Salt != nil && n.Salt.Kind != plan.Tumble {
		return stream{}, errors.New("a sample needs a key, and can be salted only by a tumbling window")
	}
	k, err := c.keyer(n.Keys, in.types)
	if err != nil {
		return stream{}, err
	}
	s := &sample{env: c.env, keys: k.inputs, groupNulls: n.GroupNulls}
	if s.salt, err = c.router(n.Salt); err == nil && n.Salt != nil {
		err = checkTimes(in.types, n.Salt.Time)
	}
	c.sampled = true
	return in.then(s, &s.link, in.types), err
}

func (s *sample) Push(b *batch.Batch) error {
	keep := s.env.Keep
	if keep <= 0 || keep >= 1 {
		s.env.Kept += int64(b.Len())
		return s.out.Push(b)
	}
	s.chunk, s.kept = *b, s.kept[:0]
	for rows := range slices.Chunk(state.Selected(b), chunkRows) {
		s.hashes = seedHashes(s.hashes, len(rows))
		for i := range s.keys {
			s.absorbKey(&s.keys[i], rows, s.hashes)
		}
		if s.salt.grid != nil {
			s.absorbWindows(b.Columns[s.salt.time], rows)
		}
		for i, hash := range s.hashes {
			if hash == noKey {
				s.draws++
				hash = absorb(nullWord, s.draws)
			}
			if ranksBelow(hash, keep) {
				s.kept = append(s.kept, rows[i])
			}
		}
	}
	if s.env.Kept += int64(len(s.kept)); len(s.kept) == 0 {
		return nil
	}
	s.batch = *b
	s.batch.Selection, s.batch.Weight = s.kept, 1/keep
	return s.out.Push(&s.batch)
}

// absorbKey takes a key that fails for NULL. If no filter drops its row, the
// step that needs the key will report the failure.
func (s *sample) absorbKey(key *accum.Input, rows []int32, hashes []uint64) {
	s.chunk.Selection = rows
	switch values, err := key.Eval(&s.chunk); {
	case err == nil:
		absorbColumn(hashes, values, s.groupNulls)
	case len(rows) == 1:
		hashes[0] = absorbNull(hashes[0], s.groupNulls)
	default:
		half := len(rows) / 2
		s.absorbKey(key, rows[:half], hashes[:half])
		s.absorbKey(key, rows[half:], hashes[half:])
	}
}

func (s *sample) absorbWindows(times *batch.Vector, rows []int32) {
	current := &s.salt.recent[0]
	for i, row := range rows {
		if t := times.Ints[row]; times.IsNull(int(row)) || !current.holds(t) && s.salt.locate(t) != nil {
			s.hashes[i] = noKey
		} else {
			s.hashes[i] = absorb(s.hashes[i], uint64(current.pane.Start))
		}
	}
}
