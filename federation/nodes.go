package federation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
)

const removalPatience = 15 * time.Second

// Node is a node of some site, as this one sees it.
type Node struct {
	// ID is that of its Host.
	ID string
	// Role is "leader", "follower" or "worker". Of another site's node, it is the
	// last that was heard, or else the likeliest.
	Role string
	// Up is true from just before LinkUp until just before LinkDown, and of this node.
	Up bool
	// Load is the last that the node reported.
	Load Load
	// Address is the first HOST:PORT at which it listens for peers.
	Address string
}

type role byte

const (
	worker role = iota + 1
	follower
	leader
)

func (r role) String() string {
	return [...]string{worker: "worker", follower: "follower", leader: "leader"}[r]
}

// Nodes returns this site's nodes, this one included, in the order in which they joined.
func (f *Federation) Nodes() []Node {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.describe(f.site)
}

// describe returns a site's nodes. The caller holds mu.
func (f *Federation) describe(site string) []Node {
	cards := f.roster.records[site].nodes
	nodes := make([]Node, len(cards))
	for i, c := range cards {
		var heard pulse
		up := c.id == f.host.id
		if n := f.neighbors[c.id]; n != nil {
			heard, up = n.pulse, n.up
		} else if up {
			heard = f.pulse
		}
		switch {
		case site == f.site:
			heard.role, c.addresses = f.roleOf(c.id), f.host.addressesOf(c.id)
		case len(cards) == 1:
			heard.role = leader
		case heard.role == leader && !up, heard.role == 0 && i < maxVoters:
			heard.role = follower
		case heard.role == 0:
			heard.role = worker
		}
		nodes[i] = Node{ID: c.id.String(), Role: heard.role.String(), Up: up, Load: heard.load}
		if len(c.addresses) > 0 {
			nodes[i].Address = c.addresses[0].String()
		}
	}
	return nodes
}

func (f *Federation) leads() bool { return f.catalog.Leader() == f.host.ID() }

func (f *Federation) voters() (ids []string) {
	for _, node := range f.catalog.Nodes() {
		if node.Voter {
			ids = append(ids, node.ID)
		}
	}
	return ids
}

// roleOf returns the role of a node of this site.
func (f *Federation) roleOf(node peer.ID) role {
	switch id := node.String(); {
	case f.catalog.Leader() == id:
		return leader
	case slices.Contains(f.voters(), id):
		return follower
	}
	return worker
}

// readRole tells the links of a new role at once. It also wakes whoever awaits the catalog.
func (f *Federation) readRole() {
	now := f.roleOf(f.host.id)
	f.update(func() {
		if f.pulse.role != now {
			f.pulse.role = now
			f.tellAll(frameHeartbeat, f.pulse.encode())
		}
	})
}

func (f *Federation) isUp(id string) bool {
	return slices.ContainsFunc(f.Nodes(), func(n Node) bool { return n.ID == id && n.Up })
}

// RemoveNode takes a node out of this site for good. It can then neither link nor
// use a Service, and learns of its removal when it next reaches a sibling. A voter
// is refused if too few would be up without it. A node that removes itself does
// not wait for the end.
func (f *Federation) RemoveNode(ctx context.Context, id string) error {
	if err := f.catalog.Sync(ctx); err != nil {
		return err
	}
	node, _ := peer.Decode(id) // What is no ID is in no record.
	err := f.transact(ctx, func(tx *transaction) error {
		own, err := storedRecord(tx.get(kindSelf, nameOwnRecord))
		if err != nil {
			return err
		}
		if !own.has(node) {
			return fmt.Errorf("the site %s has no node %.60q: `weir sites` lists its nodes", f.site, id)
		}
		tx.put(kindLeaving, node.String(), []byte{formatVersion})
		return f.checkRemoval(node.String())
	})
	if err != nil || node == f.host.id {
		return err
	}
	var own record
	done := f.await(ctx, removalPatience, func() bool {
		_, leaving := f.catalog.Get(kindLeaving, node.String())
		own, _ = storedRecord(f.catalog.Get(kindSelf, nameOwnRecord))
		return !leaving && own.sequence <= f.roster.records[f.site].sequence
	})
	switch {
	case !done:
		return fmt.Errorf("node %s is not removed yet, and will be once the site has a leader: check that its other nodes are running", id)
	case own.has(node):
		return fmt.Errorf("node %s was not removed, since the leader reaches too few other voting nodes: start or remove those that are down first", id)
	}
	return nil
}

// checkRemoval refuses to leave the site without a majority of voters that are up.
func (f *Federation) checkRemoval(id string) error {
	voters := f.voters()
	if !slices.Contains(voters, id) {
		return nil
	}
	if len(voters) == 1 {
		return errors.New("the site's only voting node cannot be removed: add another node first, with `weir invite --node`")
	}
	voters = slices.DeleteFunc(voters, func(voter string) bool { return voter == id })
	if down := slices.DeleteFunc(slices.Clone(voters), f.isUp); 2*len(down) >= len(voters) {
		return fmt.Errorf("without node %s the site would have no leader, since node %s is down: start or remove that one first", id, down[0])
	}
	return nil
}
