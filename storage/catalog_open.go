package storage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/weir-stream/weir/internal/sibling"
)

// Keys in Raft's stable store.
var (
	keyTerm = []byte("CurrentTerm")
	// keyOwner names the folder's node, and keyMember is set once the site has listed it.
	keyOwner  = []byte("Owner")
	keyMember = []byte("Member")
)

// CatalogConfig says which node opens a catalog, and how it reaches the others.
type CatalogConfig struct {
	// Node is this node's ID.
	Node string
	// Siblings connects the site's catalogs, and is nil for a node that stays
	// alone. The catalog closes it, even if it fails to open.
	Siblings sibling.Service
	// Joining makes an empty catalog wait for AddNode on another node, instead
	// of starting a site with this node as its only voter.
	Joining bool
}

// OpenCatalog opens the catalog in s. It returns once the site has a leader and
// this node has caught up with it, for which it waits until ctx ends.
func OpenCatalog(ctx context.Context, s *Store, config CatalogConfig) (*Catalog, error) {
	c := &Catalog{id: config.Node, state: newState(), disk: newRaftDisk(s), log: s.log, reshaping: make(chan struct{}, 1)}
	c.life, c.end = context.WithCancel(context.Background())
	c.links = newLinks(c.life, config, s.log)
	c.peers = newTransport(c)
	err := c.start(config)
	if err == nil {
		err = c.catchUp(ctx)
	}
	if _, unreadable := c.state.status(); unreadable != nil {
		err = unreadable
	}
	if err != nil {
		return nil, fmt.Errorf("open the catalog in %s: %w", s.dir, errors.Join(err, c.Close()))
	}
	return c, nil
}

func (c *Catalog) start(config CatalogConfig) error {
	if err := checkID(c.id); err != nil {
		return err
	}
	settings := raft.DefaultConfig()
	settings.LocalID = raft.ServerID(c.id)
	settings.LogOutput, settings.LogLevel = raftLog{c.log}, "ERROR"
	settings.HeartbeatTimeout, settings.ElectionTimeout, settings.LeaderLeaseTimeout = raftTimeout, raftTimeout, raftTimeout
	// The transport announces commits, so this only repairs a lost announcement.
	settings.CommitTimeout = 250 * time.Millisecond
	settings.SnapshotThreshold, settings.SnapshotInterval = snapshotCommands, 30*time.Second
	settings.TrailingLogs = trailingCommands
	settings.ShutdownOnRemove, settings.NoLegacyTelemetry = false, true

	snapshots, empty, err := c.disk.open()
	if err != nil {
		return err
	}
	if empty {
		if err := c.begin(settings, snapshots, config.Joining); err != nil {
			return err
		}
	}
	if c.raft, err = raft.NewRaft(settings, c.state, c.disk, c.disk, snapshots, c.peers); err != nil {
		return err
	}
	close(c.peers.ready)
	if err := c.checkPlace(config); err != nil {
		return err
	}
	leaders := make(chan raft.Observation, 1)
	c.raft.RegisterObserver(raft.NewObserver(leaders, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	}))
	c.tasks.Go(func() { c.followLeaders(leaders) })
	c.tasks.Go(func() { c.afterEachStep(c.peers.announce) })
	c.tasks.Go(func() { c.afterEachStep(c.shorten) })
	c.tasks.Go(c.watchLeader)
	c.tasks.Go(func() { c.links.serve(c.answer) })
	return nil
}

// begin claims an empty catalog and, unless it is joining, starts a one-voter group.
func (c *Catalog) begin(settings *raft.Config, snapshots raft.SnapshotStore, joining bool) error {
	store := c.disk.raftStore
	if err := store.Set(keyOwner, []byte(c.id)); err != nil || joining {
		return err
	}
	// Raft writes the term and then the log. A crash between the two must not
	// leave a group without voters.
	if err := store.SetUint64(keyTerm, 0); err != nil {
		return err
	}
	voters := raft.Configuration{Servers: []raft.Server{{ID: settings.LocalID, Address: raft.ServerAddress(c.id)}}}
	return raft.BootstrapCluster(settings, store, store, snapshots, c.peers, voters)
}

// checkPlace refuses a catalog for which this node would wait in vain.
func (c *Catalog) checkPlace(config CatalogConfig) error {
	owner, err := c.disk.Get(keyOwner)
	if err != nil {
		return err
	}
	member, err := c.disk.GetUint64(keyMember)
	if err != nil {
		return err
	}
	nodes := c.latestNodes()
	_, listed := find(nodes, c.id)
	switch {
	case string(owner) != c.id:
		return errors.New("it belongs to another node: choose another folder with --data")
	case !listed && member > 0 && !config.Joining:
		return errors.New("this node was removed from its site: choose another folder with --data")
	case config.Siblings == nil && !c.onlyVoter():
		return errors.New("it needs the site's other nodes, and this node has no way to reach them")
	}
	return nil
}

func (c *Catalog) catchUp(ctx context.Context) error {
	notice := time.AfterFunc(2*time.Second, func() {
		c.log.Info("waiting for a majority of the site's voting nodes", "voters", voters(c.latestNodes()))
	})
	defer notice.Stop()
	for {
		changed := c.Changed()
		_, err := c.submit(ctx, request{op: opSync})
		if errors.Is(err, ErrNoLeader) && ctx.Err() == nil {
			continue
		}
		if err != nil {
			return err
		}
		if _, listed := find(c.Nodes(), c.id); listed {
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if member, err := c.disk.GetUint64(keyMember); err != nil || member > 0 {
		return err
	}
	return c.disk.raftStore.SetUint64(keyMember, 1)
}

// afterEachStep calls f whenever the state has advanced, until Close.
func (c *Catalog) afterEachStep(f func()) {
	for {
		advanced := c.state.advanced.wait()
		f()
		select {
		case <-advanced:
		case <-c.life.Done():
			return
		}
	}
}
