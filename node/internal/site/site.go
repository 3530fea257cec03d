// Package site decides what runs on a node: its own site's tables and queries,
// and the fragments that it hosts for other sites.
//
// A deployment is planned against a draft, stored in the catalog, and only then
// started, so it happens whole or not at all. A query's home is the authority on
// its fragments: whenever tables, members or links change, it opens and closes
// edges until they match what the query should read. A host keeps nothing for a
// home whose link is down.
//
// Without a catalog and a federation, a Site is the whole of `weir run`. All
// exported methods are safe for concurrent use.
package site

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/node/internal/connector"
	"github.com/weir-stream/weir/node/internal/results"
	"github.com/weir-stream/weir/node/internal/runtime"
	"github.com/weir-stream/weir/shedding"
	"github.com/weir-stream/weir/storage"
)

// Config describes a site's one node.
type Config struct {
	Name, NodeID string
	Cores        float64
	MemoryBytes  int64
	Shedder      string
	Floor        float64
	Files        connector.Env
	// Catalog may be nil, and nothing is then stored.
	Catalog *storage.Catalog
	Tracer  trace.Tracer
	Log     *slog.Logger
}

// Site is a running site.
type Site struct {
	config     Config
	engine     *runtime.Engine
	controller *runtime.Controller
	results    results.Pool
	// federation is set once, by Start, and may stay nil.
	federation *federation.Federation

	stop    context.CancelFunc
	running sync.WaitGroup

	// deploying lets one deployment through at a time.
	deploying sync.Mutex

	mu      sync.Mutex
	shedder string
	defined definitions
	// homed holds the queries whose home is here, by folded name.
	homed map[string]*homedQuery
	// completed are queries whose sinks are whole, until the catalog says so.
	completed []*definition
	// ownParts is what this node last gave them.
	ownParts hostParts
	// peers holds the other members, by name.
	peers map[string]*peer
	// lastID numbers both queries and edges.
	lastID uint64
}

// New returns a site with nothing on it.
func New(config Config) (*Site, error) {
	policy, err := shedding.NewPolicy(config.Shedder)
	if err != nil {
		return nil, err
	}
	// The other half is room for the garbage collector, blocks and edges.
	engine := runtime.New(runtime.Config{Site: config.Name, Cores: config.Cores, StateBytes: config.MemoryBytes / 2})
	return &Site{
		config:     config,
		engine:     engine,
		controller: engine.NewController(policy, config.Floor),
		results:    results.Pool{Limit: config.MemoryBytes / 8},
		stop:       func() {},
		shedder:    config.Shedder,
		defined:    definitions{},
		homed:      map[string]*homedQuery{},
		peers:      map[string]*peer{},
	}, nil
}

// Start brings back what the catalog holds, and begins the shedding rounds. The
// federation, which may be nil, must not call the site before Start returns.
func (s *Site) Start(ctx context.Context, f *federation.Federation) error {
	s.federation = f
	if f != nil {
		f.SetLoad(federation.Load{CPUBudget: s.config.Cores})
	}
	s.MembersChanged()
	if err := s.restore(ctx); err != nil {
		return err
	}
	ctx, s.stop = context.WithCancel(context.Background())
	s.running.Go(func() {
		ticker := time.NewTicker(runtime.RoundPeriod)
		defer ticker.Stop()
		for tick := uint64(0); ; tick++ {
			select {
			case <-ticker.C:
				s.round(tick)
				s.recordFinished(context.Background())
			case <-ctx.Done():
				s.recordFinished(context.Background())
				return
			}
		}
	})
	return nil
}

// Close stops everything. Open windows are dropped.
func (s *Site) Close() {
	s.stop()
	s.running.Wait()
	s.deploying.Lock()
	defer s.deploying.Unlock()
	s.mu.Lock()
	queries := slices.Collect(maps.Values(s.homed))
	s.mu.Unlock()
	s.halt(queries, errStopping)
	s.engine.Close()
}

// SetShedder changes the shedding policy.
func (s *Site) SetShedder(name string) error {
	policy, err := shedding.NewPolicy(name)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shedder = name
	s.controller.SetPolicy(policy)
	return nil
}

// newID returns a number that this process has not used. The caller holds s.mu.
func (s *Site) newID() uint64 {
	s.lastID++
	return s.lastID
}
