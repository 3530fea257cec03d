package node

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/query/op"
)

const result = `{"running_total":2,"plugid":9007199254740993,"gap":1.5,"at":"1970-01-01T00:00:07.000Z","ok":true,` +
	`"before":0.5,"after":null,"label":"x","tags":["a"],"_sic":0.25,"_seq":7}`

func readResult[Row any]() (Row, error) {
	return rowReader[Row](json.NewDecoder(strings.NewReader(result)))()
}

func TestResultsFillAStructAsAnOperatorWould(t *testing.T) {
	type row struct {
		RunningTotal, SIC float64
		PlugID, Seq       int64
		Gap               time.Duration
		At                time.Time
		OK                bool
		Before, After     op.Null[float64]
		Name              string `weir:"label"`
		Tags              string
		Missing           op.Null[string] `weir:"_missing"`
	}
	want := row{
		RunningTotal: 2, SIC: 0.25, PlugID: 1<<53 + 1, Seq: 7, Gap: 1500 * time.Millisecond, At: time.Unix(7, 0).UTC(), OK: true,
		Before: op.Null[float64]{Value: 0.5, Valid: true}, Name: "x", Tags: `["a"]`,
	}
	if got, err := readResult[row](); err != nil || got != want {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
	if got, err := readResult[map[string]any](); err != nil || got["label"] != "x" {
		t.Errorf("a map gets %v and %v", got, err)
	}
}

func TestResultsThatDoNotFitAStructSayWhy(t *testing.T) {
	_, misnamed := readResult[struct{ Total int }]()
	_, mistyped := readResult[struct{ Gap int }]()
	_, narrow := readResult[struct{ PlugID int8 }]()
	_, unfit := readResult[struct{ Tags []string }]()
	for want, err := range map[string]error{
		`no column "total"; there are _seq`: misnamed, "1.5, which is no BIGINT": mistyped, "use a wider type": narrow, "is a []string": unfit,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
