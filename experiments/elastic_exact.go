package experiments

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weir-stream/weir/internal/cluster"
)

// resultLines holds a query's results as CSV, each starting with its window's end in Unix milliseconds. It is safe for concurrent use.
type resultLines struct {
	mu   sync.Mutex
	text []byte
}

func (r *resultLines) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.text = append(r.text, p...)
	return len(p), nil
}

// origin returns when the first window of one second began, or the zero time.
func (r *resultLines) origin() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	first, _, whole := bytes.Cut(r.text, []byte(","))
	if end, err := strconv.ParseInt(string(first), 10, 64); whole && err == nil {
		return time.UnixMilli(end).Add(-time.Second)
	}
	return time.Time{}
}

// windows returns the rows of each window, sorted, without their time and _seq. It leaves out the last, of which more may come.
func (r *resultLines) windows() (windows [][]string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var rows []string
	var open string
	for line := range strings.Lines(string(r.text[:bytes.LastIndexByte(r.text, '\n')+1])) {
		end, row, _ := strings.Cut(line[:max(0, strings.LastIndexByte(line, ','))], ",")
		if end != open {
			slices.Sort(rows)
			windows, rows, open = append(windows, rows), nil, end
		}
		rows = append(rows, row)
	}
	return windows
}

func followLines(ctx context.Context, n *cluster.Node, query string) *resultLines {
	lines := &resultLines{}
	go func() {
		_ = n.Tail(ctx, query, url.Values{"from": {"0"}, "format": {"csv"}, "header": {"false"}}, lines)
	}() // Missing rows fail the comparison.
	return lines
}

// sameResults waits until got has all the windows that want has now, and returns their rows if they are equal.
func sameResults(ctx context.Context, got, want *resultLines) (rows int, err error) {
	wanted := want.windows()
	for deadline := time.Now().Add(resultPatience); len(got.windows()) < len(wanted) && err == nil; {
		if err = pause(ctx, time.Second); time.Now().After(deadline) {
			err = fmt.Errorf("with shedding off, only %d of the fixed site's %d windows came", len(got.windows()), len(wanted))
		}
	}
	if err != nil {
		return 0, err
	}
	for i, window := range got.windows()[:len(wanted)] {
		if rows += len(window); !slices.Equal(window, wanted[i]) {
			return 0, fmt.Errorf("with shedding off, the site that scaled gave %q, and the fixed site %q", window, wanted[i])
		}
	}
	return rows, nil
}
