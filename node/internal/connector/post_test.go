package connector

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format/decode"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/shard/shardtest"
	"github.com/weir-stream/weir/internal/testenv"
)

const nobody = math.MaxInt64

// disk is a shard whose room does not depend on whether its commits wait.
type disk struct {
	*shardtest.Memory
	full error
	// committed gets a signal for each commit, while it has space.
	committed chan struct{}
	scans     atomic.Int64
}

func (d *disk) Room() error { return d.full }

func (d *disk) Commit(b shard.Batch, done func(error)) {
	d.Memory.Commit(b, done)
	select {
	case d.committed <- struct{}{}:
	default:
	}
}

func (d *disk) Scan(from, until []byte, visit func(key, value []byte) bool) error {
	d.scans.Add(1)
	return d.Memory.Scan(from, until, visit)
}

// write commits a batch, and so also waits for all earlier commits.
func (d *disk) write(b shard.Batch) {
	done := make(chan error)
	d.Memory.Commit(b, func(error) { close(done) })
	<-done
}

// server is an http table and its log, with a clock that the test sets.
type server struct {
	t     testing.TB
	table *Table
	disk  *disk
	in    *Input
	now   atomic.Int64
}

func newServer(t testing.TB, options ...string) *server {
	s := &server{t: t, table: define(t, Env{Node: true}, "k VARCHAR, v BIGINT", append(options, "connector", "http")...)}
	s.setClock(1000)
	s.start(new(shardtest.Memory))
	return s
}

func (s *server) setClock(seconds float64) { s.now.Store(int64(at(seconds))) }

func (s *server) start(memory *shardtest.Memory) {
	s.disk = &disk{Memory: memory, committed: make(chan struct{}, 1000)}
	var err error
	s.in, err = s.table.OpenInput(s.disk)
	testenv.Must(s.t, err)
	s.in.clock = func() batch.Time { return batch.Time(s.now.Load()) }
}

func (s *server) restart() { s.start(s.disk.Crash()) }

func (s *server) send(request Request) (Receipt, error) {
	return s.in.Post(context.Background(), s.table, request)
}

func (s *server) post(body string) {
	s.t.Helper()
	_, err := s.send(Request{Body: []byte(body)})
	testenv.Must(s.t, err)
}

// postEach posts the values from first up to end, one to a request.
func (s *server) postEach(first, end int) {
	s.t.Helper()
	for v := first; v < end; v++ {
		s.post(fmt.Sprintf(`{"v":%d}`, v))
	}
}

func (s *server) keep(needed, exact int64) {
	s.in.Keep(needed, exact)
	s.disk.write(nil)
}

func (s *server) reader() *session { return begin(s.t, s.table, Start{Input: s.in}) }

func (s *server) from(p Position) *session { return resumed(s.t, s.table, s.in, p) }

func wantKind(t testing.TB, err, kind error, parts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("got error %v, want %v", err, kind)
	}
	wantError(t, err, parts...)
}

func TestHTTPOptions(t *testing.T) {
	for _, c := range []struct {
		env                      Env
		columns, option, message string
	}{
		{Env{}, "v BIGINT", "retention=1m", "weir node"},
		{Env{Node: true}, "", "retention=1m", "declared columns"},
		{Env{Node: true}, "v BIGINT", "retention=soon", "'10m'"},
		{Env{Node: true}, "v BIGINT", "retention_size=5", "at least 1KB"},
		{Env{Node: true}, "v BIGINT", "rate=5", "does not apply"},
	} {
		_, err := Define(definition(t, c.columns, append(strings.Split(c.option, "="), "connector", "http")...), c.env)
		wantError(t, err, c.message)
	}
	table := newServer(t).table
	wantError(t, table.CheckSink(), "only reads")
	if in, err := define(t, Env{}, "v BIGINT", "path", "r.csv").OpenInput(nil); in != nil || err != nil || !table.Schema().Live {
		t.Errorf("got %v, %v", in, err)
	}
}

func TestBodies(t *testing.T) {
	const form = "application/x-www-form-urlencoded"
	for _, c := range []struct {
		options, contentType, body, want string
		kind                             error
	}{
		{"", form, `{"k":"a","v":1}` + "\r\n\n" + `{"V":2}`, "a,1 ,2", nil},
		{"", "application/json", "[{\"k\":\"a\",\n\"v\":1}, {\"v\":2}]", "a,1 ,2", nil},
		{"", "", "{\n \"v\": 1\n}", ",1", nil},
		{"", "", "[]", "", nil},
		{"", "", "", "", nil},
		{"", "Text/CSV; charset=utf-8", "\ufeff\nv;k\r\n1;\"a;\nb\"", `"a; b",1`, nil},
		{"format csv", form, "k\nv\n", "v,", nil},
		{"format csv header false", form, "k,1\nb,2", "k,1 b,2", nil},
		{"format csv", form, "a,b\nc,d\n", "header = 'false'", ErrBadRequest},
		{"format json", "text/csv", "k,v\na,1", "Content-Type", ErrBadRequest},
		{"on_error fail", "", "{\"v\":1}\n\n{\"v\":\"x\"}", `request:3: column "v"`, ErrBadRequest},
		{"on_error fail format csv", "", "k,v\na,1\nb", "request:3: the row should have 2", ErrBadRequest},
		{"", "", "PK\x03\x04", "ZIP", ErrBadRequest},
		{"", "", "{}\n" + strings.Repeat("x", decode.MaxRowBytes+5), "request:2: the row is too long", ErrTooLarge},
		{"", "", strings.Repeat("\n", mostBodyBytes+1), "32 MB", ErrTooLarge},
		{"retention_size 1KB", "", strings.Repeat("{}\n", 400), "retention_size", ErrTooLarge},
	} {
		s := newServer(t, strings.Fields(c.options)...)
		reader := s.reader()
		receipt, err := s.send(Request{Body: []byte(c.body), ContentType: c.contentType})
		if c.kind != nil {
			wantKind(t, err, c.kind, c.want)
			c.want = ""
		} else {
			testenv.Must(t, err)
		}
		if reader.expect(at(2000), c.want, Idle); receipt.Rows != reader.reader.Position().Row || len(reader.faults) > 0 {
			t.Errorf("%.40q: got %v, and faults %q", c.body, receipt, reader.faults)
		}
	}
}

func TestALogIsReadUnderNewColumns(t *testing.T) {
	s := newServer(t, "format", "csv")
	start := s.in.Head()
	s.post("k,v,w\na,1,2.5\nb,2,x\n")
	s.table = define(t, Env{Node: true}, "line VARCHAR", "connector", "http", "format", "text")
	s.post("{ any text")
	s.table = define(t, Env{Node: true}, "k VARCHAR, w DOUBLE", "connector", "http")
	reader := s.from(start)
	if reader.expect(at(2000), "a,2.5 b, { any text,", Idle); len(reader.faults) != 1 || !strings.HasPrefix(reader.faults[0], `r:2: column "w"`) {
		t.Errorf("got faults %q", reader.faults)
	}
}

func TestAKeyAddsItsRowsOnce(t *testing.T) {
	s := newServer(t)
	start, request := s.in.Head(), Request{Body: []byte("{\"v\":1}\n{\"v\":2}"), Key: "first"}
	s.disk.Stall(errors.New("slow"))
	var fresh, answered atomic.Int64
	var posting sync.WaitGroup
	for range 8 {
		posting.Go(func() {
			receipt, err := s.send(request)
			if answered.Add(1); err != nil || receipt.Rows != 2 {
				t.Errorf("got %v, %v", receipt, err)
			} else if !receipt.Duplicate {
				fresh.Add(1)
			}
		})
	}
	<-s.disk.committed
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := s.in.Post(ended, s.table, request)
	if wantKind(t, err, ErrUnknownOutcome, "same Idempotency-Key"); answered.Load() > 0 {
		t.Error("a request was answered before it was durable")
	}
	s.disk.Stall(nil)
	posting.Wait()

	s.restart()
	s.disk.full = shard.ErrFull
	if receipt, err := s.send(request); receipt != (Receipt{2, true}) || err != nil || fresh.Load() != 1 {
		t.Errorf("got %v, %v, after %d first receipts", receipt, err, fresh.Load())
	}
	_, err = s.send(Request{Body: []byte("{}"), Key: "first"})
	wantKind(t, err, ErrKeyReused, `"first"`)
	_, err = s.send(Request{Key: strings.Repeat("k", 256)})
	wantKind(t, err, ErrBadRequest, "255")
	second := Request{Body: []byte(`{"v":3}`), Key: "second"}
	_, err = s.send(second)
	wantKind(t, err, ErrNoRoom, "the disk is full")
	s.disk.full = nil
	_, err = s.send(second)
	testenv.Must(t, err)
	s.from(start).expect(at(2000), ",1 ,2 ,3", Idle)
}

func TestKeysAreForgotten(t *testing.T) {
	s := newServer(t)
	known := func(key int) bool {
		receipt, err := s.send(Request{Body: []byte("{}"), Key: fmt.Sprint(key)})
		testenv.Must(t, err)
		return receipt.Duplicate
	}
	for key := range 20 {
		known(key)
	}
	s.restart()
	s.in.receipts.most = 5
	if s.keep(nobody, nobody); !known(15) || known(14) {
		t.Error("not exactly the last five keys are kept")
	}
	s.setClock(1000 + 24*3600 - 1)
	if s.keep(nobody, nobody); !known(19) {
		t.Error("a key was forgotten early")
	}
	s.setClock(1000 + 24*3600 + 1)
	if s.keep(nobody, nobody); s.disk.Bytes() > 40 {
		t.Errorf("%d bytes are left", s.disk.Bytes())
	}
}

func TestCommitsUnderWay(t *testing.T) {
	s := newServer(t)
	var woken atomic.Int64
	reader := begin(t, s.table, Start{Input: s.in, Wake: func() { woken.Add(1) }})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	abandon := func(body string) error {
		_, err := s.in.Post(ended, s.table, Request{Body: []byte(body)})
		return err
	}
	s.disk.Stall(errors.New("the second copy cannot be written"))
	wantKind(t, abandon(`{"v":1}`), ErrUnknownOutcome)
	s.setClock(1001)
	s.in.weight += mostUnderWay
	wantKind(t, abandon(`{"v":2}`), ErrUnavailable, "MB are waiting")
	s.in.weight -= mostUnderWay
	s.setClock(1006)
	wantKind(t, abandon(`{"v":3}`), ErrUnavailable, "second copy")
	if reader.expect(at(1006), "", Idle); reader.reader.Through(at(1006)) != at(1000) || woken.Load() > 0 {
		t.Errorf("through %v", reader.reader.Through(at(1006)))
	}
	s.disk.Stall(nil)
	s.disk.write(nil)
	if reader.expect(at(1006), ",1", Idle); reader.reader.Through(at(1006)) != at(1006) || woken.Load() == 0 {
		t.Errorf("through %v", reader.reader.Through(at(1006)))
	}

	// What Through has promised holds even if the clock is set back.
	s.setClock(900)
	s.post(`{"v":4}`)
	if reader.expect(at(900), ",4", Idle); reader.block.Arrival(0) != at(1006) {
		t.Errorf("arrived at %v", reader.block.Arrival(0))
	}

	s.disk.Stall(errors.New("slow"))
	wantKind(t, abandon(`{"v":5}`), ErrUnknownOutcome)
	memory := s.disk.Crash()
	s.disk.write(nil)
	wantKind(t, abandon(`{"v":6}`), ErrUnavailable, "another node")
	_, err := reader.reader.Next(at(1007), &reader.block)
	wantKind(t, err, shard.ErrClosed, "table r")
	s.start(memory)
	s.post(`{"v":7}`)
	reader = s.from(reader.reader.Position())
	if reader.expect(at(900), ",7", Idle); reader.block.Arrival(0) <= at(1006) {
		t.Errorf("arrived at %v", reader.block.Arrival(0))
	}
	s.in.Close()
	wantKind(t, abandon(`{"v":8}`), ErrUnavailable)
}

func TestManyPostAtOnce(t *testing.T) {
	const clients, each = 8, 100
	s := newServer(t, "retention", "0s")
	s.in.clock = func() batch.Time { return batch.Time(s.now.Add(700)) }
	woken := make(chan struct{}, 1)
	reader := begin(t, s.table, Start{Input: s.in, Wake: func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}})
	var posting sync.WaitGroup
	defer posting.Wait()
	for client := range clients {
		posting.Go(func() {
			for i := range 2 * each {
				text := fmt.Sprintf(`{"k":"%d","v":%d}`, client, i/2)
				if receipt, err := s.send(Request{Body: []byte(text), Key: text}); err != nil || receipt != (Receipt{1, i%2 == 1}) {
					t.Errorf("got %v, %v", receipt, err)
				}
			}
		})
	}
	seen, through := map[string]bool{}, batch.MinTime
	for row := int64(0); row < clients*each; {
		now := s.in.clock()
		if next(t, reader.reader, now, &reader.block) == Framed {
			if reader.block.First != row || reader.block.Arrival(0) < through {
				t.Fatalf("got row %d at %v, after %d and %v", reader.block.First, reader.block.Arrival(0), row, through)
			}
			for _, text := range strings.Fields(reader.decode(nil)) {
				seen[text] = true
			}
			row += int64(reader.block.Rows)
		} else if s.in.Head().Row == row {
			<-woken
		}
		through = reader.reader.Through(now)
		s.in.Keep(row, row)
	}
	if len(seen) != clients*each {
		t.Errorf("got %d different rows", len(seen))
	}
}

func BenchmarkPost(b *testing.B) {
	for _, rows := range []int{1, 1000} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			s := newServer(b)
			reader, body := s.reader(), strings.Repeat(`{"k":"some words of text","v":1234567}`+"\n", rows)
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				s.post(body)
				next(b, reader.reader, at(2000), &reader.block)
			}
		})
	}
}

func TestCSVThatHasLostItsLineEndsIsRefused(t *testing.T) {
	table := define(t, Env{Node: true}, "k VARCHAR, v BIGINT", "connector", "http")
	in, err := table.OpenInput(new(shardtest.Memory))
	testenv.Must(t, err)
	defer in.Close()
	_, err = in.Post(t.Context(), table, Request{Body: []byte("k,va,1b,2"), ContentType: "text/csv"})
	wantError(t, err, "--data-binary")
}
