package federation

import (
	"context"
	"crypto/ed25519"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/core/sec"
	"github.com/libp2p/go-libp2p/core/transport"
	"github.com/libp2p/go-libp2p/gologshim"
	blankhost "github.com/libp2p/go-libp2p/p2p/host/blank"
	"github.com/libp2p/go-libp2p/p2p/host/eventbus"
	"github.com/libp2p/go-libp2p/p2p/host/peerstore/pstoremem"
	rcmgr "github.com/libp2p/go-libp2p/p2p/host/resource-manager"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	"github.com/libp2p/go-libp2p/p2p/net/upgrader"
	libp2ptls "github.com/libp2p/go-libp2p/p2p/security/tls"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
	"github.com/libp2p/go-libp2p/x/rate"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
	"github.com/multiformats/go-multistream"
)

const (
	dialTimeout = 5 * time.Second
	// siblingStreams may be open between two nodes of a site, and other peers get peerStreams.
	siblingStreams = 2048
	peerStreams    = 16
	// maxCircuits may go through a relay to or from one node.
	maxCircuits = maxMembers
)

var errDialTimeout = errors.New("the node does not answer")

// peerHost is a libp2p host of TCP, TLS, yamux and relays alone. It is put together by
// hand, since libp2p.New links in every transport, and runs services that
// answer strangers.
type peerHost struct {
	*blankhost.BlankHost
	swarm    *swarm.Swarm
	upgrader transport.Upgrader
	dialer   punchDialer
	// addressing makes the replacement of a node's addresses one step.
	addressing sync.Mutex

	address   netip.AddrPort // where it listens
	reachable atomic.Pointer[[]netip.AddrPort]
}

func newPeerHost(nodeKey ed25519.PrivateKey, isSibling func(peer.ID) bool) (*peerHost, error) {
	if os.Getenv("GOLOG_LOG_LEVEL") == "" { // libp2p's own switch
		gologshim.SetDefaultHandler(slog.DiscardHandler)
	}
	key, err := crypto.UnmarshalEd25519PrivateKey(nodeKey)
	if err != nil {
		return nil, err
	}
	peers, err := pstoremem.NewPeerstore()
	if err != nil {
		return nil, err
	}
	resources, err := newResourceManager(isSibling)
	if err != nil {
		return nil, errors.Join(err, peers.Close())
	}
	id, bus := publicOf(nodeKey).peerID(), eventbus.NewBus()
	s, err := swarm.NewSwarm(id, peers, bus, swarm.WithResourceManager(resources), swarm.WithDialRanker(rankAddresses),
		swarm.WithUDPBlackHoleSuccessCounter(nil), swarm.WithIPv6BlackHoleSuccessCounter(nil))
	if err != nil {
		return nil, errors.Join(err, resources.Close(), peers.Close())
	}
	h := &peerHost{swarm: s}
	if err := errors.Join(peers.AddPrivKey(id, key), peers.AddPubKey(id, key.GetPublic()), h.addTCP(key)); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	if h.BlankHost = blankhost.NewBlankHost(s, blankhost.WithEventBus(bus)); h.BlankHost == nil {
		return nil, errors.Join(errors.New("cannot start libp2p"), h.Close())
	}
	return h, nil
}

func (h *peerHost) addTCP(key crypto.PrivKey) error {
	s := h.swarm
	muxers := []upgrader.StreamMuxer{{ID: yamux.ID, Muxer: yamux.DefaultTransport}}
	security, err := libp2ptls.New(libp2ptls.ID, key, muxers)
	if err != nil {
		return err
	}
	h.upgrader, err = upgrader.New([]sec.SecureTransport{security}, muxers, nil, s.ResourceManager(), nil)
	if err != nil {
		return err
	}
	// With SO_REUSEPORT, a second node could listen on this one's port unnoticed.
	direct, err := tcp.NewTCPTransport(h.upgrader, s.ResourceManager(), nil, tcp.DisableReuseport(),
		tcp.WithDialerForAddr(func(ma.Multiaddr) (tcp.ContextDialer, error) { return &h.dialer, nil }))
	if err != nil {
		return err
	}
	return s.AddTransport(direct)
}

// newResourceManager sets limits that do not depend on the machine, and that let
// a whole federation sit behind one address, which cannot use up the handshakes of the rest.
func newResourceManager(isSibling func(peer.ID) bool) (network.ResourceManager, error) {
	const conns, nodes = 4 * maxMembers, maxMembers * maxNodes
	limits := rcmgr.PartialLimitConfig{
		System:      rcmgr.ResourceLimits{Conns: 2 * nodes, Streams: 4*nodes + 4*siblingStreams, Memory: 6 << 30},
		Transient:   rcmgr.ResourceLimits{Conns: 2 * conns, Streams: conns/2*peerStreams + 2*siblingStreams},
		PeerDefault: rcmgr.ResourceLimits{Conns: 8, Streams: peerStreams, Memory: 64 << 20},
	}.Build(rcmgr.InfiniteLimits)
	return rcmgr.NewResourceManager(siblingLimiter{rcmgr.NewFixedLimiter(limits), isSibling},
		rcmgr.WithMetricsDisabled(),
		rcmgr.WithLimitPerSubnet(
			[]rcmgr.ConnLimitPerSubnet{{PrefixLength: 32, ConnCount: conns / 2}},
			[]rcmgr.ConnLimitPerSubnet{{PrefixLength: 56, ConnCount: conns / 2}}),
		rcmgr.WithConnRateLimiters(&rate.Limiter{SubnetRateLimiter: rate.SubnetLimiter{
			IPv4SubnetLimits: []rate.SubnetLimit{{PrefixLength: 32, Limit: rate.Limit{RPS: 64, Burst: conns}}},
			IPv6SubnetLimits: []rate.SubnetLimit{{PrefixLength: 56, Limit: rate.Limit{RPS: 64, Burst: conns}}},
			GracePeriod:      time.Minute,
		}}))
}

// siblingLimiter gives siblings room for replication and forwarded requests.
type siblingLimiter struct {
	rcmgr.Limiter
	isSibling func(peer.ID) bool
}

func (l siblingLimiter) GetPeerLimits(node peer.ID) rcmgr.Limit {
	if l.isSibling(node) {
		return siblingLimit()
	}
	return l.Limiter.GetPeerLimits(node)
}

func siblingLimit() rcmgr.Limit {
	return &rcmgr.BaseLimit{
		Conns: 8, ConnsInbound: 8, ConnsOutbound: 8, FD: 8, Memory: 1 << 30,
		Streams: siblingStreams, StreamsInbound: siblingStreams, StreamsOutbound: siblingStreams,
	}
}

// circuitLimit is for the two ends of a link to a relay.
func circuitLimit() rcmgr.Limit {
	const streams = peerStreams + maxCircuits
	return &rcmgr.BaseLimit{
		Conns: 8, ConnsInbound: 8, ConnsOutbound: 8, FD: 8, Memory: 128 << 20,
		Streams: streams, StreamsInbound: streams, StreamsOutbound: streams,
	}
}

// raiseLimits is for a node that connected before it was known to need more.
func (h *peerHost) raiseLimits(node peer.ID, limit rcmgr.Limit) {
	// This passes on only the callback's error.
	_ = h.swarm.ResourceManager().ViewPeer(node, func(scope network.PeerScope) error {
		if limited, ok := scope.(rcmgr.ResourceScopeLimiter); ok {
			limited.SetLimit(limit)
		}
		return nil
	})
}

func (h *peerHost) Close() error {
	return errors.Join(h.swarm.Close(), h.swarm.ResourceManager().Close(), h.swarm.Peerstore().Close())
}

// dial opens a stream to a node, at these addresses or through these relays, and in no other way.
func (h *peerHost) dial(ctx context.Context, node peer.ID, addresses []netip.AddrPort, id protocol.ID, relays ...peer.ID) (network.Stream, error) {
	patience := dialTimeout
	if len(relays) > 0 {
		patience *= 2
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errDialTimeout)
	defer cancel()
	conn, err := h.connect(ctx, node, addresses, relays)
	if err != nil {
		return nil, err
	}
	stream, err := openStream(ctx, conn, id)
	if err != nil && errors.Is(context.Cause(ctx), errDialTimeout) {
		_ = conn.Close() // or the next dial would reuse it
	}
	return stream, err
}

// connect skips libp2p's back-off. The callers' is much shorter.
func (h *peerHost) connect(ctx context.Context, node peer.ID, addresses []netip.AddrPort, relays []peer.ID) (network.Conn, error) {
	var ways []ma.Multiaddr
	for _, address := range addresses {
		if way, err := manet.FromNetAddr(net.TCPAddrFromAddrPort(address)); err == nil && address.IsValid() {
			ways = append(ways, way)
		}
	}
	for _, relay := range relays {
		if way, err := ma.NewMultiaddr("/p2p/" + relay.String() + "/p2p-circuit"); err == nil {
			ways = append(ways, way)
		}
	}
	h.setAddresses(node, ways)
	h.swarm.Backoff().Clear(node)
	conn, err := h.swarm.DialPeer(ctx, node)
	if err == nil && len(relays) == 0 && isRelayed(conn) {
		// Only now is the dial forced, since libp2p 0.52 can panic if its swarm closes during such a one.
		return h.swarm.DialPeer(network.WithForceDirectDial(ctx, "a direct way"), node)
	}
	return conn, err
}

// setAddresses adds before it removes, since other dials may be under way.
func (h *peerHost) setAddresses(node peer.ID, ways []ma.Multiaddr) {
	h.addressing.Lock()
	defer h.addressing.Unlock()
	stale := slices.DeleteFunc(h.Peerstore().Addrs(node), func(old ma.Multiaddr) bool { return ma.Contains(ways, old) })
	h.Peerstore().AddAddrs(node, ways, peerstore.TempAddrTTL)
	h.Peerstore().SetAddrs(node, stale, 0)
}

func openStream(ctx context.Context, conn network.Conn, ids ...protocol.ID) (network.Stream, error) {
	stream, err := conn.NewStream(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = stream.Reset() })()
	id, err := multistream.SelectOneOf(ids, stream)
	if err == nil {
		err = stream.SetProtocol(id)
	}
	if err != nil {
		_ = stream.Reset()
		return nil, err
	}
	return stream, nil
}

// hangUp closes the connections to a node, except keep, which may be nil.
func (h *peerHost) hangUp(node peer.ID, keep network.Conn) {
	for _, conn := range h.swarm.ConnsToPeer(node) {
		if keep == nil || conn.ID() != keep.ID() {
			_ = conn.Close()
		}
	}
}

// hangUpBeside is hangUp for the node at the end of a link's connection. If that is
// relayed, direct connections stay, since the next link is to take one.
func (h *peerHost) hangUpBeside(link, keep network.Conn) {
	for _, conn := range h.swarm.ConnsToPeer(link.RemotePeer()) {
		if (keep == nil || conn.ID() != keep.ID()) && (isRelayed(conn) || !isRelayed(link)) {
			_ = conn.Close()
		}
	}
}
