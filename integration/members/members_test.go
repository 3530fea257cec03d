// Package members tests membership, NAT and clocks with real nodes and commands.
package members

import (
	"context"
	"encoding/json"
	"io"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

const (
	tickTable  = `CREATE TABLE tick (v BIGINT) WITH (connector = 'generator', rate = 100, share = 'all');`
	countTicks = `CREATE QUERY ticks WITH (max_lag = '1m', wait = '3s') AS SELECT window_end, COUNT(*) AS n
		FROM TUMBLE(tick, _time, INTERVAL '1' SECOND) GROUP BY window_start, window_end;`
)

// start gives a site a cluster of its own, so that it joins only as its flags say.
func start(t *testing.T, site string, flags ...string) *cluster.Node {
	t.Helper()
	n, err := clustertest.New(t).Add(t.Context(), site, flags...)
	testenv.Must(t, err)
	return n
}

func wantRefusal(t *testing.T, site, token, reason string) {
	t.Helper()
	if _, err := clustertest.New(t).Add(t.Context(), site, "--join", token); err == nil || !strings.Contains(err.Error(), reason) {
		t.Errorf("joining as %s gave %v, want %q", site, err, reason)
	}
}

func try(t *testing.T, n *cluster.Node, words ...string) (string, error) {
	output, err := exec.CommandContext(t.Context(), testenv.Binary(t), append(words, "--api", n.API)...).CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func weir(t *testing.T, n *cluster.Node, words ...string) string {
	t.Helper()
	output, err := try(t, n, words...)
	if err != nil {
		t.Fatalf("weir %s at %s: %v: %s", strings.Join(words, " "), n.Site, err, output)
	}
	return output
}

func siteAt(t *testing.T, n *cluster.Node, name string) client.Site {
	t.Helper()
	sites, err := n.Sites(t.Context())
	testenv.Must(t, err)
	if i := slices.IndexFunc(sites, func(s client.Site) bool { return s.Name == name }); i >= 0 {
		return sites[i]
	}
	return client.Site{}
}

func awaitLima(t *testing.T, n *cluster.Node, state string) {
	t.Helper()
	testenv.Eventually(t, n.Site+" has lima as "+state, func() bool { return siteAt(t, n, "lima").State == state })
}

func awaitReason(t *testing.T, n *cluster.Node, site, reason string) {
	t.Helper()
	testenv.Eventually(t, n.Site+" says of "+site+": "+reason, func() bool { return strings.Contains(siteAt(t, n, site).Reason, reason) })
}

func awaitFragments(t *testing.T, host *cluster.Node, home string, want bool) {
	t.Helper()
	testenv.Eventually(t, "the fragments of "+home+" at "+host.Site+" start or stop", func() bool {
		self, err := host.Self(t.Context())
		testenv.Must(t, err)
		return slices.ContainsFunc(self.Guests, func(g client.Guests) bool { return g.Site == home }) == want
	})
}

type window struct {
	End     time.Time `json:"window_end"`
	N       int
	SIC     float64  `json:"_sic"`
	Missing []string `json:"_missing"`
}

// awaitWindow follows the query ticks from now on, until a window fits.
func awaitWindow(t *testing.T, n *cluster.Node, fits func(window) bool) {
	t.Helper()
	awaitWindows(t, n, url.Values{"format": {"jsonl"}}, 1, fits)
}

// awaitWindows follows it until this many windows in a row fit.
func awaitWindows(t *testing.T, n *cluster.Node, options url.Values, count int, fits func(window) bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	from, to := io.Pipe()
	var tailing sync.WaitGroup
	defer tailing.Wait()
	defer cancel()
	defer func() { _ = from.Close() }()
	tailing.Go(func() { _ = to.CloseWithError(n.Tail(ctx, "ticks", options, to)) })
	var last window
	for decoder, run := json.NewDecoder(from), 0; run < count; {
		var w window
		if err := decoder.Decode(&w); err != nil {
			t.Fatalf("at %s, the last window was %+v: %v", n.Site, last, err)
		}
		if run++; !fits(w) {
			run = 0
		}
		last = w
	}
}

func awaitWhole(t *testing.T, n *cluster.Node, sites int) {
	t.Helper()
	awaitWindow(t, n, func(w window) bool { return w.N == 100*sites && w.SIC == 1 && w.Missing == nil })
}

func TestTokensAndTakenNamesAreRefusedWithAReason(t *testing.T) {
	t.Parallel()
	oslo := start(t, "oslo")
	twice, brief := weir(t, oslo, "invite", "--uses", "2"), weir(t, oslo, "invite", "--expires", "1s")
	expired := time.After(2 * time.Second)
	start(t, "lima", "--join", twice)
	wantRefusal(t, "lima", twice, "already has a site named lima")
	wantRefusal(t, "oslo", twice, "already has a site named oslo")
	altered := []byte(twice)
	if i := len(altered) / 2; altered[i] == 'a' {
		altered[i] = 'b'
	} else {
		altered[i] = 'a'
	}
	wantRefusal(t, "pune", string(altered), "cut short or altered")
	start(t, "pune", "--join", twice)
	wantRefusal(t, "kiev", twice, "already been used")
	<-expired
	wantRefusal(t, "kiev", brief, "has expired")
	if sites, err := oslo.Sites(t.Context()); len(sites) != 3 {
		t.Errorf("oslo lists %+v (%v)", sites, err)
	}
}

func TestQueriesFollowWhomASiteDealsWith(t *testing.T) {
	t.Parallel()
	oslo := start(t, "oslo")
	lima := start(t, "lima", "--join", weir(t, oslo, "invite"))
	for _, n := range []*cluster.Node{oslo, lima} {
		weir(t, n, "deploy", "-e", tickTable+countTicks)
	}
	apart := func() {
		t.Helper()
		awaitFragments(t, oslo, "lima", false)
		awaitWhole(t, oslo, 1)
		if tables := weir(t, oslo, "tables"); strings.Contains(tables, "lima") {
			t.Errorf("oslo still lists %s", tables)
		}
	}
	together := func() {
		t.Helper()
		awaitFragments(t, oslo, "lima", true)
		awaitWhole(t, oslo, 2)
	}
	together()
	weir(t, oslo, "sites", "block", "lima")
	awaitLima(t, oslo, client.Blocked)
	awaitReason(t, lima, "oslo", "has blocked this site")
	apart()
	weir(t, oslo, "sites", "unblock", "lima")
	together()

	old := lima
	lima = start(t, "lima", "--join", weir(t, oslo, "invite", "--replace", "lima"))
	awaitLima(t, old, client.Out)
	apart()
	awaitWhole(t, old, 1)
	weir(t, lima, "deploy", "-e", tickTable+countTicks)
	together()

	if output, err := try(t, lima, "sites", "remove", "oslo"); err == nil || !strings.Contains(output, "weir sites block oslo") {
		t.Errorf("removing its inviter gave %q", output)
	}
	weir(t, lima, "leave")
	awaitLima(t, oslo, "")
	apart()
	awaitFragments(t, lima, "oslo", false)

	weir(t, oslo, "policy", "set", "admit=approved")
	lima.Stop()
	testenv.Must(t, lima.Start(t.Context(), "--join", weir(t, oslo, "invite")))
	awaitLima(t, oslo, client.Pending)
	awaitReason(t, lima, "oslo", "weir sites approve lima")
	if tables := weir(t, lima, "tables"); strings.Contains(tables, "oslo") {
		t.Errorf("before it is approved, lima lists %s", tables)
	}
	weir(t, oslo, "sites", "approve", "lima")
	together()
	weir(t, oslo, "sites", "remove", "lima")
	awaitLima(t, lima, client.Out)
	apart()
}
