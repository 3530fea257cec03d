package api

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/node/internal/connector"
	"github.com/weir-stream/weir/node/internal/results"
	"github.com/weir-stream/weir/node/internal/site"
)

// Backend is the node behind the API. A name that it does not know gives a
// *site.NotFoundError. An error that wraps client.ErrMoving or shard.ErrClosed
// has the server look for the owner again.
type Backend interface {
	host
	library
	manager
	membership
	Self() client.Self
	SetShedder(name string) error
	// Sites includes this site, with all its nodes.
	Sites() []client.Site
	Tables() []client.Table
	// Queries lists all of the site's. Of those that run elsewhere, it needs to know little but their Node.
	Queries() []client.Query
	// Sync catches up with the catalog.
	Sync(ctx context.Context) error

	Deploy(ctx context.Context, sql string) (client.Deployment, error)
	Drop(ctx context.Context, name string) (client.Deployment, error)
	Explain(scripts []site.Script) ([]client.Explanation, error)
	ExplainQuery(name string) (client.Explanation, error)

	// OwnerOfQuery and OwnerOfTable return "" if the unit is on this node and
	// ready. They are called ten times a second for each forwarded request.
	OwnerOfQuery(name string) (node string, err error)
	OwnerOfTable(name string) (node string, err error)
	// Results and Post are for units on this node. The generation is the same
	// on every node, and changes only when the query is replaced or restored.
	Results(name string) (log *results.Log, live bool, generation uint64, err error)
	Post(ctx context.Context, table string, r connector.Request) (connector.Receipt, error)

	// Siblings returns the site's other nodes that are up.
	Siblings() []string
	RemoveNode(ctx context.Context, id string, force bool) error
	// Backup has written nothing if it fails with ErrNoSiteKey.
	Backup(ctx context.Context, to io.Writer) error
	Scaling() (client.Scaling, error)
}

const syncTimeout = 500 * time.Millisecond

// sync ignores failure: a site with no leader still answers with what it knows.
func (s *Server) sync(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	_ = s.backend.Sync(ctx)
}

func (s *Server) synced(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.sync(r.Context())
		next.ServeHTTP(w, r)
	})
}
