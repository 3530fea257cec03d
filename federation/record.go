package federation

import (
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/weir-stream/weir/internal/wire"
)

const maxMembers = 256

// federationID is a hash of the founder's site key, the root of all admissions.
type federationID [16]byte

func foundedBy(key publicKey) federationID {
	sum := sha256.Sum256(key[:])
	return federationID(sum[:16])
}

// record says that a site is a member, and where its node is. Anyone may pass
// it on, since it proves itself to whoever knows the inviter.
type record struct {
	federation federationID
	site       string
	key        publicKey
	// sequence orders one site's records.
	sequence  uint64
	node      publicKey
	nodeID    peer.ID // derived from node
	addresses []netip.AddrPort
	// The site certifies the node. The node agrees, so that no other site can claim it.
	bySite, byNode signature

	// admission is the inviter's signature, which binds site to key. The founder
	// admits itself.
	inviter   publicKey
	admission signature
}

func (r *record) appendIdentity(to []byte) []byte {
	return append(wire.AppendText(append(to, r.federation[:]...), r.site), r.key[:]...)
}

func (r *record) appendClaim(to []byte) []byte {
	to = append(wire.AppendUint(r.appendIdentity(to), r.sequence), r.node[:]...)
	return appendAddresses(to, r.addresses)
}

// The prefixes keep a signature for one purpose from serving another.
func (r *record) claimText() []byte     { return r.appendClaim([]byte("weir member 1\x00")) }
func (r *record) admissionText() []byte { return r.appendIdentity([]byte("weir admission 1\x00")) }

// renewed returns the next record of the site that holds k.
func (r record) renewed(k keys, addresses []netip.AddrPort) record {
	r.key, r.node = publicOf(k.site), publicOf(k.node)
	r.nodeID, r.addresses, r.sequence = r.node.peerID(), addresses, nextVersion(r.sequence)
	r.bySite, r.byNode = sign(k.site, r.claimText()), sign(k.node, r.claimText())
	return r
}

func (r record) admittedBy(inviter ed25519.PrivateKey) record {
	r.inviter, r.admission = publicOf(inviter), sign(inviter, r.admissionText())
	return r
}

func (r *record) selfSigned() bool {
	text := r.claimText()
	return r.key.signed(text, r.bySite) && r.node.signed(text, r.byNode)
}

func (r *record) encode() []byte {
	return slices.Concat(r.appendClaim([]byte{formatVersion}), r.bySite[:], r.byNode[:], r.inviter[:], r.admission[:])
}

func decodeRecord(data []byte) (rec record, err error) {
	err = decodeVersioned(data, func(r reader) {
		r.fill(rec.federation[:])
		rec.site = r.siteName()
		r.fill(rec.key[:])
		rec.sequence = r.Uint()
		r.fill(rec.node[:])
		rec.addresses = r.addresses()
		r.fill(rec.bySite[:])
		r.fill(rec.byNode[:])
		r.fill(rec.inviter[:])
		r.fill(rec.admission[:])
	})
	rec.nodeID = rec.node.peerID()
	return rec, err
}

func appendRecords(to []byte, records []record) []byte {
	to = wire.AppendUint(to, uint64(len(records)))
	for i := range records {
		to = appendBytes(to, records[i].encode())
	}
	return to
}

func (r reader) records() []record {
	var records []record
	for range r.upTo(maxMembers) {
		rec, err := decodeRecord(r.bytes())
		if err != nil {
			r.Fail()
			return nil
		}
		records = append(records, rec)
	}
	return records
}

func decodeRecords(data []byte) (records []record, err error) {
	err = decode(data, func(r reader) { records = r.records() })
	return records, err
}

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
	delete(ro.sites, ro.records[r.site].nodeID)
	ro.records[r.site], ro.sites[r.nodeID], ro.keys[r.key] = r, r.site, r.site
}

// Why a record has no place in a roster.
var (
	errNameTaken = errors.New("the name belongs to another key")
	errKeyTaken  = errors.New("the key belongs to another name")
	errFull      = errors.New("the federation is full")
)

func (ro roster) fits(r record) error {
	known, isKnown := ro.records[r.site]
	keyOwner, nodeOwner := ro.keys[r.key], ro.sites[r.nodeID]
	switch {
	case isKnown && known.key != r.key:
		return errNameTaken
	case keyOwner != "" && keyOwner != r.site, nodeOwner != "" && nodeOwner != r.site:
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
