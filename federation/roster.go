package federation

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"
)

// roster is the members of one federation, this site included.
//
// Admissions form a tree, whose root is the founder. The sites above one in that
// tree are its sponsors, and only they and the site itself can end its membership.
// So who is a member follows from the records, whatever order they came in. The
// exception is a name that two keys were admitted to: it stays with the first that
// was seen, until a sponsor ends one of them.
type roster struct {
	federation federationID
	// own is this site's key. It keeps its name here even when its membership has ended.
	own publicKey
	// known has the members, those whose membership has ended, and those that wait for a name.
	known map[publicKey]record
	// These have the members alone.
	records map[string]record
	sites   map[peer.ID]string
}

func newRoster(id federationID) roster {
	return roster{federation: id, known: map[publicKey]record{}, records: map[string]record{}, sites: map[peer.ID]string{}}
}

func (ro roster) clone() roster {
	return roster{ro.federation, ro.own, maps.Clone(ro.known), maps.Clone(ro.records), maps.Clone(ro.sites)}
}

// all returns the known records, each after its sponsors', and members' as early as that allows.
func (ro roster) all() []record {
	list, listed := make([]record, 0, len(ro.known)), map[publicKey]bool{}
	var add func(publicKey)
	add = func(key publicKey) {
		if r, ok := ro.known[key]; ok && !listed[key] {
			listed[key] = true
			add(r.inviter)
			list = append(list, r)
		}
	}
	for _, r := range ro.records {
		add(r.key)
	}
	for _, key := range slices.SortedFunc(maps.Keys(ro.known), func(a, b publicKey) int { return bytes.Compare(a[:], b[:]) }) {
		add(key)
	}
	return list
}

// lineage returns the records of a key, its inviter, and so on to the founder.
func (ro roster) lineage(key publicKey) []record {
	var chain []record
	for r, ok := ro.known[key]; ok && len(chain) < len(ro.known); r, ok = ro.known[r.inviter] {
		if chain = append(chain, r); r.inviter == r.key {
			break
		}
	}
	return chain
}

// proof returns the lineage of a member.
func (ro roster) proof(site string) []record { return ro.lineage(ro.records[site].key) }

func (ro roster) isMember(r record) bool { return ro.records[r.site].key == r.key }

func (ro roster) set(r record) {
	ro.unbind(r.site)
	for _, c := range r.nodes {
		ro.sites[c.id] = r.site
	}
	if ro.records[r.site] = r; ro.known[r.key].ending == nil {
		ro.known[r.key] = r
	}
}

func (ro roster) unbind(site string) {
	for _, c := range ro.records[site].nodes {
		delete(ro.sites, c.id)
	}
	delete(ro.records, site)
}

var errForged = errors.New("not properly signed")

// Why a record has no place among the members.
var (
	errNameTaken = errors.New("the name belongs to another key")
	errKeyTaken  = errors.New("the key belongs to another name")
	errFull      = errors.New("the federation is full")
)

func (ro roster) fits(r record) error {
	holder, held := ro.records[r.site]
	last, isKnown := ro.known[r.key]
	foreign := func(owner string) bool { return owner != "" && owner != r.site }
	switch {
	case held && holder.key != r.key:
		return errNameTaken
	case foreign(last.site), slices.ContainsFunc(r.nodes, func(c card) bool { return foreign(ro.sites[c.id]) }):
		return errKeyTaken
	case !held && len(ro.records) >= maxMembers, !isKnown && len(ro.known) >= maxKnown:
		return errFull
	}
	return nil
}

// merge takes in the records that are news and can be traced to the founder, in
// whatever order they come, and returns those. An error means a forgery, which no
// honest site passes on; ro may have changed by then.
func (ro roster) merge(records []record) (news []record, err error) {
	// After a restart, this site needs its own lineage even where that has been disowned.
	own := ro.lineage(ro.own)
	tracing := len(own) > 0 && own[len(own)-1].inviter != own[len(own)-1].key
	for left := records; ; {
		var untraced []record
		for _, r := range left {
			if _, traced := ro.known[r.inviter]; !traced && (r.inviter != r.key || foundedBy(r.key) != ro.federation) {
				untraced = append(untraced, r)
				continue
			}
			if ro.authority(r) == 0 {
				r.ending = nil
			}
			if !ro.isNews(r) || !tracing && ro.disowns(r) {
				continue
			}
			if r.federation != ro.federation || !r.proven() {
				return nil, fmt.Errorf("the record of site %s is %w", r.site, errForged)
			}
			if ro.known[r.key], news = r, append(news, r); r.ending == nil && ro.isMember(r) {
				ro.set(r)
			}
		}
		if len(untraced) == len(left) {
			break
		}
		left = untraced
	}
	if len(news) > 0 {
		ro.resolve(records)
	}
	return news, nil
}

// isNews makes the checks that need no signature.
func (ro roster) isNews(r record) bool {
	last, isKnown := ro.known[r.key]
	switch {
	case !isKnown:
		if len(ro.known) >= maxKnown {
			return false
		}
	case last.site != r.site:
		return false
	case r.ending != nil || last.ending != nil:
		if ro.authority(r) <= ro.authority(last) {
			return false
		}
	case r.sequence <= last.sequence || r.key == ro.own || ro.isMember(r) && ro.fits(r) != nil:
		return false
	}
	if isKnown && r.inviter == last.inviter {
		return true
	}
	if r.inviter == r.key {
		return !isKnown
	}
	// Only the site itself can name another inviter, and not one below it.
	sponsors := ro.lineage(r.inviter)
	return (!isKnown || last.inviter != last.key) && len(sponsors) < maxMembers &&
		!slices.ContainsFunc(sponsors, func(s record) bool { return s.key == r.key })
}

// disowns reports whether r is new here under its inviter, and has gone with a sponsor already.
func (ro roster) disowns(r record) bool {
	return r.inviter != r.key && r.inviter != ro.known[r.key].inviter && disowner(append([]record{r}, ro.lineage(r.inviter)...)) != nil
}

// resolve applies the endings, and gives free names to those that wait, first to the preferred.
func (ro roster) resolve(preferred []record) {
	// This site keeps its own lineage whatever happens, to know what became of it.
	own, void := ro.lineage(ro.own), map[publicKey]bool{}
	all := ro.all()
	for _, r := range all {
		if r.ending != nil && ro.authority(r) == 0 {
			r.ending = nil
			ro.known[r.key] = r
		}
		void[r.key] = r.inviter != r.key && (void[r.inviter] || !ro.known[r.inviter].standsBy(r.admission))
		if void[r.key] && !slices.ContainsFunc(own, func(s record) bool { return s.key == r.key }) {
			delete(ro.known, r.key)
		}
		if (void[r.key] || r.ending != nil) && r.key != ro.own && ro.isMember(r) {
			ro.unbind(r.site)
		}
	}
	for _, r := range slices.Concat(preferred, all) {
		if r, ok := ro.known[r.key]; ok && r.ending == nil && !void[r.key] && !ro.isMember(r) && ro.fits(r) == nil {
			ro.set(r)
		}
	}
}

// rivals returns the records that wait for a name which a member has.
func (ro roster) rivals() (waiting []record) {
	for _, r := range ro.known {
		if holder, held := ro.records[r.site]; held && holder.key != r.key && r.ending == nil {
			waiting = append(waiting, r)
		}
	}
	return waiting
}

// arbiter returns who decides between a rival and the holder of its name: the
// nearest member that is, or sponsors, each. It is zero if they have all gone.
func (ro roster) arbiter(rival record) publicKey {
	holders := ro.proof(rival.site)
	for _, r := range ro.lineage(rival.key) {
		if r.ending == nil && slices.ContainsFunc(holders, func(s record) bool { return s.key == r.key }) {
			return r.key
		}
	}
	return publicKey{}
}
