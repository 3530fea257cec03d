package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/sic"
)

// topView lays out the last good reading as lines of plain text.
type topView struct {
	topReading
	// trouble is why the reading is not the latest, if it is not.
	trouble error
	// first is the first query on the screen, and page how many fit.
	first, page int
}

func (v *topView) update(r topReading) {
	if v.trouble = r.err; r.err != nil {
		return
	}
	// A query that has finished or not yet begun needs nobody's attention.
	urgency := map[string]int{"failed": -2, "running": -1}
	slices.SortFunc(r.queries, func(a, b client.Query) int {
		return cmp.Or(cmp.Compare(urgency[a.State], urgency[b.State]), cmp.Compare(shownSIC(a.SIC), shownSIC(b.SIC)), cmp.Compare(a.Name, b.Name))
	})
	v.topReading = r
}

// whole returns every site and query, with nothing cut short.
func (v *topView) whole() []string {
	const unlimited = math.MaxInt32
	return slices.Concat([]string{v.title(), v.summary(), ""}, v.siteLines(unlimited, len(v.sites)), []string{""}, v.queryLines(unlimited, 0, len(v.queries)))
}

// frame returns exactly height lines, none wider than columns. On a short screen
// the sites give way first, and then all but the summary.
func (v *topView) frame(columns, height int) []string {
	const roomForFooter, roomForSites, besideSites = 6, 12, 7
	lines := []string{v.title(), v.summary()}
	switch {
	case v.trouble != nil:
		lines[0] = v.apology()
	case height < roomForFooter:
		lines = lines[1:]
	}
	if height >= roomForSites {
		room := height - besideSites
		lines = slices.Concat(lines, []string{""}, v.siteLines(columns, max(room/3, room-max(1, len(v.queries)))), []string{""})
	}
	var footer []string
	if height >= roomForFooter {
		footer = []string{"q quits"}
	}
	v.page = max(1, height-len(lines)-len(footer)-1)
	v.first = max(0, min(v.first, len(v.queries)-v.page))
	last := min(v.first+v.page, len(v.queries))
	if footer != nil && v.page < len(v.queries) {
		footer[0] = fmt.Sprintf("q quits, arrows scroll: %d to %d of %d", v.first+1, last, len(v.queries))
	}
	lines = append(lines, v.queryLines(columns, v.first, last)...)
	lines = append(lines, make([]string, height)...)
	lines = append(lines[:height-len(footer)], footer...)
	for i, line := range lines {
		lines[i] = cut(line, columns)
	}
	return lines
}

func (v *topView) title() string {
	up := 0
	for _, s := range v.sites {
		if s.State == client.Up {
			up++
		}
	}
	return printable(fmt.Sprintf("%s sheds by %s, sites up: %d of %d, %s", v.self.Site, v.self.Shedder, up, len(v.sites), v.at.Format(time.TimeOnly)))
}

func (v *topView) apology() string {
	cause := printable(v.trouble.Error())
	if errors.Is(v.trouble, client.ErrNoNode) {
		cause = "the node has gone away"
	}
	return fmt.Sprintf("NO ANSWER since %s, still trying: %s", v.at.Format(time.TimeOnly), cause)
}

func (v *topView) summary() string {
	var running []float64
	var shedding, failed int
	for _, q := range v.queries {
		switch q.State {
		case "failed":
			failed++
		case "running":
			if running = append(running, q.SIC); q.SIC < 1 {
				shedding++
			}
		}
	}
	text := "no query is running"
	if len(running) > 0 {
		text = fmt.Sprintf("worst SIC %.2f, Jain's index %.3f, %d running, %d below SIC 1", shownSIC(slices.Min(running)), sic.Jain(running), len(running), shedding)
	}
	if failed > 0 {
		text += fmt.Sprintf(", %d failed", failed)
	}
	return text
}

// siteLines returns a header and at most room more lines. If some sites must be
// left out, those that are unreachable or busiest stay.
func (v *topView) siteLines(columns, room int) []string {
	type site struct {
		client.Site
		used, budget, load float64
	}
	sites := make([]site, len(v.sites))
	for i := range sites {
		s := &sites[i]
		s.Site = v.sites[i]
		for _, n := range s.Nodes {
			s.used, s.budget = s.used+n.CPUUsed, s.budget+n.CPUBudget
		}
		if s.load = s.used / s.budget; s.State != client.Up {
			s.load = math.Inf(1)
		}
	}
	var rest []string
	if len(sites) > room {
		slices.SortStableFunc(sites, func(a, b site) int { return cmp.Compare(b.load, a.load) })
		sites, rest = sites[:room-1], []string{fmt.Sprintf("and %d more (weir sites lists them)", len(sites)-room+1)}
	}
	slices.SortFunc(sites, func(a, b site) int { return cmp.Compare(a.Name, b.Name) })
	rows := [][]string{{"SITE", "STATE", "CPU", "", "CORES"}}
	for _, s := range sites {
		row := []string{s.Name, s.State}
		if s.State == client.Up && s.budget > 0 {
			row = append(row, fmt.Sprintf("%3.0f%%", 100*s.load), bar(s.load, columns), fmt.Sprintf("%.2f of %.2f", s.used, s.budget))
		}
		rows = append(rows, row)
	}
	return append(align(rows, columns), rest...)
}

// queryLines lays out all queries, so that columns keep still while scrolling,
// and returns the header and those from first up to last.
func (v *topView) queryLines(columns, first, last int) []string {
	if len(v.queries) == 0 {
		return []string{"This site has no queries: add one with weir deploy."}
	}
	rows := [][]string{{"QUERY", "SIC", "", "    LAG", "REASON"}}
	for _, q := range v.queries {
		reason, lag := q.Reason, fmt.Sprintf("%4d ms", q.LagMS)
		if q.State != "running" {
			reason = strings.TrimSuffix(q.State+": "+reason, ": ")
		}
		if q.LagMS >= 10_000 {
			lag = fmt.Sprintf("%5d s", q.LagMS/1000)
		}
		rows = append(rows, []string{q.Name, fmt.Sprintf("%.2f", shownSIC(q.SIC)), bar(q.SIC, columns), lag, reason})
	}
	lines := align(rows, columns)
	return append(lines[:1], lines[1+first:1+last]...)
}

// bar draws a share, as wide as suits the screen. Only all of it fills the bar.
func bar(share float64, columns int) string {
	const narrowest, widest = 5, 20
	size := min(columns/8, widest)
	if size < narrowest {
		return ""
	}
	full := size
	if share < 1 {
		full = min(int(math.Round(max(share, 0)*float64(size))), size-1)
	}
	return strings.Repeat("#", full) + strings.Repeat(".", size-full)
}

// align escapes cells and sets them in columns. Names get at most a third of the screen.
func align(rows [][]string, columns int) []string {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i := range row {
			if row[i] = printable(row[i]); i == 0 {
				row[i] = cut(row[i], max(columns/3, len("QUERY")))
			}
			widths[i] = max(widths[i], format.TextWidth(row[i]))
		}
	}
	lines := make([]string, len(rows))
	for n, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			if line.WriteString(cell); widths[i] > 0 && i < len(row)-1 {
				line.WriteString(strings.Repeat(" ", widths[i]-format.TextWidth(cell)+2))
			}
		}
		lines[n] = strings.TrimRight(line.String(), " ")
	}
	return lines
}

// cut shortens text to a number of columns, and marks the cut.
func cut(text string, columns int) string {
	if format.TextWidth(text) <= columns {
		return text
	}
	for i, r := range text {
		if columns -= format.RuneWidth(r); columns < 1 {
			return text[:i] + "~"
		}
	}
	return text
}
