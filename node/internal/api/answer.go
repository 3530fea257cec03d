package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/node/internal/connector"
	"github.com/weir-stream/weir/node/internal/site"
	"github.com/weir-stream/weir/query"
)

const maxBodyBytes = 16 << 20

var errTooLarge = statusError{http.StatusRequestEntityTooLarge, fmt.Errorf("the request is larger than the limit of %d MiB: split it", maxBodyBytes>>20)}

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
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute)) // The write fails too.
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The client has gone.
}

func refuse(w http.ResponseWriter, status int, err error) {
	body := client.Error{Message: err.Error()}
	if fault, isSQL := errors.AsType[*query.Error](err); isSQL {
		body.Line, body.Column = fault.Line, fault.Column
	}
	if wanted, found := errors.AsType[passError](err); found {
		w.Header().Set(client.PassFileHeader, url.PathEscape(wanted.file))
	}
	if status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	reply(w, status, body)
}

// statusError is an error that knows its HTTP status.
type statusError struct {
	status int
	error
}

func (e statusError) Unwrap() error { return e.error }

// badRequest is for a request that is wrong whatever the node's state.
func badRequest(err error) error { return statusError{http.StatusBadRequest, err} }

func is[E error](err error) bool {
	_, found := errors.AsType[E](err)
	return found
}

func statusOf(err error) int {
	if known, found := errors.AsType[statusError](err); found {
		return known.status
	}
	if forwarded, found := errors.AsType[*client.Error](err); found {
		return forwarded.Status
	}
	switch {
	case is[*query.Error](err), errors.Is(err, connector.ErrBadRequest), errors.Is(err, federation.ErrBadInvitation):
		return http.StatusBadRequest
	case is[*site.NotFoundError](err):
		return http.StatusNotFound
	case errors.Is(err, connector.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, connector.ErrNoRoom):
		return http.StatusInsufficientStorage
	case isMoving(err), errors.Is(err, connector.ErrUnavailable), errors.Is(err, connector.ErrUnknownOutcome), errors.Is(err, context.DeadlineExceeded):
		return http.StatusServiceUnavailable
	case errors.Is(err, shard.ErrFull):
		return http.StatusInsufficientStorage
	case errors.Is(err, shard.ErrDamaged):
		return http.StatusInternalServerError
	default:
		return http.StatusUnprocessableEntity
	}
}

func readText(r *http.Request) (string, error) {
	body, err := io.ReadAll(r.Body)
	if is[*http.MaxBytesError](err) {
		return "", errTooLarge
	}
	return string(body), err
}

func readJSON[T any](r *http.Request) (body T, err error) {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		return body, badRequest(fmt.Errorf("the request is not the JSON that %s takes: %w", r.URL.Path, err))
	}
	return body, nil
}
