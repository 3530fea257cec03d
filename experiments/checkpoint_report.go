package experiments

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir-stream/weir/experiments/internal/chart"
)

func (r *checkpointRun) plot(dir string) error {
	disk := chart.Chart{Title: "The data folder", X: "seconds", Y: "MB", Lines: true, Goal: float64(r.StateBytes) / (1 << 20), Series: []chart.Series{
		{Name: "on disk; the dashed line is the state in memory", X: r.DiskSeconds, Y: r.DiskMB},
	}}
	delay := chart.Chart{Title: "The delay of each result", X: "seconds", Y: "ms", LogY: true, Goal: 100, Series: []chart.Series{
		r.probes.series("with 1 GB of state", r.began), r.control.series("weir run, with none", r.began),
	}}
	return cmp.Or(disk.Save(filepath.Join(dir, "disk.png")), delay.Save(filepath.Join(dir, "delay.png")))
}

func (p loadPhase) row() string {
	results, changed, speed, delay := "none", "", "| | |", "| |"
	if p.Changed > 0 {
		changed = fmt.Sprintf("%.2f%%", 100*p.Changed)
	}
	if p.With > 0 {
		speed = fmt.Sprintf("%.2f | %.2f | %.1f%% |", p.With/1e6, p.Without/1e6, 100*p.Cost)
	}
	if p.Results {
		results, delay = fmt.Sprintf("%d a second", probeRate), fmt.Sprintf("%s | %s |", p.Delay, p.Control)
	}
	return fmt.Sprintf("| %s | %s | %s | %.2f | %s %.1f | %.1f | %.1f | %.0f | %d | %s", p.Load, results, changed, p.Cores, speed, float64(p.Checkpoints)/p.Seconds,
		float64(p.WrittenBytes)/(1<<20)/p.Seconds, float64(p.ReceivedBytes)/(1<<20)/p.Seconds, p.FreedMB, p.StallMS, delay)
}

func (d delaySummary) String() string {
	return fmt.Sprintf("%.1f, %.0f, %.0f", d.Median, d.P99, d.Longest)
}

func (s *checkpointSummary) report() string {
	var r strings.Builder
	fmt.Fprintf(&r, "# What checkpoints cost\n\nA query keeps six aggregates for each of %d keys, is charged %.0f MB for that state (which rounds up by at most an eighth), and reads generated rows as fast as one core can. "+
		"It runs on two nodes side by side. One has `checkpoint = '%s'`. The other has a day and gives no results, so it saves nothing.\n\n", s.Keys, float64(s.StateBytes)/(1<<20), checkpointInterval)
	fmt.Fprintf(&r, "- *spread*: rows go from key to key, at a pace that changes about 1%% of the keys in %s.\n"+
		"- *hot*: each row has a random key out of a fixed 1%%, so all of those change many times a second, and with results are saved as often.\n"+
		"- *growth*: each row has a new key, and then each an old one, until the rolling rewrite of old state begins.\n\n", checkpointInterval)
	r.WriteString("The query's results are probes that it passes through. Every result waits for a checkpoint, so results make checkpoints far more frequent. " +
		"A probe's delay runs from when it was due to when a client has it. The control is the same probes in `weir run`, which shows the machine's own delays.\n\n")
	r.WriteString("| load | results | keys changed in 5 s | cores | million rows a CPU-second | with no checkpoints | cost | checkpoints a second | MB a second saved | received | MB freed | " +
		"`stall_ms` so far | delay in ms: median, 99%, longest | control |\n|" + strings.Repeat(" --- |", 14) + "\n")
	for _, p := range slices.Concat([]loadPhase{s.Growth}, s.Phases) {
		r.WriteString(p.row() + "\n")
	}
	fmt.Fprintf(&r, "\n![Delay](delay.png)\n\nThe node was killed and started again after the growth, which clears `stall_ms`, and at the end. "+
		"Its data folder took at most %.0f MB.\n\n", slices.Max(s.DiskMB))
	r.WriteString("| killed after | MB on disk | seconds to restore | CPU-seconds to the next checkpoint |\n| --- | --- | --- | --- |\n")
	for _, one := range s.Restores {
		fmt.Fprintf(&r, "| %s | %d | %.1f | %.1f |\n", one.After, one.DiskBytes>>20, float64(one.RestoreMS)/1000, one.CPU)
	}
	r.WriteString("\n![Disk](disk.png)\n")
	return r.String()
}
