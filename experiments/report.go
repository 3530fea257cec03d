package experiments

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir-stream/weir/experiments/internal/chart"
)

// publish writes an experiment's summary and report.
func publish[T any](o Options, summary T, report string) error {
	text, err := json.MarshalIndent(summary, "", "  ")
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(o.Out, "summary.json"), append(text, '\n'), 0o600); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(o.Out, "report.md"), []byte(report), 0o600); err != nil {
		return err
	}
	if _, err := io.WriteString(o.Report, report); err != nil {
		return err
	}
	o.logf("wrote summary.json, report.md and the plots to %s", o.Out)
	return nil
}

// beginTable starts a Markdown table after a blank line.
func beginTable(r *strings.Builder, headings ...string) {
	fmt.Fprintf(r, "\n| %s |\n|%s\n", strings.Join(headings, " | "), strings.Repeat(" --- |", len(headings)))
}

// plotPoint adds a point to the chart's series of that name, which it starts if need be.
func plotPoint(c *chart.Chart, name string, x, y float64) {
	for i := range c.Series {
		if c.Series[i].Name == name {
			c.Series[i].Add(x, y)
			return
		}
	}
	c.Series = append(c.Series, chart.Series{Name: name, X: []float64{x}, Y: []float64{y}})
}

// percentDown never shows 100% for less than all.
func percentDown(share float64) string { return fmt.Sprintf("%.2f%%", math.Floor(1e4*share)/100) }

// middle returns the median.
func middle(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func withRange(values []float64) string {
	return fmt.Sprintf("%.0f (%.0f to %.0f)", middle(values), slices.Min(values), slices.Max(values))
}
