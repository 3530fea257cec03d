package federation

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"
	pb "github.com/libp2p/go-libp2p-pubsub/pb"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"
	"google.golang.org/protobuf/proto"

	"github.com/weir-stream/weir/internal/testenv"
)

// pardon waits for a site's penalty, ends it, and returns its reason.
func (s *testSite) pardon(site string) (reason error) {
	s.t.Helper()
	eventually(s.t, site+" is penalized", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		r := s.remotes[site]
		if reason = r.penalty.reason; reason != nil {
			r.penalty = penalty{}
		}
		return reason != nil
	})
	return reason
}

func TestAbuseCostsOnlyTheAbuserItsLink(t *testing.T) {
	t.Parallel()
	// Writes fail once the abuser has been cut off.
	write := func(l *Link, id protocol.ID, data []byte) {
		if stream, err := openStream(t.Context(), l.stream.Conn(), id); err == nil {
			_, _ = stream.Write(data)
			_ = stream.Close()
		}
	}
	for name, test := range map[string]struct {
		abuse func(bad *testSite, l *Link)
		why   string
	}{
		"an oversized frame": {func(_ *testSite, l *Link) { _, _ = l.stream.Write(appendHeader(nil, frameData, maxPayload+1)) }, "limit"},
		"a refused payload":  {func(_ *testSite, l *Link) { _ = l.Send([]byte("refuse this")) }, "refused"},
		"an oversized join":  {func(_ *testSite, l *Link) { write(l, joinProtocol, appendHeader(nil, frameJoin, 1<<30)) }, "limit"},
		"a malformed hello":  {func(_ *testSite, l *Link) { write(l, linkProtocol, append(appendHeader(nil, frameHello, 1), 0xff)) }, "malformed"},
		"malformed news":     {func(bad *testSite, _ *Link) { _ = bad.gossip.announce(newsRecords, []byte{0xff}) }, "malformed"},
		"a forged record": {func(bad *testSite, l *Link) {
			forged := bad.host.record()
			forged.sequence++
			l.control(frameRecords, appendRecords(nil, []record{forged}))
		}, "signed"},
		"a flood of frames": {func(bad *testSite, l *Link) {
			for range 1000 {
				l.control(frameHeartbeat, bad.heartbeat())
			}
		}, "too much"},
		"a flood of streams": {func(_ *testSite, l *Link) {
			for range 20 {
				write(l, "/unknown", nil)
			}
		}, "stream after stream"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sites := startStar(t, "a", "bad", "good")
			a, bad, good := sites[0], sites[1], sites[2]
			l := bad.linkTo(a)
			eventually(t, "the abuser is cut off", func() bool {
				test.abuse(bad, l)
				return l.Send(nil) != nil
			})
			wantError(t, a.pardon("bad"), test.why)
			testenv.Must(t, good.linkTo(a).Send([]byte("rows")))
			if a.awaitReceived("good", 1); a.member("good").Refusal != nil || a.linkUps("good") != 1 {
				t.Errorf("the good site has had %d links, and its offence is %v", a.linkUps("good"), a.member("good").Refusal)
			}
		})
	}
}

func TestGossipIsInspectedBeforeItIsQueued(t *testing.T) {
	t.Parallel()
	sites := startStar(t, "a", "bad")
	a, bad, topic := sites[0], sites[1], membersTopic
	hearsay := &pubsub.RPC{RPC: pb.RPC{Publish: []*pb.Message{{From: []byte("a stranger"), Topic: &topic}}}}
	if err := a.inspect(bad.host.id, hearsay); err != nil || len(hearsay.Publish) > 0 {
		t.Errorf("a stranger's message was let through (%v)", err)
	}
	var topics pubsub.RPC
	for i := range maxTopics + 1 {
		topics.Subscriptions = append(topics.Subscriptions, &pb.RPC_SubOpts{Subscribe: new(true), Topicid: new(fmt.Sprint(siteTopicPrefix, i))})
	}
	flood := &pubsub.RPC{RPC: pb.RPC{Publish: slices.Repeat([]*pb.Message{{From: []byte(bad.host.id), Topic: &topic}}, 2000)}}
	for _, rpc := range []*pubsub.RPC{&topics, flood} {
		if a.inspect(bad.host.id, rpc) == nil {
			t.Error("a flood was let through")
		}
		wantError(t, a.pardon("bad"), "too much gossip")
	}
}

func TestBrokenGossipCostsTheConnection(t *testing.T) {
	t.Parallel()
	sites := startStar(t, "a", "bad")
	a, bad := sites[0], sites[1]
	unsigned, err := proto.Marshal(&pb.RPC{Publish: []*pb.Message{{From: []byte(bad.host.id), Topic: new(membersTopic), Seqno: []byte("12345678")}}})
	testenv.Must(t, err)
	for _, data := range [][]byte{binary.AppendUvarint(nil, 1<<30), {2, 0xff, 0xff}, appendBytes(nil, unsigned)} {
		awaitMesh(t, a, bad)
		l := bad.linkTo(a)
		if stream, err := openStream(t.Context(), l.stream.Conn(), pubsub.GossipSubID_v11); err == nil {
			_, _ = stream.Write(data) // It may be cut off already.
		}
		eventually(t, "the link is down", func() bool { return bad.linkTo(a) != l })
	}
}

func TestStrangersShareAnAllowanceThatMembersDoNot(t *testing.T) {
	t.Parallel()
	a, stranger := newSite(t, "a"), startSite(t, "stranger")
	a.relays = true
	a.start()
	testenv.Must(t, startSite(t, "b").Join(t.Context(), a.invite(1)))
	eventually(t, "a links to b", func() bool { return a.link("b") != nil })
	conn, err := stranger.host.peers.connect(t.Context(), a.host.id, a.host.peers.addresses(), nil)
	testenv.Must(t, err)
	if _, err := client.Reserve(t.Context(), stranger.host.peers, peer.AddrInfo{ID: a.host.id}); err == nil {
		t.Error("a stranger has a place at a relay")
	}
	eventually(t, "the stranger is cut off", func() bool {
		if stream, err := openStream(t.Context(), conn, linkProtocol); err == nil {
			_, _ = stream.Write(appendHeader(nil, frameHello, maxGreeting))
			_ = stream.Close()
		}
		return conn.IsClosed()
	})
	old := a.link("b")
	_ = old.close(errDisconnected)
	eventually(t, "the member at that address links again", func() bool { l := a.link("b"); return l != nil && l != old })
}

func TestRelayCarriesALinkAndItsGossip(t *testing.T) {
	t.Parallel()
	hub := newSite(t, "hub")
	hub.relays = true
	hub.start()
	// Neither gives an address at which it listens.
	var hidden []*testSite
	for _, name := range []string{"b", "c"} {
		s := newSite(t, name)
		testenv.Must(t, s.listen(anyPort))
		s.host.peers.reachable.Store(&[]netip.AddrPort{})
		testenv.Must(t, s.federate())
		s.Run()
		testenv.Must(t, s.Join(t.Context(), hub.invite(1)))
		hidden = append(hidden, s)
	}
	b, c := hidden[0], hidden[1]
	eventually(t, "a payload gets through", func() bool {
		if l := b.linkTo(c); l != nil {
			_ = l.Send(make([]byte, 1<<20)) // more than libp2p's relays carry by default
		}
		time.Sleep(20 * time.Millisecond)
		return seen(c, func() bool { return len(c.received["b"]) > 0 })
	})
	if b.member("hub").Relayed || seen(hub, func() int { return len(hub.received) }) > 0 {
		t.Error("the link to the relay is relayed, or the relay took in a payload")
	}
	c.Follow("b")
	c.awaitGossip(b, "through the relay")
}

func TestAdvertisedAddressesComeFirst(t *testing.T) {
	t.Parallel()
	s := newSite(t, "a")
	var err error
	s.host, err = Listen(HostConfig{Listen: anyPort, Advertise: "192.0.2.1:7000, 2001:db8::1", Store: s.store})
	testenv.Must(t, err)
	port := s.host.peers.address.Port()
	if got, want := listAddresses(s.host.peers.addresses()), fmt.Sprintf("192.0.2.1:7000 or [2001:db8::1]:%d or 127.0.0.1:%[1]d", port); got != want {
		t.Errorf("the node is at %s, want %s", got, want)
	}
	for _, wrong := range strings.Fields("0.0.0.0 :7421 host:0 host:70000 http://host a,b,c,d,e") {
		wantError(t, CheckAdvertise(wrong), "--advertise")
	}
}
