package connector

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/node/internal/connector/remote"
)

const (
	remoteMarkVersion = 1
	// parcelBytes is the size from which a parcel takes no more rows.
	parcelBytes = 1 << 20
	// mostNamedRefusals is how many refusals get a warning each. Later ones get fewer and fewer.
	mostNamedRefusals = 5
)

// ErrNotYet is how Sync says that there is no mark for the rows so far. The sink goes on, and more rows will give it one.
var ErrNotYet = errors.New("the sink is part of the way through rows that must go together")

// remoteMark says how far a sink in another system has come. It counts rows from the query's first.
type remoteMark struct {
	// stream is empty until the sink first connects.
	stream string
	// The rows after synced are written to the sink again after a crash. Those up to delivered
	// are then passed over, and the rest up to sending go in one parcel, as they may have before.
	synced, delivered, sending int64
}

func (m remoteMark) encode() []byte {
	return appendCounts(wire.AppendText([]byte{remoteMarkVersion}, m.stream), m.synced, m.delivered, m.sending)
}

func decodeRemoteMark(data []byte) (m remoteMark, err error) {
	if len(data) == 0 {
		return m, nil
	}
	if data[0] > remoteMarkVersion {
		return m, newerError(data[0], remoteMarkVersion)
	}
	r := wire.NewReader(data[1:])
	m = remoteMark{strings.Clone(r.Text()), readCount(r), readCount(r), readCount(r)}
	if r.Err() != nil || r.Len() > 0 || m.synced > m.delivered || m.delivered > m.sending {
		return m, errors.New("it is damaged: drop the query and deploy it again")
	}
	return m, nil
}

// remoteSink cuts rows into parcels, and tries each until it is delivered. It
// records a parcel's bounds before it sends it, which a replaced node cannot do.
type remoteSink struct {
	table  *Table
	target remote.Target
	// from has no Record in `weir run`.
	from   Resumption
	ctx    context.Context
	cancel context.CancelFunc

	mark, recorded remoteMark
	// written counts the rows that Write was given. Those beyond mark.delivered are in the target's parcel.
	written   int64
	connected bool
	// refused counts the rows that were left out, of which lastRefused is the last.
	refused, lastRefused int64
}

func (t *Table) openRemoteSink(columns []batch.Column, from Resumption) (DurableSink, error) {
	target, err := t.remote.newTarget(columns)
	if err != nil {
		return nil, fmt.Errorf("table %s cannot be written: %w", t.name, err)
	}
	s := &remoteSink{table: t, target: target, from: from}
	if s.mark, err = decodeRemoteMark(from.Mark); err != nil {
		return nil, fmt.Errorf("the record of how much of table %s is written cannot be read: %w", t.name, err)
	}
	if s.recorded, s.written = s.mark, s.mark.synced; from.Restored {
		// A number may now mean another row than the one that the other system has.
		s.mark.stream, s.mark.sending = "", s.mark.delivered
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

func (s *remoteSink) Write(b *batch.Batch) error {
	for i := range b.Len() {
		if s.written++; s.written <= s.mark.delivered {
			continue
		}
		bytes := s.target.Add(b, b.Row(i))
		if s.endsParcel(bytes) {
			if err := s.send(); err != nil {
				return err
			}
		}
	}
	return nil
}

// endsParcel reports whether the latest row is the last of its parcel, which now has so many bytes.
func (s *remoteSink) endsParcel(bytes int) bool {
	full := s.written-s.mark.delivered >= s.table.remote.batchRows
	if s.written < s.mark.sending {
		// Lowering batch_rows is the only way past a request that is too large for its receiver.
		return full && s.table.traits.Connector == httpConnector
	}
	return full || bytes >= parcelBytes || s.written == s.mark.sending
}

// Flush also connects a sink that has had no rows, so that a wrong setting shows before there are any.
func (s *remoteSink) Flush() error {
	var err error
	if s.written > s.mark.sending {
		err = s.send()
	} else if !s.connected {
		err = s.persist(func() error { return nil })
	}
	if err != nil {
		return err
	}
	return s.record()
}

func (s *remoteSink) Sync() ([]byte, error) {
	if s.written > s.mark.sending {
		if err := s.send(); err != nil {
			return nil, err
		}
	}
	if s.written > s.mark.delivered {
		return nil, ErrNotYet
	}
	s.mark.synced = s.written
	s.recorded = s.mark
	return s.mark.encode(), nil
}

func (s *remoteSink) record() error {
	if s.mark == s.recorded || s.from.Record == nil {
		return nil
	}
	s.recorded = s.mark
	return s.from.Record(s.mark.encode())
}

func (s *remoteSink) send() error {
	s.mark.sending = max(s.mark.sending, s.written)
	err := s.persist(func() error {
		return s.target.Send(s.ctx, remote.Parcel{Stream: s.mark.stream, First: s.mark.delivered + 1, Last: s.written, Refuse: s.refuse})
	})
	if err == nil {
		s.mark.delivered = s.written
		s.target.Clear()
	}
	return err
}

// finalError is a failure that no further attempt can mend.
type finalError struct{ error }

// persist records the mark, and then connects and tries until that works. A node waits
// even for a setting to be mended, where a single run has someone to tell.
func (s *remoteSink) persist(try func() error) error {
	if s.mark.stream == "" {
		if s.mark.stream = strings.ToLower(rand.Text()); s.from.Restored {
			s.from.Warn("the query was restored from a backup, so table " + s.table.name + " may get rows that it has already")
		}
	}
	if err := s.record(); err != nil {
		return err
	}
	defer s.from.Waiting(nil)
	var backoff remote.Backoff
	for reached, told := s.connected, false; ; told = true {
		var err error
		if !s.connected {
			err = s.target.Connect(s.ctx, s.mark.stream)
		}
		if s.connected = err == nil; s.connected {
			if reached, err = true, try(); err == nil {
				return nil
			}
		}
		s.target.Disconnect()
		s.connected, err = false, fmt.Errorf("table %s: %w", s.table.name, err)
		if is[finalError](err) || s.from.Record == nil && s.ctx.Err() == nil && (!reached || remote.IsSetup(err)) {
			return err
		}
		if s.ctx.Err() == nil {
			if s.from.Waiting(s.table.veil.error(err)); !told {
				s.table.report(err.Error() + "; trying until it works")
			}
		}
		if !backoff.Wait(s.ctx, err) {
			return s.ctx.Err()
		}
	}
}

func (s *remoteSink) refuse(index, rows int, why error) error {
	first := s.mark.delivered + 1 + int64(index)
	last, which := first+int64(rows)-1, fmt.Sprintf("result %d", first)
	if rows > 1 {
		which = fmt.Sprintf("results %d to %d", first, last)
	}
	if !s.table.remote.skipRefused {
		return finalError{fmt.Errorf("%s cannot be written: %w (to go on past such rows, set on_error = 'skip' on the table)", which, why)}
	}
	if last <= s.lastRefused {
		return nil // An earlier attempt has told of it.
	}
	before := s.refused
	s.refused, s.lastRefused = before+int64(rows), last
	if doubled := s.refused&^before > before; doubled || before < mostNamedRefusals {
		s.from.Warn(fmt.Sprintf("table %s: skipped %s (%d so far): %v", s.table.name, which, s.refused, why))
	}
	return nil
}

func (s *remoteSink) Interrupt() { s.cancel() }

func (s *remoteSink) Close() (err error) {
	// A node has the rows in its log. A single run has only this chance.
	if s.from.Record == nil && s.written > s.mark.sending {
		err = s.send()
	}
	s.cancel()
	s.target.Disconnect()
	return err
}

// openRemoteOnce opens a sink for `weir run`, and fails unless it can be reached.
func (t *Table) openRemoteOnce(columns []batch.Column) (Sink, error) {
	s, err := t.openRemoteSink(columns, Resumption{Warn: t.report, Waiting: func(error) {}})
	if err != nil {
		return nil, err
	}
	if err := s.Flush(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Redirects reports whether a query that writes to old can go on with t, which replaces it.
func (t *Table) Redirects(old *Table) bool {
	return t.remote != nil && t.traits.Connector == old.traits.Connector && old.remote != nil && reflect.DeepEqual(t.spec.Columns, old.spec.Columns)
}

// report tells whoever runs this process.
func (t *Table) report(message string) {
	if t.env.Warn != nil {
		t.env.Warn(t.Hide(message))
	}
}
