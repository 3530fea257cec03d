package federation

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir-stream/weir/internal/wire"
)

const (
	maxAdverts     = 16384
	maxAdvertBytes = 4 << 20 // of one site's adverts together

	// gossipPatience is how long a change has to arrive by gossip, before it is
	// sent over the links of those who have not acknowledged it.
	gossipPatience = 150 * time.Millisecond
	advertPatience = time.Second
)

// Advert is something that a site offers to other members.
type Advert struct {
	// Name orders a site's adverts.
	Name string
	// Sites may see the advert; nil means all members. A site that receives a
	// restricted advert finds only itself here.
	Sites []string
	Body  []byte
}

// stamp orders a site's sets of adverts.
type stamp struct {
	version uint64
	// restrictedAt is the version at which the restricted adverts last changed.
	restrictedAt uint64
}

func (s stamp) covers(other stamp) bool {
	return s.version >= other.version && s.restrictedAt >= other.restrictedAt
}

func (s stamp) appendTo(to []byte) []byte {
	return wire.AppendUint(wire.AppendUint(to, s.version), s.restrictedAt)
}

func (r reader) stamp() stamp { return stamp{r.Uint(), r.Uint()} }

func decodeStamp(data []byte) (s stamp, err error) {
	err = decode(data, func(r reader) { s = r.stamp() })
	return s, err
}

// advertSet is all of a site's adverts, or the part that some audience may see.
type advertSet struct {
	stamp
	list []Advert // by name; never modified
}

// Advertise replaces this site's adverts, durably, and writes nothing if they are
// the same. There may be 16,384, of 4 MiB together. It returns when every linked
// node of another site has taken them in and its MembersChanged has returned, or
// a second after the write. It may be called on any node, and before Run.
func (f *Federation) Advertise(adverts []Advert) error {
	// The way through the encoding makes a deep copy, and checks the limits.
	wanted, err := decodeAdverts(advertSet{list: adverts}.encode())
	if err != nil {
		return fmt.Errorf("a site can share %d tables, of %d MiB together, each with at most %d named sites: share fewer",
			maxAdverts, maxAdvertBytes>>20, maxMembers)
	}
	next, publicChanged, err := f.replaceAdverts(wanted.list)
	if err != nil {
		return err
	}
	if publicChanged && !f.isReserved() && !f.hearsFromHub() {
		// What gossip does not deliver, the links do.
		_ = f.gossip.announce(newsAdverts, next.seenBy("").encode())
	}
	f.takeOwnAdverts(next)
	f.await(f.ctx, advertPatience, func() bool { return f.allHave(next.stamp) })
	return nil
}

func (f *Federation) replaceAdverts(list []Advert) (next advertSet, publicChanged bool, err error) {
	f.advertising.Lock()
	defer f.advertising.Unlock()
	if f.catalog.Leader() != "" {
		// Without this, a node that lags could take the list for unchanged.
		ctx, cancel := context.WithTimeout(f.ctx, advertPatience)
		defer cancel()
		_ = f.catalog.Sync(ctx)
	}
	err = f.transact(f.ctx, func(t *transaction) error {
		last, err := storedAdverts(t.get(kindSelf, nameOwnAdverts))
		if err != nil {
			return err
		}
		next = advertSet{stamp{nextVersion(last.version), last.restrictedAt}, list}
		publicChanged = !sameAdverts(last.part(false), next.part(false))
		if !sameAdverts(last.part(true), next.part(true)) {
			next.restrictedAt = next.version
		} else if !publicChanged {
			next = last
			return nil
		}
		t.put(kindSelf, nameOwnAdverts, next.encode())
		return nil
	})
	return next, publicChanged, err
}

// takeOwnAdverts has the links show a set that is in the catalog, unless it is old.
func (f *Federation) takeOwnAdverts(set advertSet) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if set.version > f.adverts.version {
		f.adverts = set
		nudge(f.advertsChanged)
	}
}

// allHave reports whether every linked node has taken in s. The caller holds mu.
func (f *Federation) allHave(s stamp) bool {
	for _, n := range f.neighbors {
		if n.lacks(s) {
			return false
		}
	}
	return true
}

func (n *neighbor) lacks(s stamp) bool { return !n.isSibling() && n.link != nil && !n.acked.covers(s) }

// showAdverts sends this site's adverts over the links that gossip has not served.
func (f *Federation) showAdverts(ctx context.Context) error {
	f.await(ctx, gossipPatience, func() bool {
		// Gossip cannot carry a change to the restricted adverts.
		return f.adverts.restrictedAt == f.adverts.version || f.allHave(f.adverts.stamp)
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	bySite := map[string][]byte{}
	for _, n := range f.neighbors {
		if !n.lacks(f.adverts.stamp) || n.shown == f.adverts.stamp {
			continue
		}
		if bySite[n.site] == nil {
			bySite[n.site] = f.adverts.seenBy(n.site).encode()
		}
		n.shown = f.adverts.stamp
		n.link.control(frameAdverts, bySite[n.site])
	}
	return nil
}

// takeAdverts takes in adverts of r: all that this site may see if they are
// whole, and otherwise the public part.
func (f *Federation) takeAdverts(r *remote, sent advertSet, whole bool) {
	r.taking.Lock()
	defer r.taking.Unlock()
	f.mu.Lock()
	last, linked := r.adverts, slices.ContainsFunc(f.nodesOf(r.site), func(n *neighbor) bool { return n.link != nil })
	f.mu.Unlock()
	if !whole && linked && sent.restrictedAt != last.restrictedAt {
		// A link will bring both parts at once. Taking this one alone would
		// hide, for a moment, an advert that moves between them.
		return
	}
	next := last.merged(sent, whole)
	f.update(func() { r.adverts = next })
	nudge(f.unsaved)
	if !sameAdverts(last.list, next.list) {
		f.membersChanged()
	}
}

// acknowledge tells the nodes of r how far this one has taken in its adverts.
func (f *Federation) acknowledge(r *remote) {
	r.taking.Lock()
	defer r.taking.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, n := range f.nodesOf(r.site) {
		if n.up {
			n.link.control(frameAck, r.adverts.appendTo(nil))
		}
	}
}

func storedAdverts(stored []byte, exists bool) (advertSet, error) {
	if !exists {
		return advertSet{}, nil
	}
	set, err := decodeAdverts(stored)
	if err != nil {
		return set, unreadable("advert", err)
	}
	return set, nil
}

// merged returns the newer public part of the two, and the newer restricted part
// if sent is whole.
func (s advertSet) merged(sent advertSet, whole bool) advertSet {
	public, restricted := s, s
	if sent.version >= s.version {
		public = sent
	}
	if whole && sent.restrictedAt >= s.restrictedAt {
		restricted = sent
	}
	list := append(public.part(false), restricted.part(true)...)
	sortAdverts(list)
	return advertSet{stamp{public.version, restricted.restrictedAt}, list}
}

func (s advertSet) part(restricted bool) []Advert {
	var part []Advert
	for _, advert := range s.list {
		if (advert.Sites != nil) == restricted {
			part = append(part, advert)
		}
	}
	return part
}

// seenBy returns what site may see or, for "", what all may.
func (s advertSet) seenBy(site string) advertSet {
	seen := advertSet{stamp: s.stamp}
	for _, advert := range s.list {
		if advert.Sites != nil {
			if site == "" || !slices.Contains(advert.Sites, site) {
				continue
			}
			advert.Sites = []string{site}
		}
		seen.list = append(seen.list, advert)
	}
	return seen
}

func sortAdverts(list []Advert) {
	slices.SortStableFunc(list, func(a, b Advert) int { return cmp.Compare(a.Name, b.Name) })
}

func sameAdverts(a, b []Advert) bool {
	return slices.EqualFunc(a, b, func(a, b Advert) bool {
		return a.Name == b.Name && slices.Equal(a.Sites, b.Sites) && bytes.Equal(a.Body, b.Body)
	})
}

func (s advertSet) encode() []byte {
	data := wire.AppendUint(s.appendTo([]byte{formatVersion}), uint64(len(s.list)))
	for _, advert := range s.list {
		data = appendBytes(wire.AppendText(data, advert.Name), advert.Body)
		if data = wire.AppendBool(data, advert.Sites != nil); advert.Sites != nil {
			data = wire.AppendUint(data, uint64(len(advert.Sites)))
			for _, site := range advert.Sites {
				data = wire.AppendText(data, site)
			}
		}
	}
	return data
}

func decodeAdverts(data []byte) (s advertSet, err error) {
	err = decodeVersioned(data, func(r reader) {
		s.stamp = r.stamp()
		if r.Len() > maxAdvertBytes {
			r.Fail()
		}
		for range r.upTo(maxAdverts) {
			advert := Advert{Name: r.Text(), Body: bytes.Clone(r.bytes())}
			if r.Bool() {
				advert.Sites = make([]string, r.upTo(maxMembers))
				for i := range advert.Sites {
					advert.Sites[i] = r.Text()
				}
			}
			s.list = append(s.list, advert)
		}
	})
	sortAdverts(s.list)
	return s, err
}
