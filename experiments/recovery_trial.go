package experiments

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
)

// The ways to recover that SEEP compares.
const (
	withCheckpoints = "checkpoints and upstream backup"
	upstreamBackup  = "upstream backup alone"
	sourceReplay    = "source replay"
)

// A home is killed this long before a window ends, and started this long after.
const killBefore, startAfter = time.Second, 100 * time.Millisecond

// wordCount is one query on two sites of its own, and what was measured of it.
type wordCount struct {
	Strategy string `json:"strategy"`
	// Rate is in lines a second, and a multiple of 1,000.
	Rate            int     `json:"rate"`
	IntervalSeconds float64 `json:"checkpoint_seconds"`
	WindowMS        int64   `json:"window_ms"`
	Crashes         []crash `json:"crashes"`
	// LatencyMS runs from the end of each window with no crash to its last result.
	LatencyMS []float64 `json:"latency_ms"`
	// SavedBytes and ReceivedBytes are the home's, for each of those windows.
	SavedBytes    []float64 `json:"checkpoint_bytes"`
	ReceivedBytes []float64 `json:"received_bytes"`
	// ExactWindows were checked word by word.
	ExactWindows int `json:"exact_windows"`

	home, host *cluster.Node
	results    countLog
	// tailed takes the end of the reading of results.
	tailed   chan error
	deployed time.Time
}

// crash is one kill of a home that lasts past the end of a window.
type crash struct {
	// StartMS runs from the process's start until it is ready, and RecoveryMS from
	// there to the window's last result, which needs both its state and all its input.
	StartMS    float64 `json:"start_ms"`
	RecoveryMS float64 `json:"recovery_ms"`
	// HostCPUMS is the host's CPU during both, and HomeCPUMS that of the new process.
	HostCPUMS float64 `json:"host_cpu_ms"`
	HomeCPUMS float64 `json:"home_cpu_ms"`
	// ReplayedBytes is what the home was sent before it could give the results.
	ReplayedBytes float64 `json:"replayed_bytes"`

	end, ready time.Time
}

func milliseconds(d time.Duration) float64 { return 1000 * d.Seconds() }

// start adds the sites to a cluster that has none.
func (w *wordCount) start(ctx context.Context, c *cluster.Cluster, b book) (err error) {
	backlog := "1GB"
	if w.Strategy == sourceReplay {
		backlog = "0"
	}
	if w.host, err = c.Add(ctx, "host", "--cpu", "1", "--backlog", backlog); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(w.host.Files, "book.txt"), b.text(), 0o600); err != nil {
		return err
	}
	table := fmt.Sprintf("CREATE TABLE book WITH (path = 'book.txt', format = 'text', rate = %d, loop = 'true', share = 'all')", w.Rate)
	if _, err := w.host.Deploy(ctx, table); err != nil {
		return err
	}
	if w.home, err = c.Add(ctx, "home", "--cpu", "1"); err != nil {
		return err
	}
	return await(ctx, "the home had heard of the host's table", func() (bool, error) {
		tables, err := w.home.Tables(ctx)
		return len(tables) > 0, err
	})
}

// run deploys the query, and crashes its home in every other window from the one numbered firstCrash.
// The window numbered 0 is only a part of one, and is not measured.
func (w *wordCount) run(ctx context.Context, b book, windows, firstCrash int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w.deployed, w.results.windows = time.Now(), map[int64]*countedWindow{}
	if _, err := w.home.Deploy(ctx, fmt.Sprintf(`CREATE QUERY words WITH (checkpoint = '%gs', shedding = 'off', wait = '1m') AS
		WITH words AS (SELECT CAST(word AS VARCHAR) AS word, _time FROM book CROSS JOIN UNNEST(SPLIT(line, ' ')) AS word)
		SELECT EPOCH_MS(window_end) AS ended, word, COUNT(*) AS n FROM TUMBLE(words, _time, INTERVAL '%d milliseconds')
		GROUP BY window_start, window_end, word`, w.IntervalSeconds, w.WindowMS)); err != nil {
		return err
	}
	w.tail(ctx)
	// The table begins at a whole second, up to two after its host hears of the query.
	if err := w.awaitRows(ctx); err != nil {
		return err
	}
	begun := time.Now()
	var ends, calm []time.Time
	for end := w.endAfter(w.deployed); !end.After(begun); end = w.endAfter(end) {
		ends = append(ends, end)
	}
	var before queryReading
	for i, end := 0, w.endAfter(begun); i <= windows; i, end = i+1, w.endAfter(end) {
		ends = append(ends, end)
		if i >= firstCrash && (i-firstCrash)%2 == 0 {
			var err error
			if before, err = w.crash(ctx, end); err != nil {
				return err
			}
			continue
		}
		after, err := w.await(ctx, end)
		if err != nil {
			return err
		}
		if i > 0 {
			calm = append(calm, end)
			w.SavedBytes = append(w.SavedBytes, float64(after.TotalBytes-before.TotalBytes))
			w.ReceivedBytes = append(w.ReceivedBytes, float64(after.ReceivedBytes-before.ReceivedBytes))
		}
		before = after
	}
	if err := w.check(ctx, b, begun, ends); err != nil {
		return err
	}
	for _, end := range calm {
		w.LatencyMS = append(w.LatencyMS, milliseconds(w.results.arrival(end).Sub(end)))
	}
	for i, c := range w.Crashes {
		w.Crashes[i].RecoveryMS = milliseconds(w.results.arrival(c.end).Sub(c.ready))
	}
	return nil
}

func (w *wordCount) endAfter(t time.Time) time.Time {
	return time.UnixMilli((t.UnixMilli()/w.WindowMS + 1) * w.WindowMS)
}

// tail reads on from the last result, until the home or ctx ends.
func (w *wordCount) tail(ctx context.Context) {
	api, tailed := w.home.Client, make(chan error, 1)
	options := url.Values{"format": {"csv"}, "header": {"false"}, "from": {strconv.FormatInt(w.results.rows+1, 10)}}
	w.tailed = tailed
	go func() { tailed <- api.Tail(ctx, "words", options, &w.results) }()
}

// until waits for something that the query should bring about.
func (w *wordCount) until(ctx context.Context, what string, done func() (bool, error)) error {
	for deadline := time.Now().Add(resultPatience); time.Now().Before(deadline); {
		if is, err := done(); is || err != nil {
			return err
		}
		select {
		case err := <-w.tailed:
			return cmp.Or(err, errors.New("the query ended"))
		case <-time.After(20 * time.Millisecond):
		}
	}
	return cmp.Or(ctx.Err(), fmt.Errorf("%s did not come within %s", what, resultPatience))
}

func (w *wordCount) awaitRows(ctx context.Context) error {
	return w.until(ctx, "the first rows", func() (bool, error) {
		r, err := readQuery(ctx, w.home, "book")
		return r.source.Offered > 0, cmp.Or(err, pause(ctx, pollPeriod))
	})
}

// await reads the home once a window's results have begun, by when all are committed.
func (w *wordCount) await(ctx context.Context, end time.Time) (queryReading, error) {
	if err := pause(ctx, time.Until(end)); err != nil {
		return queryReading{}, err
	}
	if err := w.until(ctx, "a window's results", func() (bool, error) { return !w.results.arrival(end).IsZero(), nil }); err != nil {
		return queryReading{}, err
	}
	return readQuery(ctx, w.home, "book")
}

func (w *wordCount) crash(ctx context.Context, end time.Time) (after queryReading, err error) {
	if err := pause(ctx, time.Until(end.Add(-killBefore))); err != nil {
		return after, err
	}
	w.home.Kill()
	err = <-w.tailed
	if _, cutOff := errors.AsType[*client.Interrupted](err); !cutOff {
		return after, cmp.Or(err, errors.New("the query ended"))
	}
	if err := pause(ctx, time.Until(end.Add(startAfter))); err != nil {
		return after, err
	}
	hostBefore, err := w.host.Self(ctx)
	began := time.Now()
	if err := cmp.Or(err, w.home.Start(ctx)); err != nil {
		return after, err
	}
	ready := time.Now()
	w.tail(ctx)
	if after, err = w.await(ctx, end); err != nil {
		return after, err
	}
	hostAfter, err := w.host.Self(ctx)
	w.Crashes = append(w.Crashes, crash{
		StartMS: milliseconds(ready.Sub(began)), HostCPUMS: 1000 * (hostAfter.CPUSeconds - hostBefore.CPUSeconds), HomeCPUMS: 1000 * after.cpuSeconds,
		ReplayedBytes: float64(after.ReceivedBytes), end: end, ready: ready,
	})
	return after, err
}

// check makes sure that every count is exact.
func (w *wordCount) check(ctx context.Context, b book, begun time.Time, ends []time.Time) error {
	// The last window's rows may still be on their way.
	return w.until(ctx, "exact counts", func() (bool, error) {
		for origin := w.deployed.Truncate(time.Second); origin.Before(begun); origin = origin.Add(time.Second) {
			first := 0
			for !ends[first].After(origin) {
				first++
			}
			if w.ExactWindows = len(ends) - first; w.results.exact(b, w.Rate, origin, ends[first:]) {
				return true, nil
			}
		}
		return false, nil
	})
}

// checkStrategy makes sure that the host read its table again if, and only if, it was meant to.
func (w *wordCount) checkStrategy(ctx context.Context) error {
	r, err := readQuery(ctx, w.home, "book")
	if err == nil && (r.source.Reread > 0) != (w.Strategy == sourceReplay) {
		err = fmt.Errorf("the host sent kept output %d times, and read its table again %d times", r.source.Resent, r.source.Reread)
	}
	return err
}
