package node

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/url"
	"strconv"
)

var errClosed = errors.New("the node has been closed")

// causeOf replaces what the client says of a call that was cut off, which is about addresses and flags.
func (n *Node) causeOf(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case n.closed.Load():
		return errClosed
	}
	return err
}

// Deploy applies statements at the node's site, all or none, as `weir deploy` does.
func (n *Node) Deploy(ctx context.Context, sql string) error {
	if n.closed.Load() {
		return errClosed
	}
	scripts, err := withModules(ctx, n.site, []Script{{Text: sql}})
	if err == nil {
		_, err = n.client.Deploy(ctx, scripts[0].Text)
	}
	return n.causeOf(ctx, err)
}

// Post sends rows, in the table's format, to an http table of the node's site. When
// it returns nil, they are on disk or counted as shed. With a key that is not
// empty, it is safe to send the same rows again after any error.
func (n *Node) Post(ctx context.Context, table, key string, rows []byte) error {
	_, err := n.client.Post(ctx, table, key, rows)
	return n.causeOf(ctx, err)
}

// Results gives the results of a query of the node's site, from a _seq on, or from
// the oldest that is kept if that is 0. They end when the query finishes, or with an
// error if it fails or is dropped, if a row does not fit a Row, or if ctx or the node ends.
//
// A struct reads the columns as an operator's In does, so an operator's Out will do, and
// the fields SIC and Seq read _sic and _seq. A struct with a json tag or an UnmarshalJSON
// method, and any other type, gets the object that `weir tail` prints from encoding/json.
func Results[Row any](ctx context.Context, n *Node, query string, from int64) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		r, w := io.Pipe()
		done := make(chan struct{})
		go func() {
			defer close(done)
			w.CloseWithError(n.causeOf(ctx, n.client.Tail(ctx, query, url.Values{"from": {strconv.FormatInt(from, 10)}}, w)))
		}()
		defer func() {
			cancel()
			_ = r.Close() // It never fails.
			<-done
		}()
		for next := rowReader[Row](json.NewDecoder(r)); ; {
			if row, err := next(); errors.Is(err, io.EOF) || !yield(row, err) || err != nil {
				return
			}
		}
	}
}
