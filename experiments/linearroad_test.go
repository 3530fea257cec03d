package experiments

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/testenv"
)

func TestTheRoadRunsTheExamplesSQL(t *testing.T) {
	for _, name := range []string{"tables.sql", "answers.sql"} {
		text, err := os.ReadFile(filepath.Join(testenv.Root(t), "examples", "linearroad", name))
		testenv.Must(t, err)
		if !strings.Contains(strings.Replace(roadSQL, ", follow = 'true'", "", 1), string(text)) {
			t.Errorf("the experiment's SQL differs from %s", name)
		}
	}
}

func TestTheSearchClosesInOnTheMostExpressways(t *testing.T) {
	for _, most := range []int{0, 1, 7, 349, 350, 900} {
		var s roadSummary
		for n := 350; n > s.Most; n = s.next() {
			if n <= most {
				s.Most = n
			} else {
				s.Failed = n
			}
		}
		if s.Most > most || s.Most*105 < most*100 {
			t.Errorf("of %d it found %d", most, s.Most)
		}
	}
}

func TestAnswersAreTimedFromTheStartOfTheirSecond(t *testing.T) {
	d := roadDrive{start: time.Now().Add(-time.Hour), first: 61, delays: make([]time.Duration, 3)}
	_, err := fmt.Fprint(&d, "0,60,7,-1,30,0,1,1\n0,62,7,-1,30,0,1,2\n1,62,7,-1,-1,9,1,3\n2,62,7,1,-1,0,1,4\n")
	testenv.Must(t, err)
	if answered, slowest, _ := d.progress(); answered != 3 || slowest < time.Hour-time.Second || slowest != d.delays[1] || d.delays[0] != 0 {
		t.Errorf("%d were answered, with the delays %v", answered, d.delays)
	}
	if checkDrift([]float64{1.2, 4, 1.3, 1.2, 4.5, 1.4}) != nil || !errors.Is(checkDrift([]float64{1, 1.5, 2, 2.5, 3, 3.5}), errFallingBehind) {
		t.Error("a drift and a hiccup were not told apart")
	}
}
