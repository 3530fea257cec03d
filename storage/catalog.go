package storage

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

const (
	maxCommand = 32 << 20
	// A snapshot follows this many commands or bytes, which bounds both the log
	// and the time to start.
	snapshotCommands = 256
	snapshotBytes    = 16 << 20
	// trailingCommands stay in the log after a snapshot, for slow followers.
	trailingCommands = 16
	electionTimeout  = time.Second
)

// Kind is a namespace of entries. Each user of a catalog declares its own.
type Kind string

// Entry is one named value of a catalog.
type Entry struct {
	Kind  Kind
	Name  string
	Value []byte
}

// Change sets an entry or, with Delete, removes it if it exists.
type Change struct {
	Entry
	Delete bool
}

// Catalog is a site's replicated dictionary. It is held whole in memory, and a
// read sees every Apply that has returned on this node.
type Catalog struct {
	raft  *raft.Raft
	state *state
	log   *slog.Logger
}

// OpenCatalog opens the catalog in s, or starts one whose only voter is nodeID.
// It returns once this node leads and has applied its log.
func OpenCatalog(ctx context.Context, s *Store, nodeID string) (*Catalog, error) {
	c := &Catalog{state: &state{entries: map[Kind]map[string][]byte{}}, log: s.log}
	err := c.start(s, raft.ServerID(nodeID))
	if err == nil {
		if err = c.lead(ctx, raft.ServerID(nodeID)); err != nil {
			err = errors.Join(err, c.Close())
		}
	}
	if _, unreadable := c.state.status(); unreadable != nil {
		err = errors.Join(unreadable, c.Close())
	}
	if err != nil {
		return nil, fmt.Errorf("open the catalog in %s: %w", s.dir, err)
	}
	return c, nil
}

// newTransport returns the way to the site's other voters, of which there are none.
func newTransport(id raft.ServerID) raft.Transport {
	_, transport := raft.NewInmemTransport(raft.ServerAddress(id))
	return transport
}

func (c *Catalog) start(s *Store, id raft.ServerID) error {
	config := raft.DefaultConfig()
	config.LocalID = id
	config.LogOutput, config.LogLevel = raftLog{s.log}, "ERROR"
	// lead shortens these.
	config.HeartbeatTimeout, config.ElectionTimeout = 2*electionTimeout, 2*electionTimeout
	config.SnapshotThreshold, config.SnapshotInterval = snapshotCommands, 30*time.Second
	config.TrailingLogs = trailingCommands

	// Only the newest snapshot is of use: the log does not reach back to an older one.
	snapshots, err := raft.NewFileSnapshotStore(s.dir, 1, raftLog{s.log})
	if err != nil {
		return err
	}
	store, transport := raftStore{s}, newTransport(id)
	if err := bootstrap(config, store, snapshots, transport); err != nil {
		return err
	}
	if err := checkReach(store, snapshots); err != nil {
		return err
	}
	c.raft, err = raft.NewRaft(config, c.state, store, store, snapshots, transport)
	return err
}

// bootstrap starts a one-voter group, unless there is a log already.
func bootstrap(config *raft.Config, store raftStore, snapshots raft.SnapshotStore, transport raft.Transport) error {
	if last, err := store.LastIndex(); err != nil || last > 0 {
		return err
	}
	// Raft writes the term and then the log. A crash between the two must not
	// leave a group without voters.
	if err := store.SetUint64([]byte("CurrentTerm"), 0); err != nil {
		return err
	}
	voters := raft.Configuration{Servers: []raft.Server{{ID: config.LocalID, Address: transport.LocalAddr()}}}
	return raft.BootstrapCluster(config, store, store, snapshots, transport, voters)
}

// checkReach refuses a log whose start no snapshot covers, on which Raft would panic.
func checkReach(store raftStore, snapshots raft.SnapshotStore) error {
	first, err := store.FirstIndex()
	if err != nil {
		return err
	}
	kept, err := snapshots.List()
	if err != nil {
		return err
	}
	if first > 1 && (len(kept) == 0 || kept[0].Index+1 < first) {
		return errors.New("its snapshot is missing: restore the whole folder from a copy")
	}
	return nil
}

func (c *Catalog) lead(ctx context.Context, id raft.ServerID) error {
	voters := c.raft.GetConfiguration()
	if err := voters.Error(); err != nil {
		return err
	}
	if !slices.ContainsFunc(voters.Configuration().Servers, func(s raft.Server) bool { return s.ID == id }) {
		return errors.New("it belongs to another node: choose another folder with --data")
	}
	// A follower whose timeout is shortened checks it at once. That spares a
	// lone voter the wait for a leader that cannot exist.
	config := c.raft.ReloadableConfig()
	config.HeartbeatTimeout, config.ElectionTimeout = electionTimeout, electionTimeout
	if err := c.raft.ReloadConfig(config); err != nil {
		return err
	}
	for !c.Leader() {
		select {
		case <-c.raft.LeaderCh():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return c.raft.Barrier(0).Error()
}

// Apply makes changes in order, all or none, and returns when they are on disk.
// Together they may take 32 MiB. Once they are under way, the end of ctx does
// not stop them, and Apply waits for the outcome.
func (c *Catalog) Apply(ctx context.Context, changes ...Change) error {
	if err := ctx.Err(); err != nil || len(changes) == 0 {
		return err
	}
	command := encodeCommand(changes)
	if len(command) > maxCommand {
		return fmt.Errorf("the change takes %d bytes, and the catalog accepts %d MiB at once: make it in smaller parts",
			len(command), maxCommand>>20)
	}
	future := c.raft.Apply(command, 0)
	err := future.Error()
	if err == nil {
		err, _ = future.Response().(error)
	}
	if err != nil {
		return fmt.Errorf("write to the catalog: %w", err)
	}
	if logged, _ := c.state.status(); logged > snapshotBytes {
		if err := c.raft.Snapshot().Error(); err != nil {
			c.log.Warn("cannot shorten the catalog's log", "error", err)
		}
	}
	return nil
}

// List returns copies of the entries of one kind, by name.
func (c *Catalog) List(kind Kind) []Entry {
	c.state.mu.RLock()
	defer c.state.mu.RUnlock()
	entries := make([]Entry, 0, len(c.state.entries[kind]))
	for name, value := range c.state.entries[kind] {
		entries = append(entries, Entry{kind, name, bytes.Clone(value)})
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Name, b.Name) })
	return entries
}

// Get returns a copy of an entry's value, and whether the entry exists.
func (c *Catalog) Get(kind Kind, name string) ([]byte, bool) {
	c.state.mu.RLock()
	defer c.state.mu.RUnlock()
	value, ok := c.state.entries[kind][name]
	return bytes.Clone(value), ok
}

// Leader reports whether this node leads its site.
func (c *Catalog) Leader() bool { return c.raft.State() == raft.Leader }

// Close stops the catalog. Reads go on giving its last contents.
func (c *Catalog) Close() error {
	if c.raft == nil {
		return nil
	}
	return c.raft.Shutdown().Error()
}
