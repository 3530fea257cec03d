package provider

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
)

// maxLogLine is the length at which a line of a worker's log is split, and so no longer read as a record.
const maxLogLine = 64 << 10

// logFlags has a worker write all that log would keep, in the form that relay reads.
func logFlags(log *slog.Logger) []string {
	level := slog.LevelDebug
	for level < slog.LevelError && !log.Enabled(context.Background(), level) {
		level += slog.LevelInfo - slog.LevelDebug
	}
	return []string{"--log-format", "json", "--log-level", level.String()}
}

// relay passes a worker's log on, and returns the error with which it exited, if any, as the end of a sentence.
func relay(from io.Reader, log *slog.Logger) (complaint string) {
	for lines := bufio.NewReaderSize(from, maxLogLine); ; {
		line, _, err := lines.ReadLine()
		if err != nil {
			return complaint
		}
		if cause, isLast := strings.CutPrefix(string(line), "weir: "); isLast {
			complaint = ": " + cause
		} else {
			level, message, attrs := readRecord(line)
			// The prefix keeps a script that waits for the node's "ready" from taking a worker's.
			log.LogAttrs(context.Background(), level, "worker: "+message, attrs...)
		}
	}
}

// readRecord takes a line that is no record, such as one of a stack trace, for a warning.
func readRecord(line []byte) (level slog.Level, message string, attrs []slog.Attr) {
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.UseNumber()
	_ = decoder.Decode(&fields) // Then it has no level.
	if name, _ := fields[slog.LevelKey].(string); level.UnmarshalText([]byte(name)) != nil {
		return slog.LevelWarn, string(line), nil
	}
	message, _ = fields[slog.MessageKey].(string)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if key != slog.TimeKey && key != slog.LevelKey && key != slog.MessageKey {
			attrs = append(attrs, slog.Any(key, fields[key]))
		}
	}
	return level, message, attrs
}
