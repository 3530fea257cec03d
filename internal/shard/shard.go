// Package shard is the contract for the durable dictionary of one table or one
// query. A shard has one writer in its site at a time, and may have a copy on a
// second node.
//
// The first byte of a key says who wrote it. Each user is listed here, so that
// no two collide. The key "\x00" is package replica's, which hides it from them.
package shard

import (
	"encoding/binary"
	"errors"
)

// The first bytes of keys.
const (
	// In a table's shard.
	Blocks   = 'b' // the input log
	Receipts = 'k' // idempotency keys
	Input    = 'm' // where the input log begins and ends
	Readers  = 'g' // the cursors that read the table
	Backlog  = 'o' // their output, until its home has it

	// In a query's shard.
	Checkpoints = 'c'
	Results     = 'r'
	Delivery    = 's' // how far the results and the sink have come
)

// Why a shard fails. Errors wrap these, and say more.
var (
	// ErrClosed says that the shard is no longer this node's to write, or that the node is stopping.
	ErrClosed  = errors.New("it has moved to another node, or this node is stopping")
	ErrDamaged = errors.New("damaged")
	ErrFull    = errors.New("the disk is full")
)

// Reader reads a shard. It sees every commit that is done, and perhaps later
// ones, but each whole. A value that fails its checksum gives ErrDamaged.
// Callers own what they are given.
type Reader interface {
	Get(key []byte) (value []byte, found bool, err error)
	// Scan visits the keys in [from, until) in order, until visit returns false.
	Scan(from, until []byte, visit func(key, value []byte) bool) error
	// Last returns the greatest key in [from, until), or nil.
	Last(from, until []byte) (key []byte, err error)
}

// Shard is safe for concurrent use. All that it holds when it is opened is safe
// to act on, as if its commit had just been done.
type Shard interface {
	Reader
	// Commit takes over a batch of any size, and returns at once. Commits take
	// effect in order, each whole or not at all, and many share one write to disk.
	//
	// done may be nil, and must not block. It is called in order, and never from
	// within Commit: with nil once the batch will outlive this node and its disk,
	// as far as the site has nodes for that. A commit waits for as long as the
	// disk is full or the second copy cannot be written, so each caller limits
	// what it has under way. After an error, all later commits fail too, and
	// those that failed may or may not have taken effect.
	Commit(b Batch, done func(error))
	// Room says why no new input should be accepted, if none should. It fails
	// before commits have to wait, so that queries can still work input off.
	Room() error
	// Trouble says why commits are waiting, if they are.
	Trouble() error
}

// Op is the kind of a Write.
type Op uint8

// The kinds of Write.
const (
	Put Op = iota
	Delete
	// DeleteRange deletes the keys from Key up to, but not including, Value.
	DeleteRange
)

// Write is one change. A key has 1 to 256 bytes, and a value any number.
type Write struct {
	Op         Op
	Key, Value []byte
}

// Batch is changes that take effect together, in order.
type Batch []Write

// Put sets a key.
func (b *Batch) Put(key, value []byte) { *b = append(*b, Write{Put, key, value}) }

// Delete removes a key.
func (b *Batch) Delete(key []byte) { *b = append(*b, Write{Op: Delete, Key: key}) }

// DeleteRange removes the keys in [from, until).
func (b *Batch) DeleteRange(from, until []byte) { *b = append(*b, Write{DeleteRange, from, until}) }

// Bytes returns the size of the keys and values.
func (b Batch) Bytes() (total int) {
	for _, w := range b {
		total += len(w.Key) + len(w.Value)
	}
	return total
}

// Key returns a key that sorts by its first byte and then by its numbers.
func Key(first byte, numbers ...uint64) []byte {
	key := append(make([]byte, 0, 1+8*len(numbers)), first)
	for _, n := range numbers {
		key = binary.BigEndian.AppendUint64(key, n)
	}
	return key
}

// Number returns the last number of a Key, or 0 if it has none.
func Number(key []byte) uint64 {
	if len(key) < 9 {
		return 0
	}
	return binary.BigEndian.Uint64(key[len(key)-8:])
}
