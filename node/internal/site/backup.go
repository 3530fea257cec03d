package site

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/weir-stream/weir/storage"
)

// A hold on input lapses unless it is renewed, so one whose node dies does no harm.
const (
	holdRenewal = time.Second
	holdLife    = 15 * time.Second
)

// Deployments returns a number that changes with each deployment that reaches a catalog.
func Deployments(catalog *storage.Catalog) uint64 { return catalog.Version(editionKind) }

// IsQueryUnit reports whether a unit is a query's, and not a table's.
func IsQueryUnit(name string) bool { return strings.HasPrefix(name, string(queryKind)+" ") }

// Count returns how many tables and queries a catalog's entries define.
func Count(entries []storage.Entry) (tables, queries int) {
	counts := map[kind]int{}
	for _, e := range entries {
		counts[kind(e.Kind)]++
	}
	return counts[tableKind], counts[queryKind]
}

// Adopt returns the changes that make a backup's entries those of a site whose only node has all its files.
func Adopt(node string, entries []storage.Entry) (changes []storage.Change, err error) {
	// Hosts give up a query that was deployed after the backup only on the word of a later edition.
	edition := uint64(max(1, time.Now().UnixMilli()))
	for _, e := range entries {
		if e.Kind == editionKind {
			last, _ := strconv.ParseUint(string(e.Value), 10, 64) // Only store writes it.
			edition = max(edition, last+1)
		}
	}
	for _, e := range entries {
		if k := kind(e.Kind); k != tableKind && k != viewKind && k != functionKind && k != queryKind {
			continue
		}
		r, err := decodeRecord(e)
		if err != nil {
			return nil, err
		}
		if r.Restored = edition; r.Node != "" {
			r.Node = node
		}
		if e.Value, err = json.Marshal(r); err != nil {
			return nil, err
		}
		changes = append(changes, storage.Change{Entry: e})
	}
	return append(changes, storage.Change{Entry: editionEntry(edition)}), nil
}

// HoldInput keeps every node of the site from trimming input for its age, until a
// little after ctx ends. A backup then has the rows that its queries have yet to read.
func (s *Site) HoldInput(ctx context.Context) {
	renew := func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.takeHold(s.here)
		for _, p := range s.member(s.config.Name).nodes {
			send(p.link, []byte{holdTag})
		}
	}
	renew()
	go func() {
		for tick := time.Tick(holdRenewal); ; {
			select {
			case <-tick:
				renew()
			case <-ctx.Done():
				return
			}
		}
	}()
}

// The methods below are called with s.mu held.

func (s *Site) takeHold(from *peer) {
	if from.site == s.config.Name {
		s.heldUntil = time.Now().Add(holdLife)
	}
}

// holdsInput is also true while a restored query is loading: it may be further back than its tables record.
func (s *Site) holdsInput() bool {
	for _, q := range s.homed {
		if q.Restored != 0 && !q.launched {
			return true
		}
	}
	return time.Now().Before(s.heldUntil)
}
