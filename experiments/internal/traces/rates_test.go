package traces

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestDatedRatesAreSortedAndHeldOverGaps(t *testing.T) {
	const text = "period,count\n2020-01-01 00:03:00,7\n2020-01-01 00:00:00,2\n2020-01-01 00:01:00,5\n"
	if got, err := readDated(strings.NewReader(text), time.Minute); err != nil || !slices.Equal(got, []float64{2, 5, 5, 7}) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, line := range []string{"soon,1", "2020-01-01 00:04:00,NaN", "9999-01-01 00:00:00,1"} {
		if _, err := readDated(strings.NewReader(text+line), time.Minute); err == nil {
			t.Errorf("accepted %q", line)
		}
	}
}

func TestMissingRatesAreNamed(t *testing.T) {
	if _, err := Rates(t.TempDir()); err == nil || !strings.Contains(err.Error(), "worldcup98") {
		t.Errorf("got %v", err)
	}
}
