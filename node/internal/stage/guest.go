package stage

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/node/internal/runtime"
)

// reportPeriod is how often a stage reports.
const reportPeriod = time.Second

// ErrFinished is why a stay ends when its query does.
var ErrFinished = errors.New("the query has finished")

// Guest is the end of a stay at which the query runs. One goroutine uses it.
type Guest struct {
	Tunnel *Tunnel
	// Account is charged for the frames and the results that it holds.
	Account *operator.Memory
}

func (g *Guest) newMemory() *operator.Memory { return operator.NewMemory(mostChain, g.Account) }

// ReadOrder returns the plan that the home proposes, which has yet to be checked.
func (g *Guest) ReadOrder() (*plan.Query, error) {
	memory := g.newMemory()
	defer memory.Release()
	r, kind, err := g.receive(memory)
	if err != nil {
		return nil, err
	}
	o, err := readJSON[order](r)
	switch {
	case o.Version > version:
		return nil, fmt.Errorf("it takes stages of version %d, and not %d: upgrade the older of the two sites", version, o.Version)
	case err != nil:
		return nil, err
	case kind != orderFrame || o.Plan == nil:
		return nil, errOutOfTurn
	}
	return o.Plan, nil
}

func (g *Guest) receive(memory *operator.Memory) (r *wire.Reader, kind byte, err error) {
	frame, err := g.Tunnel.Receive(memory)
	r = wire.NewReader(frame)
	return r, r.Byte(), err
}

// Accept has the home stop the query, restores run from what it then sends, and returns the query's sources.
func (g *Guest) Accept(run *runtime.Query) ([]Source, error) {
	memory := g.newMemory()
	defer memory.Release()
	if err := g.Tunnel.Send([]byte{acceptedFrame}); err != nil {
		return nil, err
	}
	var state records
	for {
		switch r, kind, err := g.receive(memory); {
		case err != nil:
			return nil, err
		case kind == recordFrame:
			if !state.add(r.Uint(), r.Take(r.Len())) {
				return nil, errOutOfTurn
			}
		case kind == startFrame:
			sources, err := readJSON[[]Source](r)
			if err != nil {
				return nil, err
			}
			return sources, run.Restore(&state)
		default:
			return nil, errOutOfTurn
		}
	}
}

// Run starts a restored query, and returns once the tunnel is closed and the query has stopped.
func (g *Guest) Run(run *runtime.Query) {
	t := g.Tunnel
	// A home may wait for its sink or its disk for any time. If it is gone, so is the link.
	t.waitForEver()
	out, stopped := &remote{tunnel: t, memory: g.newMemory()}, make(chan struct{})
	defer out.memory.Release()
	run.Start(runtime.QuerySpec{
		Output: out, Shard: out, Stage: out.stage,
		Warn: func(site, message string) {
			_ = t.Send(wire.AppendText(wire.AppendText([]byte{warningFrame}, site), message))
		},
		Done: func(err error) {
			_ = t.Close(cmp.Or(err, ErrFinished))
			close(stopped)
		},
	})
	var reporting sync.WaitGroup
	reporting.Go(func() {
		for tick := time.Tick(reportPeriod); t.Err() == nil; {
			// A query that has ended says so through its last checkpoint.
			if status := run.Status(); status.State == runtime.Running || status.State == runtime.Starting {
				_ = sendJSON(t, reportFrame, Report{status, run.Workload()})
			}
			select {
			case <-tick:
			case <-t.Closed():
			}
		}
	})
	for memory := g.newMemory(); t.Err() == nil; memory.Release() {
		if _, kind, err := g.receive(memory); err != nil || kind != landedFrame || !out.land() {
			_ = t.Close(cmp.Or(err, errOutOfTurn))
		}
	}
	run.Stop()
	<-stopped
	reporting.Wait()
	out.sending.Wait()
}

// remote is a stage's output and its shard, both of which are really at the home.
type remote struct {
	records
	tunnel  *Tunnel
	results []byte
	memory  *operator.Memory
	sending sync.WaitGroup

	mu sync.Mutex
	// done belongs to the commit that is under way. A query has at most one.
	done func(error)
}

func (o *remote) Write(b *batch.Batch) error {
	before := len(o.results)
	if b.Len() > 0 {
		o.results = wire.AppendBatch(o.results, &batch.Batch{Columns: b.Columns, Rows: b.Rows, Selection: b.Selection, Weight: 1})
	}
	if o.memory.Charge(int64(len(o.results)-before)) != nil || len(o.results) > MostState {
		return errors.New("the query gives too many results at once for it")
	}
	return nil
}

func (o *remote) Flush() error { return nil }

func (o *remote) stage(into *shard.Batch) (publish func()) {
	into.Put(shard.Key(shard.Results), o.results)
	o.results = nil
	o.memory.Release()
	return func() {}
}

// Commit never calls done if the tunnel closes first. The query is then stopped.
func (o *remote) Commit(writes shard.Batch, done func(error)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.done = done
	o.sending.Go(func() { _ = o.tunnel.Send(commitOf(writes).frame()) })
}

// land reports whether a commit was under way.
func (o *remote) land() bool {
	o.mu.Lock()
	done := o.done
	o.done = nil
	o.mu.Unlock()
	if done != nil {
		done(nil)
	}
	return done != nil
}

func (o *remote) Room() error    { return nil }
func (o *remote) Trouble() error { return nil }

// records is a run of checkpoints in memory, as a shard.Reader.
type records struct {
	first uint64
	list  [][]byte
}

func (r *records) end() uint64 { return r.first + uint64(len(r.list)) }

// add reports whether the record follows the last.
func (r *records) add(number uint64, record []byte) bool {
	if len(r.list) == 0 {
		r.first = number
	}
	r.list = append(r.list, record)
	return number+1 == r.end() && r.end() > r.first
}

func (r *records) Get(key []byte) (value []byte, found bool, err error) {
	if number := shard.Number(key); number >= r.first && number < r.end() {
		return r.list[number-r.first], true, nil
	}
	return nil, false, nil
}

func (r *records) Scan(from, until []byte, visit func(key, value []byte) bool) error {
	for number := max(r.first, shard.Number(from)); number < min(r.end(), shard.Number(until)); number++ {
		if !visit(checkpointKey(number), r.list[number-r.first]) {
			break
		}
	}
	return nil
}

func (r *records) Last(from, until []byte) (key []byte, err error) {
	if end := min(r.end(), shard.Number(until)); end > max(r.first, shard.Number(from)) {
		key = checkpointKey(end - 1)
	}
	return key, nil
}
