package storage

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// Raft's own elections wait for random timers on a majority, which takes up to
// three timeouts. So the voters that miss their leader compare logs, and the
// one with the best stands at once. That only chooses a candidate and a moment:
// safety rests on Raft, whose timers take over if it fails.
const (
	raftTimeout = 800 * time.Millisecond
	// silence is how long a leader may go unheard. It sends every 80 to 160 ms.
	silence = 450 * time.Millisecond
	// pollTimeout is the wait for voters that do not answer.
	pollTimeout = 100 * time.Millisecond
	// After a connection breaks, the voters are polled quickPolls times, pollPause apart.
	quickPolls = 10
	pollPause  = 20 * time.Millisecond
)

// followLeaders passes on changes of leader.
func (c *Catalog) followLeaders(observed <-chan raft.Observation) {
	for led := false; ; {
		select {
		case <-observed:
		case <-c.life.Done():
			return
		}
		c.state.changed.raise()
		leads := c.Leader() == c.id
		if led && !leads {
			c.peers.CloseStreams() // which tells the followers
		}
		led = leads
	}
}

// watchLeader calls for an election when the leader is gone.
func (c *Catalog) watchLeader() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-c.life.Done():
			return
		case <-c.links.broken:
			leader := c.Leader()
			for n := 0; n < quickPolls && leader != "" && c.Leader() == leader && c.considerStanding(leader); n++ {
				time.Sleep(pollPause)
			}
		case <-timer.C:
			wait := silence
			if c.raft.State() == raft.Follower {
				if wait -= time.Since(c.raft.LastContact()); wait <= 0 {
					c.considerStanding("")
					wait = pollTimeout
				}
			}
			timer.Reset(wait)
		}
	}
}

// considerStanding stands if a majority has no leader and this node's log is
// its best. Voters that heard from suspect lately count as without a leader if
// suspect is down or no longer leads. It reports whether to consider it again.
func (c *Catalog) considerStanding(suspect string) bool {
	term, electorate := c.raft.CurrentTerm(), voters(c.latestNodes())
	if c.raft.State() != raft.Follower || !slices.Contains(electorate, c.id) {
		return false
	}
	asked := electorate
	if suspect != "" && !slices.Contains(asked, suspect) {
		asked = append(slices.Clone(asked), suspect)
	}
	ctx, cancel := context.WithTimeout(c.life, pollTimeout)
	defer cancel()
	var best reply
	var candidate string
	present, settled, gone := 0, false, false
	for id, status := range c.poll(ctx, asked) {
		if status.code == codeDone && status.text == id {
			return false
		}
		if id == suspect {
			gone = ctx.Err() == nil
		}
		if status.code != codeDone || !slices.Contains(electorate, id) {
			continue
		}
		present++
		settled = settled || status.text != "" && status.text != suspect
		if candidate == "" || cmp.Or(cmp.Compare(status.lastTerm, best.lastTerm), cmp.Compare(status.index, best.index), cmp.Compare(candidate, id)) > 0 {
			best, candidate = status, id
		}
	}
	if settled || c.raft.CurrentTerm() != term {
		return false
	}
	if candidate != c.id || present < majority(electorate) || suspect != "" && !gone {
		return true
	}
	c.peers.stand()
	return false
}

// status gives this node's term, the end of its log, and the leader that it still hears.
func (c *Catalog) status() reply {
	if c.disk.stalled() != nil {
		return reply{code: codeRetry}
	}
	status := reply{code: codeDone, term: c.raft.CurrentTerm(), index: c.raft.LastIndex()}
	status.lastTerm = c.disk.termAt(status.index)
	if leader := c.Leader(); leader == c.id || time.Since(c.raft.LastContact()) < silence/2 {
		status.text = leader
	}
	return status
}
