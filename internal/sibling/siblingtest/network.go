// Package siblingtest connects named nodes over loopback TCP, and breaks their
// connections on demand.
package siblingtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/weir-stream/weir/internal/sibling"
)

// Network is a site's nodes. Its zero value is ready, with every node up.
type Network struct {
	mu       sync.Mutex
	services map[endpoint]*service
	conns    map[*conn]bool
	killed   map[string]bool
	isolated map[string]bool
	changed  chan struct{}
}

type endpoint struct{ node, name string }

// NewNetwork returns a network in which every node is up.
func NewNetwork() *Network { return &Network{} }

func (n *Network) lock() {
	n.mu.Lock()
	if n.changed == nil {
		n.services, n.conns = map[endpoint]*service{}, map[*conn]bool{}
		n.killed, n.isolated, n.changed = map[string]bool{}, map[string]bool{}, make(chan struct{})
	}
}

// change runs f under the lock, and wakes whatever waits for the network.
func (n *Network) change(f func()) {
	n.lock()
	defer n.mu.Unlock()
	f()
	close(n.changed)
	n.changed = make(chan struct{})
}

// Service returns node's end of the service called name, in place of any earlier one.
func (n *Network) Service(node, name string) sibling.Service {
	s := &service{network: n, endpoint: endpoint{node, name}, arrived: make(chan net.Conn, 256), closed: make(chan struct{})}
	n.change(func() { n.services[s.endpoint] = s })
	return s
}

// Kill resets node's connections, and refuses dials from and to it until Revive.
func (n *Network) Kill(node string) {
	n.change(func() {
		n.killed[node] = true
		for c := range n.conns {
			if c.local == node {
				_ = c.tcp.SetLinger(0)
				_ = c.tcp.Close()
				delete(n.conns, c)
			}
		}
	})
}

// Revive undoes Kill.
func (n *Network) Revive(node string) { n.change(func() { delete(n.killed, node) }) }

// Isolate silences node until Heal: dials hang, and what is sent from or to it is held back.
func (n *Network) Isolate(node string) { n.change(func() { n.isolated[node] = true }) }

// Heal undoes Isolate, and delivers what was held back.
func (n *Network) Heal(node string) { n.change(func() { delete(n.isolated, node) }) }

// silent reports whether a and b cannot hear each other, and when to ask again.
func (n *Network) silent(a, b string) (bool, <-chan struct{}) {
	n.lock()
	defer n.mu.Unlock()
	return !n.killed[a] && (n.isolated[a] || n.isolated[b]), n.changed
}

type service struct {
	network *Network
	endpoint
	arrived chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

func (s *service) Addr() net.Addr { return sibling.Addr(s.node) }

func (s *service) Accept() (net.Conn, error) {
	select {
	case c := <-s.arrived:
		return c, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *service) Close() error {
	s.network.change(func() {
		if s.network.services[s.endpoint] == s {
			delete(s.network.services, s.endpoint)
		}
		s.once.Do(func() { close(s.closed) })
	})
	for {
		select {
		case c := <-s.arrived:
			_ = c.Close()
		default:
			return nil
		}
	}
}

func (s *service) Dial(ctx context.Context, node string) (net.Conn, error) {
	n := s.network
	for silent, changed := n.silent(s.node, node); silent; silent, changed = n.silent(s.node, node) {
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	n.lock()
	defer n.mu.Unlock()
	to := n.services[endpoint{node, s.name}]
	if to == nil || n.killed[node] || n.killed[s.node] || len(to.arrived) == cap(to.arrived) {
		return nil, fmt.Errorf("dial %s on %s: connection refused", s.name, node)
	}
	near, far, err := socketPair()
	if err != nil {
		return nil, err
	}
	to.arrived <- n.track(far, node, s.node)
	return n.track(near, s.node, node), nil
}

// loopback is the process's one listener. One for each connection would soon
// have every port waiting to be free again.
var (
	loopback = sync.OnceValues(func() (*net.TCPListener, error) {
		return net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	})
	pairing sync.Mutex
)

func socketPair() (near, far *net.TCPConn, err error) {
	listener, err := loopback()
	if err != nil {
		return nil, nil, err
	}
	pairing.Lock()
	defer pairing.Unlock()
	if near, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)); err != nil {
		return nil, nil, err
	}
	for {
		if far, err = listener.AcceptTCP(); err != nil {
			return nil, nil, errors.Join(err, near.Close())
		}
		if far.RemoteAddr().String() == near.LocalAddr().String() {
			return near, far, nil
		}
		_ = far.Close()
	}
}
