//go:build linux

package nodes

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/testenv"
)

// Rows are numbered from 1, and row n has the time of n milliseconds after the epoch of the tests.
const (
	columns = `(id BIGINT, pad VARCHAR, ts TIMESTAMP, WATERMARK FOR ts AS ts)`
	exact   = `shedding = 'off', wait = '10m'`
	// perWindow rows fall in each window of sums.
	perWindow = 20
)

var epoch = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

func httpTable(name string) string {
	return fmt.Sprintf(`CREATE TABLE %s %s WITH (connector = 'http', share = 'all');`, name, columns)
}

// shape is a kind of query, and what its result with each _seq must be.
type shape struct {
	sql  string
	want func(seq int64) result
	// due is how many results there are once this many rows are in.
	due func(rows int64) int64
}

type result struct {
	ID    int64   `json:"id"`
	Total int64   `json:"total"`
	SIC   float64 `json:"_sic"`
	Seq   int64   `json:"_seq"`
}

func sumUpTo(n int64) int64 { return n * (n + 1) / 2 }

var (
	copies = shape{
		`SELECT id FROM %s`,
		func(seq int64) result { return result{ID: seq} },
		func(rows int64) int64 { return rows },
	}
	// running has state that a lost or doubled row would spoil for good.
	running = shape{
		`SELECT id, SUM(id) OVER (ORDER BY ts ROWS UNBOUNDED PRECEDING) AS total FROM %s`,
		func(seq int64) result { return result{ID: seq, Total: sumUpTo(seq)} },
		func(rows int64) int64 { return rows - 1 },
	}
	sums = shape{
		`SELECT MAX(id) AS id, SUM(id) AS total FROM TUMBLE(%s, ts, INTERVAL '0.02' SECOND) GROUP BY window_start, window_end`,
		func(seq int64) result {
			last := seq*perWindow - 1
			return result{ID: last, Total: sumUpTo(last) - sumUpTo(max(last-perWindow, 0))}
		},
		func(rows int64) int64 { return rows / perWindow },
	}
)

func (s shape) query(name, table, options string) string {
	return fmt.Sprintf("CREATE QUERY %s WITH (%s) AS "+s.sql+";", name, options, table)
}

// pace is how a poster posts.
type pace struct {
	rows, padBytes int
	pause          time.Duration
}

var light = pace{rows: 7, pause: 40 * time.Millisecond}

// body returns the rows that follow a number. Their padding does not compress well.
func (p pace) body(after int64) (rows []byte) {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	random := rand.NewPCG(1, uint64(after))
	for id := after + 1; id <= after+int64(p.rows); id++ {
		rows = fmt.Appendf(rows, `{"id":%d,"ts":%q,"pad":"`, id, epoch.Add(time.Duration(id)*time.Millisecond).Format(time.RFC3339Nano))
		for range p.padBytes {
			rows = append(rows, letters[random.Uint64()%uint64(len(letters))])
		}
		rows = append(rows, "\"}\n"...)
	}
	return rows
}

// post sends the rows that follow a number, under a key that is theirs alone.
func (p pace) post(ctx context.Context, through *client.Client, table string, after int64) error {
	receipt, err := through.Post(ctx, table, strconv.FormatInt(after, 10), p.body(after))
	if err == nil && receipt.Rows != int64(p.rows) {
		return fmt.Errorf("a post of %d rows got %+v", p.rows, receipt)
	}
	return err
}

// poster posts numbered rows through some nodes in turn. Like any client, it
// repeats a post that got a 503. Any other error fails the test.
type poster struct {
	t    *testing.T
	stop func()
	// posting is held during a post.
	posting sync.Mutex
	through []*client.Client

	mu    sync.Mutex
	acked int64
}

func startPosting(t *testing.T, table string, pace pace, through ...*node) *poster {
	return resumePosting(t, table, pace, 0, through...)
}

func resumePosting(t *testing.T, table string, pace pace, after int64, through ...*node) *poster {
	ctx, cancel := context.WithCancel(t.Context())
	p, done := &poster{t: t, acked: after}, make(chan struct{})
	p.stop = func() { cancel(); <-done }
	p.use(through...)
	t.Cleanup(p.stop)
	go func() {
		defer close(done)
		for turn := 0; ctx.Err() == nil; turn++ {
			p.posting.Lock()
			err := pace.post(t.Context(), p.through[turn%len(p.through)], table, p.count())
			p.posting.Unlock()
			if refusal, refused := errors.AsType[*client.Error](err); err == nil {
				p.mu.Lock()
				p.acked += int64(pace.rows)
				p.mu.Unlock()
			} else if t.Context().Err() == nil && (!refused || refusal.Status != http.StatusServiceUnavailable) {
				t.Errorf("posting to %s: %v", table, err)
				return
			}
			time.Sleep(pace.pause)
		}
	}()
	return p
}

func (p *poster) use(nodes ...*node) {
	p.posting.Lock()
	defer p.posting.Unlock()
	p.through = nil
	for _, n := range nodes {
		p.through = append(p.through, n.Client)
	}
}

// count returns how many rows have been acknowledged.
func (p *poster) count() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.acked
}

// tail checks each result of a query as it comes.
type tail struct {
	t     *testing.T
	query string
	shape shape
	stop  func()

	mu      sync.Mutex
	pending []byte
	seen    int64
	// fault is the first wrong result, or why they ended.
	fault error
}

// startTail reads a query's results, from the first, through one node.
func startTail(t *testing.T, through *node, query string, shape shape) *tail {
	ctx, cancel := context.WithCancel(t.Context())
	l, done, api := &tail{t: t, query: query, shape: shape}, make(chan struct{}), through.Client
	l.stop = func() { cancel(); <-done }
	t.Cleanup(l.stop)
	go func() {
		defer close(done)
		err := api.Follow(ctx, query, url.Values{"from": {"1"}}, l, func(string) {})
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.fault == nil && ctx.Err() == nil {
			l.fault = fmt.Errorf("the results ended: %w", err)
		}
	}()
	return l
}

func (l *tail) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending = append(l.pending, p...)
	whole := bytes.LastIndexByte(l.pending, '\n') + 1
	for line := range bytes.Lines(l.pending[:whole]) {
		var got result
		want := l.shape.want(l.seen + 1)
		if want.Seq, want.SIC = l.seen+1, 1; json.Unmarshal(line, &got) != nil || got != want {
			l.fault = fmt.Errorf("got %.200s, want %+v", line, want)
			return 0, l.fault
		}
		l.seen++
	}
	l.pending = l.pending[whole:]
	return len(p), nil
}

// count returns how many results have come, and fails the test if any was wrong.
func (l *tail) count() int64 {
	l.t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fault != nil {
		l.t.Fatalf("%s: %v", l.query, l.fault)
	}
	return l.seen
}

// reach waits for the results of this many rows.
func (l *tail) reach(rows int64) {
	l.t.Helper()
	testenv.Await(l.t, func() error {
		if got, want := l.count(), l.shape.due(rows); got < want {
			return fmt.Errorf("%s has %d results of %d", l.query, got, want)
		}
		return nil
	})
}

// advance waits for the results of rows that have yet to be posted.
func (p *poster) advance(tails ...*tail) {
	p.t.Helper()
	rows := p.count() + 2*perWindow
	for _, l := range tails {
		l.reach(rows)
	}
}

// idle reports whether no post is under way.
func (p *poster) idle() bool {
	free := p.posting.TryLock()
	if free {
		p.posting.Unlock()
	}
	return free
}
