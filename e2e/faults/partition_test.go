//go:build linux

package faults

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/testenv"
)

func TestASiteThatIsCutOffGoesOnAndCatchesUp(t *testing.T) {
	for _, how := range []severance{silently, byReset} {
		t.Run(string(how), func(t *testing.T) {
			p := newPair(t)
			p.batchRows = 16
			patient, hasty := p.home.run("patient", unhurried, bothTotals.sql), p.home.run("hasty", `wait = '1s'`, bothTotals.sql)
			raised, own := p.home.run("alarms", `max_lag = '10s'`, farAlarms.sql), p.host.run("own", unhurried, ownTotals.sql)
			p.post(20)
			p.home.awaitSource("alarms", p.host, offered(p.rows()))

			// Rows keep coming while the link is broken but not yet given up.
			testenv.Must(t, how.part(p.home.machine, p.host.machine))
			testenv.Await(t, func() error {
				p.post(5)
				self, err := p.host.Self(t.Context())
				rows, _ := hasty.read()
				return errors.Join(err, unless(slices.ContainsFunc(self.Guests, func(g client.Guests) bool { return g.CutOff == 3 }), "%+v", self),
					unless(slices.ContainsFunc(rows, func(r result) bool { return r.sic <= 0.5 && r.missing == `["b"]` }), "no result went without b: %+v", rows))
			})
			p.post(20)
			p.closeWindows()
			testenv.Must(t, own.gives(p.answer(ownTotals)))
			early, err := patient.read()
			testenv.Must(t, errors.Join(err, unless(len(early) < len(p.answer(bothTotals)), "the long wait did not wait")))

			testenv.Must(t, how.mend(p.home.machine, p.host.machine))
			testenv.Must(t, errors.Join(patient.gives(p.answer(bothTotals)), raised.gives(p.answer(farAlarms))))
			if s := p.home.awaitSource("hasty", p.host, offered(p.rows()+1)); s.Missed+s.Late+s.Shed <= int64(p.posted/2) {
				t.Errorf("the rows that the short wait went without are not counted: %+v", s)
			}
		})
	}
}

func TestOutputThatIsKeptOutlastsACrash(t *testing.T) {
	p := newPair(t)
	path := filepath.Join(p.host.node.Files, "alarms.txt")
	testenv.Must(t, os.WriteFile(path, nil, 0o600))
	p.host.deploy(`CREATE TABLE lines WITH (connector = 'file', path = 'alarms.txt', format = 'text', follow = 'true', share = 'all')`)
	p.home.awaitTables(3)
	raised := p.home.run("raised", unhurried, `SELECT UPPER(line) AS alarm FROM b.lines`)
	mend := cutOff(p.home, p.host)

	var want []string
	raise := func() {
		file, err := os.OpenFile(path, os.O_APPEND|os.O_WRONLY, 0)
		testenv.Must(t, err)
		want = append(want, fmt.Sprintf("SMOKE IN ROOM %d", len(want)))
		_, err = fmt.Fprintln(file, strings.ToLower(want[len(want)-1]))
		testenv.Must(t, errors.Join(err, file.Close()))
		testenv.Await(t, func() error { return onDisk(p.host, want[len(want)-1]) })
	}
	raise()
	raise()
	// Without the file, only the backlog has the alarms.
	p.host.node.Kill()
	testenv.Must(t, os.Remove(path))
	testenv.Must(t, p.host.node.Start(t.Context()))
	p.host.awaitGuests(p.home, func(g client.Guests) bool { return g.CutOff == 1 && g.BacklogBytes > 0 })
	testenv.Must(t, os.WriteFile(path, nil, 0o600))
	raise()

	mend()
	testenv.Must(t, raised.gives(want))
	if s := p.home.awaitSource("raised", p.host, offered(len(want))); s.Resent == 0 || s.Reread > 0 {
		t.Errorf("the host did not go on from its backlog: %+v", s)
	}
}

// onDisk looks for a text near the start of each file in a site's data folder, which are mostly holes.
func onDisk(s *site, text string) error {
	found := false
	err := filepath.WalkDir(s.node.Data, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		start, err := io.ReadAll(io.LimitReader(file, 1<<20))
		found = found || bytes.Contains(start, []byte(text))
		return errors.Join(err, file.Close())
	})
	return errors.Join(err, unless(found, "%q is not on the disk of %s", text, s.name))
}

func TestASmallBacklogIsRespectedAndWhatIsLostIsCounted(t *testing.T) {
	// The cut that crosses the limit is kept, for each query.
	const limit, cuts = 8 << 10, 2 * 4 << 10
	p := newPair(t, "--backlog", "8KB")
	p.batchRows = 100
	p.host.deploy(`CREATE TABLE brief %s WITH (connector = 'http', retention_size = '64KB', block_rows = 100, share = 'all')`, eventColumns)
	p.home.awaitTables(3)
	lasting, brief := p.home.run("lasting", unhurried, `SELECT id FROM b.events`), p.home.run("of_brief", unhurried, `SELECT id FROM b.brief`)

	var ids []string
	var counts client.Source
	for counts.Shed == 0 && p.posted < 1000 {
		mend := cutOff(p.home, p.host)
		for range 60 {
			events := p.batch(atB, p.posted)
			p.posted++
			testenv.Must(t, errors.Join(p.host.post(t.Context(), "events", encode(events...)), p.host.post(t.Context(), "brief", encode(events...))))
			for _, e := range events {
				ids = append(ids, row(e.id))
			}
			// Each cut is one batch, which keeps the excess small.
			time.Sleep(batchPeriod)
		}
		if g := p.host.awaitGuests(p.home, func(g client.Guests) bool { return g.BacklogBytes >= limit*9/10 }); g.BacklogBytes > limit+cuts {
			t.Fatalf("the backlog is past its limit: %+v", g)
		}
		mend()
		counts = p.home.awaitSource("of_brief", p.host, offered(p.rows()))
	}

	// A table that still has its rows is read again, and loses nothing.
	testenv.Must(t, lasting.gives(ids))
	rows, err := brief.atLeast(int(counts.Kept))
	testenv.Must(t, err)
	distinct := slices.Compact(slices.Sorted(slices.Values(valuesOf(rows))))
	status, err := p.home.status("of_brief")
	if counts.Shed == 0 || len(rows) != len(distinct) || len(rows)+int(counts.Shed) != len(ids) || !strings.Contains(fmt.Sprint(status.Warnings), "count as shed") {
		t.Errorf("of %d rows, %d came and %d were distinct: %+v (%v)", len(ids), len(rows), len(distinct), status, err)
	}
}

func TestAQueryDroppedWhileItsHostIsCutOffLeavesIt(t *testing.T) {
	p := newPair(t)
	p.home.deploy(`CREATE QUERY dropped AS %s`, farAlarms.sql)
	kept := p.home.run("kept", unhurried, farAlarms.sql)
	mend := cutOff(p.home, p.host)
	testenv.Must(t, p.home.Drop(t.Context(), "dropped"))
	p.post(20)
	// Neither side may count on remembering it.
	p.home.crash()
	p.host.crash()
	p.host.awaitGuests(p.home, func(g client.Guests) bool { return g.Fragments == 2 && g.CutOff == 2 })

	mend()
	p.host.awaitGuests(p.home, func(g client.Guests) bool { return g.Fragments == 1 && g.CutOff == 0 })
	testenv.Must(t, kept.gives(p.answer(farAlarms)))
	testenv.Must(t, p.home.Drop(t.Context(), "kept"))
	p.host.awaitGuests(p.home, func(g client.Guests) bool { return g.Fragments == 0 && g.BacklogBytes == 0 })
	p.host.crash()
	awaitLinks(p.home, p.host)
	if self, err := p.host.Self(t.Context()); err != nil || slices.ContainsFunc(self.Guests, func(g client.Guests) bool { return g.Fragments > 0 }) {
		t.Errorf("a restart brought guests back: %+v (%v)", self.Guests, err)
	}
}
