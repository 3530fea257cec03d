package federation

import (
	"context"
	"errors"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/weir-stream/weir/storage"
)

// The site's record decides which nodes it has, and the leader brings Raft into
// line. A node enters the record before Raft, and leaves it after, because only
// nodes in the record can reach each other. Every step follows from the catalog,
// so the next leader finishes what the last one began.

type step func(context.Context) error

// tendNodes takes the steps that are due.
func (f *Federation) tendNodes(ctx context.Context) error {
	for f.nextStep() != nil {
		// A new leader may not have applied its log yet.
		if err := f.catalog.Sync(ctx); err != nil {
			return err
		}
		if next := f.nextStep(); next != nil {
			if err := next(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *Federation) nextStep() step {
	if f.holdsSpareKey() {
		return f.dropSpareKey
	}
	if !f.leads() {
		return nil
	}
	// Raft's list is read first, so that it has no newcomer that the record lacks.
	// The seats come next, so that none of its nodes has left a seat and not the record.
	inRaft := f.catalog.Nodes()
	seated := seatHolders(f.catalog)
	own, err := storedRecord(f.catalog.Get(kindSelf, nameOwnRecord))
	if err != nil {
		return nil // followCatalog reports it
	}
	for _, n := range inRaft {
		if id, err := peer.Decode(n.ID); err == nil && !own.has(id) {
			return func(ctx context.Context) error { return f.catalog.RemoveNode(ctx, n.ID) }
		}
	}
	if leaving := f.catalog.List(kindLeaving); len(leaving) > 0 {
		return func(ctx context.Context) error { return f.finishRemoval(ctx, leaving[0].Name) }
	}
	var candidates []peer.ID
	nodes := f.Nodes()
	for _, listed := range own.nodes {
		id := listed.id.String()
		if !slices.ContainsFunc(inRaft, func(n storage.Node) bool { return n.ID == id }) {
			return func(ctx context.Context) error { return f.catalog.AddNode(ctx, id) }
		}
		if !slices.ContainsFunc(nodes, func(n Node) bool { return n.ID == id && n.Up }) {
			continue
		}
		if said, ok := f.host.movedTo(listed, own); ok {
			return func(ctx context.Context) error { return f.move(ctx, said) }
		}
		if f.roleOf(listed.id) == worker && !slices.Contains(seated, id) {
			candidates = append(candidates, listed.id)
		}
	}
	if len(candidates) > 0 && len(f.voters()) < maxVoters {
		return func(ctx context.Context) error { return f.promoteOne(ctx, candidates) }
	}
	return nil
}

// movedTo returns a node's card if it has told of other addresses than own lists.
func (h *Host) movedTo(listed card, own record) (card, bool) {
	said := h.cardOf(listed.id)
	return said, said.id == listed.id && h.record().sequence == own.sequence && !slices.Equal(said.addresses, listed.addresses)
}

func (f *Federation) move(ctx context.Context, c card) error {
	return f.amendRecord(ctx, func(_ *transaction, own record) (record, error) {
		if own.has(c.id) {
			own = own.with(c)
		}
		return own, nil
	})
}

func (f *Federation) finishRemoval(ctx context.Context, id string) error {
	if err := f.checkRemoval(id); err != nil {
		f.log.Warn("will not remove a node", "error", err)
		return f.transact(ctx, func(tx *transaction) error {
			tx.remove(kindLeaving, id)
			return nil
		})
	}
	if err := f.catalog.RemoveNode(ctx, id); err != nil {
		return err
	}
	node, _ := peer.Decode(id) // What is no ID is in no record.
	return f.amendRecord(ctx, func(tx *transaction, own record) (record, error) {
		tx.remove(kindLeaving, id)
		return own.without(node), nil
	})
}

// promoteOne gives a vote to the first candidate that catches up and stores the
// site's key. So every voter has the key.
func (f *Federation) promoteOne(ctx context.Context, candidates []peer.ID) (err error) {
	key := f.host.siteKey()
	if key == nil {
		return errNoSiteKey
	}
	for _, node := range candidates {
		refusal := f.request(ctx, node, requestTakeKey, encodeKey(key))
		if refusal == nil && f.leads() && len(f.voters()) < maxVoters {
			return f.catalog.Promote(ctx, node.String())
		}
		err = errors.Join(err, refusal)
	}
	return err
}

func (f *Federation) takeKey(ctx context.Context, stored []byte) error {
	f.keying.Lock()
	defer f.keying.Unlock()
	key, err := decodeKey(stored)
	if err != nil || publicOf(key) != f.host.record().key {
		return errors.New("the key is not this site's")
	}
	if err := f.catalog.Sync(ctx); err != nil {
		return err
	}
	if len(f.voters()) >= maxVoters {
		return errors.New("the site has enough voters")
	}
	return f.host.setSiteKey(key)
}

// holdsSpareKey is true of a worker whose promotion was cut short, and went to another.
func (f *Federation) holdsSpareKey() bool {
	voters := f.voters()
	return len(voters) >= maxVoters && !slices.Contains(voters, f.host.ID()) && f.host.siteKey() != nil
}

func (f *Federation) dropSpareKey(context.Context) error {
	f.keying.Lock()
	defer f.keying.Unlock()
	if !f.holdsSpareKey() {
		return nil
	}
	return f.host.setSiteKey(nil)
}
