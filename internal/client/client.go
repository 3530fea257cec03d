package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// callTimeout covers every call but Tail, which lasts as long as its query.
const callTimeout = 60 * time.Second

// ErrNoNode is wrapped by the error for an address at which nothing listens.
var ErrNoNode = errors.New("no node answers")

// ErrBadAddress is wrapped by the error for an address that is not HOST:PORT.
var ErrBadAddress = errors.New("not an address")

// Client calls one node. It is safe for concurrent use.
type Client struct {
	address string
	http    *http.Client
}

// New returns a client for the node at HOST:PORT.
func New(address string) *Client {
	// A transport of its own ignores proxy settings, which are never meant for a node.
	transport := &http.Transport{DialContext: (&net.Dialer{Timeout: 5 * time.Second}).DialContext}
	address = strings.TrimSuffix(strings.TrimPrefix(address, "http://"), "/")
	return &Client{address: address, http: &http.Client{Transport: transport}}
}

// AwaitReady returns when the node is ready, or after patience. If it is still
// not ready then, the next call says why.
func (c *Client) AwaitReady(ctx context.Context, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ctx.Err() == nil {
		if response, err := c.send(ctx, http.MethodGet, "/readyz", nil); err == nil {
			_ = response.Body.Close()
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// Self describes the node.
func (c *Client) Self(ctx context.Context) (Self, error) {
	return call[Self](ctx, c, http.MethodGet, "/v1/node", nil)
}

// SetShedder changes the node's policy until it is next started.
func (c *Client) SetShedder(ctx context.Context, name string) error {
	body, _ := json.Marshal(Settings{Shedder: name}) // A string always encodes.
	_, err := call[Self](ctx, c, http.MethodPatch, "/v1/node", body)
	return err
}

// Queries lists the queries whose home is the node's site.
func (c *Client) Queries(ctx context.Context) ([]Query, error) {
	return call[[]Query](ctx, c, http.MethodGet, "/v1/queries", nil)
}

// Sites lists the federation.
func (c *Client) Sites(ctx context.Context) ([]Site, error) {
	return call[[]Site](ctx, c, http.MethodGet, "/v1/sites", nil)
}

// Tables lists the tables that the site can read.
func (c *Client) Tables(ctx context.Context) ([]Table, error) {
	return call[[]Table](ctx, c, http.MethodGet, "/v1/tables", nil)
}

// Deploy applies statements, all or none.
func (c *Client) Deploy(ctx context.Context, sql string) (Deployment, error) {
	return call[Deployment](ctx, c, http.MethodPost, "/v1/deployments", []byte(sql))
}

// Explain plans statements without applying them.
func (c *Client) Explain(ctx context.Context, sql string) ([]Explanation, error) {
	return call[[]Explanation](ctx, c, http.MethodPost, "/v1/explanations", []byte(sql))
}

// ExplainQuery describes a deployed query.
func (c *Client) ExplainQuery(ctx context.Context, name string) (Explanation, error) {
	return call[Explanation](ctx, c, http.MethodGet, queryPath(name)+"/plan", nil)
}

// Drop stops a query everywhere.
func (c *Client) Drop(ctx context.Context, name string) error {
	_, err := call[Deployment](ctx, c, http.MethodDelete, queryPath(name), nil)
	return err
}

// Invite returns a token that lets this many sites join.
func (c *Client) Invite(ctx context.Context, uses int) (string, error) {
	body, _ := json.Marshal(Invitation{Uses: uses}) // A number always encodes.
	invitation, err := call[Invitation](ctx, c, http.MethodPost, "/v1/invitations", body)
	return invitation.Token, err
}

// Tail copies a query's results to w until the query or ctx ends. The options
// are format, from and formula_guard.
func (c *Client) Tail(ctx context.Context, name string, options url.Values, w io.Writer) error {
	response, err := c.send(ctx, http.MethodGet, queryPath(name)+"/results?"+options.Encode(), nil)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if _, err := io.Copy(w, response.Body); errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the node at %s has gone away: run weir tail again once it is back", c.address)
	} else if err != nil {
		return err
	}
	if reason, _ := url.QueryUnescape(response.Trailer.Get(ErrorTrailer)); reason != "" {
		return errors.New(reason)
	}
	return nil
}

func queryPath(name string) string { return "/v1/queries/" + url.PathEscape(name) }

func call[T any](ctx context.Context, c *Client, method, path string, body []byte) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var answer T
	response, err := c.send(ctx, method, path, body)
	if err != nil {
		return answer, err
	}
	defer func() { _ = response.Body.Close() }()
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return answer, c.notWeir()
	}
	return answer, nil
}

func (c *Client) send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+c.address+path, bytes.NewReader(body))
	if _, _, splitErr := net.SplitHostPort(c.address); err != nil || splitErr != nil {
		return nil, fmt.Errorf("%q is %w: give --api or WEIR_API as HOST:PORT, such as %s", c.address, ErrBadAddress, DefaultAddress)
	}
	response, err := c.http.Do(request)
	var network *net.OpError
	switch {
	case errors.Is(err, context.Canceled):
		return nil, context.Canceled
	case errors.As(err, &network) && network.Op == "dial":
		return nil, fmt.Errorf("%w at %s: start one with `weir node`, or give its address with --api or WEIR_API", ErrNoNode, c.address)
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("the node at %s did not answer within %s: check that it is not paused", c.address, callTimeout)
	case err != nil:
		return nil, c.notWeir()
	case response.StatusCode == http.StatusOK:
		return response, nil
	}
	defer func() { _ = response.Body.Close() }()
	var refusal Error
	if json.NewDecoder(response.Body).Decode(&refusal) != nil || refusal.Message == "" {
		return nil, c.notWeir()
	}
	return nil, &refusal
}

func (c *Client) notWeir() error {
	return fmt.Errorf("what answers at %s is not a weir API: give the address that the node has as --api, not as --listen", c.address)
}
