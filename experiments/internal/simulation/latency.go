package simulation

// roundTrips is a square matrix of round-trip times between hosts, in milliseconds.
type roundTrips [][]float64

// between returns the round trip between two places, or 0 without a matrix.
// Places beyond the matrix share its hosts.
func (r roundTrips) between(a, b int) float64 {
	if len(r) == 0 {
		return 0
	}
	return r[a%len(r)][b%len(r)]
}
