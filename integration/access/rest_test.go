package access_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
)

const marker = "zqmarkerqz"

// tailed returns a query's results, which must be finite.
func tailed(t *testing.T, n *client.Client, query string) string {
	t.Helper()
	var rows bytes.Buffer
	must(t, n.Tail(t.Context(), query, url.Values{"from": {"0"}}, &rows))
	return rows.String()
}

func TestAnEncryptedFolderShowsNoRow(t *testing.T) {
	t.Parallel()
	c, dir := clustertest.New(t), t.TempDir()
	key := write(t, dir, "key", rand.Text()+rand.Text())
	a, plain := clustertest.AddSite(t, c, "a", "--encryption-key-file", key), clustertest.AddSite(t, c, "plain")
	for _, n := range []*cluster.Node{a, plain} {
		_, err := n.Deploy(t.Context(), `CREATE TABLE posts (k VARCHAR) WITH (connector = 'http');
			CREATE QUERY first WITH (shedding = 'off') AS SELECT k FROM posts WHERE k <> '`+marker+`' LIMIT 1001`)
		must(t, err)
		for _, rows := range []int{1, 1000} {
			_, err = n.Post(t.Context(), "posts", marker+fmt.Sprint(rows), bytes.Repeat([]byte(`{"k":"`+marker+`!"}`+"\n"), rows))
			must(t, err)
		}
		tailed(t, n.Client, "first")
	}
	backup := filepath.Join(dir, "backup")
	weir(t, 0, "Saved", "backup", backup, "--api", a.API)
	a.Kill()
	if plain.Kill(); len(markedFiles(t, plain.Data)) < 2 {
		t.Fatal("the search does not find the marker even in a folder that is not encrypted")
	}
	restored := filepath.Join(dir, "restored")
	weir(t, 0, "Restored", "restore", backup, "--data", restored, "--encryption-key-file", key)
	if found := append(markedFiles(t, a.Data), markedFiles(t, restored)...); len(found) > 0 {
		t.Errorf("the marker is in %v", found)
	}

	weir(t, 1, "another key", "node", "--data", a.Data, "--encryption-key-file", write(t, dir, "wrong", rand.Text()+rand.Text()))
	weir(t, 1, "is not encrypted", "node", "--data", plain.Data, "--encryption-key-file", key)
	weir(t, 2, "protects nothing", "node", "--data", a.Data, "--encryption-key-file", filepath.Join(a.Data, "key"))
	must(t, os.Rename(key, key+".away"))
	weir(t, 1, "key cannot be read", "node", "--data", a.Data)
	must(t, os.Rename(key+".away", key))
	for _, a.Data = range []string{a.Data, restored} {
		must(t, a.Start(t.Context()))
		if got := strings.Count(tailed(t, a.Client, "first"), marker); got != 1001 {
			t.Errorf("%s has kept %d results", a.Data, got)
		}
		a.Stop()
	}
}

func TestValuesOfOptionsStayOnTheirNode(t *testing.T) {
	t.Parallel()
	c, secrets := clustertest.New(t), t.TempDir()
	write(t, secrets, "name", marker+"\n")
	c.Env = []string{"FOLDER=" + marker + "s"}
	a, b := clustertest.AddSite(t, c, "a", "--secrets", secrets), clustertest.AddSite(t, c, "b")
	write(t, a.Files, marker+"s/"+marker+".csv", "n\n1\nmalformed\n")
	const table = "CREATE TABLE t (n BIGINT) WITH (path = '${FOLDER}/${file:name}.csv', share = 'all')"
	shown := weir(t, 0, "created", "deploy", "-e", table, "--api", a.API) +
		weir(t, 0, "reads a", "deploy", "-e", "CREATE QUERY q AS SELECT n FROM t", "--api", b.API) +
		weir(t, 1, "${FOLDER}/${file:name}.csv", "tail", "q", "--api", b.API) +
		weir(t, 1, "no file ${FOLDER}/none", "deploy", "-e", "CREATE QUERY r AS SELECT * FROM '${FOLDER}/none'", "--api", a.API) +
		weir(t, 2, "only a table's", "deploy", "-e", "CREATE QUERY r WITH (weight = '${file:name}') AS SELECT n FROM t", "--api", a.API)
	weir(t, 2, "must not be written in SQL", "deploy", "-e", "CREATE TABLE u (n BIGINT) WITH (path = 'u.csv', password = 'literal')", "--api", a.API)
	weir(t, 1, "the node's own", "deploy", "-e", "CREATE QUERY r AS SELECT * FROM '${WEIR_API_TOKEN}'", "--api", a.API)
	for _, n := range c.Nodes {
		shown += n.Log() + weir(t, 0, "", "tables", "--json", "--api", n.API) + weir(t, 0, "", "queries", "--json", "--api", n.API) + weir(t, 0, "", "backup", "-", "--api", n.API)
		n.Kill()
		if found := markedFiles(t, n.Data); len(found) > 0 {
			t.Errorf("the value is in %v", found)
		}
	}
	if at := strings.Index(shown, marker); at >= 0 {
		t.Errorf("the value is shown: %q", shown[max(0, at-200):at+len(marker)])
	}
}

func TestADataFolderInsideFilesIsOutOfReach(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	a := clustertest.AddSite(t, c, "a")
	clustertest.AddSite(t, c, "b")
	a.Stop()
	must(t, a.Start(t.Context(), "--files", filepath.Join(a.Data, "../..")))
	for _, data := range []string{"a/data", "b/data"} {
		weir(t, 1, "belongs to a node", "deploy", "--api", a.API, "-e",
			"CREATE TABLE t (line VARCHAR) WITH (path = '"+data+"/API_PASS', format = 'text'); CREATE QUERY q AS SELECT * FROM t")
	}
}

func TestSettingsInsideFilesAreOutOfReach(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	a := clustertest.AddSite(t, c, "a")
	token := write(t, a.Files, "token", weir(t, 0, "weir", "invite", "--api", clustertest.AddSite(t, c, "b").API))
	// The second start is not told of the files.
	for _, flags := range [][]string{{"--config", write(t, a.Files, "weir.yaml", "floor: 0.5"), "--join-file", token}, nil} {
		a.Stop()
		must(t, a.Start(t.Context(), flags...))
		for _, name := range []string{"weir.yaml", "token"} {
			weir(t, 1, "belongs to a node", "deploy", "--api", a.API, "-e",
				"CREATE TABLE t (line VARCHAR) WITH (path = '"+name+"', format = 'text'); CREATE QUERY q AS SELECT * FROM t")
		}
	}
}
