package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/client"
)

// ErrBadDecision is the Backend's error for a decision that means nothing.
var ErrBadDecision = fmt.Errorf(`"action" must be approve, block, unblock or remove, and only remove takes "invited", which is %s or %s`,
	client.KeepInvited, client.RemoveInvited)

// membership is the part of a Backend that changes whom its site deals with.
type membership interface {
	Invite(ctx context.Context, wanted client.Invitation) (token string, err error)
	Decide(ctx context.Context, site string, d client.Decision) error
	Leave(ctx context.Context) (client.Departure, error)
}

func (s *Server) invite(r *http.Request) (client.Invitation, error) {
	invitation, err := readJSON[client.Invitation](r)
	if err == nil && invitation.Node {
		// The node may become a voter, and voters hold the key.
		err = s.mayHaveKey(r)
	}
	if err == nil {
		invitation.Token, err = s.backend.Invite(r.Context(), invitation)
	}
	return invitation, err
}

func (s *Server) decide(r *http.Request) (client.Decision, error) {
	decision, err := readJSON[client.Decision](r)
	if err != nil {
		return decision, err
	}
	name := r.PathValue("name")
	switch err = s.backend.Decide(r.Context(), name, decision); {
	case errors.Is(err, ErrBadDecision):
		err = badRequest(err)
	case err != nil && !slices.ContainsFunc(s.backend.Sites(), func(listed client.Site) bool { return strings.EqualFold(listed.Name, name) }):
		err = statusError{http.StatusNotFound, err}
	}
	return decision, err
}

func (s *Server) leave(r *http.Request) (client.Departure, error) {
	return s.backend.Leave(r.Context())
}
