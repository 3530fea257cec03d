// Package node is the running process: a site's storage, federation, engine and
// API, wired together.
//
// Start returns a node that has joined its federation and takes deployments. Run
// needs none of that, and opens no store and no socket. A CPU budget holds for
// the whole process, so nodes that are to shed apart need a process each.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"syscall"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/node/internal/api"
	"github.com/weir-stream/weir/node/internal/connector"
	"github.com/weir-stream/weir/node/internal/site"
	"github.com/weir-stream/weir/node/internal/telemetry"
	"github.com/weir-stream/weir/storage"
)

// Node is a running node.
type Node struct {
	config      Config
	peerAddress string
	apiAddress  string
	// closers undo the start, last first.
	closers []func() error
}

// Start starts a node. ctx bounds only the start.
func Start(ctx context.Context, config Config) (*Node, error) {
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	if err := config.check(); err != nil {
		return nil, err
	}
	n := &Node{config: config}
	if err := n.start(ctx); err != nil {
		_ = n.Close() // The first error says more.
		return nil, err
	}
	return n, nil
}

func (n *Node) start(ctx context.Context) error {
	store, err := storage.Open(n.config.dataDir(), n.config.Log)
	if err != nil {
		return err
	}
	n.closers = append(n.closers, store.Close)
	chosen, err := n.config.withStored(store)
	if err != nil {
		return err
	}
	n.config = chosen.withDefaults()
	if n.config.Limit != nil {
		n.config.Limit(n.config.CPU, n.config.Memory)
	}

	listener, err := listenForClients(n.config.API)
	if err != nil {
		return err
	}
	n.apiAddress = listener.Addr().String()
	server := api.Serve(listener)
	n.onClose(server.Close)

	s, f, err := n.startSite(ctx, store)
	if err != nil {
		return err
	}
	if n.config.Join != "" {
		if err := f.Join(ctx, n.config.Join); err != nil {
			return err
		}
	}
	// Only a start that worked is remembered, so that a wrong flag does not stick.
	chosen.Site, chosen.Files = n.config.Site, n.config.Files
	if err := chosen.store(store); err != nil {
		return err
	}
	server.Ready(backend{s, f}, nil)
	n.onClose(server.Refuse)
	return nil
}

func (n *Node) startSite(ctx context.Context, store *storage.Store) (*site.Site, *federation.Federation, error) {
	c := n.config
	id, err := federation.NodeID(store)
	if err != nil {
		return nil, nil, err
	}
	tracer, stopTracing, err := telemetry.Start(ctx, c.Site, id)
	if err != nil {
		return nil, nil, err
	}
	n.onClose(stopTracing)
	catalog, err := storage.OpenCatalog(ctx, store, storage.CatalogConfig{Node: id})
	if err != nil {
		return nil, nil, err
	}
	n.closers = append(n.closers, catalog.Close)

	s, err := site.New(site.Config{
		Name: c.Site, NodeID: id, Cores: c.CPU, MemoryBytes: c.Memory, Shedder: c.Shedder, Floor: *c.Floor,
		Files:   connector.Env{Dir: c.Files, Confined: true, Node: true, Lookup: os.LookupEnv},
		Catalog: catalog, Tracer: tracer, Log: c.Log,
	})
	if err != nil {
		return nil, nil, err
	}
	peers := federation.Config{Site: c.Site, Listen: c.Listen, Store: store, Catalog: catalog, Handler: s, Log: c.Log}
	if c.Listen == "" {
		peers.Listen = defaultListen()
	}
	f, err := federation.Start(ctx, peers)
	if err != nil {
		s.Close()
		return nil, nil, err
	}
	n.peerAddress = f.Address()
	n.closers = append(n.closers, f.Close)
	// The site stops first, so that it writes no result without the sites that it is leaving.
	n.onClose(s.Close)
	if err := s.Start(ctx, f); err != nil {
		return nil, nil, err
	}
	f.Run()
	return s, f, nil
}

// defaultListen returns the usual port for peers if it is free, and otherwise any,
// so that several nodes can start on one machine without being told.
func defaultListen() string {
	const usual = "0.0.0.0:7421"
	probe, err := net.Listen("tcp4", usual)
	if err != nil {
		return "0.0.0.0:0"
	}
	_ = probe.Close()
	return usual
}

func listenForClients(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("the API address %s is already in use: stop what is using it, or choose another with --api", address)
	case err != nil:
		return nil, fmt.Errorf("cannot serve the API at %s (%w): choose another address with --api", address, errors.Unwrap(err))
	}
	return listener, nil
}

func (n *Node) onClose(closer func()) {
	n.closers = append(n.closers, func() error { closer(); return nil })
}

// Site returns the name of the node's site.
func (n *Node) Site() string { return n.config.Site }

// APIAddress returns the HOST:PORT at which the node answers clients.
func (n *Node) APIAddress() string { return n.apiAddress }

// PeerAddress returns the HOST:PORT at which the node listens for other nodes.
func (n *Node) PeerAddress() string { return n.peerAddress }

// Close stops the node and waits for it. Windows that are still open are dropped.
func (n *Node) Close() error {
	var errs []error
	for _, closer := range slices.Backward(n.closers) {
		errs = append(errs, closer())
	}
	n.closers = nil
	return errors.Join(errs...)
}
