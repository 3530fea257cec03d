package experiments

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/weir-stream/weir/experiments/internal/chart"
	"github.com/weir-stream/weir/internal/placement"
)

func (s *placementSummary) plot(dir string) error {
	c := chart.Chart{Title: "Response time under each strategy", Y: "response time ÷ cloud-only's", Goal: 1}
	for i, class := range s.Classes {
		c.Labels = append(c.Labels, chart.Label{At: float64(i), Text: class.Name})
		for j, r := range class.Results {
			plotPoint(&c, string(r.Strategy), float64(i)+0.08*float64(j-2), 1-r.BelowCloud)
		}
	}
	return c.Save(filepath.Join(dir, "response.png"))
}

func (s *placementSummary) report() string {
	var r strings.Builder
	r.WriteString("# Placement\n\nGenerated applications with forks and joins, on two edge sites and two cloud servers. Response time is the model's,\n")
	r.WriteString("summed over all paths from a source to a sink. It is the mean of the cases in which every strategy kept to the limits on\n")
	r.WriteString("CPU, memory and bandwidth. `auto` is the default.\n\n![Response time](response.png)\n")
	for _, c := range s.Classes {
		fmt.Fprintf(&r, "\n## %s\n\n%d operators at %g times the usual cost, and %d boards at each edge site. %d of %d cases are compared.\n",
			strings.ToUpper(c.Name[:1])+c.Name[1:], c.Operators, c.Heaviness, c.Boards, c.Compared, c.Cases)
		fmt.Fprintf(&r, "In %d, a source feeds a sink directly over a link that is too thin, so no placement can keep to the limits.\n", c.Impossible)
		fmt.Fprintf(&r, "With nothing to pay but the WAN's latency, the optimum is %.0f ms, or %.1f%% below cloud-only.\n", c.FloorMS, 100*(1-c.FloorMS/c.of(placement.CloudOnly).ResponseMS))
		beginTable(&r, "strategy", "response time", "below cloud-only", "cases over a limit", "above the optimum, at worst")
		for _, result := range c.Results {
			gap := "not searched"
			if result.WorstGap != nil {
				gap = fmt.Sprintf("%.1f%%", 100**result.WorstGap)
			}
			fmt.Fprintf(&r, "| %s | %.0f ms | %.1f%% | %d | %s |\n", result.Strategy, result.ResponseMS, 100*result.BelowCloud, result.OverLimit, gap)
		}
	}
	s.Real.report(&r)
	return r.String()
}

func (p realPlacement) report(r *strings.Builder) {
	r.WriteString("\n## On real nodes\n\n")
	if p.Skipped != "" {
		fmt.Fprintf(r, "This part needs Linux and root, and was not run: %s.\n", strings.TrimSpace(p.Skipped))
		return
	}
	r.WriteString("Four sites in network namespaces. The office asks for the busiest of 20,000 pages in each second, at east and west together.\n")
	r.WriteString("Those two are 40 ms from it and 35 ms from each other, at 4 Mbit/s. The cloud is 20 ms from them at 100 Mbit/s, and 30 ms from\n")
	r.WriteString("the office at 4 Mbit/s. The prediction is the node's own, from what it had measured. The measurement runs from the end of\n")
	r.WriteString("each window until a client at the office has its result.\n")
	beginTable(r, "option", "runs at", "predicted", "measured, median", "worst", "windows", "SIC")
	for _, phase := range p.Phases {
		fmt.Fprintf(r, "| `%s` | %s | %.0f ms | %.0f ms | %.0f ms | %d | %.2f |\n",
			phase.Options, phase.Site, phase.PredictedMS, phase.MedianMS, phase.WorstMS, phase.Windows, phase.SIC)
	}
	fmt.Fprintf(r, "\nIt made the last move by itself: %s.\n", p.Phases[len(p.Phases)-1].Reason)
}
