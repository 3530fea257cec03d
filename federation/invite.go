package federation

import (
	"context"
	"crypto/ed25519"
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
	// admitPatience leaves time to answer before the guest takes this node for silent.
	admitPatience = silenceLimit - time.Second/2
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
	return f.invite(ctx, kindInvitation, uses)
}

// InviteNode is like Invite, but its token lets nodes join this site.
func (f *Federation) InviteNode(ctx context.Context, uses int) (string, error) {
	return f.invite(ctx, kindNodeInvitation, uses)
}

func (f *Federation) invite(ctx context.Context, kind storage.Kind, uses int) (string, error) {
	if uses < 1 {
		return "", fmt.Errorf("a token cannot have %d uses: ask for 1 or more", uses)
	}
	var t token
	_, _ = rand.Read(t.secret[:]) // never fails
	err := f.transact(ctx, func(tx *transaction) error {
		now, kept := time.Now(), 0
		for _, entry := range f.catalog.List(kind) {
			if i, err := decodeInvitation(entry.Value); err == nil && now.After(i.expires) {
				tx.remove(kind, entry.Name)
			} else {
				kept++
			}
		}
		if kept >= maxInvitations {
			return fmt.Errorf("this site has made %d tokens within a day, which is the limit: wait, and then make one for many with --uses", maxInvitations)
		}
		tx.put(kind, t.secret.name(), invitation{now.Add(invitationLife), uint64(uses)}.encode())
		return nil
	})
	if err != nil {
		return "", err
	}
	return f.addressed(t, kind)
}

// addressed returns a token's text, with whom to ask and what to join.
func (f *Federation) addressed(t token, kind storage.Kind) (string, error) {
	own, err := storedRecord(f.catalog.Get(kindSelf, nameOwnRecord))
	if err != nil {
		return "", err
	}
	if kind == kindNodeInvitation {
		t.site, t.siteKey = own.site, own.key
	} else {
		t.federation = own.federation
	}
	for _, c := range own.nodes {
		if f.roleOf(c.id) != worker && len(t.inviters) < maxVoters {
			c.addresses = f.host.addressesOf(c.id)
			t.inviters = append(t.inviters, c)
		}
	}
	return t.encode(), nil
}

// spend uses an invitation once, or says why it cannot be.
func (tx *transaction) spend(kind storage.Kind, s secret) verdict {
	stored, _ := tx.get(kind, s.name())
	inv, err := decodeInvitation(stored)
	switch {
	case err != nil:
		return refusedUnknown
	case time.Now().After(inv.expires):
		return refusedExpired
	case inv.usesLeft == 0:
		return refusedUsed
	}
	inv.usesLeft--
	tx.put(kind, s.name(), inv.encode())
	return admitted
}

// decide runs an admission for the holder of a secret, on a catalog that is up to date.
func (f *Federation) decide(kind storage.Kind, s secret, admit func(*transaction, ed25519.PrivateKey) verdict) (v verdict) {
	key := f.host.siteKey()
	ctx, cancel := context.WithTimeout(f.ctx, admitPatience)
	defer cancel()
	if key == nil || f.catalog.Sync(ctx) != nil {
		return refusedBusy
	}
	_, invited := f.catalog.Get(kind, s.name())
	if _, seated := f.catalog.Get(kindSeat, s.name()); !invited && !seated {
		return refusedUnknown
	}
	f.admitting.Lock()
	defer f.admitting.Unlock()
	err := f.transact(ctx, func(tx *transaction) error {
		if err := f.readCatalog(); err != nil {
			return err
		}
		if v = admit(tx, key); v != admitted {
			tx.discard()
		}
		return nil
	})
	if err == nil {
		err = f.readCatalog()
	}
	switch {
	case err == nil:
		return v
	case ctx.Err() != nil || errors.Is(err, storage.ErrNoLeader):
		return refusedBusy
	}
	f.log.Error("cannot admit a newcomer", "error", err)
	return refusedFault
}

// acceptJoin answers one site's request to join.
func (f *Federation) acceptJoin(stream network.Stream) {
	data, err := readFrameOf(stream, frameJoin, maxJoinRequest)
	if err != nil {
		_ = stream.Reset()
		return
	}
	request, err := decodeJoinRequest(data)
	if err != nil || !request.record.has(stream.Conn().RemotePeer()) {
		_ = stream.Reset()
		return
	}
	reply := joinReply{verdict: f.decide(kindInvitation, request.secret, func(tx *transaction, key ed25519.PrivateKey) verdict {
		return admitSite(tx, key, f.members(), request)
	})}
	if reply.verdict == admitted {
		members := f.members()
		for _, m := range f.Members() {
			if m.Up {
				reply.up = append(reply.up, m.Site)
			}
		}
		reply.records = members.all()
		f.log.Info("a site joined", "site", request.record.site)
		// If this is lost, the newcomer proves its admission when it dials.
		_ = f.gossip.announce(newsRecords, appendRecords(nil, members.proof(request.record.site)))
	}
	answer(stream, reply)
}

// answer does not mind failure, since a newcomer that gets no answer asks again.
func answer(stream network.Stream, reply joinReply) {
	_ = stream.SetWriteDeadline(time.Now().Add(joinPatience))
	_ = writeFrame(stream, frameVerdict, reply.encode())
	_ = stream.Close()
}

func admitSite(tx *transaction, key ed25519.PrivateKey, members roster, request joinRequest) verdict {
	newcomer := request.record
	if newcomer.federation != members.federation || !newcomer.selfSigned() {
		return refusedUnknown
	}
	// A sibling may be admitting it too. If that spent the token, the later reads show it.
	spent := tx.spend(kindInvitation, request.secret)
	stored, taken := tx.get(kindMember, newcomer.site)
	known, isKnown := members.records[newcomer.site]
	if !isKnown && taken {
		known, _ = decodeRecord(stored) // If it is damaged, its name is still taken.
	}
	if (isKnown || taken) && known.key == newcomer.key {
		tx.discard() // It never got the first answer. Its first admission stands.
		return admitted
	}
	if spent != admitted {
		return spent
	}
	switch err := members.fits(newcomer); {
	case taken || errors.Is(err, errNameTaken):
		return refusedName
	case errors.Is(err, errKeyTaken):
		return refusedKey
	case err != nil:
		return refusedFull
	}
	tx.put(kindMember, newcomer.site, newcomer.admittedBy(key).encode())
	return admitted
}
