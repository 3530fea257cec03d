package experiments

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/weir-stream/weir/experiments/internal/chart"
)

type overloadSummary struct {
	Experiment string        `json:"experiment"`
	Data       string        `json:"data"`
	Seed       uint64        `json:"seed"`
	Policy     string        `json:"policy"`
	FullLoad   fullLoad      `json:"full_load"`
	Loads      []loadSummary `json:"loads"`
}

type loadSummary struct {
	Load    string `json:"load"`
	Seconds int    `json:"seconds"`
	// Offered and Kept are rows a second, and Kept is a mean over queries.
	Offered float64 `json:"rows_offered"`
	Kept    float64 `json:"rows_kept"`
	// FullLoad is the rows a second that a node without shedding took in the same seconds.
	FullLoad   float64 `json:"rows_at_full_load"`
	OfFullLoad float64 `json:"kept_over_full_load"`
	Cores      float64 `json:"cpu_used"`
	// ShedRowNS is the CPU that the kept rows would not have needed at full load, for each
	// row shed. It is absent unless most rows were shed, since noise then swamps it.
	ShedRowNS *float64 `json:"shed_row_ns,omitempty"`
	// OnTime is a share of the windows that were due, so one that never came counts against it.
	OnTime       float64 `json:"share_within_max_lag"`
	MostDelayMS  int64   `json:"longest_delay_ms"`
	SlowestAPIMS int64   `json:"slowest_api_ms"`
	FirstMB      float64 `json:"first_half_mb"`
	LastMB       float64 `json:"second_half_mb"`
	PeakMB       float64 `json:"peak_mb"`
	// Recovery runs from the load's end to the end of the first window from which every
	// query's _sic stayed 1. It is absent if the calm ended first.
	Recovery *int `json:"seconds_until_sic_1,omitempty"`
}

// second is the windows of all queries that cover one second.
type second struct {
	meanSIC       float64
	onTime, whole int
	mostDelayMS   int64
}

func (r *overloadRun) seconds() []second {
	seconds := make([]second, len(r.rates))
	for q := range overloadQueries {
		for _, w := range r.results.Between(q, r.origin, r.at(len(r.rates))) {
			s := &seconds[int(w.End.Sub(r.origin).Seconds())-1]
			s.meanSIC += w.SIC / overloadQueries
			s.mostDelayMS = max(s.mostDelayMS, w.Delay.Milliseconds())
			if w.Delay <= onTime {
				s.onTime++
			}
			if w.SIC == 1 {
				s.whole++
			}
		}
	}
	return seconds
}

func (r *overloadRun) summarise() overloadSummary {
	s, seconds := overloadSummary{Experiment: "overload", FullLoad: r.full}, r.seconds()
	for _, load := range r.surges {
		s.Loads = append(s.Loads, r.summariseLoad(load, seconds))
	}
	return s
}

func (r *overloadRun) summariseLoad(load surge, seconds []second) loadSummary {
	samples := r.samples[load.from : load.to+1]
	s := loadSummary{Load: load.name, Seconds: load.to - load.from, Cores: coresUsed(samples, 0)}
	length := float64(s.Seconds)
	for i := load.from; i < load.to; i++ {
		s.Offered += float64(r.rates[i]) / length
		s.Kept += float64(r.rates[i]) * seconds[i].meanSIC / length
		s.OnTime += float64(seconds[i].onTime)
		s.MostDelayMS = max(s.MostDelayMS, seconds[i].mostDelayMS)
	}
	s.OnTime /= length * overloadQueries
	s.FullLoad = r.fullLoadIn(load.from, load.to)
	s.OfFullLoad = s.Kept / s.FullLoad
	if shed := s.Offered - s.Kept; shed > 4*s.Kept {
		s.ShedRowNS = new(1e9 * (s.Cores - s.OfFullLoad*coresUsed(r.referenceSamples[load.from:load.to+1], 0)) / shed)
	}
	s.SlowestAPIMS = slices.Max(r.answers[load.from : load.to+1]).Milliseconds()
	mb := readings(samples, 0, megabytes)
	s.FirstMB, s.LastMB, s.PeakMB = stat.Mean(mb[:len(mb)/2], nil), stat.Mean(mb[len(mb)/2:], nil), slices.Max(mb)
	for after := calmSeconds; after > 0 && seconds[load.to+after-1].whole == overloadQueries; after-- {
		s.Recovery = new(after)
	}
	return s
}

func (r *overloadRun) plot(dir string) error {
	var x, sics, kept, delays []float64
	for i, s := range r.seconds() {
		x, sics, delays = append(x, float64(i+1)), append(sics, s.meanSIC), append(delays, float64(s.mostDelayMS))
		kept = append(kept, s.meanSIC*float64(r.rates[i])/r.fullLoadIn(i, i+1))
	}
	var labels []chart.Label
	for _, load := range r.surges {
		labels = append(labels, chart.Label{At: float64(load.from+load.to) / 2, Text: load.name})
	}
	save := func(file, title, y string, series ...chart.Series) error {
		c := chart.Chart{Title: title, X: fmt.Sprintf("the load, over %d s", len(x)), Y: y, Lines: true, Labels: labels, Series: series}
		return c.Save(filepath.Join(dir, file))
	}
	return errors.Join(
		save("sic.png", "What one node keeps", "share",
			chart.Series{Name: "mean SIC", X: x, Y: sics}, chart.Series{Name: "rows kept, as a share of full load", X: x, Y: kept}),
		save("delay.png", "From a window's end to its results", "ms", chart.Series{Name: "the slowest query", X: x, Y: delays}),
		save("memory.png", "Resident memory", "MB", chart.Series{Name: "the node", X: x, Y: readings(r.samples[1:], 0, megabytes)}),
	)
}

func (s overloadSummary) report() string {
	var r strings.Builder
	fmt.Fprintf(&r, "# One node under overload\n\n%s\n\n", s.Data)
	fmt.Fprintf(&r, "%d queries read one table on a node of %g core, under %s, with a `max_lag` of %s. "+
		"At full load, with nothing shed, it took %.0f rows a second with %.2f core. Between loads and between bursts it was offered %g of that. "+
		"The rows that it kept are compared with those of a second such node, which ran at full load in the same seconds.\n\n",
		overloadQueries, overloadCores, s.Policy, onTime, s.FullLoad.RowsPerSecond, s.FullLoad.Cores, calmLoad)
	r.WriteString("| load | seconds | rows kept a second | of full load | CPU of a shed row | within `max_lag` | longest delay | slowest API answer | memory: first half, second, peak | `_sic` is 1 after |\n")
	r.WriteString(strings.Repeat("| --- ", 10) + "|\n")
	for _, l := range s.Loads {
		shedRow, recovery := "", fmt.Sprintf("over %d s", calmSeconds)
		if l.ShedRowNS != nil {
			shedRow = fmt.Sprintf("%.2f ns", *l.ShedRowNS)
		}
		if l.Recovery != nil {
			recovery = fmt.Sprintf("%d s", *l.Recovery)
		}
		fmt.Fprintf(&r, "| %s | %d | %.0f | %.0f%% | %s | %s | %d ms | %d ms | %.0f, %.0f, %.0f MB | %s |\n", l.Load, l.Seconds, l.Kept,
			100*l.OfFullLoad, shedRow, percentDown(l.OnTime), l.MostDelayMS, l.SlowestAPIMS, l.FirstMB, l.LastMB, l.PeakMB, recovery)
	}
	fmt.Fprintf(&r, "\nA kept row costs %.0f ns at full load, for all queries together. A shed row is charged the rest of the CPU, "+
		"so noise can make its cost negative.\n", 1e9*s.FullLoad.Cores/s.FullLoad.RowsPerSecond)
	r.WriteString("\n![What is kept](sic.png)\n\n![Delay](delay.png)\n\n![Memory](memory.png)\n")
	return r.String()
}
