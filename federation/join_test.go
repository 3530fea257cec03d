package federation

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"

	"github.com/weir-stream/weir/internal/testenv"
)

func TestJoinThroughDifferentInviters(t *testing.T) {
	t.Parallel()
	sites := []*testSite{startSite(t, "a"), startSite(t, "b"), startSite(t, "c")}
	for i, s := range sites {
		testenv.Must(t, s.Advertise([]Advert{{Name: "cpu", Body: []byte(s.name)}}))
		s.SetLoad(Load{CPUBudget: 0.25})
		if i > 0 {
			testenv.Must(t, s.Join(t.Context(), sites[i-1].invite(1)))
		}
	}
	for _, s := range sites {
		for _, other := range sites {
			if s == other {
				continue
			}
			if m := s.member(other.name); !m.Up || !slices.Equal(m.Nodes, []Node{{other.id(), "leader", true, Load{CPUBudget: 0.25}, other.host.Address()}}) {
				t.Errorf("%s sees %s as %+v", s.name, other.name, m)
			}
			if got := seen(s, func() string { return s.atLinkUp[other.name] }); got != "cpu="+other.name {
				t.Errorf("at LinkUp, %s saw %q of %s", s.name, got, other.name)
			}
		}
	}
	sites[0].SetLoad(Load{1, 0.5})
	eventually(t, "the load arrives", func() bool { return sites[2].member("a").Nodes[0].Load == Load{1, 0.5} })
}

func TestManyJoinAtOnce(t *testing.T) {
	t.Parallel()
	sites := []*testSite{startSite(t, "hq")}
	for _, name := range strings.Fields("b1 b2 b3 b4 b5 b6") {
		sites = append(sites, startSite(t, name))
	}
	token, results := sites[0].invite(5), make(chan error)
	for _, s := range sites[1:] {
		go func() { results <- s.Join(t.Context(), token) }()
	}
	for range sites[1:] {
		if err := <-results; err != nil {
			wantError(t, err, "already been used")
		}
	}
	var joined []*testSite
	for _, s := range sites {
		if len(s.Members()) > 0 {
			joined = append(joined, s)
		}
	}
	if len(joined) != 6 {
		t.Fatalf("five uses made a federation of %d", len(joined))
	}
	awaitMesh(t, joined...)
}

func TestNewcomersProveTheirAdmission(t *testing.T) {
	t.Parallel()
	sites := startSites(t, "a", "b")
	a, b, c, d := sites[0], sites[1], startSite(t, "c"), startSite(t, "d")
	a.stop()
	eventually(t, "b misses a", func() bool { return b.link("a") == nil })
	testenv.Must(t, c.Join(t.Context(), b.invite(1)))
	testenv.Must(t, d.Join(t.Context(), c.invite(1)))
	b.stop()
	c.stop()
	a.start() // and can hear of c and d from d alone
	awaitMesh(t, a, d)
	if m := a.member("c"); m.Site != "c" || m.Up {
		t.Errorf("a sees c as %+v", m)
	}
}

func TestJoinRefusals(t *testing.T) {
	t.Parallel()
	a, b, c, ctx := startSite(t, "a"), startSite(t, "b"), startSite(t, "c"), t.Context()
	used, void := a.invite(1), b.invite(1)
	wantError(t, a.Join(ctx, used), "made the token itself")
	testenv.Must(t, b.Join(ctx, used))
	testenv.Must(t, b.Join(ctx, used))
	wantError(t, c.Join(ctx, used), "already been used")
	wantError(t, c.Join(ctx, used[:len(used)-9]), "cut short or altered")
	wantError(t, c.Join(ctx, void), "does not know the token")
	wantError(t, b.Join(ctx, c.invite(1)), "another federation")
	_, err := a.Invite(ctx, Invitation{})
	wantError(t, err, "1 or more")

	old := a.invite(1)
	parsed, err := parseToken(old)
	testenv.Must(t, err)
	a.write(kindInvitation, parsed.secret.name(), invitation{expires: time.Now().Add(-time.Minute), usesLeft: 1}.encode())
	wantError(t, c.Join(ctx, old), "has expired")
	fresh := a.invite(1) // which also clears out the old one
	wantError(t, c.Join(ctx, old), "may have expired")

	for _, taken := range []string{"a", "b"} {
		c.stop()
		c.name = taken
		c.start()
		wantError(t, c.Join(ctx, fresh), "already has a site named "+taken)
	}
	if len(a.Members()) != 1 || len(c.Members()) != 0 {
		t.Fatalf("refusals left members: %v and %v", a.Members(), c.Members())
	}
	c.stop()
	c.name = "c"
	c.start()
	testenv.Must(t, c.Join(ctx, fresh))
	c.stop()
	c.name = "d"
	wantError(t, c.open(anyPort), "use --site c")
}

func TestJoinAfterALostAnswer(t *testing.T) {
	t.Parallel()
	a, b := startSite(t, "a"), startSite(t, "b")
	text := a.invite(1)
	token, err := parseToken(text)
	testenv.Must(t, err)
	own := b.members().records["b"]
	own.federation, own.inviter = token.federation, token.siteKey
	reply, _, err := b.host.askPatiently(t.Context(), token, joinProtocol, joinRequest{token.secret, own.renewed(b.host.siteKey())}.encode())
	if err != nil || reply.verdict != admitted {
		t.Fatalf("verdict %d, %v", reply.verdict, err)
	}
	testenv.Must(t, b.Join(t.Context(), text))
	awaitMesh(t, a, b)
}

func TestSilentInviter(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", anyPort)
	testenv.Must(t, err)
	defer func() { testenv.Must(t, silent.Close()) }()
	a := startSite(t, "a")
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	text := testToken("", []netip.AddrPort{netip.MustParseAddrPort(silent.Addr().String())}).encode()
	wantError(t, a.Join(ctx, text), "does not answer at "+silent.Addr().String())
}

func TestStrangerGetsNoLinkAndNoGossip(t *testing.T) {
	t.Parallel()
	a, stranger := startSite(t, "a"), startSite(t, "stranger")
	stream, err := stranger.host.peers.dial(t.Context(), a.host.id, a.host.peers.addresses(), linkProtocol)
	testenv.Must(t, err)
	if reply, err := exchange(t.Context(), stream, frameHello, stranger.nextHello(), frameHello); err == nil {
		t.Errorf("a stranger's hello got the answer %q", reply)
	}
	if stream, err = stranger.host.peers.dial(t.Context(), a.host.id, a.host.peers.addresses(), pubsub.GossipSubID_v11); err == nil {
		if _, err = (impatient{stream}).Read(make([]byte, 1)); err == nil || isSilence(err) {
			t.Errorf("a stranger's gossip stream stayed open: %v", err)
		}
	}
	if len(a.Members()) > 0 || len(a.gossip.pubsub.ListPeers("")) > 0 {
		t.Errorf("a has members %v and gossips with %v", a.Members(), a.gossip.pubsub.ListPeers(""))
	}
}

func TestStartRefusals(t *testing.T) {
	t.Parallel()
	a, b := startSite(t, "a"), newSite(t, "b")
	wantError(t, b.open(a.host.Address()), "is in use")
	for _, address := range []string{"7421", "127.0.0.1", "127.0.0.1:70000"} {
		wantError(t, b.open(address), "HOST:PORT")
	}
	b.start()
	b.write(kindSelf, nameOwnRecord, []byte{recordVersion + 1})
	b.stop()
	wantError(t, b.open(anyPort), "upgrade weir")
	for _, b.name = range []string{"", "Oslo", "a.b", "é", "local", "all", strings.Repeat("x", 64)} {
		wantError(t, b.open(anyPort), "name")
	}
	testenv.Must(t, CheckSiteName("box-7_"+strings.Repeat("x", 57)))
}

func TestOlderRecordsAndInvitationsAreRefused(t *testing.T) {
	t.Parallel()
	a, b := startSite(t, "a"), startSite(t, "b")
	token := a.invite(1)
	stored := a.catalog.List(kindInvitation)[0]
	a.write(kindInvitation, stored.Name, append([]byte{invitationVersion - 1}, stored.Value[1:]...))
	wantError(t, b.Join(t.Context(), token), "does not know the token")

	for version, s := range map[byte]*testSite{1: a, 2: b} {
		own, _ := s.catalog.Get(kindSelf, nameOwnRecord)
		s.write(kindSelf, nameOwnRecord, append([]byte{version}, own[1:]...))
		s.stop()
		wantError(t, s.open(anyPort), "before weir's first release")
	}
}

func TestEveryInterfaceIsListed(t *testing.T) {
	addresses, err := reachableAt(netip.MustParseAddrPort("0.0.0.0:7421"))
	testenv.Must(t, err)
	for i, address := range addresses {
		if ip := address.Addr(); !ip.Is4() || ip.IsUnspecified() || address.Port() != 7421 || ip.IsLoopback() != (i == len(addresses)-1) {
			t.Errorf("address %d of %v is wrong", i, addresses)
		}
	}
}
