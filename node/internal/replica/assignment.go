package replica

import (
	"fmt"
	"time"

	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/storage"
)

const (
	kindUnit storage.Kind = "replica.unit"
	// kindRun counts each node's starts.
	kindRun storage.Kind = "replica.run"
	// kindDrain marks the nodes that are to hold nothing.
	kindDrain storage.Kind = "replica.drain"

	assignmentVersion = 1
)

// condition says whether the owner's copy is the unit's data.
type condition uint8

const (
	sound condition = iota
	// gone says that the owner came back without its data, and had no backup.
	gone
	// emptying says that the data was given up, and that the owner has yet to clear its shard.
	emptying
)

// seat is one spell of a node as a unit's backup. No pairing is used twice.
type seat struct {
	node    string
	pairing uint64
}

// assignment is a unit's entry in the catalog.
type assignment struct {
	// serial rises at every change, so that no stale compare-and-set can succeed.
	serial uint64
	owner  string
	epoch  uint64
	// backup holds every commit that is done. next is being filled to replace it.
	backup, next seat
	prefer       string
	// heir is where the catalog's leader wants the unit, to even out the load.
	heir      string
	hot       bool
	condition condition
	emptied   uint64
}

func (a assignment) encode() []byte {
	data := []byte{assignmentVersion, byte(a.condition)}
	for _, n := range []uint64{a.serial, a.epoch, a.backup.pairing, a.next.pairing, a.emptied} {
		data = wire.AppendUint(data, n)
	}
	for _, node := range []string{a.owner, a.backup.node, a.next.node, a.prefer, a.heir} {
		data = wire.AppendText(data, node)
	}
	return wire.AppendBool(data, a.hot)
}

func decodeAssignment(entry storage.Entry) (assignment, error) {
	r := wire.NewReader(entry.Value)
	version := r.Byte()
	if version > assignmentVersion {
		return assignment{}, fmt.Errorf("the unit %s was placed by a newer weir: upgrade this node", entry.Name)
	}
	a := assignment{condition: condition(r.Byte())}
	for _, n := range []*uint64{&a.serial, &a.epoch, &a.backup.pairing, &a.next.pairing, &a.emptied} {
		*n = r.Uint()
	}
	for _, node := range []*string{&a.owner, &a.backup.node, &a.next.node, &a.prefer, &a.heir} {
		*node = r.Text()
	}
	a.hot = r.Bool()
	if r.Err() != nil || r.Len() > 0 || version == 0 || a.condition > emptying {
		return assignment{}, fmt.Errorf("the catalog's entry for the unit %s is damaged: drop it, or restore the site", entry.Name)
	}
	return a, nil
}

func (a assignment) entry(name string) storage.Entry {
	return storage.Entry{Kind: kindUnit, Name: name, Value: a.encode()}
}

// replace returns the changes that turn a into b, unless another has come first.
func (a assignment) replace(name string, b assignment) []storage.Change {
	b.serial = a.serial + 1
	return []storage.Change{{Entry: a.entry(name), Check: true}, {Entry: b.entry(name)}}
}

func (a assignment) mentions(node string) bool {
	return a.owner == node || a.backup.node == node || a.next.node == node
}

// seat returns a new seat for node, or none for "".
func (a assignment) seat(node string) seat {
	if node == "" {
		return seat{}
	}
	return seat{node, a.serial + 1}
}

// ownedBy gives the unit to node alone.
func (a assignment) ownedBy(node string) assignment {
	a.owner, a.epoch = node, max(a.epoch+1, uint64(time.Now().UnixMilli()))
	a.backup, a.next, a.heir = seat{}, seat{}, ""
	return a
}

// takenOver promotes the backup. The old owner's copy is kept, to be repaired.
func (a assignment) takenOver() assignment {
	b := a.ownedBy(a.backup.node)
	b.next = a.seat(a.owner)
	return b
}

// handedOver swaps the owner and the backup.
func (a assignment) handedOver() assignment {
	b := a.ownedBy(a.backup.node)
	b.backup = a.seat(a.owner)
	return b
}

// without takes node's claims as a backup away.
func (a assignment) without(node string) assignment {
	if a.backup.node == node {
		a.backup = seat{}
	}
	if a.next.node == node {
		a.next = seat{}
	}
	return a
}
