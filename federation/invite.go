package federation

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/libp2p/go-libp2p/core/network"

	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/storage"
)

const (
	invitationLife = 24 * time.Hour
	maxInvitations = 4096
)

// invitation is what the inviter keeps of a token. One that is used up stays
// until it expires, so that its refusal can say why.
type invitation struct {
	expires  time.Time
	usesLeft uint64
}

// name gives away nothing of the secret to a reader of the catalog.
func (s secret) name() string {
	sum := sha256.Sum256(s[:])
	return hex.EncodeToString(sum[:])
}

func (i invitation) encode() []byte {
	return wire.AppendUint(wire.AppendInt([]byte{formatVersion}, i.expires.Unix()), i.usesLeft)
}

func decodeInvitation(data []byte) (i invitation, err error) {
	err = decodeVersioned(data, func(r reader) { i = invitation{time.Unix(r.Int(), 0), r.Uint()} })
	return i, err
}

// Invite returns a token that lets this many sites join within 24 hours. It is
// one word that needs no quoting, and is a secret.
func (f *Federation) Invite(ctx context.Context, uses int) (string, error) {
	if uses < 1 {
		return "", fmt.Errorf("a token cannot have %d uses: ask for 1 or more", uses)
	}
	f.writeMu.Lock()
	defer f.writeMu.Unlock()
	now, kept := time.Now(), f.catalog.List(kindInvitation)
	var changes []storage.Change
	for _, entry := range kept {
		if i, err := decodeInvitation(entry.Value); err == nil && now.After(i.expires) {
			changes = append(changes, remove(kindInvitation, entry.Name))
		}
	}
	if len(kept)-len(changes) >= maxInvitations {
		return "", fmt.Errorf("this site has made %d tokens within a day, which is the limit: wait, and then make one for many sites with --uses", maxInvitations)
	}
	t := token{federation: f.members().federation, inviter: publicOf(f.keys.node), addresses: f.host.reachable}
	_, _ = rand.Read(t.secret[:]) // never fails
	changes = append(changes, put(kindInvitation, t.secret.name(), invitation{now.Add(invitationLife), uint64(uses)}.encode()))
	if err := f.catalog.Apply(ctx, changes...); err != nil {
		return "", err
	}
	return t.encode(), nil
}

// acceptJoin answers one request to join.
func (f *Federation) acceptJoin(stream network.Stream) {
	data, err := readFrameOf(stream, frameJoin, maxJoinRequest)
	if err != nil {
		_ = stream.Reset()
		return
	}
	request, err := decodeJoinRequest(data)
	if err != nil || request.record.nodeID != stream.Conn().RemotePeer() {
		_ = stream.Reset()
		return
	}
	reply := joinReply{verdict: f.admit(request)}
	if reply.verdict == admitted {
		f.mu.Lock()
		members := f.roster
		for site, r := range f.remotes {
			if r.up {
				reply.up = append(reply.up, site)
			}
		}
		f.mu.Unlock()
		reply.records = members.all()
		f.log.Info("a site joined", "site", request.record.site)
		f.handler.MembersChanged()
		// If this is lost, the newcomer proves its admission when it dials.
		_ = f.gossip.announce(newsRecords, appendRecords(nil, members.proof(request.record.site)))
	}
	// A newcomer that gets no answer asks again.
	_ = writeFrame(stream, frameVerdict, reply.encode())
	_ = stream.Close()
}

func (f *Federation) admit(request joinRequest) verdict {
	f.writeMu.Lock()
	defer f.writeMu.Unlock()
	next, newcomer := f.members().clone(), request.record
	stored, _ := f.catalog.Get(kindInvitation, request.secret.name())
	inv, err := decodeInvitation(stored)
	if err != nil || newcomer.federation != next.federation || !newcomer.selfSigned() {
		return refusedUnknown
	}
	known, isKnown := next.records[newcomer.site]
	switch {
	case isKnown && known.key == newcomer.key:
		// It never got the first answer. Its first admission stands.
		newcomer.inviter, newcomer.admission = known.inviter, known.admission
	case time.Now().After(inv.expires):
		return refusedExpired
	case inv.usesLeft == 0:
		return refusedUsed
	default:
		newcomer = newcomer.admittedBy(f.keys.site)
		inv.usesLeft--
	}
	switch err := next.fits(newcomer); {
	case errors.Is(err, errNameTaken):
		return refusedName
	case errors.Is(err, errKeyTaken):
		return refusedKey
	case err != nil:
		return refusedFull
	}
	next.set(newcomer)
	if err := f.commit(f.ctx, next, []record{newcomer}, put(kindInvitation, request.secret.name(), inv.encode())); err != nil {
		f.log.Error("cannot admit a site", "site", newcomer.site, "error", err)
		return refusedFault
	}
	return admitted
}
