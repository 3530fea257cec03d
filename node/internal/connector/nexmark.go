package connector

import (
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format/decode"
	"github.com/weir-stream/weir/internal/nexmark"
	"github.com/weir-stream/weir/internal/suggest"
)

// nexmarkBlockRows keeps the text of a block to about a megabyte.
const nexmarkBlockRows = 4096

func (t *Table) configureNexmark(o *options) {
	kind := strings.ToLower(o.text("nexmark"))
	columns, known := nexmark.Columns(kind)
	if !known {
		o.refuse("nexmark", "'bid', 'auction' or 'person'")
	}
	for _, option := range o.list {
		if strings.HasPrefix(option.Key, fieldPrefix) {
			o.fail(option.Key, "%s cannot be used with nexmark, which makes every column itself", option.Key)
		}
	}
	for _, declared := range t.spec.Columns {
		if batch.FindColumn(columns, declared.Name) < 0 {
			o.fail("nexmark", "a Nexmark %s has no column %q%s", kind, declared.Name, suggest.Hint(declared.Name, columnNames(columns)))
		}
	}
	if len(t.spec.Columns) == 0 {
		t.spec.Columns = columns
	}
	t.generator.nexmark, t.blockRows = kind, min(t.blockRows, nexmarkBlockRows)
}

// nexmarkDecoder writes the rows that are asked for as JSON, and reads them like any other.
type nexmarkDecoder struct {
	*generator
	lines     *decode.Lines
	positions []int64
	faults    []Fault
}

func (d *nexmarkDecoder) Decode(block *Block, rows []int32, into []*batch.Vector) []Fault {
	d.positions = block.positions(d.positions, rows)
	d.faults = convertFaults(d.faults, d.lines.Decode(func(to []byte) []byte {
		for _, position := range d.positions {
			to = nexmark.AppendJSON(to, d.nexmark, uint64(d.seed), position)
		}
		return to
	}, into))
	return d.faults
}
