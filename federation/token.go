package federation

import (
	"encoding/base32"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	tokenVersion  = 1
	tokenAlphabet = "abcdefghijklmnopqrstuvwxyz234567"
	maxTokenText  = 1024
)

var (
	errNotToken     = errors.New("that is not a weir token: run `weir invite` at a member site, and pass what it prints to --join")
	errMangledToken = errors.New("the token is cut short or altered: copy the whole of what `weir invite` printed")
	errNewerToken   = errors.New("the token was made by a newer weir: upgrade weir on this machine")
)

type secret [16]byte

// token is an invitation as its guest holds it.
type token struct {
	federation federationID
	inviter    publicKey // the node's key
	secret     secret
	addresses  []netip.AddrPort
}

// CheckToken checks a token's form and checksum. Only its inviter can say
// whether it is still good.
func CheckToken(token string) error {
	_, err := parseToken(token)
	return err
}

func tokenEncoding() *base32.Encoding {
	return base32.NewEncoding(tokenAlphabet).WithPadding(base32.NoPadding)
}

func (t token) encode() string {
	data := appendAddresses(slices.Concat(t.federation[:], t.inviter[:], t.secret[:]), t.addresses)
	data = binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
	return "weir" + strconv.Itoa(tokenVersion) + "_" + tokenEncoding().EncodeToString(data)
}

func parseToken(text string) (t token, err error) {
	text = strings.TrimSpace(text)
	head, body, _ := strings.Cut(text, "_")
	number, isWeir := strings.CutPrefix(head, "weir")
	version, err := strconv.ParseUint(number, 10, 16)
	switch {
	case !isWeir || err != nil:
		return t, errNotToken
	case version > tokenVersion:
		return t, errNewerToken
	case len(body) > maxTokenText:
		return t, errMangledToken
	}
	data, err := tokenEncoding().DecodeString(body)
	if err != nil {
		return t, errMangledToken
	}
	err = decode(data, func(r reader) {
		r.fill(t.federation[:])
		r.fill(t.inviter[:])
		r.fill(t.secret[:])
		t.addresses = r.addresses()
		r.Take(crc32.Size)
	})
	// Encoding it again checks the checksum, and the spare bits of the last letter.
	if err != nil || len(t.addresses) == 0 || t.encode() != text {
		return t, errMangledToken
	}
	return t, nil
}
