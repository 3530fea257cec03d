package site

import (
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/weir-stream/weir/internal/client"
)

// Guests lists what other sites run on this node, by site.
func (s *Site) Guests() []client.Guest {
	s.mu.Lock()
	defer s.mu.Unlock()
	fragments := map[string][]client.GuestFragment{}
	for _, g := range slices.Backward(s.foreignGuests()) {
		use := g.outlet.Use()
		fragments[g.Home] = append(fragments[g.Home], client.GuestFragment{
			Query: g.queryName(), Table: g.Request.Fragment.Scan.Table, Aggregates: g.Request.Fragment.Root != nil && g.Request.Fragment.Root.Aggregate != nil,
			CutOff: g.peer == nil, Offered: use.Offered, Kept: use.Kept,
			CPUSeconds: use.CPU.Seconds(), MemoryBytes: g.footprint + use.StateBytes, BacklogBytes: use.BacklogBytes,
		})
	}
	s.listStages(fragments)
	list := []client.Guest{}
	for _, name := range slices.Sorted(maps.Keys(fragments)) {
		m, use := s.member(name), s.account(name).Use()
		list = append(list, client.Guest{
			Site: name, Node: s.config.NodeID, CPU: cores(use.Cores), MemoryBytes: m.footprint + use.StateBytes + use.QueuedBytes,
			BacklogBytes: m.backlog.Used(), HeldBy: use.Curbs.String(), Fragments: fragments[name],
		})
	}
	return list
}

// GuestLog returns what this node has admitted, refused and stopped, oldest first.
func (s *Site) GuestLog() []client.Admission { return s.admissions.List() }

// queryName stands for a query, whose real name its hosts are not told.
func (r *guestRecord) queryName() string { return strconv.FormatUint(r.Request.Query, 36) }

// record notes a decision on another site's fragment.
func (s *Site) record(r *guestRecord, verdict string, why error) {
	if r.Home == s.config.Name {
		return
	}
	entry := client.Admission{Site: r.Home, Query: r.queryName(), Table: r.Request.Fragment.Scan.Table, Verdict: verdict}
	if why != nil {
		entry.Reason = why.Error()
	}
	s.admissions.Add(entry)
}

// recordRefusal says what the guest was not told: whether the table is shared with it.
func (s *Site) recordRefusal(home string, request *fragmentRequest, why error) {
	if errors.Is(why, errNotHeld) {
		x, found := s.defined.expose(request.Fragment.Scan.Table)
		if !found {
			why = errors.New("there is no such table")
		} else if !x.named.names(home) {
			why = errors.New("the table is not shared with it")
		}
	}
	s.record(&guestRecord{Home: home, Request: *request}, client.Refused, why)
}

// expel stops a guest against its will.
func (s *Site) expel(g *guest, why error) {
	s.record(&g.guestRecord, client.Expelled, why)
	s.evict(g, why)
}

// saveAdmissions writes the log's changes. The caller does not hold s.mu.
func (s *Site) saveAdmissions() {
	if err := s.admissions.Save(); err != nil {
		s.config.Log.Warn("the log of guests cannot be saved for now", "error", err)
	}
}
