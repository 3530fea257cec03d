package decode

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// FindEncoding returns the encoding of that name, such as windows-1251.
func FindEncoding(name string) (encoding.Encoding, bool) {
	for _, spelling := range []string{name, strings.ReplaceAll(name, "-", ""), strings.ReplaceAll(name, "_", "-")} {
		if found, err := htmlindex.Get(spelling); err == nil && found != encoding.Replacement {
			return found, true
		}
	}
	return nil, false
}

// refuseBinary names the kinds of file that are mistaken for text.
func refuseBinary(raw []byte) error {
	for _, kind := range [...]struct{ magic, advice string }{
		{"PK\x03\x04", "a ZIP archive or a workbook; unpack it, or save it as CSV"},
		{"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV"},
		{"PAR1\x15", "a Parquet file; export it as CSV or JSON Lines"},
		{"Obj\x01", "an Avro file; export it as CSV or JSON Lines"},
		{"SQLite format 3\x00", "a SQLite database; export it as CSV or JSON Lines"},
		{"\x1f\x8b", "compressed with gzip, which cannot be followed or nested; unpack it"},
		{"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it, or use gzip"},
		{"\xfd7zXZ", "compressed with xz; unpack it, or use gzip"},
		{"BZh91AY", "compressed with bzip2; unpack it, or use gzip"},
	} {
		if bytes.HasPrefix(raw, []byte(kind.magic)) {
			return errors.New("it is " + kind.advice)
		}
	}
	const tarMagicAt = 257
	if rest := view(raw[min(tarMagicAt, len(raw)):]); strings.HasPrefix(rest, "ustar\x00") || strings.HasPrefix(rest, "ustar  \x00") {
		return errors.New("it is a tar archive; unpack it, and read the folder")
	}
	return nil
}

// markedEncoding returns the encoding that a byte order mark names, and the mark's length.
func markedEncoding(raw []byte) (encoding.Encoding, int) {
	switch text := view(raw); {
	case strings.HasPrefix(text, "\xef\xbb\xbf"):
		return unicode.UTF8, 3
	case strings.HasPrefix(text, "\xff\xfe\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), 4
	case strings.HasPrefix(text, "\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM), 4
	case strings.HasPrefix(text, "\xff\xfe"):
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), 2
	case strings.HasPrefix(text, "\xfe\xff"):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), 2
	}
	return nil, 0
}

// guessEncoding judges text that has no byte order mark.
func guessEncoding(raw []byte, ended bool) (encoding.Encoding, error) {
	var zeros [2]int
	start := raw[:min(len(raw), 512)]
	for i, b := range start {
		if b == 0 {
			zeros[i%2]++
		}
	}
	switch {
	case zeros[1] > len(start)/4 && zeros[0] <= zeros[1]/8:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), nil
	case zeros[0] > len(start)/4 && zeros[1] <= zeros[0]/8:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), nil
	}
	if !ended {
		raw = raw[:bytes.LastIndexAny(raw, "\r\n")+1]
	}
	if utf8.Valid(raw) {
		return unicode.UTF8, nil
	}
	// Western text has its accents one or two at a time; other scripts come in runs.
	var valid, invalid, run, inRuns int
	for len(raw) > 0 {
		r, size := utf8.DecodeRune(raw)
		raw = raw[size:]
		if run += size; r < utf8.RuneSelf {
			run = 0
		} else if size > 1 {
			valid++
		} else if invalid++; run > 3 {
			inRuns++
		}
	}
	switch {
	case valid >= invalid:
		return unicode.UTF8, nil
	case inRuns*8 > invalid:
		return nil, errors.New("it is not UTF-8 text; name its encoding, as in encoding = 'windows-1251' or 'shift_jis'")
	default:
		return charmap.Windows1252, nil
	}
}

// decodeText sets the sample's text, and its transcoder if the input is not
// UTF-8 with line feeds already.
func (s *sample) decodeText(raw []byte) error {
	if err := refuseBinary(raw); err != nil {
		return err
	}
	charset, mark := markedEncoding(raw)
	if charset == nil {
		charset = s.spec.Encoding
	}
	if charset == nil {
		var err error
		if charset, err = guessEncoding(raw, s.ended); err != nil {
			return err
		}
		if charset == charmap.Windows1252 {
			s.warnf("%s is not UTF-8, so it is read as Windows-1252; set encoding if accents look wrong", s.name)
		}
	}
	s.text = raw[mark:]
	if charset != unicode.UTF8 {
		s.transcoder = &transcoder{decoder: charset.NewDecoder(), raw: slices.Clone(s.text)}
		if err := s.transcoder.convert(s.ended); err != nil {
			return err
		}
		s.text, s.transcoder.text = s.transcoder.text, nil
	}
	whole := s.text
	if !s.ended {
		whole = bytes.TrimSuffix(whole, []byte("\r"))
	}
	if bytes.Count(whole, []byte("\r")) > 2*bytes.Count(whole, []byte("\n")) {
		if s.transcoder == nil {
			s.transcoder, s.text = &transcoder{decoder: transform.Nop}, slices.Clone(s.text)
		}
		s.transcoder.returns = true
		replaceReturns(s.text)
	}
	return nil
}

func replaceReturns(text []byte) {
	for i, b := range text {
		if b == '\r' {
			text[i] = '\n'
		}
	}
}

// transcoder gives UTF-8 with line feeds. Unlike transform.Reader it can report
// that nothing has arrived, and go on later.
type transcoder struct {
	source  io.Reader
	decoder transform.Transformer
	// returns says that lines end in a carriage return alone.
	returns bool
	raw     []byte
	text    []byte
	given   int
}

func (t *transcoder) Read(to []byte) (int, error) {
	for t.given == len(t.text) {
		t.raw = slices.Grow(t.raw, 32<<10)
		n, err := t.source.Read(t.raw[len(t.raw):cap(t.raw)])
		t.raw = t.raw[:len(t.raw)+n]
		if err := t.convert(errors.Is(err, io.EOF)); err != nil {
			return 0, err
		}
		if len(t.text) == 0 && (n == 0 || err != nil) {
			return 0, err
		}
	}
	n := copy(to, t.text[t.given:])
	t.given += n
	return n, nil
}

// convert replaces text with as much of raw as forms whole characters.
func (t *transcoder) convert(ended bool) error {
	text, n, err := transformAll(t.decoder, t.text[:0], t.raw, ended)
	t.text, t.given, t.raw = text, 0, append(t.raw[:0], t.raw[n:]...)
	if t.returns {
		replaceReturns(t.text)
	}
	return err
}

func transformAll(decoder transform.Transformer, to, raw []byte, ended bool) (text []byte, used int, err error) {
	// No encoding takes more than three bytes of UTF-8 for one of its own.
	to = slices.Grow(to, 3*len(raw)+utf8.UTFMax)
	n, used, err := decoder.Transform(to[:cap(to)], raw, ended)
	if err != nil && !errors.Is(err, transform.ErrShortSrc) {
		return nil, 0, fmt.Errorf("it does not fit its encoding: %w", err)
	}
	return to[:n], used, nil
}
