//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/testenv"
)

// trial is three sites, the rows that they are fed, and all that their queries are seen to give.
type trial struct {
	workload
	t     *testing.T
	sites []*site
	// options are those of every query.
	options string
	watched []*watched
	file    *os.File

	// Batches are sent when they are due, while their number is below limit.
	began time.Time
	limit atomic.Int64
	// sent counts each stream's acknowledged batches, and closings the closing rows after them.
	sent     [streams]atomic.Int64
	closings int
}

// watched is a deployed query.
type watched struct {
	query
	home *site
	// from is the first batch that it reads.
	from int
	tail *tail
	sink *sink
}

func newTrial(t *testing.T, binary string, w workload, options string, flags ...string) *trial {
	t.Helper()
	tr := &trial{workload: w, t: t, options: options, sites: startSites(t, binary, "abc", flags...)}
	var err error
	tr.file, err = os.Create(filepath.Join(tr.sites[atC].node.Files, "log.jsonl"))
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, tr.file.Close()) })
	tr.sites[atC].deploy(`CREATE TABLE log %s WITH (connector = 'file', path = 'log.jsonl', follow = 'true', share = 'all')`, eventColumns)
	for _, s := range tr.sites {
		s.deploy(`CREATE TABLE events %s WITH (connector = 'http', share = 'all')`, eventColumns)
	}
	for _, s := range tr.sites {
		s.awaitTables(streams)
	}
	return tr
}

// deploy starts queries, which must have no batch sent meanwhile.
func (tr *trial) deploy(queries ...query) {
	tr.t.Helper()
	for _, q := range queries {
		home, file := tr.sites[q.home], q.name+".jsonl"
		deployment, err := home.Deploy(tr.t.Context(), fmt.Sprintf(`CREATE TABLE %[1]s_sink WITH (connector = 'file', path = '%[2]s');
			CREATE QUERY %[1]s WITH (%[3]s) AS INSERT INTO %[1]s_sink %[4]s`, q.name, file, tr.options, q.sql))
		testenv.Must(tr.t, errors.Join(err, unless(len(deployment.Warnings) == 0, "deploying %s: %q", q.name, deployment.Warnings)))
		w := &watched{q, home, int(tr.limit.Load()), home.tail(tr.t.Context(), q.name), &sink{path: filepath.Join(home.node.Files, file)}}
		tr.watched = append(tr.watched, w)
	}
}

func (tr *trial) send(ctx context.Context, stream int, events ...event) error {
	if stream == inFile {
		_, err := tr.file.Write(encode(events...))
		return err
	}
	return tr.sites[stream].post(ctx, "events", encode(events...))
}

func (tr *trial) due() int64 { return int64(time.Since(tr.began) / batchPeriod) }

// mostTogether is how many batches that are overdue go in one request.
const mostTogether = 20

// feed sends each stream's batches in order, until the test ends.
func (tr *trial) feed() {
	var feeding sync.WaitGroup
	ctx := tr.t.Context()
	tr.t.Cleanup(feeding.Wait)
	tr.began = time.Now()
	for stream := range tr.sent {
		feeding.Go(func() {
			for sent := &tr.sent[stream]; ctx.Err() == nil; {
				from := sent.Load()
				if until := min(tr.due()+1, tr.limit.Load(), from+mostTogether); until <= from {
					time.Sleep(batchPeriod / 3)
				} else if err := tr.send(ctx, stream, tr.batches(stream, int(from), int(until))...); err == nil {
					sent.Store(until)
				} else if ctx.Err() == nil {
					tr.t.Errorf("batch %d of stream %d: %v", from, stream, err)
					return
				}
			}
		})
	}
}

// hold stops all streams before the same even batch.
func (tr *trial) hold() {
	tr.t.Helper()
	tr.limit.Store((tr.due() + 4) &^ 1)
	testenv.Await(tr.t, func() (err error) {
		for stream := range tr.sent {
			sent := tr.sent[stream].Load()
			err = errors.Join(err, unless(sent == tr.limit.Load(), "stream %d is at batch %d of %d", stream, sent, tr.limit.Load()))
		}
		return err
	})
}

// suffer feeds the sites through some faults. Every so many, it lets them recover
// and adds a query, so that the next fault finds one with no checkpoint.
func (tr *trial) suffer(faults int) {
	tr.t.Helper()
	const actFaults = 25
	random, kinds := rand.New(rand.NewPCG(tr.seed, math.MaxUint64)), map[faultKind]int{}
	tr.feed()
	for done := 0; done < faults; done += actFaults {
		if done > 0 {
			tr.deploy(totals(fmt.Sprint("after_", done), random.IntN(len(tr.sites)), "events", 10, "", atA, atB, atC))
		}
		plan, over := planFaults(random, min(actFaults, faults-done)), make(chan error)
		tr.t.Logf("from batch %d: %v", tr.limit.Load(), plan)
		for _, f := range plan {
			kinds[f.kind]++
		}
		tr.limit.Store(math.MaxInt64)
		go func() { over <- inflict(tr.t.Context(), tr.sites, plan) }()
		testenv.Must(tr.t, tr.watchSinks(over))
		awaitLinks(tr.sites...)
		tr.hold()
	}
	tr.t.Logf("seed %d: %v in %v", tr.seed, kinds, time.Since(tr.began).Round(time.Second))
}

func (tr *trial) watchSinks(until <-chan error) error {
	for {
		select {
		case err := <-until:
			return err
		case <-time.After(200 * time.Millisecond):
			for _, w := range tr.watched {
				_, _ = w.sink.look() // It remembers its error.
			}
		}
	}
}

// replay sends the batches of another trial, without faults or pauses.
func (tr *trial) replay(batches int) {
	tr.t.Helper()
	for from := 0; from < batches; from += mostTogether {
		for stream, events := range tr.input(from, min(from+mostTogether, batches)) {
			testenv.Must(tr.t, tr.send(tr.t.Context(), stream, events...))
		}
	}
	tr.limit.Store(int64(batches))
}

// closeWindows ends each stream with a closing row.
func (tr *trial) closeWindows() {
	tr.t.Helper()
	for stream := range streams {
		testenv.Must(tr.t, tr.send(tr.t.Context(), stream, closing))
	}
	tr.closings++
}

// accounts waits until a query has been offered every acknowledged row once, and returns the totals of its sources.
func (tr *trial) accounts(w *watched) (total client.Source, err error) {
	rows := int64((int(tr.limit.Load())-w.from)*tr.batchRows + tr.closings)
	err = testenv.Retry(func() error {
		q, err := w.home.status(w.name)
		total, err = client.Source{}, errors.Join(err, unless(q.State == "running", "it is %s: %s", q.State, q.Reason))
		for _, s := range q.Sources {
			err = errors.Join(err, unless(s.Offered == rows && s.Kept+s.Shed == rows && s.Shed >= 0 && s.Missed+s.Malformed == 0,
				"%d rows were acknowledged, but a source has %+v (%s; %q)", rows, s, q.Reason, q.Warnings))
			total.Kept, total.Shed, total.Late = total.Kept+s.Kept, total.Shed+s.Shed, total.Late+s.Late
		}
		return err
	})
	return total, err
}

func (tr *trial) answer(w *watched) []string { return w.answer(tr.input(w.from, int(tr.limit.Load()))) }

// each checks all queries at once.
func (tr *trial) each(check func(*watched) error) error {
	var checking sync.WaitGroup
	failures := make([]error, len(tr.watched))
	for i, w := range tr.watched {
		checking.Go(func() {
			if err := check(w); err != nil {
				failures[i] = fmt.Errorf("%s: %w", w.name, err)
			}
		})
	}
	checking.Wait()
	return errors.Join(failures...)
}

// checkExact compares each query's results with what they should be.
func (tr *trial) checkExact() error {
	return tr.each(func(w *watched) error {
		total, err := tr.accounts(w)
		return errors.Join(err, unless(total.Shed == 0, "%d rows were shed", total.Shed), w.tail.gives(tr.answer(w)))
	})
}

// checkUncontradicted crashes all sites, and then compares each query's log with all that its tail and sink ever gave.
func (tr *trial) checkUncontradicted() error {
	tr.t.Helper()
	for _, s := range tr.sites {
		s.crash()
	}
	return tr.each(func(w *watched) error {
		text, _ := w.sink.look() // holds has its error.
		sunk, _ := parseResults(text)
		seen, broken := w.tail.read()
		log, err := w.home.tail(tr.t.Context(), w.name).atLeast(max(len(seen), len(sunk)))
		return errors.Join(broken, err, begins("the log", log, seen), w.sink.holds(log))
	})
}
