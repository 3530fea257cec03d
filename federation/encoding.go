package federation

import (
	"errors"
	"net/netip"

	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/storage"
)

// Where this package keeps things.
const (
	localNodeKey = "federation/node-key"
	localSiteKey = "federation/site-key" // on voters
	localPlace   = "federation/place"
	localPort    = "federation/port"

	kindSelf           storage.Kind = "federation/self"
	kindMember         storage.Kind = "federation/member"          // by site
	kindFormer         storage.Kind = "federation/former"          // by key: records that have ended, or wait for a name
	kindDecision       storage.Kind = "federation/decision"        // by site
	kindAdverts        storage.Kind = "federation/adverts"         // by site
	kindInvitation     storage.Kind = "federation/invitation"      // by the secret's hash
	kindNodeInvitation storage.Kind = "federation/node-invitation" // by the secret's hash
	kindSeat           storage.Kind = "federation/seat"            // by the secret's hash
	kindLeaving        storage.Kind = "federation/leaving"         // by node

	nameOwnRecord  = "record"
	nameOwnAdverts = "adverts"
	nameApproval   = "approval" // there while new members need approval
	nameOwnToken   = "token"    // the hash of the secret that this site joined with
)

// formatVersion starts every value that is stored or passed on, but for records and
// invitations, which have their own. Other messages have the version of their protocol.
const formatVersion = 1

const maxAddresses = 8

var (
	errNewer = errors.New("the message is from a newer weir")
	errOlder = errors.New("the message is from before weir's first release")
)

// reader adds this package's values to a wire.Reader.
type reader struct{ *wire.Reader }

// decode checks that read consumes exactly data.
func decode(data []byte, read func(reader)) error {
	r := reader{wire.NewReader(data)}
	if read(r); r.Len() > 0 {
		r.Fail()
	}
	return r.Err()
}

func decodeVersioned(data []byte, read func(reader)) error {
	return decodeVersion(formatVersion, data, read)
}

func decodeVersion(version byte, data []byte, read func(reader)) error {
	switch {
	case len(data) == 0 || data[0] == 0:
		return wire.ErrMalformed
	case data[0] > version:
		return errNewer
	case data[0] < version:
		return errOlder
	}
	return decode(data[1:], read)
}

func (r reader) fill(to []byte) { copy(to, r.Take(len(to))) }

func (r reader) bytes() []byte { return r.Take(r.Count()) }

func appendBytes(to, v []byte) []byte { return append(wire.AppendUint(to, uint64(len(v))), v...) }

// upTo reads a count of at most limit.
func (r reader) upTo(limit int) int {
	n := r.Count()
	if n > limit {
		r.Fail()
		return 0
	}
	return n
}

func (r reader) siteName() string {
	name := r.Text()
	if CheckSiteName(name) != nil {
		r.Fail()
	}
	return name
}

func (r reader) siteNameOrNone() string {
	name := r.Text()
	if name != "" && CheckSiteName(name) != nil {
		r.Fail()
	}
	return name
}

func appendAddresses(to []byte, addresses []netip.AddrPort) []byte {
	to = wire.AppendUint(to, uint64(len(addresses)))
	for _, address := range addresses {
		to = wire.AppendUint(appendBytes(to, address.Addr().AsSlice()), uint64(address.Port()))
	}
	return to
}

func (r reader) addresses() []netip.AddrPort {
	var addresses []netip.AddrPort
	for range r.upTo(maxAddresses) {
		ip, ok := netip.AddrFromSlice(r.bytes())
		port := r.Uint()
		if !ok || port == 0 || port > 65535 {
			r.Fail()
		}
		addresses = append(addresses, netip.AddrPortFrom(ip, uint16(port)))
	}
	return addresses
}
