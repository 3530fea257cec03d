package decode

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
)

// Messages makes a row of each message from a broker. A message may have labels,
// such as its topic, which fill columns that nothing in its payload can.
//
// CSV has no header, and text is read as the value of the one column that is no label.
type Messages struct {
	// Run holds the rows so far.
	Run
	payload Format
	// keys are the JSON keys of the labels, and then of the column for text.
	keys []string
}

// NewMessages returns an empty run. labels are the indexes of their columns.
func NewMessages(spec *Spec, labels []int) *Messages {
	m := &Messages{Run: Run{dialect: dialect{format: JSON}}, payload: max(spec.Format, JSON)}
	order := slices.Clone(labels)
	for c := range spec.Columns {
		if !slices.Contains(labels, c) {
			order = append(order, c)
		}
	}
	if m.payload != CSV {
		for _, c := range order {
			m.keys = append(m.keys, string(format.AppendJSONString(nil, spec.Columns[c].Name))+":")
		}
		return m
	}
	if m.dialect.format, m.dialect.delimiter = CSV, spec.Delimiter; spec.Delimiter == 0 {
		m.dialect.delimiter = ','
	}
	var header []byte
	for _, c := range order {
		header = append(appendQuotedCSV(header, spec.Columns[c].Name), m.dialect.delimiter)
	}
	m.dialect.header = string(header[:len(header)-1])
	return m
}

func appendQuotedCSV(to []byte, text string) []byte {
	return append(append(append(to, '"'), strings.ReplaceAll(text, `"`, `""`)...), '"')
}

// Full reports whether the run should get no more rows.
func (m *Messages) Full() bool { return len(m.ends) == batch.MaxRows || len(m.text) >= chunkBytes }

// Clear empties the run, and keeps its memory unless an unusually long row grew it.
func (m *Messages) Clear() {
	if m.text, m.ends = m.text[:0], m.ends[:0]; cap(m.text) > 8*chunkBytes {
		m.text = nil
	}
}

// Cut empties the run, and returns a copy of what it held.
func (m *Messages) Cut() Run {
	defer m.Clear()
	return Run{m.dialect, bytes.Clone(m.text), slices.Clone(m.ends)}
}

// isPadding counts the byte order mark that Windows puts first, and the terminator that firmware in C often sends.
func isPadding(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == 0 }

// Add appends a row, unless the payload is blank. A nil label is NULL.
func (m *Messages) Add(payload []byte, labels [][]byte) {
	bare := bytes.TrimFunc(payload, isPadding)
	if len(bare) == 0 {
		return
	}
	payload = bytes.TrimRight(bytes.TrimPrefix(payload, []byte("\ufeff")), "\x00")
	start := len(m.text)
	switch {
	case len(payload) > MaxRowBytes:
	case m.payload == CSV:
		for _, label := range labels {
			if label != nil {
				m.text = appendQuotedCSV(m.text, view(label))
			}
			m.text = append(m.text, m.dialect.delimiter)
		}
		m.text = append(m.text, bytes.TrimRight(payload, "\r\n")...)
	case m.payload == Text:
		m.text = append(append(m.text, '{'), m.keys[len(labels)]...)
		m.text = format.AppendJSONString(m.text, view(bytes.TrimRight(payload, "\r\n")))
		m.closeObject(labels, true)
	default:
		m.addJSON(bare, labels)
	}
	if size := len(m.text) - start; size == 0 || size > MaxRowBytes {
		// With its quote never closed, this is malformed in every format.
		m.text = fmt.Appendf(m.text[:start], `"the message is longer than the limit of %d MB`, MaxRowBytes>>20)
	}
	m.text, m.ends = append(m.text, '\n'), append(m.ends, int32(len(m.text)))
}

// addJSON puts the labels last, since a later key replaces an earlier one.
func (m *Messages) addJSON(payload []byte, labels [][]byte) {
	if len(labels) == 0 || payload[0] != '{' || payload[len(payload)-1] != '}' {
		m.text = append(m.text, payload...)
		return
	}
	open := payload[:len(payload)-1]
	m.text = append(m.text, open...)
	m.closeObject(labels, len(bytes.TrimSpace(open)) > 1)
}

func (m *Messages) closeObject(labels [][]byte, hasMembers bool) {
	for i, label := range labels {
		if hasMembers || i > 0 {
			m.text = append(m.text, ',')
		}
		if m.text = append(m.text, m.keys[i]...); label == nil {
			m.text = append(m.text, "null"...)
		} else {
			m.text = format.AppendJSONString(m.text, view(label))
		}
	}
	m.text = append(m.text, '}')
}
