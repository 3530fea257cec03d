package federation

import (
	"encoding/base32"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/weir-stream/weir/internal/wire"
)

const (
	tokenVersion  = 1
	tokenAlphabet = "abcdefghijklmnopqrstuvwxyz234567"
	maxTokenText  = 1536
)

var (
	errNotToken     = errors.New("that is not a weir token: run `weir invite` at a member site, and pass what it prints to --join")
	errMangledToken = errors.New("the token is cut short or altered: copy the whole of what `weir invite` printed")
	errNewerToken   = errors.New("the token was made by a newer weir: upgrade weir on this machine")
)

type secret [16]byte

// token is an invitation as its guest holds it.
type token struct {
	// siteKey is the inviter's. A site is invited to its federation, and a node to the site itself.
	siteKey    publicKey
	federation federationID
	site       string
	// replaces is the name that the new site takes over, if any.
	replaces string
	// forWorker marks a node's token that is for a seat.
	forWorker bool

	secret secret
	// inviters are the site's voters, any of which can admit the guest. Their
	// cards are not signed.
	inviters []card
}

func (t token) forNode() bool { return t.site != "" }

// TokenInfo is what a token says that it is for. All is zero for one that invites a new site.
type TokenInfo struct {
	// Site is the site that it adds a node to, if it is a node's token.
	Site string
	// Worker says that it is from InviteWorker.
	Worker bool
	// Replaces is the name that it lets a new site take over, if any.
	Replaces string
}

// InspectToken checks a token's form and checksum. Only its inviter can say whether it is still good.
func InspectToken(token string) (TokenInfo, error) {
	t, err := parseToken(token)
	if err != nil {
		return TokenInfo{}, err
	}
	return TokenInfo{Site: t.site, Worker: t.forWorker, Replaces: t.replaces}, nil
}

func tokenEncoding() *base32.Encoding {
	return base32.NewEncoding(tokenAlphabet).WithPadding(base32.NoPadding)
}

func (t token) encode() string {
	data := append(wire.AppendBool(nil, t.forNode()), t.siteKey[:]...)
	if t.forNode() {
		data = wire.AppendBool(wire.AppendText(data, t.site), t.forWorker)
	} else {
		data = wire.AppendText(append(data, t.federation[:]...), t.replaces)
	}
	data = wire.AppendUint(append(data, t.secret[:]...), uint64(len(t.inviters)))
	for _, c := range t.inviters {
		data = appendAddresses(append(data, c.key[:]...), c.addresses)
	}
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
		forNode := r.Bool()
		if r.fill(t.siteKey[:]); forNode {
			t.site, t.forWorker = r.siteName(), r.Bool()
		} else {
			r.fill(t.federation[:])
			t.replaces = r.siteNameOrNone()
		}
		r.fill(t.secret[:])
		for range r.upTo(maxVoters) {
			var c card
			r.fill(c.key[:])
			c.id, c.addresses = c.key.peerID(), r.addresses()
			t.inviters = append(t.inviters, c)
		}
		r.Take(crc32.Size)
	})
	// Encoding it again checks the checksum, and the spare bits of the last letter.
	if err != nil || len(t.inviters) == 0 || t.encode() != text {
		return t, errMangledToken
	}
	return t, nil
}
