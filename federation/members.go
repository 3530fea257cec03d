package federation

import (
	"context"
	"fmt"
	"slices"

	"github.com/weir-stream/weir/storage"
)

// loadMembers reads the catalog, and renews this site's record and the version
// of its adverts.
func (f *Federation) loadMembers(ctx context.Context) (err error) {
	others := f.catalog.List(kindMember)
	own, err := f.ownRecord(len(others) == 0)
	if err != nil {
		return err
	}
	members := newRoster(own.federation)
	members.set(own)
	adverts := map[string]advertSet{}
	for _, entry := range others {
		r, err := decodeRecord(entry.Value)
		if err != nil {
			return unreadable("member", err)
		}
		members.set(r)
		if adverts[r.site], err = f.storedAdverts(kindAdverts, r.site); err != nil {
			return err
		}
	}
	ownAdverts, err := f.storedAdverts(kindSelf, nameOwnAdverts)
	if err != nil {
		return err
	}
	ownAdverts.version = nextVersion(ownAdverts.version)
	err = f.catalog.Apply(ctx, put(kindSelf, nameOwnRecord, own.encode()), put(kindSelf, nameOwnAdverts, ownAdverts.encode()))
	if err != nil {
		return err
	}
	f.adopt(members, members.all())
	f.update(func() {
		f.adverts = ownAdverts
		for site, r := range f.remotes {
			r.adverts = adverts[site]
		}
	})
	return nil
}

// ownRecord returns a fresh record of this site. A site that is alone is a
// founder, and free to change its name.
func (f *Federation) ownRecord(alone bool) (own record, err error) {
	if stored, ok := f.catalog.Get(kindSelf, nameOwnRecord); ok {
		if own, err = decodeRecord(stored); err != nil {
			return own, unreadable("member", err)
		}
	}
	if alone {
		own.federation, own.site = foundedBy(publicOf(f.keys.site)), f.site
		return own.renewed(f.keys, f.host.reachable).admittedBy(f.keys.site), nil
	}
	if own.site != f.site {
		return own, fmt.Errorf("the data folder belongs to site %s, whose federation knows it by that name: use --site %s, or another folder with --data",
			own.site, own.site)
	}
	return own.renewed(f.keys, f.host.reachable), nil
}

// members returns the current roster, which must not be modified.
func (f *Federation) members() roster {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.roster
}

// learn takes in the records that a peer passed on.
func (f *Federation) learn(records []record) error {
	records = slices.DeleteFunc(records, func(r record) bool { return r.site == f.site })
	f.writeMu.Lock()
	next := f.members().clone()
	news, rivaled, err := next.merge(records)
	if err == nil && len(news) > 0 {
		err = f.commit(f.ctx, next, news)
	}
	f.writeMu.Unlock()
	if err != nil {
		return err
	}
	for _, site := range rivaled {
		f.reportRival(site)
	}
	if len(news) > 0 {
		f.handler.MembersChanged()
	}
	return nil
}

// reportRival says, once, that two inviters gave out one name, each before it
// heard from the other.
func (f *Federation) reportRival(site string) {
	var known bool
	f.update(func() {
		if r := f.remotes[site]; r != nil {
			known, r.rivaled = r.rivaled, true
		}
	})
	if !known {
		f.log.Warn("two sites joined under one name, and this site deals only with the first that it saw: let the other join under a new name", "site", site)
	}
}

// commit makes next the roster, storing its news and other changes together.
// The caller holds writeMu.
func (f *Federation) commit(ctx context.Context, next roster, news []record, changes ...storage.Change) error {
	for _, r := range news {
		if r.site == f.site {
			changes = append(changes, put(kindSelf, nameOwnRecord, r.encode()))
		} else {
			changes = append(changes, put(kindMember, r.site, r.encode()))
		}
	}
	if err := f.catalog.Apply(ctx, changes...); err != nil {
		return err
	}
	f.adopt(next, news)
	return nil
}

// adopt makes next the roster in memory, and has the sites in news dialled.
func (f *Federation) adopt(next roster, news []record) {
	var added []*remote
	f.update(func() {
		f.roster = next
		for _, rec := range news {
			if r := f.remotes[rec.site]; r != nil {
				nudge(r.moved)
			} else if rec.site != f.site {
				r = &remote{site: rec.site, offers: make(chan *greeting), moved: make(chan struct{}, 1)}
				f.remotes[rec.site], added = r, append(added, r)
			}
		}
	})
	for _, r := range added {
		f.keepLinked(r)
	}
}

// keepLinked decides which members this site links to: all of them.
func (f *Federation) keepLinked(r *remote) {
	f.spawn(func() { f.maintain(r) })
}

// nudge leaves a signal in a channel of capacity one.
func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
