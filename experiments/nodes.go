package experiments

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
)

const (
	// pollPeriod is how often a node is asked for something that is not timed by asking.
	pollPeriod = 200 * time.Millisecond
	// resultPatience is how long a window's results are waited for.
	resultPatience = time.Minute
)

// await polls until something holds, or fails.
func await(ctx context.Context, what string, holds func() (bool, error)) error {
	const patience = 2 * time.Minute
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if done, err := holds(); done || err != nil {
			return err
		}
		if err := pause(ctx, pollPeriod); err != nil {
			return err
		}
	}
	return fmt.Errorf("gave up waiting until %s: the machine may be too busy", what)
}

// withCluster runs use on a cluster of this program's nodes, and ends what use has left running.
func withCluster(ctx context.Context, use func(context.Context, *cluster.Cluster) error) error {
	c, err := cluster.OfThisProgram()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	err = use(ctx, c)
	cancel()
	return errors.Join(err, c.Close())
}

func cpuFlag(cores float64) string { return "--cpu=" + strconv.FormatFloat(cores, 'g', -1, 64) }

// addScalingSite starts a site of one node, whose local provider may start more.
func addScalingSite(ctx context.Context, c *cluster.Cluster, cores float64, most int) (*cluster.Node, error) {
	return c.Add(ctx, "site", cpuFlag(cores), "--provider=local", "--scaling=ds2", "--max-nodes="+strconv.Itoa(most))
}

func queryNamed(ctx context.Context, n *cluster.Node, name string) (client.Query, error) {
	queries, err := n.Queries(ctx)
	i := slices.IndexFunc(queries, func(q client.Query) bool { return q.Name == name })
	switch {
	case i < 0:
		return client.Query{}, cmp.Or(err, fmt.Errorf("the query %s is gone", name))
	case queries[i].State == "failed":
		return queries[i], fmt.Errorf("the query %s failed: %s", name, queries[i].Reason)
	}
	return queries[i], nil
}

// loadStage is a part of a table's schedule.
type loadStage struct {
	// Times is the multiple of the usual rate.
	Times   int `json:"times_usual"`
	Seconds int `json:"seconds"`
}

func rateSchedule(usual int, stages []loadStage) string {
	var parts []string
	for _, stage := range stages {
		parts = append(parts, fmt.Sprintf("%d for %ds", usual*stage.Times, stage.Seconds))
	}
	// A schedule repeats, which a run that is late must not see.
	return strings.Join(append(parts, fmt.Sprintf("%d for 3600s", usual)), ", ")
}

// queryReading is a node with one query, at one moment.
type queryReading struct {
	client.Checkpoint
	// source is the one that reads the table that was asked for.
	source     client.Source
	at         time.Time
	cpuSeconds float64
}

func readQuery(ctx context.Context, n *cluster.Node, table string) (queryReading, error) {
	queries, err := n.Queries(ctx)
	if err != nil {
		return queryReading{}, err
	}
	self, err := n.Self(ctx)
	r := queryReading{at: time.Now(), cpuSeconds: self.CPUSeconds}
	for _, q := range queries {
		if q.State == "failed" {
			return r, fmt.Errorf("the query %s failed: %s", q.Name, q.Reason)
		}
		if q.Checkpoint != nil {
			r.Checkpoint = *q.Checkpoint
		}
		for _, source := range q.Sources {
			if source.Table == table {
				r.source = source
			}
		}
	}
	return r, err
}

// folderBytes returns what a folder takes on disk.
func folderBytes(dir string) (total int64) {
	// Files come and go meanwhile.
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				total += allocated(info)
			}
		}
		return nil
	})
	return total
}
