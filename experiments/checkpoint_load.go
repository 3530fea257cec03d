package experiments

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/weir-stream/weir/experiments/internal/chart"
)

const (
	// accountKeys groups of the query's take a little over a gigabyte.
	accountKeys = 9_000_000
	// changedKeys of them change in each checkpointInterval.
	changedKeys        = accountKeys / 100
	checkpointInterval = 5 * time.Second
	// flatOut is a rate that no node keeps up with.
	flatOut = 1_000_000_000
	// probeRate is one row for each of a feed's ticks, so none waits to be read.
	probeRate = 20
)

// payments is the load. A payment's account is its slot times the stride.
type payments struct {
	rate int
	// slots is the formula of a generator's field.
	slots  string
	stride int
}

func idlePayments() payments { return payments{1, "sequence(0, 1)", 1} }

// scattered is a stride that visits every account, and puts neighbouring slots far apart in the state.
const scattered = 7_919_311

// tables declares the load and the probes. A query on them keeps its state when they are replaced.
func (p payments) tables(showProbes bool) string {
	shown := 0
	if showProbes {
		shown = 1
	}
	return fmt.Sprintf(`CREATE OR REPLACE TABLE payments (slot DOUBLE, stride BIGINT, amount DOUBLE, items BIGINT)
		WITH (connector = 'generator', rate = %d, 'fields.slot' = '%s', 'fields.stride' = 'sequence(%d, 0)');
		%s`, p.rate, p.slots, p.stride, probesTable(shown))
}

func probesTable(shown int) string {
	return fmt.Sprintf(`CREATE OR REPLACE TABLE probes (shown BIGINT)
		WITH (connector = 'generator', rate = %d, 'fields.shown' = 'sequence(%d, 0)');`, probeRate, shown)
}

// probeResults are the times at which probes were due.
const probeResults = "SELECT EPOCH_US(_time) AS due FROM probes WHERE shown = 1"

// accountsQuery keeps a group for each account, of which none meets its HAVING, and passes probes through.
func accountsQuery(checkpoint time.Duration) string {
	return fmt.Sprintf(`CREATE QUERY accounts WITH (checkpoint = '%s', shedding = 'off') AS
		SELECT account AS due FROM (SELECT MOD(CAST(slot AS BIGINT) * stride, %d) AS account, amount, items FROM payments)
		GROUP BY account HAVING COUNT(*) + SUM(items) + MAX(items) + AVG(amount) + MIN(amount) + MAX(amount) < 0
		UNION ALL %s;`, checkpoint, accountKeys, probeResults)
}

// probe is one result, and how long after it was due it came.
type probe struct {
	due   time.Time
	delay time.Duration
}

// probeLog takes CSV whose first column is probeResults'. It is safe for concurrent use.
type probeLog struct {
	mu     sync.Mutex
	rest   []byte
	probes []probe
}

func (l *probeLog) Write(p []byte) (int, error) {
	at := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rest = append(l.rest, p...)
	for {
		line, rest, whole := bytes.Cut(l.rest, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		first, _, _ := bytes.Cut(line, []byte(","))
		if micros, err := strconv.ParseInt(string(first), 10, 64); err == nil { // All but the header is.
			l.probes = append(l.probes, probe{time.UnixMicro(micros), at.Sub(time.UnixMicro(micros))})
		}
		l.rest = rest
	}
}

// passed reports whether a probe has come that was due after a time.
func (l *probeLog) passed(t time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.probes) > 0 && l.probes[len(l.probes)-1].due.After(t)
}

// delaySummary is in milliseconds.
type delaySummary struct {
	Results int     `json:"results"`
	Median  float64 `json:"median_ms"`
	P99     float64 `json:"p99_ms"`
	Longest float64 `json:"longest_ms"`
}

// delays summarises the probes that were due in a span.
func (l *probeLog) delays(from, to time.Time) delaySummary {
	l.mu.Lock()
	defer l.mu.Unlock()
	var delays []float64
	for _, p := range l.probes {
		if !p.due.Before(from) && p.due.Before(to) {
			delays = append(delays, 1000*p.delay.Seconds())
		}
	}
	n := len(delays)
	if n == 0 {
		return delaySummary{}
	}
	slices.Sort(delays)
	return delaySummary{n, delays[n/2], delays[n*99/100], delays[n-1]}
}

func (l *probeLog) series(name string, began time.Time) chart.Series {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := chart.Series{Name: name}
	for _, p := range l.probes {
		s.Add(p.due.Sub(began).Seconds(), 1000*p.delay.Seconds())
	}
	return s
}
