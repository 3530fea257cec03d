package federation

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"
)

// remote is another member that this site deals with. Federation.mu guards its second group of fields.
type remote struct {
	site string
	key  publicKey
	// taking is held until the handler has heard of new adverts, so that they are
	// not acknowledged sooner. It comes before Federation.mu.
	taking sync.Mutex

	adverts advertSet
	penalty penalty
	spoke   spoke
	// rebuff is what it last turned this node away with, unless there has been a link since.
	rebuff rebuff
	// savedAdverts says how far the catalog has them.
	savedAdverts stamp
}

// neighbor is another node, of this site or a member. Federation.mu guards its
// second group of fields.
type neighbor struct {
	id      peer.ID
	site    string
	remote  *remote         // nil for a sibling
	offers  chan *greeting  // links that the node has begun to open
	moved   chan struct{}   // the node has new addresses
	ctx     context.Context // ends when the node leaves its site, or at Close
	leave   context.CancelFunc
	allowed allowances

	addresses []netip.AddrPort // in its site's record
	pulse     pulse
	link      *Link // set from the handshake on
	up        bool  // the handler knows of link
	idle      bool  // it is not being dialled
	// These are of this site's adverts, over link.
	shown, acked stamp
}

func (n *neighbor) isSibling() bool { return n.remote == nil }

// members returns the current roster, which must not be modified.
func (f *Federation) members() roster {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.roster
}

func (f *Federation) neighbor(node peer.ID) *neighbor {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.neighbors[node]
}

// remoteOf returns the other member that a node belongs to, or nil.
func (f *Federation) remoteOf(node peer.ID) *remote {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.remotes[f.roster.sites[node]]
}

// nodesOf returns the neighbors in a site. The caller holds mu.
func (f *Federation) nodesOf(site string) []*neighbor {
	var nodes []*neighbor
	for _, c := range f.roster.records[site].nodes {
		if n := f.neighbors[c.id]; n != nil && n.site == site && n.remote == f.remotes[site] {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func (f *Federation) addressesOf(n *neighbor) []netip.AddrPort {
	if n.isSibling() {
		return f.host.addressesOf(n.id)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return n.addresses
}

// learn takes in the Host's record of this site, and the records that a peer or
// the catalog passed on.
func (f *Federation) learn(records []record) error {
	changed, err := f.mergeRecords(records)
	if changed {
		nudge(f.unsaved)
		f.membersChanged()
	}
	return err
}

func (f *Federation) mergeRecords(records []record) (changed bool, err error) {
	f.rostering.Lock()
	defer f.rostering.Unlock()
	own, last := f.host.record(), f.members()
	next, renewed := last.clone(), own.sequence != last.records[f.site].sequence
	if own.federation != last.federation {
		next = newRoster(own.federation)
	}
	next.own = own.key
	next.set(own)
	news, err := next.merge(records)
	if err != nil || !renewed && len(news) == 0 {
		return false, err
	}
	f.update(func() {
		f.roster = next
		f.matchRemotes()
		f.matchNeighbors()
		if renewed {
			f.tellAll(frameRecords, appendRecords(nil, next.proof(f.site)))
		}
		for _, r := range news {
			if worthSpreading(r, last, next) {
				f.unspread[r.key] = true
				nudge(f.rumours)
			}
		}
	})
	f.report(last, next)
	return true, nil
}

// report logs the changes that an owner should know of.
func (f *Federation) report(last, next roster) {
	if err := next.explainOusting(); err != nil {
		if last.ousting() == nil {
			f.log.Warn(err.Error())
		}
		return
	}
	for site, r := range last.records {
		switch {
		case last.federation != next.federation, next.isMember(r):
		case next.records[site].site == "":
			f.log.Info("a site is no longer a member", "site", site)
		default:
			f.log.Warn("a site's name has passed to a new key", "site", site, "inviter", next.inviterOf(next.records[site]))
		}
	}
	for _, r := range next.rivals() {
		if _, wasKnown := last.known[r.key]; !wasKnown {
			f.log.Warn("two sites joined under one name: this site deals with the first that it saw, until a site through which they joined removes one",
				"site", r.site, "inviters", []string{next.inviterOf(next.records[r.site]), next.inviterOf(r)})
		}
	}
}

// matchNeighbors decides which nodes this one links to: all in the roster, for as
// long as it is there itself. The caller holds mu.
func (f *Federation) matchNeighbors() {
	removed := !f.roster.records[f.site].has(f.host.id)
	for id, n := range f.neighbors {
		if removed || f.roster.sites[id] != n.site || n.remote != f.remotes[n.site] {
			if n.leave(); n.link != nil {
				_ = n.link.close(errLeft)
			}
		}
	}
	if removed || f.ctx.Err() != nil {
		return
	}
	for site, rec := range f.roster.records {
		for _, c := range rec.nodes {
			switch n := f.neighbors[c.id]; {
			case c.id == f.host.id, site != f.site && f.remotes[site] == nil:
			case n == nil:
				f.keepLinked(site, c)
			case !slices.Equal(n.addresses, c.addresses):
				n.addresses = c.addresses
				nudge(n.moved)
			}
		}
	}
}

// keepLinked adds a neighbor. It stays until its last call to the handler has
// returned, so a node that leaves and comes back never has two. The caller holds mu.
func (f *Federation) keepLinked(site string, c card) {
	n := &neighbor{
		id: c.id, site: site, remote: f.remotes[site], addresses: c.addresses,
		allowed: newAllowances(), offers: make(chan *greeting), moved: make(chan struct{}, 1),
	}
	n.ctx, n.leave = context.WithCancel(f.ctx)
	f.neighbors[c.id] = n
	f.workers.Go(func() {
		if f.awaitRun() {
			f.maintain(n)
		}
		f.update(func() {
			if delete(f.neighbors, n.id); f.ctx.Err() == nil {
				f.matchNeighbors()
			}
		})
	})
}

// nudge leaves a signal in a channel of capacity one.
func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
