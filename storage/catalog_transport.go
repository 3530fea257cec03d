package storage

import (
	"errors"
	"os"
	"sync"

	"github.com/hashicorp/raft"
)

// pooled is how many idle streams Raft keeps to a node: for heartbeats, entries and commits.
const pooled = 3

// transport is Raft's network transport, made prompt. It tells followers of a
// commit at once, keeps Raft from backing off from a node that is down, and
// lets this node stand for election.
type transport struct {
	*raft.NetworkTransport
	catalog *Catalog
	// ready is closed once the catalog has its Raft.
	ready chan struct{}
	inbox chan raft.RPC

	mu        sync.Mutex
	term      uint64
	followers map[raft.ServerID]*follower // of term
}

type follower struct {
	// heard is raised by an answer to a heartbeat.
	heard signal
	// matched is an empty request that follows the last entry the node is known to hold.
	matched raft.AppendEntriesRequest
	// told is the highest commit index that was sent.
	told    uint64
	telling bool
}

func newTransport(c *Catalog) *transport {
	// The streams keep their own deadlines.
	t := &transport{
		NetworkTransport: raft.NewNetworkTransport(c.links, pooled, 0, raftLog{c.log}),
		catalog:          c, ready: make(chan struct{}), inbox: make(chan raft.RPC),
	}
	c.tasks.Go(func() {
		for {
			select {
			case rpc := <-t.NetworkTransport.Consumer():
				t.deliver(rpc)
			case <-c.life.Done():
				return
			}
		}
	})
	return t
}

func (t *transport) Consumer() <-chan raft.RPC { return t.inbox }

func (t *transport) deliver(rpc raft.RPC) {
	select {
	case t.inbox <- rpc:
	case <-t.catalog.life.Done():
	}
}

// stand starts an election, as if the leader had handed over to this node.
func (t *transport) stand() {
	t.deliver(raft.RPC{
		Command:  &raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}},
		RespChan: make(chan raft.RPCResponse, 1),
	})
}

// pastStale repeats a call that may have failed on a pooled stream to a node that has since restarted.
func pastStale(call func() error) error {
	for n := 0; ; n++ {
		err := call()
		if err == nil || n == pooled || errors.Is(err, errUnreachable) || errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
}

func (t *transport) RequestVote(id raft.ServerID, to raft.ServerAddress, r *raft.RequestVoteRequest, answer *raft.RequestVoteResponse) error {
	return pastStale(func() error { return t.NetworkTransport.RequestVote(id, to, r, answer) })
}

func (t *transport) RequestPreVote(id raft.ServerID, to raft.ServerAddress, r *raft.RequestPreVoteRequest, answer *raft.RequestPreVoteResponse) error {
	return pastStale(func() error { return t.NetworkTransport.RequestPreVote(id, to, r, answer) })
}

// AppendEntriesPipeline declines, so that all entries pass through AppendEntries.
func (*transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (t *transport) AppendEntries(id raft.ServerID, to raft.ServerAddress, r *raft.AppendEntriesRequest, answer *raft.AppendEntriesResponse) error {
	<-t.ready
	// A leader that cannot write falls silent, so that another takes over.
	if err := t.catalog.disk.stalled(); err != nil {
		return err
	}
	f := t.follower(id, r.Term)
	send := func() error { return t.NetworkTransport.AppendEntries(id, to, r, answer) }
	if r.PrevLogEntry == 0 && len(r.Entries) == 0 {
		err := pastStale(send)
		if err == nil {
			f.heard.raise()
		}
		return err
	}
	matched := trim(r)
	err := pastStale(send)
	// Each failure that Raft sees doubles its pause, up to 10 s.
	if err != nil && t.awaitReturn(id, f, r.Term) {
		err = pastStale(send)
	}
	if err == nil && answer.Success {
		t.mu.Lock()
		f.matched, f.told = matched, max(f.told, r.LeaderCommitIndex)
		t.mu.Unlock()
		t.announce()
	}
	return err
}

// trim bounds the size of r, and returns the empty request that would follow it.
func trim(r *raft.AppendEntriesRequest) raft.AppendEntriesRequest {
	next, size := *r, 0
	for n, entry := range r.Entries {
		if size += len(entry.Data); n > 0 && size > maxCommand {
			r.Entries = r.Entries[:n]
			break
		}
		next.PrevLogEntry, next.PrevLogTerm = entry.Index, entry.Term
	}
	// A follower would commit entries of its own beyond those that r vouches for.
	r.LeaderCommitIndex = min(r.LeaderCommitIndex, next.PrevLogEntry)
	next.Entries = nil
	return next
}

func (t *transport) follower(id raft.ServerID, term uint64) *follower {
	t.mu.Lock()
	defer t.mu.Unlock()
	if term < t.term {
		return &follower{}
	}
	if term > t.term {
		t.term, t.followers = term, map[raft.ServerID]*follower{}
	}
	if t.followers[id] == nil {
		t.followers[id] = &follower{}
	}
	return t.followers[id]
}

// awaitReturn reports whether a node answered a heartbeat while this one still led it.
func (t *transport) awaitReturn(id raft.ServerID, f *follower, term uint64) bool {
	c, heard := t.catalog, f.heard.wait()
	for {
		changed := c.Changed()
		if _, listed := find(c.latestNodes(), string(id)); !listed || !c.leads(term) {
			return false
		}
		select {
		case <-heard:
			return true
		case <-changed:
		case <-c.life.Done():
			return false
		}
	}
}

// announce tells each follower how much of what it holds is committed. Raft
// would leave that to the next entry, or to a timer.
func (t *transport) announce() {
	t.mu.Lock()
	defer t.mu.Unlock()
	committed := t.catalog.raft.CommitIndex()
	if t.catalog.raft.CurrentTerm() != t.term {
		return
	}
	for id, f := range t.followers {
		r := f.matched
		if r.LeaderCommitIndex = min(committed, r.PrevLogEntry); f.telling || r.LeaderCommitIndex <= f.told {
			continue
		}
		f.told, f.telling = r.LeaderCommitIndex, true
		go func() {
			_ = t.NetworkTransport.AppendEntries(id, raft.ServerAddress(id), &r, &raft.AppendEntriesResponse{})
			t.mu.Lock()
			f.telling = false
			t.mu.Unlock()
			t.announce()
		}()
	}
}
