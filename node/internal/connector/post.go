package connector

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format/decode"
	"github.com/weir-stream/weir/internal/shard"
)

// The limits on requests.
const (
	// mostBodyBytes is above the API's limit, and holds for any caller.
	mostBodyBytes = 32 << 20
	mostKeyBytes  = 255
	// mostUnderWay limits the weight of the requests that one table is committing.
	// Each weighs requestBytes besides its rows.
	mostUnderWay = 128 << 20
	requestBytes = 1024
	// patience is how long a commit may wait before further requests are refused.
	patience = 5 * batch.Second
)

// Why Post fails, with the HTTP status that fits. Its errors wrap one of these, unless
// the log cannot be read. Only after ErrUnknownOutcome may the rows have been added.
var (
	ErrBadRequest     = errors.New("the request is malformed")             // 400
	ErrTooLarge       = errors.New("the request is too large")             // 413
	ErrKeyReused      = errors.New("the key was used for another request") // 422
	ErrUnavailable    = errors.New("the table takes no rows just now")     // 503
	ErrUnknownOutcome = errors.New("the outcome is unknown")               // 503
	ErrNoRoom         = errors.New("there is no room for the rows")        // 507
)

// refusal is an error of some kind, with a message that stands alone.
type refusal struct {
	error
	kind error
}

func (r refusal) Unwrap() []error { return []error{r.kind, r.error} }

func refuse(kind error, message string, arguments ...any) error {
	return refusal{fmt.Errorf(message, arguments...), kind}
}

// Request is rows for an http table. Post does not keep Body.
type Request struct {
	Body []byte
	// Key, if not empty, makes a repeat of the request add nothing.
	ContentType, Key string
}

// Receipt says that so many rows are durable.
type Receipt struct {
	Rows int64
	// Duplicate says that an earlier request added them.
	Duplicate bool
}

// commit is a request on its way into the log.
type commit struct {
	records []*record
	values  [][]byte
	rows    int64
	// bytes is what it adds to the log.
	bytes int
	claim *claim
	// began is by the clock, which arrived may be ahead of.
	began, arrived batch.Time
	done           chan error
}

// Post adds the rows of a request, all or none, and returns once they are
// durable. t is the table's present definition.
func (in *Input) Post(ctx context.Context, t *Table, request Request) (Receipt, error) {
	switch {
	case len(request.Body) > mostBodyBytes:
		return Receipt{}, refuse(ErrTooLarge, "the request is larger than the limit of %d MB; send its rows in several", mostBodyBytes>>20)
	case len(request.Key) > mostKeyBytes:
		return Receipt{}, refuse(ErrBadRequest, "the Idempotency-Key is longer than the limit of %d bytes", mostKeyBytes)
	}
	c := &commit{done: make(chan error, 1)}
	if request.Key != "" {
		var earlier Receipt
		var err error
		if c.claim, earlier, err = in.claimKey(ctx, request); c.claim == nil {
			return earlier, err
		}
	}
	err := c.frame(t, request)
	if err == nil {
		err = in.submit(t, c)
	}
	if err != nil {
		in.release(c.claim)
		return Receipt{}, err
	}
	select {
	case err = <-c.done:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		return Receipt{}, in.unknown(err)
	}
	return Receipt{Rows: c.rows}, nil
}

func (in *Input) unknown(why error) error {
	return refuse(ErrUnknownOutcome, "it is unknown whether table %s has the rows: %w; retry with the same Idempotency-Key", in.name, why)
}

func (in *Input) unavailable(why error) error {
	return refuse(ErrUnavailable, "table %s takes no rows just now: %w; try again shortly", in.name, why)
}

// formatFor lets a request choose its format only if the table has not. Types that
// clients send without being asked, such as that of a form, choose nothing.
func (t *Table) formatFor(contentType string) (decode.Format, error) {
	media, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	var named decode.Format
	switch media = strings.TrimSpace(media); media {
	case "text/csv":
		named = decode.CSV
	case "application/json", "application/x-ndjson", "application/jsonl":
		named = decode.JSON
	}
	switch declared := t.spec.Format; {
	case declared == decode.ByExtension:
		return max(named, decode.JSON), nil
	case declared == decode.Text || named == decode.ByExtension || named == declared:
		return declared, nil
	}
	return 0, refuse(ErrBadRequest, "the Content-Type %s is not the format of table %s; send that format, or leave format out of CREATE TABLE", media, t.name)
}

func (c *commit) frame(t *Table, request Request) error {
	format, err := t.formatFor(request.ContentType)
	if err != nil {
		return err
	}
	runs, err := decode.FrameBody("request", &t.spec, format, request.Body, !t.traits.SkipFaults)
	if errors.Is(err, decode.ErrTooLong) {
		return refusal{err, ErrTooLarge}
	} else if err != nil {
		return refusal{err, ErrBadRequest}
	}
	if body := bytes.TrimSpace(request.Body); len(runs) == 0 && format == decode.CSV && len(body) > 0 && !bytes.ContainsAny(request.Body, "\r\n") {
		return refuse(ErrBadRequest, "the request is one line, which is its header, and has no rows; curl's -d drops line ends, so use --data-binary")
	}
	c.add(runs)
	return nil
}

func (c *commit) add(runs []decode.Run) {
	for _, run := range runs {
		value := run.Append([]byte{logVersion})
		c.records, c.values = append(c.records, &record{Run: run}), append(c.values, value)
		c.rows, c.bytes = c.rows+int64(run.Rows()), c.bytes+len(value)+recordBytes
	}
}

// submit hands a commit to the shard, unless it must be refused.
func (in *Input) submit(t *Table, c *commit) error {
	if err := in.shard.Room(); errors.Is(err, shard.ErrClosed) {
		return in.unavailable(err)
	} else if err != nil {
		return refuse(ErrNoRoom, "table %s takes no rows: %w", in.name, err)
	}
	trouble := in.shard.Trouble()
	in.ordering.Lock()
	defer in.ordering.Unlock()
	in.mutex.Lock()
	in.retention, c.began = t.retention, in.clock()
	err := in.admit(c, trouble)
	var writes shard.Batch
	if err == nil {
		writes = in.stamp(c)
	}
	in.mutex.Unlock()
	if err == nil {
		in.shard.Commit(writes, func(err error) { in.finish(c, err) })
	}
	return err
}

// admit says why a commit cannot be made. The caller holds the mutex.
func (in *Input) admit(c *commit, trouble error) error {
	size, limit := int64(c.bytes), in.retention.bytes
	waiting := len(in.underWay) > 0
	switch {
	case in.ended != nil:
		return in.unavailable(in.ended)
	case size > limit:
		return refuse(ErrTooLarge, "the request is larger than the retention_size of table %s; send its rows in several, or raise that", in.name)
	case waiting && trouble != nil && c.began > in.underWay[0].began.Add(patience):
		return in.unavailable(trouble)
	case waiting && in.weight+c.bytes+requestBytes > mostUnderWay:
		return in.unavailable(fmt.Errorf("%d MB are waiting to be written", in.weight>>20))
	case in.trimming.held && in.tip.bytes+size-in.trimming.heldFrom > limit:
		return refuse(ErrNoRoom, "table %s has reached its retention_size, and a query that may not shed still needs its oldest rows; "+
			"wait for the query, drop it, or raise retention_size", in.name)
	case in.trimming.failed != nil && (in.tip.bytes+size-in.tail.bytes > limit || in.receipts.tooMany()):
		return in.unreadable(in.trimming.failed)
	}
	return nil
}

// stamp gives a commit its place in the log, and returns its writes. The caller holds the mutex.
func (in *Input) stamp(c *commit) (writes shard.Batch) {
	c.arrived = max(in.floor, c.began)
	in.floor = c.arrived + 1
	if !in.exists {
		in.exists = true
		putTail(&writes, in.tail)
	}
	for i, r := range c.records {
		in.tip = boundary{in.tip.row + int64(r.Rows()), c.arrived, in.tip.bytes + int64(len(c.values[i])+recordBytes), in.tip.unused}
		r.end = in.tip
		writes.Put(r.end.key(), c.values[i])
	}
	if c.values = nil; c.claim != nil {
		in.receipts.add(&writes, c)
	}
	in.underWay, in.weight = append(in.underWay, c), in.weight+c.bytes+requestBytes
	return writes
}

// finish shows the rows of the oldest commit to readers, and answers its request.
func (in *Input) finish(c *commit, err error) {
	if err != nil {
		in.end(err)
	}
	in.mutex.Lock()
	in.underWay[0], in.underWay = nil, in.underWay[1:]
	in.weight -= c.bytes + requestBytes
	if in.ended == nil {
		for _, r := range c.records {
			in.head, in.recent, in.recentSize = r.end, append(in.recent, r), in.recentSize+r.memory()
		}
		in.forget(in.tail.row)
	}
	readers := in.readers
	in.mutex.Unlock()
	in.release(c.claim)
	wake(readers)
	c.done <- err
}
