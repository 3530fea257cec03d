package console_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

var (
	screenshots = flag.String("screenshots", "", "a folder for pictures of each page, wide and narrow, light and dark")
	demo        = flag.String("demo", "", "the HOST:PORT of a running demo's console, to picture in place of a new node")
)

func TestEveryPageFitsWideAndNarrowScreens(t *testing.T) {
	api := *demo
	if api == "" {
		c := clustertest.New(t)
		oslo := clustertest.AddSite(t, c, "oslo")
		for _, name := range []string{"lima", "pune", "a-site-with-a-long-name"} {
			clustertest.AddSite(t, c, name)
		}
		clustertest.AddSite(t, c, "nuuk").Kill()
		clustertest.Deploy(t, oslo, `CREATE TABLE cpu (host VARCHAR, busy DOUBLE) WITH (connector = 'generator');
			CREATE QUERY a_query_with_a_name_that_is_much_too_long_for_a_phone AS SELECT *, _time, _site FROM cpu`)
		api = oslo.API
	}
	b := openTab(t, api)
	b.expected = []string{"400 (Bad Request)"}
	b.visit("")
	b.await("#queries tbody", "%")
	b.picture("overview")
	b.click("#queries tbody tr:last-child a")
	b.await("#results tbody", "%")
	b.await("#history", "since")
	b.picture("query")
	b.click("#statement a")
	b.await("#tables", "cpu")
	b.write("CREATE QUERY hot AS\nSELECT host, bussy\nFROM cpu\nWHERE busy > 90;")
	b.click("#explain")
	b.await(".callout", "bussy")
	b.picture("sql")
}

func (b *tab) picture(page string) {
	b.Helper()
	for size, width := range map[string]int64{"wide": 1280, "narrow": 390} {
		b.do(chromedp.EmulateViewport(width, 800))
		if over := evaluate[int](b, `document.documentElement.scrollWidth - document.documentElement.clientWidth`); over > 0 {
			b.Errorf("the %s page is %d pixels too wide for a %s screen", page, over, size)
		}
		if *screenshots == "" {
			continue
		}
		for _, scheme := range []string{"light", "dark"} {
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
			})
			testenv.Must(b, err)
			image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			testenv.Must(b, err)
			testenv.Must(b, os.WriteFile(filepath.Join(*screenshots, page+"-"+size+"-"+scheme+".png"), image, 0o600))
		}
	}
}
