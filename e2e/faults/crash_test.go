//go:build linux

package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

func TestAHomesCrashRollsBackNoHost(t *testing.T) {
	p := newPair(t)
	both, own := p.home.run("both", sheddingOff, bothTotals.sql), p.host.run("own", sheddingOff, ownTotals.sql)
	p.post(30)
	p.home.awaitSource("both", p.host, offered(p.rows()))

	p.home.node.Kill()
	before := p.host.awaitGuests(p.home, func(g client.Guests) bool { return g.CutOff == 1 })
	p.postTo(p.host, 30, 60)
	p.host.awaitSource("own", p.host, offered(60*p.batchRows))
	p.host.awaitGuests(p.home, func(g client.Guests) bool { return g.BacklogBytes > before.BacklogBytes })
	testenv.Must(t, p.home.node.Start(t.Context()))
	p.postTo(p.home, 30, 60)
	p.posted = 60

	p.closeWindows()
	testenv.Must(t, errors.Join(both.gives(p.answer(bothTotals)), own.gives(p.answer(ownTotals))))
	if s := p.home.awaitSource("both", p.host, offered(p.rows()+1)); s.Resent == 0 || s.Reread > 0 {
		t.Errorf("the host did not go on from its backlog: %+v", s)
	}
	if s := p.host.awaitSource("own", p.host, offered(p.rows()+1)); s.Resent+s.Reread > 0 || own.interrupted.Load() {
		t.Errorf("the host's own query was disturbed: %+v", s)
	}
}

func TestAHostsCrashRollsBackNoHome(t *testing.T) {
	p := newPair(t)
	both := p.home.run("both", sheddingOff, bothTotals.sql)
	for range 3 {
		p.post(25)
		p.home.awaitSource("both", p.host, offered(p.rows()))
		p.host.node.Kill()
		p.home.awaitState(p.host, client.Unreachable)
		if s := p.home.awaitSource("both", p.host, func(client.Source) bool { return true }); !offered(p.rows())(s) {
			t.Fatalf("the home had %d rows of the host, and now has %+v", p.rows(), s)
		}
		testenv.Must(t, p.host.node.Start(t.Context()))
	}
	p.closeWindows()
	testenv.Must(t, both.gives(p.answer(bothTotals)))
	if s := p.home.awaitSource("both", p.home, offered(p.rows()+1)); s.Resent+s.Reread > 0 || both.interrupted.Load() {
		t.Errorf("the home went back: %+v", s)
	}
}

func TestAFiniteQueryThatIsKilledFinishesExactly(t *testing.T) {
	p := newPair(t, "--cpu", "0.1")
	p.posted = 1500
	testenv.Must(t, os.WriteFile(filepath.Join(p.host.node.Files, "past.jsonl"), encode(p.input(0, p.posted)[atB]...), 0o600))
	p.host.deploy(`CREATE TABLE past %s WITH (connector = 'file', path = 'past.jsonl', block_rows = 100, share = 'all')`, eventColumns)
	p.home.awaitTables(3)
	q := totals("finite", atA, "b.past", 2, slowly, atB)
	p.home.deploy(`CREATE TABLE out WITH (connector = 'file', path = 'out.jsonl')`)
	results, out := p.home.run(q.name, longWait, "INSERT INTO out "+q.sql), &sink{path: filepath.Join(p.home.node.Files, "out.jsonl")}

	for i, victim := range []*site{p.home, p.host} {
		_, err := results.atLeast(30 + 90*i)
		testenv.Must(t, err)
		_, _ = out.look() // holds has its error.
		status, err := p.home.status(q.name)
		testenv.Must(t, errors.Join(err, unless(status.State != "finished", "it finished before %s could be killed", victim.name)))
		victim.crash()
	}
	testenv.Await(t, func() error {
		status, err := p.home.status(q.name)
		return unless(status.State == "finished", "it has not finished: %+v (%v)", status, err)
	})
	testenv.Must(t, results.gives(p.answer(q)))
	p.home.awaitSource(q.name, p.host, offered(p.rows()))

	// Nor does a finished query begin again.
	p.home.crash()
	log, err := p.home.tail(t.Context(), q.name).atLeast(len(p.answer(q)))
	testenv.Must(t, errors.Join(err, out.holds(log)))
	text, _ := out.look()
	sunk, err := parseResults(text)
	testenv.Must(t, errors.Join(err, sameRows("the sink", valuesOf(sunk), p.answer(q))))
}

func TestPacedTablesLoseNoSecondAndAreSharedAgain(t *testing.T) {
	const rate = 100
	p := newPair(t)
	replayed, numbers := filepath.Join(p.host.node.Files, "numbers.csv"), "v\n"
	for v := range 200 * rate {
		numbers += fmt.Sprintln(v)
	}
	testenv.Must(t, os.WriteFile(replayed, []byte(numbers), 0o600))
	p.host.deploy(`CREATE TABLE generated (v BIGINT) WITH (connector = 'generator', rate = %d, 'fields.v' = 'sequence(0)', share = 'all');
		CREATE TABLE replayed (v BIGINT) WITH (connector = 'file', path = 'numbers.csv', rate = %[1]d, share = 'all')`, rate)
	p.home.awaitTables(4)
	var tails []*tail
	for _, s := range []*site{p.host, p.home} {
		for _, table := range []string{"generated", "replayed"} {
			tails = append(tails, s.run("of_"+table, unhurried, fmt.Sprintf(`SELECT window_end, COUNT(*) AS n, MIN(v) AS least, MAX(v) AS most
				FROM TUMBLE(b.%s, _time, INTERVAL '1' SECOND) GROUP BY window_start, window_end`, table)))
		}
	}
	awaitSeconds := func(more int) {
		var counts []int
		for _, results := range tails {
			rows, _ := results.read() // atLeast has its error.
			counts = append(counts, len(rows))
		}
		for i, results := range tails {
			rows, err := results.atLeast(counts[i] + more)
			testenv.Must(t, errors.Join(err, complete(rows), checkSeconds(rows, rate)))
		}
	}
	awaitSeconds(1)

	// The partition leaves the two readers of each table at different rows.
	mend := cutOff(p.home, p.host)
	_, err := tails[0].atLeast(4)
	testenv.Must(t, err)
	p.host.node.Kill()
	time.Sleep(1500 * time.Millisecond)
	mend()
	testenv.Must(t, p.host.node.Start(t.Context()))
	awaitSeconds(7)
	testenv.Await(t, func() error {
		readers := clustertest.TimesOpen(p.host.node, filepath.Base(replayed))
		return unless(readers == 1, "the table has %d readers", readers)
	})
	awaitSeconds(2)
}

// checkSeconds checks that each row is the next second of a sequence.
func checkSeconds(rows []result, rate int) error {
	var end string
	var n, least int
	_, err := fmt.Sscan(rows[0].values, &end, &n, &least)
	first, notTime := time.Parse(time.RFC3339, end)
	for i, r := range rows {
		if want := row(stamp(first.UnixMilli()+int64(i)*second), rate, least+i*rate, least+(i+1)*rate-1); r.values != want {
			return fmt.Errorf("row %d is not %q: %q", i+1, want, strings.Join(valuesOf(rows), "; "))
		}
	}
	return errors.Join(err, notTime)
}
