// Package federation connects a site to the other members of its federation,
// over libp2p. It carries opaque bytes, and knows nothing of queries.
//
// Membership. A site starts as the only member of a federation of its own, and
// enters another with a token from any member. A federation has at most 256
// sites. A name is bound to one key, until that site leaves, or is removed or
// replaced by a site through which it joined. Each site decides which members it
// deals with, and tells the rest only that it does not; any other peer can only
// ask to join. Members, their addresses and adverts, decisions and invitations
// are durable, so a restart needs nothing else.
//
// Sites. A site has at most 64 nodes, which its record lists. The first three that
// did not come with a worker's token are voters, and hold the site's key. Any voter
// can admit a site or a node. A node starts in steps: Listen, JoinSite if it has a
// node's token, the catalog, Start, Run.
//
// The catalog. What is learned from other sites takes effect at once, and is
// stored in the background. Links and gossip never wait for the catalog.
//
// Links. Each pair of nodes keeps one Link, within a site too, and redials when
// it breaks, unless SetHub says that a site needs few. A link delivers a prefix of
// what was sent on it, in order. What is in flight when it goes down is lost, and
// the next link starts afresh. A link between sites goes through a member that
// relays until there is a direct way. A site that sends what is malformed, or far
// too much, is refused for a while.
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
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/relay"

	"github.com/weir-stream/weir/storage"
)

const (
	choreRetry   = 250 * time.Millisecond
	choreWarning = 4 // failures in a row
)

var errClosed = errors.New("the node is stopping")

// Config is what Start needs. Only Relay and Log may be left out.
type Config struct {
	Host *Host
	// Site is this site's name. It is fixed once the site knows another site or node.
	Site string
	// Catalog must have been opened with the Host's CatalogConfig.
	Catalog *storage.Catalog
	Handler Handler
	// Relay has this node carry links between members that cannot reach each other.
	Relay bool
	Log   *slog.Logger
}

// Handler receives a federation's events, between Run and the return of Close.
//
// LinkUp, Receive and LinkDown for one node are called in order, one at a time,
// and at most one link to a node is up. All other calls may be concurrent. A
// handler may call any method but Close, Advertise and those that take a
// context, which wait for handlers.
type Handler interface {
	// MembersChanged follows a change to the members, their adverts, or the nodes of any site.
	MembersChanged()
	// LinkUp is called once the site's current adverts are in Members.
	LinkUp(l *Link)
	// Receive owns payload, and must not block for long. An error closes the
	// link, and counts against another site as in Penalize.
	Receive(l *Link, payload []byte) error
	// LinkDown is the last call for l. What was sent on it may not have arrived.
	LinkDown(l *Link)
	// Gossip delivers what a followed site published. It must not modify payload.
	Gossip(site string, payload []byte)
}

// Load is a node's CPU budget and use, in cores.
type Load struct{ CPUBudget, CPUUsed float64 }

// Member is another site that this one deals with.
type Member struct {
	Site string
	// Key is its public key, in hex. A name gets another when its site is replaced.
	Key string
	// Inviter is the site that admitted it, and "" for the founder.
	Inviter string
	// Up is true while any of its nodes is.
	Up bool
	// Idle says that this site has a hub, and no reason to dial it.
	Idle bool
	// Nodes are in the order in which they joined.
	Nodes []Node
	// Adverts are the last that it showed this site, by name. They are shared
	// between callers, and must not be modified.
	Adverts []Advert
	// Relayed is true while a link to it goes through another member.
	Relayed bool
	// Distance has the round trip to its nearest node, and the offset of its worst clock.
	Distance
	// Refusal says why it is not up, if either site refuses the other: this one for
	// an offence, or that one because it has blocked this one or has yet to approve it.
	Refusal error
}

// Federation is this node's end of its site's federation.
type Federation struct {
	site    string
	host    *Host
	catalog *storage.Catalog
	handler Handler
	log     *slog.Logger
	gossip  *gossip
	relay   *relay.Relay // nil unless this node relays
	puncher puncher
	hellos  helloCounter
	// displaced holds the sites whose old nodes are known to have outlived a restore.
	displaced sync.Map

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running chan struct{} // closed by Run
	run     sync.Once
	workers sync.WaitGroup

	// These wake the chores: showAdverts, save, tendNodes and spread.
	advertsChanged, unsaved, nodesChanged, rumours chan struct{}

	// These are held across writes to the catalog, so no link takes them.
	advertising, admitting, keying sync.Mutex
	reading                        catalogReading
	// rostering is held from reading the roster until it is replaced. It comes before mu.
	rostering sync.Mutex

	mu        sync.Mutex
	roster    roster
	unspread  map[publicKey]bool
	terms     terms
	remotes   map[string]*remote
	neighbors map[peer.ID]*neighbor
	adverts   advertSet
	pulse     pulse
	hub       hubbing
	// progress is closed and replaced when something that await watches changes.
	progress chan struct{}
}

// Start loads this site's membership, but deals with no other site until Run. ctx bounds only the start.
func Start(ctx context.Context, config Config) (*Federation, error) {
	if err := CheckSiteName(config.Site); err != nil {
		return nil, err
	}
	f := &Federation{
		site:           config.Site,
		host:           config.Host,
		catalog:        config.Catalog,
		handler:        config.Handler,
		log:            cmp.Or(config.Log, slog.New(slog.DiscardHandler)),
		running:        make(chan struct{}),
		advertsChanged: make(chan struct{}, 1),
		unsaved:        make(chan struct{}, 1),
		nodesChanged:   make(chan struct{}, 1),
		rumours:        make(chan struct{}, 1),
		unspread:       map[publicKey]bool{},
		remotes:        map[string]*remote{},
		neighbors:      map[peer.ID]*neighbor{},
		progress:       make(chan struct{}),
	}
	f.ctx, f.cancel = context.WithCancel(context.WithoutCancel(ctx))
	if err := f.start(ctx, config.Relay); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *Federation) start(ctx context.Context, relays bool) (err error) {
	if err := f.establish(ctx); err != nil {
		return err
	}
	if f.gossip, err = newGossip(f); err != nil {
		return err
	}
	if err := cmp.Or(f.startRelaying(relays), f.readCatalog()); err != nil {
		return err
	}
	f.spawn(f.followCatalog)
	f.keepDoing(f.advertsChanged, "show this site's adverts", f.showAdverts)
	f.keepDoing(f.unsaved, "store what other sites said", f.saveInTurn)
	f.keepDoing(f.nodesChanged, "update this site's nodes", f.tendNodes)
	f.keepDoing(f.rumours, "pass on what other sites said", f.spread)
	return nil
}

// Run lets the node link to others and admit newcomers. It returns at once.
func (f *Federation) Run() {
	f.run.Do(func() {
		close(f.running)
		f.host.federation.Store(f)
	})
}

// Close takes every link down, without sending what is queued, and returns after
// the last call to the Handler. It leaves the Host and its services open.
func (f *Federation) Close() error {
	f.mu.Lock()
	f.cancel()
	f.mu.Unlock()
	f.workers.Wait()
	// Neither can fail to close.
	if f.relay != nil {
		_ = f.relay.Close()
	}
	if f.puncher.service != nil {
		_ = f.puncher.service.Close()
	}
	if f.catalog.Leader() != "" {
		// What is not stored is learned again from the next links.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = f.save(ctx)
	}
	return nil
}

// Members returns the other sites that this one deals with, by name.
func (f *Federation) Members() []Member {
	f.mu.Lock()
	defer f.mu.Unlock()
	members := make([]Member, 0, len(f.remotes))
	for site, r := range f.remotes {
		nodes := f.describe(site)
		up := slices.ContainsFunc(nodes, func(n Node) bool { return n.Up })
		m := Member{Site: site, Up: up, Nodes: nodes, Adverts: r.adverts.list, Distance: f.distanceTo(site)}
		m.Idle = !up && slices.ContainsFunc(f.nodesOf(site), func(n *neighbor) bool { return n.idle })
		m.Key, m.Inviter, m.Relayed = r.key.String(), f.roster.inviterOf(f.roster.records[site]), f.relayedTo(site)
		if time.Now().Before(r.penalty.until) {
			m.Refusal = fmt.Errorf("it is refused for a while: %.200w", r.penalty.reason)
		} else if !up {
			m.Refusal = r.rebuff.explain(f.site)
		}
		members = append(members, m)
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.Site, b.Site) })
	return members
}

// SetLoad sets what the links' heartbeats report from now on.
func (f *Federation) SetLoad(load Load) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pulse.load = load.sane()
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

// membersChanged tells the handler, unless Run is yet to come or Close has begun.
func (f *Federation) membersChanged() {
	select {
	case <-f.running:
		if f.ctx.Err() == nil {
			f.handler.MembersChanged()
		}
	default:
	}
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

// keepDoing does a chore whenever it is woken, and again soon after it fails.
func (f *Federation) keepDoing(wake <-chan struct{}, what string, chore func(context.Context) error) {
	f.spawn(func() {
		var retry <-chan time.Time
		for failures := 0; ; {
			select {
			case <-wake:
			case <-retry:
			case <-f.ctx.Done():
				return
			}
			err := chore(f.ctx)
			if err == nil {
				retry, failures = nil, 0
				continue
			}
			retry = time.After(choreRetry)
			if failures++; failures == choreWarning && f.ctx.Err() == nil {
				f.log.Warn("cannot "+what+" yet, and will keep trying", "error", err)
			}
		}
	})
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
