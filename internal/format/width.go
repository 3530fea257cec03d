package format

import (
	"unicode"

	"golang.org/x/text/width"
)

// TextWidth returns the cells that printable text takes on a terminal.
func TextWidth(text string) (cells int) {
	for _, r := range text {
		cells += RuneWidth(r)
	}
	return cells
}

// RuneWidth is TextWidth for one character.
func RuneWidth(r rune) int {
	if r <= unicode.MaxASCII {
		return 1
	}
	if unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}
