package site

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/internal/client"
)

// clockTolerance is how far another site's clock may be off before it is named.
const clockTolerance = 2 * time.Second

// Sites lists the federation, this site included, by name.
func (s *Site) Sites() []client.Site {
	sites := []client.Site{describeSite(federation.Member{Site: s.config.Name, Up: true, Nodes: s.federation.Nodes()})}
	if err := s.federation.Ousted(); err != nil {
		sites[0].State, sites[0].Reason = client.Out, err.Error()
	}
	for _, member := range s.federation.Members() {
		site := describeSite(member)
		if member.Relayed {
			site.Link = "relayed"
		} else if member.Up {
			site.Link = "direct"
		}
		sites = append(sites, site)
	}
	for _, o := range s.federation.Outsiders() {
		site := client.Site{Name: o.Site, State: client.Blocked, Nodes: []client.Node{}, Key: o.Key, Inviter: o.Inviter, Reason: o.Reason}
		if !o.Blocked {
			site.State, site.Reason = client.Pending, fmt.Sprintf("%s: `weir sites approve %s` lets it in", o.Reason, o.Site)
		}
		sites = append(sites, site)
	}
	slices.SortFunc(sites, func(a, b client.Site) int { return cmp.Compare(a.Name, b.Name) })
	return sites
}

func describeSite(member federation.Member) client.Site {
	site := client.Site{
		Name: member.Site, State: client.Unreachable, Key: member.Key, Inviter: member.Inviter,
		RoundTripMS: float64(member.RoundTrip.Microseconds()) / 1000, ClockOffsetMS: member.ClockOffset.Milliseconds(),
	}
	if member.Up {
		site.State = client.Up
	}
	for _, node := range member.Nodes {
		site.Nodes = append(site.Nodes, describeNode(node))
	}
	switch {
	case member.Refusal != nil:
		site.Reason = member.Refusal.Error()
	case member.Idle:
		site.Reason = "this site is managed, and has no need of a link to it"
	default:
		site.Reason = clockTrouble(member.Distance)
	}
	return site
}

// clockTrouble says how a site's clock is off, if no delay can explain it.
func clockTrouble(d federation.Distance) string {
	switch off := d.ClockOffset.Abs(); {
	case off <= clockTolerance+d.RoundTrip/2:
		return ""
	case d.ClockOffset < 0:
		return fmt.Sprintf("its clock is %.0f s behind this site's", off.Seconds())
	default:
		return fmt.Sprintf("its clock is %.0f s ahead of this site's", off.Seconds())
	}
}
