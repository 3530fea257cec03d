package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/node/internal/rollout"
)

// manager is a node as the owner of a fleet sees it.
type manager interface {
	RollOut(ctx context.Context, sites, sql string) (client.Rollout, error)
	Rollouts() ([]client.Rollout, error)
	CancelRollout(ctx context.Context, id string) (client.Rollout, error)
}

func (s *Server) rollOut(r *http.Request) (client.Rollout, error) {
	sql, err := readText(r)
	if err != nil {
		return client.Rollout{}, err
	}
	made, err := s.backend.RollOut(r.Context(), r.URL.Query().Get("sites"), sql)
	if errors.Is(err, rollout.ErrPattern) {
		err = badRequest(err)
	}
	return made, err
}

func (s *Server) cancelRollout(r *http.Request) (client.Rollout, error) {
	cancelled, err := s.backend.CancelRollout(r.Context(), r.PathValue("id"))
	if errors.Is(err, rollout.ErrNotFound) {
		err = statusError{http.StatusNotFound, err}
	}
	return cancelled, err
}
