package decode

import "strings"

// step is one member of a template: the text that comes before a value, and the value's slot.
type step struct {
	start, length int32 // in the template's text
	slot          int32
}

// template is the outline of a recent row. Most rows differ from it only in
// their values, and then no key has to be parsed or looked up. The last step
// holds the text after the last value.
type template struct {
	text  []byte
	steps []step
}

// match fills cells if the row has the template's outline.
func (t *template) match(cells []span, text string, row span) bool {
	text = text[:row.end]
	at, outline := int(row.start), view(t.text)
	for i, s := range t.steps {
		if !strings.HasPrefix(text[at:], outline[s.start:s.start+s.length]) {
			return false
		}
		if at += int(s.length); i == len(t.steps)-1 {
			return at == len(text)
		}
		end := skipValue(text, at, 0)
		if end < 0 {
			return false
		}
		cells[s.slot], at = span{int32(at), int32(end)}, end
	}
	return false
}

func (t *template) add(before string, slot int32) {
	t.steps = append(t.steps, step{int32(len(t.text)), int32(len(before)), slot})
	t.text = append(t.text, before...)
}

// splitJSON finds the cells of the tile's rows.
func (d *Decoder) splitJSON() {
	for i := 0; i < len(d.tile); i++ {
		if i += d.template.matchRun(d.cells[i*d.stride:], d.stride, d.text, d.tile[i:]); i == len(d.tile) {
			return
		}
		if cells := d.cells[i*d.stride:][:d.stride]; !d.template.match(cells, d.text, d.tile[i]) {
			d.splitAnyJSON(i, cells)
		}
	}
}

// splitAnyJSON parses a row in full, and makes it the template.
func (d *Decoder) splitAnyJSON(i int, cells []span) {
	row := d.tile[i]
	var err error
	if d.members, err = scanRow(d.members[:0], d.text[:row.end], int(row.start)); err != nil {
		d.failRow(i, err)
		return
	}
	clear(cells)
	clear(d.exact)
	t := &d.template
	t.text, t.steps = t.text[:0], t.steps[:0]
	at := row.start
	for _, m := range d.members {
		slot := d.slotOf(d.text[m.key.start:m.key.end])
		cells[slot] = m.value
		t.add(d.text[at:m.value.start], slot)
		at = m.value.end
	}
	t.add(d.text[at:row.end], 0)
	t.text = append(t.text, make([]byte, padding)...)
}

// slotOf returns the slot that a key fills. A later key replaces an earlier
// one, unless only the earlier one has the column's letter case.
func (d *Decoder) slotOf(key string) int32 {
	if strings.IndexByte(key, '\\') >= 0 {
		d.scratch = appendUnescaped(d.scratch[:0], key)
		key = view(d.scratch)
	}
	column, exact := d.index.find(key)
	if column < 0 || (d.exact[d.slots[column]] && !exact) {
		return unusedSlot
	}
	d.exact[d.slots[column]] = exact
	return d.slots[column]
}
