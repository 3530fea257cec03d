package format

import (
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/batch"
)

func TestParseInterval(t *testing.T) {
	for text, want := range map[string]batch.Duration{
		"2s": 2 * batch.Second, " 1.5 Hours ": 90 * batch.Minute, "1h30m": 90 * batch.Minute, "-1 week 1 ms": -7*batch.Day - batch.Millisecond,
	} {
		if got, err := ParseInterval(text); got != want || err != nil {
			t.Errorf("%q gives %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "5", "s", "1 year", "1e300 days", "1s!", "NaN s"} {
		if got, err := ParseInterval(text); err == nil {
			t.Errorf("%q gives %d", text, got)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "7d": 168 * time.Hour, "1m0.5s": 60500 * time.Millisecond, ".5e1 seconds": 5 * time.Second,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "7", "110000d", "-110000d"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q gives %v", text, got)
		}
	}
}
