package replica

import (
	"errors"
	"fmt"

	"github.com/weir-stream/weir/internal/shard"
)

var errCutOff = errors.New("this node is cut off from the second copy and from the rest of its site: check the network")

// unit is an assignment, and this node's part in it.
type unit struct {
	name string
	assignment
	unreadable error
	role       Role

	// held says that the store may have a shard of this name.
	held bool
	disk *disk
	// spoiled is why the local copy is of no use. It was found in the pairing spoiledIn.
	spoiled   error
	spoiledIn uint64
	// reported says that the damage was found by a reader, and that the copy can still be written.
	reported bool
	// cleared is the epoch for which an emptying unit's shard was dropped.
	cleared uint64

	// tenure is set on the owner, and intake on a backup or a next backup.
	tenure *tenure
	intake *intake
	// copy is the Role's Copy.
	copy *reader
}

// backedUp reports whether there is a backup that this node knows nothing against.
func (u *unit) backedUp() bool {
	if u.tenure != nil {
		if m := u.tenure.mirror(u.backup); m != nil && m.broken != nil {
			return false
		}
	}
	return u.backup.node != ""
}

func (k *Keeper) settleAll() {
	for _, u := range k.units {
		k.settle(u)
	}
}

// settle ends the parts that this node has lost, and begins those it has gained.
// An intake ends before a tenure begins, which is what fences the old owner.
func (k *Keeper) settle(u *unit) {
	usable := k.active && u.disk != nil && u.condition == sound
	if in := u.intake; in != nil {
		if !usable || in.epoch != u.epoch || (in.seat != u.backup && in.seat != u.next) {
			u.intake = nil
		} else if err := u.disk.trouble(); err != nil {
			u.resign(err)
		}
	}
	owns := usable && u.owner == k.node
	if t := u.tenure; t != nil && (!owns || t.epoch != u.epoch) {
		t.end()
		u.tenure = nil
	}
	if owns && u.reported && !u.backedUp() {
		// The backup went before it could take over, so this copy is all there is.
		u.spoiled, u.reported = nil, false
	}
	if owns && u.tenure == nil {
		u.tenure = newTenure(k, u)
	}
	if u.tenure != nil {
		u.tenure.settle()
	}
	if backs := usable && u.backup.node == k.node && u.spoiled == nil; backs && u.copy == nil {
		u.copy = k.newCopy(u)
	} else if !backs && u.copy != nil {
		u.copy.ended.Store(true)
		u.copy = nil
	}
	k.publish(u)
}

// spoil gives up on the local copy of a unit.
func (k *Keeper) spoil(u *unit, cause error) {
	if u.spoiled != nil {
		return
	}
	if !errors.Is(cause, shard.ErrClosed) {
		k.log.Error("this node's copy of a unit has failed", "unit", u.name, "error", cause)
	}
	u.spoiled, u.spoiledIn = cause, 0
	if u.next.node == k.node {
		u.spoiledIn = u.next.pairing
	}
	if u.tenure != nil {
		if u.backedUp() {
			cause = shard.ErrClosed
		}
		u.tenure.revoke(cause)
	}
	u.resign(cause)
	k.publish(u)
	k.stirred.raise()
}

func (k *Keeper) publish(u *unit) {
	role := Role{Owner: u.owner, Backup: u.backup.node, Epoch: u.epoch, Emptied: u.emptied}
	if t := u.tenure; t != nil && t.lease != nil && t.lease.err == nil {
		role.Shard = t.lease
	}
	if u.copy != nil {
		role.Copy = u.copy
	}
	// An error that reads the same is no change.
	if role.Err = k.obstacle(u); role.Err != nil && u.role.Err != nil && role.Err.Error() == u.role.Err.Error() {
		role.Err = u.role.Err
	}
	if role != u.role {
		u.role = role
		k.announce()
	}
}

// obstacle says why a unit cannot run.
func (k *Keeper) obstacle(u *unit) error {
	switch {
	case u.unreadable != nil:
		return u.unreadable
	case u.condition == gone:
		return fmt.Errorf("its only copy was on the node %s, which came back without it: drop it, or remove that node by force to start it empty", u.owner)
	case u.owner == k.node && u.spoiled != nil && (!u.backedUp() || k.down(u.backup.node)):
		return fmt.Errorf("its copy on the node %s has failed, and no other is at hand: %w", u.owner, u.spoiled)
	case u.tenure != nil && u.tenure.cutOff:
		return errCutOff
	case !k.down(u.owner):
		return nil
	case u.backup.node != "" && k.down(u.backup.node):
		return fmt.Errorf("its copies are on the nodes %s and %s, which are both down: start one of them", u.owner, u.backup.node)
	case u.backup.node != "":
		return nil
	case k.peers[u.owner] == nil:
		return fmt.Errorf("its only copy was on the node %s, which was removed: drop it, and create it again", u.owner)
	}
	return fmt.Errorf("its only copy is on the node %s, which is down: start that node, or remove it by force to start empty", u.owner)
}
