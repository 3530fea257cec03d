// Package planner turns a parsed query into fragments and a home.
package planner

import (
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/sql"
)

// Plan plans the query of a statement.
func Plan(s *sql.Statement, _ plan.Catalog) (*plan.Query, error) {
	return nil, sql.Errorf(s.Name.At, "queries cannot be planned by this build")
}
