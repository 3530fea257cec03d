package cmd

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/weir-stream/weir/internal/client"
)

// listCommand returns a command that prints a list from the node, in any format.
func listCommand[T any](name, usage string, fetch func(*client.Client, context.Context) ([]T, error), header []string, rows func(T) [][]string) *cli.Command {
	return &cli.Command{
		Name:  name,
		Usage: usage,
		Flags: clientFlags(jsonFlag(), formatFlag()),
		Action: func(c *cli.Context) error {
			if err := wantArguments(c, 0); err != nil {
				return err
			}
			style, err := chosenFormat(c)
			if err != nil {
				return err
			}
			list, err := fetch(connect(c), c.Context)
			switch {
			case err != nil:
				return err
			case c.Bool("json"):
				return printJSON(list)
			case style != "table" && style != "csv":
				return printJSONLines(list)
			}
			table := [][]string{header}
			for _, item := range list {
				table = append(table, rows(item)...)
			}
			if style == "csv" {
				return printCSV(table)
			}
			return printTable(table)
		},
	}
}

func queriesCommand() *cli.Command {
	return listCommand("queries", "list this site's queries, and how they are doing", (*client.Client).Queries,
		[]string{"QUERY", "STATE", "SIC", "LAG", "CPU", "READS", "REASON"},
		func(q client.Query) [][]string {
			var sites []string
			var cores float64
			for _, source := range q.Sources {
				sites, cores = append(sites, source.Site), cores+source.CPU
			}
			slices.Sort(sites)
			if q.Placement != nil && q.Placement.Site != q.Site {
				q.State += " at " + q.Placement.Site
			}
			return [][]string{{
				q.Name, q.State, fmt.Sprintf("%.2f", shownSIC(q.SIC)), fmt.Sprintf("%d ms", q.LagMS), fmt.Sprintf("%.3f", cores),
				strings.Join(slices.Compact(sites), ", "), q.Reason,
			}}
		})
}

func tablesCommand() *cli.Command {
	return listCommand("tables", "list this site's tables, and those shared with it", (*client.Client).Tables,
		[]string{"TABLE", "SITE", "INPUT", "SHARED WITH", "COLUMNS"},
		func(t client.Table) [][]string {
			var columns []string
			for _, column := range t.Columns {
				columns = append(columns, column.Name+" "+column.Type)
			}
			input, shared := "finite", strings.Join(t.Share, ", ")
			if t.Live {
				input = "live"
			} else if t.SinkOnly {
				input = "sink:"
			}
			if t.Connector == "" {
				shared = "this site"
			}
			if t.MinGroupRows > 0 && shared != "" {
				shared += fmt.Sprintf(" (groups of %d or more)", t.MinGroupRows)
			}
			return [][]string{{t.Name, t.Site, strings.TrimSpace(input + " " + t.Connector), shared, strings.Join(columns, ", ")}}
		})
}

// shownSIC keeps two decimals, and never rounds a loss up to 1.
func shownSIC(share float64) float64 {
	if share >= 1 {
		return 1
	}
	return min(math.Round(100*share)/100, 0.99)
}
