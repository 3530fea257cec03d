// Package overload runs queries of one-second windows on real nodes, and
// records their results as a client sees them.
//
// The layout of Start is skewed on purpose: nine queries in ten read the first site, and
// four in ten each of the others. Random shedding then serves worst the queries
// that read the first site alone.
package overload

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/weir-stream/weir/internal/client"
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
	// Group is an index into Groups, or whatever was given to AddQuery. Sites are those that it reads.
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

// Federation is running sites and their queries.
type Federation struct {
	*cluster.Cluster
	Queries []Query
	// Options is the WITH clause of all queries.
	Options string
	// Results is set by DeployQueries.
	Results *Recorder

	stopTails context.CancelFunc
	tails     sync.WaitGroup
}

// New starts sites of the given cores each, as processes of this same program.
func New(ctx context.Context, sites []string, cores float64, shedder string) (*Federation, error) {
	c, err := cluster.OfThisProgram()
	if err != nil {
		return nil, err
	}
	f := &Federation{Cluster: c, stopTails: func() {}}
	for _, site := range sites {
		if _, err := c.Add(ctx, site, "--cpu", strconv.FormatFloat(cores, 'g', -1, 64), "--shedder", shedder); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	return f, nil
}

// Start starts three sites and lays out the given number of queries in Groups.
// It should be a multiple of twenty.
func Start(ctx context.Context, sites [3]string, queries int, shedder string) (*Federation, error) {
	f, err := New(ctx, sites[:], Budget, shedder)
	if err != nil {
		return nil, err
	}
	return On(f.Cluster, queries), nil
}

// On lays the queries out on three sites that are running.
func On(c *cluster.Cluster, queries int) *Federation {
	f := &Federation{Cluster: c, stopTails: func() {}}
	for g, group := range Groups() {
		for i := range group.Share * queries / 20 {
			f.AddQuery(g, group.Sites[i%len(group.Sites)], group.Sites...)
		}
	}
	return f
}

// AddQuery lays out a query. Its home and the sites that it reads are indexes into Nodes.
func (f *Federation) AddQuery(group, home int, sites ...int) {
	q := Query{Name: fmt.Sprintf("q%02d", len(f.Queries)), Group: group, home: f.Nodes[home]}
	for _, site := range sites {
		q.Sites = append(q.Sites, f.Nodes[site].Site)
	}
	f.Queries = append(f.Queries, q)
}

// DeployQueries deploys each query at its home, with the default options unless
// Options is set, and starts recording. Results must have the column window_end.
func (f *Federation) DeployQueries(ctx context.Context, sql func(index int, q Query) string) error {
	for _, n := range f.Nodes {
		var script strings.Builder
		for i, q := range f.Queries {
			if q.home == n {
				fmt.Fprintf(&script, "CREATE QUERY %s %s AS %s;\n", q.Name, f.Options, sql(i, q))
			}
		}
		if script.Len() == 0 {
			continue
		}
		if _, err := n.Deploy(ctx, script.String()); err != nil {
			return fmt.Errorf("deploying at %s: %w", n.Site, err)
		}
	}
	f.Results = newRecorder(len(f.Queries))
	ctx, f.stopTails = context.WithCancel(ctx)
	for i, q := range f.Queries {
		f.tails.Go(func() { f.Results.follow(ctx, i, q) })
	}
	return nil
}

// Selves describes each node.
func (f *Federation) Selves(ctx context.Context) ([]client.Self, error) {
	selves := make([]client.Self, len(f.Nodes))
	for i, n := range f.Nodes {
		var err error
		if selves[i], err = n.Self(ctx); err != nil {
			return nil, err
		}
	}
	return selves, nil
}

// Statuses returns what the homes say of their queries, by name.
func (f *Federation) Statuses(ctx context.Context) (map[string]client.Query, error) {
	statuses := map[string]client.Query{}
	for _, n := range f.Nodes {
		queries, err := n.Queries(ctx)
		if err != nil {
			return nil, err
		}
		for _, q := range queries {
			statuses[q.Name] = q
		}
	}
	return statuses, nil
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
