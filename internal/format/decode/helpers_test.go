package decode

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
)

// columnsOf reads a list such as "k VARCHAR, v BIGINT".
func columnsOf(list string) (columns []batch.Column) {
	for column := range strings.SplitSeq(list, ", ") {
		if name, kind, found := strings.Cut(column, " "); found {
			columns = append(columns, batch.Column{Name: name})
			if err := columns[len(columns)-1].Type.UnmarshalText([]byte(kind)); err != nil {
				panic(err)
			}
		}
	}
	return columns
}

// result is all that reading a file gave.
type result struct {
	columns []batch.Column
	// rows holds one line of JSON for each row.
	rows             []string
	faults, warnings []string
	err              error
}

// messages returns everything that the user would be told.
func (r result) messages() string {
	all := strings.Join(r.faults, "\n") + strings.Join(r.warnings, "\n")
	if r.err != nil {
		all += r.err.Error()
	}
	return all
}

func read(name, text string, spec Spec) result {
	return readFrom(name, strings.NewReader(text), spec, batch.MaxRows)
}

// readFrom reads to the end, and infers the columns if spec has none.
func readFrom(name string, source io.Reader, spec Spec, most int) (r result) {
	stream := NewStream(name, source, &spec)
	if len(spec.Columns) == 0 {
		var inference Inference
		spec.Inferred = true
		for done := false; !done && r.err == nil; {
			done, r.err = inference.Add(stream)
		}
		if r.err == nil {
			spec.Columns, r.err = inference.Columns()
		}
		if len(spec.Columns) == 0 {
			return r
		}
	}
	r.columns = spec.Columns
	var (
		chunk   Chunk
		decoder Decoder
		output  bytes.Buffer
	)
	b, w := batch.New(batch.Types(spec.Columns)), format.NewWriter(&output, format.JSONLines, spec.Columns, format.WriterOptions{})
	for r.err == nil {
		r.err = stream.Next(&chunk, most, func(message string) { r.warnings = append(r.warnings, message) })
		if b.Rows = chunk.Rows(); r.err == nil && b.Rows > 0 {
			for _, fault := range decoder.Decode(&chunk, nil, b.Columns) {
				r.faults = append(r.faults, fault.Err.Error())
			}
			r.err = w.Write(b)
		}
	}
	if errors.Is(r.err, io.EOF) {
		r.err = w.Flush()
	}
	for line := range strings.Lines(output.String()) {
		r.rows = append(r.rows, strings.TrimSuffix(line, "\n"))
	}
	return r
}

func (r result) wantRows(t *testing.T, rows ...string) {
	t.Helper()
	if got, want := strings.Join(r.rows, "\n"), strings.Join(rows, "\n"); got != want {
		t.Errorf("got rows\n%.2000s\nwant\n%.2000s\nmessages: %s", got, want, r.messages())
	}
}

// wantMessages checks that the user is told all the parts or, with none, nothing at all.
func (r result) wantMessages(t *testing.T, parts ...string) {
	t.Helper()
	if len(parts) == 0 && r.messages() != "" {
		t.Errorf("unexpected messages: %s", r.messages())
	}
	for _, part := range parts {
		if !strings.Contains(r.messages(), part) {
			t.Errorf("messages lack %q: %s", part, r.messages())
		}
	}
}

// trickle gives a few bytes at a time and, between them, says that nothing has arrived.
type trickle struct {
	text string
	step int
	idle bool
}

func (r *trickle) Read(to []byte) (int, error) {
	if r.text == "" {
		return 0, io.EOF
	}
	if r.idle = !r.idle; r.idle {
		return 0, nil
	}
	n := copy(to, r.text[:min(r.step, len(r.text))])
	r.text = r.text[n:]
	return n, nil
}
