package decode

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/internal/suggest"
)

// sample is the start of a file, and what it shows.
type sample struct {
	*layout
	ended      bool
	transcoder *transcoder
	// whole is all the text. Its end, text, starts at the first row, which is on line.
	whole, text []byte
	line        int64
	rows        Chunk
	// names are those of the CSV fields. They are made up if headless.
	names    []string
	headless bool
	warnings []string
}

func (s *sample) warnf(message string, arguments ...any) {
	s.warnings = append(s.warnings, fmt.Sprintf(message, arguments...))
}

// examine finds the syntax of a file from its first bytes. It returns nil if they are too few to tell.
func examine(name string, spec *Spec, raw []byte, ended bool) (*sample, error) {
	s := &sample{layout: &layout{name: name, spec: spec}, ended: ended, line: 1}
	if err := s.decodeText(raw); err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	s.whole = s.text
	s.skipLines(int64(spec.SkipLines))
	settled := ended || len(raw) > MaxRowBytes
	if s.line <= int64(spec.SkipLines) && !ended {
		if settled {
			return nil, fmt.Errorf("%s: skip_rows passes over more than %d MB", name, MaxRowBytes>>20)
		}
		return nil, nil
	}
	switch s.format = s.chooseFormat(); s.format {
	case JSON:
		s.document = isDocument(view(s.text))
	case CSV:
		if found, err := s.examineCSV(settled); !found || err != nil {
			return nil, err
		}
	}
	if s.frameRows(sampleRows); s.rows.Rows() == 0 && !settled {
		return nil, nil
	}
	return s, nil
}

func (s *sample) skipLines(n int64) {
	for ; n > 0; n-- {
		end := bytes.IndexByte(s.text, '\n')
		if end < 0 {
			s.text = nil
			return
		}
		s.text = s.text[end+1:]
		s.line++
	}
}

func (s *sample) frameRows(most int) {
	if len(s.rows.data) != len(s.text) {
		s.rows.data = append(s.rows.data[:0], s.text...)
	}
	s.rows.layout = s.layout
	frame(&s.rows, s.line, most, s.ended)
}

// FormatOf returns the format that a file's name implies, and the delimiter if it implies one.
func FormatOf(name string) (Format, byte) {
	switch extension(name) {
	case ".json", ".jsonl", ".ndjson":
		return JSON, 0
	case ".csv":
		return CSV, 0
	case ".tsv", ".tab":
		return CSV, '\t'
	}
	return ByExtension, 0
}

func extension(name string) string {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))
}

func (s *sample) chooseFormat() Format {
	if s.spec.Format != ByExtension {
		return s.spec.Format
	}
	if named, _ := FormatOf(s.name); named != ByExtension {
		return named
	}
	start := strings.TrimLeft(view(s.text), " \t\r\n[")
	if strings.HasPrefix(start, "{") {
		return JSON
	}
	columns := s.spec.Columns
	oneText := len(columns) == 0 || (len(columns) == 1 && columns[0].Type == batch.Text)
	if ext := extension(s.name); oneText && s.spec.Delimiter == 0 && (ext == ".log" || (ext == ".txt" && !s.isTable())) {
		return Text
	}
	return CSV
}

// isDocument reports whether JSON text is something other than one object a line.
func isDocument(text string) bool {
	at := skipSpace(text, 0)
	if at == len(text) {
		return false
	}
	if text[at] == '[' {
		next := skipSpace(text, at+1)
		return next == len(text) || text[next] == '{' || text[next] == ']'
	}
	line, _, _ := strings.Cut(text[at:], "\n")
	if end := skipValue(line, 0, 0); end >= 0 {
		rest := strings.TrimSpace(line[end:])
		return line[0] == '{' && rest != "" && (rest[0] == '{' || rest[0] == ',')
	}
	return strings.TrimSpace(line) == "{" || skipValue(text, at, 0) >= 0
}

// bind matches the file to the table's columns, and settles how each is written.
func (s *sample) bind() {
	present := s.names
	switch s.format {
	case CSV:
		s.bindFields()
	case JSON:
		present = s.keys()
	default:
		s.fields = []int{0}
	}
	if s.rows.Rows() > 0 && s.format != Text && !s.headless {
		s.warnAbsent(present)
	}
	values := s.values(s.spec.Columns)
	var numeric []*batch.Vector
	for c, column := range s.spec.Columns {
		if column.Type.Numeric() {
			numeric = append(numeric, values[c])
		}
	}
	fileMark := s.markOf(s.usualMark(), numeric...)
	s.columns = make([]convention, len(values))
	for c, column := range s.spec.Columns {
		s.columns[c].Column = column
		switch column.Type {
		case batch.Int, batch.Float, batch.Interval:
			s.columns[c].mark = s.markOf(fileMark, values[c])
			s.warnSerialDays(column.Name, values[c])
		case batch.Timestamp:
			s.settleTimes(&s.columns[c], values[c])
		case batch.Text:
			s.warnMostlyNumbers(column.Name, values[c])
		}
	}
}

// values returns the sample's values as text. NULL is empty.
func (s *sample) values(columns []batch.Column) []*batch.Vector {
	s.columns = make([]convention, len(columns))
	values := make([]*batch.Vector, len(columns))
	for c, column := range columns {
		s.columns[c].Column = batch.Column{Name: column.Name, Type: batch.Text}
		values[c] = new(batch.Vector)
	}
	if s.rows.Rows() > 0 {
		new(Decoder).Decode(&s.rows, nil, values)
	}
	for _, v := range values {
		for i, text := range v.Texts {
			if v.Texts[i] = strings.TrimSpace(text); v.IsNull(i) || isNullWord(v.Texts[i]) || text == s.spec.NullText {
				v.Texts[i] = ""
			}
		}
	}
	return values
}

// keys returns the names that the sample's JSON rows have.
func (s *sample) keys() (names []string) {
	var members []member
	seen := map[string]bool{}
	text := s.rows.text()
	for _, row := range s.rows.rows {
		members, _ = scanRow(members[:0], text[:row.end], int(row.start))
		for _, m := range members {
			if key := text[m.key.start:m.key.end]; !seen[key] {
				seen[key] = true
				names = append(names, string(appendUnescaped(nil, key)))
			}
		}
	}
	return names
}

func (s *sample) warnAbsent(present []string) {
	known := make(map[string]bool, len(present))
	for _, name := range present {
		known[strings.ToLower(name)] = true
		if !isHidden(name) {
			continue
		}
		if c := standIn(s.spec.Columns, name); c >= 0 {
			known[strings.ToLower(s.spec.Columns[c].Name)] = true
			if s.spec.Inferred {
				s.warnf("%s: every table has a column %s already, so the file's own is named %s", s.name, name, s.spec.Columns[c].Name)
			}
		}
	}
	for _, column := range s.spec.Columns {
		if known[strings.ToLower(column.Name)] || len(present) == 0 {
			continue
		}
		if hint := suggest.Hint(column.Name, present); s.format == CSV {
			s.warnf("%s has no column %q, so it is NULL%s", s.name, column.Name, hint)
		} else {
			s.warnf("the first rows of %s have no field %q, so it is NULL there%s", s.name, column.Name, hint)
		}
	}
}

// warnMostlyNumbers explains an inferred VARCHAR that a few odd values caused.
func (s *sample) warnMostlyNumbers(name string, values *batch.Vector) {
	if !s.spec.Inferred || s.format != CSV {
		return
	}
	typed, other, first := 0, 0, 0
	for i, text := range values.Texts {
		if isData(text) {
			typed++
		} else if text != "" {
			if other++; other == 1 {
				first = i
			}
		}
	}
	if other > 0 && typed > other {
		s.warnf("%s:%d: column %q is read as VARCHAR because of %s; declare the column to give it another type",
			s.name, s.rows.line(first), name, format.Quote(values.Texts[first]))
	}
}

// warnSerialDays points out an inferred number that may be a spreadsheet's date.
func (s *sample) warnSerialDays(name string, values *batch.Vector) {
	isOther := func(text string) bool { return text != "" && !isSerialDay(text) }
	if s.spec.Inferred && isTimeName(name) && slices.ContainsFunc(values.Texts, isSerialDay) && !slices.ContainsFunc(values.Texts, isOther) {
		s.warnf("%s: column %q is read as a number; if it holds a spreadsheet's dates, set time_format = 'excel'", s.name, name)
	}
}

// usualMark is the decimal mark of a file that shows none.
func (s *sample) usualMark() decimalMark {
	if s.delimiter == ';' {
		return unknownMark
	}
	return likelyPoint
}

// markOf returns the decimal mark that the values prove, or else usual.
func (s *sample) markOf(usual decimalMark, columns ...*batch.Vector) decimalMark {
	if s.spec.Decimal != 0 {
		return decimalMark(s.spec.Decimal)
	}
	var proved decimalMark
	var room [64]byte
	for _, values := range columns {
		for _, text := range values.Texts {
			_, mark, _ := plainNumber(room[:0], text, unknownMark)
			if mark != unknownMark && proved != unknownMark && mark != proved {
				return unknownMark
			}
			proved = max(proved, mark)
		}
	}
	if proved == unknownMark {
		return usual
	}
	return proved
}

// settleTimes finds what a column's times prove about those that are ambiguous alone.
func (s *sample) settleTimes(c *convention, values *batch.Vector) {
	c.times = format.TimeParser{Zone: s.spec.Zone, Pattern: s.spec.TimePattern}
	texts := slices.DeleteFunc(slices.Clone(values.Texts), func(text string) bool { return text == "" })
	if c.times.Pattern != nil || len(texts) == 0 {
		return
	}
	all := func(fits func(string) bool) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return !fits(text) })
	}
	for _, digits := range []string{"yyyyMMdd", "yyyyMMddHHmm", "yyyyMMddHHmmss"} {
		pattern, _ := format.CompileTimePattern(digits)
		parser := format.TimeParser{Zone: s.spec.Zone, Pattern: pattern}
		if all(func(text string) bool {
			_, err := parser.Parse(text)
			return err == nil && len(text) == len(digits) && text > "1900" && text < "2200"
		}) {
			c.times, c.digits = parser, digits
			return
		}
	}
	c.serial = all(isSerialDay)
	var seen [format.MonthFirst + 1]bool
	for _, text := range texts {
		if len(text) > 4 && text[4] != '-' {
			seen[format.OrderOf(text)] = true
		}
	}
	if seen[format.DayFirst] != seen[format.MonthFirst] {
		if c.times.Order = format.DayFirst; seen[format.MonthFirst] {
			c.times.Order = format.MonthFirst
		}
	}
}

// isSerialDay reports whether a spreadsheet would show the number as a date from 1968 to 2091.
func isSerialDay(text string) bool {
	days, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	return err == nil && days >= 25000 && days < 70000
}
