package node

import (
	"context"
	"math"
	"time"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/node/internal/api"
)

func (b backend) Invite(ctx context.Context, wanted client.Invitation) (string, error) {
	const most = math.MaxInt64 / int64(time.Second)
	life := time.Duration(min(max(wanted.ExpiresSeconds, -most), most)) * time.Second
	return b.federation.Invite(ctx, federation.Invitation{Uses: wanted.Uses, Life: life, Node: wanted.Node, Replace: wanted.Replace})
}

func (b backend) Decide(ctx context.Context, site string, d client.Decision) error {
	switch d {
	case client.Decision{Action: "approve"}:
		return b.federation.Approve(ctx, site)
	case client.Decision{Action: "block"}:
		return b.federation.Block(ctx, site)
	case client.Decision{Action: "unblock"}:
		return b.federation.Unblock(ctx, site)
	case client.Decision{Action: "remove"}:
		return b.federation.Remove(ctx, site, federation.RefuseIfInvitees)
	case client.Decision{Action: "remove", Invited: client.KeepInvited}:
		return b.federation.Remove(ctx, site, federation.KeepInvitees)
	case client.Decision{Action: "remove", Invited: client.RemoveInvited}:
		return b.federation.Remove(ctx, site, federation.RemoveInvitees)
	}
	return api.ErrBadDecision
}

func (b backend) Leave(ctx context.Context) (client.Departure, error) {
	heard, err := b.federation.Leave(ctx)
	return client.Departure{Heard: heard}, err
}
