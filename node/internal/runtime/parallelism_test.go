package runtime

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
)

// deciding shows a rescaler an operator that takes a million rows in a second of
// useful time, on a site of one-core nodes, and carries out its moves at once.
type deciding struct {
	*rescaler
	keyedOperator
	t       *testing.T
	present batch.Time
	// widths are the seats of each move so far.
	widths []int
}

func newDeciding(t *testing.T, siblings int) *deciding {
	e := New(Config{Cores: 1, StateBytes: 1 << 30})
	t.Cleanup(e.Close)
	for i := range siblings {
		e.AddSibling(fmt.Sprint(i), func(...[]byte) {}).offered.set(1)
	}
	d := &deciding{t: t, rescaler: &rescaler{query: &Query{engine: e, plan: &plan.Query{Options: plan.Options{Checkpoint: batch.Second}}}}}
	d.stats = operator.KeyedStats{Kind: "join", Instances: []operator.InstanceStats{{Placement: operator.Placement{Groups: operator.AllGroups()}}}}
	d.rowsIn, d.useful = 1e6, 1
	return d
}

// offer runs surveys with a demand of so many cores, of which the operator sheds what it cannot take.
func (d *deciding) offer(cores float64, surveys int, behind bool) {
	for range surveys {
		taken := min(cores, float64(max(1, len(d.seats))))
		d.present, d.rate, d.demanded = d.present.Add(surveyPeriod), taken*1e6, cores*1e6
		d.load = queryLoad{used: d.usedAt(nil), saturated: d.usedAt(nil) > 0.6, behind: behind}
		seats, _ := d.choose(&d.keyedOperator, d.present)
		if seats == nil {
			continue
		}
		pieces := d.pieces()
		d.seats, d.widths, d.stats.Instances = seats, append(d.widths, len(seats)), nil
		for _, p := range rearranged(d.t, pieces, arrange(pieces, seats)) {
			var line operator.Line = &localLine{}
			if p.at != nil {
				line = &remoteLine{sibling: p.at}
			}
			d.stats.Instances = append(d.stats.Instances, operator.InstanceStats{Placement: operator.Placement{Groups: p.groups, Line: line}})
		}
	}
}

func (d *deciding) expect(widths string) {
	d.t.Helper()
	if got := fmt.Sprint(d.widths); got != widths {
		d.t.Fatalf("the operator moved to %s seats, and should have to %s", got, widths)
	}
}

func TestAnOperatorGrowsInOneStepAndShrinksOnceTheBacklogIsGone(t *testing.T) {
	d := newDeciding(t, 30)
	d.offer(0.1, 30, false)
	d.offer(14.9, 30, false)
	d.expect("[20]")
	d.offer(0.1, 60, true)
	d.expect("[20]")
	d.offer(0.1, 60, false)
	d.expect("[20 1]")
}

func TestASwingingLoadMovesAnOperatorOnce(t *testing.T) {
	d := newDeciding(t, 4)
	for range 10 {
		d.offer(0.9, 10, false)
		d.offer(1.1, 10, false)
	}
	d.expect("[2]")
}

func TestAHotKeyIsNamedAfterOneStep(t *testing.T) {
	d := newDeciding(t, 8)
	d.offer(1.4, 3, false)
	d.hottest = 0.9
	d.offer(5, 60, false)
	if d.expect("[2]"); !strings.Contains(d.bottleneck, "one key of its join has 90%") {
		t.Errorf("the bottleneck is %q", d.bottleneck)
	}
}

func TestRowsThatCostMoreToSendStayAtHome(t *testing.T) {
	d := newDeciding(t, 4)
	d.rowsOut = 20 * d.rowsIn
	d.offer(3, 30, false)
	d.expect("[]")
}
