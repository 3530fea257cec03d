// Package chart draws the experiments' plots, all in one style.
package chart

import (
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Chart is a plot of points or lines whose vertical axis starts at zero.
type Chart struct {
	Title, X, Y string
	Series      []Series
	// Lines joins each series' points.
	Lines bool
	// Labels, if any, replace the numbers on the horizontal axis.
	Labels []Label
}

// Series is one named set of points.
type Series struct {
	Name string
	X, Y []float64
}

// Label is text at a place on the horizontal axis.
type Label struct {
	At   float64
	Text string
}

// Save writes the chart in the format that the path's extension names.
func (c Chart) Save(path string) error {
	// The colours and shapes both differ, so that the chart reads in grey and to the colour-blind.
	colours := []color.RGBA{{213, 94, 0, 255}, {0, 158, 115, 255}, {0, 114, 178, 255}, {204, 121, 167, 255}, {90, 90, 90, 255}}
	shapes := []draw.GlyphDrawer{draw.CrossGlyph{}, draw.TriangleGlyph{}, draw.CircleGlyph{}, draw.SquareGlyph{}, draw.PlusGlyph{}}

	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = c.Title, c.X, c.Y
	p.Legend.Top, p.Legend.Left = true, true
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, color.Gray{Y: 225}
	p.Add(grid)
	for i, s := range c.Series {
		points := make(plotter.XYs, len(s.X))
		for j := range points {
			points[j] = plotter.XY{X: s.X[j], Y: s.Y[j]}
		}
		line, marks, err := plotter.NewLinePoints(points)
		if err != nil {
			return err
		}
		line.Color, marks.Color, marks.Shape = colours[i%len(colours)], colours[i%len(colours)], shapes[i%len(shapes)]
		if c.Lines {
			p.Add(line)
			p.Legend.Add(s.Name, line)
		} else {
			p.Add(marks)
			p.Legend.Add(s.Name, marks)
		}
	}
	const roomForLegend = 1.25
	p.Y.Min, p.Y.Max = 0, p.Y.Max*roomForLegend
	if len(c.Labels) > 0 {
		var ticks plot.ConstantTicks
		for _, label := range c.Labels {
			ticks = append(ticks, plot.Tick{Value: label.At, Label: label.Text})
		}
		p.X.Tick.Marker = ticks
	}
	return p.Save(24*vg.Centimeter, 12*vg.Centimeter, path)
}
