package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/storage"
)

var newFixture = flag.String("fixture", "", "have TestWriteFixture add a fixture of this `name`")

// Nothing may expire, and event time must not run on while a table is idle.
const (
	lasting       = "shedding = 'off', wait = '3650d', retention = '3650d', state_ttl = 0"
	fixtureTables = `
		CREATE TABLE ev (k VARCHAR, v BIGINT, ts TIMESTAMP) WITH (connector = 'http', format = 'csv', retention = '0s');
		CREATE TABLE many (n BIGINT) WITH (connector = 'http', retention = '0s');
		CREATE TABLE waiting (n BIGINT, ts TIMESTAMP) WITH (connector = 'http', format = 'csv', retention = '2000000h');
		CREATE TABLE log (n BIGINT) WITH (path = 'log.csv', follow = 'true');
		CREATE TABLE sink (k VARCHAR, total BIGINT) WITH (path = 'sink.csv');`
)

// letSettle leaves time for checkpoints, acknowledgements, trimming and the sink's mark.
func letSettle() { time.Sleep(4 * time.Second) }

func TestWriteFixture(t *testing.T) {
	if *newFixture == "" {
		t.Skip("give -fixture NAME to add a fixture")
	}
	path := filepath.Join(fixtures, *newFixture)
	if taken := sure(filepath.Glob(path + ".[tb]a*"))(t); len(taken) > 0 {
		t.Fatalf("%s exists, and a fixture is never replaced: give a new name", taken[0])
	}
	a, b := sitesWithoutAddresses(t)
	write(t, a.Files, "log.csv", "n\n1\n2\n")
	write(t, a.Files, "names.csv", "k,name\nb,Bo\n")
	startAnywhere(t, a)
	sure(a.SetPolicy(t.Context(), map[string]string{"admit": "approved", "guest_weight": "3"}))(t)
	code := t.TempDir()
	write(t, code, "same.wasm", string(sameModule()))
	succeed(t, code, "deploy", "--api", a.API, "-e", "CREATE FUNCTION same LANGUAGE wasm AS 'same.wasm'")
	script := fixtureTables
	for _, q := range fixtureQueries {
		options := "checkpoint = '10ms'"
		switch q.name {
		case "unread":
			options = "checkpoint = '3650d'"
		case "split":
			options += ", parallelism = 2"
		}
		script += fmt.Sprintf("CREATE QUERY %s WITH (%s, %s) AS %s;", q.name, lasting, options, q.sql)
	}
	clustertest.Deploy(t, a, script)
	letSettle()
	var thousand []int
	for n := range 1000 {
		thousand = append(thousand, n+1)
	}
	postNumbers(t, a, "many", thousand...)
	postCSV(t, a, "ev", "k,v,ts a,1,@01 b,2,@02 a,3,@11")
	letSettle()
	postNumbers(t, a, "many", 2000)
	postCSV(t, a, "ev", "k,v,ts b,4,@12 a,5,@13")
	postCSV(t, a, "waiting", "n,ts 1,@01 2,@02")
	letSettle()
	for _, q := range fixtureQueries {
		wantSorted(t, a, q.name, 1, q.kept)
	}
	if count := clustertest.Query(t, a, "unread").Checkpoint.Count; count != 1 {
		t.Errorf("unread has had %d checkpoints, and so may have read its rows", count)
	}
	if last := clustertest.Query(t, a, "chained").Checkpoint; last.Bytes > 1000 {
		t.Errorf("chained's last checkpoint has %d bytes, and so may need no other", last.Bytes)
	}
	if operators := clustertest.Query(t, a, "split").Operators; len(operators) != 1 || len(operators[0].Instances) != 2 {
		t.Errorf("split has the operators %+v", operators)
	}
	backup := saveSite(t, a)
	a.Stop()
	whileStopped(t, a, func(store *storage.Store, _ *storage.Catalog) {
		testenv.Must(t, store.SetLocal("federation/port", []byte("0")))
	})
	if !t.Failed() {
		testenv.Must(t, os.MkdirAll(fixtures, 0o755))
		testenv.Must(t, os.WriteFile(path+".backup", sure(os.ReadFile(backup))(t), 0o644))
		testenv.Must(t, os.WriteFile(path+".tar.gz", packFixture(t, a, b), 0o644))
	}
}

// sameModule has one function, which returns its argument. The SDK's modules are too large for a fixture.
func sameModule() []byte {
	const description = `{"abi":1,"functions":[{"name":"same","kind":"scalar","args":["BIGINT"],"result":"BIGINT"}]}`
	var reply []byte
	for _, word := range []uint64{0, 1, 1<<32 | 2, uint64(len(description))} { // a header, and one text
		reply = binary.LittleEndian.AppendUint64(reply, word)
	}
	reply = append(append(reply, description...), make([]byte, -len(description)&7)...)

	sized := func(text string) string { return string(binary.AppendUvarint(nil, uint64(len(text)))) + text }
	const request, toHighHalf = "\x41\x80\x08", "\x42\x20\x86" // i32.const 1024; i64.const 32, i64.shl
	length := string([]byte{0x42, byte(len(reply)) | 0x80, byte(len(reply) >> 7)})
	call := request + "\x28\x02\x00\x45\x04\x40" + length + toHighHalf + "\x0f\x0b" + // For verb 0, return the reply at 0.
		request + "\x41\x00\x36\x02\x00" + // Else make the request's verb 0,
		"\x20\x00\xad" + toHighHalf + "\x42\x80\x08\x84" // and return the request.
	return []byte("\x00asm\x01\x00\x00\x00" +
		"\x01" + sized("\x02\x60\x01\x7f\x01\x7f\x60\x01\x7f\x01\x7e") + // types
		"\x03" + sized("\x02\x00\x01") + // functions
		"\x05" + sized("\x01\x00\x01") + // a page of memory
		"\x07" + sized("\x03"+sized("memory")+"\x02\x00"+sized("weir_request")+"\x00\x00"+sized("weir_call")+"\x00\x01") + // exports
		"\x0a" + sized("\x02"+sized("\x00"+request+"\x0b")+sized("\x00"+call+"\x0b")) + // code
		"\x0b" + sized("\x01\x00\x41\x00\x0b"+sized(string(reply)))) // data
}

// sitesWithoutAddresses returns two stopped members, of which a has a backlog for b.
// They are restored ones, since only their records list no address.
func sitesWithoutAddresses(t *testing.T) (a, b *cluster.Node) {
	t.Helper()
	sites := clustertest.New(t)
	a, b = clustertest.AddSite(t, sites, "a"), clustertest.AddSite(t, sites, "b")
	clustertest.Deploy(t, a, `CREATE TABLE shared (n BIGINT) WITH (connector = 'http', share = 'b', retention = '2000000h')`)
	clustertest.Deploy(t, b, `CREATE QUERY of_a WITH (`+lasting+`, checkpoint = '10ms') AS SELECT n FROM a.shared`)
	sure(a.Post(t.Context(), "shared", "once", []byte(`{"n":1}`)))(t)
	letSettle()
	savedB := saveSite(t, b)
	b.Stop()
	postNumbers(t, a, "shared", 2, 3)
	letSettle()
	savedA := saveSite(t, a)
	a.Stop()

	a, b = restoreSite(t, sites, "a", savedA), restoreSite(t, sites, "b", savedB)
	introduce(t, a, b)
	introduce(t, b, a)
	whileStopped(t, a, func(store *storage.Store, _ *storage.Catalog) {
		// An idempotency key lasts a day from when it came, so it is dated far ahead.
		changeLast(t, store, "table shared", shard.Receipts, func(value []byte) []byte {
			r := wire.NewReader(value[1:])
			r.Uint()
			arrived := time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
			return append(wire.AppendUint([]byte{value[0]}, uint64(arrived)), r.Take(r.Len())...)
		})
	})
	return a, b
}

func packFixture(t *testing.T, a, b *cluster.Node) []byte {
	t.Helper()
	var packed bytes.Buffer
	packer := sure(gzip.NewWriterLevel(&packed, gzip.BestCompression))(t)
	archive := tar.NewWriter(packer)
	for name, dir := range fixtureFolders(a, b) {
		testenv.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
			// The ballast only holds space.
			if err != nil || entry.IsDir() || path == "BALLAST" {
				return err
			}
			data := sure(os.ReadFile(filepath.Join(dir, path)))(t)
			testenv.Must(t, archive.WriteHeader(&tar.Header{Name: name + "/" + path, Mode: 0o600, Size: int64(len(data)), ModTime: time.Now()}))
			_, err = archive.Write(data)
			return err
		}))
	}
	testenv.Must(t, archive.Close())
	testenv.Must(t, packer.Close())
	return packed.Bytes()
}
