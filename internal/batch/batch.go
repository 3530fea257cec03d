package batch

// MaxRows is the most rows that a batch or a block holds.
const MaxRows = 16384

// Batch is a run of rows, held as columns.
type Batch struct {
	// Columns each hold Rows values.
	Columns []*Vector
	Rows    int
	// Selection lists the rows that count; nil means all of them. Filters and
	// the sampler narrow it and copy nothing. It ascends, unless the fragment
	// has declared that it does not care about order.
	Selection []int32
	// Weight is 1/p for rows kept with probability p, and 1 if none was shed.
	Weight float64
	// Weights, if not empty, replaces Weight with one weight for each of Rows.
	Weights []float64
	// Watermarks, if not empty, holds for each of Rows its source's watermark
	// just before that row. It is empty when no row is behind its watermark.
	// Judging lateness by it makes results independent of where batches end.
	Watermarks []Time
	// Span is the window whose results these are, which is what their SIC
	// covers. It is zero for rows that have not been through a window.
	Span Span
}

// Len returns the number of selected rows.
func (b *Batch) Len() int {
	if b.Selection != nil {
		return len(b.Selection)
	}
	return b.Rows
}

// Row returns the index in the columns of the i-th selected row.
func (b *Batch) Row(i int) int {
	if b.Selection != nil {
		return int(b.Selection[i])
	}
	return i
}

// New returns an empty batch with columns of the given types.
func New(types []Type) *Batch {
	b := &Batch{Columns: make([]*Vector, len(types)), Weight: 1}
	for i, t := range types {
		b.Columns[i] = &Vector{Type: t}
	}
	return b
}

// Types returns the types of the given columns.
func Types(columns []Column) []Type {
	types := make([]Type, len(columns))
	for i, c := range columns {
		types[i] = c.Type
	}
	return types
}
