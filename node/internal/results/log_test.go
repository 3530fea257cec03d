package results

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/shard/shardtest"
	"github.com/weir-stream/weir/internal/testenv"
)

var testColumns = Columns([]batch.Column{{Name: "k", Type: batch.Text}})

var eventually = testenv.Eventually

func open(t testing.TB, s shard.Shard, cache int64, keep plan.Retention) *Log {
	t.Helper()
	l, err := (&Pool{Limit: cache}).Open(s, testColumns, keep)
	testenv.Must(t, err)
	t.Cleanup(l.Close)
	return l
}

func rowsOf(texts ...string) *batch.Batch {
	b := batch.New(batch.Types(testColumns))
	b.Rows, b.Columns[0].Texts = len(texts), texts
	b.Columns[1].Fill(batch.Float, batch.Value{Float: 1}, b.Rows)
	b.Columns[2].Fill(batch.JSON, batch.Value{Null: true}, b.Rows)
	return b
}

// commit writes rows, and waits until they are published and all earlier commits are done.
func commit(t testing.TB, l *Log, texts ...string) {
	t.Helper()
	testenv.Must(t, l.Write(rowsOf(texts...)))
	var b shard.Batch
	publish, done := l.Stage(&b), make(chan error)
	l.shard.Commit(b, func(err error) { go func() { done <- err }() })
	testenv.Must(t, <-done)
	publish()
}

var errIdle = errors.New("idle")

// read returns what a reader has without waiting.
func read(t testing.TB, r *Reader) (texts []string, firstSeq int64, err error) {
	for {
		b, first, err := r.Next(t.Context(), func() error { return errIdle })
		if err != nil {
			return texts, firstSeq, err
		}
		if texts == nil {
			firstSeq = first + int64(b.Row(0))
		}
		for i := range b.Len() {
			texts = append(texts, b.Columns[0].Texts[b.Row(i)])
		}
	}
}

func ending(t *testing.T, r *Reader) error {
	_, _, err := r.Next(t.Context(), func() error { return nil })
	return err
}

func TestReadersStartWhereTheyAsk(t *testing.T) {
	for _, cache := range []int64{0, 200, 1 << 20} {
		l := open(t, new(shardtest.Memory), cache, plan.Retention{})
		testenv.Must(t, l.Write(rowsOf("a")))
		commit(t, l, "b", "c")
		readers := map[string]*Reader{"abcde": l.NewReader(0), "cde": l.NewReader(3), "de": l.NewReader(Head), "e": l.NewReader(5)}
		commit(t, l, "d", "e")
		l.End(io.EOF)
		for want, r := range readers {
			got, seq, _ := read(t, r)
			if err := ending(t, r); strings.Join(got, "") != want || seq != int64(6-len(want)) || !errors.Is(err, io.EOF) {
				t.Errorf("got %q from %d (%v), want %q", got, seq, err, want)
			}
		}
		if used := l.pool.used.Load(); used > cache {
			t.Errorf("%d bytes are cached, of %d", used, cache)
		}
		if l.Close(); l.pool.used.Load() != 0 || !errors.Is(ending(t, l.NewReader(1)), shard.ErrClosed) {
			t.Errorf("a closed log holds %d bytes, or looks finished to a reader that is behind", l.pool.used.Load())
		}
	}
}

func TestOnlyPublishedRowsAreSeenAndOnlyCommittedOnesCount(t *testing.T) {
	s := new(shardtest.Memory)
	l := open(t, s, 0, plan.Retention{})
	commit(t, l, "a")
	testenv.Must(t, l.Write(rowsOf("b")))
	var b shard.Batch
	l.Stage(&b)
	s.Commit(b, nil)
	commit(t, l)
	testenv.Must(t, l.Write(rowsOf("lost")))
	if got, _, _ := read(t, l.NewReader(0)); len(b) != 1 || fmt.Sprint(got) != "[a]" {
		t.Errorf("read %q, after a commit of %d keys", got, len(b))
	}
	l = open(t, s.Crash(), 0, plan.Retention{})
	commit(t, l, "c")
	if got, _, _ := read(t, l.NewReader(2)); fmt.Sprint(got) != "[b c]" {
		t.Errorf("read %q after a restart", got)
	}
}

func TestRetention(t *testing.T) {
	s, row := new(shardtest.Memory), strings.Repeat("x", 1000)
	keep := plan.Retention{For: 3600 * batch.Second, Bytes: 200_000}
	l := open(t, s, 1<<20, keep)
	slow := l.NewReader(0)
	tidy := func(ahead time.Duration) int {
		l.Tidy(time.Now().Add(ahead))
		s.Stall(nil)
		commit(t, l)
		return s.Bytes()
	}
	trims := 0
	for i := range 500 {
		floor := l.floor
		commit(t, l, row)
		if size := tidy(0); size > 230_000 || size < min(i*1000, 200_000) {
			t.Fatalf("%d bytes are kept after %d rows", size, i)
		}
		if l.floor != floor {
			trims++
		}
	}
	if _, _, err := read(t, slow); trims > 15 || !strings.Contains(err.Error(), "results 1 to ") {
		t.Errorf("after %d trims, a slow reader got %v", trims, err)
	}
	if got, first, _ := read(t, l.NewReader(0)); first == 1 || int(first)+len(got) != 501 {
		t.Errorf("the oldest are %d rows from %d", len(got), first)
	}
	s.Stall(shard.ErrFull)
	if size := tidy(0); size > 120_000 {
		t.Errorf("%d bytes are kept on a full disk", size)
	}
	for range 999 {
		testenv.Must(t, l.Write(rowsOf(row)))
	}
	commit(t, l, row)
	tidy(0)
	if got, first, _ := read(t, l.NewReader(0)); first != 501 || len(got) != 1000 {
		t.Errorf("of a large last commit, %d rows from %d are kept", len(got), first)
	}
	if size := tidy(2 * time.Hour); size > 100 || l.pool.used.Load() != 0 {
		t.Errorf("%d bytes are kept past their time, and %d cached", size, l.pool.used.Load())
	}
	l = open(t, s.Crash(), 0, keep)
	commit(t, l, "next")
	_, err := l.NewReader(1500).Position()
	if _, first, _ := read(t, l.NewReader(0)); first != 1501 || !errors.As(err, new(*GoneError)) {
		t.Errorf("numbers go on at %d, and the one before gives %v", first, err)
	}
}

func FuzzStoredValues(f *testing.F) {
	l := open(f, new(shardtest.Memory), 1<<20, plan.Retention{})
	commit(f, l, "a", "b")
	key := l.head.key()
	f.Add(l.cache[0].data, progress{point: l.head}.encode())
	f.Add([]byte{version + 1}, []byte{version})
	f.Fuzz(func(t *testing.T, rows, synced []byte) {
		s, done := new(shardtest.Memory), make(chan error, 1)
		s.Commit(shard.Batch{{Key: key, Value: rows}, {Key: progressKey, Value: synced}}, func(err error) { done <- err })
		testenv.Must(t, <-done)
		if l, err := new(Pool).Open(s, testColumns, plan.Retention{}); err == nil {
			if got, _, err := read(t, l.NewReader(0)); errors.Is(err, errIdle) && len(got) != 2 {
				t.Errorf("read %d of 2 rows, and no error", len(got))
			}
		}
	})
}
