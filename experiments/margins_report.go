package experiments

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/weir-stream/weir/experiments/internal/chart"
)

func (s *marginsSummary) plot(dir string) error {
	const fewest = 30
	tails := chart.Chart{
		Title: "How often MARGIN(SUM(x)) holds the true sum", X: "kept rows in the group", Y: "windows, %",
		Lines: true, Marks: true, LogX: true, YMin: 50, Goal: 95,
	}
	for _, row := range s.Tails {
		if row.MeanKept >= fewest {
			plotPoint(&tails, row.Data, row.MeanKept, 100*row.Sum.Coverage)
		}
	}
	return errors.Join(tails.Save(filepath.Join(dir, "heavy-tails.png")), s.Limits.plot(dir))
}

func (s *marginsSummary) report() string {
	var r strings.Builder
	fmt.Fprintf(&r, "# Estimates and their margins\n\nGenerated data, seed %d. Each row is %d windows of one second, over %d sources a table.\n", s.Seed, marginsWindows, marginsSources)
	r.WriteString("Each source draws a new keep rate from the range every 250 ms, and blocks of 20 to 120 ms straddle the windows.\n")
	r.WriteString("Bias is the mean of estimate ÷ truth − 1, ± its standard error. Coverage is how often MARGIN held the truth, when it was not NULL;\n")
	r.WriteString("its standard error is about 0.5 points.\n\n![A sum and its margin](margin.png)\n\n## Groups of 300 or more kept rows\n")
	biasTable(&r, s.Rates)
	coverageTable(&r, s.Rates)
	fmt.Fprintf(&r, "\n## A sampled join\n\nTwo tables are joined on a key that has %d rows on each side on average. Kept rows are those that the join gives.\n", rowsPerKey)
	biasTable(&r, s.Joins)
	coverageTable(&r, s.Joins)
	r.WriteString("\n## Keep rates that leap within a window\n")
	biasTable(&r, s.Swings)
	coverageTable(&r, s.Swings)
	r.WriteString("\n## Smaller groups and heavier tails\n")
	coverageTable(&r, s.Tails)
	r.WriteString("\n![Coverage](heavy-tails.png)\n\n## What is not promised\n\n")
	r.WriteString("![Rare keys](rare-keys.png)\n\n![MAX](max.png)\n\n![A big source beside a small one](big-and-small.png)\n")
	return r.String()
}

func biasTable(r *strings.Builder, rows []marginsRow) {
	beginTable(r, "data", "keep rates", "bias of COUNT", "of SUM", "of AVG", "error of `_sic`, mean (largest)")
	for _, row := range rows {
		fmt.Fprintf(r, "| %s | %s |", row.Data, row.Keep)
		for _, e := range []estimateScore{row.Count, row.Sum, row.Avg} {
			fmt.Fprintf(r, " %+.2f%% ± %.2f |", 100*e.Bias, 100*e.BiasError)
		}
		if row.SIC == nil {
			r.WriteString(" not measured |\n")
		} else {
			fmt.Fprintf(r, " %.4f (%.4f) |\n", row.SIC.MeanError, row.SIC.LargestError)
		}
	}
}

func coverageTable(r *strings.Builder, rows []marginsRow) {
	beginTable(r, "data", "keep rates", "kept rows, mean (least)", "with a margin", "coverage of COUNT", "of SUM", "of AVG")
	for _, row := range rows {
		fmt.Fprintf(r, "| %s | %s | %.0f (%.0f) | %.0f%% |", row.Data, row.Keep, row.MeanKept, row.LeastKept, 100*row.Sum.Bounded)
		for _, e := range []estimateScore{row.Count, row.Sum, row.Avg} {
			if e.Bounded == 0 {
				r.WriteString(" none |")
			} else {
				fmt.Fprintf(r, " %.1f%% |", 100*e.Coverage)
			}
		}
		r.WriteString("\n")
	}
}
