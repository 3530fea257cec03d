// Package console_test drives the console in headless Chromium, and holds the API to its description.
package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

var post = clustertest.Post

// awaitShared waits until n knows of another site's table.
func awaitShared(t *testing.T, n *cluster.Node, site string) {
	t.Helper()
	testenv.Eventually(t, site+"'s table is known", func() bool {
		tables, _ := n.Tables(t.Context())
		for _, table := range tables {
			if table.Site == site {
				return true
			}
		}
		return false
	})
}

// tab is a browser on one node's console. The test fails if the page calls any
// other origin, or logs an error other than a failed call that was expected.
type tab struct {
	*testing.T
	ctx    context.Context
	origin string

	mu       sync.Mutex
	requests []string
	problems []string
	expected []string
}

func openTab(t *testing.T, api string) *tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(2*time.Minute))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, expire := context.WithTimeout(context.Background(), 5*time.Minute)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := &tab{T: t, ctx: ctx, origin: "http://" + api + "/"}
	var watching sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		expire()
		watching.Wait()
		b.judge()
	})
	b.do(chromedp.EmulateViewport(1280, 800))
	messages, requests := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	watching.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleException {
				b.note(&b.problems, message.Text+" at "+message.URL)
			}
		}
	})
	watching.Go(func() {
		for event, err := range requests {
			if err != nil {
				return
			}
			b.note(&b.requests, event.Request.URL)
		}
	})
	return b
}

func (b *tab) note(list *[]string, entry string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	*list = append(*list, entry)
}

func (b *tab) judge() {
	if len(b.requests) == 0 {
		b.Error("no request was seen")
	}
	for _, address := range b.requests {
		if !strings.HasPrefix(address, b.origin) && !strings.Contains(address, "@"+strings.TrimPrefix(b.origin, "http://")) {
			b.Errorf("the page called %s", address)
		}
	}
problems:
	for _, problem := range b.problems {
		for _, part := range b.expected {
			if strings.HasPrefix(problem, "Failed to load resource") && strings.Contains(problem, part) {
				continue problems
			}
		}
		b.Errorf("the page logged: %s", problem)
	}
}

// calls counts the requests so far whose address contains part.
func (b *tab) calls(part string) (count int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, address := range b.requests {
		if strings.Contains(address, part) {
			count++
		}
	}
	return count
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	testenv.Must(b, chromedp.Do(b.ctx, steps...))
}

func evaluate[T any](b *tab, script string) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	testenv.Must(b, err)
	return value
}

func quoted(text string) string {
	written, _ := json.Marshal(text)
	return string(written)
}

// visit loads the console afresh, as a shared link would.
func (b *tab) visit(fragment string) {
	b.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(b.origin+fragment))
}

func (b *tab) count(selector string) int {
	b.Helper()
	return evaluate[int](b, fmt.Sprintf(`document.querySelectorAll(%s).length`, quoted(selector)))
}

func (b *tab) text(selector string) string {
	b.Helper()
	return evaluate[string](b, fmt.Sprintf(`document.querySelector(%s)?.textContent ?? ''`, quoted(selector)))
}

// await waits until the first element that matches holds all the parts, as text.
func (b *tab) await(selector string, parts ...string) {
	b.Helper()
	var text string
	shown := false
	defer func() {
		if !shown {
			b.Logf("%s has %.2000q", selector, text)
		}
	}()
	testenv.Eventually(b, fmt.Sprintf("%s shows %q", selector, parts), func() bool {
		text = b.text(selector)
		for _, part := range parts {
			if !strings.Contains(text, part) {
				return false
			}
		}
		return true
	})
	shown = true
}

// click does not hold on to the element, which a refresh may replace.
func (b *tab) click(selector string) {
	b.Helper()
	evaluate[bool](b, fmt.Sprintf(`document.querySelector(%s).click(), true`, quoted(selector)))
}

// press types a key as a keyboard does. KeyEvent would add its character even if the page prevented that.
func (b *tab) press(key string) {
	b.Helper()
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: key, Text: key})
	testenv.Must(b, err)
}

// write replaces the editor's text, as a paste would.
func (b *tab) write(sql string) {
	b.Helper()
	evaluate[bool](b, `{ const text = document.querySelector('textarea'); text.focus(); text.select(); true }`)
	_, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: sql})
	testenv.Must(b, err)
}
