package forecast

import "time"

// holt is Holt's linear method.
type holt struct {
	level, slope float64
	started      bool
}

// step takes a slot's value, and returns the change to expect that many slots ahead.
func (h *holt) step(value float64, ahead int) float64 {
	const levelGain, slopeGain = 0.3, 0.05
	if !h.started {
		h.level, h.started = value, true
	}
	miss := value - (h.level + h.slope)
	h.level += h.slope + levelGain*miss
	h.slope += levelGain * slopeGain * miss
	return h.level + float64(ahead)*h.slope - value
}

const (
	day         = 24 * time.Hour
	seasonGrain = time.Minute
)

// season expects the change that came at this time of day on earlier days.
type season struct {
	// rises holds the usual change from the minute before to each minute.
	rises [day / seasonGrain]float64
	days  [day / seasonGrain]uint8

	minute           time.Duration
	sum, slots, last float64
	hasLast          bool
}

// step takes a slot's value, and returns the change to expect a while ahead.
func (s *season) step(value float64, at, ahead time.Duration) (change float64) {
	const longestMemory = 5 // days
	minute := at / seasonGrain
	if minute != s.minute && s.slots > 0 {
		mean, i := s.sum/s.slots, int(s.minute)%len(s.rises)
		if s.hasLast {
			s.days[i] = min(s.days[i]+1, longestMemory)
			s.rises[i] += (mean - s.last - s.rises[i]) / float64(s.days[i])
		}
		s.sum, s.slots, s.last, s.hasLast = 0, 0, mean, true
	}
	s.minute, s.sum, s.slots = minute, s.sum+value, s.slots+1
	for next := minute + 1; next <= (at+ahead)/seasonGrain; next++ {
		change += s.rises[int(next)%len(s.rises)]
	}
	return change
}
