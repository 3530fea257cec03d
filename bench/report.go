package main

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

func report(out io.Writer, engines []engine, results []result) error {
	fmt.Fprintf(out, "\n%s/%s, %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	for _, e := range engines {
		fmt.Fprintf(out, "; %s %s", e.name, e.version)
	}
	fmt.Fprint(out, "\n\n")
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "workload\tengine\tevents\trows out\tCPU s\tM events/CPU-s\tweir is\tpeak MB\tfirst result s\t")
	for _, r := range results {
		rate, ratio, peak := "?", "", ""
		if r.peakBytes > 0 {
			peak = fmt.Sprintf("%.0f", float64(r.peakBytes)/1e6)
		}
		if r.rate > 0 {
			rate = fmt.Sprintf("%.3f", r.rate/1e6)
		}
		if r.cold {
			rate = "*" + rate
		}
		ours := slices.IndexFunc(results, func(other result) bool { return other.workload == r.workload && other.engine == "weir" })
		if ours >= 0 && r.engine != "weir" && r.rate > 0 {
			ratio = fmt.Sprintf("%.2fx", results[ours].rate/r.rate)
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%.2f\t%s\t%s\t%s\t%.3f\t\n",
			r.workload, r.engine, r.events, r.rows, r.cpu.Seconds(), rate, ratio, peak, r.first.Seconds())
	}
	if err := table.Flush(); err != nil {
		return err
	}
	fmt.Fprintln(out, "\nEvents are the rows of the tables that a query reads. \"weir is\" compares events per CPU-second.")
	if slices.ContainsFunc(engines, func(e engine) bool { return e.warmsUp }) {
		fmt.Fprintln(out, "Flink's rate is warm: the slope between half the input and all of it, or for the filter between it and five times it.\nIts other columns include start-up.")
	}
	if slices.ContainsFunc(results, func(r result) bool { return r.cold }) {
		fmt.Fprintf(out, "A * means under %d events, too few to warm up fully, which flatters weir; raise -events.\n", 2*warmUp)
	}
	if slices.ContainsFunc(results, func(r result) bool { return r.rate == 0 }) {
		fmt.Fprintln(out, "A ? means that start-up hides the slope; raise -events.")
	}
	return reportOverheads(out, results)
}

// reportOverheads compares weir's own engines, each run with its neighbour in time.
func reportOverheads(out io.Writer, results []result) error {
	var rows strings.Builder
	for _, pair := range [][2]string{{"node", "weir"}, {"weir", "before"}} {
		for _, r := range results {
			i := slices.IndexFunc(results, func(other result) bool { return other.workload == r.workload && other.engine == pair[1] })
			if r.engine != pair[0] || i < 0 {
				continue
			}
			fmt.Fprintf(&rows, "%s\t%s ÷ %s\t%.2f\t%.2f\t", r.workload, pair[0], pair[1],
				medianRatio(r, results[i], func(r result) time.Duration { return r.cpu }),
				medianRatio(r, results[i], func(r result) time.Duration { return r.wall }))
			if r.received > 0 {
				fmt.Fprintf(&rows, "%.3f\t%.3f\t", float64(r.saved)/1e6, float64(r.received)/1e6)
			}
			rows.WriteString("\n")
		}
	}
	if rows.Len() == 0 {
		return nil
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "\nworkload\tengines\tCPU time\twall time\tMB of state saved\tMB received by the home\t\n%s", rows.String())
	fmt.Fprintln(table, "\nEach ratio is the median over rounds. A node is timed from the deployment until its sink is synced to disk.")
	return table.Flush()
}

func medianRatio(a, b result, of func(result) time.Duration) float64 {
	ratios := make([]float64, len(a.rounds))
	for i := range ratios {
		ratios[i] = of(a.rounds[i]).Seconds() / of(b.rounds[i]).Seconds()
	}
	slices.Sort(ratios)
	return ratios[len(ratios)/2]
}
