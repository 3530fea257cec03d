package runtime

import (
	"fmt"
	"math"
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
	*keyedOperator
	t       *testing.T
	present batch.Time
	// widths are the seats of each move so far.
	widths []int
	// other is the cores that the rest of the home takes.
	other float64
}

func newDeciding(t *testing.T, siblings int) *deciding {
	e := New(Config{Cores: 1, StateBytes: 1 << 30})
	t.Cleanup(e.Close)
	for i := range siblings {
		e.AddSibling(fmt.Sprint(i), func(...[]byte) {}).offered.set(1)
	}
	d := &deciding{t: t, rescaler: &rescaler{query: &Query{engine: e, plan: &plan.Query{Options: plan.Options{Checkpoint: batch.Second}}}}}
	d.operators = make([]keyedOperator, 1, 2)
	d.keyedOperator = &d.operators[0]
	d.stats = operator.KeyedStats{Kind: "join", Instances: []operator.InstanceStats{{Placement: operator.Placement{Groups: operator.AllGroups()}}}}
	d.rowsIn, d.useful = 1e6, 1
	return d
}

// offer runs surveys with a demand of so many cores, of which the operator sheds what it cannot take.
func (d *deciding) offer(cores float64, surveys int, behind bool) {
	for range surveys {
		taken := min(cores, float64(max(1, len(d.seats))))
		d.present, d.rate, d.demanded = d.present.Add(surveyPeriod), taken*1e6, cores*1e6
		used := d.usedAt(nil) + d.other
		d.load = queryLoad{used: used, saturated: used > 0.6, full: used > 0.9, behind: behind}
		seats, _ := d.choose(d.keyedOperator, d.present)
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

func TestAnOperatorLeavesAHomeThatOtherWorkFillsAndComesBack(t *testing.T) {
	d := newDeciding(t, 3)
	d.other = 0.65
	d.offer(0.3, 60, false)
	if d.expect("[1]"); d.shareAt(nil) != 0 {
		t.Fatalf("its home still has %v of it", d.shareAt(nil))
	}
	d.other = 0.1
	d.offer(0.3, 30, false)
	if d.expect("[1 1]"); d.shareAt(nil) != 1 {
		t.Fatalf("its home has only %v of it", d.shareAt(nil))
	}
}

// takeTurnsWith gives the query a second operator, which stays at home and takes so many cores.
func (d *deciding) takeTurnsWith(cores float64) {
	d.operators, d.other = append(d.operators, d.operators[0]), cores+0.25
	d.operators[1].rate, d.operators[1].demanded = cores*1e6, cores*1e6
}

func TestOperatorsThatTakeTurnsAskForTwoNodesAndWaitForThem(t *testing.T) {
	d := newDeciding(t, 1)
	d.takeTurnsWith(0.3)
	d.offer(0.3, turnSurveys-1, false)
	if d.expect("[]"); math.Abs(d.claim().movable-turnSeats) > 1e-9 {
		t.Errorf("the query claims %+v", d.claim())
	}
	d.query.engine.AddSibling("new", func(...[]byte) {}).offered.set(1)
	d.offer(0.3, 1, false)
	if d.expect("[2]"); d.shareAt(nil) != 0 {
		t.Fatalf("its home still has %v of it", d.shareAt(nil))
	}
}

func TestOperatorsThatTakeTurnsMakeDoWithOneNode(t *testing.T) {
	d := newDeciding(t, 1)
	d.takeTurnsWith(0.3)
	d.offer(0.3, turnSurveys, false)
	d.expect("[2]")
}

func TestALightQueryOnABusyNodeClaimsOnlyWhatItTakes(t *testing.T) {
	d := newDeciding(t, 0)
	d.takeTurnsWith(0.05)
	d.other = 0.9
	if d.offer(0.05, 5, false); d.claim().movable > 0.11 {
		t.Errorf("the query claims %+v", d.claim())
	}
}

func TestAnOperatorDoesNotGrowOnceItsHomeIsTheLimit(t *testing.T) {
	d := newDeciding(t, 8)
	d.other = 0.95
	d.offer(0.3, 5, false)
	d.offer(3, 60, true)
	d.expect("[1]")
}

func TestAMinorOperatorStaysOnAFullHome(t *testing.T) {
	d := newDeciding(t, 4)
	d.takeTurnsWith(0.7)
	d.offer(0.1, 60, true)
	d.expect("[]")
}
