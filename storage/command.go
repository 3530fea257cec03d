package storage

import (
	"bytes"
	"errors"

	"github.com/weir-stream/weir/internal/wire"
)

// commandVersion starts every command and snapshot.
const commandVersion = 2

const (
	flagDelete = 1 << iota
	flagCheck
)

var (
	errNewerCommand = errors.New("it was written by a newer weir: upgrade weir, or choose another folder with --data")
	errOlderCommand = errors.New("it was written before weir's first release: choose another folder with --data")
)

// command is one Apply in the log, where retries may put it several times.
type command struct {
	// id is random, or 0 if no one will ask for the outcome.
	id uint64
	// after is an index that precedes every copy of the command.
	after   uint64
	changes []Change
}

func (c command) encode() []byte {
	return appendChanges(wire.AppendUint(wire.AppendUint([]byte{commandVersion}, c.id), c.after), c.changes)
}

func decodeCommand(data []byte) (c command, err error) {
	r := wire.NewReader(data)
	if err := checkVersion(r); err != nil {
		return c, err
	}
	c.id, c.after = r.Uint(), r.Uint()
	c.changes = readChanges(r)
	return c, finish(r)
}

func checkVersion(r *wire.Reader) error {
	switch version := r.Byte(); {
	case version == 0:
		r.Fail()
	case version < commandVersion:
		return errOlderCommand
	case version > commandVersion:
		return errNewerCommand
	}
	return r.Err()
}

func finish(r *wire.Reader) error {
	if r.Len() > 0 {
		r.Fail()
	}
	return r.Err()
}

func appendChanges(data []byte, changes []Change) []byte {
	data = wire.AppendUint(data, uint64(len(changes)))
	for _, change := range changes {
		var flags byte
		if change.Delete {
			flags |= flagDelete
		}
		if change.Check {
			flags |= flagCheck
		}
		data = append(wire.AppendText(wire.AppendText(data, string(change.Kind)), change.Name), flags)
		if !change.Delete {
			data = append(wire.AppendUint(data, uint64(len(change.Value))), change.Value...)
		}
	}
	return data
}

func readChanges(r *wire.Reader) (changes []Change) {
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		change := Change{Entry: Entry{Kind: Kind(r.Text()), Name: r.Text()}}
		flags := r.Byte()
		if flags > flagDelete|flagCheck {
			r.Fail()
		}
		if change.Delete, change.Check = flags&flagDelete != 0, flags&flagCheck != 0; !change.Delete {
			// A copy, so that one small entry does not pin a large command.
			change.Value = bytes.Clone(r.Take(r.Count()))
		}
		changes = append(changes, change)
	}
	return changes
}

// snapshot is the whole state.
type snapshot struct {
	progress
	nodes    []Node
	outcomes []outcome
	entries  []Change
}

func (m *snapshot) encode() []byte {
	data := []byte{commandVersion}
	for _, v := range []uint64{m.index, m.term, m.nodesIndex, m.forgotten, uint64(len(m.nodes))} {
		data = wire.AppendUint(data, v)
	}
	for _, node := range m.nodes {
		data = wire.AppendBool(wire.AppendText(data, node.ID), node.Voter)
	}
	data = wire.AppendUint(data, uint64(len(m.outcomes)))
	for _, o := range m.outcomes {
		data = wire.AppendUint(wire.AppendUint(wire.AppendUint(data, o.id), o.index), o.conflict)
	}
	return appendChanges(data, m.entries)
}

func decodeSnapshot(data []byte) (m snapshot, err error) {
	r := wire.NewReader(data)
	if err := checkVersion(r); err != nil {
		return m, err
	}
	m.progress = progress{index: r.Uint(), term: r.Uint(), nodesIndex: r.Uint(), forgotten: r.Uint()}
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		m.nodes = append(m.nodes, Node{ID: r.Text(), Voter: r.Bool()})
	}
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		m.outcomes = append(m.outcomes, outcome{id: r.Uint(), index: r.Uint(), conflict: r.Uint()})
	}
	m.entries = readChanges(r)
	return m, finish(r)
}
