package federation

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"
)

// roster is the members of one federation, this site included.
type roster struct {
	federation federationID
	records    map[string]record
	sites      map[peer.ID]string
	keys       map[publicKey]string
}

func newRoster(id federationID) roster {
	return roster{id, map[string]record{}, map[peer.ID]string{}, map[publicKey]string{}}
}

func (ro roster) clone() roster {
	return roster{ro.federation, maps.Clone(ro.records), maps.Clone(ro.sites), maps.Clone(ro.keys)}
}

func (ro roster) all() []record { return slices.Collect(maps.Values(ro.records)) }

func (ro roster) set(r record) {
	for _, c := range ro.records[r.site].nodes {
		delete(ro.sites, c.id)
	}
	for _, c := range r.nodes {
		ro.sites[c.id] = r.site
	}
	ro.records[r.site], ro.keys[r.key] = r, r.site
}

// Why a record has no place in a roster.
var (
	errNameTaken = errors.New("the name belongs to another key")
	errKeyTaken  = errors.New("the key belongs to another name")
	errFull      = errors.New("the federation is full")
)

func (ro roster) fits(r record) error {
	known, isKnown := ro.records[r.site]
	foreign := func(owner string) bool { return owner != "" && owner != r.site }
	switch {
	case isKnown && known.key != r.key:
		return errNameTaken
	case foreign(ro.keys[r.key]), slices.ContainsFunc(r.nodes, func(c card) bool { return foreign(ro.sites[c.id]) }):
		return errKeyTaken
	case !isKnown && len(ro.records) >= maxMembers:
		return errFull
	}
	return nil
}

// merge takes in the records that are news and can be traced to the founder, in
// whatever order they come. It returns those, and the names that a second key
// was admitted to. An error means a forgery; ro may have changed by then.
func (ro roster) merge(records []record) (news []record, rivaled []string, err error) {
	for {
		var untraced []record
		for _, r := range records {
			if known := ro.records[r.site]; known.key == r.key && known.sequence >= r.sequence {
				continue
			}
			if ro.keys[r.inviter] == "" && (r.inviter != r.key || foundedBy(r.key) != ro.federation) {
				untraced = append(untraced, r)
				continue
			}
			if r.federation != ro.federation || !r.inviter.signed(r.admissionText(), r.admission) || !r.selfSigned() {
				return nil, nil, fmt.Errorf("the record of site %s is not properly signed", r.site)
			}
			if err := ro.fits(r); err == nil {
				ro.set(r)
				news = append(news, r)
			} else if errors.Is(err, errNameTaken) {
				rivaled = append(rivaled, r.site)
			}
		}
		if len(untraced) == len(records) {
			return news, rivaled, nil
		}
		records = untraced
	}
}

// proof returns the records of a site, its inviter, and so on to the founder.
func (ro roster) proof(site string) []record {
	var chain []record
	for r, ok := ro.records[site]; ok && len(chain) < len(ro.records); r, ok = ro.records[ro.keys[r.inviter]] {
		if chain = append(chain, r); r.inviter == r.key {
			break
		}
	}
	return chain
}
