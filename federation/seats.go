package federation

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/storage"
)

// seat is a place in the site for one worker that never gets a vote. Its holder
// changes only together with the site's record.
type seat struct {
	name string
	// holder is the last node that took it, or "".
	holder string
}

func (s seat) encode() []byte {
	return wire.AppendText(wire.AppendText([]byte{formatVersion}, s.name), s.holder)
}

func decodeSeat(data []byte) (s seat, err error) {
	err = decodeVersioned(data, func(r reader) { s = seat{r.Text(), r.Text()} })
	return s, err
}

// InviteWorker makes a seat for one node that will never vote, and returns its
// token. The token works until DismissWorker, so that a worker can come back with
// an empty folder: it then replaces the seat's last holder, unless that is up.
func (f *Federation) InviteWorker(ctx context.Context, name string) (string, error) {
	t := token{forWorker: true}
	_, _ = rand.Read(t.secret[:]) // never fails
	if _, taken := Workers(f.catalog)[name]; taken {
		return "", fmt.Errorf("the site already has a worker named %s: choose another name", name)
	}
	err := f.transact(ctx, func(tx *transaction) error {
		tx.put(kindSeat, t.secret.name(), seat{name: name}.encode())
		return nil
	})
	if err != nil {
		return "", err
	}
	return f.addressed(t, kindNodeInvitation)
}

// DismissWorker voids a worker's token and takes its node out of the site, if
// there is such a worker. Only a voter can do it.
func (f *Federation) DismissWorker(ctx context.Context, name string) error {
	if err := f.catalog.Sync(ctx); err != nil {
		return err
	}
	for _, entry := range f.catalog.List(kindSeat) {
		if s, err := decodeSeat(entry.Value); err != nil || s.name != name {
			continue
		}
		err := f.amendRecord(ctx, func(tx *transaction, own record) (record, error) {
			stored, _ := tx.get(kindSeat, entry.Name)
			tx.remove(kindSeat, entry.Name)
			return own.withoutHolder(stored), nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r record) withoutHolder(storedSeat []byte) record {
	s, _ := decodeSeat(storedSeat) // What is no seat has no holder,
	id, _ := peer.Decode(s.holder) // and what is no ID is in no record.
	return r.without(id)
}

// Workers returns the seats that InviteWorker made, each with the ID of the last node to take it, or "".
func Workers(catalog *storage.Catalog) map[string]string {
	holders := map[string]string{}
	for _, entry := range catalog.List(kindSeat) {
		if s, err := decodeSeat(entry.Value); err == nil {
			holders[s.name] = s.holder
		}
	}
	return holders
}

// Lasting reports whether a node that the catalog has listed is still of the
// site, and did not come with a token from InviteWorker.
func Lasting(catalog *storage.Catalog, node string) bool {
	// The seats are read first, since a holder leaves its seat and the record in one step.
	if slices.Contains(seatHolders(catalog), node) {
		return false
	}
	own, err := storedRecord(catalog.Get(kindSelf, nameOwnRecord))
	id, _ := peer.Decode(node) // What is no ID is in no record.
	return err == nil && own.has(id)
}

func seatHolders(catalog *storage.Catalog) (holders []string) {
	for _, holder := range Workers(catalog) {
		holders = append(holders, holder)
	}
	return holders
}

// takeSeat gives a seat to node, and returns the record without its last holder.
func (f *Federation) takeSeat(tx *transaction, own record, s secret, node peer.ID) (record, verdict) {
	stored, _ := tx.get(kindSeat, s.name())
	taken, err := decodeSeat(stored)
	switch {
	case err != nil:
		return own, refusedUnknown
	case f.isUp(taken.holder):
		return own, refusedUsed
	}
	tx.put(kindSeat, s.name(), seat{taken.name, node.String()}.encode())
	return own.withoutHolder(stored), admitted
}
