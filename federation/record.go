package federation

import (
	"crypto/ed25519"
	"crypto/sha256"
	"net/netip"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/weir-stream/weir/internal/wire"
)

const (
	maxMembers = 256
	// maxKnown bounds the members and those that once were.
	maxKnown  = 4096
	maxNodes  = 64 // of one site
	maxVoters = 3

	recordVersion = 3
	// maxRecord bounds an encoded record.
	maxRecord = 320 + 260*maxNodes + maxEnding
)

// federationID is a hash of the founder's site key, the root of all admissions.
type federationID [16]byte

func foundedBy(key publicKey) federationID {
	sum := sha256.Sum256(key[:])
	return federationID(sum[:16])
}

// card says where a node is. The node signs it for one site, so that no other
// site can claim the node.
type card struct {
	key       publicKey
	id        peer.ID // derived from key
	addresses []netip.AddrPort
	byNode    signature
}

func newCard(node ed25519.PrivateKey, site publicKey, addresses []netip.AddrPort) card {
	c := card{key: publicOf(node), id: publicOf(node).peerID(), addresses: addresses}
	c.byNode = sign(node, c.text(site))
	return c
}

// The prefixes of signed texts keep a signature for one purpose from serving another.
func (c card) text(site publicKey) []byte {
	return appendAddresses(append([]byte("weir node 1\x00"), site[:]...), c.addresses)
}

func (c card) agreesTo(site publicKey) bool { return c.key.signed(c.text(site), c.byNode) }

func (c card) appendTo(to []byte) []byte {
	return append(appendAddresses(append(to, c.key[:]...), c.addresses), c.byNode[:]...)
}

func (r reader) card() (c card) {
	r.fill(c.key[:])
	c.id, c.addresses = c.key.peerID(), r.addresses()
	r.fill(c.byNode[:])
	return c
}

// record says that a site is a member, and which its nodes are. Anyone may pass
// it on, since it proves itself to whoever knows the inviter.
type record struct {
	federation federationID
	site       string
	key        publicKey
	// sequence orders one site's records.
	sequence uint64
	nodes    []card // in the order in which they joined; never modified
	bySite   signature

	// admission is the inviter's signature, which binds site to key. The founder
	// admits itself.
	inviter   publicKey
	admission signature
	// ending is nil while its membership lasts. It is never modified.
	ending *ending
}

func (r record) card(node peer.ID) (card, bool) {
	if i := slices.IndexFunc(r.nodes, func(c card) bool { return c.id == node }); i >= 0 {
		return r.nodes[i], true
	}
	return card{}, false
}

func (r record) has(node peer.ID) bool {
	_, ok := r.card(node)
	return ok
}

// with adds a node's card, or replaces it. The result has yet to be renewed.
func (r record) with(c card) record {
	r.nodes = slices.Clone(r.nodes)
	if i := slices.IndexFunc(r.nodes, func(old card) bool { return old.id == c.id }); i >= 0 {
		r.nodes[i] = c
	} else {
		r.nodes = append(r.nodes, c)
	}
	return r
}

func (r record) without(node peer.ID) record {
	r.nodes = slices.DeleteFunc(slices.Clone(r.nodes), func(c card) bool { return c.id == node })
	return r
}

func (r record) appendIdentity(to []byte) []byte {
	return append(wire.AppendText(append(to, r.federation[:]...), r.site), r.key[:]...)
}

func (r record) appendClaim(to []byte) []byte {
	to = wire.AppendUint(wire.AppendUint(r.appendIdentity(to), r.sequence), uint64(len(r.nodes)))
	for _, c := range r.nodes {
		to = c.appendTo(to)
	}
	return to
}

// claimText names the inviter, so that no other site can pass itself off as that.
func (r record) claimText() []byte {
	return append(r.appendClaim([]byte("weir member 3\x00")), r.inviter[:]...)
}

func (r record) admissionText() []byte { return r.appendIdentity([]byte("weir admission 1\x00")) }

// renewed returns r as the next record of the site that holds key.
func (r record) renewed(key ed25519.PrivateKey) record {
	r.key, r.sequence = publicOf(key), nextVersion(r.sequence)
	r.bySite = sign(key, r.claimText())
	return r
}

func (r record) admittedBy(inviter ed25519.PrivateKey) record {
	r.inviter, r.admission = publicOf(inviter), sign(inviter, r.admissionText())
	return r
}

func (r record) selfSigned() bool {
	return r.key.signed(r.claimText(), r.bySite) && !slices.ContainsFunc(r.nodes, func(c card) bool { return !c.agreesTo(r.key) })
}

// proven checks every signature, but not whether the signers had a say.
func (r record) proven() bool {
	return r.inviter.signed(r.admissionText(), r.admission) && r.selfSigned() &&
		(r.ending == nil || r.ending.by.signed(r.ending.text(r), r.ending.signature))
}

func (r record) encode() []byte {
	data := slices.Concat(r.appendClaim([]byte{recordVersion}), r.bySite[:], r.inviter[:], r.admission[:])
	if r.ending != nil {
		data = append(r.ending.appendClaim(data), r.ending.signature[:]...)
	}
	return data
}

func decodeRecord(data []byte) (rec record, err error) {
	err = decodeVersion(recordVersion, data, func(r reader) {
		r.fill(rec.federation[:])
		rec.site = r.siteName()
		r.fill(rec.key[:])
		rec.sequence = r.Uint()
		rec.readNodes(r)
		r.fill(rec.inviter[:])
		if r.fill(rec.admission[:]); r.Len() > 0 {
			rec.ending = r.ending()
		}
	})
	return rec, err
}

func (r *record) readNodes(from reader) {
	for range from.upTo(maxNodes) {
		c := from.card()
		if r.has(c.id) {
			from.Fail()
		}
		r.nodes = append(r.nodes, c)
	}
	if len(r.nodes) == 0 {
		from.Fail()
	}
	from.fill(r.bySite[:])
}

func (r reader) record() record {
	rec, err := decodeRecord(r.bytes())
	if err != nil {
		r.Fail()
	}
	return rec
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
		if records = append(records, r.record()); r.Err() != nil {
			return nil
		}
	}
	return records
}

func decodeRecords(data []byte) (records []record, err error) {
	err = decode(data, func(r reader) { records = r.records() })
	return records, err
}
