// Package shardtest has a shard in memory, for tests that must decide when a
// commit lands and when its node crashes.
package shardtest

import (
	"bytes"
	"maps"
	"slices"
	"sync"

	"github.com/weir-stream/weir/internal/shard"
)

// Memory is a shard.Shard. Its zero value is empty, and ready for use.
type Memory struct {
	mu       sync.Mutex
	values   map[string][]byte
	queue    []commit
	stall    error
	draining bool
	crashed  bool
}

type commit struct {
	batch shard.Batch
	done  func(error)
}

// Commit implements shard.Shard.
func (m *Memory) Commit(b shard.Batch, done func(error)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.queue = append(m.queue, commit{b, done})
	m.resume()
}

func (m *Memory) resume() {
	if !m.draining {
		m.draining = true
		go m.drain()
	}
}

func (m *Memory) drain() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for len(m.queue) > 0 && (m.stall == nil || m.crashed) {
		next, err := m.queue[0], shard.ErrClosed
		if m.queue = m.queue[1:]; !m.crashed {
			m.apply(next.batch)
			err = nil
		}
		if next.done != nil {
			m.mu.Unlock()
			next.done(err)
			m.mu.Lock()
		}
	}
	m.draining = false
}

func (m *Memory) apply(b shard.Batch) {
	if m.values == nil {
		m.values = map[string][]byte{}
	}
	for _, w := range b {
		switch w.Op {
		case shard.Put:
			m.values[string(w.Key)] = w.Value
		case shard.Delete:
			delete(m.values, string(w.Key))
		case shard.DeleteRange:
			maps.DeleteFunc(m.values, func(key string, _ []byte) bool { return key >= string(w.Key) && key < string(w.Value) })
		}
	}
}

// Stall makes commits wait for a reason, which Room and Trouble give, or lets them go on if it is nil.
func (m *Memory) Stall(reason error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stall = reason
	m.resume()
}

// Crash fails the commits that have not landed, and returns the shard as a restart finds it.
func (m *Memory) Crash() *Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.crashed = true
	m.resume()
	return &Memory{values: maps.Clone(m.values)}
}

// Room implements shard.Shard.
func (m *Memory) Room() error { return m.Trouble() }

// Trouble implements shard.Shard.
func (m *Memory) Trouble() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stall
}

// Get implements shard.Reader.
func (m *Memory) Get(key []byte) ([]byte, bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, found := m.values[string(key)]
	return bytes.Clone(value), found, nil
}

func (m *Memory) within(from, until []byte) (found shard.Batch) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, value := range m.values {
		if key >= string(from) && key < string(until) {
			found.Put([]byte(key), value)
		}
	}
	slices.SortFunc(found, func(a, b shard.Write) int { return bytes.Compare(a.Key, b.Key) })
	return found
}

// Scan implements shard.Reader.
func (m *Memory) Scan(from, until []byte, visit func(key, value []byte) bool) error {
	for _, w := range m.within(from, until) {
		if !visit(w.Key, bytes.Clone(w.Value)) {
			break
		}
	}
	return nil
}

// Last implements shard.Reader.
func (m *Memory) Last(from, until []byte) ([]byte, error) {
	if found := m.within(from, until); len(found) > 0 {
		return found[len(found)-1].Key, nil
	}
	return nil, nil
}

// Bytes returns the size of all keys and values.
func (m *Memory) Bytes() int { return m.within(nil, []byte{0xff}).Bytes() }
