package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/testenv"
)

func scenarioFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "scenario.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func optimality(t *testing.T, o Options) *OptimalityResult {
	t.Helper()
	result, err := Optimality(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := json.Marshal(result); err != nil {
		t.Fatal(err)
	}
	return result
}

func TestFairReachesTheOptimum(t *testing.T) {
	const seeds = 3
	result := optimality(t, Options{Seed: 1, Seeds: seeds, Policies: []string{"fair"}})
	for _, fair := range []Score{result.WithoutDecoding[0], result.WithDecoding[0]} {
		if fair.Worst < 0.96 || fair.WorstLeast < 0.92 || fair.Fifth < 0.97 || fair.Worst > 1.001 {
			t.Errorf("fair gets %v of the optimum's worst, %v at least, and a 5th percentile of %v", fair.Worst, fair.WorstLeast, fair.Fifth)
		}
		for _, r := range fair.Responses {
			if r.Event == "partition" {
				if r.Recovered > 0 {
					t.Error("a partition made no difference")
				}
			} else if r.Recovered < seeds || *r.MedianSeconds > 5 || *r.SlowestSeconds > 10 {
				t.Errorf("after %s: %d seeds recovered, along %.2f", r.Event, r.Recovered, r.Curve)
			}
		}
	}
}

// After the second step of this seed, one site shares no loose query with the rest.
func TestAnIsolatedPriceStillMoves(t *testing.T) {
	result := optimality(t, Options{Seed: 546, Seeds: 1, Policies: []string{"fair"}, Scenario: scenarioFile(t, `{"decode_share": 0}`)})
	if r := result.WithoutDecoding[0].Responses[2]; r.Recovered == 0 || *r.SlowestSeconds > 10 {
		t.Errorf("it recovered along %.2f", r.Curve)
	}
}

func TestEachPolicyBeatsTheLast(t *testing.T) {
	scores := optimality(t, Options{Seed: 1, Seeds: 1, Scenario: scenarioFile(t, `{"decode_share": 0, "events": []}`)}).WithoutDecoding
	random, themis, fair := scores[0], scores[1], scores[2]
	if random.Worst >= themis.Worst || themis.Worst >= fair.Worst || fair.CountError > 1.5*random.CountError {
		t.Errorf("worst: %v, %v, %v; error in COUNT: %v, %v", random.Worst, themis.Worst, fair.Worst, random.CountError, fair.CountError)
	}
}

func TestThreeNoisySitesLevelWithinTwoSeconds(t *testing.T) {
	result := optimality(t, Options{Seed: 1, Seeds: 5, Policies: []string{"random", "fair"}, Scenario: "scenarios/three-sites.json"})
	random, fair := result.WithoutDecoding[0], result.WithoutDecoding[1]
	if fair.WorstSIC < 1.6*random.WorstSIC || fair.Jain < 0.99 {
		t.Errorf("the worst SIC is %v against %v, and Jain's index %v", fair.WorstSIC, random.WorstSIC, fair.Jain)
	}
	if got := mean(fair.Responses[0].Curve[5:9]); got < 0.88 {
		t.Errorf("before 2 s the 5th percentile is %v of the optimum", got)
	}
}

func TestWeightsAndNoiseCostLittle(t *testing.T) {
	for _, text := range []string{`{"weights": [1, 2, 4], "overload": 10, "events": []}`, `{"jitter": 0.1, "events": []}`} {
		result := optimality(t, Options{Seed: 1, Seeds: 2, Policies: []string{"fair"}, Scenario: scenarioFile(t, text)})
		if plain, decoding := result.WithoutDecoding[0].Worst, result.WithDecoding[0].Worst; min(plain, decoding) < 0.92 {
			t.Errorf("%s: the worst query gets %v and %v of the optimum", text, plain, decoding)
		}
	}
}

func TestASeedRepeatsExactly(t *testing.T) {
	o := Options{Seed: 7, Seeds: 1, Scenario: scenarioFile(t, `{"sites": 4, "queries": 20, "jitter": 0.1}`)}
	first, second := optimality(t, o), optimality(t, o)
	o.Seed++
	if !reflect.DeepEqual(first, second) || reflect.DeepEqual(first.WithDecoding, optimality(t, o).WithDecoding) {
		t.Error("results must depend on the seed, and on nothing else")
	}
}

func TestCountErrorOfOneSource(t *testing.T) {
	text := `{"sites": 1, "queries": 1, "max_sources": 1, "rate_sigma": 0, "rows_per_second": 300, "events": []}`
	got := optimality(t, Options{Seeds: 1, Scenario: scenarioFile(t, text)}).WithoutDecoding[0].CountError
	if want := math.Sqrt(0.75 / (0.25 * 300)); math.Abs(got-want) > 1e-4 {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestFairIsStableOnLargerAndWorseNetworks(t *testing.T) {
	result, err := scale(t.Context(), Options{Seed: 1, Policies: []string{"fair"}, Traces: testenv.Shared(t, "data")}, []int{72})
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range slices.Concat(result.Sizes, result.Networks) {
		switch {
		case row.Setting == "all lost":
			if row.BytesPerNode != 0 || row.WorstSIC <= 0 {
				t.Errorf("%+v", row)
			}
		case row.Worst < 0.9, row.Swing > 0.03 && row.Setting != "10% jitter":
			t.Errorf("%+v", row)
		}
	}
	small, large, planetLab := result.Sizes[0], result.Sizes[1], result.Sizes[2]
	if large.BytesPerQuery > 1.3*small.BytesPerQuery || planetLab.ReportAge <= large.ReportAge {
		t.Errorf("%+v", result.Sizes)
	}
}

func TestBadScenariosSayWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"sites\": 3,\n}":                "line 3: invalid character",
		"{\n\"sites\": \"many\"}":            "line 2: sites cannot be a string",
		`[]`:                                 "must be a JSON object",
		`{} {}`:                              "after top-level value",
		`{"site": 3}`:                        `unknown field "site"`,
		`{"version": 2, "moons": 1}`:         "upgrade weir",
		`{"sites": 0}`:                       "sites is 0: it must be from 1 to 10000",
		`{"sites": 1, "tables_per_site": 2}`: "max_sources is 6: it must be from 1 to 2",
		`{"queries": 900000}`:                "the limit is 1000000",
		`{"weights": []}`:                    "the number of weights is 0",
		`{"site_overloads": [2]}`:            "one for each of the 18 sites",
		`{"groups": [{"queries": 1, "sites": [18]}]}`:    "groups[0].sites[0] is 18",
		`{"groups": [{"queries": 1, "sites": [1, 1]}]}`:  "none twice",
		`{"events": [{"kind": "flood", "seconds": 1}]}`:  `events[0].kind is "flood"`,
		`{"events": [{"kind": "tables", "seconds": 1}]}`: "events[0].factor is 0",
		`{"sites": 100}`: "the exact optimum is limited",
		`{"loss": 5}` + strings.Repeat(" ", maxScenarioBytes): "larger than 1 MiB",
	} {
		_, err := Optimality(t.Context(), Options{Scenario: scenarioFile(t, text)})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", text, err, want)
		}
	}
}

func TestBadOptionsSayWhatIsWrong(t *testing.T) {
	for want, o := range map[string]Options{
		"unknown shedder":       {Policies: []string{"best"}},
		"number of seeds":       {Seeds: -1},
		"read the scenario":     {Scenario: filepath.Join(t.TempDir(), "absent.json")},
		"PlanetLab round trips": {Traces: t.TempDir()},
		"has a fixed size":      {Scenario: "scenarios/three-sites.json"},
	} {
		if _, err := Scale(t.Context(), o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Optimality(ctx, Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled run gave %v", err)
	}
}

func FuzzScenario(f *testing.F) {
	f.Add(standard)
	f.Add(`{"sites": 2, "groups": [{"queries": 2, "sites": [1]}], "site_overloads": [1, 9]}`)
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parseScenario([]byte(text))
		if err != nil || s.Sites > 100 || s.Queries > 1000 {
			return
		}
		if err := newWorld(&s, 1).validate(); err != nil {
			t.Fatal(err)
		}
	})
}
