// Package overload runs queries of one-second windows on three real nodes, and
// records their results as a client sees them.
//
// The layout is skewed on purpose: nine queries in ten read the first site, and
// four in ten each of the others. Random shedding then serves worst the queries
// that read the first site alone.
package overload

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/weir-stream/weir/internal/cluster"
)

// Budget is the cores of each node.
const Budget = 0.25

// Group is the queries that read the same sites.
type Group struct {
	// Sites are indexes into the federation's nodes.
	Sites []int
	// Share is how many of every twenty queries are in the group.
	Share int
}

// Groups returns the layout.
func Groups() []Group {
	return []Group{{[]int{0}, 4}, {[]int{0, 1}, 7}, {[]int{0, 2}, 7}, {[]int{1}, 1}, {[]int{2}, 1}}
}

// Query is one query of the layout.
type Query struct {
	Name string
	// Group is an index into Groups, and Sites the names of that group's sites.
	Group int
	Sites []string
	home  *cluster.Node
}

// Union returns a SELECT of the given columns from a table at each of the query's sites.
func (q Query) Union(columns, table string) string {
	var selects []string
	for _, site := range q.Sites {
		selects = append(selects, fmt.Sprintf("SELECT %s FROM %s.%s", columns, site, table))
	}
	return strings.Join(selects, " UNION ALL ")
}

// Federation is three running sites and their queries.
type Federation struct {
	*cluster.Cluster
	Queries []Query
	Results *Recorder

	stopTails context.CancelFunc
	tails     sync.WaitGroup
}

// Start starts the sites, as processes of this same program, and lays out the
// given number of queries, which should be a multiple of twenty.
func Start(ctx context.Context, sites [3]string, queries int, shedder string) (*Federation, error) {
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c, err := cluster.New(binary)
	if err != nil {
		return nil, err
	}
	f := &Federation{Cluster: c, stopTails: func() {}}
	for _, site := range sites {
		if _, err := c.Add(ctx, site, "--cpu", strconv.FormatFloat(Budget, 'g', -1, 64), "--shedder", shedder); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	for g, group := range Groups() {
		for i := range group.Share * queries / 20 {
			q := Query{Name: fmt.Sprintf("q%02d", len(f.Queries)), Group: g, home: c.Nodes[group.Sites[i%len(group.Sites)]]}
			for _, site := range group.Sites {
				q.Sites = append(q.Sites, sites[site])
			}
			f.Queries = append(f.Queries, q)
		}
	}
	f.Results = newRecorder(len(f.Queries))
	return f, nil
}

// DeployQueries deploys each query at one of the sites that it reads, and starts
// recording. A query's results must have the columns window_end and host.
func (f *Federation) DeployQueries(ctx context.Context, sql func(index int, q Query) string) error {
	for _, n := range f.Nodes {
		var script strings.Builder
		for i, q := range f.Queries {
			if q.home == n {
				fmt.Fprintf(&script, "CREATE QUERY %s AS %s;\n", q.Name, sql(i, q))
			}
		}
		if _, err := n.Deploy(ctx, script.String()); err != nil {
			return fmt.Errorf("deploying at %s: %w", n.Site, err)
		}
	}
	ctx, f.stopTails = context.WithCancel(ctx)
	for i, q := range f.Queries {
		f.tails.Go(func() { f.Results.follow(ctx, i, q) })
	}
	return nil
}

// SetShedder changes the policy of all nodes.
func (f *Federation) SetShedder(ctx context.Context, policy string) error {
	for _, n := range f.Nodes {
		if err := n.SetShedder(ctx, policy); err != nil {
			return err
		}
	}
	return nil
}

// Close stops recording, and then the nodes.
func (f *Federation) Close() error {
	f.stopTails()
	f.tails.Wait()
	return f.Cluster.Close()
}
