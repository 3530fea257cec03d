package op_test

import (
	"testing"

	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query"
	"github.com/weir-stream/weir/query/op"
)

func TestAStreamCanBecomeAViewOrFeedASink(t *testing.T) {
	busy := op.From("cpu").Where("busy > 90")
	statements, err := query.Parse(busy.View("hot") + busy.Insert("alarms", "pager", "weight = 2"))
	if err != nil || len(statements) != 2 {
		t.Fatalf("got %d statements and %v", len(statements), err)
	}
	if view, insert := statements[0], statements[1]; view.Kind != plan.CreateView || view.Name != "hot" || insert.Kind != plan.CreateQuery || insert.Name != "alarms" {
		t.Errorf("got %q and %q", view.Text, insert.Text)
	}
}
