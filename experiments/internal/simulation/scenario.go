package simulation

import (
	"bytes"
	_ "embed" // for the standard scenario
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

//go:embed scenarios/standard.json
var standard string

const (
	scenarioVersion  = 1
	maxScenarioBytes = 1 << 20
	maxPoints        = 1_000_000
)

// Scenario describes a family of federations; a seed picks one. A run settles,
// is measured, and then goes through the events.
type Scenario struct {
	Version       int `json:"version"`
	Sites         int `json:"sites"`
	TablesPerSite int `json:"tables_per_site"`

	// Each query reads between MinSources and MaxSources different tables, and has
	// its home at any site. Sites are read by Zipf's law, the first Skew times as
	// often as the last. Groups, if given, places the queries instead.
	Queries    int       `json:"queries"`
	MinSources int       `json:"min_sources"`
	MaxSources int       `json:"max_sources"`
	Skew       float64   `json:"skew"`
	Groups     []Group   `json:"groups,omitempty"`
	Weights    []float64 `json:"weights"` // given to the queries in turn

	// Tables' rates, and queries' costs for a row, are lognormal.
	RowsPerSecond float64 `json:"rows_per_second"` // the median table's
	RateSigma     float64 `json:"rate_sigma"`
	CostSigma     float64 `json:"cost_sigma"`

	// Overload is the federation's demand over its capacity, which the sites have
	// in equal parts. SiteOverloads, if given, sets it site by site instead.
	Overload      float64   `json:"overload"`
	SiteOverloads []float64 `json:"site_overloads,omitempty"`
	DecodeShare   float64   `json:"decode_share"` // of all demand, in runs with a decoding cost
	Floor         float64   `json:"floor"`
	Jitter        float64   `json:"jitter"` // the relative error, new each round, in every cost and capacity that a site measures

	Loss    float64 `json:"loss"`     // the share of messages lost
	DelayMS float64 `json:"delay_ms"` // one way

	SettleSeconds  float64 `json:"settle_seconds"`
	MeasureSeconds float64 `json:"measure_seconds"`
	Events         []Event `json:"events"`
}

// Group is a number of queries that each read every table of some sites.
type Group struct {
	Queries int   `json:"queries"`
	Sites   []int `json:"sites"` // from 0; the first is their home
}

// Event is a lasting change, which is watched for some seconds before the next.
// Its kind is one of:
//
//   - "tables": a share of the tables multiply their rates by a factor;
//   - "sites": so do all the tables of a share of the sites;
//   - "partition": no gossip passes between a share of the sites and the rest;
//   - "heal": it passes again.
type Event struct {
	Kind    string  `json:"kind"`
	Share   float64 `json:"share,omitempty"`
	Factor  float64 `json:"factor,omitempty"`
	Seconds float64 `json:"seconds"`
}

// LoadScenario reads a scenario file. What the file leaves out is as in the
// standard scenario, which is what an empty path gives.
func LoadScenario(path string) (Scenario, error) {
	if path == "" {
		return parseScenario([]byte("{}"))
	}
	file, err := os.Open(path)
	if err != nil {
		return Scenario{}, fmt.Errorf("read the scenario: %w", err)
	}
	data, err := io.ReadAll(io.LimitReader(file, maxScenarioBytes+1))
	if err = errors.Join(err, file.Close()); err != nil {
		return Scenario{}, fmt.Errorf("read the scenario: %w", err)
	}
	if len(data) > maxScenarioBytes {
		return Scenario{}, fmt.Errorf("scenario %s: it is larger than 1 MiB", path)
	}
	s, err := parseScenario(data)
	if err != nil {
		return Scenario{}, fmt.Errorf("scenario %s: %w", path, err)
	}
	return s, nil
}

func parseScenario(data []byte) (Scenario, error) {
	var s Scenario
	if err := json.Unmarshal([]byte(standard), &s); err != nil {
		return s, err
	}
	// The version comes first, since a newer file may have fields that this does not know.
	var header struct{ Version int }
	if err := json.Unmarshal(data, &header); err != nil {
		return s, located(data, err)
	}
	if header.Version > scenarioVersion {
		return s, fmt.Errorf("it has version %d, and this weir reads version %d: upgrade weir", header.Version, scenarioVersion)
	}
	events := s.Events
	s.Events = nil // or the file's events would inherit fields from these
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&s); err != nil {
		return s, located(data, err)
	}
	if s.Events == nil {
		s.Events = events
	}
	return s, s.validate()
}

func located(data []byte, err error) error {
	line := func(offset int64) int { return 1 + bytes.Count(data[:min(offset, int64(len(data)))], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: %w", line(syntax.Offset), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if wrong.Field == "" {
			return errors.New("it must be a JSON object")
		}
		return fmt.Errorf("line %d: %s cannot be a %s", line(wrong.Offset), wrong.Field, wrong.Value)
	}
	return err
}

// faults collects what is wrong with a scenario.
type faults []error

func (f *faults) within(name string, value, low, high float64) {
	if !(value >= low && value <= high) {
		*f = append(*f, fmt.Errorf("%s is %v: it must be from %.10g to %.10g", name, value, low, high))
	}
}

func (s *Scenario) validate() error {
	var f faults
	f.within("version", float64(s.Version), 1, scenarioVersion)
	f.within("sites", float64(s.Sites), 1, 10_000)
	f.within("tables_per_site", float64(s.TablesPerSite), 1, 100)
	if len(f) > 0 {
		return errors.Join(f...)
	}
	s.validateQueries(&f)
	f.within("the number of weights", float64(len(s.Weights)), 1, maxPoints)
	for i, w := range s.Weights {
		f.within(fmt.Sprintf("weights[%d]", i), w, 0.01, 100)
	}
	f.within("rows_per_second", s.RowsPerSecond, 1, 1e9)
	f.within("rate_sigma", s.RateSigma, 0, 2)
	f.within("cost_sigma", s.CostSigma, 0, 2)
	f.within("overload", s.Overload, 0.01, 1000)
	if n := len(s.SiteOverloads); n != 0 && n != s.Sites {
		f = append(f, fmt.Errorf("site_overloads has %d values: it needs one for each of the %d sites", n, s.Sites))
	}
	for i, o := range s.SiteOverloads {
		f.within(fmt.Sprintf("site_overloads[%d]", i), o, 0.01, 1000)
	}
	f.within("decode_share", s.DecodeShare, 0, 0.99)
	f.within("floor", s.Floor, 0, 1)
	f.within("jitter", s.Jitter, 0, 1)
	f.within("loss", s.Loss, 0, 1)
	f.within("delay_ms", s.DelayMS, 0, 10_000)
	f.within("settle_seconds", s.SettleSeconds, roundSeconds, 600)
	f.within("measure_seconds", s.MeasureSeconds, roundSeconds, 600)
	f.within("the number of events", float64(len(s.Events)), 0, 32)
	for i, e := range s.Events {
		name := fmt.Sprintf("events[%d].", i)
		f.within(name+"seconds", e.Seconds, roundSeconds, 600)
		switch e.Kind {
		case "tables", "sites":
			f.within(name+"factor", e.Factor, 0.01, 100)
			f.within(name+"share", e.Share, 0.001, 1)
		case "partition":
			f.within(name+"share", e.Share, 0.001, 1)
		case "heal":
		default:
			f = append(f, fmt.Errorf("%skind is %q: it must be tables, sites, partition or heal", name, e.Kind))
		}
	}
	return errors.Join(f...)
}

func (s *Scenario) validateQueries(f *faults) {
	points := 0.0
	if len(s.Groups) == 0 {
		f.within("queries", float64(s.Queries), 1, maxPoints)
		f.within("max_sources", float64(s.MaxSources), 1, float64(min(s.Sites*s.TablesPerSite, 100)))
		f.within("min_sources", float64(s.MinSources), 1, float64(max(s.MaxSources, 1)))
		f.within("skew", s.Skew, 1, 1000)
		points = float64(s.Queries) * float64(s.MaxSources)
	}
	for i, g := range s.Groups {
		name := fmt.Sprintf("groups[%d].", i)
		f.within(name+"queries", float64(g.Queries), 1, maxPoints)
		if distinct := slices.Compact(slices.Sorted(slices.Values(g.Sites))); len(distinct) != len(g.Sites) || len(distinct) == 0 {
			*f = append(*f, fmt.Errorf("%ssites must name at least one site, and none twice", name))
		}
		for k, site := range g.Sites {
			f.within(fmt.Sprintf("%ssites[%d]", name, k), float64(site), 0, float64(s.Sites-1))
		}
		points += float64(g.Queries) * float64(len(g.Sites)*s.TablesPerSite)
	}
	if points > maxPoints {
		*f = append(*f, fmt.Errorf("the queries could read %.0f sources in all: the limit is %d", points, maxPoints))
	}
}
