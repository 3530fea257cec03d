package format

import (
	"encoding/binary"
	"io"
	"math"
	"unicode/utf8"

	"github.com/weir-stream/weir/internal/batch"
)

type jsonWriter struct {
	output
	// keys each hold a comma, a quoted name and a colon.
	keys     []string
	optional []bool
	// times holds each column's last timestamp, since a window's rows all have the same.
	times []writtenTime
}

type writtenTime struct {
	value int64
	text  []byte
}

func (t *writtenTime) of(v *batch.Vector, row int) []byte {
	if t.text == nil || t.value != v.Ints[row] {
		t.value, t.text = v.Ints[row], appendJSONValue(t.text[:0], v, row)
	}
	return t.text
}

func newJSONWriter(to io.Writer, columns []batch.Column) *jsonWriter {
	w := &jsonWriter{output: output{to: to}, times: make([]writtenTime, len(columns))}
	for _, c := range columns {
		w.keys = append(w.keys, ","+string(AppendJSONString(nil, c.Name))+":")
		w.optional = append(w.optional, listsSites(c))
	}
	return w
}

func (w *jsonWriter) Write(b *batch.Batch) error {
	for i := range b.Len() {
		row, to := b.Row(i), w.pending
		start := len(to)
		for c, key := range w.keys {
			switch v := b.Columns[c]; {
			case isNull(v, row):
				if !w.optional[c] {
					to = append(append(to, key...), "null"...)
				}
			case v.Type == batch.Timestamp:
				to = append(append(to, key...), w.times[c].of(v, row)...)
			default:
				to = appendJSONValue(append(to, key...), v, row)
			}
		}
		if len(to) == start {
			to = append(to, ',')
		}
		to[start] = '{'
		if err := w.endRow(append(to, '}')); err != nil {
			return err
		}
	}
	return w.err
}

func appendJSONValue(to []byte, v *batch.Vector, row int) []byte {
	switch v.Type {
	case batch.Text:
		return AppendJSONString(to, v.Texts[row])
	case batch.JSON:
		return appendCompact(to, v.Texts[row])
	case batch.Timestamp:
		return append(AppendTime(append(to, '"'), batch.Time(v.Ints[row])), '"')
	case batch.Float:
		if f := v.Floats[row]; math.IsNaN(f) || math.IsInf(f, 0) {
			return append(to, "null"...)
		}
	}
	return appendScalar(to, v, row)
}

// AppendJSONString appends text as a JSON string. Control codes are escaped,
// and bytes that are not UTF-8 become U+FFFD.
func AppendJSONString(to []byte, text string) []byte {
	const hex = "0123456789abcdef"
	to = append(to, '"')
	start, i := 0, 0
	for i+8 <= len(text) && isPlainWord(text[i:i+8]) {
		i += 8
	}
	for i < len(text) {
		b := text[i]
		if b-' ' < 0x7f-' ' && b != '"' && b != '\\' {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(text[i:])
		if r >= 0xa0 && size > 1 {
			i += size
			continue
		}
		to = append(to, text[start:i]...)
		switch r {
		case '"', '\\':
			to = append(to, '\\', b)
		case '\n':
			to = append(to, `\n`...)
		case '\r':
			to = append(to, `\r`...)
		case '\t':
			to = append(to, `\t`...)
		case utf8.RuneError:
			to = utf8.AppendRune(to, r)
		default:
			to = append(to, '\\', 'u', '0', '0', hex[r>>4], hex[r&15])
		}
		i += size
		start = i
	}
	return append(append(to, text[start:]...), '"')
}

// isPlainWord reports whether eight bytes are all printable ASCII other than quotes and backslashes.
func isPlainWord(eight string) bool {
	const ones = 0x0101010101010101
	w := binary.LittleEndian.Uint64([]byte(eight))
	return ((w-' '*ones)|(w+ones)|w|(w^'"'*ones-ones)|(w^'\\'*ones-ones))&(0x80*ones) == 0
}

// appendCompact appends a JSON value without the white space between its tokens.
func appendCompact(to []byte, value string) []byte {
	if value == "" {
		return append(to, "null"...)
	}
	start, inString := 0, false
	for i := 0; i < len(value); i++ {
		switch b := value[i]; {
		case b == '"':
			inString = !inString
		case b == '\\':
			i++
		case b <= ' ' && !inString:
			to = append(to, value[start:i]...)
			start = i + 1
		}
	}
	return append(to, value[start:]...)
}
