package connector

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/machine"
	"github.com/weir-stream/weir/internal/nexmark"
)

// benchmarkRead reports the CPU time for each row that is framed, of which every stride-th is decoded.
func benchmarkRead(b *testing.B, table *Table, stride int, used ...string) {
	columns := table.Schema().Columns
	into := make([]*batch.Vector, len(columns))
	for _, name := range used {
		into[batch.FindColumn(columns, name)] = new(batch.Vector)
	}
	var chosen []int32
	for row := 0; stride > 1 && row < batch.MaxRows; row += stride {
		chosen = append(chosen, int32(row))
	}
	decoder, block, rows := table.NewDecoder(), new(Block), 0
	b.ReportAllocs()
	began := machine.CPUTime()
	for b.Loop() {
		reader := open(b, table, Start{})
		for next(b, reader, at(1)-1, block) == Framed {
			if faults := decoder.Decode(block, chosen[:min(len(chosen), (block.Rows+stride-1)/stride)], into); len(faults) > 0 {
				b.Fatal(faults[0].Err)
			}
			rows += block.Rows
		}
	}
	b.ReportMetric(float64(machine.CPUTime()-began)/float64(rows), "cpu-ns/row")
}

func BenchmarkBids(b *testing.B) {
	dir := b.TempDir()
	if _, err := nexmark.WriteFiles(dir, 1, 500_000); err != nil {
		b.Fatal(err)
	}
	table := define(b, Env{Dir: dir}, "", "path", "bid.jsonl")
	clock := table.Schema().Columns[5].Name
	b.Run("two", func(b *testing.B) { benchmarkRead(b, table, 1, "auction", "price") })
	b.Run("four", func(b *testing.B) { benchmarkRead(b, table, 1, "auction", "price", "channel", clock) })
}

func BenchmarkCSV(b *testing.B) {
	dir, text := b.TempDir(), []byte("host,busy\n")
	for i := range 1_000_000 {
		text = fmt.Appendf(text, "n%d,%d\n", i%14, mix(uint64(i))%100)
	}
	if err := os.WriteFile(filepath.Join(dir, "cpu.csv"), text, 0o600); err != nil {
		b.Fatal(err)
	}
	const columns = "host VARCHAR, busy DOUBLE"
	whole := define(b, Env{Dir: dir}, columns, "path", "cpu.csv")
	paced := define(b, Env{Dir: dir}, columns, "path", "cpu.csv", "rate", "10000000", "step_rows", "14")
	b.Run("whole", func(b *testing.B) { benchmarkRead(b, whole, 1, "host", "busy") })
	b.Run("paced/all", func(b *testing.B) { benchmarkRead(b, paced, 1, "host", "busy") })
	b.Run("paced/fifth", func(b *testing.B) { benchmarkRead(b, paced, 5, "host", "busy") })
	b.Run("paced/framing", func(b *testing.B) { benchmarkRead(b, paced, batch.MaxRows, "host") })
}
