package node

import (
	"context"
	"errors"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/node/internal/connector"
	"github.com/weir-stream/weir/node/internal/site"
)

// backend is a site of one node, as the API sees it.
type backend struct {
	*site.Site
	federation *federation.Federation
}

func (backend) Sync(context.Context) error          { return nil }
func (backend) OwnerOfQuery(string) (string, error) { return "", nil }
func (backend) OwnerOfTable(string) (string, error) { return "", nil }
func (backend) Siblings() []string                  { return nil }

func (backend) Post(context.Context, string, connector.Request) (connector.Receipt, error) {
	return connector.Receipt{}, errors.New("this node takes no rows over HTTP")
}

func (b backend) Invite(ctx context.Context, uses int) (string, error) {
	return b.federation.Invite(ctx, uses)
}

func (b backend) InviteNode(ctx context.Context, uses int) (string, error) {
	return b.federation.InviteNode(ctx, uses)
}

func (b backend) RemoveNode(ctx context.Context, id string, _ bool) error {
	return b.federation.RemoveNode(ctx, id)
}
