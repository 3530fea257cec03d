// Package size reads and writes numbers of bytes, in units that are powers of 1,024.
package size

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

const (
	largest = 1 << 60
	units   = "KMGT"
)

var pattern = regexp.MustCompile(`^([0-9]+\.?[0-9]*|\.[0-9]+) ?(?:([KMGT])I?)?B?$`)

// Parse reads a size such as 512MB, 1.5 GiB or 4096. It gives at most 2^60.
func Parse(text string) (int64, error) {
	parts := pattern.FindStringSubmatch(strings.ToUpper(text))
	if parts == nil {
		return 0, fmt.Errorf("%.40q is not a size: give one such as 512MB or 2GB", text)
	}
	bytes, _ := strconv.ParseFloat(parts[1], 64) // Too many digits give infinity.
	if parts[2] != "" {
		bytes *= math.Pow(1024, float64(1+strings.Index(units, parts[2])))
	}
	return int64(min(bytes, largest)), nil
}

// Format writes a size for people to read, to one decimal place: 900B, 1.5KB, 64MB.
func Format(bytes int64) string {
	x, unit := float64(bytes), ""
	for i := 0; i < len(units) && math.Abs(x) >= 1023.95; i++ {
		x, unit = x/1024, units[i:i+1]
	}
	return strings.TrimSuffix(strconv.FormatFloat(x, 'f', 1, 64), ".0") + unit + "B"
}
