package connector

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format/decode"
)

const (
	stdinName = "stdin"
	// stdinBytes is about how far standard input is read ahead. Then its writer has to wait.
	stdinBytes = 1 << 20
)

// stdin turns a reader that blocks into one that does not.
//
// Its goroutine is the one that nobody waits for, because a read from a
// terminal or a pipe cannot be interrupted. After Close it ends as soon as that
// read returns, and touches nothing but its own buffer.
type stdin struct {
	from   io.Reader
	stream *decode.Stream
	begin  sync.Once
	opened atomic.Bool
	done   atomic.Int64

	mutex   sync.Mutex
	changed sync.Cond
	// buffer holds unread bytes from taken on, and err what follows them.
	buffer []byte
	taken  int
	err    error
	wake   func()
	closed bool
}

func newStdin(from io.Reader, spec *decode.Spec) *stdin {
	s := new(stdin)
	s.from, s.stream = &unpacker{from: countingReader{from, &s.done}}, decode.NewStream(stdinName, s, spec)
	s.changed.L = &s.mutex
	return s
}

func (s *stdin) pump() {
	for scratch := make([]byte, stdinBytes/4); ; {
		n, err := s.from.Read(scratch)
		s.mutex.Lock()
		for len(s.buffer) >= stdinBytes && !s.closed {
			s.changed.Wait()
		}
		s.buffer, s.err = append(s.buffer, scratch[:n]...), err
		wake, closed := s.wake, s.closed
		s.changed.Broadcast()
		s.mutex.Unlock()
		if wake != nil {
			wake()
		}
		if closed || err != nil {
			return
		}
	}
}

// Read returns 0 and no error when nothing has arrived.
func (s *stdin) Read(to []byte) (int, error) {
	s.begin.Do(func() { go s.pump() })
	s.mutex.Lock()
	defer s.mutex.Unlock()
	n := copy(to, s.buffer[s.taken:])
	if s.taken += n; s.taken < len(s.buffer) {
		return n, nil
	}
	s.buffer, s.taken = s.buffer[:0], 0
	s.changed.Broadcast()
	return n, s.err
}

// sample waits until there is a row to infer columns from.
func (s *stdin) sample(inference *decode.Inference) error {
	for {
		if done, err := inference.Add(s.stream); done || err != nil {
			return err
		}
		s.mutex.Lock()
		for len(s.buffer) == 0 && s.err == nil {
			s.changed.Wait()
		}
		s.mutex.Unlock()
	}
}

func (s *stdin) open(blockRows int, start Start) (Reader, error) {
	if s.opened.Swap(true) {
		return nil, errors.New("standard input has been read already, and cannot be read again")
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.wake = start.Wake
	return &stdinReader{input: s, blockRows: blockRows, warn: start.Warn}, nil
}

type stdinReader struct {
	patient
	sequence
	input     *stdin
	blockRows int
	warn      func(string)
}

func (r *stdinReader) Next(now batch.Time, block *Block) (Status, error) {
	switch err := r.input.stream.Next(&block.chunk, block.limit(r.blockRows), r.warn); {
	case errors.Is(err, io.EOF):
		return Ended, nil
	case err != nil:
		return Ended, err
	case block.chunk.Rows() == 0:
		return Idle, nil
	}
	r.stamp(block, block.chunk.Rows(), now, true)
	return Framed, nil
}

func (r *stdinReader) Position() Position { return place{kind: stdinKind, row: r.next}.position() }

func (r *stdinReader) Progress() (done, total int64) { return r.input.done.Load(), 0 }

func (r *stdinReader) Close() error {
	s := r.input
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.closed, s.wake = true, nil
	s.changed.Broadcast()
	return nil
}
