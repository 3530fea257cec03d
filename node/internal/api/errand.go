package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/node/internal/site"
)

const (
	retryEvery = 25 * time.Millisecond
	watchEvery = 100 * time.Millisecond
)

// isMoving reports whether err may pass once the unit has an owner that answers.
func isMoving(err error) bool {
	return errors.Is(err, client.ErrMoving) || errors.Is(err, shard.ErrClosed) || is[*client.Interrupted](err)
}

// errand is a request that only the owner of a query or table can serve.
type errand struct {
	kind, name string
	owner      func(name string) (string, error)
	here       func(ctx context.Context) error
	there      func(ctx context.Context, node string) error
	// served, if set, reports whether the last attempt did its job for a while, which renews patience.
	served func() bool
}

// route takes an errand to its owner, and again while that is changing.
func (s *Server) route(r *http.Request, e errand) error {
	ctx := r.Context()
	if isForwarded(ctx) {
		return s.serveForwarded(ctx, e)
	}
	deadline, synced := time.Now().Add(s.patience), false
	for {
		node, err := e.owner(e.name)
		if err == nil && node == "" {
			err = e.here(ctx)
		} else if err == nil {
			err = s.whileOwner(ctx, e, node)
		}
		if is[*site.NotFoundError](err) && !synced {
			s.sync(ctx)
			synced = true
			continue
		}
		if e.served != nil && e.served() {
			deadline = time.Now().Add(s.patience)
		}
		switch {
		case !isMoving(err) || is[statusError](err):
			return err
		case !s.ready.Load():
			return errNotReady
		case time.Now().After(deadline):
			return fmt.Errorf("no node has had %s %s ready for %s, and `weir nodes` shows which are up: %w", e.kind, e.name, s.patience, err)
		}
		select {
		case <-time.After(retryEvery):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// serveForwarded neither waits nor forwards: the node that asks does, once their catalogs agree.
func (s *Server) serveForwarded(ctx context.Context, e errand) error {
	node, err := e.owner(e.name)
	if err == nil && node != "" {
		err = client.ErrMoving
	} else if err == nil {
		err = e.here(ctx)
	}
	if isMoving(err) || is[*site.NotFoundError](err) {
		return statusError{http.StatusMisdirectedRequest, err}
	}
	return err
}

// whileOwner gives an errand up as soon as node no longer owns its unit, since a node that is paused never answers.
func (s *Server) whileOwner(ctx context.Context, e errand, node string) error {
	ctx, cancel := context.WithCancel(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		for tick := time.Tick(watchEvery); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				if now, err := e.owner(e.name); err != nil || now != node || !s.ready.Load() {
					cancel()
				}
			}
		}
	}()
	defer func() {
		cancel()
		<-watched
	}()
	return e.there(ctx, node)
}
