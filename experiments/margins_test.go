package experiments

import (
	"math"
	"testing"
)

func TestEstimatesAreUnbiasedAndMarginsHold(t *testing.T) {
	const windows = 1000
	for name, c := range map[string]marginsCase{
		"low rates":  {data: exponential(), keep: keepRange{0.01, 0.1}, kept: enoughRows},
		"high rates": {data: lognormal(0.5), keep: keepRange{0.3, 0.9}, kept: enoughRows},
		"join":       {data: exponential(), keep: keepRange{0.3, 0.9}, kept: enoughKeys, join: true},
	} {
		t.Run(name, func(t *testing.T) {
			row, err := c.measure(t.Context(), windows, 1)
			if err != nil {
				t.Fatal(err)
			}
			for call, s := range map[string]estimateScore{"COUNT": row.Count, "SUM": row.Sum, "AVG": row.Avg} {
				if !(math.Abs(s.Bias) < 3.5*s.BiasError) || s.Bounded < 1 || s.Coverage < 0.93 || s.Coverage > 0.98 {
					t.Errorf("%s: %+v", call, s)
				}
			}
			if !c.join && !(row.SIC.MeanError < 0.02) {
				t.Errorf("_sic: %+v", row.SIC)
			}
		})
	}
}

func TestRareKeysAppearAsOftenAsChanceHasIt(t *testing.T) {
	var l limits
	if err := l.rareKeys(t.Context(), 1); err != nil || len(l.RareKeys) == 0 {
		t.Fatalf("got %v, %v", l.RareKeys, err)
	}
	for _, k := range l.RareKeys {
		if want := 1 - math.Pow(1-k.Keep, float64(k.Rows)); math.Abs(k.Seen-want) > 0.05 {
			t.Errorf("%+v: want %.3f", k, want)
		}
	}
}
