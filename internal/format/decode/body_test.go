package decode

import (
	"reflect"
	"testing"

	"github.com/weir-stream/weir/internal/batch"
)

// FuzzBody checks that whatever is accepted can be stored and read back, and
// that what passed the check has no fault then.
func FuzzBody(f *testing.F) {
	for _, body := range []string{"k;v\r\n\"a\nb\";1\n\nc;2", "{\"k\":\"a\"}\n{\"v\":1}", "[{\"v\":1},\n{\"v\":\n2}]", "\xff\xfek\x00\n\x00a\x00", "a,\"1\n"} {
		for style := range uint8(4) {
			f.Add([]byte(body), style)
		}
	}
	f.Fuzz(func(t *testing.T, body []byte, style uint8) {
		spec := &Spec{Columns: []batch.Column{{Name: "k", Type: batch.Text}, {Name: "v", Type: batch.Int}}}
		if style%4 == 3 {
			spec.Header = NoHeader
		}
		as := []Format{JSON, CSV, Text, CSV}[style%4]
		runs, _ := FrameBody("request", spec, as, body, false)
		_, fault := FrameBody("request", spec, as, body, true)
		joiner, faults := NewJoiner("r", spec), 0
		for _, run := range runs {
			stored, err := ReadRun(run.Append(nil))
			if err != nil || !reflect.DeepEqual(stored, run) {
				t.Fatalf("stored %v, and got %v, %v", run, stored, err)
			}
			for row := 0; row < run.Rows(); {
				var chunk Chunk
				row += joiner.Append(&chunk, &stored, row, 3, 1)
				faults += len(new(Decoder).Decode(&chunk, nil, batch.New(batch.Types(spec.Columns)).Columns))
			}
		}
		if len(runs) > 0 && (faults > 0) != (fault != nil) {
			t.Fatalf("the check gave %v, but reading %d faults", fault, faults)
		}
	})
}
