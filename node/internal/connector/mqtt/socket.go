package mqtt

import (
	"bufio"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
)

var errEnded = objection{errors.New("it has stopped answering, or has ended the connection, as it does when another client takes the same client_id")}

// socket buffers a connection, which Paho reads and writes a few bytes at a time. It also tells
// of its end at once: Paho does so only after its handlers have returned, and they may be waiting for that.
type socket struct {
	net.Conn
	end context.CancelCauseFunc
	in  *bufio.Reader

	// Paho holds the lock while it writes a packet.
	writing sync.Mutex
	out     *bufio.Writer
	corked  atomic.Bool
}

func newSocket(conn net.Conn, end context.CancelCauseFunc) *socket {
	return &socket{Conn: conn, end: end, in: bufio.NewReaderSize(conn, 16<<10), out: bufio.NewWriter(conn)}
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.in.Read(p)
	if err != nil {
		s.end(err)
	}
	return n, err
}

func (s *socket) Write(p []byte) (int, error) { return s.out.Write(p) }

func (s *socket) Lock() { s.writing.Lock() }

func (s *socket) Unlock() {
	defer s.writing.Unlock()
	if s.corked.Load() {
		return
	}
	if err := s.out.Flush(); err != nil {
		s.end(err)
		_ = s.Conn.Close() // The reader then fails too.
	}
}

// cork holds packets back until the function that it returns is called.
func (s *socket) cork() (flush func()) {
	s.corked.Store(true)
	return func() {
		s.Lock()
		defer s.Unlock()
		s.corked.Store(false)
	}
}

func (s *socket) Close() error {
	s.end(errEnded)
	return s.Conn.Close()
}
