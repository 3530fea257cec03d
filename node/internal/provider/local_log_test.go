package provider

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

func TestAWorkersLogHasTheNodesLevelAndFormat(t *testing.T) {
	for level, want := range map[slog.Level][]string{
		slog.LevelDebug: {`level=DEBUG msg="worker: looked" worker=w rows=9007199254740993`, `level=ERROR msg="worker: failed" worker=w error="no room"`, `level=WARN msg="worker: panic: no"`},
		slog.LevelError: {`level=ERROR msg="worker: failed"`},
	} {
		var own, theirs strings.Builder
		log := slog.New(slog.NewTextHandler(&own, &slog.HandlerOptions{Level: level}))
		if flags := strings.Join(logFlags(log), " "); flags != "--log-format json --log-level "+level.String() {
			t.Errorf("at %v, a worker gets %s", level, flags)
		}
		worker := slog.New(slog.NewJSONHandler(&theirs, &slog.HandlerOptions{Level: level}))
		worker.Debug("looked", "rows", int64(1<<53+1))
		worker.Error("failed", "error", "no room")
		fmt.Fprint(&theirs, "panic: no\nweir: it gave up\n")
		complaint := relay(strings.NewReader(theirs.String()), log.With("worker", "w"))
		lines := strings.Split(strings.TrimSpace(own.String()), "\n")
		if complaint != ": it gave up" || len(lines) != len(want) {
			t.Fatalf("at %v, it ends with %q after %q", level, complaint, lines)
		}
		for i, line := range lines {
			if !strings.Contains(line, want[i]) {
				t.Errorf("at %v, got %s; want %s", level, line, want[i])
			}
		}
	}
}
