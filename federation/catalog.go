package federation

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir-stream/weir/storage"
)

// savePatience is how long a node leaves it to the leader, which hears the same,
// to store what other sites said.
const savePatience = 200 * time.Millisecond

var errNoSiteKey = errors.New("this node does not hold its site's key: restore its data folder from a copy, or remove the node")

// catalogReading says how far readCatalog has come, which holds its lock.
type catalogReading struct {
	sync.Mutex
	versions   map[storage.Kind]uint64
	federation federationID
}

// establish makes sure that the catalog has a record of this site. A site of one
// node renews it at every start, and the version of its adverts too, so that one
// that is restored from an old copy supersedes what it said since.
func (f *Federation) establish(ctx context.Context) error {
	stored, exists := f.catalog.Get(kindSelf, nameOwnRecord)
	own, err := storedRecord(stored, exists)
	if err != nil {
		return err
	}
	if exists && !own.has(f.host.id) {
		return ErrRemoved
	}
	alone := len(own.nodes) <= 1 && len(f.catalog.List(kindMember)) == 0
	if own.site != f.site && !alone {
		return fmt.Errorf("the data folder belongs to site %s, which other nodes know by that name: use --site %s, or another folder with --data",
			own.site, own.site)
	}
	if len(own.nodes) > 1 {
		return nil
	}
	if err := f.obtainSiteKey(exists); err != nil {
		return err
	}
	err = f.amendRecord(ctx, func(tx *transaction, own record) (record, error) {
		adverts, err := storedAdverts(tx.get(kindSelf, nameOwnAdverts))
		adverts.version = nextVersion(adverts.version)
		adverts.restrictedAt = adverts.version
		tx.put(kindSelf, nameOwnAdverts, adverts.encode())
		tx.remove(kindSelf, legacyNameSiteKey)

		key := f.host.siteKey()
		own.key, own.sequence = publicOf(key), max(own.sequence, f.host.record().sequence)
		if own = own.with(f.host.card(own.key)); alone {
			// It is a founder, and free to change its name.
			own.federation, own.site = foundedBy(own.key), f.site
			own = own.admittedBy(key)
		}
		return own, err
	})
	if err != nil && own.site == f.site && !own.legacy && ctx.Err() == nil {
		f.log.Warn("cannot renew this site's record", "error", err)
		return nil
	}
	return err
}

// obtainSiteKey makes the key of a new site, or moves an old one out of the catalog.
func (f *Federation) obtainSiteKey(established bool) error {
	stored, inCatalog := f.catalog.Get(kindSelf, legacyNameSiteKey)
	switch {
	case f.host.siteKey() != nil:
		return nil
	case inCatalog:
		key, err := decodeKey(stored)
		if err != nil {
			return err
		}
		return f.host.setSiteKey(key)
	case established:
		return errNoSiteKey
	}
	return f.host.setSiteKey(newKey())
}

// amendRecord commits the next record of this site, with what else change gathers.
func (f *Federation) amendRecord(ctx context.Context, change func(*transaction, record) (record, error)) error {
	key := f.host.siteKey()
	if key == nil {
		return errNoSiteKey
	}
	return f.transact(ctx, func(tx *transaction) error {
		own, err := storedRecord(tx.get(kindSelf, nameOwnRecord))
		if err == nil {
			own, err = change(tx, own)
		}
		tx.put(kindSelf, nameOwnRecord, own.renewed(key).encode())
		return err
	})
}

func storedRecord(stored []byte, exists bool) (record, error) {
	if !exists {
		return record{}, nil
	}
	r, err := decodeRecord(stored)
	if err != nil {
		return r, unreadable("member", err)
	}
	return r, nil
}

// followCatalog keeps memory up to date with the catalog and the Host. It never waits for Raft.
func (f *Federation) followCatalog() {
	for warned := false; ; {
		changed := f.catalog.Changed()
		if err := f.readCatalog(); err != nil && !warned {
			warned = true
			f.log.Error("cannot follow the catalog", "error", err)
		}
		nudge(f.nodesChanged)
		select {
		case <-changed:
		case <-f.host.changed:
		case <-f.ctx.Done():
			return
		}
	}
}

// readCatalog takes in what is newer in the catalog than in memory.
func (f *Federation) readCatalog() error {
	seen := &f.reading
	seen.Lock()
	defer seen.Unlock()
	now := map[storage.Kind]uint64{}
	for _, kind := range []storage.Kind{kindAdverts, kindMember, kindSelf} {
		now[kind] = f.catalog.Version(kind)
	}
	changed := func(kind storage.Kind) bool { return seen.versions == nil || seen.versions[kind] != now[kind] }
	if changed(kindSelf) {
		if err := f.readSelf(); err != nil {
			return err
		}
	}
	own := f.host.record()
	membersChanged := changed(kindMember) || own.federation != seen.federation
	var err error
	if membersChanged {
		err = f.readMembers()
	} else if own.sequence != f.members().records[f.site].sequence {
		err = f.learn(nil)
	}
	if err == nil && (membersChanged || changed(kindAdverts)) {
		err = f.readAdverts()
	}
	f.readRole()
	if err == nil {
		seen.versions, seen.federation = now, own.federation
	}
	return err
}

func (f *Federation) readSelf() error {
	own, err := storedRecord(f.catalog.Get(kindSelf, nameOwnRecord))
	if err != nil {
		return err
	}
	f.host.adopt(own)
	adverts, err := storedAdverts(f.catalog.Get(kindSelf, nameOwnAdverts))
	if err == nil {
		f.takeOwnAdverts(adverts)
	}
	return err
}

func (f *Federation) readMembers() error {
	var records []record
	for _, entry := range f.catalog.List(kindMember) {
		r, err := storedRecord(entry.Value, true)
		if err != nil {
			return err
		}
		records = append(records, r)
	}
	if err := f.learn(records); err != nil {
		return unreadable("member", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, rec := range records {
		if r := f.remotes[rec.site]; r != nil {
			r.savedSequence = rec.sequence
		}
	}
	return nil
}

func (f *Federation) readAdverts() error {
	for _, entry := range f.catalog.List(kindAdverts) {
		adverts, err := storedAdverts(entry.Value, true)
		if err != nil {
			return err
		}
		f.mu.Lock()
		r := f.remotes[entry.Name]
		news := r != nil && !r.adverts.covers(adverts.stamp)
		if r != nil {
			r.savedAdverts = adverts.stamp
		}
		f.mu.Unlock()
		if news {
			f.takeAdverts(r, adverts, true)
			f.acknowledge(r)
		}
	}
	return nil
}

func (f *Federation) saveInTurn(ctx context.Context) error {
	if !f.leads() && !pause(ctx, savePatience) {
		return nil
	}
	return f.save(ctx)
}

// save stores what is newer in memory than in the catalog, of other sites.
func (f *Federation) save(ctx context.Context) error {
	var records []record
	adverts := map[string]advertSet{}
	f.mu.Lock()
	for site, r := range f.remotes {
		if rec := f.roster.records[site]; rec.sequence > r.savedSequence {
			records = append(records, rec)
		}
		if !r.savedAdverts.covers(r.adverts.stamp) {
			adverts[site] = r.adverts
		}
	}
	f.mu.Unlock()
	// The records go together, so that the catalog has the inviter of each.
	err := f.transact(ctx, func(tx *transaction) error {
		for _, rec := range records {
			stored, exists := tx.get(kindMember, rec.site)
			last, err := storedRecord(stored, exists)
			if err != nil {
				return err
			}
			if !exists || last.key == rec.key && last.sequence < rec.sequence {
				tx.put(kindMember, rec.site, rec.encode())
			}
		}
		return nil
	})
	for site, set := range adverts {
		if err != nil {
			break
		}
		err = f.transact(ctx, func(tx *transaction) error {
			last, err := storedAdverts(tx.get(kindAdverts, site))
			if !last.covers(set.stamp) {
				tx.put(kindAdverts, site, last.merged(set, true).encode())
			}
			return err
		})
	}
	return err
}
