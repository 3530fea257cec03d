package experiments

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-stream/weir/experiments/internal/chart"
	"github.com/weir-stream/weir/internal/cluster"
)

const (
	// countWindow is the window of SEEP's word count.
	countWindow = 30 * time.Second
	// intervalRate is the rate at which checkpoint intervals are compared.
	intervalRate = 5000
)

type recoverySummary struct {
	Experiment string `json:"experiment"`
	Data       string `json:"data"`
	Seed       uint64 `json:"seed"`
	// WordsPerLine is the mean.
	WordsPerLine float64      `json:"words_per_line"`
	Counts       []*wordCount `json:"word_counts"`
}

func wordCounts() (counts []*wordCount) {
	for _, rate := range []int{1000, intervalRate, 25_000} {
		counts = append(counts,
			&wordCount{Strategy: withCheckpoints, Rate: rate, IntervalSeconds: checkpointInterval.Seconds()},
			&wordCount{Strategy: upstreamBackup, Rate: rate, IntervalSeconds: never.Seconds()},
			&wordCount{Strategy: sourceReplay, Rate: rate, IntervalSeconds: never.Seconds()})
	}
	for _, seconds := range []float64{0.2, 1, 10, 20} {
		counts = append(counts, &wordCount{Strategy: withCheckpoints, Rate: intervalRate, IntervalSeconds: seconds})
	}
	return counts
}

// windowEndingAt returns a size, within 1% of countWindow, of which some window ends
// close to a time. Windows are aligned to the epoch, so only their size can stagger them.
func windowEndingAt(at time.Time) (milliseconds int64) {
	usual, least := countWindow.Milliseconds(), int64(math.MaxInt64)
	for size := usual - usual/100; size <= usual+usual/100; size++ {
		// A size that differs drifts by as much with each window.
		const windows = 5
		past := at.UnixMilli() % size
		if miss := min(past, size-past) + windows*max(size-usual, usual-size); miss < least {
			milliseconds, least = size, miss
		}
	}
	return milliseconds
}

func runRecovery(ctx context.Context, o Options) (err error) {
	windows := int(cmp.Or(o.Duration, 8*countWindow) / countWindow)
	if windows < 2 {
		return fmt.Errorf("--duration is too short: it must be at least %s", 2*countWindow)
	}
	b, data, err := o.book()
	if err != nil {
		return err
	}
	s := recoverySummary{Experiment: "recovery", Data: data, Seed: o.Seed, Counts: wordCounts()}
	for _, line := range b {
		s.WordsPerLine += float64(len(line)) / float64(len(b))
	}
	for _, w := range s.Counts {
		c, startErr := cluster.OfThisProgram()
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, c.Close()) }()
		if err := w.start(ctx, c, b); err != nil {
			return err
		}
	}

	// All run side by side, so the machine's drift is the same for all, but their windows end in turn.
	o.logf("counting words %d times over, for %d windows of %s", len(s.Counts), windows, countWindow)
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var running sync.WaitGroup
	first := time.Now().Add(settling)
	for i, w := range s.Counts {
		w.WindowMS = windowEndingAt(first.Add(countWindow * time.Duration(i) / time.Duration(len(s.Counts))))
		running.Go(func() {
			if err := cmp.Or(w.run(ctx, b, windows, 1+i%2), w.checkStrategy(ctx)); err != nil {
				fail(fmt.Errorf("%s, at %d lines a second: %w", w.Strategy, w.Rate, err))
			}
		})
	}
	running.Wait()
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := s.plot(o.Out); err != nil {
		return err
	}
	return publish(o, s, s.report())
}

func (w *wordCount) each(read func(crash) float64) (values []float64) {
	for _, c := range w.Crashes {
		values = append(values, read(c))
	}
	return values
}

func (w *wordCount) recoveries() []float64 {
	return w.each(func(c crash) float64 { return c.RecoveryMS })
}

// byRate returns the counts that compare strategies.
func (s *recoverySummary) byRate() []*wordCount {
	return slices.DeleteFunc(slices.Clone(s.Counts), func(w *wordCount) bool {
		return w.Strategy == withCheckpoints && w.IntervalSeconds != checkpointInterval.Seconds()
	})
}

// byInterval returns those that compare intervals, of which the last is longer than a window.
func (s *recoverySummary) byInterval() []*wordCount {
	counts := slices.DeleteFunc(slices.Clone(s.Counts), func(w *wordCount) bool { return w.Strategy == sourceReplay || w.Rate != intervalRate })
	slices.SortFunc(counts, func(a, b *wordCount) int { return cmp.Compare(a.IntervalSeconds, b.IntervalSeconds) })
	return counts
}

func (s *recoverySummary) plot(dir string) error {
	rates := chart.Chart{Title: "Recovery time and input rate", X: "lines a second", Y: "ms", Lines: true, Marks: true, LogX: true, LogY: true}
	for _, strategy := range []string{withCheckpoints, upstreamBackup, sourceReplay} {
		series := chart.Series{Name: strategy}
		for _, w := range s.byRate() {
			if w.Strategy == strategy {
				series.Add(float64(w.Rate), middle(w.recoveries()))
			}
		}
		rates.Series = append(rates.Series, series)
	}
	recovery, latency := chart.Series{Name: "recovery"}, chart.Series{Name: "latency of results"}
	for _, w := range s.byInterval() {
		seconds := min(w.IntervalSeconds, countWindow.Seconds())
		recovery.Add(seconds, middle(w.recoveries()))
		latency.Add(seconds, middle(w.LatencyMS))
	}
	intervals := chart.Chart{Title: "The checkpoint interval", X: "seconds", Y: "ms", Lines: true, Marks: true, Series: []chart.Series{recovery, latency}}
	return cmp.Or(rates.Save(filepath.Join(dir, "rate.png")), intervals.Save(filepath.Join(dir, "interval.png")))
}

func (s *recoverySummary) report() string {
	var r strings.Builder
	exact, crashes := 0, 0
	for _, w := range s.Counts {
		exact, crashes = exact+w.ExactWindows, crashes+len(w.Crashes)
	}
	fmt.Fprintf(&r, "# Recovery of a word count\n\n%s\n\n", s.Data)
	fmt.Fprintf(&r, "One site replays lines of %.0f words, and another counts the words in windows of about %s. That home is killed %s before a window ends, and started %s after. "+
		"*Start* is the time until its process is ready. *Recovery* runs from there until a client has all of the window's results, "+
		"so it covers loading the checkpoint, linking to the host, and all of the input since. Figures are medians. Through %d crashes, all counts of all %d windows were exact.\n\n",
		s.WordsPerLine, countWindow, killBefore, startAfter, crashes, exact)
	r.WriteString("| lines a second | strategy | recovery, ms | start, ms | the host's CPU, ms | the home's | KB replayed |\n|" + strings.Repeat(" --- |", 7) + "\n")
	replayed := func(w *wordCount) float64 {
		return middle(w.each(func(c crash) float64 { return c.ReplayedBytes })) / 1024
	}
	for _, w := range s.byRate() {
		fmt.Fprintf(&r, "| %d | %s | %s | %.0f | %.0f | %.0f | %.0f |\n", w.Rate, w.Strategy, withRange(w.recoveries()),
			middle(w.each(func(c crash) float64 { return c.StartMS })), middle(w.each(func(c crash) float64 { return c.HostCPUMS })),
			middle(w.each(func(c crash) float64 { return c.HomeCPUMS })), replayed(w))
	}
	r.WriteString("\n![Rate](rate.png)\n\nIn SEEP, upstream backup keeps and replays rows. Here the host counts first, and keeps one partial count for each word and each 5 s, " +
		"so what it replays grows with the vocabulary and not with the rate. Only source replay does the work on rows again.\n\n")
	fmt.Fprintf(&r, "At %d lines a second, by checkpoint interval. Latency runs from the end of a window with no crash to its last result. "+
		"The last two columns are for such a window: what the home saved of its state, and what it received, which a journal of its input would have to write.\n\n", intervalRate)
	r.WriteString("| interval | recovery, ms | KB replayed | latency, ms | KB saved | KB received |\n|" + strings.Repeat(" --- |", 6) + "\n")
	for _, w := range s.byInterval() {
		interval := fmt.Sprintf("%g s", w.IntervalSeconds)
		if w.Strategy == upstreamBackup {
			interval = "only with results"
		}
		fmt.Fprintf(&r, "| %s | %s | %.0f | %s | %.0f | %.0f |\n", interval, withRange(w.recoveries()), replayed(w), withRange(w.LatencyMS),
			middle(w.SavedBytes)/1024, middle(w.ReceivedBytes)/1024)
	}
	r.WriteString("\n![Interval](interval.png)\n")
	return r.String()
}
