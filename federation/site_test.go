package federation

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-stream/weir/storage"
)

// testSite is a real site on loopback. As its own Handler, it records what it is
// told, and fails the test if the calls are out of order.
type testSite struct {
	*Federation
	t       testing.TB
	name    string
	store   *storage.Store
	catalog *storage.Catalog

	seenMu   sync.Mutex
	links    map[string]*Link
	ups      map[string]int
	atLinkUp map[string]string // the adverts that a site had then
	told     map[string]string // and at the last MembersChanged
	received map[string][][]byte
	gossiped []string
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got error %v, want one line with %q", err, part)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for began := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > 30*time.Second {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// newSite returns a site that has its storage, and is not started.
func newSite(t testing.TB, name string) *testSite {
	s := &testSite{
		t: t, name: name, links: map[string]*Link{}, ups: map[string]int{},
		atLinkUp: map[string]string{}, told: map[string]string{}, received: map[string][][]byte{},
	}
	var err error
	s.store, err = storage.Open(t.TempDir(), nil)
	must(t, err)
	id, err := NodeID(s.store)
	must(t, err)
	s.catalog, err = storage.OpenCatalog(t.Context(), s.store, storage.CatalogConfig{Node: id})
	must(t, err)
	t.Cleanup(func() {
		s.stop()
		must(t, errors.Join(s.catalog.Close(), s.store.Close()))
	})
	return s
}

func startSite(t testing.TB, name string) *testSite {
	s := newSite(t, name)
	s.start()
	return s
}

// startSites starts a federation in which each site invited the next.
func startSites(t testing.TB, names ...string) []*testSite {
	var sites []*testSite
	for i, name := range names {
		if sites = append(sites, startSite(t, name)); i > 0 {
			must(t, sites[i].Join(t.Context(), sites[i-1].invite(1)))
		}
	}
	awaitMesh(t, sites...)
	return sites
}

func awaitMesh(t testing.TB, sites ...*testSite) {
	t.Helper()
	for _, s := range sites {
		for _, other := range sites {
			eventually(t, s.name+" links to "+other.name, func() bool { return s == other || s.link(other.name) != nil })
		}
	}
}

func (s *testSite) open(listen string) error {
	f, err := Start(s.t.Context(), Config{Site: s.name, Listen: listen, Store: s.store, Catalog: s.catalog, Handler: s})
	if err == nil {
		s.Federation = f
	}
	return err
}

func (s *testSite) start() {
	must(s.t, s.open("127.0.0.1:0"))
	s.Run()
}

func (s *testSite) stop() {
	if s.Federation == nil {
		return
	}
	must(s.t, s.Close())
	if len(s.links) > 0 {
		s.t.Errorf("%s closed with links up: %v", s.name, s.links)
	}
}

func (s *testSite) invite(uses int) string {
	token, err := s.Invite(s.t.Context(), uses)
	must(s.t, err)
	return token
}

func (s *testSite) member(site string) Member {
	members := s.Members()
	if i := slices.IndexFunc(members, func(m Member) bool { return m.Site == site }); i >= 0 {
		return members[i]
	}
	return Member{}
}

// sees returns a site's adverts as "name=body name=body".
func (s *testSite) sees(site string) string {
	var words []string
	for _, advert := range s.member(site).Adverts {
		words = append(words, fmt.Sprintf("%s=%s", advert.Name, advert.Body))
	}
	return strings.Join(words, " ")
}

func seen[T any](s *testSite, get func() T) T {
	s.seenMu.Lock()
	defer s.seenMu.Unlock()
	return get()
}

func (s *testSite) link(site string) *Link { return seen(s, func() *Link { return s.links[site] }) }

func (s *testSite) linkUps(site string) int { return seen(s, func() int { return s.ups[site] }) }

func (s *testSite) awaitReceived(site string, n int) [][]byte {
	s.t.Helper()
	get := func() [][]byte { return s.received[site] }
	eventually(s.t, "the payloads arrive", func() bool { return len(seen(s, get)) >= n })
	return seen(s, get)
}

func (s *testSite) heard(message string) bool {
	return seen(s, func() bool { return slices.Contains(s.gossiped, message) })
}

// awaitGossip publishes at from, as a site does every round, until s hears it.
func (s *testSite) awaitGossip(from *testSite, payload string) {
	s.t.Helper()
	eventually(s.t, s.name+" hears "+payload, func() bool {
		must(s.t, from.Publish([]byte(payload)))
		return s.heard(from.name + ": " + payload)
	})
}

func (s *testSite) MembersChanged() {
	s.seenMu.Lock()
	defer s.seenMu.Unlock()
	for _, m := range s.Members() {
		s.told[m.Site] = s.sees(m.Site)
	}
}

func (s *testSite) LinkUp(l *Link) {
	s.seenMu.Lock()
	defer s.seenMu.Unlock()
	if s.links[l.Site()] != nil {
		s.t.Errorf("%s has two links up to %s", s.name, l.Site())
	}
	s.links[l.Site()], s.atLinkUp[l.Site()] = l, s.sees(l.Site())
	s.ups[l.Site()]++
}

func (s *testSite) Receive(l *Link, payload []byte) error {
	s.seenMu.Lock()
	defer s.seenMu.Unlock()
	if s.links[l.Site()] != l {
		s.t.Errorf("%s received on a link to %s that is not up", s.name, l.Site())
	}
	if string(payload) == "refuse this" {
		return errors.New("refused")
	}
	s.received[l.Site()] = append(s.received[l.Site()], payload)
	return nil
}

func (s *testSite) LinkDown(l *Link) {
	s.seenMu.Lock()
	defer s.seenMu.Unlock()
	if s.links[l.Site()] != l || s.member(l.Site()).Up {
		s.t.Errorf("%s lost a link to %s that was not up, or still is", s.name, l.Site())
	}
	delete(s.links, l.Site())
}

func (s *testSite) Gossip(site string, payload []byte) {
	s.seenMu.Lock()
	defer s.seenMu.Unlock()
	s.gossiped = append(s.gossiped, site+": "+string(payload))
}
