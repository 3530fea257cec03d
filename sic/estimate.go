package sic

import "math"

const (
	// minKept is the smallest sample for which a normal interval is honest.
	minKept = 30
	// z95 is the normal quantile of a two-sided 95% interval.
	z95 = 1.959963984540054
	// skewAllowance is how many rows of skewed values tell as much about their
	// variance as one row of normal ones. It is 4 for exponential data.
	skewAllowance = 8
)

// Estimator holds the Horvitz-Thompson sums of a sample whose rows were kept
// independently, each with probability 1/weight. The zero value is an empty
// sample, and samples of disjoint inputs merge. It is not safe for concurrent use.
type Estimator struct {
	// Kept is the number of rows in the sample.
	Kept int64
	// Count and Sum estimate the number and the total of all rows.
	Count, Sum float64
	// CountVariance, SumVariance and Covariance estimate the errors of Count
	// and Sum. All are zero if no row had a weight above 1.
	CountVariance, SumVariance, Covariance float64
	// Risk sums each row's own part in CountVariance, and RiskSquares the squares
	// of those. They tell whether a few heavy rows carry most of the error.
	Risk, RiskSquares float64
}

// Add takes a kept row of value x. Its weight is 1 ÷ the chance that it had of being kept.
func (e *Estimator) Add(x, weight float64) {
	e.Kept++
	e.Count += weight
	e.Sum += weight * x
	if weight != 1 {
		v := weight * (weight - 1)
		e.CountVariance += v
		e.Risk += v
		e.RiskSquares += v * v
		e.Covariance += v * x
		e.SumVariance += v * x * x
	}
}

// Merge takes the rows of another sample.
func (e *Estimator) Merge(other Estimator) {
	e.Kept += other.Kept
	e.Count += other.Count
	e.Sum += other.Sum
	e.CountVariance += other.CountVariance
	e.Risk += other.Risk
	e.RiskSquares += other.RiskSquares
	e.Covariance += other.Covariance
	e.SumVariance += other.SumVariance
}

// meanVariance estimates the variance of the ratio Sum/Count, to first order.
func (e *Estimator) meanVariance() float64 {
	if e.CountVariance == 0 {
		return 0
	}
	mean := e.Sum / e.Count
	residual := e.SumVariance - 2*mean*e.Covariance + mean*mean*e.CountVariance
	return max(residual, 0) / (e.Count * e.Count)
}

// CountMargin returns the half-width of Count's 95% interval. units is the number
// of rows, or of keys, that were sampled. It reports false if there is no honest
// bound, as with fewer than 30.
func (e *Estimator) CountMargin(units int64) (float64, bool) {
	return e.margin(e.CountVariance, units, 1)
}

// SumMargin is CountMargin for Sum.
func (e *Estimator) SumMargin(units int64) (float64, bool) {
	return e.margin(e.SumVariance, units, skewAllowance)
}

// MeanMargin is CountMargin for the ratio Sum/Count.
func (e *Estimator) MeanMargin(units int64) (float64, bool) {
	return e.margin(e.meanVariance(), units, skewAllowance)
}

func (e *Estimator) margin(variance float64, units int64, unitsPerDegree float64) (float64, bool) {
	if units < minKept || !(variance >= 0) || math.IsInf(variance, 0) {
		return 0, false
	}
	// The variance is itself estimated, so widen towards Student's t. Where weights
	// differ, it rests on Kish's effective number of rows, and not on all.
	effective := float64(units)
	if e.RiskSquares > 0 {
		effective = min(effective, e.Risk*e.Risk/e.RiskSquares)
	}
	degrees := max(1, (effective-1)/unitsPerDegree)
	return (z95 + (z95*z95*z95+z95)/(4*degrees)) * math.Sqrt(variance), true
}
