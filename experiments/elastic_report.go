package experiments

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/weir-stream/weir/experiments/internal/chart"
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/sic"
)

// during returns the seconds of a stage.
func (s *elasticSummary) during(stage int) []elasticSecond {
	from := 0
	for _, before := range s.Stages[:stage] {
		from += before.Seconds
	}
	return s.Seconds[from : from+s.Stages[stage].Seconds]
}

func (e elasticSecond) sheds() bool { return slices.Min(e.SIC) < 1 }

// meanSICs returns each query's.
func meanSICs(seconds []elasticSecond) []float64 {
	means := make([]float64, elasticQueries)
	for _, second := range seconds {
		for q, value := range second.SIC {
			means[q] += value / float64(len(seconds))
		}
	}
	return means
}

// firstThat says after how long a stage has its first second that matches, if so many in a row do.
func firstThat(seconds []elasticSecond, inRow int, matches func(elasticSecond) bool) string {
	run := 0
	for i, second := range seconds {
		if run++; !matches(second) {
			run = 0
		}
		if run == inRow {
			return fmt.Sprintf("%d s", i+2-inRow)
		}
	}
	return "never"
}

func (s *elasticSummary) plot(dir string) error {
	worst, mean := chart.Series{Name: "worst query"}, chart.Series{Name: "mean"}
	demand, serving := chart.Series{Name: "demand, in nodes"}, chart.Series{Name: "nodes that serve"}
	for i, second := range s.Seconds {
		at := float64(i + 1)
		worst.Add(at, slices.Min(second.SIC))
		mean.Add(at, stat.Mean(second.SIC, nil))
		demand.Add(at, second.Demand/elasticCores)
		serving.Add(at, float64(second.Serving))
	}
	sics := chart.Chart{Title: "SIC while the site scales", X: "seconds", Y: "SIC", Lines: true, Series: []chart.Series{worst, mean}}
	nodes := chart.Chart{Title: "Demand and nodes", X: "seconds", Y: "nodes", Lines: true, Series: []chart.Series{demand, serving}}
	return cmp.Or(sics.Save(filepath.Join(dir, "sic.png")), nodes.Save(filepath.Join(dir, "nodes.png")))
}

func (s *elasticSummary) report() string {
	const steady = 5
	var r strings.Builder
	fmt.Fprintf(&r, "# A site that grows and shrinks\n\nReal nodes of %g core, with `--provider local --max-nodes %d --scaling ds2`. %d queries whose costs differ threefold, "+
		"and one with `shedding = 'off'`, read a generated table. Its usual %d rows a second take %.0f%% of a node. "+
		"SIC and CPU are means over the second half of each stage.\n\n", elasticCores, elasticNodes, elasticQueries, s.Rate, 100*usualShare)
	r.WriteString("| load | seconds | nodes at its end | CPU in use | worst SIC | mean SIC | Jain's index |\n|" + strings.Repeat(" --- |", 7) + "\n")
	for i, stage := range s.Stages {
		late := s.during(i)[stage.Seconds/2:]
		sics, used := meanSICs(late), 0.0
		for _, second := range late {
			used += second.Used / float64(len(late))
		}
		fmt.Fprintf(&r, "| %d× | %d | %d | %.0f%% | %.3f | %.3f | %.4f |\n", stage.Times, stage.Seconds, late[len(late)-1].Running,
			100*used, slices.Min(sics), stat.Mean(sics, nil), sic.Jain(sics))
	}
	risen, fallen := s.during(1), s.during(len(s.Stages)-1)
	shedding := max(slices.IndexFunc(risen, elasticSecond.sheds), 0)
	recovering := slices.Clone(risen)
	for i := range recovering[:shedding] {
		recovering[i] = risen[shedding]
	}
	r.WriteString("\n| event | after the change of load |\n| --- | --- |\n")
	fmt.Fprintf(&r, "| the first window that is shed ends | %s |\n", firstThat(risen, 1, elasticSecond.sheds))
	fmt.Fprintf(&r, "| more nodes serve | %s |\n", firstThat(risen, 1, func(e elasticSecond) bool { return e.Serving > risen[0].Serving }))
	fmt.Fprintf(&r, "| all queries are back at SIC 1, for %d windows or more | %s |\n", steady, firstThat(recovering, steady, func(e elasticSecond) bool { return !e.sheds() }))
	fmt.Fprintf(&r, "| the load has fallen, and the last worker has stopped | %s |\n", firstThat(fallen, 1, func(e elasticSecond) bool { return e.Running == 1 }))
	fmt.Fprintf(&r, "\nAll %d results of the query with shedding off equal those of a fixed site. It fell at most %d ms behind.\n\n", s.ExactRows, s.ExactLagMS)
	r.WriteString("![SIC](sic.png)\n\n![Nodes](nodes.png)\n\n| second | nodes | reason |\n| --- | --- | --- |\n")
	for _, e := range s.Events {
		if e.Kind == client.Decided {
			fmt.Fprintf(&r, "| %.0f | %d to %d | %s |\n", e.Time.Sub(s.Origin).Seconds(), e.From, e.To, e.Reason)
		}
	}
	return r.String()
}
