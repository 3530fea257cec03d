package experiments

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/weir-stream/weir/experiments/internal/chart"
	"github.com/weir-stream/weir/experiments/internal/overload"
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/sic"
)

type planetLabSummary struct {
	Experiment string `json:"experiment"`
	Data       string `json:"data"`
	Seed       uint64 `json:"seed"`
	// Network and Links are left out on loopback.
	Network string        `json:"network,omitempty"`
	Links   []linkSummary `json:"links,omitempty"`
	// RowsPerSecond is what each site is offered, in its two tables together.
	RowsPerSecond map[string]int  `json:"rows_per_second"`
	Policies      []policySummary `json:"policies"`
	// FairOverRandom is the ratio of the two policies' worst SIC, if both were run.
	FairOverRandom float64         `json:"fair_over_random,omitempty"`
	Memory         []memorySummary `json:"memory"`
}

type policySummary struct {
	Policy   string  `json:"policy"`
	Seconds  float64 `json:"seconds"`
	WorstSIC float64 `json:"worst_sic"`
	MeanSIC  float64 `json:"mean_sic"`
	Jain     float64 `json:"jain"`
	// OnTime is a share of the windows that were due, so one that never came counts against it.
	OnTime     float64 `json:"share_within_2s"`
	P99DelayMS float64 `json:"p99_delay_ms"`
	// AnswerChanges is the share of windows whose five hosts differ from the window before.
	AnswerChanges float64        `json:"answer_changes"`
	Nodes         []cpuSummary   `json:"nodes"`
	Queries       []querySummary `json:"queries"`
}

// cpuSummary gives shares of a node's budget.
type cpuSummary struct {
	Site     string  `json:"site"`
	Budget   float64 `json:"cpu_budget"`
	Used     float64 `json:"budget_used"`
	Fixed    float64 `json:"budget_fixed"`
	Decoding float64 `json:"budget_decoding"`
}

type querySummary struct {
	Name  string   `json:"name"`
	Sites []string `json:"sites"`
	SIC   float64  `json:"sic"`
}

// memorySummary gives resident memory: the means of the run's first and last fifths, and its peak.
type memorySummary struct {
	Site    string  `json:"site"`
	FirstMB float64 `json:"first_mb"`
	LastMB  float64 `json:"last_mb"`
	PeakMB  float64 `json:"peak_mb"`
}

func (p *planetLab) summarise(phases [][]phase) planetLabSummary {
	s := planetLabSummary{Seed: p.Seed, RowsPerSecond: map[string]int{}, Data: p.hostData()}
	worst := map[string]float64{}
	for _, turns := range phases {
		policy := p.summarisePolicy(turns)
		s.Policies, worst[policy.Policy] = append(s.Policies, policy), policy.WorstSIC
	}
	if worst["random"] > 0 {
		s.FairOverRandom = worst["fair"] / worst["random"]
	}
	for i, n := range p.Nodes {
		s.RowsPerSecond[n.Site] = 2 * p.rate * len(p.hosts[i])
		mb := readings(p.samples, i, megabytes)
		fifth := max(1, len(mb)/5)
		s.Memory = append(s.Memory, memorySummary{n.Site, stat.Mean(mb[:fifth], nil), stat.Mean(mb[len(mb)-fifth:], nil), slices.Max(mb)})
	}
	return s
}

func (p *planetLab) summarisePolicy(turns []phase) policySummary {
	s := policySummary{Policy: turns[0].policy, Seconds: float64(len(turns)) * turns[0].to.Sub(turns[0].from).Seconds()}
	due := s.Seconds * float64(len(p.Queries))
	var sics, delays []float64
	var punctual, changes float64
	for i, q := range p.Queries {
		var all []overload.Window
		for _, turn := range turns {
			windows := p.Results.Between(i, turn.from, turn.to)
			all, changes = append(all, windows...), changes+changesOfAnswer(windows)
		}
		sics = append(sics, overload.MeanSIC(all))
		s.Queries = append(s.Queries, querySummary{q.Name, q.Sites, sics[i]})
		for _, w := range all {
			if delays = append(delays, float64(w.Delay.Milliseconds())); w.Delay <= onTime {
				punctual++
			}
		}
	}
	s.WorstSIC, s.MeanSIC, s.Jain = slices.Min(sics), stat.Mean(sics, nil), sic.Jain(sics)
	s.OnTime, s.AnswerChanges = punctual/due, changes/(due-float64(len(turns)*len(p.Queries)))
	if slices.Sort(delays); len(delays) > 0 {
		s.P99DelayMS = stat.Quantile(0.99, stat.Empirical, delays, nil)
	}

	for i := range p.Nodes {
		mean := cpuSummary{Site: p.Nodes[i].Site, Budget: overload.Budget}
		for _, turn := range turns {
			cpu, n := summariseCPU(turn.samples, i), float64(len(turns))
			mean.Used, mean.Fixed, mean.Decoding = mean.Used+cpu.Used/n, mean.Fixed+cpu.Fixed/n, mean.Decoding+cpu.Decoding/n
		}
		s.Nodes = append(s.Nodes, mean)
	}
	return s
}

func changesOfAnswer(windows []overload.Window) (changes float64) {
	for i := 1; i < len(windows); i++ {
		if !slices.EqualFunc(windows[i].Rows, windows[i-1].Rows, func(a, b overload.Row) bool { return a.Host == b.Host }) {
			changes++
		}
	}
	return changes
}

func summariseCPU(samples []nodeSample, node int) cpuSummary {
	self := samples[0].nodes[node]
	return cpuSummary{
		Site: self.Site, Budget: self.CPUBudget, Used: coresUsed(samples, node) / self.CPUBudget,
		Fixed:    stat.Mean(readings(samples, node, func(n client.Self) float64 { return n.CPUFixed / n.CPUBudget }), nil),
		Decoding: stat.Mean(readings(samples, node, func(n client.Self) float64 { return n.CPUDecoding / n.CPUBudget }), nil),
	}
}

func (p *planetLab) plot(s planetLabSummary) error {
	each := chart.Chart{Title: "Each query's SIC under each policy", X: "queries, by the sites that they read", Y: "mean SIC"}
	for _, policy := range s.Policies {
		series := chart.Series{Name: policy.Policy}
		for i, q := range policy.Queries {
			series.X, series.Y = append(series.X, float64(i)), append(series.Y, q.SIC)
		}
		each.Series = append(each.Series, series)
	}
	for g, group := range overload.Groups() {
		first := slices.IndexFunc(p.Queries, func(q overload.Query) bool { return q.Group == g })
		middle := float64(first) + float64(group.Share*len(p.Queries)/20-1)/2
		each.Labels = append(each.Labels, chart.Label{At: middle, Text: strings.Join(p.Queries[first].Sites, " and ")})
	}

	memory := chart.Chart{Title: "Resident memory of each node", X: "seconds", Y: "MB", Lines: true}
	var seconds []float64
	for _, sample := range p.samples {
		seconds = append(seconds, sample.at.Sub(p.samples[0].at).Seconds())
	}
	for i, n := range p.Nodes {
		memory.Series = append(memory.Series, chart.Series{Name: n.Site, X: seconds, Y: readings(p.samples, i, megabytes)})
	}
	return errors.Join(each.Save(filepath.Join(p.Out, "sic.png")), memory.Save(filepath.Join(p.Out, "memory.png")))
}

func (s planetLabSummary) report() string {
	var r strings.Builder
	fmt.Fprintf(&r, "# Fair shedding on three sites\n\n%s\n\n", s.Data)
	fmt.Fprintf(&r, "%d top-five queries ran on three nodes of %g core each. Sites a, b and c were offered %d, %d and %d rows a second.\n\n",
		planetLabQueries, overload.Budget, s.RowsPerSecond["a"], s.RowsPerSecond["b"], s.RowsPerSecond["c"])
	if s.Network != "" {
		r.WriteString(s.Network)
		for _, l := range s.Links {
			fmt.Fprintf(&r, " Site a's link to %s was %s, with a round trip of %.0f ms.", l.Site, cmp.Or(l.Link, "down"), l.RoundTripMS)
		}
		r.WriteString("\n\n")
	}
	r.WriteString("| policy | seconds | worst SIC | mean SIC | Jain's index | results within 2 s | 99th percentile of delay | answers that changed |\n")
	r.WriteString("| --- | --- | --- | --- | --- | --- | --- | --- |\n")
	for _, p := range s.Policies {
		fmt.Fprintf(&r, "| %s | %.0f | %.3f | %.3f | %.4f | %s | %.0f ms | %.0f%% |\n",
			p.Policy, p.Seconds, p.WorstSIC, p.MeanSIC, p.Jain, percentDown(p.OnTime), p.P99DelayMS, 100*p.AnswerChanges)
	}
	if s.FairOverRandom > 0 {
		fmt.Fprintf(&r, "\nThe worst-served query sees %.2f times as much of its input under fair as under random.\n", s.FairOverRandom)
	}
	r.WriteString("\n![Each query's SIC](sic.png)\n\nCPU, as a share of each node's budget. Fixed costs and decoding are part of what is used.\n\n")
	r.WriteString("| policy | site | used | fixed costs | decoding |\n| --- | --- | --- | --- | --- |\n")
	for _, p := range s.Policies {
		for _, n := range p.Nodes {
			fmt.Fprintf(&r, "| %s | %s | %.0f%% | %.0f%% | %.0f%% |\n", p.Policy, n.Site, 100*n.Used, 100*n.Fixed, 100*n.Decoding)
		}
	}
	r.WriteString("\nResident memory over the run.\n\n| site | first fifth | last fifth | peak |\n| --- | --- | --- | --- |\n")
	for _, m := range s.Memory {
		fmt.Fprintf(&r, "| %s | %.1f MB | %.1f MB | %.1f MB |\n", m.Site, m.FirstMB, m.LastMB, m.PeakMB)
	}
	r.WriteString("\n![Memory](memory.png)\n")
	return r.String()
}
