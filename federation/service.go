package federation

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"

	"github.com/weir-stream/weir/internal/sibling"
)

const (
	serviceProtocolPrefix = "/weir/service/1/"

	// After Close, a connection discards this much for this long. If more comes, it
	// is reset, since yamux would leave the writer blocked.
	lingerBytes = 128 << 10
	lingerTime  = 10 * time.Second
)

// service is a sibling.Service over libp2p streams.
type service struct {
	host     *Host
	name     string
	arrivals chan network.Stream
	ctx      context.Context // ends at Close, or the Host's
	cancel   context.CancelFunc
}

// Service returns this node's end of the named protocol among its site's nodes.
// It is the same one until it is closed. Until the first call, siblings' dials
// fail. Two nodes can have about 2,000 connections open between them.
func (h *Host) Service(name string) sibling.Service {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.services[name] == nil {
		s := &service{host: h, name: name, arrivals: make(chan network.Stream)}
		s.ctx, s.cancel = context.WithCancel(h.ctx)
		h.services[name] = s
		h.serveSiblings(s.protocol(), s.offer)
	}
	return h.services[name]
}

func (s *service) protocol() protocol.ID { return protocol.ID(serviceProtocolPrefix + s.name) }

func (s *service) offer(stream network.Stream) {
	select {
	case s.arrivals <- stream:
	case <-s.ctx.Done():
		_ = stream.Reset()
	}
}

func (s *service) Accept() (net.Conn, error) {
	if s.ctx.Err() != nil {
		return nil, net.ErrClosed
	}
	select {
	case stream := <-s.arrivals:
		return &serviceConn{stream: stream, host: s.host}, nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (s *service) Addr() net.Addr { return sibling.Addr(s.host.ID()) }

// Close leaves open the connections that were accepted or dialled.
func (s *service) Close() error {
	h := s.host
	h.mu.Lock()
	defer h.mu.Unlock()
	if s.cancel(); h.services[s.name] == s {
		delete(h.services, s.name)
		h.forSiblings.RemoveHandler(s.protocol())
	}
	return nil
}

func (s *service) Dial(ctx context.Context, node string) (net.Conn, error) {
	h := s.host
	id, err := peer.Decode(node)
	if err != nil || !h.isSibling(id) {
		return nil, fmt.Errorf("%.60s is not another node of this site", node)
	}
	stream, err := h.peers.dial(ctx, id, h.addressesOf(id), s.protocol())
	if err != nil {
		return nil, unreachableError{node, err}
	}
	return &serviceConn{stream: stream, host: h}, nil
}

// unreachableError keeps libp2p's report, which runs to several lines, out of its message.
type unreachableError struct {
	node  string
	cause error
}

func (e unreachableError) Error() string { return "node " + e.node + " does not answer" }

func (e unreachableError) Unwrap() error { return e.cause }

// serviceConn is a stream that behaves as a TCP connection does.
type serviceConn struct {
	stream  network.Stream
	host    *Host
	closed  atomic.Bool
	reading sync.Mutex
	// timing keeps a late deadline from undoing the one that Close sets.
	timing sync.Mutex
}

func (c *serviceConn) Read(to []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if c.closed.Load() {
		return 0, net.ErrClosed
	}
	n, err := c.stream.Read(to)
	return n, c.translate(err)
}

func (c *serviceConn) Write(data []byte) (int, error) {
	n, err := c.stream.Write(data)
	return n, c.translate(err)
}

func (c *serviceConn) translate(err error) error {
	switch {
	case err == nil:
		return nil
	case c.closed.Load():
		return net.ErrClosed
	case isSilence(err) && !c.stream.Conn().IsClosed():
		return os.ErrDeadlineExceeded
	}
	return err
}

// Close never blocks. What was written is still delivered.
func (c *serviceConn) Close() error {
	c.timing.Lock()
	defer c.timing.Unlock()
	if c.closed.Swap(true) {
		return nil
	}
	_ = c.stream.SetDeadline(time.Now())
	c.host.spawn(func() {
		_ = c.stream.CloseWrite()
		c.reading.Lock()
		_ = c.stream.SetReadDeadline(time.Now().Add(lingerTime))
		c.reading.Unlock()
		if _, err := io.CopyN(io.Discard, c.stream, lingerBytes); err == nil {
			_ = c.stream.Reset()
		} else {
			_ = c.stream.Close()
		}
	})
	return nil
}

func (c *serviceConn) LocalAddr() net.Addr { return sibling.Addr(c.host.ID()) }

func (c *serviceConn) RemoteAddr() net.Addr {
	return sibling.Addr(c.stream.Conn().RemotePeer().String())
}

func (c *serviceConn) SetDeadline(t time.Time) error { return c.setDeadline(c.stream.SetDeadline, t) }

func (c *serviceConn) SetReadDeadline(t time.Time) error {
	return c.setDeadline(c.stream.SetReadDeadline, t)
}

func (c *serviceConn) SetWriteDeadline(t time.Time) error {
	return c.setDeadline(c.stream.SetWriteDeadline, t)
}

func (c *serviceConn) setDeadline(set func(time.Time) error, t time.Time) error {
	c.timing.Lock()
	defer c.timing.Unlock()
	if c.closed.Load() {
		return net.ErrClosed
	}
	_ = set(t) // This fails only on a stream that has ended, which may still hold bytes.
	return nil
}
