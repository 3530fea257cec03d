package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/storage"
)

const (
	kindLedger storage.Kind = "fleet.ledger"
	// Events are named by their number, and have the format of the ledger.
	kindEvent storage.Kind = "fleet.event"

	nameLedger    = "ledger"
	ledgerVersion = 1
	maxEvents     = 128
	maxReason     = 1024

	commitPatience = 5 * time.Second
)

// ledger is what the catalog holds of a site's scaling.
type ledger struct {
	Version    int    `json:"version"`
	Steward    string `json:"steward"`
	Provider   string `json:"provider"`
	Policy     string `json:"policy"`
	MinNodes   int    `json:"min_nodes"`
	MaxNodes   int    `json:"max_nodes"`
	SpareNodes int    `json:"spare_nodes"`
	Wanted     int    `json:"wanted"`
	// Workers are in the order of their slots.
	Workers []client.Worker `json:"workers"`
	// Asked counts all the workers that there have been, and Noted the events.
	Asked uint64 `json:"asked"`
	Noted uint64 `json:"noted"`

	// stored is what was read, and news the events since.
	stored []byte
	news   []client.ScalingEvent
}

func readLedger(catalog *storage.Catalog) (l ledger, err error) {
	stored, found := catalog.Get(kindLedger, nameLedger)
	if found && (json.Unmarshal(stored, &l) != nil || l.Version > ledgerVersion) {
		return ledger{}, errors.New("the site's list of workers was written by a newer weir: upgrade this one")
	}
	l.stored = stored
	return l, nil
}

func (l *ledger) note(e client.ScalingEvent) {
	e.Time, e.Reason = now(), strings.ToValidUTF8(e.Reason[:min(len(e.Reason), maxReason)], "")
	l.news = append(l.news, e)
}

func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

// commit stores the ledger and its news, unless it has changed since it was read.
func (l ledger) commit(ctx context.Context, catalog *storage.Catalog) error {
	changes := []storage.Change{{Entry: storage.Entry{Kind: kindLedger, Name: nameLedger, Value: l.stored}, Delete: l.stored == nil, Check: true}}
	for _, e := range l.news {
		value, err := json.Marshal(e)
		if err != nil {
			return err
		}
		changes = append(changes, storage.Change{Entry: eventEntry(l.Noted, value)})
		if l.Noted >= maxEvents {
			changes = append(changes, storage.Change{Entry: eventEntry(l.Noted-maxEvents, nil), Delete: true})
		}
		l.Noted++
	}
	l.Version = ledgerVersion
	value, err := json.Marshal(l)
	if err != nil || bytes.Equal(value, l.stored) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, commitPatience)
	defer cancel()
	return catalog.Apply(ctx, append(changes, storage.Change{Entry: storage.Entry{Kind: kindLedger, Name: nameLedger, Value: value}})...)
}

func eventEntry(number uint64, value []byte) storage.Entry {
	return storage.Entry{Kind: kindEvent, Name: fmt.Sprintf("%016x", number), Value: value}
}

func readEvents(catalog *storage.Catalog) []client.ScalingEvent {
	events := []client.ScalingEvent{}
	for _, entry := range catalog.List(kindEvent) {
		var e client.ScalingEvent
		if json.Unmarshal(entry.Value, &e) == nil {
			events = append(events, e)
		}
	}
	return events
}

// in returns the workers that are in one of states, lowest slot first.
func (l *ledger) in(states ...string) (workers []*client.Worker) {
	for i := range l.Workers {
		if slices.Contains(states, l.Workers[i].State) {
			workers = append(workers, &l.Workers[i])
		}
	}
	return workers
}

// freeSlot returns the lowest slot that no worker has, which is also its place among them.
func (l *ledger) freeSlot() (slot int) {
	for slot < len(l.Workers) && l.Workers[slot].Slot == slot {
		slot++
	}
	return slot
}

// add enters a new worker, and returns its name.
func (l *ledger) add(site string) string {
	l.Asked++
	w := client.Worker{Name: fmt.Sprintf("%s-worker-%d", site, l.Asked), State: client.Starting, Provider: l.Provider, Slot: l.freeSlot(), Asked: now()}
	l.Workers = slices.Insert(l.Workers, w.Slot, w)
	return w.Name
}
