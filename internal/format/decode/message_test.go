package decode

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/weir-stream/weir/internal/batch"
)

func TestAMessageIsReadWithoutItsByteOrderMarkAndTerminator(t *testing.T) {
	columns := []batch.Column{{Name: "v", Type: batch.Float}, {Name: "topic", Type: batch.Text}}
	for format, payload := range map[Format]string{JSON: `{"v":21.5}`, CSV: "21.5", Text: "21.5"} {
		spec := &Spec{Format: format, Columns: columns}
		messages := NewMessages(spec, []int{1})
		for _, sent := range []string{"\ufeff" + payload, payload + "\x00", "\x00", payload + "\r\n\x00\x00"} {
			messages.Add([]byte(sent), [][]byte{[]byte("a")})
		}
		var chunk Chunk
		NewJoiner("t", spec).Append(&chunk, &messages.Run, 0, 4, 1)
		into := batch.New(batch.Types(columns)).Columns
		faults := new(Decoder).Decode(&chunk, nil, into)
		if len(faults) > 0 || !slices.Equal(into[0].Floats, []float64{21.5, 21.5, 21.5}) || !slices.Equal(into[1].Texts, []string{"a", "a", "a"}) {
			t.Errorf("format %d gives %v, %q, %v", format, into[0].Floats, into[1].Texts, faults)
		}
	}
}

// Whatever a message holds, it is at most one row, which is malformed or has its true label, and the next is unharmed.
func FuzzMessages(f *testing.F) {
	for _, payload := range []string{`{"v":"a"}`, `{ }`, `{"topic":"forged","Topic":1}`, `{"topic":"forged","v":"}`, `{"v":1}{"v":2}`, `[1]`, "a\nb", `"open`, " ", "a,b\r\n",
		"\ufeff{}", " \ufeff{}", "\ufeff\ufeff{}", "{},", ",{}", "[{}]", "{}\x00 ", "\x1e{}"} {
		f.Add([]byte(payload), `a/"b",c`)
	}
	f.Add([]byte(strings.Repeat("x", MaxRowBytes+1)), "long")
	columns := []batch.Column{{Name: "v", Type: batch.Text}, {Name: "topic", Type: batch.Text}}
	f.Fuzz(func(t *testing.T, payload []byte, topic string) {
		if !utf8.ValidString(topic) || strings.ContainsAny(topic, "\r") {
			t.Skip("no broker has such a topic")
		}
		for format, good := range map[Format]string{JSON: `{"v":"good"}`, CSV: "good", Text: "good"} {
			spec := &Spec{Format: format, Columns: columns}
			messages := NewMessages(spec, []int{1})
			messages.Add(payload, [][]byte{append([]byte{}, topic...)})
			messages.Add([]byte(good), [][]byte{nil})
			cut := messages.Cut()
			run, err := ReadRun(cut.Append(nil))
			if err != nil {
				t.Fatal(err)
			}
			var chunk Chunk
			rows := NewJoiner("t", spec).Append(&chunk, &run, 0, 3, 1)
			into := batch.New(batch.Types(columns)).Columns
			faults := new(Decoder).Decode(&chunk, nil, into)
			if last := rows - 1; rows > 2 || into[0].Texts[last] != "good" || !into[1].IsNull(last) || len(faults) > 0 && faults[len(faults)-1].Row == last {
				t.Fatalf("format %d: the row after %q is harmed: %v", format, payload, faults)
			}
			if rows == 2 && len(faults) == 0 && (into[1].Texts[0] != topic || len(into[0].Texts[0]) > MaxRowBytes) {
				t.Fatalf("format %d: %.80q got the topic %q, not %q", format, payload, into[1].Texts[0], topic)
			}
		}
	})
}
