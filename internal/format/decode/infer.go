package decode

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
)

// kinds is a set of the kinds of value that a column has shown.
type kinds uint16

const (
	boolKind kinds = 1 << iota
	intKind
	floatKind
	// longKind is an integer that only text can hold without losing digits.
	longKind
	timeKind
	textKind
	objectKind
	arrayKind
	// jsonNumber marks a column in which JSON itself tells numbers from text.
	jsonNumber
	// quotedNumber marks a column of JSON strings that spell numbers.
	quotedNumber
)

// shape gathers what the values of one column, field or array's elements are like.
type shape struct {
	name string
	seen kinds
	// notEpoch says that some number is no likely time.
	notEpoch bool

	fields  []*shape
	byName  map[string]*shape
	element *shape
	// visit is the last object in which the field was met.
	visit int
}

// Inference works out a table's columns from the first rows of its files.
// Its zero value is ready to use.
type Inference struct {
	spec   *Spec
	row    shape
	visits int
	// fault is why the first row that could not be read was not.
	fault error
}

// Add looks at the start of a stream without using it up. It returns false if too little has arrived.
func (n *Inference) Add(stream *Stream) (bool, error) {
	s, err := stream.sample()
	if s == nil {
		return false, err
	}
	n.spec = s.spec
	switch s.format {
	case JSON:
		n.addJSON(s)
	case CSV:
		if len(s.names) > MaxColumns {
			return false, fmt.Errorf("%s has more than the limit of %d columns; declare those that you need", s.name, MaxColumns)
		}
		n.addCSV(s)
	default:
		n.field(&n.row, "line").seen |= textKind
	}
	return true, nil
}

// Columns returns what has been inferred: nothing if there were no rows, and
// an error if none of them could be read.
func (n *Inference) Columns() ([]batch.Column, error) {
	if len(n.row.fields) == 0 {
		return nil, n.fault
	}
	columns := n.row.describeFields()
	for c, field := range n.row.fields {
		if isHidden(field.name) {
			columns[c].Name = columns[standIn(columns, field.name)].Name + "_"
		}
		named := strings.EqualFold(columns[c].Name, n.spec.TimeColumn)
		numbers := columns[c].Type.Numeric()
		if (named && (numbers || columns[c].Type == batch.Text)) || (numbers && !field.notEpoch && isTimeName(field.name)) {
			columns[c].Type = batch.Timestamp
		}
	}
	return columns, nil
}

// field returns the shape of an object's field. Names that differ in letter
// case are one field, unless one object has both.
func (n *Inference) field(object *shape, name string) *shape {
	f := object.byName[name]
	if f == nil {
		// The prefix, which valid UTF-8 never has, keeps folded names apart from exact ones.
		folded := "\xff" + strings.ToLower(name)
		if f = object.byName[folded]; f == nil || f.visit == n.visits {
			if f = (&shape{name: strings.Clone(name)}); len(object.fields) == MaxColumns {
				return f
			}
			if object.byName == nil {
				object.byName = map[string]*shape{}
			}
			object.fields = append(object.fields, f)
			object.byName[f.name], object.byName[folded] = f, f
		}
	}
	f.visit = n.visits
	return f
}

func (n *Inference) addCSV(s *sample) {
	columns := make([]batch.Column, len(s.names))
	for f := range columns {
		s.fields = append(s.fields, f)
	}
	values := s.values(columns)
	fileMark := s.markOf(s.usualMark(), values...)
	n.visits++
	for f, name := range s.names {
		field, mark := n.field(&n.row, name), s.markOf(fileMark, values[f])
		for _, text := range values[f].Texts {
			if text != "" && field.seen&textKind == 0 {
				field.seen |= n.kindOfCell(field, text, mark)
			}
		}
	}
}

func (n *Inference) kindOfCell(field *shape, text string, mark decimalMark) kinds {
	if isOneOf(text, "true", "false") {
		return boolKind
	}
	if _, special := notFinite(text); special {
		return floatKind
	}
	var room [64]byte
	plain, _, err := plainNumber(room[:0], text, mark)
	switch {
	case errors.Is(err, errAmbiguousMark):
		field.notEpoch = true
		return floatKind
	case err != nil:
		return n.kindOfText(text)
	case isCode(text):
		return textKind
	}
	return n.kindOfNumber(field, view(plain))
}

// isCode reports whether digits are a postcode, a phone number or an address rather than a quantity.
func isCode(text string) bool {
	return (text[0] == '0' && isDigit(byteAt(text, 1))) ||
		(text[0] == '+' && len(text) > 8 && !strings.ContainsAny(text, ".,")) ||
		(strings.Count(text, ".") == 3 && !strings.Contains(text, ","))
}

func (n *Inference) kindOfNumber(field *shape, plain string) kinds {
	if !field.notEpoch {
		field.notEpoch = !n.isEpoch(plain)
	}
	if strings.ContainsAny(plain, ".eEIN") {
		return floatKind
	}
	if len(plain) > 18 {
		if _, err := parseInt(plain, pointMark); err != nil {
			return longKind
		}
	}
	return intKind
}

// isEpoch reports whether a number follows the table's time format or, as an epoch time, lies in this century.
func (n *Inference) isEpoch(plain string) bool {
	if n.spec.TimePattern != nil {
		parser := format.TimeParser{Pattern: n.spec.TimePattern}
		_, err := parser.Parse(plain)
		return err == nil
	}
	t, err := format.ParseEpoch(plain, format.AnyUnit, nil)
	return err == nil && t.Std().Year() >= 2000 && t.Std().Before(time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC))
}

// isTimeName reports whether a name such as ts, eventTime or created_at says that a number is a time.
func isTimeName(name string) bool {
	var spaced strings.Builder
	last := ' '
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(last) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(r)
		last = r
	}
	words := strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) })
	return slices.ContainsFunc(words, func(word string) bool {
		return isOneOf(word, "ts", "time", "timestamp", "date", "datetime", "epoch", "at")
	})
}

func (n *Inference) kindOfText(text string) kinds {
	if n.spec.TimePattern != nil {
		parser := format.TimeParser{Pattern: n.spec.TimePattern}
		if _, err := parser.Parse(text); err == nil {
			return timeKind
		}
	}
	if isTime(text) {
		return timeKind
	}
	return textKind
}

// isTime reports whether text is surely meant as a time, though perhaps an ambiguous one.
func isTime(text string) bool {
	// Shorter texts with dots, such as 1.2.30, are more often versions.
	if len(text) < 6 || len(text) > 64 || (len(text) < len("01.02.30") && strings.Contains(text, ".")) {
		return false
	}
	var parser format.TimeParser
	_, err := parser.Parse(text)
	return err == nil || (errors.Is(err, format.ErrAmbiguousDate) && (len(text) > len("12-34-56") || strings.Contains(text, "/")))
}

// isData reports whether text is a number or a time, and so hardly a column's name.
func isData(text string) bool {
	var room [64]byte
	_, _, err := plainNumber(room[:0], text, pointMark)
	return err == nil || isTime(text)
}

func (n *Inference) addJSON(s *sample) {
	text := s.rows.text()
	var members []member
	for i, row := range s.rows.rows {
		var err error
		if members, err = scanRow(members[:0], text[:row.end], int(row.start)); err != nil && n.fault == nil {
			n.fault = fmt.Errorf("%s:%d: %w, so no columns can be inferred; set format if the file is not JSON", s.name, s.rows.line(i), err)
		}
		n.addMembers(&n.row, text, members)
	}
	if s.rows.Rows() == 0 && len(s.text) > MaxRowBytes {
		n.fault = fmt.Errorf("%s:%d: %w", s.name, s.line, errOverlong)
	}
}

func (n *Inference) addMembers(object *shape, text string, members []member) {
	n.visits++
	fields := make([]*shape, len(members))
	for i, m := range members {
		key := text[m.key.start:m.key.end]
		if strings.Contains(key, `\`) {
			key = string(appendUnescaped(nil, key))
		}
		fields[i] = n.field(object, strings.ToValidUTF8(key, "\ufffd"))
	}
	for i, m := range members {
		value := text[m.value.start:m.value.end]
		if object != &n.row || value[0] != '"' || !n.addConvertible(fields[i], value[1:len(value)-1]) {
			n.addValue(fields[i], text, m.value)
		}
	}
}

// addConvertible takes a string that a column of another type would read as NULL or as a number.
func (n *Inference) addConvertible(field *shape, text string) bool {
	if isNullWord(text) {
		return true
	}
	if skipNumber(text, 0) != len(text) || n.kindOfText(text) == timeKind {
		return false
	}
	field.seen |= n.kindOfNumber(field, text) | quotedNumber
	return true
}

func (n *Inference) addValue(field *shape, text string, at span) {
	switch value := text[at.start:at.end]; value[0] {
	case 'n':
	case 't', 'f':
		field.seen |= boolKind
	case '"':
		if field.seen&textKind == 0 {
			field.seen |= n.kindOfText(string(appendUnescaped(nil, value[1:len(value)-1])))
		}
	case '{':
		field.seen |= objectKind
		members, _ := scanNested(nil, true, text, int(at.start), 1)
		n.addMembers(field, text, members)
	case '[':
		if field.seen |= arrayKind; field.element == nil {
			field.element = new(shape)
		}
		members, _ := scanNested(nil, true, text, int(at.start), 1)
		for _, m := range members {
			n.addValue(field.element, text, m.value)
		}
	default:
		field.seen |= n.kindOfNumber(field, value) | jsonNumber
	}
}

func (s *shape) describeFields() []batch.Column {
	var columns []batch.Column
	for _, f := range s.fields {
		columns = append(columns, f.describe())
	}
	return columns
}

func (s *shape) describe() batch.Column {
	c := batch.Column{Name: s.name, Type: batch.Text}
	switch seen := s.seen &^ (jsonNumber | quotedNumber); {
	case s.seen&(quotedNumber|jsonNumber|objectKind|arrayKind) == quotedNumber:
		// Numbers that are always in quotes are meant as text.
	case seen == boolKind:
		c.Type = batch.Bool
	case seen == intKind:
		c.Type = batch.Int
	case seen&floatKind != 0 && seen&^(intKind|floatKind|longKind) == 0:
		c.Type = batch.Float
	case seen == timeKind:
		c.Type = batch.Timestamp
	case seen == objectKind:
		c.Type, c.Fields = batch.JSON, s.describeFields()
	case seen == arrayKind:
		element := s.element.describe()
		c.Type, c.Element = batch.JSON, &element
	case seen&(objectKind|arrayKind) != 0 || (s.seen&jsonNumber != 0 && seen&^(intKind|longKind) != 0):
		c.Type = batch.JSON
	}
	return c
}
