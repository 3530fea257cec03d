package sic

// Jain returns Jain's fairness index: 1 when all values are equal, and 1/n when
// one of n has everything. Values that are all needlessly low, or none, score 1
// as well, so report the least of them beside it.
func Jain(values []float64) float64 {
	var sum, squares float64
	for _, v := range values {
		sum += v
		squares += v * v
	}
	if squares == 0 {
		return 1
	}
	return sum * sum / (float64(len(values)) * squares)
}
