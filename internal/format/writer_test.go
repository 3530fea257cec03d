package format

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-stream/weir/internal/batch"
)

func results() ([]batch.Column, *batch.Batch) {
	columns := []batch.Column{
		{Name: "=k", Type: batch.Text}, {Name: "n", Type: batch.Int}, {Name: "x", Type: batch.Float},
		{Name: "p", Type: batch.JSON}, {Name: "_missing", Type: batch.JSON},
	}
	b, null := batch.New(batch.Types(columns)), batch.Value{Null: true}
	for _, row := range [][]batch.Value{
		{{Text: "@a\x1b"}, {Int: math.MaxInt64}, {Float: 2.0 / 3}, {Text: "{ \"a\" :\n\"b \\\" c\" }"}, null},
		{{Text: "not selected"}, null, null, null, null},
		{{Text: "日本"}, {Int: -1}, {Float: math.NaN()}, null, {Text: `["lima","oslo"]`}},
	} {
		for c, value := range row {
			b.Columns[c].Append(value)
		}
	}
	b.Rows, b.Selection = 3, []int32{0, 2}
	return columns, b
}

func written(t interface{ Fatal(...any) }, style Style, options WriterOptions, columns []batch.Column, batches ...*batch.Batch) string {
	var text strings.Builder
	w := NewWriter(&text, style, columns, options)
	err := w.Flush()
	for _, b := range batches {
		err = errors.Join(err, w.Write(b), w.Flush())
	}
	if err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestStyles(t *testing.T) {
	columns, b := results()
	for name, want := range map[string]string{
		"jsonl": `{"=k":"@a\u001b","n":9223372036854775807,"x":0.6666666666666666,"p":{"a":"b \" c"}}
{"=k":"日本","n":-1,"x":null,"p":null,"_missing":["lima","oslo"]}
`,
		"csv": "\"'=k\",n,x,p,_missing\n\"'@a\x1b\"" + `,9223372036854775807,0.6666666666666666,"{""a"":""b \"" c""}",
日本,-1,NaN,,lima oslo
`,
		"table": `=k                        n         x  p                    _missing
------  -------------------  --------  -------------------  ---------
@a\x1b  9223372036854775807  0.666667  { "a" :\n"b \" c" }
日本                     -1       NaN  NULL                 lima oslo
`,
	} {
		style, err := ParseStyle(name)
		if got := written(t, style, WriterOptions{}, columns, b); err != nil || got != want {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
	}
	if got := written(t, CSV, WriterOptions{NoFormulaGuard: true, Delimiter: '|'}, columns); got != "=k|n|x|p|_missing\n" {
		t.Errorf("with no rows: %q", got)
	}
}

func TestTableKeepsItsWidths(t *testing.T) {
	columns, b := results()
	narrow := *b
	narrow.Selection = []int32{2}
	lines := strings.Split(written(t, Table, WriterOptions{NoHeader: true}, columns, b, &narrow), "\n")
	if len(lines) != 4 || lines[1] != lines[2] {
		t.Errorf("got %q", lines)
	}
}

func TestOutputReadsBack(t *testing.T) {
	columns := []batch.Column{{Name: "K", Type: batch.Text}, {Name: "X", Type: batch.Float}}
	rapid.Check(t, func(t *rapid.T) {
		k, x := rapid.String().Draw(t, "k"), rapid.Float64().Draw(t, "x")
		b := &batch.Batch{Rows: 1, Columns: []*batch.Vector{{Type: batch.Text, Texts: []string{k}}, {Type: batch.Float, Floats: []float64{x}}}}
		var row struct {
			K string
			X float64
		}
		if err := json.Unmarshal([]byte(written(t, JSONLines, WriterOptions{}, columns, b)), &row); err != nil || row.K != k || row.X != x {
			t.Fatalf("JSON gave %+v, %v", row, err)
		}
		text := written(t, CSV, WriterOptions{NoHeader: true, NoFormulaGuard: true}, columns, b)
		if cells, err := csv.NewReader(strings.NewReader(text)).Read(); err != nil || cells[0] != strings.ReplaceAll(k, "\r\n", "\n") {
			t.Fatalf("CSV gave %q, %v", cells, err)
		}
	})
}

func BenchmarkJSONLines(b *testing.B) {
	columns := []batch.Column{{Name: "auction", Type: batch.Int}, {Name: "mean", Type: batch.Float}, {Name: "url", Type: batch.Text}, {Name: "ts", Type: batch.Timestamp}}
	rows := batch.New(batch.Types(columns))
	for ; rows.Rows < 1000; rows.Rows++ {
		for _, v := range rows.Columns {
			v.Append(batch.Value{Int: int64(rows.Rows) * 7919, Float: float64(rows.Rows) / 7, Text: "https://example.com/rgs/kyk/eao/item?q=1&channel_id=6498"})
		}
	}
	w := NewWriter(io.Discard, JSONLines, columns, WriterOptions{})
	for b.Loop() {
		if err := w.Write(rows); err != nil {
			b.Fatal(err)
		}
	}
}

func TestWritersAllocateNothingAndKeepTheirError(t *testing.T) {
	columns, b := results()
	for _, style := range []Style{JSONLines, CSV, Table} {
		w := NewWriter(io.Discard, style, columns, WriterOptions{})
		if n := testing.AllocsPerRun(10, func() { _, _ = w.Write(b), w.Flush() }); n != 0 {
			t.Errorf("style %d: %v allocations", style, n)
		}
		from, to := io.Pipe()
		w = NewWriter(to, style, columns, WriterOptions{})
		if err := errors.Join(from.Close(), w.Write(b)); err != nil {
			t.Fatal(err)
		}
		if flushed, again := w.Flush(), w.Write(b); !errors.Is(flushed, io.ErrClosedPipe) || !errors.Is(again, io.ErrClosedPipe) {
			t.Errorf("style %d: got %v and then %v", style, flushed, again)
		}
	}
}
