package federation

import (
	"crypto/ed25519"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/storage"
)

// origin is how a node came to its site.
type origin byte

const (
	undecided origin = iota
	founded
	joined
)

// place is what a node knows of its site without the catalog.
type place struct {
	origin origin
	// record is the latest that the catalog is known to have committed. It has no
	// nodes until the site has one.
	record record
}

func (p place) encode() []byte {
	data := wire.AppendBool([]byte{formatVersion, byte(p.origin)}, len(p.record.nodes) > 0)
	if len(p.record.nodes) > 0 {
		data = appendBytes(data, p.record.encode())
	}
	return data
}

func decodePlace(data []byte) (p place, err error) {
	err = decodeVersioned(data, func(r reader) {
		if p.origin = origin(r.Byte()); p.origin > joined {
			r.Fail()
		}
		if r.Bool() {
			p.record = r.record()
		}
	})
	return p, err
}

// excludes is true if the site has gone on without node. A node is given no
// record from before it joined.
func (p place) excludes(node peer.ID) bool { return len(p.record.nodes) > 0 && !p.record.has(node) }

func (h *Host) loadPlace() error {
	stored, ok, err := h.store.Local(localPlace)
	if err != nil {
		return err
	}
	if !ok {
		return h.store.SetLocal(localPlace, h.place.encode())
	}
	if h.place, err = decodePlace(stored); err != nil {
		return unreadable("member", err)
	}
	if h.place.excludes(h.id) {
		return ErrRemoved
	}
	if stored, _, err = h.store.Local(localSiteKey); err == nil && len(stored) > 0 {
		h.secretKey, err = decodeKey(stored)
	}
	return err
}

// CatalogConfig returns how to open this node's catalog. From this call on, a
// node that has not joined a site is the founder of its own.
func (h *Host) CatalogConfig() (storage.CatalogConfig, error) {
	h.storing.Lock()
	defer h.storing.Unlock()
	if h.place.origin == undecided {
		if err := h.storePlace(place{origin: founded}); err != nil {
			return storage.CatalogConfig{}, err
		}
	}
	return storage.CatalogConfig{Node: h.ID(), Siblings: h.Service("raft"), Joining: h.place.origin == joined}, nil
}

// Site returns the name of the site that this node joined with JoinSite, in this
// run or an earlier one, and otherwise "".
func (h *Host) Site() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.place.origin != joined {
		return ""
	}
	return h.place.record.site
}

func (h *Host) record() record {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.place.record
}

// storePlace changes the place if the Store takes it. The caller holds storing.
func (h *Host) storePlace(p place) error {
	err := h.store.SetLocal(localPlace, p.encode())
	if err == nil {
		h.setPlace(p)
	}
	return err
}

// adopt takes in a record that this site has committed, unless it is old.
func (h *Host) adopt(r record) {
	if r.sequence <= h.record().sequence {
		return
	}
	h.storing.Lock()
	defer h.storing.Unlock()
	if r.sequence <= h.place.record.sequence || h.place.excludes(h.id) {
		return
	}
	p := place{h.place.origin, r}
	if err := h.storePlace(p); err != nil {
		h.log.Warn("cannot remember this site's nodes for the next start", "error", err)
		h.setPlace(p)
	}
	if p.excludes(h.id) {
		_ = h.storeSiteKey(nil) // If this fails, the folder still cannot be started.
	}
}

// siteKey returns the site's key, or nil on a worker.
func (h *Host) siteKey() ed25519.PrivateKey {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.secretKey
}

// setSiteKey stores the site's key or, given nil, forgets it.
func (h *Host) setSiteKey(key ed25519.PrivateKey) error {
	h.storing.Lock()
	defer h.storing.Unlock()
	return h.storeSiteKey(key)
}

func (h *Host) storeSiteKey(key ed25519.PrivateKey) error {
	stored := []byte{}
	if key != nil {
		stored = encodeKey(key)
	}
	if err := h.store.SetLocal(localSiteKey, stored); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.secretKey = key
	return nil
}

// card returns this node's card for the site with that key.
func (h *Host) card(site publicKey) card { return newCard(h.key, site, h.peers.addresses()) }
