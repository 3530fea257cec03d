package storage

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

// maxOutcomes is how many commands the state remembers, so as to apply none twice.
const maxOutcomes = 4096

var errForgotten = errors.New("this node is too far behind its site to tell whether the change was made: check, and try again")

// signal wakes all who wait for something to happen again.
type signal struct {
	mu   sync.Mutex
	next chan struct{}
}

func (s *signal) wait() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// progress says how far a state has come in the log.
type progress struct {
	// index is that of the last command or list of nodes, and term that of the last command.
	index, term uint64
	nodesIndex  uint64
	// forgotten is the index of the last command whose outcome was dropped.
	forgotten uint64
}

// outcome is what became of the first copy of a command.
type outcome struct {
	id, index uint64
	// conflict is the position, from 1, of the check that failed, or 0.
	conflict uint64
}

// state is the catalog's Raft state machine. Its values are never modified.
type state struct {
	// advanced follows every step, and changed those that a reader could notice.
	advanced, changed signal

	mu sync.RWMutex
	progress
	entries  map[Kind]map[string][]byte
	versions map[Kind]uint64
	nodes    []Node
	outcomes []outcome // oldest first
	byID     map[uint64]outcome
	// logged counts the bytes of the commands since the last snapshot.
	logged int
	// err is set by a command that could not be read. None is applied after it.
	err error
}

func newState() *state {
	return &state{entries: map[Kind]map[string][]byte{}, versions: map[Kind]uint64{}, byID: map[uint64]outcome{}}
}

// Apply returns an outcome or an error.
func (s *state) Apply(entry *raft.Log) any {
	c, err := decodeCommand(entry.Data)
	defer s.advanced.raise()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil && err != nil {
		s.err = fmt.Errorf("cannot read entry %d of the log: %w", entry.Index, err)
	}
	if s.err != nil {
		return s.err
	}
	if entry.Index <= s.index { // after a snapshot that Restore passed over
		return s.byID[c.id]
	}
	s.index, s.term = entry.Index, entry.Term
	s.logged += len(entry.Data)
	if first, ok := s.byID[c.id]; ok {
		return first
	}
	if c.id != 0 && c.after < s.forgotten {
		return errForgotten
	}
	o := outcome{c.id, entry.Index, uint64(slices.IndexFunc(c.changes, s.conflicts) + 1)}
	if o.conflict == 0 && s.change(c.changes) {
		s.changed.raise()
	}
	if c.id != 0 {
		s.remember(o)
	}
	return o
}

func (s *state) conflicts(change Change) bool {
	if !change.Check {
		return false
	}
	value, exists := s.entries[change.Kind][change.Name]
	return exists == change.Delete || exists && !bytes.Equal(value, change.Value)
}

func (s *state) change(changes []Change) (changed bool) {
	for _, change := range changes {
		old, exists := s.entries[change.Kind][change.Name]
		switch {
		case change.Check, change.Delete && !exists, !change.Delete && exists && bytes.Equal(old, change.Value):
			continue
		case change.Delete:
			delete(s.entries[change.Kind], change.Name)
		case s.entries[change.Kind] == nil:
			s.entries[change.Kind] = map[string][]byte{change.Name: change.Value}
		default:
			s.entries[change.Kind][change.Name] = change.Value
		}
		s.versions[change.Kind]++
		changed = true
	}
	return changed
}

func (s *state) remember(o outcome) {
	s.outcomes, s.byID[o.id] = append(s.outcomes, o), o
	if len(s.outcomes) > maxOutcomes {
		delete(s.byID, s.outcomes[0].id)
		s.forgotten, s.outcomes = s.outcomes[0].index, s.outcomes[1:]
	}
}

func (s *state) StoreConfiguration(index uint64, configuration raft.Configuration) {
	defer s.advanced.raise()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil && index > s.index {
		s.index, s.nodesIndex, s.nodes = index, index, nodesOf(configuration)
		s.changed.raise()
	}
}

func nodesOf(configuration raft.Configuration) (nodes []Node) {
	for _, server := range configuration.Servers {
		nodes = append(nodes, Node{string(server.ID), server.Suffrage == raft.Voter})
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
	return nodes
}

func (s *state) status() (progress, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.progress, s.err
}

func (s *state) outcome(id uint64) (outcome, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	o, ok := s.byID[id]
	return o, ok
}

func (s *state) wantsSnapshot() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.logged > snapshotBytes
}

func (s *state) Snapshot() (raft.FSMSnapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := &snapshot{progress: s.progress, nodes: s.nodes, outcomes: slices.Clone(s.outcomes)}
	for kind, entries := range s.entries {
		for name, value := range entries {
			m.entries = append(m.entries, Change{Entry: Entry{kind, name, value}})
		}
	}
	s.logged = 0
	return m, s.err
}

func (s *state) Restore(from io.ReadCloser) error {
	data, err := io.ReadAll(from)
	if err != nil {
		return err
	}
	m, err := decodeSnapshot(data)
	defer s.advanced.raise()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.err = fmt.Errorf("cannot read a snapshot: %w", err)
		return s.err
	}
	// Raft installs even a snapshot that arrives late, but reads must not go back.
	if m.index <= s.index {
		return nil
	}
	for kind := range s.entries {
		s.versions[kind]++
	}
	clear(s.entries)
	clear(s.byID)
	s.progress, s.nodes, s.outcomes, s.logged = m.progress, m.nodes, nil, 0
	for _, o := range m.outcomes {
		s.remember(o)
	}
	s.change(m.entries)
	s.changed.raise()
	return nil
}

func (m *snapshot) Persist(sink raft.SnapshotSink) error {
	if _, err := sink.Write(m.encode()); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return nil
}

func (*snapshot) Release() {}
