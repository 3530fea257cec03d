package federation

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/storage"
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
	Name string
	// Sites may see the advert; nil means all members. A site that receives a
	// restricted advert finds only itself here.
	Sites []string
	Body  []byte
}

// advertSet is all of a site's adverts, or the part that some audience may see.
type advertSet struct {
	version uint64
	// restrictedAt is the version at which the restricted adverts last changed.
	restrictedAt uint64
	list         []Advert // by name; never modified
}

// Advertise replaces this site's adverts, durably. There may be 16,384, of
// 4 MiB together. It returns when every linked member has taken them in and its
// MembersChanged has returned, or after a second. It may be called before Run.
func (f *Federation) Advertise(adverts []Advert) error {
	next, publicChanged, err := f.replaceAdverts(adverts)
	if err != nil {
		return err
	}
	behind := func(r *remote) bool { return r.link != nil && r.acked < next.version }
	done := func() bool {
		for _, r := range f.remotes {
			if behind(r) {
				return false
			}
		}
		return true
	}
	gossiped := publicChanged && f.gossip.announce(newsAdverts, next.seenBy("").encode()) == nil
	// Gossip cannot carry a change to the restricted adverts.
	if gossiped && next.restrictedAt != next.version && f.await(f.ctx, gossipPatience, done) {
		return nil
	}
	f.mu.Lock()
	for _, r := range f.remotes {
		if behind(r) {
			r.link.control(frameAdverts, f.adverts.seenBy(r.site).encode())
		}
	}
	f.mu.Unlock()
	f.await(f.ctx, advertPatience-gossipPatience, done)
	return nil
}

func (f *Federation) replaceAdverts(adverts []Advert) (next advertSet, publicChanged bool, err error) {
	// The way through the encoding makes a deep copy, and checks the limits.
	next, err = decodeAdverts(advertSet{list: adverts}.encode())
	if err != nil {
		return next, false, fmt.Errorf("a site can share %d tables, of %d MiB together, each with at most %d named sites: share fewer",
			maxAdverts, maxAdvertBytes>>20, maxMembers)
	}
	f.writeMu.Lock()
	defer f.writeMu.Unlock()
	last := f.adverts // changes only under writeMu
	publicChanged = !sameAdverts(last.part(false), next.part(false))
	next.version, next.restrictedAt = nextVersion(last.version), last.restrictedAt
	if !sameAdverts(last.part(true), next.part(true)) {
		next.restrictedAt = next.version
	} else if !publicChanged {
		return last, false, nil
	}
	if err := f.catalog.Apply(f.ctx, put(kindSelf, nameOwnAdverts, next.encode())); err != nil {
		return next, false, err
	}
	f.update(func() { f.adverts = next })
	return next, publicChanged, nil
}

// takeAdverts takes in what r sent: all that this site may see if it came over
// their link, and otherwise the public part.
func (f *Federation) takeAdverts(r *remote, sent advertSet, overLink bool) error {
	r.taking.Lock()
	defer r.taking.Unlock()
	f.writeMu.Lock()
	f.mu.Lock()
	last, linked := r.adverts, r.link != nil
	f.mu.Unlock()
	next := last.merged(sent, overLink)
	if !overLink && linked && sent.restrictedAt != last.restrictedAt {
		// The link will bring both parts at once. Taking this one alone would
		// hide, for a moment, an advert that moves between them.
		next = last
	}
	changed := !sameAdverts(last.list, next.list)
	var err error
	if changed {
		err = f.catalog.Apply(f.ctx, put(kindAdverts, r.site, next.encode()))
	}
	if err == nil {
		f.update(func() { r.adverts = next })
	}
	f.writeMu.Unlock()
	if err == nil && changed {
		f.handler.MembersChanged()
	}
	return err
}

// acknowledge tells r how far this site has taken in its adverts.
func (f *Federation) acknowledge(r *remote) {
	r.taking.Lock()
	defer r.taking.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	if r.up {
		r.link.control(frameAck, wire.AppendUint(nil, r.adverts.version))
	}
}

func (f *Federation) storedAdverts(kind storage.Kind, name string) (advertSet, error) {
	stored, ok := f.catalog.Get(kind, name)
	if !ok {
		return advertSet{}, nil
	}
	set, err := decodeAdverts(stored)
	if err != nil {
		return set, unreadable("advert", err)
	}
	return set, nil
}

// merged returns s with the public part of sent, unless s is newer, and with the
// restricted part of sent if it is whole.
func (s advertSet) merged(sent advertSet, whole bool) advertSet {
	public, restricted := s, s
	if sent.version >= s.version {
		public = sent
	}
	if whole {
		restricted = sent
	}
	list := append(public.part(false), restricted.part(true)...)
	sortAdverts(list)
	return advertSet{public.version, restricted.restrictedAt, list}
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
	seen := advertSet{version: s.version, restrictedAt: s.restrictedAt}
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
	data := wire.AppendUint(wire.AppendUint([]byte{formatVersion}, s.version), s.restrictedAt)
	data = wire.AppendUint(data, uint64(len(s.list)))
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
		s.version, s.restrictedAt = r.Uint(), r.Uint()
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
