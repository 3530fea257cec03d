package overload

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"time"
)

// Window is one window's results of one query.
type Window struct {
	End time.Time
	SIC float64
	// Delay is how long after End its last row reached the client.
	Delay time.Duration
	Rows  []Row
}

// Row is what is recorded of one result row.
type Row struct {
	End   time.Time `json:"window_end"`
	Host  string    `json:"host"`
	Free  float64   `json:"free"`
	Error float64   `json:"give_or_take"`
	SIC   float64   `json:"_sic"`
}

// Recorder holds every query's windows. It is safe for concurrent use.
type Recorder struct {
	mu      sync.Mutex
	windows [][]Window
	err     error
}

func newRecorder(queries int) *Recorder { return &Recorder{windows: make([][]Window, queries)} }

// Between returns a query's windows that end after from and no later than to.
func (r *Recorder) Between(query int, from, to time.Time) []Window {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.windows[query]), func(w Window) bool { return !w.End.After(from) || w.End.After(to) })
}

// Passed reports whether each of the first so many queries has a window that ends after t.
func (r *Recorder) Passed(queries int, t time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !slices.ContainsFunc(r.windows[:queries], func(w []Window) bool { return len(w) == 0 || !w[len(w)-1].End.After(t) })
}

// Err returns the first reason for which a query's results stopped coming.
func (r *Recorder) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// MeanSIC returns the mean over windows, or 0 if there is none.
func MeanSIC(windows []Window) (mean float64) {
	for _, w := range windows {
		mean += w.SIC / float64(len(windows))
	}
	return mean
}

func (r *Recorder) follow(ctx context.Context, index int, q Query) {
	err := q.home.Tail(ctx, q.Name, url.Values{"from": {"0"}}, &rowReader{recorder: r, query: index})
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() == nil && r.err == nil {
		r.err = fmt.Errorf("the results of %s stopped: %w", q.Name, err)
	}
}

func (r *Recorder) add(query int, row Row) {
	r.mu.Lock()
	defer r.mu.Unlock()
	windows := r.windows[query]
	if len(windows) == 0 || !windows[len(windows)-1].End.Equal(row.End) {
		windows = append(windows, Window{End: row.End, SIC: row.SIC})
	}
	last := &windows[len(windows)-1]
	last.Rows, last.Delay = append(last.Rows, row), time.Since(row.End)
	r.windows[query] = windows
}

// rowReader turns a stream of JSON Lines into rows.
type rowReader struct {
	recorder *Recorder
	query    int
	pending  []byte
}

func (r *rowReader) Write(p []byte) (int, error) {
	r.pending = append(r.pending, p...)
	for {
		line, rest, whole := bytes.Cut(r.pending, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		var row Row
		if err := json.Unmarshal(line, &row); err != nil {
			return 0, err
		}
		r.recorder.add(r.query, row)
		r.pending = rest
	}
}
