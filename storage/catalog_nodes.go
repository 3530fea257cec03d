package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"
)

const (
	maxNodes  = 256
	maxNodeID = 256
	// reachTimeout is how long a voter has to show that it is up, before a change of voters.
	reachTimeout = 3 * time.Second
)

// Node is a node of the site. All hold the catalog, and a majority of the
// voters must be up to change it.
type Node struct {
	ID    string
	Voter bool
}

// Nodes returns the site's nodes, by ID.
func (c *Catalog) Nodes() []Node {
	c.state.mu.RLock()
	defer c.state.mu.RUnlock()
	return slices.Clone(c.state.nodes)
}

// AddNode adds a node without a vote, unless the site has it already. It does
// not wait for that node. Like Promote and RemoveNode, it works on any node and
// fails as Apply does.
func (c *Catalog) AddNode(ctx context.Context, id string) error {
	return c.submitNode(ctx, opAdd, "add", id)
}

// Promote gives a node of the site a vote. It refuses if a majority of the
// voters would then be out of reach.
func (c *Catalog) Promote(ctx context.Context, id string) error {
	return c.submitNode(ctx, opPromote, "give a vote to", id)
}

// RemoveNode removes a node, if the site has it. It refuses the last voter, and
// a voter without which a majority would be out of reach.
func (c *Catalog) RemoveNode(ctx context.Context, id string) error {
	return c.submitNode(ctx, opRemove, "remove", id)
}

func (c *Catalog) submitNode(ctx context.Context, op byte, verb, id string) error {
	if _, err := c.submit(ctx, request{op: op, body: []byte(id)}); err != nil {
		return fmt.Errorf("%s node %s: %w", verb, id, err)
	}
	return nil
}

func checkID(id string) error {
	if id == "" || len(id) > maxNodeID {
		return fmt.Errorf("a node's ID must have 1 to %d bytes", maxNodeID)
	}
	return nil
}

// latestNodes includes a change that is not yet committed, as Raft's majorities do.
func (c *Catalog) latestNodes() []Node { return nodesOf(c.raft.GetConfiguration().Configuration()) }

func (c *Catalog) onlyVoter() bool { return slices.Equal(voters(c.latestNodes()), []string{c.id}) }

func find(nodes []Node, id string) (Node, bool) {
	if i := slices.IndexFunc(nodes, func(n Node) bool { return n.ID == id }); i >= 0 {
		return nodes[i], true
	}
	return Node{}, false
}

func voters(nodes []Node) (ids []string) {
	for _, node := range nodes {
		if node.Voter {
			ids = append(ids, node.ID)
		}
	}
	return ids
}

func majority(voters []string) int { return len(voters)/2 + 1 }

// reshape changes the site's nodes, on the leader.
func (c *Catalog) reshape(ctx context.Context, op byte, id string) reply {
	if err := checkID(id); err != nil {
		return refusal(err)
	}
	select {
	case c.reshaping <- struct{}{}:
		defer func() { <-c.reshaping }()
	case <-ctx.Done():
		return reply{code: codeRetry}
	}
	current := c.readIndex(ctx)
	if current.code != codeDone {
		return current
	}
	// Raft refuses the change if the nodes are no longer those of at.nodesIndex.
	at, _ := c.state.status()
	nodes := c.Nodes()
	node, listed := find(nodes, id)
	var err error
	var change func() raft.IndexFuture
	server, address := raft.ServerID(id), raft.ServerAddress(id)
	switch {
	case op == opAdd && listed, op == opPromote && node.Voter, op == opRemove && !listed:
		return reply{code: codeDone, index: at.index}
	case op == opAdd && c.links.service == nil:
		err = fmt.Errorf("node %s has no way to reach other nodes", c.id)
	case op == opAdd && len(nodes) >= maxNodes:
		err = fmt.Errorf("a site may have %d nodes: remove one first", maxNodes)
	case op == opAdd:
		change = func() raft.IndexFuture { return c.raft.AddNonvoter(server, address, at.nodesIndex, patience) }
	case !listed:
		err = fmt.Errorf("the site has no node %s: add it first", id)
	case op == opPromote:
		err = c.checkMajority(ctx, append(voters(nodes), id))
		change = func() raft.IndexFuture { return c.raft.AddVoter(server, address, at.nodesIndex, patience) }
	default:
		if node.Voter {
			err = c.checkMajority(ctx, slices.DeleteFunc(voters(nodes), func(voter string) bool { return voter == id }))
		}
		change = func() raft.IndexFuture { return c.raft.RemoveServer(server, at.nodesIndex, patience) }
	}
	if ctx.Err() != nil {
		return reply{code: codeRetry}
	}
	if err != nil {
		return refusal(err)
	}
	return awaitWrite(ctx, func() reply {
		future := change()
		if err := future.Error(); err != nil {
			return failure(err)
		}
		return reply{code: codeDone, index: future.Index()}
	})
}

// checkMajority refuses a set of voters that could not elect a leader now.
func (c *Catalog) checkMajority(ctx context.Context, voters []string) error {
	if len(voters) == 0 {
		return errors.New("it is the site's last voting node: give another node a vote first")
	}
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	missing := slices.Clone(voters)
	for id, status := range c.poll(ctx, voters) {
		if status.code == codeDone {
			missing = slices.DeleteFunc(missing, func(voter string) bool { return voter == id })
		}
		if len(voters)-len(missing) >= majority(voters) {
			return nil
		}
	}
	return fmt.Errorf("the site would need %d of its %d voting nodes, and cannot reach %s: start or remove what is missing first",
		majority(voters), len(voters), strings.Join(missing, ", "))
}
