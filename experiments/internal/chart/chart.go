// Package chart draws the experiments' plots, all in one style.
package chart

import (
	"image/color"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Chart is a plot of points or lines whose vertical axis starts at zero, unless YMin is set.
type Chart struct {
	Title, X, Y string
	Series      []Series
	// Lines joins each series' points, and Marks then shows the points as well.
	Lines, Marks bool
	// LogX and LogY make an axis logarithmic. Points that are not above zero on it are left out.
	LogX, LogY bool
	YMin       float64
	// Goal, if not zero, is a height to mark with a dashed line.
	Goal float64
	// Labels, if any, replace the numbers on the horizontal axis.
	Labels []Label
}

// Series is one named set of points.
type Series struct {
	Name string
	X, Y []float64
	// Margins, if any, are the half-heights of error bars on points that are not joined.
	Margins []float64
}

// Add appends a point.
func (s *Series) Add(x, y float64) { s.X, s.Y = append(s.X, x), append(s.Y, y) }

// Label is text at a place on the horizontal axis.
type Label struct {
	At   float64
	Text string
}

// Save writes the chart in the format that the path's extension names.
func (c Chart) Save(path string) error {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = c.Title, c.X, c.Y
	p.Legend.Top, p.Legend.Left = true, true
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, color.Gray{Y: 225}
	p.Add(grid)
	for i, s := range c.Series {
		if err := c.draw(p, i, s); err != nil {
			return err
		}
	}
	if c.Goal != 0 {
		goal := plotter.NewFunction(func(float64) float64 { return c.Goal })
		goal.Color, goal.Dashes = color.Gray{Y: 120}, []vg.Length{4, 4}
		p.Add(goal)
		p.Y.Max = max(p.Y.Max, c.Goal)
	}
	c.scale(p)
	return p.Save(24*vg.Centimeter, 12*vg.Centimeter, path)
}

func (c Chart) draw(p *plot.Plot, index int, s Series) error {
	// The colours and shapes both differ, so that the chart reads in grey and to the colour-blind.
	colours := []color.RGBA{{213, 94, 0, 255}, {0, 158, 115, 255}, {0, 114, 178, 255}, {204, 121, 167, 255}, {90, 90, 90, 255}, {230, 159, 0, 255}}
	shapes := []draw.GlyphDrawer{draw.CrossGlyph{}, draw.TriangleGlyph{}, draw.CircleGlyph{}, draw.SquareGlyph{}, draw.PlusGlyph{}, draw.RingGlyph{}}

	var data struct {
		plotter.XYs
		plotter.YErrors
	}
	for j, x := range s.X {
		if c.LogX && x <= 0 || c.LogY && s.Y[j] <= 0 {
			continue
		}
		if data.XYs = append(data.XYs, plotter.XY{X: x, Y: s.Y[j]}); s.Margins != nil {
			data.YErrors = append(data.YErrors, struct{ Low, High float64 }{s.Margins[j], s.Margins[j]})
		}
	}
	line, marks, err := plotter.NewLinePoints(data.XYs)
	if err != nil {
		return err
	}
	line.Color, marks.Color, marks.Shape = colours[index%len(colours)], colours[index%len(colours)], shapes[index%len(shapes)]
	switch {
	case s.Margins != nil:
		bars, err := plotter.NewYErrorBars(data)
		if err != nil {
			return err
		}
		bars.Color = line.Color
		p.Add(bars, marks)
		p.Legend.Add(s.Name, marks)
	case c.Lines && c.Marks:
		p.Add(line, marks)
		p.Legend.Add(s.Name, line, marks)
	case c.Lines:
		p.Add(line)
		p.Legend.Add(s.Name, line)
	default:
		p.Add(marks)
		p.Legend.Add(s.Name, marks)
	}
	return nil
}

// scale sets the axes, with room above the data for the legend.
func (c Chart) scale(p *plot.Plot) {
	room := max(0.25, 0.055*float64(len(c.Series)+1))
	if c.LogY && p.Y.Min < p.Y.Max {
		p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, logTicks{p.Y.Max}
		p.Y.Max *= math.Pow(p.Y.Max/p.Y.Min, room)
	} else {
		p.Y.Tick.Marker = ticksUpTo{p.Y.Max}
		p.Y.Min, p.Y.Max = c.YMin, p.Y.Max+room*(p.Y.Max-c.YMin)
	}
	if p.X.Tick.Marker = (ticksUpTo{p.X.Max}); c.LogX && p.X.Min < p.X.Max {
		p.X.Scale, p.X.Tick.Marker = plot.LogScale{}, logTicks{p.X.Max}
	}
	if len(c.Labels) > 0 {
		var ticks plot.ConstantTicks
		for _, label := range c.Labels {
			ticks = append(ticks, plot.Tick{Value: label.At, Label: label.Text})
		}
		p.X.Tick.Marker = ticks
	}
}

// ticksUpTo marks round numbers, and leaves the legend's room without any.
type ticksUpTo struct{ top float64 }

func (t ticksUpTo) Ticks(low, high float64) (ticks []plot.Tick) {
	const most = 7
	if t.top > low {
		high = t.top
	}
	step := math.Pow(10, math.Floor(math.Log10((high-low)/most)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if (high-low)/(step*factor) <= most {
			step *= factor
			break
		}
	}
	for i := math.Ceil(low/step - 1e-9); i*step < high+step/4; i++ {
		ticks = append(ticks, tick(i*step))
	}
	return ticks
}

// logTicks marks 1, 3, 10, 30 and so on, up to top.
type logTicks struct{ top float64 }

func (t logTicks) Ticks(low, _ float64) (ticks []plot.Tick) {
	for power := math.Pow(10, math.Floor(math.Log10(low))); power <= t.top*1.01; power *= 10 {
		if ticks = append(ticks, tick(power)); 3*power <= t.top*1.01 {
			ticks = append(ticks, tick(3*power))
		}
	}
	return ticks
}

func tick(value float64) plot.Tick {
	if value == 0 { // Perhaps -0.
		return plot.Tick{Label: "0"}
	}
	return plot.Tick{Value: value, Label: strconv.FormatFloat(value, 'f', -1, 32)}
}
