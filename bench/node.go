package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"time"

	"github.com/weir-stream/weir/internal/cluster"
)

// deploy runs a workload on a new node, whose start and stop are left out.
func (r *result) deploy(ctx context.Context, binary string, w workload, in input, out string) (err error) {
	c, err := cluster.New(binary)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	n, err := c.Add(ctx, "bench", "--cpu", "1", "--files", in.dir)
	if err != nil {
		return err
	}
	before, err := n.Self(ctx)
	if err != nil {
		return err
	}
	sink := quoted(filepath.Join(filepath.Base(out), "rows.jsonl"))
	err = r.watch(out, func() error {
		script := weirScript(w, "CREATE TABLE results WITH (path = "+sink+")", "CREATE QUERY q AS INSERT INTO results "+w.stream)
		if _, err := n.Deploy(ctx, script); err != nil {
			return err
		}
		// Asking for a result that never comes waits for the query's end, at no cost.
		return n.Tail(ctx, "q", url.Values{"from": {"1000000000000"}}, io.Discard)
	})
	after, errSelf := n.Self(ctx)
	queries, errQueries := n.Queries(ctx)
	if err := cmp.Or(err, errSelf, errQueries); err != nil {
		return err
	}
	if len(queries) != 1 || queries[0].State != "finished" || queries[0].Checkpoint == nil {
		return fmt.Errorf("the query did not finish with a checkpoint: %+v", queries)
	}
	r.cpu = time.Duration((after.CPUSeconds - before.CPUSeconds) * float64(time.Second))
	r.saved, r.received = queries[0].Checkpoint.TotalBytes, queries[0].Checkpoint.ReceivedBytes
	return nil
}
