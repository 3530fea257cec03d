package experiments

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir-stream/weir/experiments/internal/chart"
)

func (s *autoscaleSummary) plot(dir string) error {
	shed := chart.Chart{Title: "Rows shed on each trace", Y: "shed, %, drawn at 0.001 if less", LogY: true}
	hours := chart.Chart{Title: "Node-hours on each trace", Y: "node-hours ÷ the load's", YMin: 1}
	for i, t := range s.Traces {
		shed.Labels = append(shed.Labels, chart.Label{At: float64(i), Text: t.Name})
		for j, r := range t.Results {
			x := float64(i) + 0.1*float64(j-len(t.Results)/2)
			plotPoint(&shed, r.Policy, x, max(100*r.Shed, 0.001))
			plotPoint(&hours, r.Policy, x, r.NodeHours/(24*t.Days*t.MeanNodes))
		}
	}
	hours.Labels = shed.Labels
	return errors.Join(shed.Save(filepath.Join(dir, "shed.png")), hours.Save(filepath.Join(dir, "node-hours.png")),
		s.Traces[0].aroundPeak().Save(filepath.Join(dir, "peak.png")))
}

// aroundPeak draws the load and the nodes that served it, in the hours around the trace's peak.
func (t *autoscaleTrace) aroundPeak() chart.Chart {
	const before, after = 180, 300 // minutes
	c := chart.Chart{Title: t.Name + ", around its peak", X: "minutes from the peak", Y: "nodes", Lines: true}
	peak := slices.Index(t.load.Samples, t.PeakNodes) * int(t.StepSeconds) / 60
	for minute := max(peak-before, 0); minute < min(peak+after, len(t.Results[0].Nodes)); minute++ {
		for _, r := range t.Results {
			if r.Policy != noForecast && r.Policy != perfectForecast {
				plotPoint(&c, r.Policy, float64(minute-peak), float64(r.Nodes[minute]))
			}
		}
		plotPoint(&c, "load", float64(minute-peak), t.load.At(60*minute))
	}
	return c
}

func (s *autoscaleSummary) report() string {
	var r strings.Builder
	fmt.Fprintf(&r, "# Scaling policies, simulated\n\n%s\n\n", s.Data)
	fmt.Fprintf(&r, "Each trace is scaled to a mean of %d nodes and held flat between samples. These figures are of its second half, which each\n", autoscaleMeanNodes)
	fmt.Fprintf(&r, "policy starts on with nothing learnt. A node takes %.0f s to boot, and is billed meanwhile. Rows wait for up to a second, and the\n", s.BootSeconds)
	r.WriteString("rest are shed. Latency is the mean kept row's wait. The last two policies are `proactive` with another forecast: that nothing\n")
	r.WriteString("changes, and the true rate one boot time ahead.\n\n## All traces\n\nShed share and latency are means over the traces.\n")
	beginTable(&r, "policy", "shed", "÷ threshold's", "latency", "node-hours", "÷ threshold's", "rescales")
	base := s.Overall[0]
	for _, all := range s.Overall {
		ratio := "none shed"
		if base.Shed > 0 {
			ratio = fmt.Sprintf("%.2f", all.Shed/base.Shed)
		}
		fmt.Fprintf(&r, "| %s | %.2f%% | %s | %.0f ms | %.0f | %.3f | %d |\n",
			all.Policy, 100*all.Shed, ratio, all.WaitMS, all.NodeHours, all.NodeHours/base.NodeHours, all.Rescales)
	}
	r.WriteString("\n![Rows shed](shed.png)\n\n![Node-hours](node-hours.png)\n\n![Around a peak](peak.png)\n")
	for _, t := range s.Traces {
		fmt.Fprintf(&r, "\n## %s\n\n%.1f days at a sample every %.0f s. The load's mean is %.1f nodes, and its peak %.0f.\n", t.Name, t.Days, t.StepSeconds, t.MeanNodes, t.PeakNodes)
		beginTable(&r, "policy", "shed", "latency", "node-hours", "rescales")
		for _, result := range t.Results {
			fmt.Fprintf(&r, "| %s | %.2f%% | %.0f ms | %.0f | %d |\n", result.Policy, 100*result.Shed, result.WaitMS, result.NodeHours, result.Rescales)
		}
	}
	return r.String()
}
