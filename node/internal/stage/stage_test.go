package stage

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/shard/shardtest"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/node/internal/results"
)

// pair returns the two ends of a tunnel, over a link that holds whatever they send.
func pair(t *testing.T) (a, b *Tunnel) {
	var ends [2]*Tunnel
	var links [2]chan []byte
	for i := range ends {
		links[i] = make(chan []byte, window/messageCost)
		ends[i] = NewTunnel(0, func(message []byte) { links[i] <- message })
	}
	for i := range ends {
		go func() {
			for {
				select {
				case message := <-links[i]:
					if err := ends[1-i].Deliver(message); err != nil {
						_ = ends[1-i].Close(err)
					}
				case <-t.Context().Done():
					return
				}
			}
		}()
	}
	return ends[0], ends[1]
}

func unlimited() *operator.Memory { return operator.NewMemory(math.MaxInt64, nil) }

func TestFramesOfAnySizeArriveWholeAndThenTheReasonForClosing(t *testing.T) {
	a, b := pair(t)
	data := make([]byte, 3*window)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	sizes := []int{0, 1, chunkBytes - 1, chunkBytes, chunkBytes + 1, len(data), 7, window}
	go func() {
		for _, size := range sizes {
			_ = a.Send(data[:size])
		}
	}()
	for _, size := range sizes {
		if frame, err := b.Receive(unlimited()); err != nil || !bytes.Equal(frame, data[:size]) {
			t.Fatalf("got %d bytes of %d: %v", len(frame), size, err)
		}
	}
	_ = a.Close(errors.New("enough"))
	if _, err := b.Receive(unlimited()); err == nil || err.Error() != "enough" || b.Send(nil) == nil {
		t.Errorf("got %v", err)
	}
}

func TestATunnelHoldsItsOtherEndToLimits(t *testing.T) {
	ignore := func([]byte) {}
	tunnel, err := NewTunnel(0, ignore), error(nil)
	for sent := 0; err == nil; sent += messageCost {
		if err = tunnel.Deliver([]byte{partMessage}); sent > window {
			t.Fatal("it takes messages without end")
		}
	}
	if _, err := tunnel.Receive(operator.NewMemory(1000, nil)); !errors.Is(err, errTooLarge) {
		t.Errorf("an endless frame gives %v", err)
	}
	if _, err := NewTunnel(time.Millisecond, ignore).Receive(unlimited()); !errors.Is(err, errSilent) {
		t.Errorf("silence gives %v", err)
	}
}

func newHome(t *testing.T) *Home {
	kept := &shardtest.Memory{}
	log, err := (&results.Pool{}).Open(kept, []batch.Column{{Name: "n", Type: batch.Int}}, plan.Retention{})
	testenv.Must(t, err)
	t.Cleanup(log.Close)
	return &Home{Tunnel: NewTunnel(0, func([]byte) {}), Shard: kept, Log: log, Warn: func(_, _ string) {}, Report: func(Report) {}}
}

func rowsOf(values ...int64) []byte {
	b := batch.New([]batch.Type{batch.Int})
	b.Rows, b.Columns[0].Ints = len(values), values
	return wire.AppendBatch(nil, b)
}

func (h *Home) takeFrame(frame []byte) error {
	return h.take(wire.NewReader(frame), batch.New(batch.Types(h.Log.Columns())))
}

func TestAHomeKeepsOnlyWholeCommitsThatFollowItsOwn(t *testing.T) {
	h := newHome(t)
	for i, c := range []struct {
		commit
		taken bool
	}{
		{commit{number: 1, record: []byte("a"), results: rowsOf(1, 2)}, true},
		{commit{number: 1, record: []byte("again")}, false},
		{commit{number: 3, record: []byte("too soon")}, false},
		{commit{number: 2, keepFrom: 3, record: []byte("removes itself")}, false},
		{commit{number: 2, keepFrom: 2, record: []byte("b"), results: rowsOf(3)}, true},
		{commit{number: 3, record: []byte("cut short"), results: append(rowsOf(4), 0xff)}, false},
	} {
		if err := h.takeFrame(c.frame()); (err == nil) != c.taken {
			t.Fatalf("commit %d: %v", i, err)
		}
	}
	h.Log.Retract()
	var kept string
	testenv.Must(t, h.Shard.Scan(checkpointKey(0), checkpointKey(math.MaxUint64), func(_, record []byte) bool {
		kept += string(record)
		return true
	}))
	var pending shard.Batch
	h.Log.Stage(&pending)
	if next, _ := h.Log.NewReader(results.Head).Position(); kept != "b" || next != 4 || len(pending) > 0 {
		t.Errorf("it has checkpoints %q, %d rows, and %d writes pending", kept, next-1, len(pending))
	}
}

func FuzzHome(f *testing.F) {
	f.Add(commit{number: 1, record: []byte("a"), results: rowsOf(1, 2)}.frame())
	f.Add(append([]byte{reportFrame}, `{"Status":{"SIC":2},"Workload":{"Inputs":[{"Site":"oslo"}]}}`...))
	f.Add(wire.AppendText(wire.AppendText([]byte{warningFrame}, "oslo"), "late"))
	f.Fuzz(func(t *testing.T, frame []byte) {
		h := newHome(t)
		_ = h.Tunnel.Deliver(frame)
		if err := h.takeFrame(frame); err == nil && h.last > 1 {
			t.Errorf("the first checkpoint is numbered %d", h.last)
		}
	})
}

func FuzzGuest(f *testing.F) {
	f.Add(append([]byte{orderFrame}, `{"version":1,"plan":{}}`...))
	f.Add(append([]byte{orderFrame}, `{"version":2,"plan":{}}`...))
	f.Fuzz(func(t *testing.T, frame []byte) {
		g := Guest{Tunnel: NewTunnel(0, func([]byte) {}), Account: unlimited()}
		if g.Tunnel.Deliver(append([]byte{lastMessage}, frame...)) != nil {
			return
		}
		if p, err := g.ReadOrder(); (p == nil) == (err == nil) || g.Account.Used() != 0 {
			t.Errorf("got %v and %v, with %d bytes held", p, err, g.Account.Used())
		}
	})
}
