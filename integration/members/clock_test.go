package members

import (
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

func TestClocksAMinuteOffAreNamedAndStallNothing(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Skip("the clock can be set off only on linux/amd64")
	}
	skewed := filepath.Join(t.TempDir(), "skewed")
	build := exec.Command("go", "build", "-ldflags=-checklinkname=0", "-o", skewed, "./testdata/skewed")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	// Each token is younger than its guest's clock is off.
	join := func(site, offset string, inviter *cluster.Node) *cluster.Node {
		c := clustertest.NewOf(t, skewed)
		c.Env = []string{"CLOCK_OFFSET_SECONDS=" + offset}
		n, err := c.Add(t.Context(), site, "--join", weir(t, inviter, "invite", "--expires", "55s"))
		testenv.Must(t, err)
		return n
	}
	right := start(t, "right")
	slow := join("slow", "-60", right)
	fast := join("fast", "60", slow)
	for site, want := range map[string]string{"slow": "its clock is 60 s behind", "fast": "its clock is 60 s ahead"} {
		testenv.Eventually(t, site+" is named", func() bool { return strings.Contains(siteAt(t, right, site).Reason, want) })
		if listing := weir(t, right, "sites", "--format", "table"); !strings.Contains(listing, "its clock is") {
			t.Errorf("weir sites prints %s", listing)
		}
	}

	nodes := []*cluster.Node{right, slow, fast}
	for _, n := range nodes {
		weir(t, n, "deploy", "-e", tickTable)
	}
	for _, n := range nodes {
		weir(t, n, "deploy", "-e", countTicks)
	}
	// A home's first windows have only its own rows. Had it waited for a clock that is behind,
	// they would have that site's too; had it followed one that is ahead, its own would be late.
	for _, n := range nodes {
		awaitWindows(t, n, url.Values{"format": {"jsonl"}, "from": {"0"}}, 5, func(w window) bool {
			return w.N == 100 && len(w.Missing) == 2 && !slices.Contains(w.Missing, n.Site)
		})
		queries, err := n.Queries(t.Context())
		testenv.Must(t, err)
		for _, source := range queries[0].Sources {
			if source.Offered == 0 || source.Site == n.Site && source.Late+source.Missed > 0 {
				t.Errorf("at %s, a source is %+v", n.Site, source)
			}
		}
	}
}
