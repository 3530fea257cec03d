package api

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/node/internal/connector"
)

// maxPostingBytes limits the bodies of the posts that a node holds at once.
const maxPostingBytes = 16 * maxBodyBytes

var errBusy = statusError{http.StatusServiceUnavailable,
	fmt.Errorf("the node is taking %d MiB of posts already: try again in a moment", maxPostingBytes>>20)}

// postBody gathers a body, and counts it against the server's limit.
type postBody struct {
	server *Server
	rows   bytes.Buffer
}

func (b *postBody) Write(p []byte) (int, error) {
	if b.rows.Len()+len(p) > maxBodyBytes {
		return 0, &http.MaxBytesError{Limit: maxBodyBytes}
	}
	if b.server.posting.Add(int64(len(p))) > maxPostingBytes {
		b.server.posting.Add(-int64(len(p)))
		return 0, errBusy
	}
	return b.rows.Write(p)
}

func (b *postBody) release() { b.server.posting.Add(-int64(b.rows.Len())) }

func (b *postBody) read(r *http.Request) (err error) {
	var from io.Reader = r.Body
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
	case "gzip", "x-gzip":
		from, err = gzip.NewReader(r.Body)
	default:
		return statusError{http.StatusUnsupportedMediaType, fmt.Errorf("the Content-Encoding %q is not known: use gzip, or none", encoding)}
	}
	if err == nil {
		_, err = io.Copy(b, from)
	}
	switch {
	case err == nil, is[statusError](err):
		return err
	case is[*http.MaxBytesError](err):
		return errTooLarge
	default:
		return badRequest(fmt.Errorf("cannot read the request (%w): check that it is whole, and that its Content-Encoding is right", err))
	}
}

// poster takes one post to its table's owner.
type poster struct {
	server  *Server
	table   string
	request connector.Request
	receipt client.Receipt
	// ownKey says that the key is the node's and not the client's, and doubtful
	// that an attempt may have added the rows.
	ownKey, doubtful bool
}

func (s *Server) post(r *http.Request) (client.Receipt, error) {
	body := &postBody{server: s}
	defer body.release()
	if err := body.read(r); err != nil {
		return client.Receipt{}, err
	}
	p := &poster{server: s, table: r.PathValue("name"), request: connector.Request{
		Body: body.rows.Bytes(), ContentType: r.Header.Get("Content-Type"), Key: r.Header.Get(client.KeyHeader),
	}}
	err := s.route(r, errand{kind: "table", name: p.table, owner: s.backend.OwnerOfTable, here: p.take, there: p.relay})
	if err != nil && p.doubtful && statusOf(err) == http.StatusServiceUnavailable {
		err = fmt.Errorf("%w; the table may have the rows, and only a post with an %s is safe to repeat", err, client.KeyHeader)
	}
	// To the client, the node's own retry is no duplicate.
	p.receipt.Duplicate = p.receipt.Duplicate && !p.ownKey
	return p.receipt, err
}

func (p *poster) ensureKey() {
	if p.request.Key == "" {
		p.request.Key, p.ownKey = "weir-"+rand.Text(), true
	}
}

func (p *poster) take(ctx context.Context) error {
	// A key costs a write, which is of no use where the table has nowhere to move.
	if p.request.Key == "" && len(p.server.backend.Siblings()) > 0 {
		p.ensureKey()
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	receipt, err := p.server.backend.Post(ctx, p.table, p.request)
	p.receipt = client.Receipt(receipt)
	unknown := errors.Is(err, connector.ErrUnknownOutcome)
	if p.doubtful = p.doubtful || unknown && p.ownKey; unknown && p.request.Key == "" {
		// An error with a status is final.
		return statusError{http.StatusServiceUnavailable, err}
	}
	return err
}

func (p *poster) relay(ctx context.Context, node string) (err error) {
	p.ensureKey()
	header := http.Header{client.KeyHeader: {p.request.Key}, "Content-Type": {p.request.ContentType}}
	p.receipt, err = ask[client.Receipt](ctx, p.server, node, http.MethodPost, "/v1/tables/"+url.PathEscape(p.table), header, p.request.Body)
	p.doubtful = p.doubtful || isMoving(err)
	return err
}
