package experiments

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	operators "github.com/weir-stream/weir/examples/linearroad"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/linearroad"
)

// roadVariable gives a node the example's operators. No other has them, since their names are the user's to take.
const roadVariable = "WEIR_EXPERIMENT_LINEAR_ROAD"

func init() {
	if os.Getenv(roadVariable) != "" {
		operators.Register()
	}
}

// withRoad is withCluster for nodes that have those operators.
func withRoad(ctx context.Context, use func(context.Context, *cluster.Cluster) error) error {
	return withCluster(ctx, func(ctx context.Context, c *cluster.Cluster) error {
		c.Env = []string{roadVariable + "=1"}
		return use(ctx, c)
	})
}

// roadSQL is the example's table and query, on a file that grows. It lacks its parallelism.
const roadSQL = `CREATE TABLE reports (
  type BIGINT, time TIMESTAMP, vid BIGINT, speed BIGINT, xway BIGINT, lane BIGINT, dir BIGINT, seg BIGINT, pos BIGINT,
  qid BIGINT, sinit BIGINT, send BIGINT, dow BIGINT, tod BIGINT, day BIGINT,
  WATERMARK FOR time AS time - INTERVAL '0' SECOND
) WITH (path = 'reports.csv', header = 'false', follow = 'true');
CREATE QUERY answers WITH (shedding = 'off', parallelism = '%s') AS
WITH moves AS (SELECT * FROM linear_road_cars(TABLE reports PARTITION BY vid ORDER BY time)),
     quotes AS (SELECT * FROM linear_road_segments(TABLE moves PARTITION BY segment ORDER BY time))
SELECT type, UNIX_TIMESTAMP(time) AS time, vid, qid, speed, value
FROM linear_road_accounts(TABLE quotes PARTITION BY vid ORDER BY time);
`

// roadDrive appends traffic to a node's file, and times the answers as they come back through its API.
type roadDrive struct {
	node    *cluster.Node
	traffic *linearroad.Traffic
	file    *os.File
	rows    []byte
	// lastDue is how many answers the rows before the last second's ask for.
	lastDue int64
	// received counts all answers, and belongs to readAnswers.
	received int64

	mu sync.Mutex
	// answered counts tolls and balances.
	answered int64
	// start is when the second first was due. It is zero until the drive is in real time.
	start time.Time
	first int
	// delays holds, for each second from first on, how long its slowest answer took.
	delays []time.Duration
	err    error
}

func startDrive(ctx context.Context, n *cluster.Node, traffic *linearroad.Traffic, parallelism string) (*roadDrive, error) {
	file, err := os.Create(filepath.Join(n.Files, "reports.csv"))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = file.Close() }) // The node's folder is about to be removed.
	if _, err := n.Deploy(ctx, fmt.Sprintf(roadSQL, parallelism)); err != nil {
		return nil, err
	}
	d := &roadDrive{node: n, traffic: traffic, file: file}
	go d.readAnswers(ctx)
	return d, nil
}

// readAnswers goes on from the next answer whenever the query has had to load its state again. That time counts in the delays.
func (d *roadDrive) readAnswers(ctx context.Context) {
	var err error
	for err == nil {
		options := url.Values{"from": {strconv.FormatInt(d.received+1, 10)}, "format": {"csv"}, "header": {"false"}}
		ended := d.node.Tail(ctx, "answers", options, d)
		if _, err = queryNamed(ctx, d.node, "answers"); errors.Is(ended, errNoTime) {
			err = ended
		}
		err = cmp.Or(err, pause(ctx, 100*time.Millisecond))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.err = err
}

var errNoTime = errors.New("an answer has no time")

// Write takes whole rows of answers.
func (d *roadDrive) Write(rows []byte) (int, error) {
	now := time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	for row := range bytes.Lines(rows) {
		kind, rest, _ := bytes.Cut(row, []byte(","))
		cell, _, _ := bytes.Cut(rest, []byte(","))
		second, err := strconv.Atoi(string(cell))
		if err != nil {
			return 0, fmt.Errorf("%w: %q", errNoTime, row)
		}
		// The generator does not know how many warnings of accidents are due.
		if d.received++; string(kind) != "1" {
			d.answered++
		}
		if i := second - d.first; i >= 0 && i < len(d.delays) {
			d.delays[i] = now.Sub(d.start) - time.Duration(i)*time.Second
		}
	}
	return len(rows), nil
}

// progress returns the tolls and balances so far, and the longest that any answer took.
func (d *roadDrive) progress() (answered int64, slowest time.Duration, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, delay := range d.delays {
		slowest = max(slowest, delay)
	}
	return d.answered, slowest, d.err
}

// prepare makes the next second's rows, at so many for each expressway.
func (d *roadDrive) prepare(rate int) {
	d.lastDue = d.traffic.Due
	d.rows = d.traffic.Append(d.rows[:0], rate)
}

// preload gives the node some seconds of peak traffic at once, and waits until it has answered
// all but the last, which only a later row completes. It returns how long that took.
func (d *roadDrive) preload(ctx context.Context, seconds int, patience time.Duration) (time.Duration, error) {
	began := time.Now()
	for range seconds {
		d.prepare(linearroad.PeakRate)
		if _, err := d.file.Write(d.rows); err != nil {
			return 0, err
		}
	}
	err := d.await(ctx, d.lastDue, began.Add(patience))
	return time.Since(began), err
}

var errUnanswered = errors.New("answers are overdue")

func (d *roadDrive) await(ctx context.Context, answers int64, deadline time.Time) error {
	for {
		answered, _, err := d.progress()
		switch {
		case answered > answers:
			return fmt.Errorf("%d tolls and balances came, but only %d were asked for", answered, answers)
		case answered == answers:
			return nil
		case err == nil && time.Now().After(deadline):
			return errUnanswered
		}
		if err := cmp.Or(err, pause(ctx, 20*time.Millisecond)); err != nil {
			return err
		}
	}
}

// play sends each second's rows within that second, and then calls each. It waits
// for the last answers until they are late by patience.
func (d *roadDrive) play(ctx context.Context, seconds int, patience time.Duration, rate func(second int) int, each func() error) error {
	d.mu.Lock()
	start := time.Now().Add(time.Second / 2)
	d.start, d.first, d.delays = start, d.traffic.Second, make([]time.Duration, seconds)
	d.mu.Unlock()
	for i := range seconds + 1 {
		if i < seconds {
			d.prepare(rate(i))
		} else {
			// A request of a type that has no answer shows that the last second is over.
			d.rows = fmt.Appendf(nil, "4,%d,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1\n", d.traffic.Second)
		}
		if err := cmp.Or(d.spread(ctx, start.Add(time.Duration(i)*time.Second)), each()); err != nil {
			return err
		}
	}
	return d.await(ctx, d.traffic.Due, start.Add(time.Duration(seconds-1)*time.Second+patience))
}

// spread writes the rows in pieces, over a second. A piece may end within a row.
func (d *roadDrive) spread(ctx context.Context, from time.Time) error {
	const pieces, smallest = 10, 1 << 10
	at := from
	for piece := range slices.Chunk(d.rows, max(len(d.rows)/pieces+1, smallest)) {
		if err := pause(ctx, time.Until(at)); err != nil {
			return err
		}
		if _, err := d.file.Write(piece); err != nil {
			return err
		}
		at = at.Add(time.Second / pieces)
	}
	return nil
}

// delaySeconds returns how long the slowest answer of each second took, or 0 if none came.
func (d *roadDrive) delaySeconds() (seconds []float64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, delay := range d.delays {
		seconds = append(seconds, delay.Round(time.Millisecond).Seconds())
	}
	return seconds
}

// checkWhole fails if the query has passed over any row, and otherwise returns the size of its state.
func (d *roadDrive) checkWhole(ctx context.Context) (stateBytes int64, err error) {
	q, err := queryNamed(ctx, d.node, "answers")
	for _, s := range q.Sources {
		if lost := s.Shed + s.Late + s.Missed + s.Malformed; lost > 0 {
			return 0, fmt.Errorf("%d rows were not used: %s", lost, q.Reason)
		}
	}
	if q.Checkpoint != nil {
		stateBytes = q.Checkpoint.StateBytes
	}
	return stateBytes, err
}
