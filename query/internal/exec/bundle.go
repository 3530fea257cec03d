package exec

import (
	"encoding/binary"
	"math"

	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/wire"
)

// A bundle is a stored format: the delta of a home that has been split.
//
//	bundle  version:1 length:8 delta share...
//	share   stage groups:16 length delta
//
// The first delta is that of the home's own chain. The shares of a stage have
// each key group once. Versions of bundles have the top bit set, and those of deltas do not.
const (
	bundleVersion   = 0x81
	bundleHeadBytes = 9
)

// bundle is any delta of a home. One of a home that is whole has no shares.
type bundle struct {
	home   []byte
	shares []share
}

// share is the delta of one instance.
type share struct {
	stage  int
	groups operator.Groups
	delta  []byte
}

func beginBundle(to []byte) []byte {
	return binary.LittleEndian.AppendUint64(append(to, bundleVersion), 0)
}

func endHomeDelta(bundle []byte) {
	binary.LittleEndian.PutUint64(bundle[1:], uint64(len(bundle)-bundleHeadBytes))
}

func appendShare(to []byte, s share) []byte {
	to = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(wire.AppendUint(to, uint64(s.stage)), s.groups[0]), s.groups[1])
	return append(wire.AppendUint(to, uint64(len(s.delta))), s.delta...)
}

// openBundle checks the layout of a delta of a home with so many stages, and not the deltas within.
func openBundle(delta []byte, stages int) (b bundle, err error) {
	if len(delta) < bundleHeadBytes || delta[0] != bundleVersion {
		return bundle{home: delta}, nil
	}
	r, seen := wire.NewReader(delta[bundleHeadBytes:]), make([]operator.Groups, stages)
	b.home = r.Take(int(min(binary.LittleEndian.Uint64(delta[1:]), math.MaxInt)))
	for r.Err() == nil && r.Len() > 0 {
		stage, words := r.Uint(), r.Take(16)
		if words == nil || stage >= uint64(stages) {
			return b, errDamaged
		}
		groups := operator.Groups{binary.LittleEndian.Uint64(words), binary.LittleEndian.Uint64(words[8:])}
		if groups.Len() == 0 || groups.Without(seen[stage]) != groups {
			return b, errDamaged
		}
		seen[stage], b.shares = seen[stage].With(groups), append(b.shares, share{int(stage), groups, r.Take(r.Count())})
	}
	for _, groups := range seen {
		if n := groups.Len(); n > 0 && n < operator.KeyGroups {
			return b, errDamaged
		}
	}
	if r.Err() != nil || len(b.shares) == 0 {
		return b, errDamaged
	}
	return b, nil
}

// deltaOf returns the one delta that holds some key groups of a stage.
func (b bundle) deltaOf(stage int, groups operator.Groups) ([]byte, error) {
	split := false
	for _, s := range b.shares {
		if s.stage == stage && groups.Within(s.groups) {
			return s.delta, nil
		}
		split = split || s.stage == stage
	}
	if split {
		return nil, errSplitFurther
	}
	return b.home, nil
}
