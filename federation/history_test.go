package federation

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weir-stream/weir/internal/catalogtest"
	"github.com/weir-stream/weir/internal/sibling"
)

func TestACatalogOverLibp2pIsLinearizable(t *testing.T) {
	t.Parallel()
	network := &hostNetwork{nodes: map[string]*testSite{}}
	trial := catalogtest.Trial{Network: network, Seed: 1, Faults: 6}
	for _, s := range startNodes(t, 3) {
		network.nodes[s.id()], trial.Nodes = s, append(trial.Nodes, s.id())
	}
	if !trial.Linearizable(t) {
		t.Error("the history is not linearizable")
	}
}

// hostNetwork carries a trial's catalog between real hosts, which it stops and starts.
type hostNetwork struct {
	nodes map[string]*testSite
	// isolated has the IDs of the nodes that are cut off.
	isolated sync.Map
}

func (n *hostNetwork) Service(node, name string) sibling.Service {
	return lossyService{n.nodes[node].host.Service("trial " + name), n}
}

func (n *hostNetwork) Kill(node string)    { n.nodes[node].stop() }
func (n *hostNetwork) Revive(node string)  { n.nodes[node].start() }
func (n *hostNetwork) Isolate(node string) { n.isolated.Store(node, true) }
func (n *hostNetwork) Heal(node string)    { n.isolated.Delete(node) }

type lossyService struct {
	sibling.Service
	network *hostNetwork
}

func (s lossyService) Accept() (net.Conn, error) { return s.wrap(s.Service.Accept()) }

func (s lossyService) Dial(ctx context.Context, node string) (net.Conn, error) {
	return s.wrap(s.Service.Dial(ctx, node))
}

func (s lossyService) wrap(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return &lossyConn{Conn: conn, network: s.network}, nil
}

// lossyConn loses what is written while either end is cut off, and then breaks.
type lossyConn struct {
	net.Conn
	network *hostNetwork
	lost    atomic.Bool
}

func (c *lossyConn) Write(data []byte) (int, error) {
	for _, end := range []net.Addr{c.LocalAddr(), c.RemoteAddr()} {
		if _, isolated := c.network.isolated.Load(end.String()); isolated {
			c.lost.Store(true)
			return len(data), nil
		}
	}
	if c.lost.Load() {
		return 0, errors.Join(net.ErrClosed, c.Close())
	}
	return c.Conn.Write(data)
}
