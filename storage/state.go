package storage

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/weir-stream/weir/internal/wire"
)

// commandVersion starts every command. A snapshot is the one command that
// builds the whole catalog from nothing.
const commandVersion = 1

var errNewerCommand = errors.New("it was written by a newer weir: upgrade weir, or choose another folder with --data")

func encodeCommand(changes []Change) []byte {
	data := wire.AppendUint([]byte{commandVersion}, uint64(len(changes)))
	for _, change := range changes {
		data = wire.AppendText(wire.AppendText(data, string(change.Kind)), change.Name)
		if data = wire.AppendBool(data, change.Delete); !change.Delete {
			data = append(wire.AppendUint(data, uint64(len(change.Value))), change.Value...)
		}
	}
	return data
}

func decodeCommand(data []byte) ([]Change, error) {
	r := wire.NewReader(data)
	switch version := r.Byte(); {
	case version > commandVersion:
		return nil, errNewerCommand
	case version == 0:
		r.Fail()
	}
	var changes []Change
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		change := Change{Entry: Entry{Kind: Kind(r.Text()), Name: r.Text()}, Delete: r.Bool()}
		if !change.Delete {
			// A copy, so that one small entry does not pin a large command.
			change.Value = bytes.Clone(r.Take(r.Count()))
		}
		changes = append(changes, change)
	}
	if r.Len() > 0 {
		r.Fail()
	}
	return changes, r.Err()
}

// state is the catalog's Raft state machine. Its values are never modified.
type state struct {
	mu      sync.RWMutex
	entries map[Kind]map[string][]byte
	// logged counts the bytes of the commands since the last snapshot.
	logged int
	// err is set by a command that could not be read. None is applied after it.
	err error
}

func (s *state) Apply(entry *raft.Log) any {
	changes, err := decodeCommand(entry.Data)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil && err != nil {
		s.err = fmt.Errorf("cannot read entry %d of the log: %w", entry.Index, err)
	}
	if s.err != nil {
		return s.err
	}
	s.logged += len(entry.Data)
	s.change(changes)
	return nil
}

func (s *state) change(changes []Change) {
	for _, change := range changes {
		if change.Delete {
			delete(s.entries[change.Kind], change.Name)
			continue
		}
		if s.entries[change.Kind] == nil {
			s.entries[change.Kind] = map[string][]byte{}
		}
		s.entries[change.Kind][change.Name] = change.Value
	}
}

func (s *state) status() (logged int, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.logged, s.err
}

func (s *state) Snapshot() (raft.FSMSnapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all snapshot
	for kind, entries := range s.entries {
		for name, value := range entries {
			all = append(all, Change{Entry: Entry{kind, name, value}})
		}
	}
	s.logged = 0
	return all, s.err
}

func (s *state) Restore(from io.ReadCloser) error {
	data, err := io.ReadAll(from)
	if err != nil {
		return err
	}
	changes, err := decodeCommand(data)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.err = fmt.Errorf("cannot read a snapshot: %w", err)
		return s.err
	}
	clear(s.entries)
	s.change(changes)
	return nil
}

type snapshot []Change

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if _, err := sink.Write(encodeCommand(s)); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
