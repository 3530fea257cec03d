package decode

import "strings"

// framer finds the rows of a chunk's data.
type framer struct {
	chunk *Chunk
	text  string
	// final says that no more text follows.
	final bool
	// at is the first byte not yet used, and line its line.
	at   int
	line int64
	// expected is the line on which a row needs no mark.
	expected int64
}

// frame finds at most so many whole rows in c.data, which starts on the given
// line. It returns the bytes used and the line after them.
func frame(c *Chunk, line int64, most int, final bool) (used int, next int64) {
	c.rows, c.marks = c.rows[:0], c.marks[:0]
	c.pad()
	f := framer{chunk: c, text: view(c.data), final: final, line: line}
	if c.layout.document {
		f.documents(most)
	} else {
		f.lines(most)
	}
	return f.at, f.line
}

func (f *framer) add(start, end int) {
	c := f.chunk
	if f.line != f.expected {
		c.marks = append(c.marks, lineMark{len(c.rows), f.line})
	}
	f.expected = f.line + 1
	c.rows = append(c.rows, span{int32(start), int32(end)})
}

// lineEnd returns where the line that holds from ends, or -1 if that is not known yet.
func (f *framer) lineEnd(from int) int {
	if n := strings.IndexByte(f.text[from:], '\n'); n >= 0 {
		return from + n
	}
	if f.final {
		return len(f.text)
	}
	return -1
}

func (f *framer) nextQuote(from int) int {
	if n := strings.IndexByte(f.text[from:], '"'); n >= 0 {
		return from + n
	}
	return len(f.text)
}

func (f *framer) lines(most int) {
	c, text, delimiter := f.chunk, f.text, f.chunk.layout.delimiter
	quote := len(text)
	if c.layout.format == CSV {
		quote = f.nextQuote(0)
		c.quoted = quote < len(text)
	}
	for f.at < len(text) && len(c.rows) < most {
		start, end, breaks := f.at, f.lineEnd(f.at), 1
		if quote < end {
			if end = f.recordEnd(end); end >= 0 {
				breaks += strings.Count(text[start:end], "\n")
				quote = f.nextQuote(end)
			}
		}
		if end < 0 {
			return
		}
		f.at = min(end+1, len(text))
		for end > start && text[end-1] == '\r' {
			end--
		}
		if first := text[start]; (first > ' ' && first != delimiter) || !isBlank(text[start:end], delimiter) {
			f.add(start, end)
		}
		if f.line += int64(breaks); len(c.rows) < most {
			f.plainLines(quote, most)
		}
	}
}

// isBlank reports whether a line holds nothing but space, delimiters and an end-of-file mark.
func isBlank(line string, delimiter byte) bool {
	for i := range len(line) {
		if b := line[i]; b != ' ' && b != '\t' && b != delimiter && b != 0x1a {
			return false
		}
	}
	return true
}

// recordEnd returns the end of the CSV row whose first line ends at first, or
// -1 if that is not known yet. A row whose quotes do not close properly ends
// with its first line, so that a stray quote swallows no other row.
func (f *framer) recordEnd(first int) int {
	delimiter := f.chunk.layout.delimiter
	for at, end := f.at, first; ; at++ {
		if at = skipPadding(f.text[:end], at, delimiter); at == end || f.text[at] != '"' {
			n := strings.IndexByte(f.text[at:end], delimiter)
			if n < 0 {
				return end
			}
			at += n
			continue
		}
		if at = closeQuote(f.text, at); at > end {
			end = f.lineEnd(at)
		}
		if at < 0 || end < 0 {
			if f.final || len(f.text)-f.at > MaxRowBytes {
				return first
			}
			return -1
		}
		if delimiter != ' ' {
			at = skipPadding(f.text[:end], at, delimiter)
		}
		if at == end || f.text[at] == '\r' {
			return end
		}
		if f.text[at] != delimiter {
			return first
		}
	}
}

// documents frames JSON objects however they are laid out: in an array, over
// many lines, or several to a line.
func (f *framer) documents(most int) {
	for f.at < len(f.text) && len(f.chunk.rows) < most {
		switch f.text[f.at] {
		case '\n':
			f.line++
			f.at++
		case ' ', '\t', '\r', ',', '[', ']':
			f.at++
		default:
			end := f.documentEnd()
			if end < 0 {
				return
			}
			f.add(f.at, end)
			f.line += int64(strings.Count(f.text[f.at:end], "\n"))
			f.at = end
		}
	}
}

func (f *framer) documentEnd() int {
	if f.text[f.at] != '{' {
		return f.lineEnd(f.at)
	}
	depth, inString := 0, false
	for i := f.at; i < len(f.text); i++ {
		switch b := f.text[i]; {
		case inString && b == '\\':
			i++
		case inString:
			inString = b != '"' && b != '\n'
		case b == '"':
			inString = true
		case b == '{':
			depth++
		case b == '}':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	if f.final {
		return len(f.text)
	}
	return -1
}
