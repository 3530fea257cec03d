package federation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/storage"
)

// testSite is a real node on loopback. As its own Handler, it records what it is
// told, and fails the test if the calls are out of order.
type testSite struct {
	*Federation
	t       testing.TB
	name    string
	dir     string
	store   *storage.Store
	host    *Host
	catalog *storage.Catalog
	relays  bool

	seenMu   sync.Mutex
	links    map[string]*Link // by node
	ups      map[string]int
	atLinkUp map[string]string // the adverts that a site had then
	told     map[string]string // and at the last MembersChanged
	received map[string][][]byte
	gossiped []string
}

const anyPort = "127.0.0.1:0"

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got error %v, want one line with %q", err, part)
	}
}

var eventually = testenv.Eventually

// newSite returns a site that has its storage, and is not started.
func newSite(t testing.TB, name string) *testSite {
	s := &testSite{
		t: t, name: name, links: map[string]*Link{}, ups: map[string]int{},
		atLinkUp: map[string]string{}, told: map[string]string{}, received: map[string][][]byte{},
	}
	var err error
	s.dir = t.TempDir()
	s.store, err = storage.Open(s.dir, nil)
	testenv.Must(t, err)
	t.Cleanup(func() {
		s.stop()
		if s.store != nil {
			testenv.Must(t, s.store.Close())
		}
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
			testenv.Must(t, sites[i].Join(t.Context(), sites[i-1].invite(1)))
		}
	}
	awaitMesh(t, sites...)
	return sites
}

func awaitMesh(t testing.TB, sites ...*testSite) {
	t.Helper()
	for _, s := range sites {
		for _, other := range sites {
			eventually(t, s.name+" links to "+other.name, func() bool { return s == other || s.linkTo(other) != nil })
		}
	}
}

func (s *testSite) listen(address string) (err error) {
	s.host, err = Listen(HostConfig{Listen: address, Store: s.store})
	return err
}

func (s *testSite) openCatalog() error {
	config, err := s.host.CatalogConfig()
	if err == nil {
		ctx, cancel := context.WithTimeout(s.t.Context(), 30*time.Second)
		defer cancel()
		s.catalog, err = storage.OpenCatalog(ctx, s.store, config)
	}
	return err
}

// federate takes a node that listens as far as Run.
func (s *testSite) federate() (err error) {
	if s.catalog == nil {
		err = s.openCatalog()
	}
	if err == nil {
		s.Federation, err = Start(s.t.Context(), Config{Host: s.host, Site: s.name, Catalog: s.catalog, Handler: s, Relay: s.relays})
	}
	if err != nil {
		s.stop()
	}
	return err
}

func (s *testSite) open(address string) error {
	if err := s.listen(address); err != nil {
		return err
	}
	return s.federate()
}

func (s *testSite) start() {
	testenv.Must(s.t, s.open(anyPort))
	s.Run()
}

// stop cuts the network first, so that other nodes see what they do of a crash.
func (s *testSite) stop() {
	if s.host == nil {
		return
	}
	testenv.Must(s.t, s.host.peers.swarm.Close())
	if s.Federation != nil {
		testenv.Must(s.t, s.Close())
	}
	if s.catalog != nil {
		testenv.Must(s.t, s.catalog.Close())
	}
	testenv.Must(s.t, s.host.Close())
	s.host, s.catalog = nil, nil
	if len(s.links) > 0 {
		s.t.Errorf("%s closed with links up: %v", s.name, s.links)
	}
}

func (s *testSite) id() string {
	key, err := loadNodeKey(s.store)
	testenv.Must(s.t, err)
	return publicOf(key).peerID().String()
}

func (s *testSite) write(kind storage.Kind, name string, value []byte) {
	testenv.Must(s.t, s.catalog.Apply(s.t.Context(), storage.Change{Entry: storage.Entry{Kind: kind, Name: name, Value: value}}))
}

func (s *testSite) invite(uses int) string {
	token, err := s.Invite(s.t.Context(), Invitation{Uses: uses})
	testenv.Must(s.t, err)
	return token
}

func checkToken(token string) error {
	_, err := InspectToken(token)
	return err
}

func inspect(t *testing.T, token string) TokenInfo {
	info, err := InspectToken(token)
	testenv.Must(t, err)
	return info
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

// link returns a link to any node of a site.
func (s *testSite) link(site string) *Link {
	s.seenMu.Lock()
	defer s.seenMu.Unlock()
	for _, l := range s.links {
		if l.Site() == site {
			return l
		}
	}
	return nil
}

func (s *testSite) linkTo(other *testSite) *Link {
	id := other.id()
	return seen(s, func() *Link { return s.links[id] })
}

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
		testenv.Must(s.t, from.Publish([]byte(payload)))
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
	if s.links[l.Node()] != nil {
		s.t.Errorf("%s has two links up to %s", s.name, l.Site())
	}
	s.links[l.Node()], s.atLinkUp[l.Site()] = l, s.sees(l.Site())
	s.ups[l.Site()]++
}

func (s *testSite) Receive(l *Link, payload []byte) error {
	s.seenMu.Lock()
	defer s.seenMu.Unlock()
	if s.links[l.Node()] != l {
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
	nodes := append(s.Nodes(), s.member(l.Site()).Nodes...)
	if s.links[l.Node()] != l || slices.ContainsFunc(nodes, func(n Node) bool { return n.ID == l.Node() && n.Up }) {
		s.t.Errorf("%s lost a link to %s that was not up, or still is", s.name, l.Site())
	}
	delete(s.links, l.Node())
}

func (s *testSite) Gossip(site string, payload []byte) {
	s.seenMu.Lock()
	defer s.seenMu.Unlock()
	s.gossiped = append(s.gossiped, site+": "+string(payload))
}
