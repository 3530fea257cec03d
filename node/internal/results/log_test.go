package results

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/batch"
)

func writeRows(t *testing.T, l *Log, texts ...string) {
	t.Helper()
	b := &batch.Batch{Columns: []*batch.Vector{{Type: batch.Text, Texts: texts}}, Rows: len(texts), Weight: 1}
	if err := l.Write(b); err != nil {
		t.Fatal(err)
	}
}

func readAll(t *testing.T, r *Reader) (texts string, firstSeq int64, err error) {
	t.Helper()
	for {
		b, first, err := r.Next(t.Context(), func() error { return nil })
		if err != nil {
			return texts, firstSeq, err
		}
		if texts == "" {
			firstSeq = first + int64(b.Row(0))
		}
		for i := range b.Len() {
			texts += b.Columns[0].Texts[b.Row(i)]
		}
	}
}

func TestReadersStartWhereTheyAsk(t *testing.T) {
	l := (&Pool{Limit: 1 << 20}).NewLog([]batch.Column{{Type: batch.Text}})
	writeRows(t, l, "a", "b", "c")
	readers := map[string]*Reader{"abcde": l.NewReader(0), "cde": l.NewReader(3), "de": l.NewReader(Head), "e": l.NewReader(5)}
	writeRows(t, l, "d", "e")
	l.End(io.EOF)
	for want, r := range readers {
		if got, seq, err := readAll(t, r); got != want || seq != int64(6-len(want)) || !errors.Is(err, io.EOF) {
			t.Errorf("got %q from %d (%v), want %q", got, seq, err, want)
		}
	}
}

func TestAReaderThatFallsBehindIsTold(t *testing.T) {
	pool := &Pool{Limit: 100 << 10}
	l := pool.NewLog([]batch.Column{{Type: batch.Text}})
	slow := l.NewReader(0)
	for range 1000 {
		writeRows(t, l, strings.Repeat("x", 1000))
	}
	l.End(io.EOF)
	if _, _, err := readAll(t, slow); err == nil || !strings.Contains(err.Error(), "results 1 to ") || pool.used.Load() > pool.Limit {
		t.Errorf("got %v with %d bytes held", err, pool.used.Load())
	}
	if l.Release(); pool.used.Load() != 0 {
		t.Errorf("%d bytes were not given back", pool.used.Load())
	}
}
