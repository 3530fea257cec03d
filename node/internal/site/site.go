// Package site decides what runs on a node: its share of its own site's tables
// and queries, and the fragments that it hosts for other sites.
//
// A deployment is planned against a draft, and stored in the catalog whole or not
// at all. Every node follows the catalog, and runs the tables and queries that it
// owns. That one path covers deployment, restart and failover.
//
// A query's home is the authority on its fragments: whenever tables, members or
// links change, it opens and closes edges until they match what the query should
// read. A fragment on live input reads on while it has no edge, and its output is
// kept until the home has saved it, or says that the query is gone.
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
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/internal/policy"
	"github.com/weir-stream/weir/node/internal/admissions"
	"github.com/weir-stream/weir/node/internal/connector"
	"github.com/weir-stream/weir/node/internal/replica"
	"github.com/weir-stream/weir/node/internal/results"
	"github.com/weir-stream/weir/node/internal/runtime"
	"github.com/weir-stream/weir/shedding"
	"github.com/weir-stream/weir/storage"
)

// Config describes one node of a site.
type Config struct {
	Name, NodeID string
	Cores        float64
	MemoryBytes  int64
	Shedder      string
	Floor        float64
	// Cloud and Watts are for placement. Watts is what one busy core draws, or 0.
	Cloud bool
	Watts float64
	Files connector.Env
	// BacklogBytes limits the output that is kept for each site.
	BacklogBytes int64
	// ModuleCache is a folder for the machine code of modules, or "".
	ModuleCache string
	// DiskBytes is the size of the node's disk, if that is known, and Settings keeps its log of guests.
	DiskBytes int64
	Settings  admissions.Store
	// Catalog and Keeper may both be nil, and nothing is then stored.
	Catalog *storage.Catalog
	Keeper  *replica.Keeper
	Tracer  trace.Tracer
	Log     *slog.Logger
}

// Site is a running site.
type Site struct {
	config     Config
	engine     *runtime.Engine
	controller *runtime.Controller
	results    results.Pool
	admissions *admissions.Log
	// federation is set once, by Start, and may stay nil.
	federation *federation.Federation
	// policy changes only under following, and is nil until the catalog has one.
	policy atomic.Pointer[policy.Policy]

	started time.Time
	// natives is the digest of the functions that are built in.
	natives string
	// ctx ends at Close.
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	// tablesChanged says that the adverts may be out of date.
	tablesChanged chan struct{}

	// deploying and advertising each let one through at a time.
	deploying, advertising sync.Mutex
	// following is held while the node catches up with the catalog, and comes before mu.
	following sync.Mutex
	loaded    bool
	standbys  map[uint64]*standby

	mu      sync.Mutex
	shedder string
	// defined is the catalog's edition at this version. All three change only under following too.
	defined          definitions
	edition, version uint64
	// owners has, by ID, the other node that each query last ran on.
	owners map[uint64]string
	// draft is the deployment that is being stored, and traced its context.
	draft  definitions
	traced context.Context
	// homed holds the queries that run here, by folded name, and held the tables, by ID.
	homed map[string]*homedQuery
	held  map[uint64]*holding
	// members holds the sites by name, and peers the linked nodes. here is this node.
	members map[string]*member
	peers   map[*federation.Link]*peer
	here    *peer
	// homes says where each guest's query runs, and is nil when that is to be worked out again.
	homes      map[runtime.QueryKey]*peer
	orphansDue bool
	// settling takes the siblings' answers to deployments.
	settling map[uint64]chan settlement
	// modules are those that this node has, and arrivingModules those of the edition that it is taking in.
	modules         map[moduleKey]*heldModule
	arrivingModules []string
	// heldUntil is when the hold of a backup on input lapses.
	heldUntil time.Time
	placing   placing
	// lastID numbers edges and requests.
	lastID uint64
}

// New returns a site with nothing on it.
func New(config Config) (*Site, error) {
	shedder, err := shedding.NewPolicy(config.Shedder)
	if err != nil {
		return nil, err
	}
	s := &Site{
		config:        config,
		results:       results.Pool{Limit: config.MemoryBytes / 8},
		started:       time.Now(),
		tablesChanged: make(chan struct{}, 1),
		natives:       nativesDigest(),
		modules:       map[moduleKey]*heldModule{},
		standbys:      map[uint64]*standby{},
		shedder:       config.Shedder,
		defined:       definitions{},
		homed:         map[string]*homedQuery{},
		held:          map[uint64]*holding{},
		members:       map[string]*member{},
		peers:         map[*federation.Link]*peer{},
		here:          newPeer(config.Name, config.NodeID, nil),
		settling:      map[uint64]chan settlement{},
	}
	if s.admissions, err = admissions.Open(config.Settings, config.NodeID); err != nil {
		return nil, err
	}
	// The other half of the memory is room for the garbage collector, blocks and edges.
	s.engine = runtime.New(runtime.Config{Site: config.Name, Cores: config.Cores, StateBytes: config.MemoryBytes / 2, Tables: s.tableFor, Tracer: config.Tracer})
	s.controller = s.engine.NewController(shedder, config.Floor)
	s.limitGuests()
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s, nil
}

// Start brings back what the catalog holds, and begins the shedding rounds. The
// federation, which may be nil, must not call the site before Start returns.
func (s *Site) Start(f *federation.Federation) error {
	if s.federation = f; f != nil {
		f.SetLoad(federation.Load{CPUBudget: s.config.Cores})
		s.MembersChanged()
		if err := s.follow(); err != nil {
			return err
		}
		s.running.Go(s.watch)
		s.running.Go(s.keepAdvertised)
	}
	s.running.Go(func() {
		ticker := time.NewTicker(runtime.RoundPeriod)
		defer ticker.Stop()
		for tick := uint64(0); ; tick++ {
			select {
			case <-ticker.C:
				s.round(tick)
				s.keepHouse(tick)
			case <-s.ctx.Done():
				return
			}
		}
	})
	return nil
}

// Close stops everything. What a query had not saved, it does again when it next starts.
func (s *Site) Close() {
	s.stop()
	s.following.Lock()
	defer s.following.Unlock()
	s.mu.Lock()
	queries := slices.Collect(maps.Values(s.homed))
	s.mu.Unlock()
	s.halt(queries, errStopping)
	s.tendStandbys(nil)
	s.mu.Lock()
	for _, h := range s.held {
		s.release(h)
	}
	s.mu.Unlock()
	s.running.Wait()
	s.engine.Close()
	s.saveAdmissions()
}

// keepHouse does, every so many rounds, what no event calls for.
func (s *Site) keepHouse(tick uint64) {
	const tables, logs, retries = 4, 8, 32
	if s.federation == nil || tick%tables != 0 {
		return
	}
	var tidy []*results.Log
	s.mu.Lock()
	s.tendTables()
	s.tendPlacement()
	if tick%retries == 0 {
		s.callHomes()
		s.reconcile(s.ctx)
	}
	if s.orphansDue || tick%retries == 0 {
		s.orphansDue = false
		s.askAfterOrphans()
	}
	if tick%logs == 0 {
		for _, q := range s.homed {
			if q.launched {
				tidy = append(tidy, q.log)
			}
		}
	}
	s.mu.Unlock()
	s.saveAdmissions()
	for _, log := range tidy {
		log.Tidy(time.Now())
	}
	if tick%(4*retries) == 0 {
		s.sweepModules()
	}
}

// SetShedder changes the shedding policy.
func (s *Site) SetShedder(name string) error {
	shedder, err := shedding.NewPolicy(name)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shedder = name
	s.controller.SetPolicy(shedder)
	return nil
}

// newID returns a number that this process has not used. The caller holds s.mu.
func (s *Site) newID() uint64 {
	s.lastID++
	return s.lastID
}
