package decode

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/internal/testenv"
)

func parseJSON(t testing.TB, text string) (value any) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return value
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestJSONTestSuite(t *testing.T) {
	unpacked, err := gzip.NewReader(bytes.NewReader(readFile(t, testenv.Shared(t, "data/json-test-suite/y_files.tar.gz"))))
	if err != nil {
		t.Fatal(err)
	}
	files := 0
	for archive := tar.NewReader(unpacked); ; files++ {
		if _, err := archive.Next(); err != nil {
			break
		}
		document, err := io.ReadAll(archive)
		if err != nil {
			t.Fatal(err)
		}
		if len(document) == 0 {
			continue
		}
		row := `{"v":` + strings.ReplaceAll(string(document), "\n", " ") + "}\n"
		want := parseJSON(t, row)
		column := "v JSON"
		if list, ok := want.(map[string]any)["v"].([]any); ok && len(list) == 1 && reflect.TypeOf(list[0]) == reflect.TypeFor[string]() {
			column, row = "v VARCHAR", `{"v":`+strings.Trim(string(document), " \n[]")+"}\n"
			want = parseJSON(t, row)
		}
		// The second row is read by the first one's template.
		r := read("r.jsonl", row+row, Spec{Columns: columnsOf(column)})
		if r.wantMessages(t); len(r.rows) != 2 || r.rows[0] != r.rows[1] || !reflect.DeepEqual(parseJSON(t, r.rows[0]), want) {
			t.Errorf("%s gave %q", document, r.rows)
		}
	}
	if files < 95 {
		t.Errorf("only %d files were tried", files)
	}
}

func TestCSVSpectrum(t *testing.T) {
	dir := testenv.Shared(t, "data/csv-spectrum")
	paths, err := filepath.Glob(filepath.Join(dir, "csvs", "*.csv"))
	if err != nil || len(paths) == 0 {
		t.Fatal("no files: ", err)
	}
	for _, path := range paths {
		text := string(readFile(t, path))
		spec := Spec{Columns: read(path, text, Spec{}).columns}
		for c := range spec.Columns {
			spec.Columns[c].Type = batch.Text
		}
		got := "[" + strings.Join(read(path, text, spec).rows, ",") + "]"
		want := string(readFile(t, filepath.Join(dir, "json", strings.TrimSuffix(filepath.Base(path), "csv")+"json")))
		if !reflect.DeepEqual(parseJSON(t, got), parseJSON(t, want)) {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}

// checkAgainstStandard decodes a row after another, which sets the template,
// and compares it with what encoding/json makes of it.
func checkAgainstStandard(t testing.TB, before, row string) {
	if strings.ContainsAny(before+row, "\n\ufeff") || isBlank(strings.TrimRight(row, "\r"), 0) || !utf8.ValidString(row) ||
		strings.Contains(row, "NaN") || strings.Contains(row, "Infinity") || len(row) > 2*MaxDepth {
		return
	}
	columns := columnsOf("0 JSON, 1 VARCHAR, 2 BIGINT, 3 DOUBLE")
	b := batch.New(batch.Types(columns))
	faults := NewLines("r", columns).Decode(func(to []byte) []byte { return append(to, before+"\n"+row+"\n"...) }, b.Columns)
	last := b.Columns[0].Len() - 1
	refused := false
	for _, fault := range faults {
		refused = refused || (fault.Row == last && fault.Column < 0)
	}
	var fields map[string]json.RawMessage
	if valid := json.Unmarshal([]byte(row), &fields) == nil && fields != nil; valid == refused {
		t.Fatalf("after %q, %q: valid is %v, and so is refused", before, row, valid)
	}
	check := func(column int, applies bool, want batch.Value) {
		if got := b.Columns[column].Value(last); !refused && applies && got != want {
			t.Fatalf("after %q, %q: column %d is %+v, want %+v", before, row, column, got, want)
		}
	}
	if raw := string(fields["0"]); raw == "" || raw == "null" {
		check(0, true, batch.Value{Null: true})
	} else {
		check(0, true, batch.Value{Text: raw})
	}
	var text *string
	if json.Unmarshal(fields["1"], &text) == nil && text != nil {
		check(1, true, batch.Value{Text: *text})
	}
	n, err := strconv.ParseInt(string(fields["2"]), 10, 64)
	check(2, err == nil, batch.Value{Int: n})
	f, err := strconv.ParseFloat(string(fields["3"]), 64)
	check(3, err == nil, batch.Value{Float: f})
}

func seedRows() []string {
	return []string{
		`{"0":true,"1":"plain","2":1234567890123,"3":-12.50,"a key that is longer than one vector of bytes":null}`,
		`{ "3" : 0 , "0" : false , "1" : "a text that is longer than one vector of bytes, é" , "2" : -7 }`,
		`{"0":[1,{"a":{}}],"1":"\"\u00e9\ud83d\ude00\ud800","2":0,"3":1e-7,"2":10}`,
	}
}

func FuzzJSON(f *testing.F) {
	for _, row := range seedRows() {
		f.Add(row, row)
	}
	f.Fuzz(func(t *testing.T, before, row string) { checkAgainstStandard(t, before, row) })
}

func TestEverySmallChangeToARowIsJudgedAsTheStandardLibraryDoes(t *testing.T) {
	for _, row := range seedRows() {
		for i := range len(row) {
			checkAgainstStandard(t, row, row[:i])
			checkAgainstStandard(t, row, row[:i]+row[i+1:])
			for _, b := range "\"\\019-+.e,:{}[] \t\x00xé" {
				checkAgainstStandard(t, row, row[:i]+string(b)+row[i:])
				checkAgainstStandard(t, row, row[:i]+string(b)+row[i+1:])
			}
		}
	}
}

func TestCSVFromTheStandardLibraryReadsBackHoweverItArrives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var text bytes.Buffer
		w := csv.NewWriter(&text)
		w.Comma = rapid.SampledFrom([]rune(",;\t|")).Draw(t, "delimiter")
		records, want := [][]string{{"k", "n", "x", "ts"}}, []string(nil)
		for range rapid.IntRange(1, 40).Draw(t, "rows") {
			k := rapid.StringMatching(`[a-cé",;\n]{1,20}`).Draw(t, "k")
			n := rapid.Int64().Draw(t, "n")
			x := float64(rapid.Int64Range(-1e17, 1e17).Draw(t, "x")) / math.Pow10(rapid.IntRange(0, 12).Draw(t, "scale"))
			ts := time.UnixMilli(rapid.Int64Range(-1e13, 1e14).Draw(t, "ts")).UTC()
			records = append(records, []string{k, fmt.Sprint(n), strconv.FormatFloat(x, 'f', -1, 64), ts.Format(time.RFC3339Nano)})
			want = append(want, fmt.Sprint(k, n, x, ts.Format("2006-01-02T15:04:05.000Z")))
		}
		if err := w.WriteAll(records); err != nil {
			t.Fatal(err)
		}
		source := &trickle{text: text.String(), step: rapid.IntRange(1, 2000).Draw(t, "step")}
		spec := Spec{Columns: columnsOf("k VARCHAR, n BIGINT, x DOUBLE, ts TIMESTAMP"), Decimal: '.'}
		r := readFrom("r.csv", source, spec, rapid.IntRange(1, 50).Draw(t, "most"))
		var got []string
		for _, line := range r.rows {
			var row struct {
				K, Ts string
				N     int64
				X     float64
			}
			if err := json.Unmarshal([]byte(line), &row); err != nil {
				t.Fatal(err)
			}
			got = append(got, fmt.Sprint(row.K, row.N, row.X, row.Ts))
		}
		if !reflect.DeepEqual(got, want) || r.messages() != "" {
			t.Fatalf("got %q, want %q; %s", got, want, r.messages())
		}
	})
}

// FuzzQuick checks that a quick conversion never disagrees with the general one.
func FuzzQuick(f *testing.F) {
	for _, seed := range []string{"-123456789", "12.345", "2026-02-28T23:59:59.123Z", "2024-02-29 00:00:00", "1768471200000", "a b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if strings.Contains(value, `"`) {
			return
		}
		text, cell := value+strings.Repeat("7", padding), span{0, int32(len(value))}
		if quick, ok := quickInt(text, cell); ok {
			if n, err := parseInt(value, unknownMark); err != nil || n != quick {
				t.Errorf("integer %d, but %d, %v", quick, n, err)
			}
		}
		if quick, ok := quickFloat(text, cell, false); ok {
			if x, err := parseFloat(value, unknownMark); err != nil || x != quick {
				t.Errorf("float %v, but %v, %v", quick, x, err)
			}
		}
		if quick, ok := new(dateCache).quickTime(text, cell, false); ok {
			if ts, err := new(convention).parseTime(value); err != nil || ts != quick {
				t.Errorf("time %d, but %d, %v", quick, ts, err)
			}
		}
		if quick, ok := quickText(text, cell, false); ok && (quick != value || !utf8.ValidString(quick)) {
			t.Errorf("text %q", quick)
		}
	})
}

// FuzzFile checks that any bytes give valid rows or a message, in chunks of any size.
func FuzzFile(f *testing.F) {
	for _, seed := range []string{meterCSV, meterJSON, "sep=;\nT;\n\nK;V\n\"a\nb\";1,5\n", "[\n{\"a\":[1]},{}]", "\xff\xfea\x00\r\x00"} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, text string, declared bool) {
		var spec Spec
		if declared {
			spec.Columns = columnsOf(meterColumns + ", a JSON, k BOOLEAN, v INTERVAL")
		}
		whole, single := read("r", text, spec), readFrom("r", strings.NewReader(text), spec, 1)
		if !reflect.DeepEqual(whole.rows, single.rows) || whole.messages() != single.messages() {
			t.Fatalf("%q and %s, but row by row %q and %s", whole.rows, whole.messages(), single.rows, single.messages())
		}
		for _, row := range whole.rows {
			if !json.Valid([]byte(row)) || !utf8.ValidString(row) {
				t.Fatalf("%s is not valid", format.Quote(row))
			}
		}
	})
}

func TestDecodingChosenRowsAllocatesNothing(t *testing.T) {
	for name, text := range map[string]string{
		"r.jsonl": strings.Repeat(meterJSON+`{"host":"a\nb","LOAD":1e3,"ts":"5 Jan 2026"}`+"\n", 200),
		"r.csv":   meterCSV + strings.Repeat("15.01.2026,\"a\"\"b\",\"1,234.5\", 7\n", 600),
	} {
		spec := Spec{Columns: columnsOf(meterColumns)}
		var chunk Chunk
		if err := NewStream(name, strings.NewReader(text), &spec).Next(&chunk, batch.MaxRows, func(string) {}); err != nil {
			t.Fatal(err)
		}
		var decoder Decoder
		into, rows := batch.New(batch.Types(spec.Columns)).Columns, []int32{1, 2, 3, 500}
		if n := testing.AllocsPerRun(10, func() { decoder.Decode(&chunk, rows, into) }); n != 0 || into[2].Floats[0] != -0.25 {
			t.Errorf("%s: %v allocations, and loads %v", name, n, into[2].Floats)
		}
	}
}
