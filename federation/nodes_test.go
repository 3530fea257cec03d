package federation

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weir-stream/weir/internal/testenv"
)

func (s *testSite) inviteNode(uses int) string {
	token, err := s.Invite(s.t.Context(), Invitation{Uses: uses, Node: true})
	testenv.Must(s.t, err)
	return token
}

func (s *testSite) joinSite(token string) (err error) {
	if err := s.listen(anyPort); err != nil {
		return err
	}
	if s.name, err = s.host.JoinSite(s.t.Context(), token); err != nil {
		s.stop()
		return err
	}
	if err := s.federate(); err != nil {
		return err
	}
	s.Run()
	return s.Join(s.t.Context(), token)
}

func addNode(t testing.TB, inviter *testSite) *testSite {
	s := newSite(t, "")
	testenv.Must(t, s.joinSite(inviter.inviteNode(1)))
	return s
}

// startNodes starts the site "a", in which each node invited the next.
func startNodes(t testing.TB, n int) []*testSite {
	nodes := []*testSite{startSite(t, "a")}
	for i := range n - 1 {
		nodes = append(nodes, addNode(t, nodes[i]))
		eventually(t, "the voters are complete", func() bool { return len(nodes[i+1].voters()) == min(i+2, maxVoters) })
	}
	awaitMesh(t, nodes...)
	return nodes
}

// startTogether starts nodes that each wait for the others.
func startTogether(t *testing.T, nodes ...*testSite) {
	errs := make([]error, len(nodes))
	var starting sync.WaitGroup
	for i, s := range nodes {
		starting.Go(func() {
			if errs[i] = s.open(anyPort); errs[i] == nil {
				s.Run()
			}
		})
	}
	starting.Wait()
	testenv.Must(t, errors.Join(errs...))
}

// summary counts nodes as "leader follower follower(down)", sorted.
func summary(nodes []Node) string {
	var words []string
	for _, n := range nodes {
		if !n.Up {
			n.Role += "(down)"
		}
		words = append(words, n.Role)
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

// awaitRoles waits until each viewer sees the nodes of "a" so.
func awaitRoles(t *testing.T, want string, viewers ...*testSite) {
	t.Helper()
	for _, s := range viewers {
		eventually(t, s.name+" sees "+want, func() bool {
			if s.name == "a" {
				return summary(s.Nodes()) == want
			}
			return summary(s.member("a").Nodes) == want
		})
	}
}

// splitLeader returns the leader among nodes, and the others.
func splitLeader(t *testing.T, nodes []*testSite) (*testSite, []*testSite) {
	i := -1
	eventually(t, "a node leads", func() bool {
		i = slices.IndexFunc(nodes, func(s *testSite) bool { return s.leads() })
		return i >= 0
	})
	return nodes[i], slices.Delete(slices.Clone(nodes), i, i+1)
}

func (s *testSite) awaitRemoval() {
	s.t.Helper()
	eventually(s.t, "the node learns of its removal", func() bool {
		select {
		case <-s.host.Removed():
			return true
		default:
			return false
		}
	})
}

// displace stops a node, and keeps it from its port.
func (s *testSite) displace(t *testing.T) {
	address := s.host.Address()
	s.stop()
	squatter, err := net.Listen("tcp", address)
	testenv.Must(t, err)
	var closing sync.WaitGroup
	closing.Go(func() {
		for conn, err := squatter.Accept(); err == nil; conn, err = squatter.Accept() {
			_ = conn.Close()
		}
	})
	t.Cleanup(func() {
		testenv.Must(t, squatter.Close())
		closing.Wait()
	})
}

func TestAnotherSiteSeesEveryNode(t *testing.T) {
	t.Parallel()
	nodes, b := startNodes(t, 4), startSite(t, "b")
	all, worker := append(slices.Clone(nodes), b), nodes[3]
	testenv.Must(t, b.Advertise([]Advert{{Name: "b's"}}))
	// A worker has no key, and so it asks a voter.
	testenv.Must(t, worker.Join(t.Context(), b.invite(1)))
	awaitMesh(t, all...)
	awaitRoles(t, "follower follower leader worker", all...)
	for _, s := range nodes {
		if (s.host.siteKey() == nil) != (s == worker) || s.sees("b") != "b's=" {
			t.Errorf("the %s sees %q, and holds a key of %d bytes", s.roleOf(s.host.id), s.sees("b"), len(s.host.siteKey()))
		}
	}

	for i, s := range nodes {
		list := []Advert{{Name: "cpu", Body: fmt.Append(nil, i)}, {Name: "pay", Sites: []string{"b"}, Body: fmt.Append(nil, i/2)}}
		testenv.Must(t, s.catalog.Sync(t.Context()))
		before := s.catalog.Version(kindSelf)
		var advertising sync.WaitGroup
		for _, other := range nodes[i:] {
			advertising.Go(func() {
				if err := other.Advertise(list); err != nil {
					t.Error(err)
				}
			})
		}
		advertising.Wait()
		testenv.Must(t, s.catalog.Sync(t.Context()))
		if writes := s.catalog.Version(kindSelf) - before; writes != 1 {
			t.Errorf("one list was written %d times", writes)
		}
		eventually(t, "b has the adverts", func() bool { return b.sees("a") == fmt.Sprintf("cpu=%d pay=%d", i, i/2) })
	}

	b.Follow("a")
	for i, s := range nodes {
		s.Follow("b")
		b.awaitGossip(s, fmt.Sprint(i))
		s.awaitGossip(b, "to all")
		if s != worker {
			testenv.Must(t, s.linkTo(worker).Send([]byte("to a sibling")))
		}
	}
	worker.awaitReceived("a", 3)

	c := startSite(t, "c")
	testenv.Must(t, c.Join(t.Context(), worker.invite(1)))
	awaitMesh(t, append(all, c)...)
}

func TestSiteOutlivesItsFounder(t *testing.T) {
	t.Parallel()
	nodes, b := startNodes(t, 3), startSite(t, "b")
	founder, rest := nodes[0], nodes[1:]
	testenv.Must(t, b.Join(t.Context(), founder.invite(1)))
	siteToken, nodeToken, lost := founder.invite(1), founder.inviteNode(1), founder.id()
	founder.stop()
	testenv.Must(t, errors.Join(founder.store.Close(), os.RemoveAll(founder.dir)))
	founder.store = nil
	awaitRoles(t, "follower follower(down) leader", rest[0], rest[1], b)
	wantError(t, rest[0].RemoveNode(t.Context(), rest[1].id()), "would have no leader")

	c, fresh := startSite(t, "c"), newSite(t, "")
	testenv.Must(t, c.Join(t.Context(), siteToken))
	testenv.Must(t, fresh.joinSite(nodeToken))
	alive := []*testSite{rest[0], rest[1], fresh, b, c}
	awaitMesh(t, alive...)
	awaitRoles(t, "follower follower(down) leader worker", alive...)

	testenv.Must(t, fresh.RemoveNode(t.Context(), lost))
	awaitRoles(t, "follower follower leader", alive...)
	if fresh.host.siteKey() == nil {
		t.Error("the promoted worker has no key")
	}
}

func TestLinksWorkWithoutALeader(t *testing.T) {
	nodes, b := startNodes(t, 3), startSite(t, "b")
	last := nodes[2]
	testenv.Must(t, b.Join(t.Context(), last.invite(1)))
	awaitMesh(t, last, b)
	nodes[0].stop()
	nodes[1].stop()
	eventually(t, "the leader is gone", func() bool { return last.catalog.Leader() == "" })

	b.displace(t)
	b.start()
	testenv.Must(t, b.Advertise([]Advert{{Name: "new"}}))
	c := startSite(t, "c")
	testenv.Must(t, c.Join(t.Context(), b.invite(1)))
	awaitMesh(t, last, b, c)
	testenv.Must(t, c.linkTo(last).Send([]byte("rows")))
	last.awaitReceived("c", 1)
	eventually(t, "the adverts arrive", func() bool { return last.sees("b") == "new=" })

	b.stop()
	c.stop()
	nodes[0].start()
	eventually(t, "a sibling has it from the catalog", func() bool {
		return nodes[0].sees("b") == "new=" && nodes[0].member("c").Site == "c"
	})
}

// Not parallel, so that no other test takes a port while its node is down.
func TestNodesRestartTogetherAndMove(t *testing.T) {
	nodes, b := startNodes(t, 3), startSite(t, "b")
	testenv.Must(t, b.Join(t.Context(), nodes[0].invite(1)))
	nodes[0].displace(t)
	nodes[1].displace(t)
	nodes[2].stop()
	startTogether(t, nodes...)
	awaitMesh(t, append(nodes, b)...)
	for i, s := range nodes {
		eventually(t, "b has the new address", func() bool { return b.member("a").Nodes[i].Address == s.host.Address() })
	}
}

func TestNodeThatWasAwayMeetsOnlyNewSiblings(t *testing.T) {
	nodes := startNodes(t, 4)
	away := nodes[3]
	away.stop()
	fresh := addNode(t, nodes[0])
	awaitMesh(t, nodes[0], nodes[1], nodes[2], fresh)
	for _, old := range nodes[:3] {
		testenv.Must(t, fresh.RemoveNode(t.Context(), old.id()))
		old.awaitRemoval()
		eventually(t, "the newcomer votes", func() bool { return fresh.roleOf(fresh.host.id) != worker })
	}
	wantError(t, fresh.RemoveNode(t.Context(), fresh.id()), "only voting node")
	away.start()
	awaitRoles(t, "follower leader", fresh, away)
}

func TestRemovedNodesLearnOfIt(t *testing.T) {
	nodes, b := startNodes(t, 4), startSite(t, "b")
	testenv.Must(t, b.Join(t.Context(), nodes[0].invite(1)))
	wantError(t, nodes[0].RemoveNode(t.Context(), "nobody"), "has no node")
	wantError(t, nodes[0].RemoveNode(t.Context(), b.id()), "has no node")

	head, rest := splitLeader(t, nodes)
	rest[0].host.Service("api")
	testenv.Must(t, head.RemoveNode(t.Context(), head.id()))
	head.awaitRemoval()
	awaitRoles(t, "follower follower leader", append(rest, b)...)
	eventually(t, "its links are down", func() bool { return head.link("a") == nil && b.linkTo(head) == nil })
	if _, err := head.host.peers.dial(t.Context(), rest[0].host.id, rest[0].host.peers.addresses(), serviceProtocolPrefix+"api"); err == nil {
		t.Error("a removed node reached a service")
	}
	head.stop()
	if err := head.listen(anyPort); !errors.Is(err, ErrRemoved) {
		t.Errorf("its restart gave %v", err)
	}

	down := rest[2]
	down.stop()
	testenv.Must(t, rest[0].RemoveNode(t.Context(), down.id()))
	testenv.Must(t, down.listen(anyPort))
	down.awaitRemoval()
	eventually(t, "it forgets the key", func() bool { return down.host.siteKey() == nil })
}

func TestJoinSiteRepeatsAndRefuses(t *testing.T) {
	t.Parallel()
	a, b, n, ctx := startSite(t, "a"), startSite(t, "b"), newSite(t, ""), t.Context()
	text := a.inviteNode(1)
	if inspect(t, text).Site != "a" || inspect(t, a.invite(1)).Site != "" {
		t.Error("the kinds of token are confused")
	}
	_, err := b.host.JoinSite(ctx, text)
	wantError(t, err, "belongs to the site b")
	wantError(t, n.joinSite(a.invite(1)), "--node")

	// A site's secret does not admit a node.
	parsed, err := parseToken(text)
	testenv.Must(t, err)
	forSite, err := parseToken(a.invite(1))
	testenv.Must(t, err)
	mixed := parsed
	mixed.secret = forSite.secret
	wantError(t, n.joinSite(mixed.encode()), "does not know the token")

	// The node stops before it has stored the answer, and again before its catalog opens.
	testenv.Must(t, n.listen(anyPort))
	reply, _, err := n.host.askPatiently(ctx, parsed, joinSiteProtocol, nodeRequest{parsed.secret, n.host.card(parsed.siteKey)}.encode())
	if err != nil || reply.verdict != admitted {
		t.Fatalf("verdict %d, %v", reply.verdict, err)
	}
	n.stop()
	testenv.Must(t, n.listen(anyPort))
	_, err = n.host.JoinSite(ctx, text)
	testenv.Must(t, err)
	n.stop()
	testenv.Must(t, n.joinSite(text))
	awaitRoles(t, "follower leader", a, n)
	wantError(t, newSite(t, "").joinSite(text), "already been used")

	n.stop()
	n.name = "other"
	wantError(t, n.open(anyPort), "use --site a")
}

func TestNodesJoinAtOnce(t *testing.T) {
	t.Parallel()
	nodes := []*testSite{startSite(t, "a")}
	token, results := nodes[0].inviteNode(4), make(chan error)
	for range 5 {
		s := newSite(t, "")
		nodes = append(nodes, s)
		go func() { results <- s.joinSite(token) }()
	}
	for range 5 {
		if err := <-results; err != nil {
			wantError(t, err, "already been used")
		}
	}
	nodes = slices.DeleteFunc(nodes, func(s *testSite) bool { return s.host == nil })
	awaitRoles(t, "follower follower leader worker worker", nodes...)
}

func TestSiteHasALimitOfNodes(t *testing.T) {
	t.Parallel()
	a := startSite(t, "a")
	parsed, err := parseToken(a.inviteNode(2 * maxNodes))
	testenv.Must(t, err)
	for i := range maxNodes {
		request := nodeRequest{parsed.secret, newCard(newKey(), parsed.siteKey, nil)}
		var got verdict
		testenv.Must(t, a.transact(t.Context(), func(tx *transaction) error {
			if got = a.admitNode(tx, a.host.siteKey(), request); got != admitted {
				tx.discard()
			}
			return nil
		}))
		if (got == refusedNodes) != (i == maxNodes-1) {
			t.Fatalf("node %d got verdict %d", i+2, got)
		}
	}
}

func TestAdvertsMergeToTheNewestInAnyOrder(t *testing.T) {
	set := func(version, restrictedAt uint64) advertSet {
		return advertSet{stamp{version, restrictedAt}, []Advert{
			{Name: "cpu", Body: fmt.Append(nil, version)}, {Name: "pay", Sites: []string{"b"}, Body: fmt.Append(nil, restrictedAt)},
		}}
	}
	for _, order := range [][]advertSet{{set(1, 1), set(2, 2), set(3, 2)}, {set(3, 2), set(1, 1)}, {set(3, 1), set(2, 2), set(1, 1)}} {
		var got advertSet
		for _, sent := range order {
			got = got.merged(sent, true)
		}
		if want := set(3, 2); got.stamp != want.stamp || !sameAdverts(got.list, want.list) {
			t.Errorf("%v gave %v", order, got)
		}
	}
}
