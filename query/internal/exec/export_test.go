package exec

import "github.com/weir-stream/weir/internal/operator"

// SweepSlowly makes a little state take as many deltas to rewrite as a lot does.
func SweepSlowly(s operator.State) {
	if k, ok := s.(*keyed); ok {
		s = k.chain
	}
	s.(*chain).small = 1
}
