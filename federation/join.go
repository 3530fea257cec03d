package federation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/multiformats/go-multistream"

	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/storage"
)

const (
	joinProtocol   = "/weir/join/1"
	maxJoinRequest = 4 << 10

	joinPatience = 10 * time.Second // for the inviter's answer
	joinRetry    = 500 * time.Millisecond
	meetPatience = 5 * time.Second // for links to the members
)

var errOtherFederation = errors.New("this site is already a member of another federation: leave out --join, or start a new site with another --data")

// Join makes this site a member of the federation that token invites to, and
// does nothing if it is one already. Call it after Run. It returns when this
// site and the members that are up know each other's adverts, but waits no more
// than 5 s for a member that it cannot reach.
func (f *Federation) Join(ctx context.Context, token string) error {
	t, err := parseToken(token)
	if err != nil {
		return err
	}
	if !f.enter() {
		return errClosed
	}
	defer f.workers.Done()
	members := f.members()
	switch {
	case t.federation == members.federation && len(members.records) > 1:
		return nil
	case t.inviter == publicOf(f.keys.node):
		return errors.New("this site made the token itself: pass it to the site that is to join, which needs a --data of its own")
	case len(members.records) > 1:
		return errOtherFederation
	}
	own := members.records[f.site]
	own.federation = t.federation
	own = own.renewed(f.keys, f.host.reachable)
	reply, err := f.askPatiently(ctx, t, joinRequest{t.secret, own})
	if err != nil {
		return err
	}
	if reply.verdict != admitted {
		return reply.verdict.explain(f.site)
	}
	if err := f.settle(ctx, t, reply.records); err != nil {
		return err
	}
	f.handler.MembersChanged()
	return f.meet(ctx, append(reply.up, f.members().sites[t.inviter.peerID()]))
}

// askPatiently keeps asking, since the inviter may be restarting.
func (f *Federation) askPatiently(ctx context.Context, t token, request joinRequest) (joinReply, error) {
	ctx, cancel := context.WithTimeout(ctx, joinPatience)
	defer cancel()
	defer context.AfterFunc(f.ctx, cancel)()
	for {
		reply, err := f.ask(ctx, t, request)
		if err == nil {
			return reply, nil
		}
		if errors.Is(err, multistream.ErrNotSupported[protocol.ID]{}) || errors.Is(err, wire.ErrMalformed) {
			return reply, errors.New("the inviting site runs a weir that this one cannot talk to: run the same release at both")
		}
		f.log.Debug("no answer from the inviter", "error", err)
		select {
		case <-time.After(joinRetry):
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.Canceled) {
				return reply, ctx.Err()
			}
			return reply, fmt.Errorf("the inviting site does not answer at %s: check that its node is running and that this machine can reach its --listen address",
				listAddresses(t.addresses))
		}
	}
}

func (f *Federation) ask(ctx context.Context, t token, request joinRequest) (joinReply, error) {
	stream, err := f.host.dial(ctx, t.inviter.peerID(), t.addresses, joinProtocol)
	if err != nil {
		return joinReply{}, err
	}
	defer func() { _ = stream.Close() }()
	data, err := exchange(ctx, stream, frameJoin, request.encode(), frameVerdict)
	if err != nil {
		return joinReply{}, err
	}
	return decodeJoinReply(data)
}

// settle leaves this site's own federation for the one that admitted it.
func (f *Federation) settle(ctx context.Context, t token, records []record) error {
	next := newRoster(t.federation)
	news, _, err := next.merge(records)
	if err != nil || next.records[f.site].node != publicOf(f.keys.node) || next.sites[t.inviter.peerID()] == "" {
		return errors.New("the inviting site sent a list of members that does not prove itself: ask another member for a token")
	}
	f.writeMu.Lock()
	defer f.writeMu.Unlock()
	if len(f.members().records) > 1 {
		return errOtherFederation
	}
	var void []storage.Change
	for _, entry := range f.catalog.List(kindInvitation) {
		void = append(void, remove(kindInvitation, entry.Name))
	}
	// The inviter has admitted this site, so it is too late to give up.
	return f.commit(context.WithoutCancel(ctx), next, news, void...)
}

// meet waits until this site and sites have taken in each other's adverts.
func (f *Federation) meet(ctx context.Context, sites []string) error {
	met := f.await(ctx, meetPatience, func() bool {
		sites = slices.DeleteFunc(sites, func(site string) bool {
			r := f.remotes[site]
			return r == nil || r.up && r.acked > 0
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

// verdict is a code rather than words, so that no peer writes on this terminal.
type verdict byte

const (
	admitted verdict = iota + 1
	refusedUnknown
	refusedExpired
	refusedUsed
	refusedName
	refusedKey
	refusedFull
	refusedFault
)

func (v verdict) explain(site string) error {
	const askAgain = "get a new one with `weir invite` at a member site"
	switch v {
	case refusedUnknown:
		return errors.New("the inviting site does not know the token, which may have expired: " + askAgain)
	case refusedExpired:
		return errors.New("the token has expired: " + askAgain)
	case refusedUsed:
		return errors.New("the token has already been used: " + askAgain)
	case refusedName:
		return fmt.Errorf("the federation already has a site named %s: choose another name with --site or, if this is that site, start it with its own --data", site)
	case refusedKey:
		return errors.New("the federation knows this data folder under another site name: use that name with --site, or start a new site with another --data")
	case refusedFull:
		return fmt.Errorf("the federation has %d sites, which is the limit: join another", maxMembers)
	}
	return errors.New("the inviting site could not admit this one: see its log, and try again")
}
