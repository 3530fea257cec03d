package e2e

import (
	"archive/tar"
	"compress/gzip"
	"crypto/ed25519"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/policy"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/storage"
)

// A fixture is NAME.tar.gz, with the folders of the sites a and b as a release
// left them, and NAME.backup, of a. Every later release must go on from both, so
// neither they nor what is expected of them may change. Their keys guard nothing.
//
// The sites know no address of each other's, so a node dials only what the test gives it.
const fixtures = "testdata/fixtures"

// fixtureQuery has the results that a fixture keeps, and those that follow from its state. Both are sorted.
type fixtureQuery struct{ name, sql, kept, next string }

const (
	tumbling = "TUMBLE(ev, ts, INTERVAL '10' SECOND)"
	second   = "EXTRACT(SECOND FROM window_end)"
)

// A fixture has had these rows of ev as k,v,second: a,1,1 b,2,2 a,3,11 and then b,4,12 a,5,13.
// Its log no longer has them. The test adds a,6,14 b,7,15 z,0,59.
var fixtureQueries = []fixtureQuery{
	{"sunk", "INSERT INTO sink SELECT k, SUM(v) FROM " + tumbling + " GROUP BY k, window_end", "a,1 b,2", "a,14 b,11"},
	{"calls", "SELECT COUNT(*), MIN(v), MAX(k), AVG(v), VAR_POP(v), COVAR_POP(v, v), BOOL_OR(v = 3), FIRST_VALUE(v), COUNT(DISTINCT k), " +
		"APPROX_COUNT_DISTINCT(v), APPROX_PERCENTILE(v, 0), MARGIN(SUM(v)) FROM " + tumbling + " GROUP BY window_end",
		"2,1,b,1.5,0.25,0.25,false,1,2,2,1,0", "5,3,b,5,2,2,true,3,2,5,3,0"},
	{"hops", "SELECT " + second + ", SUM(v) FROM HOP(ev, ts, INTERVAL '10' SECOND, INTERVAL '20' SECOND) GROUP BY window_end", "10,3", "20,28 30,25"},
	{"running", "SELECT k, SUM(v) FROM ev GROUP BY k", "a,4 a,9 b,2 b,6", "a,15 b,13 z,0"},
	{"sessions", "SELECT k, SUM(v) FROM ev GROUP BY k, SESSION(ts, INTERVAL '5' SECOND)", "a,1 b,2", "a,14 b,11"},
	{"ranked", "SELECT k, v FROM " + tumbling + " QUALIFY ROW_NUMBER() OVER (PARTITION BY k, window_end ORDER BY v) = 1", "a,1 b,2", "a,3 b,4"},
	{"least", "SELECT k, v FROM ev QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY v) = 1", "a,1 b,2", "z,0"},
	{"lagged", "SELECT v, LAG(v, 1, 0) OVER w, SUM(v) OVER w FROM ev WINDOW w AS (PARTITION BY k ORDER BY ts)",
		"1,0,1 2,0,2 3,1,4", "4,2,6 5,3,9 6,5,15 7,4,13"},
	{"paired", "SELECT x.v, y.v FROM " + tumbling + " x JOIN " + tumbling + " y ON x.k = y.k AND x.window_end = y.window_end AND x.v < y.v",
		"", "3,5 3,6 4,7 5,6"},
	{"near", "SELECT x.v, y.v FROM ev x JOIN ev y ON x.k = y.k AND y.ts > x.ts AND y.ts <= x.ts + INTERVAL '3' SECOND", "3,5", "3,6 4,7 5,6"},
	{"ever", "SELECT x.v, y.v FROM ev x JOIN ev y ON x.v + 4 = y.v", "1,5", "0,4 2,6 3,7"},
	{"named", "SELECT v, name FROM ev JOIN 'names.csv' USING (k)", "2,Bo 4,Bo", "7,Bo"},
	{"limited", "SELECT v FROM ev LIMIT 2 OFFSET 4", "5", "6"},
	{"united", "SELECT v FROM ev WHERE v = 1 UNION ALL SELECT v FROM ev WHERE v = 7", "1", "7"},
	// It has two instances, and its checkpoint has the state of each.
	{"split", "SELECT k, SUM(v) FROM " + tumbling + " GROUP BY k, window_end", "a,1 b,2", "a,14 b,11"},
	{"coded", "SELECT same(v) FROM ev WHERE v = 1 OR v = 7", "1", "7"},
	// Its state is too large to be written whole, so it is in a chain of checkpoints.
	{"chained", "SELECT COUNT(DISTINCT n), SUM(DISTINCT n) FROM many", "1000,500500 1001,502500", "1002,505500"},
	{"followed", "SELECT SUM(n) FROM log", "3", "7"},
	// Its checkpoint is from before the rows 1 and 2, which only the table has.
	{"unread", "SELECT SUM(n) FROM TUMBLE(waiting, ts, INTERVAL '10' SECOND) GROUP BY window_end", "", "7"},
}

func eachFixture(t *testing.T, test func(t *testing.T, path string)) {
	t.Parallel()
	paths := sure(filepath.Glob(filepath.Join(fixtures, "*.tar.gz")))(t)
	if len(paths) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, path := range paths {
		path = strings.TrimSuffix(path, ".tar.gz")
		t.Run(filepath.Base(path), func(t *testing.T) { test(t, path) })
	}
}

// unpackFixture returns the sites, not yet started, and when they were written.
func unpackFixture(t *testing.T, path string) (a, b *cluster.Node, written time.Time) {
	t.Helper()
	sites := clustertest.New(t)
	a, b = sure(sites.Unstarted("a"))(t), sure(sites.Unstarted("b"))(t)
	file := sure(os.Open(path + ".tar.gz"))(t)
	defer func() { testenv.Must(t, file.Close()) }()
	for archive := tar.NewReader(sure(gzip.NewReader(file))(t)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return a, b, written
		}
		testenv.Must(t, err)
		folder, name, _ := strings.Cut(header.Name, "/")
		to := filepath.Join(fixtureFolders(a, b)[folder], name)
		testenv.Must(t, os.MkdirAll(filepath.Dir(to), 0o700))
		testenv.Must(t, os.WriteFile(to, sure(io.ReadAll(archive))(t), 0o600))
		written = header.ModTime
	}
}

func fixtureFolders(a, b *cluster.Node) map[string]string {
	return map[string]string{"a": a.Data, "b": b.Data, "files": a.Files}
}

// whileStopped opens a node's folder.
func whileStopped(t *testing.T, n *cluster.Node, use func(*storage.Store, *storage.Catalog)) {
	t.Helper()
	store := sure(storage.Open(n.Data, nil))(t)
	defer func() { testenv.Must(t, store.Close()) }()
	seed, _, err := store.Local("federation/node-key")
	testenv.Must(t, err)
	id := sure(peer.IDFromPrivateKey(sure(crypto.UnmarshalEd25519PrivateKey(ed25519.NewKeyFromSeed(seed[1:])))(t)))(t)
	catalog := sure(storage.OpenCatalog(t.Context(), store, storage.CatalogConfig{Node: id.String()}))(t)
	defer func() { testenv.Must(t, catalog.Close()) }()
	use(store, catalog)
}

// introduce gives one stopped node the latest record, and so the addresses, of another.
func introduce(t *testing.T, n, to *cluster.Node) {
	t.Helper()
	entry := storage.Entry{Kind: "federation/member", Name: n.Site}
	whileStopped(t, n, func(_ *storage.Store, catalog *storage.Catalog) {
		entry.Value, _ = catalog.Get("federation/self", "record")
	})
	whileStopped(t, to, func(_ *storage.Store, catalog *storage.Catalog) {
		testenv.Must(t, catalog.Apply(t.Context(), storage.Change{Entry: entry}))
	})
}

// changeLast changes the value of the last key that starts with a byte, in a unit's shard.
func changeLast(t *testing.T, store *storage.Store, unit string, first byte, change func(value []byte) []byte) {
	t.Helper()
	names := sure(store.Shards())(t)
	kept := sure(store.Shard(names[slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, unit+" ") })]))(t)
	key := sure(kept.Last(shard.Key(first), shard.Key(first, math.MaxUint64)))(t)
	value, _, err := kept.Get(key)
	testenv.Must(t, err)
	done := make(chan error, 1)
	kept.Commit(shard.Batch{{Key: key, Value: change(value)}}, func(err error) { done <- err })
	testenv.Must(t, <-done)
}

func postCSV(t *testing.T, n *cluster.Node, table, text string) {
	t.Helper()
	text = regexp.MustCompile(`@(\d\d)`).ReplaceAllString(text, "2020-01-01T00:00:${1}Z")
	sure(n.Post(t.Context(), table, "", []byte(strings.ReplaceAll(text, " ", "\n")+"\n")))(t)
}

func wantSorted(t *testing.T, n *cluster.Node, query string, from int, want string) {
	t.Helper()
	got := resultsFrom(t, n, query, from, len(strings.Fields(want)))
	if slices.Sort(got); strings.Join(got, " ") != want {
		t.Errorf("%s gave %q from _seq %d, and should give %s", query, got, from, want)
	}
}

func goOnFromFixture(t *testing.T, a, b *cluster.Node, written time.Time) {
	t.Helper()
	startAnywhere(t, a)
	if sites := sure(a.Sites(t.Context()))(t); len(sites) != 2 || sites[1].Nodes[0].Address != "" {
		t.Fatalf("a knows the sites %+v", sites)
	}
	if p := sure(a.Policy(t.Context()))(t); p.Admit != policy.Approved || p.GuestWeight != 3 {
		t.Errorf("a has the policy %+v", p)
	}
	if guests := guestsOf(t, a, "b"); guests.CutOff != 1 || guests.BacklogBytes == 0 {
		t.Errorf("a keeps %+v", guests)
	}
	if !sure(a.Post(t.Context(), "shared", "once", []byte(`{"n":1}`)))(t).Duplicate {
		t.Error("the idempotency key was forgotten")
	}
	postCSV(t, a, "ev", "k,v,ts a,6,@14 b,7,@15 z,0,@59")
	postCSV(t, a, "waiting", "n,ts 4,@03 0,@59")
	postNumbers(t, a, "many", 1, 500, 2000, 3000)
	appendTo(t, filepath.Join(a.Files, "log.csv"), "4\n")
	for _, q := range fixtureQueries {
		// No query can keep its results for longer than 3,650 days.
		if time.Since(written) < 3649*24*time.Hour {
			kept := len(strings.Fields(q.kept))
			got := resultsFrom(t, a, q.name, 1, kept)[:kept]
			if slices.Sort(got); strings.Join(got, " ") != q.kept {
				t.Errorf("%s has kept %q, and should have %s", q.name, got, q.kept)
			}
		}
		wantSorted(t, a, q.name, len(strings.Fields(q.kept))+1, q.next)
		if now := clustertest.Query(t, a, q.name); len(now.Warnings) > 0 {
			t.Errorf("%s warns %q", q.name, now.Warnings)
		}
	}
	testenv.Eventually(t, "the sink had each row once", func() bool {
		text := string(sure(os.ReadFile(filepath.Join(a.Files, "sink.csv")))(t))
		return strings.Join(sortedLines(text), "") == "a,1\na,14\nb,11\nb,2\nk,total\n"
	})

	// Another test may take the port while a is stopped.
	for known, now := "", sure(a.Self(t.Context()))(t).Address; known != now; {
		a.Stop()
		introduce(t, a, b)
		restart(t, a)
		known, now = now, sure(a.Self(t.Context()))(t).Address
	}
	startAnywhere(t, b)
	postNumbers(t, a, "shared", 4)
	wantSorted(t, b, "of_a", 2, "2 3 4")
	if source := clustertest.Query(t, b, "of_a").Sources[0]; source.Offered != 4 || source.Reread > 0 {
		t.Errorf("the backlog was not used: %+v", source)
	}
}

func TestDataFoldersOfEveryReleaseGoOn(t *testing.T) {
	eachFixture(t, func(t *testing.T, path string) {
		a, b, written := unpackFixture(t, path)
		goOnFromFixture(t, a, b, written)
	})
}

func TestBackupsOfEveryReleaseGoOn(t *testing.T) {
	eachFixture(t, func(t *testing.T, path string) {
		a, b, written := unpackFixture(t, path)
		testenv.Must(t, os.RemoveAll(a.Data))
		succeed(t, "", "restore", path+".backup", "--data", a.Data)
		goOnFromFixture(t, a, b, written)
	})
}

func TestWhatWasStoredBeforeTheFirstReleaseIsRefused(t *testing.T) {
	eachFixture(t, func(t *testing.T, path string) {
		a, _, _ := unpackFixture(t, path)
		for _, kind := range []storage.Kind{"table", "query"} {
			var original, older storage.Entry
			whileStopped(t, a, func(_ *storage.Store, catalog *storage.Catalog) {
				original = catalog.List(kind)[0]
				older = original
				older.Value = regexp.MustCompile(`^{"version":\d+`).ReplaceAll(original.Value, []byte(`{"version":1`))
				testenv.Must(t, catalog.Apply(t.Context(), storage.Change{Entry: older}))
			})
			if o := weir(t, "", "node", "--data", a.Data); o.status != 1 || !strings.Contains(o.stderr, older.Name+`" was stored before weir's first release (format 1`) {
				t.Errorf("%+v", o)
			}
			whileStopped(t, a, func(_ *storage.Store, catalog *storage.Catalog) {
				testenv.Must(t, catalog.Apply(t.Context(), storage.Change{Entry: older, Check: true}, storage.Change{Entry: original}))
			})
		}
	})
}

func TestWhatANewerReleaseStoredIsRefused(t *testing.T) {
	eachFixture(t, func(t *testing.T, path string) {
		a, _, _ := unpackFixture(t, path)
		var original []byte
		whileStopped(t, a, func(store *storage.Store, _ *storage.Catalog) {
			changeLast(t, store, "query running", shard.Checkpoints, func(record []byte) []byte {
				original = slices.Clone(record)
				return append(record[:len(record)-1], 99)
			})
		})
		startAnywhere(t, a)
		testenv.Eventually(t, "the query failed", func() bool { return clustertest.Query(t, a, "running").State == "failed" })
		if reason := clustertest.Query(t, a, "running").Reason; !strings.Contains(reason, "checkpoint") || !strings.Contains(reason, "newer weir: upgrade") {
			t.Error(reason)
		}
		a.Stop()

		whileStopped(t, a, func(store *storage.Store, catalog *storage.Catalog) {
			changeLast(t, store, "query running", shard.Checkpoints, func(record []byte) []byte {
				if !slices.Equal(record, append(original[:len(original)-1], 99)) {
					t.Error("the checkpoint was written over")
				}
				return record
			})
			e := catalog.List("table")[0]
			e.Value = regexp.MustCompile(`^{"version":\d+`).ReplaceAll(e.Value, []byte(`{"version":99`))
			testenv.Must(t, catalog.Apply(t.Context(), storage.Change{Entry: e}))
		})
		if o := weir(t, "", "node", "--data", a.Data); o.status != 1 || !strings.Contains(o.stderr, `table "ev" was stored by a newer weir (format 99`) {
			t.Errorf("%+v", o)
		}
		write(t, a.Data, "FORMAT", "weir data folder, format 99\n")
		if o := weir(t, "", "node", "--data", a.Data); o.status != 1 || !strings.Contains(o.stderr, "has format 99") || !strings.Contains(o.stderr, "upgrade weir") {
			t.Errorf("%+v", o)
		}
	})
}
