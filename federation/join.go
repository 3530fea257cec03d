package federation

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/multiformats/go-multistream"

	"github.com/weir-stream/weir/internal/wire"
)

const (
	joinProtocol   = "/weir/join/3"
	maxJoinRequest = len(secret{}) + maxRecord

	joinPatience = 10 * time.Second // for the inviter's answer
	joinRetry    = 250 * time.Millisecond
	meetPatience = 5 * time.Second // for links to the members
)

var errOtherFederation = errors.New("this site is already a member of another federation: leave out --join, or start a new site with another --data")

// Join makes this site a member of the federation that token invites to, and
// does nothing if it is one already. Call it after Run. It returns when this
// node and the members that are up know each other's adverts, but waits no more
// than 5 s for a member that it cannot reach, and not for one that turns it away.
//
// Given the node's token with which JoinSite has just been admitted, it waits up
// to 5 s until this node has a link to a sibling, and a vote if it is to have one.
func (f *Federation) Join(ctx context.Context, token string) error {
	t, err := parseToken(token)
	if err != nil {
		return err
	}
	if !f.enter() {
		return errClosed
	}
	defer f.workers.Done()
	if t.forNode() {
		return f.settleIn(ctx, t)
	}
	if rejoins, err := f.prepareToRejoin(ctx, t); err != nil || !rejoins && f.Ousted() != nil {
		return err
	}
	members := f.members()
	own := members.records[f.site]
	federated := len(members.known) > 1 || own.inviter != own.key
	switch key := f.host.siteKey(); {
	case t.federation == own.federation && federated:
		return nil
	case t.federation == own.federation:
		return errors.New("this site made the token itself: pass it to the site that is to join, which needs a --data of its own. To add a node to this site, use `weir invite --node`")
	case federated:
		return errOtherFederation
	case t.replaces != "" && t.replaces != f.site:
		return refusedOtherName.explain(f.site, t)
	case key == nil:
		return f.throughVoter(ctx, requestJoin, []byte(token))
	default:
		own.federation, own.inviter = t.federation, t.siteKey
		return f.apply(ctx, t, own.renewed(key))
	}
}

// prepareToRejoin starts afresh if this site's membership has ended, and t is not the token that began it.
func (f *Federation) prepareToRejoin(ctx context.Context, t token) (rejoins bool, err error) {
	used, joined := f.catalog.Get(kindSelf, nameOwnToken)
	if string(used) == t.secret.name() {
		return false, nil
	}
	if joined && t.federation == f.members().federation {
		// It may have been removed while it was down, which the first member to answer says.
		f.await(ctx, meetPatience, func() bool { return len(f.remotes) == 0 || f.countLinked() > 0 })
	}
	if f.Ousted() == nil {
		return false, nil
	}
	return true, f.startAfresh(ctx)
}

// apply asks for the admission of this site's record.
func (f *Federation) apply(ctx context.Context, t token, own record) error {
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(f.ctx, cancel)()
	reply, inviter, err := f.host.askPatiently(asking, t, joinProtocol, joinRequest{t.secret, own}.encode())
	if err != nil {
		return err
	}
	if reply.verdict != admitted {
		return reply.verdict.explain(f.site, t)
	}
	next := newRoster(t.federation)
	if _, err = next.merge(reply.records); err != nil || next.records[f.site].key != own.key || next.sites[inviter] == "" {
		return errors.New("the inviting site sent a list of members that does not prove itself: ask another member for a token")
	}
	if err := f.settle(next, t.secret); err != nil {
		return err
	}
	return f.meet(ctx, append(reply.up, next.sites[inviter]))
}

// askPatiently asks all of a token's inviters, again and again, since any may be
// dead or restarting. It returns the first verdict, and who gave it.
func (h *Host) askPatiently(ctx context.Context, t token, id protocol.ID, request []byte) (joinReply, peer.ID, error) {
	type outcome struct {
		reply   joinReply
		inviter peer.ID
		err     error
	}
	ctx, cancel := context.WithTimeout(ctx, joinPatience)
	outcomes := make(chan outcome, len(t.inviters))
	var (
		asking    sync.WaitGroup
		busy      atomic.Bool
		addresses []netip.AddrPort
	)
	defer asking.Wait()
	defer cancel()
	for i, c := range t.inviters {
		addresses = append(addresses, c.addresses...)
		asking.Go(func() {
			for delay := time.Duration(i) * joinRetry; pause(ctx, delay); delay = joinRetry {
				reply, err := h.ask(ctx, c, id, request)
				switch {
				case errors.Is(err, multistream.ErrNotSupported[protocol.ID]{}) || errors.Is(err, wire.ErrMalformed):
					outcomes <- outcome{err: errors.New("the inviting site runs a weir that this one cannot talk to: run the same release at both")}
					return
				case err != nil:
					h.log.Debug("no answer from an inviter", "error", err)
				case reply.verdict == refusedBusy:
					busy.Store(true)
				default:
					outcomes <- outcome{reply, c.id, nil}
					return
				}
			}
		})
	}
	select {
	case o := <-outcomes:
		return o.reply, o.inviter, o.err
	case <-ctx.Done():
	}
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return joinReply{}, "", ctx.Err()
	case busy.Load():
		return joinReply{verdict: refusedBusy}, "", nil
	}
	return joinReply{}, "", fmt.Errorf("the inviting site does not answer at %s: check that its node is running and that this machine can reach its --listen address",
		listAddresses(addresses))
}

func (h *Host) ask(ctx context.Context, inviter card, id protocol.ID, request []byte) (joinReply, error) {
	stream, err := h.peers.dial(ctx, inviter.id, inviter.addresses, id)
	if err != nil {
		return joinReply{}, err
	}
	defer func() { _ = stream.Close() }()
	data, err := exchange(ctx, stream, frameJoin, request, frameVerdict)
	if err != nil {
		return joinReply{}, err
	}
	return decodeJoinReply(data)
}

// settle leaves this site's own federation for the one that admitted it. The
// inviter has spent the token, so the caller can no longer give up.
func (f *Federation) settle(next roster, used secret) error {
	admitted := next.records[f.site]
	err := f.amendRecord(f.ctx, func(tx *transaction, own record) (record, error) {
		if own.federation != next.federation && len(f.members().records) > 1 {
			return own, errOtherFederation
		}
		tx.removeAll(kindInvitation)
		tx.put(kindSelf, nameOwnToken, []byte(used.name()))
		for _, r := range next.known {
			kind, name := kindMember, r.site
			if !next.isMember(r) {
				kind, name = kindFormer, r.key.String()
			}
			if _, known := tx.get(kind, name); !known && r.key != admitted.key {
				tx.put(kind, name, r.encode())
			}
		}
		own.federation, own.inviter, own.admission = admitted.federation, admitted.inviter, admitted.admission
		own.sequence = max(own.sequence, admitted.sequence)
		return own, nil
	})
	if err != nil {
		return err
	}
	return f.readCatalog()
}

// meet waits until this node and a node of each of sites have taken in each other's adverts, or that site has turned this one away.
func (f *Federation) meet(ctx context.Context, sites []string) error {
	met := f.await(ctx, meetPatience, func() bool {
		dialled := f.dialled()
		sites = slices.DeleteFunc(sites, func(site string) bool {
			return f.remotes[site] == nil || f.remotes[site].rebuff != 0 || !dialled(site) ||
				slices.ContainsFunc(f.nodesOf(site), func(n *neighbor) bool { return n.up && n.acked.version > 0 })
		})
		return len(sites) == 0
	})
	if met {
		return nil
	}
	if ctx.Err() == nil && f.ctx.Err() == nil {
		f.log.Warn("joined, but cannot reach some members yet: check their --listen addresses and firewalls", "sites", sites)
	}
	return ctx.Err()
}

type joinRequest struct {
	secret secret
	record record // its admission is ignored
}

func (q joinRequest) encode() []byte { return slices.Concat(q.secret[:], q.record.encode()) }

func decodeJoinRequest(data []byte) (q joinRequest, err error) {
	if len(data) < len(q.secret) {
		return q, wire.ErrMalformed
	}
	q.record, err = decodeRecord(data[copy(q.secret[:], data):])
	q.record.ending = nil
	return q, err
}

// joinReply holds nothing but its verdict, unless that is admitted.
type joinReply struct {
	verdict verdict
	records []record
	up      []string // the sites that the inviter is linked to
}

func (p joinReply) encode() []byte {
	data := wire.AppendUint(appendRecords([]byte{byte(p.verdict)}, p.records), uint64(len(p.up)))
	for _, site := range p.up {
		data = wire.AppendText(data, site)
	}
	return data
}

func decodeJoinReply(data []byte) (p joinReply, err error) {
	err = decode(data, func(r reader) {
		p.verdict, p.records = verdict(r.Byte()), r.records()
		for range r.upTo(maxMembers) {
			p.up = append(p.up, r.siteName())
		}
	})
	return p, err
}
