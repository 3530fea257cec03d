package expr

import "github.com/weir-stream/weir/internal/plan"

func rewrite(name string, args []plan.Expr) (string, []plan.Expr, error) { return name, args, nil }

func rewrittenNames() []string { return nil }

const utc = "UTC"
