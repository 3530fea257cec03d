// Package api serves a node's HTTP API. The JSON is that of internal/client.
//
// It has no authentication, so it listens only on loopback, and refuses requests
// that a web page could have had a browser send.
package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/node/internal/site"
	"github.com/weir-stream/weir/query"
)

const maxBodyBytes = 16 << 20

// Server answers clients. Until Ready it answers 503 to all.
type Server struct {
	http   http.Server
	served chan struct{}
	ready  atomic.Bool

	site       *site.Site
	federation *federation.Federation
}

// Serve starts answering on a listener, which it then owns.
func Serve(listener net.Listener) *Server {
	s := &Server{served: make(chan struct{})}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ready") })
	mux.Handle("GET /v1/node", listing(func() client.Self { return s.site.Self() }))
	mux.Handle("PATCH /v1/node", answer(s.configure))
	mux.Handle("GET /v1/sites", listing(func() []client.Site { return s.site.Sites() }))
	mux.Handle("GET /v1/tables", listing(func() []client.Table { return s.site.Tables() }))
	mux.Handle("GET /v1/queries", listing(func() []client.Query { return s.site.Queries() }))
	mux.Handle("DELETE /v1/queries/{name}", answer(s.drop))
	mux.Handle("GET /v1/queries/{name}/plan", answer(s.explainQuery))
	mux.HandleFunc("GET /v1/queries/{name}/results", s.tail)
	mux.Handle("POST /v1/deployments", answer(s.deploy))
	mux.Handle("POST /v1/explanations", answer(s.explain))
	mux.Handle("POST /v1/invitations", answer(s.invite))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, http.StatusNotFound, fmt.Errorf("there is no route %s %q", r.Method, r.URL.Path))
	})
	s.http = http.Server{Handler: s.guard(mux), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	go func() {
		defer close(s.served)
		_ = s.http.Serve(listener) // It returns only once closed.
	}()
	return s
}

// Ready lets requests through.
func (s *Server) Ready(site *site.Site, f *federation.Federation) {
	s.site, s.federation = site, f
	s.ready.Store(true)
}

// Refuse turns new requests away, while those under way go on.
func (s *Server) Refuse() { s.ready.Store(false) }

// Close gives requests a moment to finish, and then cuts them off.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
	<-s.served
}

// IsLoopback reports whether a host, with or without a port, can only be this machine.
func IsLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = address
	}
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func (s *Server) guard(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		switch {
		case !IsLoopback(r.Host) || origins.Check(r) != nil:
			refuse(w, http.StatusForbidden, errors.New("the API answers only programs on this machine: call it as localhost or 127.0.0.1"))
		case !s.ready.Load():
			refuse(w, http.StatusServiceUnavailable, errors.New("the node is starting or stopping: try again in a moment"))
		default:
			r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
			next.ServeHTTP(w, r.WithContext(propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))))
		}
	})
}

func listing[T any](list func() T) http.Handler {
	return answer(func(*http.Request) (T, error) { return list(), nil })
}

func answer[T any](handle func(*http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := handle(r)
		if err != nil {
			refuse(w, statusOf(err), err)
			return
		}
		reply(w, http.StatusOK, body)
	})
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The client has gone.
}

func refuse(w http.ResponseWriter, status int, err error) {
	body := client.Error{Message: err.Error()}
	if fault, isSQL := errors.AsType[*query.Error](err); isSQL {
		body.Line, body.Column = fault.Line, fault.Column
	}
	reply(w, status, body)
}

// badRequest is a request that is wrong whatever the node's state.
type badRequest struct{ error }

func statusOf(err error) int {
	_, isSQL := errors.AsType[*query.Error](err)
	_, isBad := errors.AsType[badRequest](err)
	_, isAbsent := errors.AsType[*site.NotFoundError](err)
	switch {
	case isSQL, isBad:
		return http.StatusBadRequest
	case isAbsent:
		return http.StatusNotFound
	default:
		return http.StatusUnprocessableEntity
	}
}

func readText(r *http.Request) (string, error) {
	body, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return "", badRequest{fmt.Errorf("the request is larger than the limit of %d MiB: split it", maxBodyBytes>>20)}
	}
	return string(body), err
}

func readJSON[T any](r *http.Request) (body T, err error) {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		return body, badRequest{fmt.Errorf("the request is not the JSON that %s takes: %w", r.URL.Path, err)}
	}
	return body, nil
}
