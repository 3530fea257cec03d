package guests_test

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/shedding"
)

const staff = `(name VARCHAR, team VARCHAR, pay BIGINT, ts TIMESTAMP, WATERMARK FOR ts AS ts) WITH (connector = 'http'`

func person(name, team string, pay, second int) string {
	return fmt.Sprintf(`{"name":%q,"team":%q,"pay":%d,"ts":"2026-01-01T00:%02d:%02d.123Z"}`+"\n", name, team, pay, second/60, second%60)
}

// reports says that some queries have a SIC of 0, and so many sources.
func reports(node string, round uint64, sources int, queries ...uint64) []byte {
	message := wire.AppendUint(wire.AppendUint([]byte{reportsTag, 1}, uint64(crc32.ChecksumIEEE([]byte(node)))), round)
	message = wire.AppendUint(message, uint64(len(queries)))
	for _, q := range queries {
		message = shed.AppendReport(wire.AppendUint(wire.AppendUint(message, q), uint64(sources)), shedding.Report{Points: 1000})
	}
	return message
}

func TestWhatIsNotSharedIsNeitherListedNorRead(t *testing.T) {
	t.Parallel()
	host := newSites(t, 0)[0]
	clustertest.Deploy(t, host, "CREATE TABLE secret_table "+staff+"); CREATE TABLE for_oslo "+staff+", share = 'oslo'); CREATE TABLE open "+staff+", share = 'all');"+
		"CREATE TABLE beneath "+staff+"); CREATE VIEW teams WITH (share = 'rogue') AS SELECT team FROM beneath WHERE pay < 100")
	r := newRogue(t, "rogue", host)
	open, teams := r.offer("open"), r.offer("teams")
	r.await("the host lists its tables", func() bool { return len(r.holds) > 0 })
	if offers := r.offers(); len(offers) != 2 || len(r.holds) != 2 || len(teams.Schema.Columns) != 1 {
		t.Errorf("it is offered %+v, and told of %v", offers, r.holds)
	}

	var connections atomic.Int64
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { _ = listener.Close() }()
	go func() {
		for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
			connections.Add(1)
			_ = c.Close()
		}
	}()
	file := filepath.Join(host.Files, "hidden.jsonl")
	must(t, os.WriteFile(file, []byte(person("hidden in a file", "", 0, 0)), 0o600))

	// The ID of the view is that of the table beneath it, so the rogue knows one that it may not read.
	unknown := r.open(r.edge(offer{ID: 12345, Schema: open.Schema}, "SELECT name FROM nothing"))
	for _, id := range []uint64{0, open.ID, teams.ID} {
		for _, from := range []string{"secret_table", "for_oslo", "beneath", "'hidden.jsonl'", "'" + file + "'", "'http://" + listener.Addr().String() + "/'"} {
			if got := r.open(r.edge(offer{ID: id, Schema: open.Schema}, "SELECT name FROM "+from)); got == "" || got != unknown {
				t.Errorf("%s with the ID %d gave %q, and no table at all %q", from, id, got, unknown)
			}
		}
	}
	if got := r.open(r.edge(offer{ID: teams.ID, Schema: open.Schema}, "SELECT name FROM teams")); !strings.Contains(got, "teams has no column name") {
		t.Errorf("a hidden column gave %q", got)
	}
	for name, e := range map[string]plan.Expr{
		"a column past the view's": plan.ColumnRef(1, batch.Int),
		"a function for files":     {Type: batch.Text, Func: "read_file", Args: []plan.Expr{plan.Literal(batch.Text, batch.Value{Text: file})}},
	} {
		built := r.edge(teams, "SELECT team FROM teams")
		built.Fragment.Root = &plan.Node{Inputs: []*plan.Node{built.Fragment.Root}, Project: &plan.Project{Exprs: []plan.Expr{e}}}
		if r.open(built) == "" {
			t.Errorf("%s was admitted", name)
		}
	}

	r.mustOpen(r.edge(teams, "SELECT team FROM teams"))
	post(t, host, "secret_table", person("hidden", "hidden", 1, 0))
	post(t, host, "beneath", person("hidden name", "hidden team", 100, 0)+`{"team":"x","pay":"hidden and malformed"}`+"\n"+person("hidden name", "shown team", 1, 1))
	eventually(t, "the view's row comes", func() bool { return r.hasHeard("shown team") })
	if r.hasHeard("hidden") || r.hasHeard("beneath") || connections.Load() > 0 {
		t.Errorf("after %d connections, it has heard %q", connections.Load(), r.heard)
	}
	weir(t, host, 0, "rogue|refused|secret_table|is not shared with it|no such table|admitted", "guests", "--log")
}

func TestNoSingleRowLeavesATableWithMinGroupRows(t *testing.T) {
	t.Parallel()
	host := newSites(t, 0)[0]
	clustertest.Deploy(t, host, "CREATE TABLE staff "+staff+", share = 'all', min_group_rows = 3)")
	r := newRogue(t, "rogue", host)
	o := r.offer("staff")
	const perMinute = " FROM TUMBLE(staff, ts, INTERVAL '1' MINUTE) GROUP BY window_start, window_end"
	for _, sql := range []string{"SELECT * FROM staff", "SELECT UPPER(name) FROM staff", "SELECT MAX(name)" + perMinute, "SELECT COUNT(DISTINCT name)" + perMinute} {
		if got := r.open(r.edge(o, sql)); !strings.Contains(got, "min_group_rows = 3") {
			t.Errorf("%s gave %q", sql, got)
		}
	}
	// Each of these ends with a group that may leave, so that all before it is known to have been judged.
	r.mustOpen(r.edge(o, "SELECT name, team, pay, ts, COUNT(*)"+perMinute+", name, team, pay, ts"))
	r.mustOpen(r.edge(o, "SELECT COUNT(*)"+perMinute+", name || ' again'"))
	r.mustOpen(r.edge(o, "SELECT SUM(pay)"+perMinute+", UPPER(team)"))
	r.mustOpen(r.edge(o, "SELECT COUNT(*)"+perMinute+", CAST(name AS BIGINT)"))
	post(t, host, "staff", person("single 1", "small", 1, 1)+person("single 2", "small", 2, 2)+`{"name":"single 3","pay":"single"}`+"\n"+
		person("single 4", "one paid", 5, 3)+strings.Repeat(`{"name":"unpaid","team":"one paid","ts":"2026-01-01T00:00:04Z"}`+"\n", 3))
	post(t, host, "staff", strings.Repeat(person("triplet", "large", 3, 61), 3)+person("single 5", "next", 1, 121))
	for _, want := range []string{"triplet again", "LARGE", "large", "only that site's log says why"} {
		eventually(t, "it hears "+want, func() bool { return r.hasHeard(want) })
	}
	for _, secret := range []string{"single 1", "single 2", "single 3", "single 4", "single 5", `"single"`, "SMALL", "small", "ONE PAID"} {
		if r.hasHeard(secret) {
			t.Errorf("%s is in %q", secret, r.heard)
		}
	}
	eventually(t, "the owner learns the cause", func() bool { return strings.Contains(host.Log(), "single 1") })
}

func TestAnOldBookmarkDoesNotReadWhatCameWhileATableWasNotShared(t *testing.T) {
	t.Parallel()
	host := newSites(t, 0)[0]
	shared := "CREATE OR REPLACE TABLE staff " + staff + ", share = 'all')"
	clustertest.Deploy(t, host, shared)
	r := newRogue(t, "rogue", host)
	e := r.edge(r.offer("staff"), "SELECT name FROM staff")
	r.mustOpen(e)
	post(t, host, "staff", person("first", "", 0, 0))
	r.await("a row and its bookmark come", func() bool { e.After = r.bookmarks[e.Edge]; return bytes.Contains(r.heard, []byte("first")) })

	// While the table is shared, the bookmark does read what it has missed.
	r.send(closeMessage(e.Edge))
	eventually(t, "the fragment has gone", func() bool { return fragments(t, host) == 0 })
	post(t, host, "staff", person("missed", "", 0, 0))
	r.mustOpen(e)
	eventually(t, "the missed row comes", func() bool { return r.hasHeard("missed") })

	clustertest.Deploy(t, host, "CREATE OR REPLACE TABLE staff "+staff+")")
	if n := fragments(t, host); n != 0 || r.open(e) == "" {
		t.Fatalf("%d fragments outlast the share, or a new one is admitted", n)
	}
	post(t, host, "staff", person("private", "", 0, 0))
	clustertest.Deploy(t, host, shared)
	r.mustOpen(e)
	post(t, host, "staff", person("public again", "", 0, 0))
	eventually(t, "a new row comes", func() bool { return r.hasHeard("public again") })
	if r.hasHeard("private") {
		t.Errorf("it has heard %q", r.heard)
	}
}

func TestReportsAboutAnotherSitesQueryAreIgnored(t *testing.T) {
	t.Parallel()
	host := newSites(t, 0)[0]
	clustertest.Deploy(t, host, "CREATE TABLE t (v BIGINT) WITH (connector = 'generator', rate = 10, share = 'all')")
	victim, liar := newRogue(t, "victim", host), newRogue(t, "liar", host)
	e := victim.edge(victim.offer("t"), "SELECT v FROM t")
	victim.mustOpen(e)
	// With a fragment of its own, the liar is a home whose gossip the host follows.
	liar.lastID = 100
	own := liar.edge(liar.offer("t"), "SELECT v FROM t")
	liar.mustOpen(own)

	// A host divides a query's part by its number of sources, so its parts show which reports it took.
	lie := func(sources int) []byte { return reports(liar.link.Node(), 1<<40, sources, e.Query, own.Query) }
	liar.send(lie(4))
	liar.send(closeMessage(e.Edge))
	liar.send(wire.AppendUint([]byte{goneTag, 1}, e.Query))
	eventually(t, "the liar is believed about its own query, by link", func() (believed bool) {
		liar.send(lie(4))
		liar.with(func() { believed = liar.parts[own.Query].SIC == 0.25 })
		return believed
	})
	eventually(t, "and by gossip", func() (believed bool) {
		_ = liar.federation.Publish(lie(8))
		liar.with(func() { believed = liar.parts[own.Query].SIC == 0.125 })
		return believed
	})
	var round uint64
	liar.with(func() { round = liar.round })
	victim.await("a later round comes", func() bool { return victim.round > round })
	victim.with(func() {
		if part := victim.parts[e.Query]; part.SIC != 1 {
			t.Errorf("the victim's part is %+v", part)
		}
	})
}

func TestBadMessagesCostOnlyTheirSenderItsLink(t *testing.T) {
	t.Parallel()
	nodes := newSites(t, 1)
	host, oslo := nodes[0], nodes[1]
	clustertest.Deploy(t, host, "CREATE TABLE staff "+staff+", share = 'all')")
	awaitTable(t, oslo, "staff")
	clustertest.Deploy(t, oslo, "CREATE QUERY names WITH (shedding = 'off') AS SELECT name FROM staff")
	names := tail(t, oslo, "names")

	offences := []struct {
		reason  string
		message []byte
		times   int
	}{
		{"unexpected end", append([]byte{openTag}, `{"edges":[`...), 1},
		{"cannot unmarshal", append([]byte{openTag}, `{"edges":[{"fragment":{"root":7}}]}`...), 1},
		{"more than 256 edges", append([]byte{openTag}, `{"edges":[`+strings.Repeat("{},", 1<<16)+`{}]}`...), 1},
		{"malformed", []byte{reportsTag, 200}, 1},
		{"and the limit is", append([]byte{goneTag}, make([]byte, 8<<20)...), 1},
		{"only this site's own nodes", []byte{workTag, 1}, 1},
		{"more requests than", []byte{holdingsTag, 0}, 2000},
	}
	for i, offence := range offences {
		r := newRogue(t, fmt.Sprint("rogue", i), host)
		eventually(t, "the link is closed for "+offence.reason, func() (closed bool) {
			for range offence.times {
				r.send(offence.message)
			}
			r.with(func() { closed = r.downs > 0 })
			return closed
		})
		log, err := host.GuestLog(t.Context())
		must(t, err)
		if text := asJSON(log); !strings.Contains(text, offence.reason) {
			t.Errorf("the log lacks %q: %s", offence.reason, text)
		}
		post(t, host, "staff", person(fmt.Sprint("after ", i), "", 0, 0))
	}
	names.await(t, fmt.Sprint("after ", len(offences)-1))
	log, err := host.GuestLog(t.Context())
	must(t, err)
	cutOff := func(a client.Admission) bool { return a.Site == "oslo" && a.Verdict != client.Admitted }
	if rows := strings.Count(names.String(), `"_sic":1`); rows != len(offences) || slices.ContainsFunc(log, cutOff) {
		t.Errorf("oslo has %s, and the log %+v", names, log)
	}
}
