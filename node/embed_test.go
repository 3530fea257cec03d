package node_test

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/node"
	"github.com/weir-stream/weir/query/op"
)

func init() {
	op.Register("running_total", op.Keyed[struct{ Amount int }, struct{ Total int }, int]{
		Process: func(e struct{ Amount int }, out *op.Collector[struct{ Total int }], total *int) {
			*total += 100 / e.Amount
			out.Emit(struct{ Total int }{*total})
		},
	})
}

func TestAProgramEmbedsANode(t *testing.T) {
	ctx := t.Context()
	n, err := node.Start(ctx, node.Config{
		Data: t.TempDir(), Files: t.TempDir(), Site: "oslo", Listen: "127.0.0.1:0", API: "127.0.0.1:0",
		Access: node.Access{APIToken: strings.Repeat("secret", 6)},
	})
	testenv.Must(t, err)
	defer func() { testenv.Must(t, n.Close()) }()
	if err := n.Deploy(ctx, "CREATE QUERY q AS SELECT * FROM running_totl(x)"); err == nil || !strings.Contains(err.Error(), `"running_total"`) {
		t.Errorf("a misspelled operator gives %v", err)
	}
	testenv.Must(t, n.Deploy(ctx, "CREATE TABLE payments (account VARCHAR, amount BIGINT) WITH (connector = 'http');"+
		op.From("payments").PartitionBy("account").Process("running_total").Query("totals")))
	testenv.Must(t, n.Post(ctx, "payments", "", []byte(`{"account":"a","amount":1}`+"\n"+`{"account":"b","amount":2}`+"\n"+`{"account":"a","amount":4}`)))

	type total struct {
		Account string
		Total   int
		Seq     int64 `json:"_seq"`
	}
	want := []total{{"a", 100, 1}, {"b", 50, 2}, {"a", 125, 3}}
	for row, err := range node.Results[total](ctx, n, "totals", 0) {
		if testenv.Must(t, err); row != want[0] {
			t.Fatalf("got %v, want %v", row, want[0])
		}
		if want = want[1:]; len(want) == 0 {
			break
		}
	}
	for row, err := range node.Results[struct{ Total, Seq int }](ctx, n, "totals", 3) {
		if err != nil || row.Total != 125 || row.Seq != 3 {
			t.Errorf("a struct with no tags gets %+v and %v", row, err)
		}
		break
	}
	testenv.Must(t, n.Post(ctx, "payments", "", []byte(`{"account":"c","amount":0}`)))
	var failure error
	for _, failure = range node.Results[total](ctx, n, "totals", 4) {
		t.Log(failure)
	}
	if len(want) > 0 || failure == nil || !strings.Contains(failure.Error(), "divide by zero") {
		t.Errorf("%v did not come, and the results ended with %v", want, failure)
	}

	late, cancel := context.WithTimeout(ctx, 0)
	defer cancel()
	if err := n.Post(late, "payments", "", nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("after its deadline, a post gives %v", err)
	}
	testenv.Must(t, n.Close())
	if err := n.Post(ctx, "payments", "", nil); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("a closed node gives %v", err)
	}
}

func TestWrongSettingsAreRefusedBeforeAnythingIsMade(t *testing.T) {
	for _, config := range []node.Config{
		{CPU: -1}, {CPU: math.NaN()}, {Memory: -1}, {Floor: new(2.0)}, {Backlog: new(int64(-1))}, {Shedder: "fare"},
		{Placement: node.Placement{Tier: "fog"}}, {Placement: node.Placement{Watts: new(-1.0)}},
	} {
		config.Data, config.Listen, config.API = filepath.Join(t.TempDir(), "data"), "127.0.0.1:0", "127.0.0.1:0"
		_, err := node.Start(t.Context(), config)
		if _, missing := os.Stat(config.Data); !errors.Is(err, node.ErrConfig) || missing == nil {
			t.Errorf("%+v gives %v", config, err)
		}
	}
}

func TestAJobNeedsOnlyScripts(t *testing.T) {
	job := node.Job{Scripts: []node.Script{{Text: "CREATE TABLE t (n BIGINT) WITH (connector = 'generator', rows = 3); CREATE QUERY q AS SELECT n FROM t"}}}
	testenv.Must(t, node.Run(t.Context(), job))
	if plans, err := node.Explain(t.Context(), job); err != nil || !strings.HasPrefix(string(plans), `[{"name":"q",`) {
		t.Errorf("it is explained as %s (%v)", plans, err)
	}
}

func TestCSVHasAHeaderWithoutRows(t *testing.T) {
	for input, patience := range map[string]time.Duration{"rows = 3": time.Hour, "rate = 10": 100 * time.Millisecond} {
		var printed strings.Builder
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		err := node.Run(ctx, node.Job{Format: "csv", Stdout: &printed, Scripts: []node.Script{{
			Text: "CREATE TABLE t (n BIGINT) WITH (connector = 'generator', " + input + "); SELECT n FROM t WHERE n <> n",
		}}})
		if cancel(); err != nil || printed.String() != "n,_sic\n" {
			t.Errorf("with %s it prints %q (%v)", input, printed.String(), err)
		}
	}
}
