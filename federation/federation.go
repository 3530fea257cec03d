// Package federation connects a site to the other members of its federation,
// over libp2p. It carries opaque bytes, and knows nothing of queries.
//
// Membership. A site starts as the only member of a federation of its own, and
// enters another with a token from any member. A federation has at most 256
// sites. A name stays bound to the first key that a site sees with it. A peer
// that is not a member can only ask to join. Members, their addresses and
// adverts, and invitations are durable, so a restart needs nothing else.
//
// Links. Each pair of members keeps one Link, and redials when it breaks. A
// link delivers a prefix of what was sent on it, in order. What is in flight
// when it goes down is lost, and the next link starts afresh.
//
// Gossip. What a site publishes reaches those that follow it at most once,
// perhaps out of order, perhaps not at all: publish only what will be superseded.
//
// All methods are safe for concurrent use.
package federation

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/weir-stream/weir/storage"
)

var errClosed = errors.New("the node is stopping")

// Config is what Start needs. Only Log may be left out.
type Config struct {
	// Site is this site's name. It is fixed once the site knows another member.
	Site string
	// Listen is HOST:PORT. Port 0 picks a port, which a restart tries first.
	Listen  string
	Store   *storage.Store
	Catalog *storage.Catalog
	Handler Handler
	Log     *slog.Logger
}

// Handler receives a federation's events, between Run and the return of Close.
//
// LinkUp, Receive and LinkDown for one site are called in order, one at a time,
// and at most one link to a site is up. All other calls may be concurrent. A
// handler may call any method but Close, Join and Advertise, which wait for handlers.
type Handler interface {
	// MembersChanged follows a change to the members or their adverts.
	MembersChanged()
	// LinkUp is called once the site's current adverts are in Members.
	LinkUp(l *Link)
	// Receive owns payload, and must not block for long. An error closes the link.
	Receive(l *Link, payload []byte) error
	LinkDown(l *Link)
	// Gossip delivers what a followed site published. It must not modify payload.
	Gossip(site string, payload []byte)
}

// Load is a node's CPU budget and use, in cores.
type Load struct{ CPUBudget, CPUUsed float64 }

// Member is another site, as this one sees it.
type Member struct {
	Site, NodeID string
	// Up is true from just before LinkUp until just before LinkDown.
	Up bool
	// Load is the last that the site reported.
	Load Load
	// Adverts are the last that it showed this site, by name. They are shared
	// between callers, and must not be modified.
	Adverts []Advert
}

// Federation is this site's end of its federation.
type Federation struct {
	site    string
	keys    keys
	catalog *storage.Catalog
	handler Handler
	log     *slog.Logger
	host    *peerHost
	gossip  *gossip
	hellos  helloCounter

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running chan struct{} // closed by Run
	run     sync.Once
	workers sync.WaitGroup

	// writeMu is held from reading durable state until its change is both in the
	// catalog and in memory. It comes before mu, which never waits for the disk.
	writeMu sync.Mutex

	mu      sync.Mutex
	roster  roster
	remotes map[string]*remote
	adverts advertSet
	load    Load
	// progress is closed and replaced when something that await watches changes.
	progress chan struct{}
}

// remote is another member. Federation.mu guards its second group of fields.
type remote struct {
	site   string
	offers chan *greeting // links that the site has begun to open
	moved  chan struct{}  // the site has a new record
	// taking is held until the handler has heard of new adverts, so that they are
	// not acknowledged sooner. It comes before Federation.writeMu.
	taking sync.Mutex

	adverts advertSet
	load    Load
	link    *Link  // set from the handshake on
	up      bool   // the handler knows of link
	acked   uint64 // the version of this site's adverts that it took in over link
	rivaled bool   // a second key has claimed its name
}

// Start loads this site's membership and listens for peers, but deals with none
// until Run. ctx bounds only the start.
func Start(ctx context.Context, config Config) (*Federation, error) {
	if err := CheckSiteName(config.Site); err != nil {
		return nil, err
	}
	f := &Federation{
		site:     config.Site,
		catalog:  config.Catalog,
		handler:  config.Handler,
		log:      cmp.Or(config.Log, slog.New(slog.DiscardHandler)),
		running:  make(chan struct{}),
		remotes:  map[string]*remote{},
		progress: make(chan struct{}),
	}
	var err error
	if f.keys, err = loadKeys(ctx, config.Store, config.Catalog); err != nil {
		return nil, err
	}
	if f.host, err = newHost(f.keys.node); err != nil {
		return nil, err
	}
	f.ctx, f.cancel = context.WithCancel(context.WithoutCancel(ctx))
	if err := f.start(ctx, config); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *Federation) start(ctx context.Context, config Config) (err error) {
	if f.gossip, err = newGossip(f); err != nil {
		return err
	}
	f.host.SetStreamHandler(joinProtocol, f.acceptJoin)
	f.host.SetStreamHandler(linkProtocol, f.acceptLink)
	f.host.Network().SetStreamHandler(f.acceptStream)
	if err := f.host.listen(config.Listen, config.Store); err != nil {
		return err
	}
	if err := f.loadMembers(ctx); err != nil {
		return err
	}
	f.spawn(f.sweepStrangers)
	return nil
}

// Run lets the site link to members and admit newcomers. It returns at once.
func (f *Federation) Run() { f.run.Do(func() { close(f.running) }) }

// Close takes every link down, without sending what is queued, and returns after
// the last call to the Handler.
func (f *Federation) Close() error {
	f.mu.Lock()
	f.cancel()
	f.mu.Unlock()
	err := f.host.Close()
	f.workers.Wait()
	return err
}

// Address returns the HOST:PORT on which the node listens for peers.
func (f *Federation) Address() string { return f.host.address.String() }

// Members returns the other sites, by name.
func (f *Federation) Members() []Member {
	f.mu.Lock()
	defer f.mu.Unlock()
	members := make([]Member, 0, len(f.remotes))
	for site, r := range f.remotes {
		members = append(members, Member{
			Site: site, NodeID: f.roster.records[site].nodeID.String(),
			Up: r.up, Load: r.load, Adverts: r.adverts.list,
		})
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.Site, b.Site) })
	return members
}

// SetLoad sets what the links' heartbeats report from now on.
func (f *Federation) SetLoad(load Load) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.load = load.sane()
}

// sane replaces what is not a number of cores by 0.
func (l Load) sane() Load {
	cores := func(v float64) float64 {
		if v > 0 && !math.IsInf(v, 1) {
			return v
		}
		return 0
	}
	return Load{cores(l.CPUBudget), cores(l.CPUUsed)}
}

// remoteOf returns the member that a node belongs to, or nil.
func (f *Federation) remoteOf(node peer.ID) *remote {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.remotes[f.roster.sites[node]]
}

// enter makes Close wait for a call to workers.Done, unless it has begun.
func (f *Federation) enter() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ctx.Err() != nil {
		return false
	}
	f.workers.Add(1)
	return true
}

// awaitRun reports whether Run came before Close.
func (f *Federation) awaitRun() bool {
	select {
	case <-f.running:
		return true
	case <-f.ctx.Done():
		return false
	}
}

// spawn does work in a goroutine, after Run and before Close returns.
func (f *Federation) spawn(work func()) {
	if !f.enter() {
		return
	}
	go func() {
		defer f.workers.Done()
		if f.awaitRun() {
			work()
		}
	}()
}

// update makes a change under mu, and wakes await.
func (f *Federation) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	close(f.progress)
	f.progress = make(chan struct{})
}

// await reports whether done, which runs under mu, became true within limit.
func (f *Federation) await(ctx context.Context, limit time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		f.mu.Lock()
		ok, progress := done(), f.progress
		f.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return false
		case <-f.ctx.Done():
			return false
		}
	}
}

// nextVersion follows the clock where it can, so that a site that is restored
// from an old copy still supersedes what it said since.
func nextVersion(last uint64) uint64 {
	return max(last+1, uint64(max(0, time.Now().UnixMilli())))
}
