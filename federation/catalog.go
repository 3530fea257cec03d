package federation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weir-stream/weir/storage"
)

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
	alone := len(own.nodes) <= 1 && len(f.catalog.List(kindMember)) == 0 && len(f.catalog.List(kindFormer)) == 0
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

		key := f.host.siteKey()
		if own.sequence = max(own.sequence, f.host.record().sequence); alone || own.key != publicOf(key) {
			// It is a founder, and free to change its name.
			return f.refound(tx, own, key), err
		}
		return own.with(f.host.card(own.key)), err
	})
	if err != nil && own.site == f.site && ctx.Err() == nil {
		f.log.Warn("cannot renew this site's record", "error", err)
		return nil
	}
	return err
}

// obtainSiteKey makes the key of a new site.
func (f *Federation) obtainSiteKey(established bool) error {
	switch {
	case f.host.siteKey() != nil:
		return nil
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
	for _, kind := range []storage.Kind{kindAdverts, kindMember, kindFormer, kindDecision, kindSelf} {
		now[kind] = f.catalog.Version(kind)
	}
	changed := func(kind storage.Kind) bool { return seen.versions == nil || seen.versions[kind] != now[kind] }
	if changed(kindSelf) {
		if err := f.readSelf(); err != nil {
			return err
		}
	}
	if changed(kindSelf) || changed(kindDecision) {
		if err := f.readTerms(); err != nil {
			return err
		}
	}
	own := f.host.record()
	membersChanged := changed(kindMember) || changed(kindFormer) || own.federation != seen.federation
	var err error
	if membersChanged {
		_, err = f.readMembers()
	} else if own.sequence != f.members().records[f.site].sequence {
		err = f.learn(nil)
	}
	if err == nil && (membersChanged || changed(kindAdverts) || changed(kindDecision)) {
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

// readMembers learns the catalog's records, and returns their entries. The members'
// come first, and so keep their names. The caller holds reading.
func (f *Federation) readMembers() ([]storage.Entry, error) {
	// A record that ends is stored as a former one no later than it stops being a member's.
	entries := slices.Concat(f.catalog.List(kindMember), f.catalog.List(kindFormer))
	var records []record
	for _, entry := range entries {
		r, err := storedRecord(entry.Value, true)
		if err != nil {
			return nil, err
		}
		records = append(records, r)
	}
	if err := f.learn(records); err != nil {
		return nil, unreadable("member", err)
	}
	return entries, nil
}

func (f *Federation) readAdverts() error {
	for _, entry := range f.catalog.List(kindAdverts) {
		adverts, err := storedAdverts(entry.Value, true)
		if err != nil {
			return err
		}
		holder, _ := storedRecord(f.catalog.Get(kindMember, entry.Name)) // readMembers reports damage.
		if again, _ := f.catalog.Get(kindAdverts, entry.Name); !bytes.Equal(again, entry.Value) {
			continue // They may be those of the name's last holder.
		}
		f.mu.Lock()
		r, news := f.remotes[entry.Name], false
		if r != nil && r.key == holder.key {
			news, r.savedAdverts = !r.adverts.covers(adverts.stamp), adverts.stamp
		}
		f.mu.Unlock()
		if news {
			f.takeAdverts(r, adverts, true)
			f.acknowledge(r)
		}
	}
	return nil
}
