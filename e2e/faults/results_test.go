//go:build linux

package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/weir-stream/weir/internal/testenv"
)

// result is a row of a query.
type result struct {
	// values are its selected columns, with spaces between them.
	values  string
	sic     float64
	missing string
	seq     int
}

// parseResults reads the whole lines of a text.
func parseResults(text []byte) (results []result, err error) {
	for line := range bytes.Lines(wholeLines(text)) {
		var r result
		var values []string
		fields := json.NewDecoder(bytes.NewReader(line))
		for _, err = fields.Token(); err == nil && fields.More(); {
			var value json.RawMessage
			name, _ := fields.Token() // Decode fails too.
			switch name {
			case "_sic":
				err = fields.Decode(&r.sic)
			case "_seq":
				err = fields.Decode(&r.seq)
			case "_missing":
				err = fields.Decode(&value)
				r.missing = string(value)
			default:
				err = fields.Decode(&value)
				values = append(values, strings.Trim(string(value), `"`))
			}
		}
		if err != nil {
			return results, fmt.Errorf("%w: %s", err, line)
		}
		r.values = strings.Join(values, " ")
		results = append(results, r)
	}
	return results, nil
}

func wholeLines(text []byte) []byte { return text[:bytes.LastIndexByte(text, '\n')+1] }

func valuesOf(results []result) (values []string) {
	for _, r := range results {
		values = append(values, r.values)
	}
	return values
}

// tail is all that one reader of a query has been given, across its node's restarts.
type tail struct {
	mu      sync.Mutex
	pending []byte
	results []result
	err     error
	// interrupted says that it has had to reconnect.
	interrupted atomic.Bool
}

func (s *site) tail(ctx context.Context, query string) *tail {
	t := &tail{}
	go func() {
		// Follow does not wait for a node that is down as it begins.
		err := testenv.Retry(func() error {
			err := s.Follow(ctx, query, url.Values{"from": {"0"}}, t, func(string) { t.interrupted.Store(true) })
			t.mu.Lock()
			defer t.mu.Unlock()
			if len(t.results) > 0 || ctx.Err() != nil {
				t.err, err = err, nil
			}
			return err
		})
		t.mu.Lock()
		defer t.mu.Unlock()
		t.err = errors.Join(t.err, err)
	}()
	return t
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pending = append(t.pending, p...)
	results, err := parseResults(t.pending)
	t.results, t.pending = append(t.results, results...), t.pending[len(wholeLines(t.pending)):]
	return len(p), err
}

// read returns the rows so far. It is an error if the tail broke off, or its _seq does not rise by one.
func (t *tail) read() ([]result, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, r := range t.results {
		if r.seq != i+1 {
			return t.results, fmt.Errorf("row %d has _seq %d", i+1, r.seq)
		}
	}
	return t.results, t.err
}

// atLeast waits for some rows, and returns all that have come.
func (t *tail) atLeast(count int) (results []result, err error) {
	short := testenv.Retry(func() error {
		results, err = t.read()
		return unless(err != nil || len(results) >= count, "%d rows came of %d", len(results), count)
	})
	return results, errors.Join(err, short)
}

// sink is all that a file has ever been seen to hold.
type sink struct {
	path string
	mu   sync.Mutex
	seen []byte
	err  error
}

// look returns the file's rows. It is an error if they ever differed from those seen before.
func (s *sink) look() ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	text, _ := os.ReadFile(s.path) // A file that is not there has no rows.
	if text = wholeLines(text); bytes.HasPrefix(text, s.seen) {
		s.seen = text
	} else if s.err == nil {
		s.err = fmt.Errorf("the sink no longer begins with the %d bytes that it held, and has %d", len(s.seen), len(text))
	}
	return text, s.err
}

// holds waits until the sink has a tail's rows, in their order. It may have later ones too.
func (s *sink) holds(want []result) error {
	var got []result
	var err error
	_ = testenv.Retry(func() error {
		text, changed := s.look()
		got, err = parseResults(text)
		err = errors.Join(err, changed)
		return unless(err != nil || len(got) >= len(want), "too few")
	})
	// A sink has neither of these columns.
	for i := range min(len(got), len(want)) {
		got[i].seq, got[i].missing = want[i].seq, want[i].missing
	}
	return errors.Join(err, begins("the sink", got, want))
}

// begins checks that some rows start with those that were seen elsewhere.
func begins(what string, got, seen []result) error {
	for i, r := range seen[:min(len(got), len(seen))] {
		if got[i] != r {
			return fmt.Errorf("%s has %+v in place of %+v", what, got[i], r)
		}
	}
	return unless(len(got) >= len(seen), "%s has %d rows of %d", what, len(got), len(seen))
}

var errDiffers = errors.New("the results differ")

// sameRows compares rows in any order.
func sameRows(source string, got, want []string) error {
	surplus := map[string]int{}
	for _, row := range got {
		surplus[row]++
	}
	for _, row := range want {
		surplus[row]--
	}
	var extra, lacking []string
	for row, n := range surplus {
		if n > 0 {
			extra = append(extra, row)
		} else if n < 0 {
			lacking = append(lacking, row)
		}
	}
	some := func(rows []string) []string { return slices.Sorted(slices.Values(rows))[:min(len(rows), 5)] }
	return unless(len(extra)+len(lacking) == 0, "%w from %s: of %d rows, %d are extra, such as %q, and %d lacking, such as %q",
		errDiffers, source, len(want), len(extra), some(extra), len(lacking), some(lacking))
}

// complete checks that no row lacks anything.
func complete(results []result) error {
	for _, r := range results {
		if r.sic != 1 || r.missing != "" {
			return fmt.Errorf("a row is incomplete: %+v", r)
		}
	}
	return nil
}

// gives waits for a query's results, and checks that they are complete and as wanted.
func (t *tail) gives(want []string) error {
	got, err := t.atLeast(len(want))
	return errors.Join(err, unless(len(want) > 0, "no results are expected"), sameRows("the computed answer", valuesOf(got), want), complete(got))
}
