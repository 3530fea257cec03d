package site

import (
	"context"
	"errors"

	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/node/internal/connector"
	"github.com/weir-stream/weir/query"
	"github.com/weir-stream/weir/storage"
)

// ParseForManager reads the statements of a rollout, and refuses the kinds that a managing site may not use.
func ParseForManager(sql string) ([]query.Statement, error) {
	statements, err := query.Parse(sql)
	if err == nil && len(statements) == 0 {
		err = ErrNoStatements
	}
	for i, s := range statements {
		switch s.Kind {
		case plan.CreateTable, plan.CreateView, plan.CreateQuery, plan.BareQuery:
		case plan.DropTable, plan.DropView, plan.DropQuery:
			// A site that came late may never have had it.
			statements[i].IfExists = true
		default:
			return nil, s.Blame(errors.New("a rollout can create and drop only tables, views and queries: deploy this statement at each site"))
		}
	}
	return statements, err
}

// DeployForManager applies the managing site's statements, all or none, and stores what record
// returns in the same write. It gives record the error that refused them, if any. Its own
// error says that nothing is known to be stored.
func (s *Site) DeployForManager(ctx context.Context, sql string, record func(refusal error) []storage.Change) error {
	var refusal error
	_, err := s.deploy(ctx, "roll out", func(d *draft) error {
		d.forManager = true
		if refusal = d.applyForManager(sql); refusal == nil {
			d.also = record(nil)
		}
		return refusal
	})
	if refusal != nil {
		return s.config.Catalog.Apply(ctx, record(refusal)...)
	}
	return err
}

func (d *draft) applyForManager(sql string) error {
	statements, err := ParseForManager(sql)
	if err != nil {
		return err
	}
	return d.applyParsed([]Script{{}}, [][]query.Statement{statements})
}

// env returns what the draft's statements may touch.
func (d *draft) env() connector.Env {
	env := d.site.config.Files
	env.ForManager = d.forManager
	return env
}

// callHomes keeps links to the sites that have fragments here, which must be able to
// end them. A managed site would otherwise wait for them to dial. The caller holds s.mu.
func (s *Site) callHomes() {
	for name, m := range s.members {
		if m.guests > 0 && len(m.nodes) == 0 {
			s.federation.Want(name)
		}
	}
}
