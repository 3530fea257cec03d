package connector

import (
	"errors"
	"syscall"

	"github.com/weir-stream/weir/internal/batch"
)

// DurableSink is a Sink that can go on after a crash. Its user stores each mark
// together with the count of rows that it covers, and after a crash opens the
// sink with the latest mark and writes the rows after it again.
//
// Rows since the last Sync may be lost by Close. After an error, only Close may be called.
type DurableSink interface {
	Sink
	// Sync makes all rows so far outlive a loss of power, and returns their mark.
	Sync() (mark []byte, err error)
}

// Resumption says where a DurableSink goes on. Opening calls none of its functions.
type Resumption struct {
	// Fresh says that the query is new, and replaces what the sink holds.
	Fresh bool
	// Restored says that the mark is from a backup, so the rows after it may not come again.
	Restored bool
	// Mark is empty if there has been none since the sink was opened fresh.
	Mark []byte
	// Record stores a mark in place of the latest, for the same rows, and waits
	// for that. It fails on a node that no longer owns the query.
	Record func(mark []byte) error
	Warn   func(message string)
	// Waiting is told why a call is held up by another system, and nil once it no longer is.
	Waiting func(why error)
}

// Passing reports whether a sink's error may pass, so that it is worth opening again.
func Passing(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func (t *Table) openDurableSink(columns []batch.Column, from Resumption) (DurableSink, error) {
	if err := t.CheckSink(); err != nil {
		return nil, err
	}
	if t.remote != nil {
		return t.openRemoteSink(columns, from)
	}
	if t.traits.Connector == fileConnector {
		if info, err := t.env.stat(t.path); err != nil || info.Mode().IsRegular() {
			return t.openFileSink(columns, from)
		}
	}
	stream, err := t.openSink(columns)
	if err != nil {
		return nil, err
	}
	return streamSink{stream}, nil
}

// streamSink cannot look back at what it wrote, so it has no use for a mark.
type streamSink struct{ Sink }

func (s streamSink) Sync() ([]byte, error) { return nil, s.Flush() }
