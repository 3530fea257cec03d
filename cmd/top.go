package cmd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/weir-stream/weir/internal/client"
)

const (
	// topPatience is how long a node may take before the view says that it is not answering.
	topPatience = 5 * time.Second
	// The view has a screen of its own, with no cursor and no wrapping.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
)

func topCommand() *cli.Command {
	return &cli.Command{
		Name:  "top",
		Usage: "watch the sites, and this site's queries with the worst served first",
		Description: "Scroll with the arrow keys, j and k, Page Up and Page Down, or Home and End. Quit with q.\n" +
			"When the output is not a terminal, it prints the whole view once.",
		Flags:  clientFlags(durationFlag{&cli.DurationFlag{Name: "interval", Usage: "the `TIME` between refreshes", Value: time.Second}}),
		Action: runTop,
	}
}

func runTop(c *cli.Context) (err error) {
	const shortest = 100 * time.Millisecond
	if err := wantArguments(c, 0); err != nil {
		return err
	}
	if c.Duration("interval") < shortest {
		return usagef("--interval must be at least %s", shortest)
	}
	node := connect(c)
	t := topScreen{out: os.Stdout, size: terminalSize, interval: c.Duration("interval")}
	t.fetch = func(ctx context.Context) topReading { return readTop(ctx, node) }
	if t.view.update(t.fetch(c.Context)); t.view.trouble != nil {
		return t.view.trouble
	}
	if !isTerminal(os.Stdout) || os.Getenv("TERM") == "dumb" {
		_, err := fmt.Println(strings.Join(t.view.whole(), "\n"))
		return err
	}

	keys := make(chan topKey)
	if isTerminal(os.Stdin) {
		before, rawErr := term.MakeRaw(int(os.Stdin.Fd()))
		if rawErr != nil {
			return fmt.Errorf("cannot read keys from the terminal: %w", rawErr)
		}
		defer func() { err = errors.Join(err, term.Restore(int(os.Stdin.Fd()), before)) }()
		// A read of a terminal cannot be cancelled, so after a signal this ends with the process.
		go readKeys(os.Stdin, keys)
	}
	return t.run(c.Context, keys)
}

func terminalSize() (width, height int) {
	width, height, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || width < 1 || height < 1 {
		return 80, 24
	}
	return width, height
}

// topReading is one answer from the node, or why there was none.
type topReading struct {
	self    client.Self
	sites   []client.Site
	queries []client.Query
	at      time.Time
	err     error
}

func readTop(ctx context.Context, node *client.Client) (r topReading) {
	ctx, cancel := context.WithTimeout(ctx, topPatience)
	defer cancel()
	if r.self, r.err = node.Self(ctx); r.err == nil {
		r.sites, r.err = node.Sites(ctx)
	}
	if r.err == nil {
		r.queries, r.err = node.Queries(ctx)
	}
	if r.err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		r.err = fmt.Errorf("the node did not answer within %s: check that it is not paused", topPatience)
	}
	r.at = time.Now()
	return r
}

// topScreen keeps a view up to date on a terminal.
type topScreen struct {
	view     topView
	fetch    func(context.Context) topReading
	interval time.Duration
	out      io.Writer
	size     func() (width, height int)
}

// run draws until the user quits or ctx ends. A slow node never holds up the keys.
func (t *topScreen) run(ctx context.Context, keys <-chan topKey) error {
	ctx, cancel := context.WithCancel(ctx)
	readings := make(chan topReading)
	var polling sync.WaitGroup
	polling.Go(func() { t.poll(ctx, readings) })
	defer polling.Wait()
	defer cancel()
	fmt.Fprint(t.out, enterScreen)
	defer fmt.Fprint(t.out, leaveScreen)

	// Not every system has a signal for a change of size.
	resizes := time.NewTicker(100 * time.Millisecond)
	defer resizes.Stop()
	var width, height int
	for stale := true; ; {
		if w, h := t.size(); stale || w != width || h != height {
			width, height = w, h
			if _, err := io.WriteString(t.out, "\x1b[H\x1b[K"+strings.Join(t.view.frame(width, height), "\r\n\x1b[K")); err != nil {
				return err
			}
		}
		stale = true
		select {
		case <-ctx.Done():
			return nil
		case <-resizes.C:
			stale = false
		case r := <-readings:
			t.view.update(r)
		case key := <-keys:
			if key == keyQuit {
				return nil
			}
			t.view.scroll(key)
		}
	}
}

func (t *topScreen) poll(ctx context.Context, readings chan<- topReading) {
	for {
		select {
		case <-time.After(t.interval):
		case <-ctx.Done():
			return
		}
		select {
		case readings <- t.fetch(ctx):
		case <-ctx.Done():
			return
		}
	}
}

type topKey uint8

const (
	keyQuit topKey = iota
	keyUp
	keyDown
	keyPageUp
	keyPageDown
	keyHome
	keyEnd
)

// readKeys sends the keys that mean something, and last of all keyQuit.
func readKeys(from io.Reader, keys chan<- topKey) {
	plain := map[string]topKey{"k": keyUp, "j": keyDown, "b": keyPageUp, " ": keyPageDown, "g": keyHome, "G": keyEnd}
	escaped := map[string]topKey{
		"A": keyUp, "B": keyDown, "5~": keyPageUp, "6~": keyPageDown,
		"H": keyHome, "1~": keyHome, "7~": keyHome, "F": keyEnd, "4~": keyEnd, "8~": keyEnd,
	}
	const escape, controlC, longest = 0x1b, 0x03, 8
	in, sequence := bufio.NewReader(from), ""
	for {
		b, err := in.ReadByte()
		var key topKey
		var known bool
		switch {
		case err != nil || b == 'q' || b == controlC:
			keys <- keyQuit
			return
		case b == escape, sequence == "\x1b" && (b == '[' || b == 'O'):
			sequence = strings.TrimSuffix("\x1b"+string(b), "\x1b")
		case len(sequence) < 2:
			key, known = plain[string(b)]
			sequence = ""
		case b < '@' && len(sequence) < longest:
			sequence += string(b)
		default:
			key, known = escaped[sequence[2:]+string(b)]
			sequence = ""
		}
		if known {
			keys <- key
		}
	}
}

// scroll moves through the queries. The next frame brings the place into range.
func (v *topView) scroll(key topKey) {
	const far = math.MaxInt32 / 2
	v.first += [...]int{keyUp: -1, keyDown: 1, keyPageUp: -v.page, keyPageDown: v.page, keyHome: -far, keyEnd: far}[key]
}
