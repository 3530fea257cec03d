package site

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

// hostPatience is how long a deployment waits to hear from hosts. One that is
// slower still gets its fragments.
const hostPatience = 3 * time.Second

// settlement is what a node makes of one deployment.
type settlement struct {
	ID      uint64 `json:"id"`
	Edition uint64 `json:"edition"`
	// Troubles are those of the new queries that it runs.
	Troubles []string `json:"troubles,omitempty"`
}

// settleSite waits until every node that is up runs its part of a deployment, so
// that rows which are posted afterwards reach its queries. It returns their troubles.
func (s *Site) settleSite(ctx context.Context, edition uint64) []string {
	const slack = 500 * time.Millisecond
	s.mu.Lock()
	siblings := s.member(s.config.Name).nodes
	request, answers, waiting := settlement{ID: s.newID(), Edition: edition}, make(chan settlement, len(siblings)), len(siblings)
	for _, p := range siblings {
		sendJSON(p.link, settleTag, request)
	}
	s.settling[request.ID] = answers
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.settling, request.ID)
	}()

	patience := time.After(hostPatience + slack)
	troubles := s.settle(ctx, edition)
	for range waiting {
		select {
		case answer := <-answers:
			troubles = append(troubles, answer.Troubles...)
		case <-patience:
			return append(troubles, "a node of this site did not answer in time, so its queries may start later")
		}
	}
	return troubles
}

// takeSettlement takes a sibling's question or its answer. The caller holds s.mu.
func (s *Site) takeSettlement(p *peer, tag byte, body []byte) error {
	var message settlement
	if err := json.Unmarshal(body, &message); err != nil || p.site != s.config.Name || s.ctx.Err() != nil {
		return err
	}
	if tag == settledTag {
		select {
		case s.settling[message.ID] <- message:
		default:
		}
		return nil
	}
	go func() {
		message.Troubles = s.settle(s.ctx, message.Edition)
		sendJSON(p.link, settledTag, message)
	}()
	return nil
}

// settle waits until this node runs its part of a deployment, and its hosts have answered.
func (s *Site) settle(ctx context.Context, edition uint64) []string {
	ctx, cancel := context.WithTimeout(ctx, hostPatience)
	defer cancel()
	_ = s.Sync(ctx) // The catalog is followed anyway, if less promptly.
	for pause := time.Millisecond; ; pause = min(2*pause, 25*time.Millisecond) {
		if troubles, settled := s.troublesOf(edition); settled || ctx.Err() != nil {
			return troubles
		}
		time.Sleep(pause)
	}
}

func (s *Site) troublesOf(edition uint64) (troubles []string, settled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	settled = s.edition >= edition
	for key, def := range s.defined {
		if def.Edition != edition || def.ID == 0 {
			continue
		}
		role, known := s.config.Keeper.Role(def.unit())
		switch q := s.homed[key.name]; {
		case known && role.Owner != s.config.NodeID:
		case key.kind == tableKind:
			settled = settled && (s.held[def.ID] != nil || def.broken != nil)
		case q == nil || !q.launched:
			settled = false
		default:
			var waiting bool
			troubles, waiting = q.troubles(troubles)
			settled = settled && !waiting
		}
	}
	return troubles, settled
}

// troubles appends what a deployment should warn of, and reports whether a host has yet to answer.
func (q *homedQuery) troubles(to []string) (_ []string, waiting bool) {
	const lower = ", so results will have a lower _sic"
	if q.failure != nil {
		to = append(to, fmt.Sprintf("%s has failed: %v", q.name, q.failure))
	}
	for _, src := range q.sources {
		switch {
		case src.trouble != "":
			to = append(to, src.trouble+lower)
		case q.over:
		case src.awaited:
			to, waiting = append(to, awaiting(src.Site)+lower), true
		case src.edge != nil && !src.edge.answered.Load():
			to, waiting = append(to, src.Site+" has not yet answered, so queries may miss its first rows"), true
		}
	}
	return to, waiting
}
