package federation

import (
	"context"
	"crypto/ed25519"
	"errors"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/network"

	"github.com/weir-stream/weir/storage"
)

// admitPatience leaves time to answer before the guest takes this node for silent.
const admitPatience = silenceLimit - time.Second/2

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
	request, ok := readOpening(f.host, stream, frameJoin, maxJoinRequest, decodeJoinRequest)
	if !ok {
		return
	}
	if !request.record.has(stream.Conn().RemotePeer()) {
		f.host.expel(stream, errForged)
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
		reply.records = members.welcome(request.record.site)
		f.log.Info("a site joined", "site", request.record.site)
		// If this is lost, the newcomer proves its admission when it dials.
		if news := appendRecords(nil, members.proof(request.record.site)); f.isReserved() {
			f.update(func() { f.tellMembers(frameRecords, news) })
		} else {
			_ = f.gossip.announce(newsRecords, news)
		}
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
	switch {
	case newcomer.federation != members.federation || newcomer.inviter != publicOf(key) || !newcomer.selfSigned():
		return refusedUnknown
	case members.ousting() != nil:
		return refusedOusted
	case members.known[newcomer.key].ending != nil:
		return refusedEnded
	}
	// A sibling may be admitting it too. If that spent the token, the later reads show it.
	inv, spent := tx.spend(kindInvitation, request.secret, newcomer.key)
	stored, taken := tx.get(kindMember, newcomer.site)
	holder, held := members.records[newcomer.site]
	if saved, _ := decodeRecord(stored); !held && taken && members.known[saved.key].ending == nil {
		holder, held = saved, true // If it is damaged, its name is still taken.
	}
	switch {
	case held && holder.key == newcomer.key:
		tx.discard() // It never got the first answer. Its first admission stands.
		return admitted
	case spent != admitted:
		return spent
	case slices.ContainsFunc(inv.guests, members.expelled):
		return refusedRevoked
	case inv.name != "" && inv.name != newcomer.site:
		return refusedOtherName
	case held && (inv.name == "" || holder.key != inv.replaced || !members.sponsors(members.own, holder)):
		return refusedName
	case held:
		tx.end(members.ended(holder, key, causeReplaced, true))
		members = members.clone()
		members.unbind(holder.site)
	}
	switch err := members.fits(newcomer); {
	case errors.Is(err, errKeyTaken):
		return refusedKey
	case err != nil:
		return refusedFull
	}
	if inv.name != "" {
		tx.put(kindDecision, newcomer.site, decision{accepted: newcomer.key}.encode())
	}
	tx.remove(kindAdverts, newcomer.site)
	tx.put(kindMember, newcomer.site, newcomer.admittedBy(key).encode())
	return admitted
}

// expelled is true of a key that was removed or replaced. Its holder may have kept its token.
func (ro roster) expelled(key publicKey) bool {
	e := ro.known[key].ending
	return e != nil && e.by != key && (e.cause == causeRemoved || e.cause == causeReplaced)
}

// welcome returns the records for a newcomer, as many as one frame takes. Its links bring the rest.
func (ro roster) welcome(site string) []record {
	records := ro.all()
	if len(records) > recordsPerFrame {
		records = slices.Concat(ro.proof(site), records)[:recordsPerFrame]
	}
	return records
}
