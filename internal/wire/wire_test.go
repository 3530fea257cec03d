package wire

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-stream/weir/internal/batch"
)

var testTypes = []batch.Type{batch.Int, batch.Float, batch.Text, batch.Timestamp}

func drawBatch(t *rapid.T) *batch.Batch {
	b := batch.New(testTypes)
	b.Rows = rapid.IntRange(1, 40).Draw(t, "rows")
	b.Span = batch.Span{Start: batch.Time(rapid.Int64().Draw(t, "start")), End: batch.Time(rapid.Int64().Draw(t, "end"))}
	weighted, marked := rapid.Bool().Draw(t, "weighted"), rapid.Bool().Draw(t, "marked")
	for row := range b.Rows {
		for _, v := range b.Columns {
			v.Append(batch.Value{
				Null: rapid.Bool().Draw(t, "null"), Int: rapid.Int64().Draw(t, "int"),
				Float: rapid.Float64().Draw(t, "float"), Text: rapid.String().Draw(t, "text"),
			})
		}
		if weighted {
			b.Weights = append(b.Weights, rapid.Float64Range(1, 1e6).Draw(t, "weight"))
		}
		if marked {
			b.Watermarks = append(b.Watermarks, batch.Time(rapid.Int64().Draw(t, "watermark")))
		}
		if rapid.Bool().Draw(t, "selected") {
			b.Selection = append(b.Selection, int32(row))
		}
	}
	return b
}

func TestSelectedRowsSurviveTheWire(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent, got := drawBatch(t), batch.New(testTypes)
		r := NewReader(AppendBatch(nil, sent))
		if r.Batch(got); r.Err() != nil || r.Len() != 0 || got.Rows != sent.Len() || got.Span != sent.Span {
			t.Fatalf("read %+v: %v", got, r.Err())
		}
		for i := range got.Rows {
			row := sent.Row(i)
			for c, v := range got.Columns {
				if v.Value(i) != sent.Columns[c].Value(row) {
					t.Fatalf("row %d, column %d: got %+v", i, c, v.Value(i))
				}
			}
			if len(sent.Weights) > 0 && got.Weights[i] != sent.Weights[row] || len(sent.Watermarks) > 0 && got.Watermarks[i] != sent.Watermarks[row] {
				t.Fatalf("row %d lost its weight or watermark", i)
			}
		}
	})
}

func TestIntsOfEveryWidthSurviveTheWire(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		least, spread := rapid.Int64Min(0).Draw(t, "least"), rapid.Int64Min(0).Draw(t, "spread")
		sent := rapid.SliceOfN(rapid.Int64Range(least-spread, least), 1, 20).Draw(t, "values")
		got, r := make([]int64, len(sent)), NewReader(AppendInts(nil, sent, nil))
		if r.Ints(got); r.Err() != nil || r.Len() != 0 || !slices.Equal(got, sent) {
			t.Fatalf("read %v: %v", got, r.Err())
		}
	})
}

func TestACutBatchIsRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := AppendBatch(nil, drawBatch(t))
		r := NewReader(data[:rapid.IntRange(0, len(data)-1).Draw(t, "length")])
		if r.Batch(batch.New(testTypes)); r.Err() == nil {
			t.Fatal("it was read")
		}
	})
}

func FuzzBatch(f *testing.F) {
	f.Add(AppendBatch(nil, rapid.Custom(drawBatch).Example(1)))
	f.Fuzz(func(t *testing.T, data []byte) {
		b, r := batch.New(testTypes), NewReader(data)
		if r.Batch(b); r.Err() == nil && slices.ContainsFunc(b.Columns, func(v *batch.Vector) bool { return v.Len() != b.Rows }) {
			t.Errorf("a column is not %d long", b.Rows)
		}
	})
}

func BenchmarkRoundTrip(b *testing.B) {
	sent, got := batch.New(testTypes), batch.New(testTypes)
	for sent.Rows = 0; sent.Rows < 4096; sent.Rows++ {
		for _, v := range sent.Columns {
			v.Append(batch.Value{Int: int64(sent.Rows * sent.Rows % 100_000), Float: 1.5, Text: "a short text"})
		}
	}
	var data []byte
	for b.Loop() {
		data = AppendBatch(data[:0], sent)
		NewReader(data).Batch(got)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*sent.Rows*len(testTypes)), "ns/value")
}
