package site

import (
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/node/internal/replica"
)

// role says which node has a table or query, and reports whether that is this one.
func (s *Site) role(def *definition) (role replica.Role, here bool) {
	if s.config.Keeper == nil {
		return role, true
	}
	role, _ = s.config.Keeper.Role(def.unit())
	return role, role.Shard != nil
}

// OwnerOfQuery returns the node that runs a query, or "" if that is this one.
func (s *Site) OwnerOfQuery(name string) (node string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.homed[fold(name)]
	return s.owner(queryKind, name, q != nil && q.launched)
}

// OwnerOfTable returns the node that reads a table, or "" if that is this one.
func (s *Site) OwnerOfTable(name string) (node string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	def := s.defined.get(tableKind, name)
	return s.owner(tableKind, name, def != nil && s.held[def.ID] != nil)
}

// obstacle is why a table or query cannot run for now. It is worth waiting out, as a move is.
type obstacle struct{ error }

func (obstacle) Is(target error) bool { return target == client.ErrMoving }
func (o obstacle) Unwrap() error      { return o.error }

func (s *Site) owner(k kind, name string, ready bool) (node string, err error) {
	def := s.defined.get(k, name)
	if def == nil {
		return "", s.defined.notFound(k, name)
	}
	switch role, here := s.role(def); {
	case here && ready, def.ID == 0:
		return "", nil
	case role.Err != nil:
		return "", obstacle{role.Err}
	case role.Owner == "" || role.Owner == s.config.NodeID:
		return "", client.ErrMoving
	default:
		return role.Owner, nil
	}
}
