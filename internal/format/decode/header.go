package decode

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/format"
)

// gridRows is how many rows are searched for the delimiter and the header.
const gridRows = 100

// record is one row of a grid.
type record struct {
	cells []string
	line  int64
	// start is where it begins in the sample's text.
	start int
	// apart says that a blank line comes before it.
	apart bool
}

// grid is the first rows of a CSV file, as one delimiter splits them.
type grid struct {
	delimiter byte
	records   []record
	// end is where the records end, and endLine the line there.
	end     int
	endLine int64
	// width is the usual number of cells, and regular how many records have it.
	width, regular int
	// named is the record that holds the most names of columns, and matches their number.
	named, matches int
}

func (s *sample) grid(delimiter byte) *grid {
	c := Chunk{layout: &layout{format: CSV, delimiter: delimiter}, data: slices.Clone(s.text)}
	g := &grid{delimiter: delimiter, width: 1}
	g.end, g.endLine = frame(&c, s.line, gridRows, s.ended)
	wanted := map[string]bool{}
	for _, column := range s.spec.Columns {
		wanted[strings.ToLower(column.Name)] = true
	}
	widths := map[int]int{}
	text, expected := c.text(), s.line
	for i, row := range c.rows {
		r := record{line: c.line(i), start: int(row.start), apart: c.line(i) > expected}
		expected = r.line + 1 + int64(strings.Count(text[row.start:row.end], "\n"))
		fields, _ := splitFields(nil, text[:row.end], int(row.start), delimiter)
		matched := map[string]bool{}
		for _, field := range fields {
			cell := strings.TrimSpace(unquoteCSV(text[field.start:field.end]))
			if r.cells = append(r.cells, cell); wanted[strings.ToLower(cell)] {
				matched[strings.ToLower(cell)] = true
			}
		}
		if len(matched) > g.matches {
			g.named, g.matches = i, len(matched)
		}
		if widths[len(fields)]++; len(fields) > 1 && widths[len(fields)] > g.regular {
			g.width, g.regular = len(fields), widths[len(fields)]
		}
		g.records = append(g.records, r)
	}
	return g
}

// bestGrid splits the sample with the delimiter that fits it best.
func (s *sample) bestGrid() *grid {
	if s.spec.Delimiter != 0 {
		return s.grid(s.spec.Delimiter)
	}
	best := s.grid(',')
	for _, delimiter := range []byte{'|', '\t', ';'} {
		if bytes.IndexByte(s.text[:best.end], delimiter) < 0 {
			continue
		}
		// In a tie the commas are more likely to be decimal marks, and the tabs padding.
		g := s.grid(delimiter)
		if g.regular > 0 && cmp.Or(g.matches-best.matches, g.regular-best.regular, s.fit(g)-s.fit(best)) >= 0 {
			best = g
		}
	}
	if s.isOneColumn(best) {
		return s.grid(unitSeparator)
	}
	if best.regular == 0 && best.matches == 0 {
		if g := s.grid(' '); g.isColumnsOfNumbers() {
			return g
		}
	}
	return best
}

// isColumnsOfNumbers reports whether a grid is so even that its spaces must be delimiters.
func (g *grid) isColumnsOfNumbers() bool {
	if g.regular < 2 || g.regular < len(g.records) {
		return false
	}
	last := g.records[len(g.records)-1].cells
	words := slices.DeleteFunc(slices.Clone(last), isData)
	return 2*len(words) < len(last) && !isData(strings.Join(last, " "))
}

// unitSeparator stands in as the delimiter of a file with one column.
const unitSeparator = 0x1f

// fit breaks ties between delimiters: by the number of columns, or else by how
// few cells hold the marks that the other delimiter would have split at.
func (s *sample) fit(g *grid) int {
	if g.width == len(s.spec.Columns) {
		return 1
	}
	for _, r := range g.records[:min(1, len(g.records))] {
		return -strings.Count(strings.Join(r.cells, ""), ",") / g.width
	}
	return 0
}

// isOneColumn reports whether the delimiters in a grid are only part of the values under one name.
func (s *sample) isOneColumn(g *grid) bool {
	if len(g.records) == 0 || len(g.records[0].cells) > 1 || g.regular == 0 || s.spec.Header == NoHeader {
		return false
	}
	if g.matches > 0 {
		return g.named == 0
	}
	first := slices.IndexFunc(g.records, func(r record) bool { return len(r.cells) == g.width })
	numbers := g.delimiter == ',' && isData(strings.Join(g.records[first].cells, ","))
	return numbers || (!g.records[first].apart && 2*g.regular <= len(g.records)-first+1)
}

// isTable reports whether text of unknown format splits evenly.
func (s *sample) isTable() bool {
	g := s.bestGrid()
	return g.matches > 0 || (g.regular > 1 && 10*g.regular >= 8*len(g.records))
}

// examineCSV finds the delimiter and the header, and moves the sample's text
// past them. It returns false if more rows must come first.
func (s *sample) examineCSV(settled bool) (bool, error) {
	var g *grid
	if line, _, _ := strings.Cut(view(s.text), "\n"); len(line) < 16 {
		if hint, found := strings.CutPrefix(strings.ToLower(strings.Trim(line, "\"\r")), "sep="); found && hint != "" {
			s.skipLines(1)
			g = s.grid(cmp.Or(s.spec.Delimiter, hint[0]))
		}
	}
	if g == nil {
		g = s.bestGrid()
	}
	s.delimiter = g.delimiter
	if len(g.records) == 0 {
		if settled && !s.ended {
			return false, fmt.Errorf("%s:%d: %w", s.name, s.line, errOverlong)
		}
		return settled, nil
	}
	header := g.named
	if g.matches == 0 || s.spec.Header == NoHeader {
		header = g.likelyHeader()
	}
	s.headless = s.spec.Header == NoHeader || (s.spec.Header == LikelyHeader && g.matches == 0 && g.isData(header))
	if s.headless {
		return true, s.goWithoutHeader(g, header)
	}
	sure := !s.spec.Inferred && g.matches >= max(2, len(s.spec.Columns))
	allText := !slices.ContainsFunc(g.records, record.hasData)
	if first := g.records[0]; !sure && (slices.ContainsFunc(g.records[:header], record.hasData) || allText && g.followsNames(header)) {
		s.warnf("%s: line %d is taken as the header, and the rows from line %d up to it are passed over; set skip_rows if that is wrong",
			s.name, g.records[header].line, first.line)
	}
	if g.isUnits(header + 1) {
		s.warnf("%s:%d: the row under the header looks like units, but is read like any other; remove it or filter it out", s.name, g.records[header+1].line)
	}
	s.names = g.names(header)
	s.startAt(g, header+1)
	return true, nil
}

func (s *sample) goWithoutHeader(g *grid, first int) error {
	r := g.records[first]
	switch {
	case s.spec.Header == NoHeader:
		first = 0
	case len(s.spec.Columns) > 0 && !s.spec.Inferred:
		return fmt.Errorf("%s:%d: the first row holds values, not the names of the columns; if the file has no header, set header = 'false'", s.name, r.line)
	default:
		s.warnf("%s:%d: the first row holds values, so the columns are named column1, column2 and so on; set header = 'true' if it is a header", s.name, r.line)
	}
	for i := range r.cells {
		s.names = append(s.names, fmt.Sprintf("column%d", i+1))
	}
	s.startAt(g, first)
	return nil
}

func (s *sample) startAt(g *grid, first int) {
	if first == len(g.records) {
		s.text, s.line = s.text[g.end:], g.endLine
		return
	}
	s.text, s.line = s.text[g.records[first].start:], g.records[first].line
}

func (r record) hasData() bool { return slices.ContainsFunc(r.cells, isData) }

// used reports whether any record from first on has a value in the column.
func (g *grid) used(column, first int) bool {
	return slices.ContainsFunc(g.records[first:], func(r record) bool { return column < len(r.cells) && r.cells[column] != "" })
}

// isFull reports whether a record has a cell over every column that is in use.
// The first may be empty, as it is over a data frame's index.
func (g *grid) isFull(i int) bool {
	cells := g.records[i].cells
	for c := 1; c < g.width; c++ {
		if (c >= len(cells) || cells[c] == "") && g.used(c, i) {
			return false
		}
	}
	return true
}

// likelyHeader passes over titles and notes to the first row that spans the table.
func (g *grid) likelyHeader() int {
	first := 0
	for first < len(g.records) && !g.isFull(first) {
		first++
	}
	if first == len(g.records) {
		return 0
	}
	// Notes may be as wide as the table, but then a blank line sets them apart.
	for i := first + 1; i < min(len(g.records)-1, first+20); i++ {
		if r := g.records[i]; r.apart && g.isFull(i) && !r.hasData() && g.records[i+1].hasData() {
			return i
		}
	}
	// A row of values cannot be the header while the row above it could be one with a gap.
	if first > 0 && g.records[first].hasData() && !g.records[first].apart &&
		(len(g.records[first-1].cells) >= g.width || g.followsNames(first) && g.isData(first)) {
		return first - 1
	}
	return first
}

// followsNames reports whether the record just above one could be a header that is too short.
func (g *grid) followsNames(i int) bool {
	if i == 0 || g.records[i].apart {
		return false
	}
	above := g.records[i-1]
	return len(above.cells) > 1 && above.cells[1] != "" && !above.hasData()
}

// isData reports whether a record has numbers or times wherever the next one has, and some.
func (g *grid) isData(i int) bool {
	r := g.records[i]
	if !r.hasData() || i+1 == len(g.records) {
		return r.hasData()
	}
	for c, cell := range g.records[i+1].cells {
		if c < len(r.cells) && r.cells[c] != "" && isData(cell) && !isData(r.cells[c]) {
			return false
		}
	}
	return true
}

// isUnits reports whether a record has words or dashes wherever the next one has numbers or times.
func (g *grid) isUnits(i int) bool {
	if i+1 >= len(g.records) || g.records[i].hasData() {
		return false
	}
	units := 0
	for c, cell := range g.records[i].cells {
		if below := g.records[i+1].cells; c < len(below) && isData(below[c]) && (cell == "-" || !isNullWord(cell)) {
			units++
		}
	}
	return units > 1
}

// names returns a header's names, made distinct, without the empty columns at its end.
func (g *grid) names(header int) []string {
	names := slices.Clone(g.records[header].cells)
	for len(names) > 1 && names[len(names)-1] == "" && !g.used(len(names)-1, header) {
		names = names[:len(names)-1]
	}
	seen := map[string]int{}
	for i, name := range names {
		if name = strings.ToValidUTF8(name, "\ufffd"); name == "" {
			name = fmt.Sprintf("column%d", i+1)
		}
		for base := name; seen[name] > 0; {
			seen[base]++
			name = fmt.Sprintf("%s_%d", base, seen[base])
		}
		names[i], seen[name] = strings.Clone(name), 1
	}
	return names
}

// bindFields gives each column its CSV field: by name, or without a header by position.
func (s *sample) bindFields() {
	columns := s.spec.Columns
	if s.headless {
		for c := range columns {
			s.fields = append(s.fields, c)
		}
		return
	}
	s.fields = slices.Repeat([]int{-1}, len(s.names))
	index := newColumnIndex(columns)
	bound := make([]bool, len(columns))
	for _, wantExact := range []bool{true, false} {
		for f, name := range s.names {
			if c, exact := index.find(name); c >= 0 && exact == wantExact && !bound[c] {
				s.fields[f], bound[c] = c, true
			}
		}
	}
	s.warnTotals()
}

// warnTotals points out a last row that a spreadsheet added up from the others.
func (s *sample) warnTotals() {
	last := s.rows.Rows() - 1
	if last < 1 || !s.ended {
		return
	}
	row := s.rows.text()[s.rows.rows[last].start:s.rows.rows[last].end]
	label, _, _ := strings.Cut(strings.TrimLeft(row, " \""+string(s.delimiter)), string(s.delimiter))
	switch strings.ToLower(strings.Trim(label, " \":")) {
	case "total", "totals", "grand total", "sum", "summe", "gesamt":
		s.warnf("%s:%d: the last row, %s, looks like a row of totals, but is read like any other; remove it or filter it out",
			s.name, s.rows.line(last), format.Quote(row))
	}
}
