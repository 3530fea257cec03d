package api

import (
	_ "embed"
	"fmt"
	"net/http"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/node/internal/console"
)

//go:embed openapi.yaml
var openAPI []byte

// routes are all that clients can call. openapi.yaml describes each but the console's.
func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ready") })
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) { s.metrics.ServeHTTP(w, r) })
	mux.Handle("GET /v1/node", listing(func() client.Self { return s.backend.Self() }))
	mux.Handle("PATCH /v1/node", answer(s.configure))
	mux.Handle("GET /v1/nodes", s.synced(listing(s.nodes)))
	mux.Handle("DELETE /v1/nodes/{id}", s.synced(answer(s.removeNode)))
	mux.Handle("GET /v1/scaling", s.synced(answer(func(*http.Request) (client.Scaling, error) { return s.backend.Scaling() })))
	mux.Handle("GET /v1/policy", s.synced(listing(s.policy)))
	mux.Handle("PATCH /v1/policy", s.synced(answer(s.setPolicy)))
	mux.Handle("GET /v1/guests", answer(s.guests))
	mux.Handle("GET /v1/guests/log", answer(s.guestLog))
	mux.Handle("GET /v1/sites", s.synced(listing(func() []client.Site { return s.backend.Sites() })))
	mux.Handle("POST /v1/sites/{name}", answer(s.decide))
	mux.Handle("POST /v1/leave", answer(s.leave))
	mux.Handle("GET /v1/tables", s.synced(listing(func() []client.Table { return s.backend.Tables() })))
	mux.Handle("POST /v1/tables/{name}", answer(s.post))
	mux.Handle("GET /v1/functions", s.synced(listing(s.functions)))
	mux.Handle("POST /v1/modules", answer(s.addModule))
	mux.Handle("GET /v1/queries", s.synced(answer(s.queries)))
	mux.Handle("DELETE /v1/queries/{name}", s.synced(answer(s.drop)))
	mux.Handle("GET /v1/queries/{name}/plan", s.synced(answer(s.explainQuery)))
	mux.HandleFunc("GET /v1/queries/{name}/results", s.tail)
	mux.HandleFunc("GET /v1/queries/{name}/events", s.events)
	mux.Handle("GET /v1/queries/{name}/history", answer(s.queryHistory))
	mux.Handle("POST /v1/deployments", s.synced(answer(s.deploy)))
	mux.Handle("POST /v1/explanations", s.synced(answer(s.explain)))
	mux.Handle("POST /v1/invitations", answer(s.invite))
	mux.Handle("GET /v1/rollouts", s.synced(answer(func(*http.Request) ([]client.Rollout, error) { return s.backend.Rollouts() })))
	mux.Handle("POST /v1/rollouts", answer(s.rollOut))
	mux.Handle("DELETE /v1/rollouts/{id}", answer(s.cancelRollout))
	mux.HandleFunc("GET /v1/backup", s.backup)
	mux.HandleFunc("GET /v1/openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(openAPI) // The client has gone.
	})
	console.Route(mux)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, http.StatusNotFound, fmt.Errorf("there is no route %s %q", r.Method, r.URL.Path))
	})
	return mux
}
