// Package e2e tests the weir binary as its users run it: real processes, on loopback.
package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

func TestMain(m *testing.M) {
	// With more, the tests that overload a node on purpose would starve each other.
	testenv.AtOnce(4)
	m.Run()
}

type outcome struct {
	stdout, stderr string
	status         int
}

func command(t *testing.T, dir string, args ...string) *exec.Cmd {
	t.Helper()
	binary := testenv.Binary(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*testenv.Patience)
	t.Cleanup(cancel)
	c := exec.CommandContext(ctx, binary, args...)
	c.Dir = dir
	return c
}

func finish(t *testing.T, c *exec.Cmd) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	c.Stdout, c.Stderr = &stdout, &stderr
	if err := c.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return outcome{stdout.String(), stderr.String(), c.ProcessState.ExitCode()}
}

func weir(t *testing.T, dir string, args ...string) outcome {
	t.Helper()
	return finish(t, command(t, dir, args...))
}

func succeed(t *testing.T, dir string, args ...string) string {
	t.Helper()
	o := weir(t, dir, args...)
	if o.status != 0 {
		t.Fatalf("weir %q: status %d: %s", args, o.status, o.stderr)
	}
	return o.stdout
}

func write(t *testing.T, dir, name, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func threeSites(t *testing.T) (a, b, c *cluster.Node) {
	t.Helper()
	sites := clustertest.New(t)
	return clustertest.AddSite(t, sites, "a"), clustertest.AddSite(t, sites, "b"), clustertest.AddSite(t, sites, "c")
}

// row holds the columns that the tests' queries select.
type row struct {
	End     time.Time `json:"window_end"`
	Key     string    `json:"k"`
	N       int64     `json:"n"`
	Kept    int64     `json:"kept"`
	Margin  *float64  `json:"margin"`
	SIC     float64   `json:"_sic"`
	Missing []string  `json:"_missing"`
	Seq     int64     `json:"_seq"`
}

// stream collects JSON Lines as they come.
type stream struct {
	t    *testing.T
	mu   sync.Mutex
	text []byte
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text = append(s.text, p...)
	return len(p), nil
}

func (s *stream) rows() []row {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	var rows []row
	for line := range bytes.Lines(s.text[:bytes.LastIndexByte(s.text, '\n')+1]) {
		var r row
		if err := json.Unmarshal(line, &r); err != nil {
			s.t.Fatalf("%v: %s", err, line)
		}
		rows = append(rows, r)
	}
	return rows
}

// next waits for a row, after those that have come so far, that matches.
func (s *stream) next(what string, matches func(row) bool) row {
	s.t.Helper()
	seen, found := len(s.rows()), row{}
	defer func() {
		if s.t.Failed() {
			s.t.Logf("rows: %+v", s.rows())
		}
	}()
	testenv.Eventually(s.t, what, func() bool {
		rows := s.rows()[seen:]
		i := slices.IndexFunc(rows, matches)
		if i >= 0 {
			found = rows[i]
		}
		return i >= 0
	})
	return found
}

// atLeast waits for n rows, and returns all that have come.
func (s *stream) atLeast(n int) []row {
	s.t.Helper()
	testenv.Eventually(s.t, "enough rows came", func() bool { return len(s.rows()) >= n })
	return s.rows()
}

func follow(t *testing.T, n *cluster.Node, query string) *stream {
	t.Helper()
	s, node := &stream{t: t}, n.Client
	go func() { _ = node.Tail(t.Context(), query, url.Values{"from": {"0"}}, s) }() // Missing rows fail the test.
	return s
}
