package federation

import (
	"testing"

	"github.com/weir-stream/weir/internal/testenv"
)

func TestWorkerNeverVotesAndKeepsItsSeat(t *testing.T) {
	t.Parallel()
	a := startSite(t, "a")
	token, err := a.InviteWorker(t.Context(), "w")
	testenv.Must(t, err)
	if !inspect(t, token).Worker || inspect(t, a.inviteNode(1)).Worker || inspect(t, token).Site != "a" {
		t.Fatal("a worker's token is not told from a node's")
	}
	first := newSite(t, "")
	testenv.Must(t, first.joinSite(token))
	// The leader offers votes in the order of joining, so it has passed over the worker by now.
	voter := addNode(t, a)
	awaitRoles(t, "follower leader worker", a, voter, first)
	if first.host.siteKey() != nil || Lasting(a.catalog, first.id()) || !Lasting(a.catalog, voter.id()) {
		t.Fatal("the worker counts as a lasting node")
	}

	wantError(t, newSite(t, "").joinSite(token), "already running")
	first.stop()
	awaitRoles(t, "follower leader worker(down)", a, voter)
	second := newSite(t, "")
	testenv.Must(t, second.joinSite(token))
	awaitRoles(t, "follower leader worker", a, voter, second)
	if holder := Workers(a.catalog)["w"]; holder != second.id() {
		t.Fatalf("the seat is held by %q, and not by the newcomer", holder)
	}

	testenv.Must(t, voter.DismissWorker(t.Context(), "w"))
	second.awaitRemoval()
	eventually(t, "Raft has only the voters", func() bool { return len(a.catalog.Nodes()) == 2 })
	wantError(t, newSite(t, "").joinSite(token), "no longer wants")
	testenv.Must(t, a.DismissWorker(t.Context(), "w"))
}
