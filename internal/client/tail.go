package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

const (
	// followPatience is how long Follow tries to get its results back.
	followPatience = time.Minute
	followPause    = 100 * time.Millisecond
)

// Tail copies a query's results to w until the query or ctx ends, or the node
// goes away. The options are format, from and formula_guard.
func (c *Client) Tail(ctx context.Context, name string, options url.Values, w io.Writer) error {
	return c.resume(ctx, name, NewStream(options, w), func() {})
}

// Follow is Tail, but rides through a restart of the node, and says so.
func (c *Client) Follow(ctx context.Context, name string, options url.Values, w io.Writer, say func(news string)) error {
	stream := NewStream(options, w)
	err := c.resume(ctx, name, stream, func() {})
	for ctx.Err() == nil && stream.Next() > 0 && isInterrupted(err) {
		say(fmt.Sprintf("%v; reconnecting for up to a minute", err))
		err = c.reconnect(ctx, name, stream, say)
	}
	return cmp.Or(ctx.Err(), err)
}

func isInterrupted(err error) bool {
	_, interrupted := errors.AsType[*Interrupted](err)
	return interrupted
}

// reconnect tries until an answer begins, and returns how that ended.
func (c *Client) reconnect(ctx context.Context, name string, stream *Stream, say func(string)) error {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	patience := time.AfterFunc(followPatience, giveUp)
	defer patience.Stop()
	for {
		select {
		case <-time.After(followPause):
		case <-ctx.Done():
			return fmt.Errorf("the results did not come back within a minute: once the node at %s runs, go on with --from %d", c.address, stream.Next())
		}
		begun := false
		err := c.resume(ctx, name, stream, func() {
			if begun = patience.Stop(); begun {
				say(fmt.Sprintf("reconnected, and going on from _seq %d", stream.Next()))
			}
		})
		if refusal, refused := errors.AsType[*Error](err); begun || refused && refusal.Status != http.StatusServiceUnavailable {
			return err
		}
	}
}

func (c *Client) resume(ctx context.Context, name string, stream *Stream, begun func()) error {
	response, err := c.send(ctx, http.MethodGet, queryPath(name)+"/results?"+stream.Options().Encode(), nil, nil)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if err := stream.Begin(response.Header); err != nil {
		return err
	}
	begun()
	err = stream.Copy(response, fmt.Sprintf("the node at %s has gone away", c.address))
	return cmp.Or(ctx.Err(), err)
}
