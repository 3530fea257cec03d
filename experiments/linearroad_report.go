package experiments

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir-stream/weir/experiments/internal/chart"
	"github.com/weir-stream/weir/internal/linearroad"
)

func delaySeries(name string, delays []float64) chart.Series {
	series := chart.Series{Name: name}
	for second, delay := range delays {
		if delay > 0 {
			series.Add(float64(second), delay)
		}
	}
	return series
}

func (s *roadSummary) plot(dir string) error {
	peak := chart.Chart{Title: "The slowest answer of each second, at the peak rate", X: "seconds", Y: "delay, in seconds", Lines: true, Goal: roadDeadline.Seconds()}
	for _, t := range s.Trials {
		if series := delaySeries(fmt.Sprintf("%d expressways", t.Expressways), t.Delays); len(series.X) > 0 {
			peak.Series = append(peak.Series, series)
		}
	}
	demand, serving, hosts := chart.Series{Name: "demand, in nodes"}, chart.Series{Name: "nodes that serve"}, chart.Series{Name: "nodes with state"}
	for i, second := range s.Ramp.Growing.Seconds {
		demand.Add(float64(i), second.Demand/rampCores)
		serving.Add(float64(i), float64(second.Serving))
		hosts.Add(float64(i), float64(second.Hosts))
	}
	nodes := chart.Chart{Title: "Nodes as the load rises", X: "seconds", Y: "nodes", Lines: true, Series: []chart.Series{demand, serving, hosts}}
	delays := peak
	delays.Title = "The slowest answer of each second, as the load rises"
	delays.Series = []chart.Series{delaySeries("a site that may grow", s.Ramp.Growing.Delays), delaySeries("one node", s.Ramp.Single.Delays)}
	return cmp.Or(peak.Save(filepath.Join(dir, "peak.png")), nodes.Save(filepath.Join(dir, "nodes.png")), delays.Save(filepath.Join(dir, "delay.png")))
}

func (s *roadSummary) report() string {
	var r strings.Builder
	fmt.Fprintf(&r, "# Linear Road\n\nThe traffic is weir's own generator's, so this is no official rating.\n\n## The most expressways\n\n"+
		"**%d expressways**, or %d rows a second, on %g cores that the generator shares. ", s.Most, s.Most*linearroad.PeakRate, s.Cores)
	if s.Failed == 0 {
		r.WriteString("No trial failed, so it may be more: give a longer --duration. ")
	}
	fmt.Fprintf(&r, "Each trial, on one node with `parallelism = %d`, puts %d cars on each expressway, and then sends it %d rows a second in real time. It passes if nothing is shed, every toll and balance "+
		"comes back within %s of the start of its second, and delays grow by under %s.\n\n",
		roadParallelism(), linearroad.Round*linearroad.PeakRate, linearroad.PeakRate, roadDeadline, roadDrift)
	r.WriteString("| expressways | rows a second | result | slowest answer | node's cores | generator's cores | state | node's memory |\n|" + strings.Repeat(" --- |", 8) + "\n")
	for _, t := range s.Trials {
		fmt.Fprintf(&r, "| %d | %d | %s |", t.Expressways, t.Expressways*linearroad.PeakRate, cmp.Or(t.Failure, fmt.Sprintf("passed, for %d s", len(t.Delays))))
		if len(t.Delays) == 0 {
			r.WriteString(" | | | | |\n")
			continue
		}
		fmt.Fprintf(&r, " %.1f s | %.2f | %.2f | %d MB | %d MB |\n", slices.Max(t.Delays), t.NodeCores, t.DriverCores, t.StateBytes>>20, t.MemoryBytes>>20)
	}
	r.WriteString("\n![Delays at the peak](peak.png)\n\n")
	s.Ramp.report(&r)
	return r.String()
}

func (p *roadRamp) report(r *strings.Builder) {
	const rows = 9
	fmt.Fprintf(r, "## Scaling out\n\nThe load of %d expressways rises to the peak rate and stays there, on two sites of real nodes of %g core at once. "+
		"One has `--provider local --max-nodes %d --scaling ds2`, and the other a single node. Neither sheds.\n\n", p.Expressways, rampCores, rampNodes)
	fmt.Fprintf(r, "- The site that may grow %s\n- The single node %s\n\n", p.Growing.verdict(), p.Single.verdict())
	r.WriteString("| until second | rows a second | nodes that serve | nodes with state | slowest answer | on the single node |\n|" + strings.Repeat(" --- |", 6) + "\n")
	site := &p.Growing
	for i := range rows {
		from, to := i*len(site.Seconds)/rows, (i+1)*len(site.Seconds)/rows
		last := site.Seconds[to-1]
		fmt.Fprintf(r, "| %d | %d | %d | %d | %s | %s |\n", to, last.Rows, last.Serving, last.Hosts, site.slowest(from, to), p.Single.slowest(from, to))
	}
	r.WriteString("\n![Nodes](nodes.png)\n\n![Delays](delay.png)\n\n| second | nodes | reason |\n| --- | --- | --- |\n")
	for _, e := range site.Events {
		fmt.Fprintf(r, "| %.0f | %d to %d | %s |\n", e.Time.Sub(site.Start).Seconds(), e.From, e.To, e.Reason)
	}
}

func (s *rampSite) verdict() string {
	switch slowest := slices.Max(s.Delays); {
	case s.Answers < s.Due:
		return fmt.Sprintf("had given only %d of %d tolls and balances %s after the end.", s.Answers, s.Due, resultPatience)
	case slowest > roadDeadline.Seconds():
		return fmt.Sprintf("gave all %d tolls and balances, but missed the deadline of %s: one took %.1f s.", s.Due, roadDeadline, slowest)
	default:
		return fmt.Sprintf("gave all %d tolls and balances within %.1f s.", s.Due, slowest)
	}
}

func (s *rampSite) slowest(from, to int) string {
	if s.Answers < s.Due && s.Delays[to-1] == 0 {
		return "never came"
	}
	return fmt.Sprintf("%.1f s", slices.Max(s.Delays[from:to]))
}
