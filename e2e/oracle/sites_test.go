package oracle

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

// federation is three sites that each hold a part of some files.
type federation struct {
	nodes []*cluster.Node
	// one lets a query at a time use the name that they all have.
	one sync.Mutex
}

// scatter deals the lines of the files in dir to three sites, at random, and declares the tables at each.
func scatter(t *testing.T, dir, tables string) *federation {
	t.Helper()
	sites := clustertest.New(t)
	for _, site := range []string{"a", "b", "c"} {
		if _, err := sites.Add(t.Context(), site); err != nil {
			t.Fatal(err)
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	paths, _ := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	for _, path := range paths {
		parts := make([][]byte, len(sites.Nodes))
		for line := range bytes.Lines([]byte(read(t, path))) {
			i := random.IntN(len(parts))
			parts[i] = append(parts[i], line...)
		}
		for i, n := range sites.Nodes {
			write(t, filepath.Join(n.Files, filepath.Base(path)), parts[i])
		}
	}
	for _, n := range sites.Nodes {
		if _, err := n.Deploy(t.Context(), tables); err != nil {
			t.Fatal(err)
		}
	}
	return &federation{nodes: sites.Nodes}
}

// run deploys a script whose last statement is a bare SELECT, and returns its results.
func (f *federation) run(t *testing.T, script string) []string {
	t.Helper()
	f.one.Lock()
	defer f.one.Unlock()
	last := lastStatement.FindStringIndex(script)[0]
	sql := fmt.Sprintf("DROP QUERY IF EXISTS q; %s\nCREATE QUERY q AS %s", script[:last], script[last:])
	if _, err := f.nodes[0].Deploy(t.Context(), sql); err != nil {
		t.Fatal(err)
	}
	return execute(t, "", testenv.Binary(t), "tail", "q", "--api", f.nodes[0].API)
}

var lastStatement = regexp.MustCompile(`(?m)^\s*(SELECT|WITH)\b[^;]*;?\s*\z`)
