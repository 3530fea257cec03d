package siblingtest

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"github.com/weir-stream/weir/internal/sibling"
)

// conn is a TCP connection whose reads wait while either end is isolated.
type conn struct {
	net.Conn
	tcp           *net.TCPConn
	network       *Network
	local, remote string

	// These are guarded by the network's lock.
	deadline time.Time
	closed   bool

	reading sync.Mutex
	// held and heldErr were read from the socket and are not yet delivered.
	held    []byte
	heldErr error
}

// track needs the network's lock.
func (n *Network) track(tcp *net.TCPConn, local, remote string) *conn {
	c := &conn{Conn: tcp, tcp: tcp, network: n, local: local, remote: remote}
	n.conns[c] = true
	return c
}

func (c *conn) LocalAddr() net.Addr  { return sibling.Addr(c.local) }
func (c *conn) RemoteAddr() net.Addr { return sibling.Addr(c.remote) }

func (c *conn) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if len(c.held) == 0 && c.heldErr == nil {
		n, err := c.tcp.Read(p)
		if silent, _ := c.network.silent(c.local, c.remote); !silent || errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		c.held, c.heldErr = append(c.held, p[:n]...), err
	}
	if err := c.awaitHealing(); err != nil {
		return 0, err
	}
	if len(c.held) == 0 {
		return 0, c.heldErr
	}
	n := copy(p, c.held)
	c.held = c.held[n:]
	return n, nil
}

func (c *conn) awaitHealing() error {
	for {
		silent, changed := c.network.silent(c.local, c.remote)
		c.network.lock()
		deadline, closed := c.deadline, c.closed
		c.network.mu.Unlock()
		if closed {
			return net.ErrClosed
		}
		if !silent {
			return nil
		}
		var expired <-chan time.Time
		if !deadline.IsZero() {
			expired = time.After(time.Until(deadline))
		}
		select {
		case <-changed:
		case <-expired:
			return os.ErrDeadlineExceeded
		}
	}
}

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.network.change(func() { c.deadline = t })
	return c.tcp.SetReadDeadline(t)
}

func (c *conn) Close() error {
	c.network.change(func() {
		c.closed = true
		delete(c.network.conns, c)
	})
	return c.tcp.Close()
}
