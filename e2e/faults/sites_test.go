//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

// site is a node on a machine of its own. Its client outlasts its restarts.
type site struct {
	*client.Client
	machine
	t    *testing.T
	name string
	node *cluster.Node
	keys atomic.Int64
}

// startSites starts a site for each letter of names, and waits until all are linked.
func startSites(t *testing.T, binary, names string, flags ...string) []*site {
	t.Helper()
	if noNetwork != nil {
		testenv.Absent(t, fmt.Sprintf("cannot make network namespaces with unshare, nsenter, ip and ss: %v", noNetwork))
	}
	nodes := clustertest.NewOf(t, binary)
	var sites []*site
	for name := range strings.SplitSeq(names, "") {
		m := newMachine(t)
		api := m.address + ":7420"
		nodes.Under = m.enter
		node, err := nodes.Add(t.Context(), name, append([]string{"--api", api, "--listen", m.address + ":7421"}, flags...)...)
		testenv.Must(t, err)
		sites = append(sites, &site{Client: client.New(api), machine: m, t: t, name: name, node: node})
	}
	awaitLinks(sites...)
	return sites
}

// unless returns an error if something does not hold.
func unless(holds bool, format string, values ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, values...)
}

func awaitLinks(sites ...*site) {
	for _, s := range sites {
		for _, other := range sites {
			s.awaitState(other, client.Up)
		}
	}
}

func (s *site) awaitState(other *site, state string) {
	s.t.Helper()
	testenv.Await(s.t, func() error {
		known, err := s.Sites(s.t.Context())
		return unless(slices.ContainsFunc(known, func(k client.Site) bool { return k.Name == other.name && k.State == state }),
			"%s does not see %s as %s: %+v (%v)", s.name, other.name, state, known, err)
	})
}

// awaitTables waits until the site can read this many tables.
func (s *site) awaitTables(count int) {
	s.t.Helper()
	testenv.Await(s.t, func() error {
		tables, err := s.Tables(s.t.Context())
		return unless(len(tables) >= count, "%s has the tables %+v (%v)", s.name, tables, err)
	})
}

// cutOff parts two sites, waits until both know, and returns what mends their link.
func cutOff(a, b *site) (mend func()) {
	a.t.Helper()
	testenv.Must(a.t, byReset.part(a.machine, b.machine))
	a.awaitState(b, client.Unreachable)
	b.awaitState(a, client.Unreachable)
	return func() { testenv.Must(a.t, byReset.mend(a.machine, b.machine)) }
}

// crash kills the node, and starts it again.
func (s *site) crash() {
	s.t.Helper()
	s.node.Kill()
	testenv.Must(s.t, s.node.Start(s.t.Context()))
}

func (s *site) deploy(format string, values ...any) {
	s.t.Helper()
	deployed, err := s.Deploy(s.t.Context(), fmt.Sprintf(format, values...))
	if err != nil || slices.ContainsFunc(deployed.Warnings, func(w string) bool { return strings.Contains(w, "not yet answered") }) {
		s.t.Fatalf("deploying at %s: %v, with the warnings %q", s.name, err, deployed.Warnings)
	}
}

// post sends rows until they are acknowledged, or refused for good.
func (s *site) post(ctx context.Context, table string, rows []byte) error {
	key := fmt.Sprint(s.keys.Add(1))
	for deadline := time.Now().Add(testenv.Patience); ; time.Sleep(50 * time.Millisecond) {
		_, err := s.Post(ctx, table, key, rows)
		refusal, refused := errors.AsType[*client.Error](err)
		if err == nil || refused && refusal.Status != http.StatusServiceUnavailable || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}

func (s *site) status(query string) (client.Query, error) {
	queries, err := s.Queries(s.t.Context())
	if i := slices.IndexFunc(queries, func(q client.Query) bool { return q.Name == query }); i >= 0 {
		return queries[i], nil
	}
	return client.Query{}, errors.Join(fmt.Errorf("%s has no query %s", s.name, query), err)
}

// awaitSource returns a query's source at another site, once that is as wanted.
func (s *site) awaitSource(query string, at *site, wanted func(client.Source) bool) (source client.Source) {
	s.t.Helper()
	testenv.Await(s.t, func() error {
		q, err := s.status(query)
		i := slices.IndexFunc(q.Sources, func(source client.Source) bool { return source.Site == at.name && wanted(source) })
		if i >= 0 {
			source = q.Sources[i]
		}
		return unless(i >= 0, "the source at %s is not as wanted: %+v (%v)", at.name, q, err)
	})
	return source
}

func offered(rows int) func(client.Source) bool {
	return func(s client.Source) bool { return s.Offered == int64(rows) }
}

// awaitGuests returns what the site keeps for another, once that is as wanted.
func (s *site) awaitGuests(of *site, wanted func(client.Guests) bool) (guests client.Guests) {
	s.t.Helper()
	testenv.Await(s.t, func() error {
		self, err := s.Self(s.t.Context())
		guests = client.Guests{}
		if i := slices.IndexFunc(self.Guests, func(g client.Guests) bool { return g.Site == of.name }); i >= 0 {
			guests = self.Guests[i]
		}
		return unless(err == nil && wanted(guests), "what %s keeps for %s is not as wanted: %+v (%v)", s.name, of.name, guests, err)
	})
	return guests
}
