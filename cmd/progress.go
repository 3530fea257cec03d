package cmd

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
)

// progressBar shares a terminal with results and warnings, and makes way for both.
type progressBar struct {
	began time.Time
	// results is standard output.
	results io.Writer
	// sameScreen says that results are shown where the bar is.
	sameScreen bool

	mu    sync.Mutex
	shown bool
}

func (p *progressBar) show(share float64) {
	const width, patience = 30, time.Second
	elapsed := time.Since(p.began)
	if elapsed < patience || share <= 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	done := int(share * width)
	left := time.Duration(float64(elapsed) * (1 - share) / share).Round(time.Second)
	fmt.Fprintf(os.Stderr, "\r\x1b[K[%s%s] %3.0f%%  %s left", strings.Repeat("#", done), strings.Repeat(".", width-done), 100*share, left)
	p.shown = true
}

// without runs f with the bar out of the way.
func (p *progressBar) without(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shown {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
		p.shown = false
	}
	f()
}

func (p *progressBar) Write(text []byte) (n int, err error) {
	if !p.sameScreen {
		return p.results.Write(text)
	}
	p.without(func() { n, err = p.results.Write(text) })
	return n, err
}
