package connector

import (
	"testing"

	"github.com/weir-stream/weir/internal/batch"
)

func TestRetentionTakesTheLengthsOfTimeThatAQueryDoes(t *testing.T) {
	for text, want := range map[string]batch.Duration{"7d": 7 * batch.Day, "1 hour 30 minutes": 90 * batch.Minute, "0": 0} {
		if got := newServer(t, "retention", text).table.retention.age; got != want {
			t.Errorf("%q gives %d, want %d", text, got, want)
		}
	}
}
