package decode

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/weir-stream/weir/internal/format"
)

func encode(t *testing.T, charset encoding.Encoding, text string) string {
	t.Helper()
	encoded, err := charset.NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func replace(text string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }

const (
	meterColumns = "ts TIMESTAMP, host VARCHAR, load DOUBLE, n BIGINT"
	meterCSV     = "ts,host,load,n\n2026-01-15 10:00:00,café,1234.5,12000\n2026-02-03 23:59:59,b c,-0.25,\n"
	meterFirst   = `{"ts":"2026-01-15T10:00:00.000Z","host":"café","load":1234.5,"n":12000}`
	meterSecond  = `{"ts":"2026-02-03T23:59:59.000Z","host":"b c","load":-0.25,"n":null}`
	meterJSON    = meterFirst + "\n" + meterSecond + "\n"
)

func TestSavedFilesGiveTheCleanResult(t *testing.T) {
	semicolons := replace(meterCSV, ",", ";", ".", ",")
	times := func(first, second string) string {
		return replace(meterCSV, "2026-01-15 10:00:00", first, "2026-02-03 23:59:59", second)
	}
	indented, err := json.MarshalIndent([]json.RawMessage{[]byte(meterFirst), []byte(meterSecond)}, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"clean.csv":        meterCSV,
		"bom.csv":          "\ufeff" + meterCSV,
		"crlf.csv":         replace(meterCSV, "\n", "\r\n"),
		"cr.csv":           replace(meterCSV, "\n", "\r"),
		"unended.csv":      strings.TrimSpace(meterCSV),
		"utf16.txt":        encode(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), replace(meterCSV, ",", "\t", "\n", "\r\n")),
		"utf16be.csv":      encode(t, unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), meterCSV),
		"utf32.csv":        encode(t, utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), meterCSV),
		"semicolons.csv":   semicolons,
		"pipes.dat":        replace(meterCSV, ",", " | "),
		"padded.csv":       replace(meterCSV, ",", ";\t"),
		"hint.csv":         "sep=;\r\n" + semicolons,
		"grouped.csv":      replace(semicolons, "1234,5", "1.234,5", "12000", "12.000"),
		"spaced.csv":       replace(semicolons, "1234,5", "1\u00a0234,5", "12000", "12 000"),
		"commas.csv":       replace(meterCSV, "1234.5", `"1,234.5"`, "12000", `"12,000"`),
		"exponent.csv":     replace(meterCSV, "1234.5", "1.2345E+03", "12000", "1.2e4", "-0.25", "\u22120.25"),
		"title.csv":        "Meter export\n\n" + meterCSV,
		"padded-title.csv": "Meter export;;;\n;;;\n" + semicolons,
		"blank-rows.csv":   replace(meterCSV, "12000\n", "12000\n\n  \n,,,\n") + ",,,\n\n\x1a",
		"trailing.csv":     replace(meterCSV, "\n", ",\n"),
		"quoted.csv":       replace(meterCSV, "host", `"host"`, "café", ` "café" `, "1234.5", `"1234.5"`),
		"null-word.csv":    replace(meterCSV, "25,", "25,N/A"),
		"day-first.csv":    times("15/01/2026 10:00", "03/02/2026 23:59:59"),
		"month-first.csv":  times("1/15/2026 10:00 AM", "2/3/2026 11:59:59 PM"),
		"dots.csv":         times("15.01.2026 10:00", "03.02.2026 23:59:59"),
		"offsets.csv":      times("2026-01-15T11:00:00+01:00", "3 Feb 2026 23:59:59 GMT"),
		"seconds.csv":      times("1768471200", "1770163199"),
		"millis.csv":       times("1768471200000", "1770163199000"),
		"nanos.csv":        times("1768471200000000000", "1770163199000000000"),
		"clean.jsonl":      meterJSON,
		"windows.jsonl":    "\ufeff" + replace(meterJSON, "\n", "\r\n\r\n"),
		"utf16.json":       encode(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), meterJSON),
		"escaped.log":      replace(meterJSON, "é", `\u00e9`, "host", `h\u006fst`, `":`, `" : `),
		"array.json":       "[" + meterFirst + "," + meterSecond + "]",
		"indented.json":    string(indented),
		"objects.json":     replace(string(indented), "[", "", "]", "", "},", "}"),
		"joined.json":      meterFirst + meterSecond,
		"shuffled.jsonl":   meterFirst + "\n" + `{"LOAD":-25e-2,"Host":"b c","ts":"2026-02-03 23:59:59"}`,
	} {
		t.Run(name, func(t *testing.T) {
			for _, columns := range []string{meterColumns, ""} {
				r := read(name, text, Spec{Columns: columnsOf(columns)})
				r.wantRows(t, meterFirst, meterSecond)
				r.wantMessages(t)
			}
		})
	}
}

func TestWhatIsDoubtfulIsSaid(t *testing.T) {
	for _, c := range []struct{ name, columns, text, row, message string }{
		{"r.csv", "ts TIMESTAMP", "ts\n03/04/2026 10:00\n", `{"ts":null}`, "r.csv:2|time_format"},
		{"r.csv", "ts TIMESTAMP", "ts\n25/12/26\n", `{"ts":null}`, "time_format"},
		{"r.csv", "ts TIMESTAMP", "ts\n46037.5\n", `{"ts":null}`, "time_format = 'excel'"},
		{"r.csv", "ts TIMESTAMP", "ts\n2026-01-15 10:00 CST\n", `{"ts":null}`, "time_zone"},
		{"r.csv", "ts TIMESTAMP", "ts\n1.76847E+12\n", `{"ts":null}`, "time_format"},
		{"r.csv", "v DOUBLE", "k,v\na,\"1,234\"\n", `{"v":null}`, "r.csv:2|decimal = ','"},
		{"r.csv", "v DOUBLE", "k;v\na;1.234\n", `{"v":null}`, "decimal = '.'"},
		{"r.csv", "v DOUBLE", "k,v\na,1,5\n", `{"v":null}`, "should have 2 fields but has 3"},
		{"r.csv", "v BIGINT", "k,v\na,1.5\n", `{"v":null}`, "whole number"},
		{"r.csv", "v BIGINT", "k,v\na,9223372036854775808\n", `{"v":null}`, "too large"},
		{"r.csv", "k VARCHAR, v BIGINT", "a,1\nb,2\n", "", "header = 'false'"},
		{"r.csv", "", "a,1\nb,2\n", `{"column1":"a","column2":1}`, "header = 'true'"},
		{"r.csv", "", "k,v\na,1\nb,2\nc,oops\n", `{"k":"a","v":"1"}`, `r.csv:4|"oops"|declare`},
		{"r.csv", "", "k,v\na,1\nb,2\nTotal,3\n", `{"k":"a","v":1}`, "r.csv:4|totals"},
		{"r.csv", "a BIGINT", "a,b\n-,-\n1,2\n", `{"a":null}`, "r.csv:2|units"},
		{"r.csv", "", "date\n46037\n", `{"date":46037}`, "time_format = 'excel'"},
		{"r.csv", "", "made,2026-01-15\n\nk,v\na,1\n", `{"k":"a","v":1}`, "line 3|skip_rows"},
		{"r.csv", "k VARCHAR, vaule BIGINT", "k,value\na,1\n", `{"k":"a","vaule":null}`, `"vaule"|"value"`},
		{"r.csv", "k VARCHAR", "k\ncaf\xe9\n", `{"k":"café"}`, "Windows-1252|encoding"},
		{"r.csv", "k VARCHAR", encode(t, charmap.Windows1251, "k\nМосква\n"), "", "encoding = "},
		{"r.csv", "k VARCHAR", encode(t, japanese.ShiftJIS, "k\n東京都の天気\n"), "", "encoding = "},
		{"r.csv", "k VARCHAR", "PK\x03\x04\x14", "", "save it as CSV"},
		{"r.jsonl", "temprature DOUBLE", `{"temperature":1}`, `{"temprature":null}`, `"temprature"|"temperature"`},
		{"r.jsonl", "v BIGINT", "[1,2]\n", `{"v":null}`, "r.jsonl:1|not a JSON object"},
		{"r.jsonl", "", "k,v\n", "", "r.jsonl:1|format"},
		{"r.csv", "", "k,v\na,1,5\nb,2,5\n", `{"k":null,"v":null}`, "r.csv:2|should have 2 fields but has 3"},
		{"r.csv", "", "k,v\na,b,c\nd,e,f\n", `{"a":"d","b":"e","c":"f"}`, "line 2|skip_rows"},
		{"r.csv", "", "_time,_site,_site_\n1768471200,a,b\n", `{"_time_":"2026-01-15T10:00:00.000Z","_site__":"a","_site_":"b"}`, "named _time_"},
		{"r.jsonl", "", `{"_Time":5}`, `{"_Time_":5}`, "named _Time_"},
		{"r.tar", "", "r.csv" + strings.Repeat("\x00", 252) + "ustar\x0000", "", "tar archive"},
	} {
		t.Run(c.text, func(t *testing.T) {
			r := read(c.name, c.text, Spec{Columns: columnsOf(c.columns)})
			r.rows = r.rows[:min(1, len(r.rows))]
			r.wantRows(t, c.row)
			r.wantMessages(t, strings.Split(c.message, "|")...)
		})
	}
}

func TestOptionsSettleDoubts(t *testing.T) {
	pattern := func(text string) *format.TimePattern {
		p, err := format.CompileTimePattern(text)
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	cyrillic, _ := FindEncoding("windows-1251")
	for _, c := range []struct {
		spec      Spec
		text, row string
	}{
		{Spec{TimePattern: pattern("dd/MM/yyyy")}, "ts\n03/04/2026\n", `{"ts":"2026-04-03T00:00:00.000Z"}`},
		{Spec{TimePattern: pattern("excel")}, "ts\n46037.5\n", `{"ts":"2026-01-15T12:00:00.000Z"}`},
		{Spec{Zone: time.FixedZone("", 3600)}, "a,b\n2026-01-15 10:00:00,2026-01-15T10:00:00Z\n", `{"a":"2026-01-15T09:00:00.000Z","b":"2026-01-15T10:00:00.000Z"}`},
		{Spec{TimeColumn: "t"}, "t\n20260115\n", `{"t":"2026-01-15T00:00:00.000Z"}`},
		{Spec{Decimal: ','}, "a;b\n1,234;1.234\n", `{"a":1.234,"b":1234}`},
		{Spec{Decimal: '.'}, "a;b\n1,234;1.234\n", `{"a":1234,"b":1.234}`},
		{Spec{Encoding: cyrillic}, encode(t, cyrillic, "k\nМосква\n"), `{"k":"Москва"}`},
		{Spec{SkipLines: 1}, "a,b\nk,v\nx,y\n", `{"k":"x","v":"y"}`},
		{Spec{Header: WithHeader}, "k,2026\nx,1\n", `{"k":"x","2026":1}`},
		{Spec{Header: NoHeader, Delimiter: ' ', Columns: columnsOf("k VARCHAR, v BIGINT")}, "  \"a b\"    1 \n", `{"k":"a b","v":1}`},
		{Spec{NullText: "?"}, "a,b,c\n?,NULL,\"?\"\n", `{"a":null,"b":"NULL","c":"?"}`},
		{Spec{Format: Text}, " a,\"b\r\n", `{"line":" a,\"b"}`},
		{Spec{}, "a,b,c,d\nNULL,NA,\"\",\n", `{"a":null,"b":"NA","c":"","d":null}`},
		{Spec{}, "a   b\n1.5  2\n", `{"a":1.5,"b":2}`},
		{Spec{}, "the day\n2026-01-15 10:00\n", `{"the day":"2026-01-15T10:00:00.000Z"}`},
		{Spec{}, "v\n1,5\n", `{"v":1.5}`},
		{Spec{}, ",a,a\n0,x,y\n", `{"column1":0,"a":"x","a_2":"y"}`},
	} {
		t.Run(c.text, func(t *testing.T) {
			r := read("r.csv", c.text, c.spec)
			r.wantRows(t, c.row)
			r.wantMessages(t)
		})
	}
}

func TestInferredTypes(t *testing.T) {
	for text, want := range map[string]string{
		"zip,ip,phone,big,version,flag\n01234,10.200.100.100,+4712345678,18446744073709551615,1.2.30,TRUE\n": "zip VARCHAR, ip VARCHAR, phone VARCHAR, big VARCHAR, version VARCHAR, flag BOOLEAN",
		"id,createdAt,cpu_time\n1768471200,1768471200,12\n":                                                  "id BIGINT, createdAt TIMESTAMP, cpu_time BIGINT",
		`{"a":1,"b":1,"c":null,"d":"7"}` + "\n" + `{"A":1.5,"b":"x"}`:                                        "a DOUBLE, b JSON, c VARCHAR, d VARCHAR",
		`{"a":1,"b":1}` + "\n" + `{"a":"n/a","b":"2.5"}`:                                                     "a BIGINT, b DOUBLE",
		`{"a":1,"A":"x"}`: "a BIGINT, A VARCHAR",
	} {
		if got := read("r", text, Spec{}).columns; fmt.Sprint(got) != fmt.Sprint(columnsOf(want)) {
			t.Errorf("%s: got %v, want %s", text, got, want)
		}
	}
	nested := read("r", `{"p":{"a":1}}`+"\n"+`{"p":{"b":[{"c":true}]}}`+"\n"+`{"p":null}`, Spec{}).columns
	got, err := json.Marshal(nested)
	const want = `[{"name":"p","type":"JSON","fields":[{"name":"a","type":"BIGINT"},` +
		`{"name":"b","type":"JSON","element":{"name":"","type":"JSON","fields":[{"name":"c","type":"BOOLEAN"}]}}]}]`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestValuesAfterTheSampleAreNotMisread(t *testing.T) {
	const rows = sampleBytes / 4
	r := read("r.csv", "k,v\n"+strings.Repeat("abc,1\n", rows)+"a,1.5\ncaf\xe9,1\n", Spec{})
	r.wantMessages(t, fmt.Sprintf("r.csv:%d: column \"v\"", rows+2), "declare the column", "set encoding")
	r = read("r.csv", "ts\n"+strings.Repeat("13/01/2026\n", rows)+"01/13/2026\n", Spec{})
	r.wantMessages(t, fmt.Sprintf("r.csv:%d", rows+2), "time_format")
}

func TestABrokenRowHarmsNoOther(t *testing.T) {
	spec := Spec{Columns: columnsOf("v BIGINT")}
	const one, broken, two = `{"v":1}`, `{"v":null}`, `{"v":2}`
	for _, c := range []struct{ name, text, message string }{
		{"r.jsonl", one + "\n\n" + `{"v":2x` + "\n" + two, "r.jsonl:3: the row is not valid JSON"},
		{"r.jsonl", `{"v":1,"u":"a"}` + "\n" + `{"v":3,"u":"a}` + "\n" + two, "r.jsonl:2"},
		{"r.jsonl", one + "\n" + `{"u":` + strings.Repeat("[", 1e6) + "\n" + two, "limit of 128 levels"},
		{"r.jsonl", one + "\n" + strings.Repeat("x", 2*MaxRowBytes) + "\n" + two, "r.jsonl:2: the row is longer than the limit of 8 MB"},
		{"r.csv", "k,v\n\"a\nb\",1\n\"stray,3\n\"c\",2\n", "r.csv:4: a quote is never closed"},
		{"r.csv", "k,v\na,1\n\"stray,3\nc,2", "r.csv:3"},
		{"r.csv", "k,v\n5\" disk,1\n\"a\"b,3\nc,2", "r.csv:3: text follows a closing quote"},
	} {
		r := read(c.name, c.text, spec)
		r.wantRows(t, one, broken, two)
		r.wantMessages(t, c.message)
	}
}

func TestAnOverlongFirstRowIsRefused(t *testing.T) {
	long := strings.Repeat("x", 5*MaxRowBytes)
	for name, text := range map[string]string{"r.csv": long, "r.jsonl": `{"a":"` + long, "r.json": `[{"a":"` + long} {
		read(name, text, Spec{}).wantMessages(t, name+":1", "limit of 8 MB")
	}
}
