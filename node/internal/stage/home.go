package stage

import (
	"cmp"
	"math"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/node/internal/results"
)

// Home is the end of a stay that the query belongs to. One goroutine uses it.
type Home struct {
	Tunnel *Tunnel
	Shard  shard.Shard
	Log    *results.Log
	// Halted is closed before Log is.
	Halted <-chan struct{}
	// Warn and Report take what the stage says.
	Warn   func(site, message string)
	Report func(Report)

	// sizes has the bytes of each checkpoint that is kept, up to the one numbered last.
	sizes []int
	bytes int
	last  uint64
	// reportedAt is when the last report was read.
	reportedAt time.Time
}

// Propose sends a plan, and waits until the other site has compiled it. The query may run meanwhile.
func (h *Home) Propose(p *plan.Query) error {
	bare := *p
	bare.Sink, bare.Placement = "", plan.Placement{}
	if err := sendJSON(h.Tunnel, orderFrame, order{version, &bare}); err != nil {
		return err
	}
	frame, err := h.Tunnel.Receive(operator.NewMemory(mostJSON, nil))
	if err == nil && wire.NewReader(frame).Byte() != acceptedFrame {
		return errOutOfTurn
	}
	return err
}

func (h *Home) commit(writes shard.Batch, publish func()) error {
	done := make(chan error, 1)
	h.Shard.Commit(writes, func(err error) {
		if err == nil {
			publish()
		}
		done <- err
	})
	select {
	case err := <-done:
		return err
	case <-h.Halted:
		return shard.ErrClosed
	}
}

// SendState sends the checkpoints of a query that has stopped and has no commit under way, and has the stage go on from them.
func (h *Home) SendState(sources []Source) (err error) {
	scanErr := h.Shard.Scan(checkpointKey(0), checkpointKey(math.MaxUint64), func(key, record []byte) bool {
		if err = h.keep(shard.Number(key), len(record)); err == nil {
			err = h.Tunnel.Send(append(wire.AppendUint([]byte{recordFrame}, h.last), record...))
		}
		return err == nil
	})
	if err = cmp.Or(err, scanErr); err != nil {
		return err
	}
	return sendJSON(h.Tunnel, startFrame, sources)
}

func (h *Home) keep(number uint64, bytes int) error {
	bytes += messageCost
	if h.last, h.sizes, h.bytes = number, append(h.sizes, bytes), h.bytes+bytes; h.bytes > mostChain {
		return errTooLarge
	}
	return nil
}

// Relay commits what the stage sends, until the stay ends. It returns why that was.
func (h *Home) Relay() error {
	memory, rows := operator.NewMemory(mostChain, nil), batch.New(batch.Types(h.Log.Columns()))
	for {
		memory.Release()
		frame, err := h.Tunnel.Receive(memory)
		if err == nil {
			err = h.take(wire.NewReader(frame), rows)
		}
		if err != nil {
			return err
		}
	}
}

func (h *Home) take(r *wire.Reader, rows *batch.Batch) error {
	switch r.Byte() {
	case commitFrame:
		if c := readCommit(r); r.Err() == nil {
			return h.save(c, rows)
		}
	case reportFrame:
		if h.tooSoon() {
			return nil
		}
		report, err := readJSON[Report](r)
		if err == nil {
			report.Status.Reason, report.Status.SIC = clip(report.Status.Reason), min(max(report.Status.SIC, 0), 1)
			for i := range report.Status.Sources {
				source := &report.Status.Sources[i]
				source.Reason, source.SIC = clip(source.Reason), min(max(source.SIC, 0), 1)
			}
			h.Report(report)
		}
		return err
	case warningFrame:
		if site, message := r.Text(), r.Text(); r.Err() == nil {
			h.Warn(clip(site), clip(message))
			return nil
		}
	}
	return errOutOfTurn
}

// tooSoon reports whether a report is to be ignored, since reading it is dear and there has just been one.
func (h *Home) tooSoon() bool {
	if time.Since(h.reportedAt) < reportPeriod/4 {
		return true
	}
	h.reportedAt = time.Now()
	return false
}

func (h *Home) save(c commit, rows *batch.Batch) error {
	if c.number != h.last+1 || c.keepFrom > c.number {
		return errOutOfTurn
	}
	var writes shard.Batch
	if first := c.number - uint64(len(h.sizes)); c.keepFrom > first {
		writes.DeleteRange(checkpointKey(first), checkpointKey(c.keepFrom))
		for ; first < c.keepFrom; first++ {
			h.bytes, h.sizes = h.bytes-h.sizes[0], h.sizes[1:]
		}
	}
	writes.Put(checkpointKey(c.number), c.record)
	if err := h.keep(c.number, len(c.record)); err != nil {
		return err
	}
	for r := wire.NewReader(c.results); r.Len() > 0; {
		if r.Batch(rows); r.Err() != nil {
			return errOutOfTurn
		}
		if err := h.Log.Write(rows); err != nil {
			return err
		}
	}
	publish := h.Log.Stage(&writes)
	select {
	case <-h.Halted:
		// The log may have let go of the rows, and the checkpoint must not be saved without them.
		return shard.ErrClosed
	default:
	}
	if err := h.commit(writes, publish); err != nil {
		return err
	}
	return h.Tunnel.Send([]byte{landedFrame})
}
