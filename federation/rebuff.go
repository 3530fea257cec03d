package federation

import (
	"errors"

	"github.com/libp2p/go-libp2p/core/peer"
)

// rebuff is why a site gives no link to another member. Like a verdict it is a code, and not words.
type rebuff byte

const (
	rebuffPending rebuff = iota + 1
	rebuffBlocked
)

var errRebuffed = errors.New("its site does not deal with this one")

// explain returns nil for no rebuff.
func (r rebuff) explain(own string) error {
	switch r {
	case rebuffPending:
		return errors.New("it has yet to approve this site: `weir sites approve " + own + "` there lets it in")
	case rebuffBlocked:
		return errors.New("it has blocked this site")
	}
	return nil
}

// rebuffFor returns what to tell a node, if it is of a member that this site keeps out.
func (f *Federation) rebuffFor(node peer.ID) rebuff {
	f.mu.Lock()
	defer f.mu.Unlock()
	r, isMember := f.roster.records[f.roster.sites[node]]
	switch {
	case !isMember || !f.keepsOut(r):
		return 0
	case f.terms.decisions[r.site].blocked:
		return rebuffBlocked
	}
	return rebuffPending
}

// takeRebuff notes why n has turned this node away, and logs it if it is news.
func (f *Federation) takeRebuff(n *neighbor, why rebuff) {
	var news bool
	f.update(func() {
		if !n.isSibling() {
			news, n.remote.rebuff = n.remote.rebuff != why, why
		}
	})
	if news {
		f.log.Warn("a site does not deal with this one", "site", n.site, "reason", why.explain(f.site))
	}
}
