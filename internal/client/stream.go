package client

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"

	"github.com/weir-stream/weir/internal/format"
)

// Interrupted is the error for results that stopped for a reason that may pass.
type Interrupted struct{ Reason string }

func (e *Interrupted) Error() string { return e.Reason }

// Stream joins answers for one query's results into one text, with no gap, no
// repeat and one header. It passes on whole rows only, and counts them.
type Stream struct {
	to      io.Writer
	options url.Values
	csv     bool
	// header is how many lines of a header are still to come.
	header int
	// next is the _seq of the next row, and 0 until the first answer.
	next       int64
	generation uint64
	// held is the start of a row or of the header.
	held []byte
}

// NewStream writes to w the results that options ask for.
func NewStream(options url.Values, w io.Writer) *Stream {
	s := &Stream{to: w, options: options}
	style, _ := format.ParseStyle(options.Get("format")) // A node refuses a wrong one.
	if s.csv = style == format.CSV; options.Get("header") != "false" {
		s.header = map[format.Style]int{format.CSV: 1, format.Table: 2}[style]
	}
	return s
}

// Next returns the _seq of the next row, or 0 if no answer has begun.
func (s *Stream) Next() int64 { return s.next }

// Options returns those that ask for the rest of the stream.
func (s *Stream) Options() url.Values {
	options := url.Values{}
	if maps.Copy(options, s.options); s.next > 0 {
		options.Set("from", strconv.FormatInt(s.next, 10))
		options.Set("generation", strconv.FormatUint(s.generation, 10))
		options.Set("header", strconv.FormatBool(s.header > 0))
	}
	return options
}

// Begin starts an answer, given its headers, and forgets what the last left unfinished.
func (s *Stream) Begin(header http.Header) error {
	next, badSeq := strconv.ParseInt(header.Get(SeqHeader), 10, 64)
	generation, badGeneration := strconv.ParseUint(header.Get(GenerationHeader), 10, 64)
	if badSeq != nil || badGeneration != nil || s.next > 0 && (next != s.next || generation != s.generation) {
		return errors.New("the node's answer does not start at the row that was asked for: check that it runs the same release of weir")
	}
	s.next, s.generation, s.held = next, generation, s.held[:0]
	return nil
}

// Write takes the next part of an answer.
func (s *Stream) Write(p []byte) (int, error) {
	text := p
	if len(s.held) > 0 {
		s.held = append(s.held, p...)
		text = s.held
	}
	length, lines := format.WholeRows(text, s.csv)
	if lines == 0 || lines < s.header {
		s.held = append(s.held[:0], text...)
		return len(p), nil
	}
	if _, err := s.to.Write(text[:length]); err != nil {
		return 0, err
	}
	s.next, s.header = s.next+int64(lines-s.header), 0
	s.held = append(s.held[:0], text[length:]...)
	return len(p), nil
}

// Copy takes the body of an answer. It returns nil if the query has finished,
// and an *Interrupted, for which gone is the reason if the answer broke off.
func (s *Stream) Copy(response *http.Response, gone string) error {
	buffer := make([]byte, 32<<10)
	for {
		n, err := response.Body.Read(buffer)
		if _, err := s.Write(buffer[:n]); err != nil {
			return err
		}
		if err == io.EOF {
			break
		} else if err != nil {
			return &Interrupted{gone}
		}
	}
	switch reason, _ := url.QueryUnescape(response.Trailer.Get(ErrorTrailer)); {
	case reason == "":
		return nil
	case response.Trailer.Get(ResumeTrailer) != "":
		return &Interrupted{reason}
	default:
		return errors.New(reason)
	}
}
