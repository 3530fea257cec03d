package storage

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

const (
	maxCommand  = 32 << 20
	maxDeletion = 1 << 20
	// A snapshot follows this many commands or bytes, which bounds both the log
	// and the time to start.
	snapshotCommands = 256
	snapshotBytes    = 16 << 20
	// trailingCommands stay in the log after a snapshot, for slow followers.
	trailingCommands = 16
)

var (
	// ErrConflict is the failure of a Change with Check. Nothing was changed.
	ErrConflict = errors.New("it was changed in the meantime")
	// ErrNoLeader is the failure to reach a majority of the site's voters in time.
	ErrNoLeader = errors.New("this node cannot reach a leader with a majority of the site's voting nodes")

	errClosed = errors.New("the catalog is closed")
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
	// Check makes this a condition instead: before the Apply, the entry must
	// have exactly Value or, with Delete, be absent.
	Check bool
}

// Catalog is a site's replicated dictionary. It is held whole in memory, and a
// read sees every Apply and Sync that has returned on this node.
type Catalog struct {
	id    string
	raft  *raft.Raft
	state *state
	disk  *raftDisk
	links *links
	peers *transport
	log   *slog.Logger

	// life ends at Close, which waits for the tasks.
	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup

	// reshaping is held through a change of nodes, and shortening through a snapshot.
	reshaping  chan struct{}
	shortening sync.Mutex
}

// Apply makes changes in order, all or none and never twice. It works on any
// node, and returns when they are on a majority's disks and can be read here.
// Together they may take 32 MiB. While this node's Store has no Room, they are
// refused unless they delete an entry and take at most 1 MiB.
//
// After 10 s without a majority (and 1 s more for each MiB), or at the end of
// ctx, it fails with ErrNoLeader, and the message says whether the changes may
// yet be made. On a site's only voter, the end of ctx does not stop changes that
// are under way.
func (c *Catalog) Apply(ctx context.Context, changes ...Change) error {
	if err := ctx.Err(); err != nil || len(changes) == 0 {
		return err
	}
	at, _ := c.state.status()
	id := rand.Uint64() | 1
	data := command{id, at.index, changes}.encode()
	if len(data) > maxCommand {
		return fmt.Errorf("the change takes %d bytes, and the catalog accepts %d MiB at once: make it in smaller parts",
			len(data), maxCommand>>20)
	}
	if err := c.room(changes, len(data)); err != nil {
		return fmt.Errorf("write to the catalog: %w", err)
	}
	answer, err := c.submit(ctx, request{op: opApply, id: id, body: data})
	if err != nil {
		return fmt.Errorf("write to the catalog: %w", err)
	}
	if n := answer.conflict; n > 0 && n <= uint64(len(changes)) {
		return fmt.Errorf("%s %s: %w", changes[n-1].Kind, changes[n-1].Name, ErrConflict)
	}
	c.shorten()
	return nil
}

// room refuses changes on a full disk, except the small deletions that may free it.
func (c *Catalog) room(changes []Change, size int) error {
	if err := c.disk.stalled(); err != nil {
		return err
	}
	if size <= maxDeletion && slices.ContainsFunc(changes, func(change Change) bool { return change.Delete && !change.Check }) {
		return nil
	}
	return c.disk.Room()
}

// Sync returns once reads here see every Apply that had returned on any node.
// It fails as Apply does. Only the first Sync after an election may write to disk.
func (c *Catalog) Sync(ctx context.Context) error {
	if _, err := c.submit(ctx, request{op: opSync}); err != nil {
		return fmt.Errorf("read the catalog: %w", err)
	}
	return nil
}

func (c *Catalog) shorten() {
	c.shortening.Lock()
	defer c.shortening.Unlock()
	if !c.state.wantsSnapshot() {
		return
	}
	if err := c.raft.Snapshot().Error(); err != nil && c.life.Err() == nil {
		c.log.Warn("cannot shorten the catalog's log", "error", err)
	}
}

// List returns copies of the entries of each kind in turn, by name, all as of one
// moment. Given no kind, it lists them all.
func (c *Catalog) List(kinds ...Kind) []Entry {
	c.state.mu.RLock()
	defer c.state.mu.RUnlock()
	if len(kinds) == 0 {
		kinds = slices.Sorted(maps.Keys(c.state.entries))
	}
	entries := []Entry{}
	for _, kind := range kinds {
		start := len(entries)
		entries = slices.Grow(entries, len(c.state.entries[kind]))
		for name, value := range c.state.entries[kind] {
			entries = append(entries, Entry{kind, name, bytes.Clone(value)})
		}
		slices.SortFunc(entries[start:], func(a, b Entry) int { return cmp.Compare(a.Name, b.Name) })
	}
	return entries
}

// Get returns a copy of an entry's value, and whether the entry exists.
func (c *Catalog) Get(kind Kind, name string) ([]byte, bool) {
	c.state.mu.RLock()
	defer c.state.mu.RUnlock()
	value, ok := c.state.entries[kind][name]
	return bytes.Clone(value), ok
}

// Changed returns a channel that is closed at the next change of entries, nodes
// or leader. Call it before reading, so as to miss none.
func (c *Catalog) Changed() <-chan struct{} { return c.state.changed.wait() }

// Version grows whenever an entry of the kind changes. It means nothing to
// another node, or after a restart.
func (c *Catalog) Version(kind Kind) uint64 {
	c.state.mu.RLock()
	defer c.state.mu.RUnlock()
	return c.state.versions[kind]
}

// Leader returns the ID of the node that this one takes to lead the site, or "".
// Two nodes may briefly each name themselves: guard a leader's writes with Check.
func (c *Catalog) Leader() string {
	_, id := c.raft.LeaderWithID()
	return string(id)
}

// Close stops the catalog and closes its Siblings. Reads go on giving its last contents.
func (c *Catalog) Close() error {
	c.end()
	// The network goes first: the disk may now drop a write, which no one must hear of.
	c.links.close()
	c.disk.close()
	var err error
	if c.raft != nil {
		err = c.raft.Shutdown().Error()
	}
	c.tasks.Wait()
	return errors.Join(err, c.peers.Close())
}
