package forecast

const (
	// A bin of a spread is 2% wide.
	binsPerUnit = 50
	middleBin   = widest * binsPerUnit

	// spreadMemory is the slots after which old errors count for half.
	spreadMemory = 1000
	// trust is the slots without error that a spread starts from, so that one early surprise does not set it.
	trust = 50
)

// spread is a fading histogram of log(truth ÷ forecast).
type spread struct {
	bins  [2*middleBin + 1]float64
	total float64
	// top is the highest bin that has been used.
	top int
}

func (s *spread) add(miss, weight float64) {
	bin := int(bound(miss)*binsPerUnit + middleBin + 0.5)
	s.bins[bin] += weight
	s.top = max(s.top, bin)
	if s.total += weight; s.total > 2*spreadMemory {
		s.total /= 2
		for i := range s.bins {
			s.bins[i] /= 2
		}
	}
}

// exceeded returns the error that is passed with the given chance.
func (s *spread) exceeded(chance float64) float64 {
	unseen := max(trust-s.total, 0)
	allowed := chance * (s.total + unseen)
	for bin := max(s.top, middleBin); bin > 0; bin-- {
		if bin == middleBin {
			allowed -= unseen
		}
		if allowed -= s.bins[bin]; allowed < 0 {
			return float64(bin-middleBin) / binsPerUnit
		}
	}
	return -widest
}
