package decode

import (
	"errors"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
)

// convert fills the tile's part of one column. Each loop handles the common
// spelling of its type, and leaves all others to convertAny.
func (d *Decoder) convert(column int, v *batch.Vector) {
	c, slot := &d.layout.columns[column], int(d.slots[column])
	text, cells, stride := d.text, d.cells[slot:], d.stride
	first, end := d.first, d.first+len(d.tile)
	var ok bool
	switch {
	case c.Type == batch.Int:
		for i, ints := 0, v.Ints[first:end]; i < len(ints); i++ {
			if ints[i], ok = quickInt(text, cells[i*stride]); !ok {
				d.convertAny(i, column, v)
			}
		}
	case c.Type == batch.Float:
		pointed := d.layout.format == JSON || c.mark == pointMark || c.mark == likelyPoint
		for i, floats := 0, v.Floats[first:end]; i < len(floats); i++ {
			if floats[i], ok = quickFloat(text, cells[i*stride], pointed); !ok {
				d.convertAny(i, column, v)
			}
		}
	case c.Type == batch.Timestamp && c.times.Pattern == nil && !c.serial:
		date, local := &d.dates[slot], c.times.Zone != nil
		for i, ints := 0, v.Ints[first:end]; i < len(ints); i++ {
			if ints[i], ok = date.quickTime(text, cells[i*stride], local); !ok {
				d.convertAny(i, column, v)
			}
		}
	case c.Type == batch.Text && d.layout.format != Text && d.layout.spec.NullText == "":
		json := d.layout.format == JSON
		for i, texts := 0, v.Texts[first:end]; i < len(texts); i++ {
			if texts[i], ok = quickText(text, cells[i*stride], json); !ok {
				d.convertAny(i, column, v)
			}
		}
	default:
		for i := range d.tile {
			d.convertAny(i, column, v)
		}
	}
}

// convertAny converts the value in the tile's i-th row, however it is written.
func (d *Decoder) convertAny(i, column int, v *batch.Vector) {
	c, cell, row := &d.layout.columns[column], d.cells[i*d.stride+int(d.slots[column])], d.first+i
	text, quoted, null := d.unwrap(d.text[cell.start:cell.end], c.Type)
	if !c.Type.InTexts() {
		text = strings.TrimSpace(text)
		null = null || isNullWord(text) || text == d.layout.spec.NullText
	}
	mark := c.mark
	if d.layout.format == JSON && !quoted {
		mark = pointMark
	}
	var err error
	switch {
	case null:
	case c.Type.InTexts():
		v.Texts[row], err = text, d.checkText(text, c.Type)
	case c.Type == batch.Float:
		v.Floats[row], err = parseFloat(text, mark)
	case c.Type == batch.Bool:
		v.Ints[row], err = parseBool(text)
	case c.Type == batch.Timestamp:
		v.Ints[row], err = c.parseTime(text)
	case c.Type == batch.Interval:
		v.Ints[row], err = parseSeconds(text, mark)
	default:
		v.Ints[row], err = parseInt(text, mark)
	}
	if err != nil {
		d.fail(i, column, text, err)
	}
	if null || err != nil {
		if v.SetNull(row); c.Type.InTexts() {
			v.Texts[row] = ""
		}
	}
}

// unwrap takes a value out of the format's quotes and escapes.
func (d *Decoder) unwrap(cell string, t batch.Type) (text string, quoted, null bool) {
	switch d.layout.format {
	case JSON:
		if cell == "" || cell[0] != '"' || t == batch.JSON {
			notFinite := t == batch.JSON && (cell == "NaN" || strings.HasSuffix(cell, "Infinity"))
			return cell, false, cell == "" || cell == "null" || notFinite
		}
		if text = cell[1 : len(cell)-1]; strings.IndexByte(text, '\\') >= 0 {
			start := len(d.arena)
			d.arena = appendUnescaped(d.arena, text)
			text = view(d.arena[start:])
		}
		return text, true, false
	case CSV:
		if cell == "" || cell[0] != '"' {
			text = strings.Trim(cell, " \t\x00")
			if custom := d.layout.spec.NullText; custom != "" {
				return text, false, text == "" || text == custom
			}
			return text, false, text == "" || text == "NULL" || text == `\N`
		}
		text = d.undouble(cell[1 : len(cell)-1])
		return text, true, t == batch.JSON && text == ""
	default:
		return cell, false, cell == ""
	}
}

func (d *Decoder) undouble(text string) string {
	start := len(d.arena)
	for n := strings.IndexByte(text, '"'); n >= 0; n = strings.IndexByte(text, '"') {
		d.arena, text = append(d.arena, text[:n+1]...), text[n+2:]
	}
	if len(d.arena) == start {
		return text
	}
	d.arena = append(d.arena, text...)
	return view(d.arena[start:])
}

func (d *Decoder) checkText(text string, t batch.Type) error {
	if !utf8.ValidString(text) {
		return errNotUTF8
	}
	if t == batch.JSON && d.layout.format != JSON {
		if end := skipValue(text, skipSpace(text, 0), 1); end < 0 || skipSpace(text, end) != len(text) {
			return errBadJSON
		}
	}
	return nil
}

func isOneOf(text string, words ...string) bool {
	for _, word := range words {
		if len(text) == len(word) && strings.EqualFold(text, word) {
			return true
		}
	}
	return false
}

// isNullWord reports whether text stands for no value in a column that is not text.
func isNullWord(text string) bool {
	return text == "" || (len(text) <= 4 && isOneOf(text, "null", `\N`, "NA", "N/A", "#N/A", "<NA>", "None", "nil", "NaT", "-"))
}

func parseBool(text string) (int64, error) {
	switch {
	case isOneOf(text, "true", "t", "yes", "y", "on", "1"):
		return 1, nil
	case isOneOf(text, "false", "f", "no", "n", "off", "0"):
		return 0, nil
	}
	return 0, errNotBool
}

func parseSeconds(text string, mark decimalMark) (int64, error) {
	seconds, err := parseFloat(text, mark)
	if err == nil && !(math.Abs(seconds) <= batch.Duration(batch.LastTimestamp-batch.FirstTimestamp).Seconds()) {
		return 0, errNumberRange
	}
	return int64(math.Round(seconds * float64(batch.Second))), err
}

func (c *convention) parseTime(text string) (int64, error) {
	t, err := c.times.Parse(text)
	switch {
	case err == nil:
	case c.times.Pattern == nil:
		if c.serial && isSerialDay(text) {
			return 0, errSerialDay
		}
		if epoch, notEpoch := format.ParseEpoch(text, format.AnyUnit, nil); notEpoch == nil {
			return int64(epoch), nil
		}
	case byteAt(text, 4) == '-' && !errors.Is(err, format.ErrTimeRange):
		// The pattern is the table's, and may be meant for another of its columns.
		standard := format.TimeParser{Zone: c.times.Zone}
		if t, notStandard := standard.Parse(text); notStandard == nil {
			return int64(t), nil
		}
	}
	return int64(t), err
}
