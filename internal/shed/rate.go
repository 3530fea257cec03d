package shed

import "math"

// Rate is a keep rate in 65536ths, which is how finely a node can sample.
type Rate uint32

// KeepAll is the rate that sheds nothing.
const KeepAll Rate = 1 << 16

// RateOf returns the rate nearest to the fraction x. A positive x never gives 0.
func RateOf(x float64) Rate {
	if !(x > 0) {
		return 0
	}
	return max(1, Rate(math.Round(min(x, 1)*float64(KeepAll))))
}

// Fraction returns the share of rows that r keeps.
func (r Rate) Fraction() float64 { return float64(r) / float64(KeepAll) }

// Weight returns how many rows each kept row stands for, or 0 if none is kept.
func (r Rate) Weight() float64 {
	if r == 0 {
		return 0
	}
	return float64(KeepAll) / float64(r)
}
