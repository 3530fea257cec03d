package format

import "bytes"

// rowLength returns the length of the first row in what a Writer wrote, or 0 if it is not whole.
func rowLength(text []byte, csv bool) int {
	for n, quotes := 0, 0; ; {
		line := bytes.IndexByte(text[n:], '\n') + 1
		if line == 0 {
			return 0
		}
		if csv {
			quotes += bytes.Count(text[n:n+line], []byte{'"'})
		}
		if n += line; quotes%2 == 0 {
			return n
		}
	}
}

// WholeRows returns the length and the number of the whole rows that text starts with.
func WholeRows(text []byte, csv bool) (length, rows int) {
	for n := rowLength(text, csv); n > 0; n = rowLength(text[length:], csv) {
		length, rows = length+n, rows+1
	}
	return length, rows
}
