// Package api serves a node's HTTP API. The JSON is that of internal/client.
//
// With a token it answers those who show it. Without one it must listen on loopback,
// and answers this machine's programs. It refuses what another site's web page had a browser send.
//
// Any node answers any call. Results and posts are forwarded, one hop at most, to
// the sibling that owns the query or table, and follow it if it moves.
package api

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-stream/weir/internal/sibling"
)

var errNotReady = statusError{http.StatusServiceUnavailable, errors.New("the node is starting or stopping: try again in a moment")}

// Server answers clients. Until Ready it answers 503 to all.
type Server struct {
	forClients, forSiblings http.Server
	serving                 sync.WaitGroup
	ready                   atomic.Bool
	// posting is the bytes of the posts that are under way.
	posting atomic.Int64
	// backups counts those that are under way.
	backups atomic.Int64
	// patience is how long a request waits for a unit to have an owner that answers.
	patience time.Duration
	history  history
	// closed ends when Close is called.
	closed     context.Context
	markClosed context.CancelFunc

	access  Access
	backend Backend
	metrics http.Handler
	// siblings is nil on a node that can have none.
	siblings *http.Transport
}

// Serve starts answering on a listener, which it then owns.
func Serve(listener net.Listener, access Access) *Server {
	s := &Server{access: access, metrics: http.NotFoundHandler(), patience: 10 * time.Second}
	s.closed, s.markClosed = context.WithCancel(context.Background())
	s.serve(&s.forClients, listener, s.guard(s.routes()))
	return s
}

func (s *Server) serve(server *http.Server, listener net.Listener, handler http.Handler) {
	server.Handler, server.ReadHeaderTimeout, server.IdleTimeout = handler, 10*time.Second, time.Minute
	// The time to read a request ends with its body, and so does not bound a stream of results.
	server.ReadTimeout, server.MaxHeaderBytes = 5*time.Minute, 64<<10
	server.ErrorLog = quietLog()
	s.serving.Go(func() { _ = server.Serve(listener) }) // It returns only once closed.
}

// SetMetrics says what answers GET /metrics. It comes before Ready.
func (s *Server) SetMetrics(metrics http.Handler) { s.metrics = metrics }

// Ready lets requests through. The server then owns siblings, which may be nil.
func (s *Server) Ready(backend Backend, siblings sibling.Service) {
	if s.backend = backend; siblings != nil {
		s.siblings = siblingTransport(siblings)
		s.serve(&s.forSiblings, siblings, s.siblingRoutes())
	}
	s.serving.Go(s.keepHistory)
	s.ready.Store(true)
}

// Refuse turns new requests away, while those under way go on.
func (s *Server) Refuse() { s.ready.Store(false) }

// Close gives requests a moment to finish, and then cuts them off.
func (s *Server) Close() {
	s.markClosed()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, server := range []*http.Server{&s.forClients, &s.forSiblings} {
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	}
	if s.siblings != nil {
		s.siblings.CloseIdleConnections()
	}
	s.serving.Wait()
}
