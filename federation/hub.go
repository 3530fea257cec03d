package federation

import (
	"bytes"
	"cmp"
	"slices"
	"time"
)

// Sites in a fleet seldom need each other, so one that has a hub dials only the hub,
// the sites that its adverts name, and those that it wants. It still takes any link.
//
// Gossip does not get through a hub to hundreds of sites. So each of them hands the hub
// its public adverts, and the hub passes those on to the others, along with new records.
const (
	hubPeriod = 250 * time.Millisecond
	// A hub waits this much longer for each site that listens, since news costs each of them a pass over all members.
	hubPeriodEach = 25 * time.Millisecond
	// maxHanded bounds the adverts that a hub passes on for one site. A site with more dials all others itself.
	maxHanded = 32 << 10
	// wantLife is how long a site is dialled after Want, and wantGrace how long it is not yet known to be down.
	wantLife  = time.Minute
	wantGrace = 5 * time.Second
)

// hubbing is this node's state as a site that has a hub, and as a hub. Federation.mu guards it.
type hubbing struct {
	name string
	// used says that the node has been either, and so tends them.
	used bool
	// round counts the times that it has looked for news to pass on.
	round uint64
	// nextRound is zero until a site listens.
	nextRound time.Time
	// woken is what the choice of sites to dial rested on, when idle neighbors were last woken.
	woken dialling
}

type dialling struct {
	all     bool
	hub     string
	adverts stamp
}

// spoke is what hubs add to a remote. Federation.mu guards it.
type spoke struct {
	firstWanted, lastWanted time.Time
	// handed are the public adverts that it gave this site to pass on, encoded, or nil.
	handed []byte
	// sequence is that of its record in the round newsAt, in which that or handed last changed.
	sequence, newsAt uint64
}

// hubLink is what hubs add to a link. Federation.mu guards it.
type hubLink struct {
	// listens says that the other end takes this site for its hub, and toldAt is the last round that it has had.
	listens bool
	toldAt  uint64
	// handed is what this end last handed over, if it has.
	handed []byte
}

// SetHub has this site link to few others besides hub, which it trusts to say what those
// share with all. With "", or while hub is no member, it links to all.
func (f *Federation) SetHub(site string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.hub.name = site; site != "" {
		f.useHubs()
	}
}

// Want has this node dial a site for the next minute, even if it has a hub. It reports
// whether it has only just begun to, so that having no link says nothing of the site.
func (f *Federation) Want(site string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	r, now := f.remotes[site], time.Now()
	if r == nil {
		return false
	}
	r.spoke.lastWanted = now
	for _, n := range f.nodesOf(site) {
		if n.idle {
			n.idle, r.spoke.firstWanted = false, now
			nudge(n.moved)
		}
	}
	return now.Sub(r.spoke.firstWanted) < wantGrace
}

// KeyOf returns the Key of a member that this site deals with, or "".
func (f *Federation) KeyOf(site string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if r := f.remotes[site]; r != nil {
		return r.key.String()
	}
	return ""
}

// useHubs starts the work that most nodes never need. The caller holds mu.
func (f *Federation) useHubs() {
	if f.hub.used || f.ctx.Err() != nil {
		return
	}
	f.hub.used = true
	f.workers.Go(func() {
		for f.awaitRun() && pause(f.ctx, hubPeriod) {
			f.mu.Lock()
			f.tendSpoke()
			if !f.hub.nextRound.IsZero() && time.Now().After(f.hub.nextRound) {
				f.tendHub()
			}
			f.mu.Unlock()
		}
	})
}

// handable returns the adverts for the hub to pass on, or nil if this site must show them itself. The caller holds mu.
func (f *Federation) handable() []byte {
	// A hub would tell those that this site does not deal with.
	if f.keepsAnyOut() {
		return nil
	}
	if public := f.adverts.seenBy("").encode(); len(public) <= maxHanded {
		return public
	}
	return nil
}

// dialsAll reports whether this node links as if it had no hub. The caller holds mu.
func (f *Federation) dialsAll() bool {
	return f.remotes[f.hub.name] == nil || f.handable() == nil && len(f.adverts.part(false)) > 0
}

// hearsFromHub reports whether the hub and the links bring all that gossip on members would.
func (f *Federation) hearsFromHub() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.ContainsFunc(f.nodesOf(f.hub.name), func(n *neighbor) bool { return n.up })
}

// dialled returns a test for the sites that this node dials now. The caller holds mu.
func (f *Federation) dialled() func(site string) bool {
	if f.dialsAll() {
		return func(string) bool { return true }
	}
	named, since := map[string]bool{f.site: true, f.hub.name: true}, time.Now().Add(-wantLife)
	for _, advert := range f.adverts.list {
		for _, site := range advert.Sites {
			named[site] = true
		}
	}
	return func(site string) bool {
		return named[site] || f.remotes[site] != nil && f.remotes[site].spoke.lastWanted.After(since)
	}
}

// idles reports whether n is not to be dialled until it is moved.
func (f *Federation) idles(n *neighbor) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if n.idle = !f.dialled()(n.site); n.idle {
		f.hub.woken.all = false
	}
	return n.idle
}

// awaitOffer is connect for a node that is idle.
func awaitOffer(n *neighbor) (*greeting, error) {
	select {
	case g := <-n.offers:
		return g, nil
	case <-n.moved:
		return nil, errMoved
	case <-n.ctx.Done():
		return nil, n.ctx.Err()
	}
}

// tendSpoke wakes the neighbors that are now to be dialled, and keeps the hub told. The caller holds mu.
func (f *Federation) tendSpoke() {
	if now := (dialling{f.dialsAll(), f.hub.name, f.adverts.stamp}); now != f.hub.woken {
		f.hub.woken = now
		dialled := f.dialled()
		for _, n := range f.neighbors {
			if n.idle && dialled(n.site) {
				n.idle = false
				nudge(n.moved)
			}
		}
	}
	for _, n := range f.nodesOf(f.hub.name) {
		f.hand(n)
	}
}

// hand gives n what it lacks of this site's adverts, if it is a linked node of the hub. The caller holds mu.
func (f *Federation) hand(n *neighbor) {
	if n.site != f.hub.name || n.link == nil {
		return
	}
	if handed := append([]byte{}, f.handable()...); n.link.hub.handed == nil || !bytes.Equal(handed, n.link.hub.handed) {
		n.link.hub.handed = handed
		n.link.control(frameHanded, handed)
	}
}

// takeHanded takes the adverts of a site that has this one as its hub. With none, it only listens.
func (f *Federation) takeHanded(n *neighbor, l *Link, payload []byte) error {
	var handed []byte
	if len(payload) > 0 {
		set, err := decodeAdverts(payload)
		if err != nil || len(payload) > maxHanded {
			return errHanded
		}
		handed = set.seenBy("").encode()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if n.isSibling() {
		return nil
	}
	f.useHubs()
	if s := &n.remote.spoke; !bytes.Equal(s.handed, handed) {
		s.handed, s.newsAt = handed, f.hub.round+1
	}
	if !l.hub.listens {
		// At once, so that it comes before any message that may depend on it.
		f.tell(l, f.newsSince(0))
		l.hub.listens, f.hub.nextRound = true, cmp.Or(f.hub.nextRound, time.Now())
	}
	return nil
}

// tendHub tells the sites that listen what is new since they were last told. The caller holds mu.
func (f *Federation) tendHub() {
	f.hub.round++
	var latest uint64
	for site, r := range f.remotes {
		if sequence := f.roster.records[site].sequence; sequence != r.spoke.sequence {
			r.spoke.sequence, r.spoke.newsAt = sequence, f.hub.round
		}
		latest = max(latest, r.spoke.newsAt)
	}
	news := map[uint64][]frame{}
	f.hub.nextRound = time.Now()
	for _, n := range f.neighbors {
		if n.link == nil || !n.link.hub.listens {
			continue
		}
		f.hub.nextRound = f.hub.nextRound.Add(hubPeriodEach)
		if since := n.link.hub.toldAt; since < latest {
			if news[since] == nil {
				news[since] = f.newsSince(since)
			}
			f.tell(n.link, news[since])
		}
	}
}

func (f *Federation) tell(l *Link, news []frame) {
	for _, frame := range news {
		l.control(frame.kind, frame.payload)
	}
	l.hub.toldAt = f.hub.round
}

func (f *Federation) newsSince(round uint64) (frames []frame) {
	var passed []passedOn
	keys := map[publicKey]bool{}
	for site, r := range f.remotes {
		if r.spoke.newsAt <= round {
			continue
		}
		for _, rec := range f.roster.proof(site) {
			keys[rec.key] = true
		}
		if r.spoke.handed != nil {
			passed = append(passed, passedOn{r.key, r.spoke.handed})
		}
	}
	for part := range slices.Chunk(slices.DeleteFunc(f.roster.all(), func(r record) bool { return !keys[r.key] }), recordsPerFrame) {
		frames = append(frames, frame{frameRecords, appendRecords(nil, part)})
	}
	if len(passed) > 0 {
		frames = append(frames, frame{framePassedOn, encodePassedOn(passed)})
	}
	return frames
}
