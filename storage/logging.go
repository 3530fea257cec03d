package storage

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
)

// badgerLog passes on Badger's errors. Its warnings are routine.
type badgerLog struct{ log *slog.Logger }

func (b badgerLog) Errorf(format string, args ...any) {
	b.log.Error("storage", "detail", strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (b badgerLog) Warningf(format string, args ...any) {
	b.log.Debug("storage", "detail", strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (badgerLog) Infof(string, ...any)  {}
func (badgerLog) Debugf(string, ...any) {}

// routine matches what Raft calls errors, and repeats many times a second,
// while a node is down or behind.
var routine = regexp.MustCompile(`failed to (heartbeat|appendEntries|make requestVote|decode incoming|flush response|accept conn|get log|install snapshot|send snapshot)|peer has newer term|` + errClosed.Error())

// raftLog passes on the lines that Raft writes, its errors as errors.
type raftLog struct{ log *slog.Logger }

func (r raftLog) Write(line []byte) (int, error) {
	level, detail := slog.LevelDebug, string(line)
	if _, rest, ok := strings.Cut(detail, "[ERROR]"); ok && !routine.MatchString(rest) {
		level, detail = slog.LevelError, rest
	}
	r.log.Log(context.Background(), level, "catalog", "detail", strings.TrimSpace(detail))
	return len(line), nil
}
