//go:build linux

package brokers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/testenv"
)

func TestMQTTSourceLosesNothingThroughFaults(t *testing.T) {
	t.Parallel()
	m, n := newMosquitto(t), newNode(t)
	n.deploy(`CREATE TABLE source (n BIGINT, topic VARCHAR) WITH (connector = 'mqtt', url = '%s', topic = 'in/+/n, also/#', topic_column = 'topic');
		CREATE QUERY copy WITH (shedding = 'off') AS SELECT n, topic FROM source`, m.url)
	m.awaitSubscriptions(1)
	m.publish("in/a/other", `{"n":1000000}`)
	m.publish("also", `{"n":0,"topic":"forged"}`, "not JSON")
	m.publish("in/a/n", numbered(1, 100)...)
	rows := n.results("copy", complete(t, 100))
	wantEachOnce(t, rows, 100)
	wantParts(t, rows[0]+rows[1], `{"n":0,"topic":"also"`, `{"n":1,"topic":"in/a/n"`)

	// What a stopped node has been sent is in its socket, and dies with it.
	must(t, n.Process.Signal(syscall.SIGSTOP))
	m.publish("in/b/n", numbered(100, 300)...)
	n.crash()
	var publishing sync.WaitGroup
	publishing.Go(func() { m.publish("in/b/n", numbered(300, 3000)...) })
	n.awaitOffered("copy", 400)
	n.crash()
	publishing.Wait()
	n.results("copy", complete(t, 3000))

	m.stop(syscall.SIGTERM)
	if q := n.awaitReason("copy", "source at a is missing: the MQTT broker at "+m.address); q.SIC != 0 {
		t.Errorf("SIC is %v without the broker", q.SIC)
	}
	n.Stop()
	m.start()
	m.publish("in/c/n", numbered(3000, 3100)...)
	n.start()
	// Four breaks, each of which may repeat what was under way.
	if _, repeats := tally(t, n.results("copy", complete(t, 3100)), 3100); repeats > 4*1024 {
		t.Errorf("%d rows came again", repeats)
	}
	if q := n.awaitOffered("copy", 3100); q.Sources[0].Malformed == 0 || strings.Contains(fmt.Sprint(q.Warnings), "forgotten") {
		t.Errorf("the query has %+v", q)
	}

	m.stop(syscall.SIGKILL)
	must(t, os.Remove(filepath.Join(m.dir, "mosquitto.db")))
	m.start()
	n.awaitWarning("copy", "had forgotten its session")
}

func TestWindowsOfArrivalTimeLackAnMQTTBrokerThatIsDown(t *testing.T) {
	t.Parallel()
	m, n := newMosquitto(t), newNode(t)
	n.deploy(numbers+`CREATE TABLE source (n BIGINT) WITH (connector = 'mqtt', url = '%s', topic = 'in');
		CREATE VIEW rows_of_both AS SELECT _time AS t FROM source UNION ALL SELECT _time FROM numbers;
		CREATE QUERY counts AS SELECT COUNT(*) AS n FROM TUMBLE(rows_of_both, t, INTERVAL '1' SECOND) GROUP BY window_start`, m.url)
	lastHas := func(part string) func([]string) bool {
		return func(rows []string) bool {
			n.post(0, 1)
			return len(rows) > 0 && strings.Contains(rows[len(rows)-1], part)
		}
	}
	m.stop(syscall.SIGTERM)
	n.results("counts", lastHas(`"_sic":0.5,"_missing":["a"]`))
	m.start()
	n.results("counts", lastHas(`"_sic":1,`))
}

func TestAnMQTTTableIsSubscribedOnlyWhileItIsRead(t *testing.T) {
	t.Parallel()
	m, n := newMosquitto(t), newNode(t)
	const table = "CREATE OR REPLACE TABLE source (n BIGINT) WITH (connector = 'mqtt', url = '%s', topic = '%s', format = 'text', client_id = 'weirtest');"
	n.deploy(table+"CREATE QUERY copy AS SELECT n FROM source", m.url, "old")
	m.awaitSubscriptions(1)
	n.deploy(table, m.url, "new")
	m.awaitSubscriptions(2)
	m.publish("old", "1")
	m.publish("new", "2\n")
	wantParts(t, n.results("copy", atLeast(1))[0], `{"n":2,`)

	must(t, n.Drop(t.Context(), "copy"))
	eventually(t, "weir has left", func() bool { return strings.Count(m.log.String(), "Received DISCONNECT from weirtest") == 2 })
	m.publish("new", "3")
	n.deploy("CREATE QUERY again AS SELECT n FROM source")
	m.awaitSubscriptions(3)
	m.publish("new", "4")
	wantParts(t, n.results("again", atLeast(1))[0], `{"n":4,`)
}

func TestMQTTSinkLosesNothingThroughFaults(t *testing.T) {
	t.Parallel()
	m, n := newMosquitto(t), newNode(t)
	var got inbox
	leave := m.subscribe("out/+", &got)
	arrived := func(total int) {
		t.Helper()
		eventually(t, "the rows have arrived", func() bool { return complete(t, total)(got.payloads.lines()) })
	}
	n.deploy(numbers+`CREATE TABLE sink WITH (connector = 'mqtt', url = '%s', topic = 'out/{n}', batch_rows = 50);
		CREATE QUERY copy WITH (shedding = 'off') AS INSERT INTO sink SELECT n FROM numbers`, m.url)
	n.post(0, 2000)
	eventually(t, "the first rows have arrived", func() bool { return len(got.payloads.lines()) > 100 })
	n.crash()
	arrived(2000)
	if _, repeats := tally(t, got.payloads.lines(), 2000); repeats > 50 {
		t.Errorf("%d rows came again, which is more than a batch", repeats)
	}

	leave()
	m.stop(syscall.SIGTERM)
	n.post(2000, 2200)
	n.awaitReason("copy", "its sink is waiting: table sink: the MQTT broker at "+m.address)
	m.start()
	m.subscribe("out/+", &got)
	arrived(2200)
	n.await("copy", "is well again", func(q client.Query) bool { return q.Reason == "" })
	if topics := got.topics.lines(); topics[0] != "out/0" || !slices.Contains(topics, "out/2199") {
		t.Errorf("the topics begin with %v", topics[:5])
	}
}

func TestRunReadsAndWritesMQTTWithTLSAndPasswords(t *testing.T) {
	t.Parallel()
	dir, port := t.TempDir(), freePort(t)
	cert, passwords, rights := newCertificate(t, dir), filepath.Join(dir, "passwords"), filepath.Join(dir, "rights")
	must(t, exec.Command(testenv.Program(t, "mosquitto_passwd"), "-c", "-b", passwords, "weir", password).Run())
	must(t, os.WriteFile(rights, []byte("user weir\ntopic readwrite open/#\n"), 0o600))
	m := newMosquitto(t, fmt.Sprintf("listener %d 127.0.0.1", port), "cafile "+cert.path, "certfile "+cert.path, "keyfile "+cert.keyPath,
		"require_certificate true", "password_file "+passwords, "acl_file "+rights)
	with := fmt.Sprintf("connector = 'mqtt', url = 'mqtts://%s', username = 'weir', password = '${PASSWORD}', tls_ca = '%s', tls_cert = '%[2]s', tls_key = '${file:%s}'",
		loopback(port), cert.path, cert.keyPath)
	const read = "CREATE TABLE t (id VARCHAR, topic VARCHAR) WITH (%s, topic = 'open/+/end', topic_column = 'topic'); SELECT * FROM t LIMIT 2"
	const write = "CREATE TABLE t WITH (%s, topic = '%s/{id}/end'); INSERT INTO t SELECT id FROM '-'"

	reading := startRun(t, "", read, with)
	m.awaitSubscriptions(1)
	startRun(t, `{"id":"a/+/#\u0000"}`+"\n"+`{"id":"é"}`, write, with, "open").succeeds()
	wantParts(t, strings.Join(reading.succeeds(), "\n"), `{"id":"a/+/#\u0000","topic":"open/a%2F%2B%2F%23%00/end"`, `"topic":"open/é/end"`)

	startRun(t, `{"id":"a"}`, write, with, "closed").fails(`refuses a message for "closed/a/end"`, "0x87")
	startRun(t, "", read, strings.Replace(with, "PASSWORD", "WRONG", 1)).fails("table t cannot be read", "refuses the connection: Not authorized", "check username and password")
	startRun(t, "", read, "connector = 'mqtt', url = '"+loopback(port)+"'").fails("TLS")
}
