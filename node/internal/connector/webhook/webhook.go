// Package webhook sends a sink's rows to a URL, one request for each parcel.
//
// A parcel's request always has the same body and the same Idempotency-Key, so
// a receiver that remembers keys gets each row once, and any other at least once.
package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/node/internal/connector/remote"
)

const (
	mostRedirects   = 3
	mostAnswerBytes = 64 << 10
	// longestPause is the most that Retry-After can ask for.
	longestPause = 10 * time.Minute
)

// Config says where and how to send.
type Config struct {
	URL     *url.URL
	Method  string
	Headers http.Header
	// Array puts JSON rows in an array, instead of one on each line.
	Array   bool
	Timeout time.Duration
	TLS     remote.TLS
}

type target struct {
	Config
	contentType string
	header      []byte
	lines       *remote.Lines
	client      *http.Client
}

// New returns a target that has sent nothing.
func New(config Config, encoding remote.Encoding) remote.Target {
	t := &target{Config: config, contentType: "application/x-ndjson", header: encoding.Header(), lines: encoding.NewLines()}
	if encoding.Style == format.CSV {
		t.contentType = "text/csv"
	} else if config.Array {
		t.contentType = "application/json"
	}
	return t
}

func (t *target) Add(b *batch.Batch, row int) int {
	t.lines.Add(b.Columns, row)
	return len(t.lines.Data)
}

func (t *target) Clear() { t.lines.Clear() }

func (t *target) Connect(context.Context, string) (err error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: mostAnswerBytes}
	if t.TLS != nil {
		if transport.TLSClientConfig, err = t.TLS(); err != nil {
			return err
		}
	}
	t.client = &http.Client{Transport: transport, Timeout: t.Timeout, CheckRedirect: t.checkRedirect}
	return nil
}

// checkRedirect follows only those that keep the rows, and keep them and the headers at the same server.
func (t *target) checkRedirect(next *http.Request, earlier []*http.Request) error {
	if len(earlier) > mostRedirects || next.Method != t.Method || next.URL.Scheme != t.URL.Scheme || !strings.EqualFold(next.URL.Host, t.URL.Host) {
		return http.ErrUseLastResponse
	}
	return nil
}

func (t *target) Disconnect() {
	if t.client != nil {
		t.client.CloseIdleConnections()
	}
}

// body is new memory, since a transport may read it after its request has ended.
func (t *target) body() []byte {
	body := append(make([]byte, 0, len(t.header)+len(t.lines.Data)+1), t.header...)
	if !t.Array {
		return append(body, t.lines.Data...)
	}
	for i := range t.lines.Len() {
		body = append(append(body, ','), t.lines.Message(i)...)
	}
	body[0] = '['
	return append(body, ']')
}

func (t *target) Send(ctx context.Context, p remote.Parcel) error {
	request, err := http.NewRequestWithContext(ctx, t.Method, t.URL.String(), bytes.NewReader(t.body()))
	if err != nil {
		return remote.SetupError{Err: withoutURL(err)}
	}
	request.Header.Set("Content-Type", t.contentType)
	request.Header.Set("User-Agent", "weir")
	maps.Copy(request.Header, t.Headers)
	request.Header.Set(client.SinkHeader, "1")
	request.Header.Set(client.KeyHeader, fmt.Sprintf("%s-%d-%d", p.Stream, p.First, p.Last))
	response, err := t.client.Do(request)
	if err != nil {
		return remote.Unreached(t.URL.Host, withoutURL(err), "that url says whether it has TLS")
	}
	defer func() { _ = response.Body.Close() }()
	// The status is the answer, even if the rest is lost.
	answer, _ := io.ReadAll(io.LimitReader(response.Body, mostAnswerBytes))
	status := response.StatusCode
	if status/100 == 2 {
		return nil
	}
	err = fmt.Errorf("%s answered %d %s", t.URL.Host, status, http.StatusText(status))
	if text := strings.TrimSpace(string(answer)); text != "" && status/100 != 3 {
		err = fmt.Errorf("%w: %s", err, format.Quote(text))
	}
	switch status {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooEarly, http.StatusTooManyRequests:
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusProxyAuthRequired,
		http.StatusUnsupportedMediaType, http.StatusNotImplemented, http.StatusHTTPVersionNotSupported:
		return remote.SetupError{Err: err}
	case http.StatusRequestEntityTooLarge:
		return remote.SetupError{Err: fmt.Errorf("%w; lower batch_rows, or raise the receiver's limit", err)}
	default:
		if status/100 == 4 {
			return p.Refuse(0, t.lines.Len(), err)
		} else if status/100 != 5 {
			return remote.SetupError{Err: fmt.Errorf("%w, and only a 307 or 308 to the same server is followed; set url to the final address", err)}
		}
	}
	return remote.BusyError{Err: err, Pause: retryAfter(response.Header.Get("Retry-After"), time.Now())}
}

// withoutURL leaves out the path and the query, which are often secrets.
func withoutURL(err error) error {
	if wrapper, found := errors.AsType[*url.Error](err); found {
		return wrapper.Err
	}
	return err
}

// retryAfter reads seconds or a date, and gives 0 for anything else.
func retryAfter(value string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil {
		return time.Duration(min(seconds, uint64(longestPause/time.Second))) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(max(at.Sub(now), 0), longestPause)
	}
	return 0
}
