package federation

import (
	"context"
	"crypto/ed25519"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/core/sec"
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
	manet "github.com/multiformats/go-multiaddr/net"
	"github.com/multiformats/go-multistream"
)

const (
	dialTimeout = 5 * time.Second
	// strangerStay is how long a peer that is not a member may stay connected.
	strangerStay = 15 * time.Second
)

// peerHost is a libp2p host of TCP, TLS and yamux alone. It is put together by
// hand, since libp2p.New links in every transport, and runs services that
// answer strangers.
type peerHost struct {
	*blankhost.BlankHost
	swarm *swarm.Swarm

	address   netip.AddrPort   // where it listens
	reachable []netip.AddrPort // where others should dial
}

func newHost(nodeKey ed25519.PrivateKey) (*peerHost, error) {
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
	resources, err := newResourceManager()
	if err != nil {
		return nil, errors.Join(err, peers.Close())
	}
	id, bus := publicOf(nodeKey).peerID(), eventbus.NewBus()
	s, err := swarm.NewSwarm(id, peers, bus, swarm.WithResourceManager(resources),
		swarm.WithUDPBlackHoleSuccessCounter(nil), swarm.WithIPv6BlackHoleSuccessCounter(nil))
	if err != nil {
		return nil, errors.Join(err, resources.Close(), peers.Close())
	}
	h := &peerHost{swarm: s}
	if err := errors.Join(peers.AddPrivKey(id, key), peers.AddPubKey(id, key.GetPublic()), addTCP(s, key)); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	if h.BlankHost = blankhost.NewBlankHost(s, blankhost.WithEventBus(bus)); h.BlankHost == nil {
		return nil, errors.Join(errors.New("cannot start libp2p"), h.Close())
	}
	return h, nil
}

func addTCP(s *swarm.Swarm, key crypto.PrivKey) error {
	muxers := []upgrader.StreamMuxer{{ID: yamux.ID, Muxer: yamux.DefaultTransport}}
	security, err := libp2ptls.New(libp2ptls.ID, key, muxers)
	if err != nil {
		return err
	}
	up, err := upgrader.New([]sec.SecureTransport{security}, muxers, nil, s.ResourceManager(), nil)
	if err != nil {
		return err
	}
	// With SO_REUSEPORT, a second node could listen on this one's port unnoticed.
	transport, err := tcp.NewTCPTransport(up, s.ResourceManager(), nil, tcp.DisableReuseport())
	if err != nil {
		return err
	}
	return s.AddTransport(transport)
}

// newResourceManager sets limits that do not depend on the machine, and that let
// a whole federation sit behind one address.
func newResourceManager() (network.ResourceManager, error) {
	const conns = 4 * maxMembers
	limits := rcmgr.PartialLimitConfig{
		System:      rcmgr.ResourceLimits{Conns: conns, Streams: 4 * conns, Memory: 1 << 30},
		Transient:   rcmgr.ResourceLimits{Conns: conns / 2, Streams: conns},
		PeerDefault: rcmgr.ResourceLimits{Conns: 8, Streams: 16, Memory: 64 << 20},
	}.Build(rcmgr.InfiniteLimits)
	return rcmgr.NewResourceManager(rcmgr.NewFixedLimiter(limits),
		rcmgr.WithMetricsDisabled(),
		rcmgr.WithLimitPerSubnet(
			[]rcmgr.ConnLimitPerSubnet{{PrefixLength: 32, ConnCount: conns / 2}},
			[]rcmgr.ConnLimitPerSubnet{{PrefixLength: 56, ConnCount: conns / 2}}),
		rcmgr.WithConnRateLimiters(&rate.Limiter{SubnetRateLimiter: rate.SubnetLimiter{
			IPv4SubnetLimits: []rate.SubnetLimit{{PrefixLength: 32, Limit: rate.Limit{RPS: maxMembers, Burst: conns}}},
			IPv6SubnetLimits: []rate.SubnetLimit{{PrefixLength: 56, Limit: rate.Limit{RPS: maxMembers, Burst: conns}}},
			GracePeriod:      time.Minute,
		}}))
}

func (h *peerHost) Close() error {
	return errors.Join(h.swarm.Close(), h.swarm.ResourceManager().Close(), h.swarm.Peerstore().Close())
}

// dial opens a stream to a node, at these addresses and no others.
func (h *peerHost) dial(ctx context.Context, node peer.ID, addresses []netip.AddrPort, id protocol.ID) (network.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	h.Peerstore().ClearAddrs(node)
	for _, address := range addresses {
		if multi, err := manet.FromNetAddr(net.TCPAddrFromAddrPort(address)); err == nil {
			h.Peerstore().AddAddr(node, multi, peerstore.TempAddrTTL)
		}
	}
	h.swarm.Backoff().Clear(node) // the callers' back-off is much shorter
	conn, err := h.swarm.DialPeer(ctx, node)
	if err != nil {
		return nil, err
	}
	stream, err := openStream(ctx, conn, id)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		_ = conn.Close() // or the next dial would reuse it
	}
	return stream, err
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

// acceptStream is the one way in. A stranger may ask to join, or prove that it
// is a member; all else is for members.
func (f *Federation) acceptStream(stream network.Stream) {
	if !f.enter() {
		_ = stream.Reset()
		return
	}
	defer f.workers.Done()
	if !f.awaitRun() {
		_ = stream.Reset()
		return
	}
	_ = stream.SetDeadline(time.Now().Add(dialTimeout))
	id, handle, err := f.host.Mux().Negotiate(stream)
	if err != nil || id != joinProtocol && id != linkProtocol && f.remoteOf(stream.Conn().RemotePeer()) == nil {
		_ = stream.Reset()
		return
	}
	_ = stream.SetDeadline(time.Time{})
	_ = handle(id, stream) // the host's handlers return no error
}

// sweepStrangers keeps peers that are not members from holding on to anything.
func (f *Federation) sweepStrangers() {
	for {
		select {
		case <-f.ctx.Done():
			return
		case <-time.After(strangerStay / 3):
		}
		members := f.members()
		for _, conn := range f.host.swarm.Conns() {
			if members.sites[conn.RemotePeer()] == "" && time.Since(conn.Stat().Opened) > strangerStay {
				_ = conn.Close()
			}
		}
		for _, node := range f.host.Peerstore().PeersWithKeys() {
			if members.sites[node] == "" {
				f.host.Peerstore().RemovePeer(node)
			}
		}
	}
}
