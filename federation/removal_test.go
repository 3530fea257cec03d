package federation

import (
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/storage"
)

// startStar starts a federation in which the first site invited the rest.
func startStar(t *testing.T, names ...string) []*testSite {
	sites := []*testSite{startSite(t, names[0])}
	for _, name := range names[1:] {
		s := startSite(t, name)
		testenv.Must(t, s.Join(t.Context(), sites[0].invite(1)))
		sites = append(sites, s)
	}
	awaitMesh(t, sites...)
	return sites
}

// awaitMembers waits until s deals with these sites, and is linked to no other.
func (s *testSite) awaitMembers(want string) {
	s.t.Helper()
	eventually(s.t, s.name+" deals with "+want, func() bool {
		var names []string
		for _, m := range s.Members() {
			names = append(names, m.Site)
		}
		return strings.Join(names, " ") == want && s.linkedSites() <= len(names)
	})
}

func (s *testSite) awaitOusted(why string) {
	s.t.Helper()
	eventually(s.t, s.name+" learns that it is out", func() bool { return s.Ousted() != nil })
	if err := s.Ousted(); !strings.Contains(err.Error(), why) {
		s.t.Fatalf("%s is out since %v, want %q", s.name, err, why)
	}
	s.awaitMembers("")
}

func (s *testSite) awaitRefusal(by, why string) {
	s.t.Helper()
	eventually(s.t, s.name+" hears from "+by+": "+why, func() bool {
		refusal := s.member(by).Refusal
		return refusal != nil && strings.Contains(refusal.Error(), why)
	})
}

func (s *testSite) restart() {
	s.stop()
	s.start()
}

func TestRemovedSiteHasNoWayBack(t *testing.T) {
	t.Parallel()
	sites, ctx := startStar(t, "a", "b"), t.Context()
	a, b, bad, puppet, late := sites[0], sites[1], startSite(t, "bad"), startSite(t, "puppet"), startSite(t, "late")
	fleet := a.invite(9)
	testenv.Must(t, bad.Join(ctx, fleet))
	testenv.Must(t, puppet.Join(ctx, bad.invite(1)))
	spare := bad.invite(1)
	awaitMesh(t, a, b, bad, puppet)
	wantError(t, bad.Remove(ctx, "b", RemoveInvitees), "only a, through which it joined")
	wantError(t, bad.Remove(ctx, "a", RemoveInvitees), "no member invited a")
	wantError(t, a.Remove(ctx, "bad", RefuseIfInvitees), "could be its own: puppet")

	puppet.stop()
	testenv.Must(t, a.Remove(ctx, "bad", RemoveInvitees))
	a.awaitMembers("b")
	b.awaitMembers("a")
	bad.awaitOusted("a has removed this site")
	puppet.start()
	puppet.awaitOusted("joined through bad")
	wantError(t, late.Join(ctx, spare), "no longer a member")
	wantError(t, late.Join(ctx, fleet), "has been removed or replaced")

	a.restart()
	bad.restart()
	testenv.Must(t, bad.Join(ctx, fleet)) // A restart with the same flags changes nothing.
	bad.awaitOusted("a has removed this site")
	a.awaitMembers("b")
	testenv.Must(t, bad.Join(ctx, b.invite(1)))
	awaitMesh(t, a, b, bad)
}

func TestLeaveKeepsInviteesAndReachesThoseWhoWereDown(t *testing.T) {
	t.Parallel()
	sites, ctx := startSites(t, "a", "b", "c"), t.Context()
	a, b, c := sites[0], sites[1], sites[2]
	a.stop()
	if heard, err := b.Leave(ctx); !heard || err != nil {
		t.Fatalf("heard: %v, %v", heard, err)
	}
	b.awaitOusted("has left")
	c.awaitMembers("a")
	c.stop()
	a.start()
	a.awaitMembers("c")
	c.start()
	testenv.Must(t, a.Remove(ctx, "c", RefuseIfInvitees))
	c.awaitOusted("a has removed")
}

func TestReplacedKeyGetsNothing(t *testing.T) {
	t.Parallel()
	sites, ctx := startStar(t, "hq", "box", "open", "wary"), t.Context()
	hq, old, open, wary, fresh := sites[0], sites[1], sites[2], sites[3], startSite(t, "box")
	for _, s := range []*testSite{hq, wary} {
		testenv.Must(t, s.Advertise([]Advert{{Name: "pay", Sites: []string{"box"}}}))
		testenv.Must(t, s.save(ctx))
	}
	testenv.Must(t, old.Advertise([]Advert{{Name: "old"}}))
	_, err := open.Invite(ctx, Invitation{Uses: 1, Replace: "box"})
	wantError(t, err, "only hq")
	token, err := hq.Invite(ctx, Invitation{Uses: 1, Replace: "box"})
	testenv.Must(t, err)
	wantError(t, startSite(t, "other").Join(ctx, token), "replaces the site box")

	// It is to hear of the new key only afterwards.
	wary.stop()
	eventually(t, "hq misses wary", func() bool { return hq.link("wary") == nil })
	testenv.Must(t, fresh.Join(ctx, token))
	old.awaitOusted("given this site's name to a new box")
	awaitMesh(t, hq, open, fresh)
	if fresh.sees("hq") != "pay=" || hq.sees("box") != "" || hq.linkTo(old) != nil {
		t.Errorf("the new box sees %q, and hq %q of it", fresh.sees("hq"), hq.sees("box"))
	}
	wary.start()
	wary.awaitMembers("hq open")
	eventually(t, "wary hears of the new key", func() bool { o := wary.Outsiders(); return len(o) == 1 && strings.Contains(o[0].Reason, "new key") })
	testenv.Must(t, wary.Approve(ctx, "box"))
	eventually(t, "the new box has wary's share", func() bool { return fresh.sees("wary") == "pay=" })
}

func TestRacingInvitersSettleOnOneKey(t *testing.T) {
	t.Parallel()
	sites, ctx := startStar(t, "a", "b", "c"), t.Context()
	a, b, c, first, second := sites[0], sites[1], sites[2], startSite(t, "x"), startSite(t, "x")
	a.stop()
	c.stop()
	eventually(t, "b is alone", func() bool { return b.linkedSites() == 0 })
	testenv.Must(t, first.Join(ctx, b.invite(1)))
	b.stop()
	first.stop()
	c.start()
	testenv.Must(t, second.Join(ctx, c.invite(1)))
	b.start()
	first.start()
	eventually(t, "b has seen both", func() bool { return len(b.members().rivals()) == 1 })
	a.start()
	eventually(t, "one gives way", func() bool { return first.Ousted() != nil || second.Ousted() != nil })
	if first.Ousted() != nil {
		first, second = second, first
	}
	second.awaitOusted("at the same time")
	awaitMesh(t, a, b, c, first)
}

func TestBlockedSiteGetsNothingEvenThroughOthers(t *testing.T) {
	t.Parallel()
	sites, ctx := startStar(t, "a", "b", "c"), t.Context()
	a, b, c := sites[0], sites[1], sites[2]
	b.Follow("a")
	c.Follow("a")
	b.awaitGossip(a, "before")
	testenv.Must(t, a.Block(ctx, "b"))
	a.awaitMembers("c")
	b.awaitRefusal("a", "has blocked this site")
	testenv.Must(t, a.Advertise([]Advert{{Name: "cpu"}}))
	c.awaitGossip(a, "after")
	b.Follow("c")
	b.awaitGossip(c, "behind what c would have passed on")
	if b.heard("a: after") || b.sees("a") != "" || c.sees("a") != "cpu=" {
		t.Errorf("b heard a, or sees %q of it, and c sees %q", b.sees("a"), c.sees("a"))
	}

	puppet := startSite(t, "puppet")
	testenv.Must(t, puppet.Join(ctx, b.invite(1)))
	eventually(t, "a hears of the puppet", func() bool { return len(a.Outsiders()) == 2 })
	testenv.Must(t, a.save(ctx))
	a.restart()
	if o := a.Outsiders(); len(o) != 2 || !o[0].Blocked || o[1].Blocked || !strings.Contains(o[1].Reason, "through b") {
		t.Errorf("after a restart, a keeps out %+v", o)
	}
	puppet.awaitRefusal("a", "weir sites approve puppet")
	testenv.Must(t, a.Unblock(ctx, "b"))
	awaitMesh(t, a, b, c, puppet)
	a.stop()
	eventually(t, "b misses a, and knows no reason", func() bool { m := b.member("a"); return !m.Up && m.Refusal == nil })
}

func TestNewSitesAwaitApproval(t *testing.T) {
	t.Parallel()
	sites, ctx := startStar(t, "a", "b"), t.Context()
	a, b, c := sites[0], sites[1], startSite(t, "c")
	if b.RequireApproval(ctx, true, storage.Entry{Kind: "policy", Name: "huge", Value: make([]byte, 33<<20)}) == nil {
		t.Error("an entry that is too large was stored")
	}
	if _, required := b.catalog.Get(kindSelf, nameApproval); required {
		t.Error("half of a change was made")
	}
	testenv.Must(t, b.RequireApproval(ctx, true, storage.Entry{Kind: "policy", Name: "admit", Value: []byte("approved")}))
	if _, stored := b.catalog.Get("policy", "admit"); !stored {
		t.Error("the entry was not stored with it")
	}
	testenv.Must(t, b.Advertise([]Advert{{Name: "cpu"}}))
	b.restart()
	testenv.Must(t, c.Join(ctx, a.invite(1)))
	c.awaitRefusal("b", "weir sites approve c")
	eventually(t, "b hears of c", func() bool { return len(b.Outsiders()) == 1 })
	awaitMesh(t, a, b)
	if c.sees("b") != "" || c.linkUps("b") > 0 {
		t.Errorf("c sees %q of b, and has had %d links to it", c.sees("b"), c.linkUps("b"))
	}
	wantError(t, b.Approve(ctx, "d"), "no site")
	testenv.Must(t, b.Approve(ctx, "c"))
	eventually(t, "c sees b's adverts", func() bool { return c.sees("b") == "cpu=" })
}

func TestSitesFarBelowARemovedOneStayOutAfterARestart(t *testing.T) {
	t.Parallel()
	sites, ctx := startSites(t, "a", "b", "c", "d"), t.Context()
	a, d := sites[0], sites[3]
	_, err := sites[1].Leave(ctx)
	testenv.Must(t, err)
	a.awaitMembers("c d")
	wantError(t, a.Remove(ctx, "b", RefuseIfInvitees), "c, d")
	testenv.Must(t, a.Remove(ctx, "b", RemoveInvitees))
	a.awaitMembers("")
	d.awaitOusted("joined through b")
	d.restart()
	wantError(t, d.Ousted(), "joined through b")
}

func TestAWorkerRemovesAndItsSiblingsFollow(t *testing.T) {
	t.Parallel()
	sites, ctx := startStar(t, "a", "b", "c"), t.Context()
	a := sites[0]
	token, err := a.InviteWorker(ctx, "w")
	testenv.Must(t, err)
	worker := newSite(t, "a")
	testenv.Must(t, worker.listen(anyPort))
	_, err = worker.host.JoinSite(ctx, token)
	testenv.Must(t, err)
	testenv.Must(t, worker.federate())
	worker.Run()
	awaitMesh(t, a, worker, sites[1], sites[2])
	testenv.Must(t, worker.Remove(ctx, "b", RefuseIfInvitees))
	testenv.Must(t, a.Block(ctx, "c"))
	a.awaitMembers("")
	worker.awaitMembers("")
	_, err = worker.Leave(ctx)
	testenv.Must(t, err)
	a.awaitOusted("has left")
	testenv.Must(t, worker.catalog.Sync(ctx))
	worker.awaitOusted("has left")
	awaitMesh(t, a, worker)
}
