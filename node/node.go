// Package node is the running process: a site's storage, federation, engine and
// API, wired together.
//
// Start returns a node that has joined its federation and takes deployments. A
// program uses it through Deploy, Post and Results, and its HTTP API for the rest.
// Run needs none of that, and opens no store and no socket. A CPU budget holds
// for the whole process, so nodes that are to shed apart need a process each.
package node

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/node/internal/fleet"
	"github.com/weir-stream/weir/node/internal/replica"
	"github.com/weir-stream/weir/node/internal/rollout"
	"github.com/weir-stream/weir/node/internal/site"
	"github.com/weir-stream/weir/node/internal/telemetry"
	"github.com/weir-stream/weir/storage"
)

// Node is a running node. It is safe for concurrent use.
type Node struct {
	config     Config
	host       *federation.Host
	apiAddress string
	// site and client are for the program that embeds the node.
	site   *site.Site
	client *client.Client
	// abandoned ends, with the cause, when a provider's worker has lost its site.
	abandoned context.Context
	giveUp    context.CancelCauseFunc
	// closers undo the start, last first.
	closers []func() error
	closing sync.Mutex
	closed  atomic.Bool
}

// Start starts a node. In a site of several, it waits until a majority of the
// voters are running. ctx bounds only the start.
func Start(ctx context.Context, config Config) (*Node, error) {
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	config.Log = telemetry.WithSpans(config.Log)
	if err := config.check(); err != nil {
		return nil, err
	}
	n := &Node{config: config}
	n.abandoned, n.giveUp = context.WithCancelCause(context.Background())
	if config.isWorker() {
		defer time.AfterFunc(fleet.Patience, func() { n.giveUp(fleet.ErrAbandoned) }).Stop()
	}
	if err := n.start(ctx); err != nil {
		_ = n.Close() // The first error says more.
		return nil, cmp.Or(n.Err(), err)
	}
	return n, nil
}

func (n *Node) start(ctx context.Context) error {
	store, err := n.openStore()
	if err != nil {
		return err
	}
	n.closers = append(n.closers, store.Close)
	n.config.Access.EncryptionKeyFile = store.KeyFile()
	chosen, err := n.config.withStored(store)
	if err != nil {
		return err
	}
	n.config = chosen.withDefaults()
	if n.config.Limit != nil {
		n.config.Limit(n.config.CPU, n.config.Memory)
	}
	scaling, err := n.config.newScaling()
	if err != nil {
		return err
	}
	if scaling != nil {
		n.onClose(scaling.Provider.Close)
	}

	server, err := n.serveAPI()
	if err != nil {
		return err
	}
	n.onClose(server.Close)

	if err := n.startHost(ctx, store); err != nil {
		return err
	}
	ctx, cancel := n.WhileMember(ctx)
	defer cancel()
	signals := telemetry.Start(ctx, n.config.Site, n.host.ID(), n.config.Log)
	n.onClose(signals.Stop)
	b, err := n.startSite(ctx, store, signals.Tracer)
	if err != nil {
		return err
	}
	if n.config.Join != "" {
		if err := b.federation.Join(ctx, n.config.Join); err != nil {
			return err
		}
	}
	if manager := n.config.ManagedBy; manager != "" && manager != rollout.None && b.federation.KeyOf(manager) == "" {
		n.config.Log.Warn("--managed-by names no member that this site deals with: check it, since the first site to have that name can deploy here", "manager", manager)
	}
	if b.fleet, err = n.startFleet(b, scaling, signals.Tracer); err != nil {
		return err
	}
	// Only a start that worked is remembered, so that a wrong flag does not stick.
	chosen.Site, chosen.Files = n.config.Site, n.config.Files
	if err := chosen.store(store); err != nil {
		return err
	}
	signals.Metrics.Watch(func() telemetry.Status { return b.status(n.config.Memory) })
	n.onClose(func() { signals.Metrics.Watch(nil) })
	server.SetMetrics(signals.Metrics.Handler())
	server.Ready(b, n.host.Service("api"))
	n.site, n.client = b.Site, server.Within()
	n.onClose(server.Refuse)
	return nil
}

// startHost listens for peers and, given a node's token, joins its site.
func (n *Node) startHost(ctx context.Context, store *storage.Store) (err error) {
	c := &n.config
	if n.host, err = federation.Listen(federation.HostConfig{Listen: c.Listen, Advertise: *c.Advertise, Store: store, Log: c.Log}); err != nil {
		return err
	}
	n.closers = append(n.closers, n.host.Close)
	if c.token().Site != "" {
		if c.Site, err = n.host.JoinSite(ctx, c.Join); err != nil {
			return err
		}
	}
	c.Site = cmp.Or(c.Site, n.host.Site(), c.token().Replaces, siteOfHost())
	return nil
}

func (n *Node) startSite(ctx context.Context, store *storage.Store, tracer trace.Tracer) (backend, error) {
	c, id := n.config, n.host.ID()
	voting, err := n.host.CatalogConfig()
	if err != nil {
		return backend{}, err
	}
	catalog, err := storage.OpenCatalog(ctx, store, voting)
	if err != nil {
		return backend{}, err
	}
	n.closers = append(n.closers, catalog.Close)

	keeper, err := replica.Start(replica.Config{
		Node: id, Store: store, Catalog: catalog, Siblings: n.host.Service("replica"), Log: c.Log,
		// A new site has no record of its founder yet.
		Lasting: func(node string) bool { return node == id && !c.isWorker() || federation.Lasting(catalog, node) },
	})
	if err != nil {
		return backend{}, err
	}
	n.onClose(keeper.Close)

	_, diskBytes := store.Space()
	s, err := site.New(site.Config{
		Name: c.Site, NodeID: id, Cores: c.CPU, MemoryBytes: c.Memory, Shedder: c.Shedder, Floor: *c.Floor,
		Files: c.tables(), Cloud: c.Placement.Tier == cloudTier, Watts: c.Placement.watts(),
		ModuleCache: c.moduleCache(), BacklogBytes: *c.Backlog, DiskBytes: diskBytes, Settings: store, Catalog: catalog, Keeper: keeper, Tracer: tracer, Log: c.Log,
	})
	if err != nil {
		return backend{}, err
	}
	rollouts := rollout.New(rollout.Config{Site: c.Site, Node: id, Catalog: catalog, Deployer: s, Next: s, Log: c.Log})
	f, err := federation.Start(ctx, federation.Config{Host: n.host, Site: c.Site, Catalog: catalog, Relay: *c.Relay, Handler: rollouts, Log: c.Log})
	if err != nil {
		s.Close()
		return backend{}, err
	}
	n.closers = append(n.closers, f.Close)
	// The site stops first, so that it writes no result without the sites that it is leaving.
	n.onClose(s.Close)
	s.Rest(c.isWorker())
	if err := s.Start(f); err != nil {
		return backend{}, err
	}
	n.onClose(rollouts.Close)
	if err := rollouts.Start(ctx, f, c.ManagedBy); err != nil {
		return backend{}, err
	}
	f.Run()
	return backend{Site: s, Service: rollouts, federation: f, keeper: keeper, catalog: catalog, store: store, node: id}, nil
}

func (n *Node) onClose(closer func()) {
	n.closers = append(n.closers, func() error { closer(); return nil })
}

// Site returns the name of the node's site.
func (n *Node) Site() string { return n.config.Site }

// APIAddress returns the HOST:PORT at which the node answers clients, after https:// if it takes TLS.
func (n *Node) APIAddress() string { return n.apiAddress }

// PeerAddress returns the HOST:PORT at which the node listens for other nodes.
func (n *Node) PeerAddress() string { return n.host.Address() }

// Err returns federation.ErrRemoved once the node has learned that it was removed
// from its site, another error once a provider's worker has given up on reaching
// its site, and otherwise nil. The caller should then Close it.
func (n *Node) Err() error {
	if n.host == nil {
		return nil
	}
	select {
	case <-n.host.Removed():
		return federation.ErrRemoved
	default:
		return context.Cause(n.abandoned)
	}
}

// WhileMember returns a context that ends with ctx, or as soon as Err is not nil.
func (n *Node) WhileMember(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-n.host.Removed():
			cancel()
		case <-n.abandoned.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// Close stops the node and waits for it. Its queries go on at another node, or at the next start.
// Closing it again does nothing.
func (n *Node) Close() error {
	n.closed.Store(true)
	n.closing.Lock()
	defer n.closing.Unlock()
	var errs []error
	for _, closer := range slices.Backward(n.closers) {
		errs = append(errs, closer())
	}
	n.closers = nil
	return errors.Join(errs...)
}
