package simulation

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const maxTraceBytes = 64 << 20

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

// loadRoundTrips reads the PlanetLab matrix from a traces folder.
func loadRoundTrips(traces string) (roundTrips, error) {
	path := filepath.Join(traces, "latency", "PlanetLabData_1.gz")
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the PlanetLab round trips: %w", err)
	}
	trips, err := parseRoundTrips(file)
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return trips, nil
}

func parseRoundTrips(compressed io.Reader) (roundTrips, error) {
	text, err := gzip.NewReader(compressed)
	if err != nil {
		return nil, err
	}
	var trips roundTrips
	lines := bufio.NewScanner(io.LimitReader(text, maxTraceBytes))
	for lines.Scan() {
		var row []float64
		for field := range strings.FieldsSeq(lines.Text()) {
			ms, err := strconv.ParseFloat(field, 64)
			if err != nil || !(ms >= 0 && ms <= 60_000) {
				return nil, fmt.Errorf("line %d: %q is not a time from 0 to 60000 ms", len(trips)+1, field)
			}
			row = append(row, ms)
		}
		trips = append(trips, row)
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	if len(trips) == 0 {
		return nil, errors.New("it is empty")
	}
	for i, row := range trips {
		if len(row) != len(trips) {
			return nil, fmt.Errorf("line %d has %d times: it needs one for each of the %d lines", i+1, len(row), len(trips))
		}
	}
	return trips, nil
}
