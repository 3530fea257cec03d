package connector

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/testenv"
)

func TestWrongOptionsAreBlamed(t *testing.T) {
	for _, c := range []struct{ options, key, message string }{
		{"pth=r.csv", "pth", `did you mean "path"`},
		{"path=r.csv zzzzzz=1", "zzzzzz", "the file connector has block_rows, decimal, "},
		{"connector=kafka topic=t", "brokers", "needs the option brokers"},
		{"connector=fil", "connector", `did you mean "file"`},
		{"connector=file", "path", "needs a path"},
		{"connector=stdin", "connector", "weir run"},
		{"connector=stdout", "connector", "weir run"},
		{"connector=datagen path=r.csv", "path", "does not apply"},
		{"connector=datagen rows-per-second=0", "rows-per-second", "from 1 to"},
		{"path=r.csv loop=true", "loop", "needs a rate"},
		{"path=r.csv follow=true rate=5", "follow", "together"},
		{"path=r.csv follow=maybe", "follow", "'true' or 'false'"},
		{"path=r.csv format=avro", "format", "'json'"},
		{"path=r.csv on_error=ignore", "on_error", "'skip' or 'fail'"},
		{"path=r.csv time_zone=Mars/Olympus", "time_zone", "Europe/Berlin"},
		{"path=r.csv time_format=dd/mm/yyyy", "time_format", "MM is the month"},
		{"path=r.csv path=s.csv", "path", "twice"},
		{"path=${DATA}/r.csv", "path", "${DATA}"},
		{"connector=generator fields.w=uniform(0,1)", "fields.w", "no column"},
		{"connector=generator fields.v=uniform(2,1)", "fields.v", "least"},
		{"connector=generator fields.v=gausian(0,1)", "fields.v", "gaussian"},
		{"connector=generator fields.v=choice('a')", "fields.v", "not a BIGINT"},
		{"nexmark=bid", "nexmark", `no column "v"`},
	} {
		options := strings.FieldsFunc(c.options, func(r rune) bool { return r == ' ' || r == '=' })
		_, err := Define(definition(t, "v BIGINT", options...), Env{})
		if wrong := (*plan.OptionError)(nil); !errors.As(err, &wrong) || wrong.Key != c.key {
			t.Errorf("%s: got %#v, want %s blamed", c.options, err, c.key)
		}
		wantError(t, err, c.message)
	}
}

func TestTraitsAndSchema(t *testing.T) {
	env := folderOf(t, "r.csv", "Seen,v\n5,1\n")
	env.Lookup = func(name string) (string, bool) { return "r", name == "NAME" }
	def := definition(t, "", "connector", "filesystem", "path", "${NAME}.csv", "rate", "1e3", "share", "oslo, lima")
	def.Watermark = &plan.Watermark{Column: "seen", Delay: batch.Second}
	table, err := Define(def, env)
	testenv.Must(t, err)
	traits := Traits{Paced: true, SkipFaults: true, Share: []string{"lima", "oslo"}, Connector: "file", Watermark: &plan.Watermark{Column: "Seen", Delay: batch.Second}}
	schema := plan.Schema{Columns: definition(t, "Seen TIMESTAMP, v BIGINT").Columns, Live: true, TimeColumn: "Seen"}
	if !reflect.DeepEqual(table.Traits(), traits) || !reflect.DeepEqual(table.Schema(), schema) || len(table.SinkSchema().Columns) > 0 {
		t.Errorf("got %+v and %+v", table.Traits(), table.Schema())
	}
	if finite := define(t, env, "", "path", "r.csv"); finite.Schema().Live || finite.Traits().SkipFaults {
		t.Error("a plain file is taken for live input")
	}
}

func TestMissingAndEmptyFiles(t *testing.T) {
	env := folderOf(t, "empty.csv", "")
	_, inferred := FromPath("r.csv", env)
	for _, err := range []error{inferred, define(t, env, "v BIGINT", "path", "r.csv").Check()} {
		if wantError(t, err, "r.csv", env.Dir, "correct the path"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%v does not wrap fs.ErrNotExist", err)
		}
	}
	_, err := FromPath("empty.csv", env)
	wantError(t, err, "declare the columns")
	begin(t, define(t, env, "v BIGINT", "path", "empty.csv"), Start{}).expect(0, "", Ended)
}

func packed(t *testing.T, text string) string {
	var data bytes.Buffer
	w := gzip.NewWriter(&data)
	_, err := io.WriteString(w, text)
	testenv.Must(t, errors.Join(err, w.Close()))
	return data.String()
}

func TestEachFileOfAPatternHasItsOwnDialect(t *testing.T) {
	env := folderOf(t, "d [1]/b.csv", packed(t, "V;K\r\n2,5;b\r\n"), "d [1]/a.csv", "k,v\na,1", "d [1]/c.csv", "",
		"d [1]/.a.csv", "hidden", "d [1]/d.jsonl", `{"k":"d","v":4}`, "cut.csv", packed(t, "k\na\n")[:15])
	for _, env.Confined = range []bool{false, true} {
		for path, want := range map[string]string{"d*/*.csv": "a,1 b,2.5", "d [1]/?.csv": "a,1 b,2.5", "d [1]": "a,1 b,2.5 d,4"} {
			s := begin(t, define(t, env, "", "path", path), Start{})
			s.expect(0, want, Ended)
			if done, total := s.reader.Progress(); done != total || total == 0 || !s.block.CanWait {
				t.Errorf("%s: progress is %d of %d", path, done, total)
			}
		}
	}
	_, err := FromPath("cut.csv", env)
	wantError(t, err, "cut.csv", "cut short")
}

func TestConfinedTablesStayInTheirFolder(t *testing.T) {
	outer := folderOf(t, "private.csv", "v\n1\n", "files/r.csv", "v\n2\n").Dir
	env := Env{Dir: filepath.Join(outer, "files"), Confined: true}
	testenv.Must(t, os.Symlink("../private.csv", filepath.Join(env.Dir, "link.csv")))
	testenv.Must(t, os.Symlink("..", filepath.Join(env.Dir, "up")))
	for _, path := range []string{"../private.csv", filepath.Join(outer, "private.csv"), "link.csv", "l*.csv", "up/private.csv", "up/*.csv"} {
		_, err := FromPath(path, env)
		wantError(t, err, "leads outside")
	}
	for _, path := range []string{"link.csv", "up/new.csv"} {
		_, err := define(t, env, "v BIGINT", "path", path).OpenSink(nil)
		wantError(t, err, "leads outside")
	}
	begin(t, define(t, env, "", "path", filepath.Join(env.Dir, "r.csv")), Start{}).expect(0, "2", Ended)
}

func TestSinksReplaceTheirFiles(t *testing.T) {
	columns := definition(t, "k VARCHAR").Columns
	write := func(table *Table, k string) {
		sink, err := table.OpenSink(columns)
		testenv.Must(t, err)
		testenv.Must(t, sink.Write(&batch.Batch{Rows: 1, Columns: []*batch.Vector{{Type: batch.Text, Texts: []string{k}}}}))
		testenv.Must(t, errors.Join(sink.Flush(), sink.Close()))
	}
	for _, path := range []string{"new/out.csv", "out.tsv.gz", "out.jsonl", "out.json.gz"} {
		table := define(t, folderOf(t), "k VARCHAR", "path", path)
		write(table, "old")
		write(table, "new")
		begin(t, table, Start{}).expect(0, "new", Ended)
	}
	var out strings.Builder
	printed := define(t, Env{Stdout: &out}, "", "connector", "stdout", "format", "csv", "formula_guard", "false")
	if write(printed, "=1"); out.String() != "k\n=1\n" {
		t.Errorf("printed %q", out.String())
	}
	wantError(t, printed.Check(), "cannot be read")
	wantError(t, define(t, Env{}, "k VARCHAR", "connector", "generator").CheckSink(), "only reads")
}

func TestStdinIsReadAsItArrives(t *testing.T) {
	from, to := io.Pipe()
	send := func(text string) {
		if _, err := io.WriteString(to, text); err != nil {
			t.Error(err)
		}
	}
	go send("k,v\na,1\nb,")
	table := define(t, Env{Stdin: from}, "", "connector", "stdin")
	woken := make(chan struct{}, 8)
	s := begin(t, table, Start{Wake: func() { woken <- struct{}{} }})
	s.expect(0, "a,1", Idle)
	send("2\nc,3")
	<-woken
	s.expect(0, "b,2", Idle)
	testenv.Must(t, to.Close())
	<-woken
	s.expect(0, "c,3", Ended)
	if traits := table.Traits(); !traits.Once || !traits.SkipFaults || !s.block.CanWait {
		t.Errorf("got %+v", traits)
	}
	_, err := table.Open(Start{})
	wantError(t, err, "cannot be read again")
}
